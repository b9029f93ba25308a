"""The lines that disable or add a rule in the spec."""

from collections.abc import Mapping
from functools import lru_cache

import tomli_w

from ifac.core.errors import IfacError
from ifac.core.spec import ExpertRule
from ifac.model.model import Model
from ifac.rules.experts import WHY, resolve
from ifac.rules.rule import Rule
from ifac_service.api.requests import decode_json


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


def stated_in(model: Model, form: Mapping[str, str]) -> Rule:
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
    return resolve(stated, schema, model.spec.method).unmeasured(schema)
