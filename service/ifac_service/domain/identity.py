"""Who is calling."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["score", "review", "monitor", "admin"]


@dataclass(frozen=True)
class Caller:
    """A program or a person. The log records the name."""

    name: str
    role: Role
    #: Whether the sensitive columns are hidden from this reviewer.
    blind: bool = False

    @property
    def reviews(self) -> bool:
        """Whether the caller may see people's features, their neighbours and reviewers' notes."""
        return self.role in ("review", "admin")

    @property
    def owner(self) -> str | None:
        """The name whose decisions and jobs alone the caller may see; None if it sees all."""
        return self.name if self.role == "score" else None


#: Whoever calls while auth is off.
ANYONE = Caller("local", "admin")
