"""Works out which of the spec's labels a user's model gives the probability of."""

from collections.abc import Sequence
from typing import Any

from ifac.base_model.input_mapping import as_number
from ifac.core.errors import IfacError, listed
from ifac.core.values import Label
from ifac.data.encoding.schema import Schema


def scored_label(schema: Schema, score_label: Label | None) -> int | None:
    """1 if `score_label` is the favourable label, 0 if it is the other, None if it is not given."""
    if score_label is None:
        return None
    if (scored := schema.label_spellings.find(score_label)) is None:
        raise IfacError(
            f"spec, model.score_label: {score_label!r} is not one of {listed(schema.labels)}"
        )
    return scored


def second_is_favourable(classes: Sequence[Any], schema: Schema, score_label: Label | None) -> bool:
    """Whether the second of a model's two `classes` is the favourable label.

    A class that is named after the favourable label settles it, then `score_label`, then classes
    that are the same numbers as the labels. Raises `IfacError` if none of these does.
    """
    if len(classes) != 2:
        raise IfacError(f"the model must have two classes, but has {listed(classes)}")
    stated = scored_label(schema, score_label)
    found = list(map(schema.label_spellings.find, classes))
    if found.count(1) == 1 and not isinstance(classes[1], int):
        return found[1] == 1
    # Many libraries number the classes, and keep no names.
    if stated is not None:
        return stated == 1
    numbers = [as_number(str(label)) for label in schema.labels]
    if set(numbers) == {as_number(str(each)) for each in classes}:
        return numbers[1] == as_number(str(classes[1]))
    raise IfacError(
        f"the model's classes are {listed(classes)}, and the labels {listed(schema.labels)}. "
        f"Set model.score_label to the label that {classes[1]!r} stands for"
    )
