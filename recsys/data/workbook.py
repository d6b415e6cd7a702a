"""Excel workbooks."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl
import pyarrow as pa

from recsys.data.cells import Cells, join_parts, listed, quote, text_part
from recsys.data.columns import HEADER_ROWS, Roles, find_layout, known_names
from recsys.data.unpack import Source, check_size, refusing_damage
from recsys.errors import BadData
from recsys.settings.files import FileSettings

MAX_ROWS = 1_048_576  # Excel's own limit.


def workbook_cells(source: Source, roles: Roles, settings: FileSettings) -> Cells:
    with refusing_damage(source.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions that it will not keep.
        book = openpyxl.load_workbook(source.file, read_only=True, data_only=True, keep_links=False)
        sheet = _choose_sheet(book, roles, settings, source.name)
        origin = f"{source.name} sheet {quote(sheet.title)}"
        layout = find_layout(_head(sheet), roles, settings, origin)
        columns: dict[str, list[str]] = {role: [] for role in layout.positions}
        numbers, size = [], 0
        rows = _rows(sheet, layout.first_row + 1, max(layout.positions.values()) + 1)
        for number, row in enumerate(rows, layout.first_row + 1):
            if number > MAX_ROWS:
                raise BadData(f"{origin} has over {MAX_ROWS:,} rows. Save it as CSV.")
            if any(row):
                size += sum(map(len, row))  # One stored text may fill any number of cells.
                check_size(origin, size, source.size, settings)
                numbers.append(number)
                for role, at in layout.positions.items():
                    columns[role].append(row[at])
    part = text_part(
        {role: pa.array(cells, pa.string()) for role, cells in columns.items()}, numbers
    )
    return join_parts([part], layout.headers, origin, "row")


def _choose_sheet(book: Any, roles: Roles, settings: FileSettings, origin: str) -> Any:
    """The one that is named, or else the visible one whose header has most of the columns."""
    if settings.sheet is not None:
        sheets = [s for s in book.worksheets if s.title.casefold() == settings.sheet.casefold()]
    else:
        fit = {
            sheet: max(
                (known_names(row, roles, settings) for row in _head(sheet) if row), default=-1
            )
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
        sheets = [sheet for sheet in fit if fit[sheet] == max(fit.values())]
    if len(sheets) != 1:
        titles = listed(sheet.title for sheet in book.worksheets)
        raise BadData(f"{origin} has the sheets {titles}. Choose one with files.sheet.")
    return sheets[0]


def _head(sheet: Any) -> list[list[str]]:
    return list(itertools.islice(_rows(sheet, 1, None), HEADER_ROWS))


def _rows(sheet: Any, first: int, width: int | None) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    for row in sheet.iter_rows(min_row=first, max_col=width, values_only=True):
        yield [_as_text(value) for value in row]


def _as_text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.14E}"  # Excel keeps 15 digits, so a longer id is already lost.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
