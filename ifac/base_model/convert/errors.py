"""The error that every converter raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from ifac.core.errors import IfacError


class ConversionError(IfacError):
    """A model cannot be stored as ONNX. `cause` is the message without the advice that ends it."""

    def __init__(self, cause: object) -> None:
        first = str(cause).strip().partition("\n")[0][:300].rstrip(".")
        self.cause = f"the model cannot be stored as ONNX: {first}"
        super().__init__(
            f"{self.cause}. Put its probabilities in a column, and use model.kind = 'external' "
            "with model.score_column"
        )


@contextmanager
def converting(step: object) -> Iterator[None]:
    """Blames the step for a converter's errors, which are of many kinds and have no common base."""
    try:
        yield
    except IfacError:
        raise
    except Exception as error:
        raise ConversionError(f"IFAC has no converter for this {type(step).__name__}") from error
