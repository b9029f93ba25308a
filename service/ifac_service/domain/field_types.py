"""The limits on the text that callers give and the database stores."""

from typing import Annotated

from msgspec import Meta

MAX_TEXT_LENGTH = 256
#: No control characters: PostgreSQL cannot store NUL, and the others would break an export's lines.
Text = Annotated[
    str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH, pattern=r"^(?![^\x00-\x1f]*[\x00-\x1f])")
]
Id = Text | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Note = Annotated[str, Meta(max_length=10_000, pattern=r"^[^\x00]*$")]
LabelText = str | bool | int | float
Cursor = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PageSize = Annotated[int, Meta(ge=1, le=500)]
MAX_METADATA_KEYS, MAX_METADATA_BYTES = 32, 4096
#: A small flat object that travels with a decision.
Metadata = Annotated[
    dict[Text, Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | bool | int | float | None],
    Meta(max_length=MAX_METADATA_KEYS),
]
