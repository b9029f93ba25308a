"""The callbacks through which a long workflow reports how far it is."""

from collections.abc import Callable

#: Is told the name of each step as it starts.
StepProgress = Callable[[str], object]
#: Is told the number of rows that are done so far.
RowProgress = Callable[[int], object]


def no_progress(update: object) -> None:
    """Ignores the update: the default for callers that show no progress."""
