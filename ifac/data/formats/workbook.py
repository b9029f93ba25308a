"""Reads an Excel workbook. Unlike pandas, it keeps `#DIV/0!`, and notices an empty formula."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from io import BytesIO
from itertools import islice
from typing import Any
from zipfile import ZipFile

import pandas as pd

from ifac.core.errors import IfacError
from ifac.core.numbers import TYPED
from ifac.core.values import text
from ifac.data.encoding.series import NUMBER_FORMAT
from ifac.data.formats.header import TITLE_ROWS, Wanted, refuse_totals, rows_per_chunk
from ifac.data.formats.source import Source

#: Sheets are streamed. The rest of a workbook, its text above all, is held in memory.
MOST_UNPACKED = 128 << 20
_LAST_ROW = 1_048_576


def read_workbook(source: Source, wanted: Wanted) -> Iterator[pd.DataFrame]:
    """The wanted columns of the first sheet that has most of them, without blank rows."""
    content = source.path.read_bytes()
    uncalculated = _inspect(content)
    sheets = _sheets(content, formulas=False)
    tops = [list(islice(sheet.iter_rows(values_only=True), TITLE_ROWS)) for sheet in sheets]
    likeness = [max(map(wanted.likeness, top), default=(0, 0)) for top in tops]
    chosen = likeness.index(max(likeness))
    at, header = wanted.find_header(tops[chosen])
    # Formatting alone makes a cell exist, as far right as column XFD.
    while not header[-1]:
        header.pop()
    names, places = wanted.choose(header)
    area = {"min_row": at + 2, "max_col": len(header)}
    formulas = _formula_finder(content, chosen, area)

    def rows() -> Iterator[tuple[int, list[Any]]]:
        last: tuple[int, list[Any]] = 0, []
        for number, cells in enumerate(sheets[chosen].iter_rows(**area), at + 2):
            if number > _LAST_ROW:
                raise IfacError(f"it has rows beyond Excel's last, {_LAST_ROW:,}")
            for name, place in zip(names, places, strict=True):
                if _may_be_unsaved(cells[place], uncalculated) and formulas(number, place):
                    raise IfacError(
                        f"row {number}, column {name!r}: a formula has no saved result. Open the "
                        "workbook in a spreadsheet, recalculate it, and save it"
                    )
            values = [cell.value for cell in cells]
            if any(map(text, values)):
                last = number, values
                yield number, [values[place] for place in places]
        refuse_totals(*last)

    remaining, first = rows(), True
    while (chunk := dict(islice(remaining, rows_per_chunk(len(names))))) or first:
        frame = pd.DataFrame(list(chunk.values()), list(chunk), names, dtype=object)
        frame.attrs[NUMBER_FORMAT] = TYPED
        yield frame
        first = False


def _inspect(content: bytes) -> bool:
    """Refuses too large a workbook. Returns whether its writer left the formulas to Excel."""
    with ZipFile(BytesIO(content)) as archive:
        loaded = (each for each in archive.infolist() if each.filename.endswith((".xml", ".rels")))
        streamed = re.compile(r"xl/(worksheets/[^/]+|pivotCache/.*|calcChain)\.xml")
        if sum(f.file_size for f in loaded if not streamed.fullmatch(f.filename)) > MOST_UNPACKED:
            raise IfacError(f"it holds over {MOST_UNPACKED >> 20} MiB of text; save it as CSV")
        return bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))


def _sheets(content: bytes, *, formulas: bool) -> list[Any]:
    import openpyxl

    # It warns of styles and extensions that it leaves out, none of which hold values.
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(
            BytesIO(content), read_only=True, data_only=not formulas, keep_links=False
        )
    for sheet in book.worksheets:
        # Some programs state a wrong size.
        sheet.reset_dimensions()
    return list(book.worksheets)


def _may_be_unsaved(cell: Any, uncalculated: bool) -> bool:
    """Whether a formula could be behind it. Programs that calculate none store nothing, or 0."""
    # Only a cell that the file has knows its row. The type "str" is a formula's result of "".
    if cell.value is None:
        return hasattr(cell, "row") and cell.data_type != "str"
    return uncalculated and bool(cell.value == 0)


def _formula_finder(content: bytes, sheet: int, area: dict[str, int]) -> Callable[[int, int], bool]:
    """Whether a row and place hold a formula. It reads the sheet again, only as far as is asked."""

    @cache
    def rows() -> Iterator[tuple[int, Any]]:
        return enumerate(_sheets(content, formulas=True)[sheet].iter_rows(**area), area["min_row"])

    reached = 0
    cells: Any = ()

    def has_formula(number: int, place: int) -> bool:
        nonlocal reached, cells
        while reached < number:
            reached, cells = next(rows())
        return bool(cells[place].data_type == "f")

    return has_formula
