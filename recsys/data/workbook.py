"""Excel workbooks."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl
import pyarrow.compute as pc
from openpyxl.cell.read_only import ReadOnlyCell

from recsys.data.cells import Cells, listed, quote
from recsys.data.headers import HEADER_ROWS, find_layout, known_names
from recsys.data.parts import Input, Part
from recsys.data.roles import Roles
from recsys.data.unpacking import File, refusing_damage
from recsys.errors import BadData

MAX_ROWS = 1_048_576  # Excel's own limit
UNSAVED = "=..."  # stands for a formula with no saved value


def workbook_input(file: File, roles: Roles) -> Input:
    with refusing_damage(file.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions that it will not keep.
        sheet = _choose_sheet(file, roles)
        origin = f"{file.name} sheet {quote(sheet.title)}"
        layout = find_layout(_head(sheet, file), roles, file.settings, origin)
        rows, numbers, size = [], [], 0
        for number, row in enumerate(_rows(sheet, file), 1):
            if number > MAX_ROWS:
                raise BadData(f"{origin} has over {MAX_ROWS:,} rows. Save it as CSV.")
            if number > layout.first_row and any(row) and row != layout.header:
                size += sum(map(len, row))  # One stored text may fill any number of cells.
                file.check_size(size, file.size)
                rows.append(row)
                numbers.append(number)
        part = Part.of(layout.names, rows, numbers)
    named, advice = layout.header is not None, layout.advice
    return Input(lambda: [lambda: part], origin, named=named, advice=advice, check=_check_saved)


def _check_saved(cells: Cells) -> None:
    problem = "is a formula with no saved value. Open the workbook, and save it again."
    for role in cells.headers:
        cells.refuse_any(role, pc.equal(cells.text(role), UNSAVED), problem)


def _open(file: File, values: bool) -> Any:
    return openpyxl.load_workbook(file.stream, read_only=True, data_only=values, keep_links=False)


def _choose_sheet(file: File, roles: Roles) -> Any:
    """The one that is named, or else the visible one whose header has most of the columns."""
    every, settings = _open(file, values=True).worksheets, file.settings
    if settings.sheet is not None:
        sheets = [sheet for sheet in every if sheet.title.casefold() == settings.sheet.casefold()]
    else:
        heads = {sheet: _head(sheet, file) for sheet in every if sheet.sheet_state == "visible"}
        fit = {
            sheet: max((known_names(row, roles, settings) for row in head if row), default=-1)
            for sheet, head in heads.items()
        }
        sheets = [sheet for sheet in fit if fit[sheet] == max(fit.values())]
    if len(sheets) != 1:
        titles = listed(sheet.title for sheet in every)
        raise BadData(f"{file.name} has the sheets {titles}. Choose one with files.sheet.")
    return sheets[0]


def _head(sheet: Any, file: File) -> list[list[str]]:
    return list(itertools.islice(_rows(sheet, file), HEADER_ROWS))


def _rows(sheet: Any, file: File) -> Iterator[list[str]]:
    """Only a second reading, of the formulas, tells a blank cell from one never calculated."""
    formulas: set[str] | None = None
    for row in _cells(sheet):
        texts = [_as_text(cell.value) for cell in row]
        for at, cell in enumerate(row):
            if isinstance(cell, ReadOnlyCell) and cell.value is None and cell.data_type == "n":
                if formulas is None:
                    cells = itertools.chain.from_iterable(_cells(_open(file, False)[sheet.title]))
                    formulas = {cell.coordinate for cell in cells if cell.data_type == "f"}
                texts[at] = UNSAVED if cell.coordinate in formulas else ""
        yield texts


def _cells(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    return sheet.iter_rows(min_row=1)


def _as_text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.14E}"  # Excel keeps 15 digits, so a longer id is already lost.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
