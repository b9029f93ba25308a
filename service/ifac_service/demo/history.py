"""Fits the demo's model, and gives it decisions, verdicts and outcomes to show."""

import json
import shlex
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ifac.cli.fit_summary import print_conclusion, print_fit
from ifac.core.spec import read_spec
from ifac.data.reading import read_table
from ifac.model import model_folder
from ifac.model.explanation import Answer
from ifac.workflows.fit import fit
from ifac_service.decisions.service import DecisionService
from ifac_service.domain.records import Outcome, PredictRequest
from ifac_service.store.outcomes import record_outcomes
from ifac_service.store.store import Store
from ifac_service.store.verdicts import add_verdict

HERE = Path(__file__).parent
#: The rows that are kept from `fit`, to be decided.
HISTORY = 8000
NOTE = "Simulated for the demo: this verdict is the person's true label."


def set_up(out: Path, kept: Path, database_url: str, progress: Callable[[str], None]) -> str:
    """Writes the model folder and the database, and returns curl's arguments for one request.

    The spec and the rows that it fits on go to `kept`, unless that has such files already.
    """
    spec = read_spec(HERE / "adult.toml")
    frame = read_table(HERE / "adult.csv.gz", spec.fit_columns).sample(frac=1, random_state=0)
    kept.mkdir(parents=True, exist_ok=True)
    for name in ("adult.toml", "CREDIT.md"):
        if not (kept / name).exists():
            shutil.copyfile(HERE / name, kept / name)
    if not (kept / "adult.csv").exists():
        frame.iloc[HISTORY:].to_csv(kept / "adult.csv", index=False)
    fitted, _ = fit(frame.iloc[HISTORY:], spec, progress)
    fitted.save(out)
    progress("Deciding about some people")
    people = frame.iloc[:HISTORY].to_dict("records")
    truth = {f"demo-{at}": person.pop(spec.target) for at, person in enumerate(people)}
    for person in people:
        person |= {c.name: int(person[c.name]) for c in fitted.schema.columns if not c.categorical}
    with closing(Store(database_url)) as store:
        store.migrate()
        service = DecisionService(store, store.serve(store.register(model_folder.read(out))))
        requests = [PredictRequest(dict(p), id) for id, p in zip(truth, people, strict=True)]  # type: ignore[arg-type]
        decided = service.decide([service.validate(request, "demo") for request in requests])
        answers = [answer for answer in decided if isinstance(answer, Answer)]
        _queue_other_kinds(service, requests, answers)
        for id in [str(answer.id) for answer in answers if answer.action == "abstain"][::2]:
            add_verdict(store, id, truth[id], "demo", NOTE, None)
        outcomes = [Outcome(id=id, outcome=label) for id, label in truth.items()]
        record_outcomes(store, outcomes[: HISTORY * 3 // 4], None)
    print_fit(fitted)
    print_conclusion(fitted)
    unfair = next(at for at, answer in enumerate(answers) if answer.reason == "unfair_certain")
    body = json.dumps({"features": people[unfair]})
    return f"-H 'Content-Type: application/json' -d {shlex.quote(body)}"


def _queue_other_kinds(
    service: DecisionService, requests: list[PredictRequest], answers: list[Answer]
) -> None:
    """Besides the usual abstentions: an unseen value, and a keep and a flip for audit."""
    extra = [PredictRequest(requests[0].features | {"occupation": "Astronaut"}, "demo-unseen")]
    for action in ("keep", "flip"):
        at = next(at for at, answer in enumerate(answers) if answer.action == action)
        extra.append(PredictRequest(requests[at].features, f"demo-{action}"))
    replace(service, audit_rate=1).decide([service.validate(request, "demo") for request in extra])
