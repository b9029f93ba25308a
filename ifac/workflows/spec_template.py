"""Drafts a commented spec that fits a table as it stands."""

import textwrap
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from ifac.core.errors import BadValue, IfacError, listed
from ifac.core.numbers import NOT_NUMBERS
from ifac.core.spec import RulesSpec, parse_spec
from ifac.core.values import Label, fold, text
from ifac.data.encoding.learning import learn_schema
from ifac.data.encoding.series import locate
from ifac.data.splitting import FIT_PARTS, PARTS, split
from ifac.data.type_inference import (
    SCORES,
    InferredType,
    codes_of,
    gives_away,
    infer_type,
    is_calibrated,
    numbers,
    spelling_counts,
)
from ifac.rules.itemsets import refuse_explosion

#: These are never a real level. The words may be, so they count only among numbers or labels.
MARKERS = frozenset({"?", "\\n"})
MARKER_WORDS = frozenset({"-", "--", ".", "nan", "n.a.", "missing", "unknown"})
#: Giveaways and markers are looked for in about this many rows.
SAMPLE = 50_000

_MODEL = """
[model]
# To train one: xgboost, random_forest, neural_network or logistic.
kind = "xgboost"
# To use your own, fit on rows that it was not trained on, and set either
#   kind = "file" and path = "model.skops" (or ONNX, XGBoost, LightGBM or CatBoost), or
#   kind = "external" and score_column = "score", a column with its probabilities.
"""


def draft(
    frame: pd.DataFrame, target: str, favourable: str, reference: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The spec in TOML, and notes on what the user should check in it."""
    header = [str(name) for name in frame.columns]
    places = locate(header, [target, *reference])
    if frame.empty:
        raise IfacError("the table has no rows")
    stated = {header[places[name]]: value for name, value in reference.items()}
    target = header[places[target]]
    sample = frame.iloc[:: len(frame) // SAMPLE + 1]
    markers = _markers(sample, frame[target])
    top: dict[str, Any] = {
        "target": target,
        "favourable": _typed(favourable, frame[target]),
        "sensitive": list(stated),
    }
    if markers:
        top["missing"] = markers
    inferred = {name: found for name in stated if (found := _inferred_bins(frame[name], markers))}
    # No feature may give these away: the label first, then the sensitive columns.
    protected_columns = {
        name: codes_of(sample[name], "nominal", markers)
        if name not in inferred
        else _bin_codes(sample[name], inferred[name], markers)
        for name in [target, *stated]
    }
    notes = [f"{name!r}: {each.remark}." for name, each in inferred.items()]
    for at, name in enumerate(header):
        if at in places.values():
            continue
        if not name.strip():
            inferred[f"(column {at + 1})"] = InferredType(None, "it has no header")
        elif header.count(name) > 1:
            inferred[name] = InferredType(None, "its header is a duplicate; rename one to use them")
        elif parts := _part_names(sample[name]):
            inferred[name] = InferredType(None, "it splits the rows")
            if parts >= set(FIT_PARTS):
                top["split_column"] = name
        else:
            found = infer_type(frame[name], markers)
            inferred[name] = _screened(found, sample[name], target, protected_columns, markers)
            if not (inferred[name].feature or {}).get("grounded", True):
                notes.append(f"{name!r}: {inferred[name].remark}.")
            if found.identifies:
                top.setdefault("id_column", name)
    notes += [f"{n!r} is left out: {g.remark}." for n, g in inferred.items() if not g.feature]
    if not any(
        g.feature and g.feature.get("grounded", n not in stated) for n, g in inferred.items()
    ):
        raise IfacError(f"no column can serve as a legally grounded feature. {' '.join(notes)}")
    groups = {name: listed(spelling_counts(frame[name], markers).index, 8) for name in stated}
    toml = "".join(_sections(top, stated, groups, inferred))
    scores = [name for name, each in inferred.items() if each.scores]
    return toml + _model(scores) + _settings(frame, toml, notes), notes


def _model(scores: Sequence[str]) -> str:
    if not scores:
        return _MODEL
    line = tomli_w.dumps({"check_column": scores[0]})
    return (
        f'{_MODEL}# With kind = "file", have `fit` check that it gives your own scores:\n# {line}'
    )


def _sections(
    top: Mapping[str, Any],
    reference: Mapping[str, str],
    groups: Mapping[str, str],
    inferred: Mapping[str, InferredType],
) -> Iterator[str]:
    remarks = {
        "favourable": "The label that is good for the person.",
        "missing": "These mean missing in every column, as an empty cell does.",
        "id_column": "Names each row in the output of `ifac score`.",
        "split_column": "Says which rows are for train, rules, calibration and test.",
    }
    yield _comment("Drafted by `ifac init`. The kinds of the features are guesses: check them.")
    for key, value in top.items():
        yield _comment(remarks.get(key, "")) + tomli_w.dumps({key: value})
    yield "\n# The group that the others are compared with.\n[reference]\n"
    for name, value in reference.items():
        yield _comment(f"Values: {groups[name]}") + tomli_w.dumps({name: value})
    yield "\n" + _comment(
        "A feature is nominal, numeric, or ordinal with `levels` from lowest to highest. If it "
        "is no legal ground for treating people differently, add `grounded = false`: it then "
        "reaches the base model only."
    )
    for name, each in inferred.items():
        if each.feature:
            yield "\n" + _comment(each.remark) + tomli_w.dumps({"features": {name: each.feature}})
    if left := {name: each.remark for name, each in inferred.items() if not each.feature}:
        yield "\n# Left out:\n"
        yield from (_comment(f"- {name!r}: {remark}") for name, remark in left.items())


def _settings(frame: pd.DataFrame, toml: str, notes: list[str]) -> str:
    """Tries the draft on the rows, and adds the most conditions that mining can afford."""
    spec = parse_spec(tomllib.loads(toml))
    data = split(frame, spec)
    schema = learn_schema(data.frame[data.training(spec)], spec, data.label_names, notes)
    conditions = spec.rules.max_conditions
    while True:
        try:
            refuse_explosion(schema, RulesSpec(max_conditions=conditions))
            break
        except IfacError:
            if conditions == 1:
                raise
            conditions -= 1
    return (
        f"\n[rules]\nmax_conditions = {conditions}\n\n[policy]\n"
        "# The share of rows to decide without a reviewer. Few teams can review a fifth of their\n"
        "# cases, as the paper's 0.8 would ask.\ncoverage = 0.95\n"
    )


def _screened(
    found: InferredType,
    series: pd.Series,
    target: str,
    protected_columns: Mapping[str, Any],
    markers: Sequence[str],
) -> InferredType:
    """Leaves out a column that gives away the label; one that reveals a group is not grounded."""
    if not found.feature:
        return found
    numeric = found.feature["kind"] == "numeric"
    if numeric and is_calibrated(numbers(series, markers)[0], protected_columns[target]):
        return SCORES
    codes = codes_of(series, found.feature["kind"], markers)
    for name, protected in protected_columns.items():
        if not gives_away(codes, protected):
            continue
        if name != target:
            remark = f"it all but gives away the sensitive {name!r}, so it is not grounded"
            return InferredType(found.feature | {"grounded": False}, remark)
        remark = "Add it only if it is known before the decision"
        return InferredType(None, f"it all but gives away the label {name!r}. {remark}")
    return found


def _inferred_bins(series: pd.Series, markers: Sequence[str]) -> InferredType | None:
    """Edges for a sensitive column of many numbers, such as age."""
    values, errors = numbers(series, markers)
    values = values[~np.isnan(values)]
    if len(errors) > len(series) / 10 or len(np.unique(values)) <= 12:
        return None
    edges = np.unique(np.quantile(values, [1 / 3, 2 / 3], method="lower")).tolist()
    remark = "it is grouped in thirds; put the edges that matter to you under `bins`"
    return InferredType({"kind": "numeric", "bins": edges}, remark)


def _bin_codes(series: pd.Series, grouped: InferredType, markers: Sequence[str]) -> Any:
    values = numbers(series, markers)[0]
    return np.where(np.isnan(values), -1, np.searchsorted((grouped.feature or {})["bins"], values))


def _markers(sample: pd.DataFrame, target: pd.Series) -> list[str]:
    found = set()
    for _, series in sample.items():
        words = {fold(word): word for word in _words(series)}
        odd = words.keys() & MARKER_WORDS
        rest = pd.Series([words[key] for key in words.keys() - odd - MARKERS], dtype="str")
        numeric = odd and len(rest) > 2 and not numbers(rest.str.replace(",", ""), ())[1]
        found |= {words[key] for key in words.keys() & MARKERS}
        if numeric:
            found |= {words[key] for key in odd}
    labels = {fold(word): word for word in _words(target)}
    odd = labels.keys() & (MARKERS | MARKER_WORDS | NOT_NUMBERS)
    # Among labels they mean missing only if that leaves exactly two real ones.
    if len(labels) - len(odd) == 2:
        found |= {labels[key] for key in odd}
    return sorted(found)


def _words(series: pd.Series) -> list[str]:
    try:
        return [] if series.dtype.kind in "fmM" else list(spelling_counts(series).index)
    except BadValue:
        return []


def _part_names(series: pd.Series) -> set[str]:
    words = {word.lower() for word in _words(series)}
    return words if "train" in words and words <= {*PARTS, "valid", "validation"} else set()


def _typed(favourable: str, labels: pd.Series) -> Label:
    """A number or a boolean where that keeps its spelling, so that answers have its type."""
    if pd.api.types.infer_dtype(labels.dropna()) == "boolean":
        favourable = favourable.lower()
    try:
        value: Label = tomllib.loads(f"value = {favourable}")["value"]
    except tomllib.TOMLDecodeError:
        return favourable
    return value if isinstance(value, int | float) and text(value) == favourable else favourable


def _comment(remark: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(remark, 98, break_on_hyphens=False))
