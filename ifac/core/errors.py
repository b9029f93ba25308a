"""The errors that are a user's to fix."""

from collections.abc import Iterable


class IfacError(ValueError):
    """A mistake in a spec, a table or a model folder. The message names the cause."""


class BadValue(IfacError):
    """One value that its column cannot take. `column` names the column, and `cause` says why."""

    def __init__(self, column: str, cause: str) -> None:
        super().__init__(column, cause)
        self.column = column
        self.cause = cause

    def __str__(self) -> str:
        return f"column {self.column!r}: {self.cause}"


def listed(values: Iterable[object], most: int = 12) -> str:
    """Values as a message shows them: quoted, and cut short."""
    shown = [repr(value)[:60] for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
