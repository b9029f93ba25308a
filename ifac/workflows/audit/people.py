"""The people whom an audit goes through, a chunk at a time, and the sample that it keeps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ifac.core.arrays import Array, Arrays
from ifac.workflows.membership import Keys, Membership

#: A regression needs no more people than this, and takes no more cells.
SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 6_000_000
LEAST_SAMPLE_ROWS = 2000
#: Log-odds count this far from the cut-off's. Scores are often rounded to 0 or 1 beyond.
LOG_ODDS_LIMIT = 9.0


@dataclass(frozen=True)
class Received(Arrays):
    """What each person got. A label is 1 if favourable, 0 if not, and -1 if there is none."""

    #: The base model's probability, and its log-odds less the cut-off's. NaN without a score.
    probability: Array
    log_odds: Array
    prediction: Array
    #: The decision before any verdict, the verdict, and the true label.
    automated: Array
    verdict: Array
    label: Array

    @property
    def final(self) -> Array:
        """The verdict if there is one, and else the automated decision."""
        return np.where(self.verdict >= 0, self.verdict, self.automated)


@dataclass(frozen=True)
class People:
    """A chunk: features and any sensitive values, the keys for demographics, and the results."""

    frame: pd.DataFrame
    keys: Keys
    received: Received
    #: In a log, the model version that decided. Alike people are compared within one.
    version: str = ""


class Sample:
    """A uniform sample of all the people who are added, or all of them while they are few."""

    def __init__(self, features: int, samples: int) -> None:
        """`samples` is the number of those that share the room."""
        self._size = max(min(SAMPLE_ROWS, SAMPLE_CELLS // features) // samples, LEAST_SAMPLE_ROWS)
        self.offered = 0
        self._random = np.random.default_rng(0)
        #: Everyone draws a number, and those with the lowest stay.
        self._parts: list[tuple[Array, pd.DataFrame, Membership, Received]] = []
        self._highest = 1.0

    def add(self, features: pd.DataFrame, membership: Membership, received: Received) -> None:
        """Offers some people."""
        self.offered += len(features)
        draws = self._random.random(len(features))
        kept = draws < self._highest
        self._parts.append(
            (draws[kept], features[kept], membership.take(kept), received.take(kept))
        )
        if sum(len(part[0]) for part in self._parts) > 1.5 * self._size:
            self._shrink()

    def finish(self) -> tuple[pd.DataFrame, Membership, Received]:
        """Those who stayed."""
        self._shrink()
        return self._parts[0][1:]

    def _shrink(self) -> None:
        all_draws, frames, memberships, received = zip(*self._parts, strict=True)
        draws = np.concatenate(all_draws)
        if len(draws) > self._size:
            self._highest = np.partition(draws, self._size)[self._size]
        kept = draws < self._highest
        people = Membership.join(memberships).take(kept), Received.join(received).take(kept)
        self._parts = [(draws[kept], pd.concat(frames)[kept], *people)]
