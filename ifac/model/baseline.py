"""The counts at fit time, with which monitoring compares live decisions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Baseline:
    """What `fit` saw on the rules and calibration rows together."""

    #: A `rates.tally` for the stages `base` and `automated`.
    tallies: dict[str, list[list[list[int]]]]
    #: How often each item of each column occurred, numbered by `Schema.offsets`.
    items: list[int]
    at_risk: int
    unfair: int
    flipped: int
