"""A period of the log: the versions that decided in it, and its people as frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ifac.core.errors import IfacError, listed
from ifac.data.demographics import Demographics
from ifac.model.model import Model
from ifac.workflows.membership import Keys
from ifac_service.store.periods import Period, count_period
from ifac_service.store.scans import Page, latest_version
from ifac_service.store.store import Store

#: The log's column for each of the keys by which demographics are joined.
_KEYS = {"decision_id": "id", "subject": "subject", "row_id": "row_id"}


@dataclass(frozen=True)
class Logged:
    """What is known of a period before its decisions are read."""

    start: int
    end: int
    #: The versions that decided, with that of the last decision first.
    models: list[Model]
    #: Their counts, which also hold the decisions that have since been deleted.
    counts: Period

    @property
    def decisions(self) -> int:
        """The number of decisions in `counts`."""
        return sum(int(each.cube.sum()) for each in self.counts.totals.values())


def open_period(store: Store, start: int, end: int, version: str | None) -> Logged:
    """The period, perhaps for one `version`. Raises `IfacError` if it has no decisions."""
    if start > end:
        raise IfacError("--from is later than --to")
    if (latest := latest_version(store, start, end)) is None:
        raise IfacError("the log has no decisions in this period")
    counts = count_period(store, start, end)
    versions = list(dict.fromkeys([latest, *(model for model, _ in counts.totals)]))
    if version and version not in versions:
        raise IfacError(f"{version!r} decided nothing in this period; {listed(versions)} did")
    chosen = [version] if version else versions
    # A version whose files are gone has no decisions left.
    models = [Model.from_files(files) for each in chosen if (files := store.files(each))]
    if not models:
        raise IfacError(f"all decisions of {version} have been purged")
    totals = {key: each for key, each in counts.totals.items() if key[0] in chosen}
    return Logged(start, end, models, Period(counts.start, counts.end, totals))


def features_of(page: Page) -> pd.DataFrame:
    """The values that the page's decisions were made on."""
    columns = zip(*decoded(page.columns["features"]), strict=True)
    return pd.DataFrame(
        {
            column.name: _numbers(cells)
            if not column.categorical
            else pd.Series(cells, dtype=object)
            for column, cells in zip(page.model.schema.columns, columns, strict=True)
        }
    )


def decoded(documents: Sequence[str | None]) -> list[Any]:
    """JSON texts as values, in one call of the decoder."""
    values: list[Any] = msgspec.json.decode(f"[{','.join(each or 'null' for each in documents)}]")
    return values


def key_names(demographics: Demographics | None) -> list[str]:
    """The log's columns that `keys_of` needs."""
    return list(_KEYS.values()) if demographics else []


def keys_of(page: Page) -> Keys:
    """The keys of the page's decisions, if they were read."""
    return {key: page.columns[name] for key, name in _KEYS.items() if name in page.columns}


def _numbers(cells: Sequence[Any]) -> pd.Series:
    """A request may also spell a number as text, which only the column itself can read."""
    plain = set(map(type, cells)) <= {int, float, type(None)}
    return pd.Series(np.array(cells, float)) if plain else pd.Series(cells, dtype=object)
