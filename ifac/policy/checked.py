"""What a policy decides on: the prediction, and the findings of the two checks."""

from dataclasses import dataclass

from ifac.core.arrays import Array, Arrays


@dataclass(frozen=True)
class Checked(Arrays):
    """For each row, the base model's prediction and what the rules and the situation test found."""

    #: A position in `Schema.groups`.
    group: Array
    #: What `Schema.unseen_in` gives.
    unseen: Array
    #: 1 if favourable and 0 if not. A row that was not scored has -1, and NaN in the next two.
    prediction: Array
    probability: Array
    confidence: Array
    #: The ids of the matching rules, joined by spaces.
    rules: Array
    #: The neighbours' mean outcomes on the two sides. NaN unless they were searched.
    reference_rate: Array
    other_rate: Array
    unfair: Array
    #: The reference score as a probability. NaN unless the row is at risk, and under `paper`.
    as_reference: Array
