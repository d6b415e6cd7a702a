"""Ratings and items from a file in any format, which is told by its content, not its name."""

import re
from pathlib import Path

import pyarrow as pa

from recsys.data.cells import Cells
from recsys.data.columns import ITEMS, RATINGS, Roles
from recsys.data.delimited import delimited_cells
from recsys.data.frames import parquet_cells
from recsys.data.jsonlines import json_cells
from recsys.data.rules import items_from, ratings_from
from recsys.data.unpack import Source, opened, unpacked
from recsys.errors import BadData
from recsys.settings.files import FileSettings

_JSON = re.compile(rb'(?:\s*(?:```|#|//).*\n)*[\s\[]*\{\s*"')
_WIDE_TEXT = b"\0\xef\xbb\xbf\xfe\xff"  # What UTF-16 and byte-order marks add to ASCII.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\xfd7zXZ": "an xz archive",
    b"SQLite format": "a SQLite database",
    b"%PDF": "a PDF",
}


def read_ratings(path: Path, settings: FileSettings, coded: bool = False) -> pa.Table:
    """`user_id`, `item_id`, `rating` and `rated_at`, in file order. `-` is standard input."""
    with opened(path, settings) as source:
        return ratings_from(read_cells(source, RATINGS, settings), settings, coded)


def read_items(path: Path, settings: FileSettings) -> pa.Table:
    """`item_id`, and those of `title`, `year` and `categories` that have a value in some row."""
    with opened(path, settings) as source:
        return items_from(read_cells(source, ITEMS, settings), settings)


def read_cells(source: Source, roles: Roles, settings: FileSettings) -> Cells:
    with unpacked(source, settings) as plain:
        head = plain.head(4096)
        for magic, kind in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise BadData(f"{plain.name} is {kind}. Save the table as CSV or .xlsx.")
        if head.startswith(b"PAR1"):
            cells = parquet_cells(plain, roles, settings)
        elif plain.is_zip:
            from recsys.data.workbook import workbook_cells

            cells = workbook_cells(plain, roles, settings)
        elif _JSON.match(head.translate(None, _WIDE_TEXT)):
            cells = json_cells(plain, roles, settings)
        else:
            cells = delimited_cells(plain, roles, settings)
    if not len(cells.table):
        raise BadData(f"{cells.origin} has a header but no rows. Check the export that wrote it.")
    return cells
