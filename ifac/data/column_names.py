"""What a column's name, or its few values, say that it holds."""

import re
from collections.abc import Iterable

_NAME_PARTS = "first|last|middle|given|family|maiden|full|sur|fore|nick|f|l"
_PEOPLE = "applicant|borrower|candidate|client|contact|customer|employee|person|user|spouse|holder"
_PERSONAL = (
    rf"(?:{_NAME_PARTS}|{_PEOPLE}) ?(?:names?|nm)|name (?:{_NAME_PARTS})|initials|"
    r"(?:vor|nach|familien)name|(?:voor|achter)naam|pr[eé]nom|apellidos?|cognome|"
    r"ssn|passport|iban|street|e ?mail address|(?:tele)?phone (?:number|no)"
)
#: Traits that equality and fair-lending laws commonly protect.
_PROTECTED = (
    r"sex|gender|male|female|race|racial|ethnic(?:ity)?|hispanic|colou?r of skin|skin colou?r|"
    r"age|birth ?(?:year|place|country)|(?:year|place|country) of birth|yob|days birth|"
    r"marital|marriage|married|civil status|family status|personal status|relationship$|"
    r"religion|religious|faith|caste|nationality|citizen(?:ship)?|national origin|native country|"
    r"country of origin|foreign worker|immigrant|disability|disabled|handicap|pregnan(?:t|cy)|"
    r"(?:sexual )orientation|veteran|public assistance"
)
#: With one of these, `age` is that of a thing.
_THINGS = (
    r"account|acct|loan|credit|trade(?:line)?s?|file|card|policy|vehicle|car|auto|property|house|"
    r"housing|home|building|business|company|firm|device|email|domain|job"
)
_PROTECTED_VALUES = (
    {"male", "female"},
    {"m", "f"},
    {"man", "woman"},
    {"married", "single"},
    {"married", "divorced"},
    {"white", "black", "asian"},
)


def has_word(name: str, words: str) -> bool:
    """Whether a name such as `customerId` or `ZIP code` has one of the words, a pattern."""
    parted = re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()
    return bool(re.search(f"(?<![a-z])(?:{words})(?![a-z])", parted))


def names_people(name: str, levels: int) -> bool:
    """Whether a column of this many levels holds people's names, or other details that tell who."""
    if has_word(name, rf"{_PERSONAL}|^(?:names?|nom|nombre|naam)$"):
        return levels > 2
    return levels > 20 and has_word(name, rf"names?|e ?mail|address|^(?:{_PEOPLE}|first|last)$")


def is_protected(name: str, folded_levels: Iterable[str]) -> bool:
    """Whether a column looks like a trait by which people may not be treated differently."""
    levels = set(folded_levels)
    if has_word(name, "age") and has_word(name, _THINGS):
        return False
    few = len(levels) <= 8
    return has_word(name, _PROTECTED) or any(
        few and values <= levels and (values != {"m", "f"} or len(levels) <= 3)
        for values in _PROTECTED_VALUES
    )


def is_score(name: str) -> bool:
    """Whether the name is one that people give to a model's probabilities."""
    return has_word(name, "score|prob(?:a|s|ability|abilities)?|p|pd|propensity|likelihood")


def is_prediction(name: str) -> bool:
    """Whether the name is one that people give to any output of a model."""
    return has_word(
        name, "preds?|predict(?:ed|ions?)|[yp] ?hat|logit|log odds|model (?:score|output|decision)"
    )
