"""When cases are due. Reviewers get the case that is due first, so none waits for ever."""

from dataclasses import dataclass

from ifac.policy.thresholds import Reason
from ifac_service.domain.clock import HOUR

_POSSIBLY_UNFAIR = Reason.unfair_certain, Reason.unfair_kept


@dataclass(frozen=True)
class Deadlines:
    """The hours that a possibly unfair case may wait, and any other."""

    unfair_hours: float = 24
    other_hours: float = 72

    def allowance(self, reason: int) -> int:
        """The nanoseconds from a decision with this reason until its case is due."""
        return int(HOUR * (self.unfair_hours if reason in _POSSIBLY_UNFAIR else self.other_hours))
