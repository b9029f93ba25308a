"""The rules with their record, and what the spec's `rules.disable` did to them."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import msgspec
import numpy as np

from ifac.core.errors import IfacError
from ifac.core.rates import rate
from ifac.core.spec import ExpertRule
from ifac.model.model import Model
from ifac.rules.experts import resolve
from ifac.rules.rule import Rule
from ifac_service.api.state import Injected
from ifac_service.auth.disclosure import refuse_blind
from ifac_service.console.pages import Page, PageRequest, Pages, render
from ifac_service.console.spec_lines import lines_for, stated_in
from ifac_service.domain.identity import Caller
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.fairness import RuleHits, rule_hits
from ifac_service.monitoring.window import windows
from ifac_service.store.store import Store

PAGE = 100
routes = Pages()


@dataclass(frozen=True)
class Disabled:
    """An entry of `rules.disable`."""

    stated: ExpertRule
    #: Why it has no effect, if it has none.
    failure: str | None
    #: The served rules that take all of its people, or only people of its own.
    overlapping: list[Rule]


@routes.page("GET", "/console/rules")
def rules_page(
    request: PageRequest,
    params: Injected[dict[str, str]],
    caller: Injected[Caller],
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
) -> Page:
    """Lists the rules. The query is the form for a new one, whose fields depend on the model."""
    refuse_blind(caller)
    records, rules = _records(store, model, settings.window_days), list(model.rules)
    order = "disagreement" if params.get("order") == "disagreement" else None
    if order:
        rules.sort(key=lambda rule: _most_disputed_first(records[rule.id]))
    page, added, refusal = 1, None, None
    with suppress(ValueError):
        page = max(1, min(int(params.get("page", 1)), -(-len(rules) // PAGE)))
    if any(name.startswith(("item", "reason")) for name in params):
        try:
            added = lines_for(stated_in(model, params), "add")
        except IfacError as error:
            refusal = str(error)
    return render(
        request,
        store,
        "rules.html",
        422 if refusal else 200,
        model=model,
        days=settings.window_days,
        order=order,
        page=page,
        listed=rules[(page - 1) * PAGE : page * PAGE],
        more=len(rules) > page * PAGE,
        records=records,
        disabled=[_disabled(model, stated) for stated in model.spec.rules.disable],
        rate=rate,
        lines=lambda rule: lines_for(rule, "disable" if rule.source == "mined" else "add"),
        choice=lambda name, level: msgspec.json.encode([name, level]).decode(),
        typed=params,
        added=added,
        refusal=refusal,
    )


def _records(store: Store, model: Model, days: int) -> dict[str, RuleHits]:
    """A rule has the same id in every fit, so its record outlasts a model version."""
    totals = {rule.id: np.zeros(3, int) for rule in model.rules}
    for window in windows(store, days):
        for id, counts in zip(window.decided.model.rule_ids, window.decided.rules, strict=True):
            if id in totals:
                totals[id] += counts
    return {id: rule_hits(*counts.tolist()) for id, counts in totals.items()}


def _most_disputed_first(record: RuleHits) -> tuple[float, int]:
    return (record.agreed / record.reviewed if record.reviewed else 2), -record.reviewed


def _disabled(model: Model, stated: ExpertRule) -> Disabled:
    try:
        rule = resolve(stated, model.schema, model.spec.method).unmeasured(model.schema)
    except IfacError as error:
        return Disabled(stated, str(error), [])
    served, own = {each.id for each in model.rules}, (rule.group | rule.conditions).items()
    if rule.id in served:
        return Disabled(stated, "the spec also adds this rule, so it is still served", [])
    # Where the first rule that matches applies, a disabled one keeps its place in the list.
    overlapping = [
        each
        for each in takewhile(lambda each: each.id != rule.id, model.checks.index.entries)
        if each.id in served
        and (own <= (items := (each.group | each.conditions).items()) or items <= own)
    ]
    return Disabled(stated, None, overlapping)
