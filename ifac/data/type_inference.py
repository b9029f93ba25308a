"""Guesses what each column of a table is, for `ifac init` and `IFACClassifier`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ifac.core.arrays import Array
from ifac.core.errors import BadValue, listed
from ifac.core.numbers import NOT_NUMBERS
from ifac.core.values import fold
from ifac.data.column_names import has_word, is_prediction, is_protected, is_score, names_people
from ifac.data.encoding.column import Column
from ifac.data.encoding.learning import MOST_LEVELS
from ifac.data.encoding.series import encode_series, factorize
from ifac.data.level_order import in_order

#: Patterns are tried on this many distinct values.
SAMPLE = 1000
#: A column gives another away if knowing it removes this share of the errors in guessing that one.
GIVEAWAY = 0.8

_DAY = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|(?:19|20)\d\d[-/](?:0\d|1[0-2])"
_MONTH = r"(?:\d{1,2}[- ])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- .,\d]+"
_TIME = r"\d{1,2}:\d\d.*"
_DATE = rf"(?:{_DAY}|{_MONTH})(?:[ t]{_TIME})?|{_TIME}"
_WITH_UNIT = r"-?[$€£¥] ?-?[\d.,' ]+|-?[\d.,' ]+(?:[%$€£¥]| [a-z]+)"


@dataclass(frozen=True)
class InferredType:
    """What a column seems to be. `identifies` says that it can serve as the `id_column`."""

    #: The column's table in the spec, or None to leave it out.
    feature: dict[str, Any] | None
    #: What it holds, or why it is left out.
    remark: str
    identifies: bool = False
    #: Whether it holds probabilities, which could be those of the user's model.
    scores: bool = False


SCORES = InferredType(
    None,
    "a model's score? Then name it as model.score_column or, beside that model's file, as "
    "model.check_column",
    scores=True,
)


def infer_type(series: pd.Series, markers: Sequence[str] = ()) -> InferredType:
    """Guesses a column's kind from its name and values, or finds a reason to leave it out.

    `markers` are the spellings that mean missing.
    """
    if series.dtype.kind in "mM":
        return InferredType(None, "dates or times")
    try:
        counts = spelling_counts(series, markers)
    except BadValue:
        return InferredType(None, "lists or objects")
    found = _infer_kind(series, markers, counts)
    if found.feature and is_prediction(str(series.name)):
        return InferredType(None, "a model's output")
    if found.feature and is_protected(str(series.name), map(fold, counts.index[:MOST_LEVELS])):
        remark = "it looks like a protected trait, so it is not grounded; it may belong under "
        return InferredType(found.feature | {"grounded": False}, remark + "`sensitive`")
    return found


def _infer_kind(series: pd.Series, markers: Sequence[str], counts: pd.Series) -> InferredType:
    name = str(series.name)
    folds = counts.index[:SAMPLE].map(fold).unique()
    words = folds[~folds.isin(NOT_NUMBERS)]
    # One value, with blanks for the rest, is a flag.
    if not len(folds) or (len(folds) == 1 and counts.sum() == len(series)):
        return InferredType(None, "constant" if len(folds) else "empty")
    if _most(words, _DATE) or (has_word(name, "date|dob") and _most(words, r"\d{5,}")):
        return InferredType(None, "dates or times")
    unique = len(counts) > max(0.95 * counts.sum(), 20)
    # An identifier may repeat, as when a customer has several rows.
    tenth = counts.sum() / 10
    seldom_repeats = len(counts) > tenth and tenth > MOST_LEVELS
    if has_word(name, "id|uuid|key") and (unique or seldom_repeats):
        return InferredType(None, "an identifier", identifies=len(counts) == len(series))
    if has_word(name, "zip|zipcode|postcode|postal"):
        return InferredType(
            {"kind": "nominal", "grounded": False},
            "it is a place, which can stand for a group, so it is not grounded",
        )
    if levels := _ordered_levels(series, counts):
        return InferredType({"kind": "ordinal", "levels": levels}, "check the order of the levels")
    # Two whole numbers are codes. A fraction is no level, since JSON and 32 bits round it.
    measured = len(folds) > 2 or _most(words, r"-?\d*[.,]\d+(?:e-\d+)?", 0)
    if measured and (found := _as_numbers(series, markers, words, unique)):
        return found
    if names_people(name, len(folds)):
        identifies = len(counts) == len(series) and not has_word(name, ".*names?")
        return InferredType(None, "an identifier or a name", identifies)
    if len(counts) > MOST_LEVELS and _most(words, _WITH_UNIT):
        return InferredType(
            None, f"numbers with a unit, such as {words[0]!r}; remove it to use them"
        )
    if (unique or len(counts) > MOST_LEVELS) and _most(words, r"(?:\S+ ){3}.*", 0.5):
        return InferredType(None, "free text")
    if unique:
        return InferredType(None, "an identifier or a name", identifies=len(counts) == len(series))
    # A value that few rows have could point to a person.
    common = counts.index[counts >= 10]
    examples = f": {listed(common, 5)}" if len(common) else ""
    return InferredType({"kind": "nominal"}, f"{len(counts):,} values{examples}")


def _ordered_levels(series: pd.Series, counts: pd.Series) -> list[str]:
    if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
        return [str(level) for level in series.dtype.categories]
    return in_order(counts.index) if len(counts) <= MOST_LEVELS else []


def spelling_counts(series: pd.Series, markers: Sequence[str] = ()) -> pd.Series:
    """How often each value that is not missing occurs, commonest first."""
    column = Column(str(series.name), "nominal", (), tuple(markers))
    codes, distinct = factorize(series)
    counts = pd.Series(np.bincount(codes, minlength=len(distinct)))
    spellings = pd.Series(list(map(column.spelling, distinct)), dtype="str")
    return counts.groupby(spellings).sum().sort_values(ascending=False, kind="stable")


def numbers(series: pd.Series, markers: Sequence[str]) -> tuple[Array, dict[int, BadValue]]:
    """The column read as numbers, and the error at each position that holds none."""
    return encode_series(Column(str(series.name), "numeric", (), tuple(markers)), series)


def codes_of(series: pd.Series, kind: str, markers: Sequence[str]) -> Array:
    """A code for each row's level or narrow bin, and -1 if it is missing."""
    if kind == "numeric":
        values = numbers(series, markers)[0]
        edges = np.quantile(np.nan_to_num(values), np.linspace(0, 1, 50))
        return np.where(np.isnan(values), -1, edges.searchsorted(values))
    column = Column(str(series.name), "nominal", (), tuple(markers))
    codes, distinct = factorize(series)
    folds = [spelling and fold(spelling) for spelling in map(column.spelling, distinct)]
    return np.asarray(pd.factorize(np.array(folds, object))[0][codes])


def gives_away(feature: Array, protected: Array) -> bool:
    """Whether a feature all but reveals a protected column. Both hold codes from `codes_of`.

    It learns the commonest protected value for each of the feature's on half of the rows, and tries
    that on the rest.
    """
    pairs = pd.DataFrame({"feature": feature, "protected": protected})[protected >= 0].sample(
        frac=1, random_state=0
    )
    learn, rest = pairs.iloc[::2], pairs.iloc[1::2]
    if len(rest) < 10:
        return False
    best = (
        learn.value_counts()
        .reset_index()
        .drop_duplicates("feature")
        .set_index("feature")["protected"]
    )
    commonest = rest["protected"].mode()[0]
    errors = (rest["feature"].map(best).fillna(commonest) != rest["protected"]).sum()
    return bool(errors < (1 - GIVEAWAY) * (rest["protected"] != commonest).sum())


def is_calibrated(values: Array, labels: Array) -> bool:
    """Whether numbers behave as the probabilities of one of the labels, which `codes_of` gives."""
    known = (labels >= 0) & ~np.isnan(values)
    values, labels = values[known], labels[known]
    if len(np.unique(values)) < 20 or values.min() < 0 or values.max() > 1 or labels.max() != 1:
        return False
    # A probability's mean is its label's rate, and the rate rises with it one for one.
    slope = np.polyfit(values, labels, 1)[0]
    rate = labels.mean() if slope > 0 else 1 - labels.mean()
    error = np.sqrt(rate * (1 - rate) / len(values))
    informative = abs(np.corrcoef(values, labels)[0, 1]) > 0.25
    return bool(
        informative and 0.75 < abs(slope) < 1.5 and abs(values.mean() - rate) < 0.02 + 2.5 * error
    )


def _as_numbers(
    series: pd.Series, markers: Sequence[str], words: pd.Index, unique: bool
) -> InferredType | None:
    if not _most(words, r"[-+−]?[\d.,' ]+(?:e[-+]?\d+)?", 0.8):
        return None
    values, errors = numbers(series, markers)
    if words.str.fullmatch(r"0\d+").any() or (errors and len(words) < 20):
        return None
    if errors:
        first = min(errors)
        return InferredType(
            None, f"numbers, but in row {series.index[first]} {errors[first].cause}"
        )
    if not len(values := values[~np.isnan(values)]):
        return None
    low, high = values.min(), values.max()
    whole = (values == values.round()).all()
    serial = high - low < 1.5 * len(values) or low >= 1e8 or (np.diff(values) > 0).all()
    if whole and unique and serial:
        return InferredType(None, "an identifier", identifies=len(np.unique(values)) == len(series))
    if whole and has_word(str(series.name), "id|code"):
        return None
    name = str(series.name)
    if not whole and low >= 0 and high <= 1 and (is_score(name) or is_prediction(name)):
        return SCORES
    if not whole and low >= 0 and high <= 100 and has_word(name, "prob(?:a|ability)?|pd"):
        return InferredType(None, "a model's score, in percent")
    distinct = np.unique(values)
    # Quantiles would put the edges on the values themselves, where rounding moves them across.
    few = not whole and 2 <= len(distinct) <= 5
    bins = {"bins": ((distinct[1:] + distinct[:-1]) / 2).round(10).tolist()} if few else {}
    return InferredType({"kind": "numeric"} | bins, f"from {low:g} to {high:g}")


def _most(words: pd.Index, pattern: str, share: float = 0.9) -> bool:
    return sum(bool(re.fullmatch(pattern, word[:200])) for word in words) > share * len(words)
