"""Fits the demo's model, and gives it decisions, verdicts and outcomes to show."""

import json
import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ifac import fitting, folder
from ifac.cli.summary import print_fit
from ifac.explanation import Answer
from ifac.files.reading import read_table
from ifac.spec import read_spec
from service.desk import Desk, Request
from service.store.outcomes import Outcome, record_outcomes
from service.store.reviews import add_verdict
from service.store.store import Store

HERE = Path(__file__).parent
#: The rows that are kept from `fit`, to be decided.
HISTORY = 8000
NOTE = "Simulated for the demo: this verdict is the person's true label."


def set_up(out: Path, database_url: str, progress: Callable[[str], None]) -> str:
    """Writes the model folder and the database, and returns curl's arguments for one request."""
    spec = read_spec(HERE / "adult.toml")
    frame = read_table(HERE / "adult.csv.gz", spec.fit_columns).sample(frac=1, random_state=0)
    fitted, _ = fitting.fit(frame.iloc[HISTORY:], spec, progress)
    fitted.save(out)
    progress("Deciding about some people")
    people = frame.iloc[:HISTORY].to_dict("records")
    truth = {f"demo-{at}": person.pop(spec.target) for at, person in enumerate(people)}
    for person in people:
        person |= {c.name: int(person[c.name]) for c in fitted.schema.columns if not c.categorical}
    with closing(Store(database_url)) as store:
        store.migrate()
        desk = Desk(store, store.serve(store.register(folder.read(out))))
        requests = [Request(dict(p), id) for id, p in zip(truth, people, strict=True)]  # type: ignore[arg-type]
        decided = desk.decide([desk.admit(request, "demo") for request in requests])
        answers = [answer for answer in decided if isinstance(answer, Answer)]
        _queue_other_kinds(desk, requests, answers)
        for id in [str(answer.id) for answer in answers if answer.action == "abstain"][:400]:
            add_verdict(store, id, truth[id], "demo", NOTE, None)
        outcomes = [Outcome(id, label) for id, label in truth.items()]
        record_outcomes(store, outcomes[: HISTORY * 3 // 4], None)
    print_fit(fitted)
    unfair = next(at for at, answer in enumerate(answers) if answer.reason == "unfair_certain")
    body = json.dumps({"features": people[unfair]})
    return f"-H 'Content-Type: application/json' -d {shlex.quote(body)}"


def _queue_other_kinds(desk: Desk, requests: list[Request], answers: list[Answer]) -> None:
    """Besides the usual abstentions: an unseen value, and a keep and a flip for audit."""
    extra = [Request(requests[0].features | {"occupation": "Astronaut"}, "demo-unseen")]
    for action in ("keep", "flip"):
        at = next(at for at, answer in enumerate(answers) if answer.action == action)
        extra.append(Request(requests[at].features, f"demo-{action}"))
    replace(desk, audit_rate=1).decide([desk.admit(request, "demo") for request in extra])
