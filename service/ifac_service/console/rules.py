"""The rules with their record, and the lines that disable or add one in the spec."""

from collections.abc import Mapping
from dataclasses import astuple
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np
import tomli_w

from ifac.core.errors import IfacError
from ifac.core.rates import rate
from ifac.core.spec import ExpertRule
from ifac.model.model import Model
from ifac.rules.experts import resolve
from ifac.rules.rule import Rule
from ifac_service.api.requests import convert_fields, decode_json
from ifac_service.api.state import Injected
from ifac_service.console.pages import Page, PageRequest, Pages, render
from ifac_service.domain.settings import Settings
from ifac_service.monitoring.fairness import RuleHits, over_window
from ifac_service.store.store import Store

PAGE = 100
routes = Pages()
#: Stands in the lines that disable a rule, for the expert to replace.
WHY = "Say here why this rule should not apply"


class Paging(msgspec.Struct):
    """The number of a page of rules."""

    page: Annotated[int, msgspec.Meta(ge=1, le=10**6)]


@routes.page("GET", "/console/rules")
def rules_page(
    request: PageRequest,
    params: Injected[dict[str, str]],
    store: Injected[Store],
    model: Injected[Model],
    settings: Injected[Settings],
) -> Page:
    """Lists the rules. The query is the form for a new one, whose fields depend on the model."""
    page = convert_fields({"page": params.pop("page", 1)}, Paging).page
    days = settings.window_days
    # A rule has the same id in every fit, so its record outlasts a model version.
    totals = {rule.id: np.zeros(3, int) for rule in model.rules}
    for report in over_window(store, days, recent_pdr=False):
        for id in report.rules.keys() & totals.keys():
            totals[id] += astuple(report.rules[id])
    added = refusal = None
    if params:
        try:
            added = lines_for(_stated(model, params), "add")
        except IfacError as error:
            refusal = str(error)
    return render(
        request,
        store,
        "rules.html",
        422 if refusal else 200,
        model=model,
        days=days,
        page=page,
        listed=slice((page - 1) * PAGE, page * PAGE),
        records={id: RuleHits(*counts.tolist()) for id, counts in totals.items()},
        rate=rate,
        lines=lambda rule: lines_for(rule, "disable" if rule.source == "mined" else "add"),
        choice=lambda name, level: msgspec.json.encode([name, level]).decode(),
        typed=params,
        added=added,
        refusal=refusal,
    )


def lines_for(rule: Rule, table: str) -> str:
    """An entry of an array of tables, which can follow whatever else the spec holds."""
    lines = [f"[[rules.{table}]]", f"group = {_inline(rule.group)}"]
    if rule.conditions:
        lines.append(f"conditions = {_inline(rule.conditions)}")
    return "\n".join([*lines, _pair("reason", rule.reason or WHY)]) + "\n"


def _inline(items: Mapping[str, str | None]) -> str:
    return f"{{ {', '.join(_pair(name, value or '') for name, value in items.items())} }}"


@lru_cache(4096)
def _pair(name: str, value: str) -> str:
    return tomli_w.dumps({name: value}).removesuffix("\n")


def _stated(model: Model, form: Mapping[str, str]) -> Rule:
    """The rule in the form, checked by the code that `fit` will check it with."""
    schema = model.schema
    # Each choice is a column's name, and one of its items ("" for missing).
    choices = (value for name, value in form.items() if name.startswith("item"))
    chosen = [decode_json(choice.encode(), tuple[str, str]) for choice in choices]
    if len(dict(chosen)) < len(chosen):
        raise IfacError("a rule can have one condition on each feature")
    sensitive = {column.name for column in schema.sensitive}
    group = {name: level for name, level in chosen if name in sensitive}
    conditions = {name: level for name, level in chosen if name not in sensitive}
    if not group:
        raise IfacError("choose the group that the rule is about")
    if not (reason := form.get("reason", "").strip()):
        raise IfacError("give the reason for the rule")
    stated = ExpertRule.model_validate({"group": group, "conditions": conditions, "reason": reason})
    no_rows = np.empty((0, len(schema.columns)), int)
    return resolve(stated, schema, model.spec.method).measure(no_rows, no_rows[:, 0], schema)
