"""Ratings, events and items from a frame, or from a file, whose content tells its format."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import pyarrow as pa

from recsys.data import json_objects
from recsys.data.cells import Cells, as_text, listed
from recsys.data.columns import Sample, filled
from recsys.data.delimited import delimited_input
from recsys.data.doubts import check_columns, check_markers
from recsys.data.event_words import Meanings
from recsys.data.events import Events, events_from, spelled_out, with_status_on_each_line
from recsys.data.frames import frame_input, parquet_input
from recsys.data.ids import with_guests, with_ids
from recsys.data.items import items_from
from recsys.data.parts import Input, gather
from recsys.data.roles import EVENTS, ITEMS, RATINGS, Roles
from recsys.data.unpacking import MAX_LINE, File, opened
from recsys.data.values import Counts, count_ratings, ratings_from
from recsys.errors import BadData
from recsys.settings.files import FileSettings

if TYPE_CHECKING:
    import pandas as pd

Rows: TypeAlias = Union[str, PathLike[str], "pd.DataFrame", pa.Table]

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\xfd7zXZ": "an xz archive",
    b"SQLite format": "a SQLite database",
    b"%PDF": "a PDF",
}


@dataclass(frozen=True)
class Read:
    rows: pa.Table
    origin: str
    encoding: str | None
    taken: dict[str, str]  # the column of each role
    left: list[str]
    skipped: int  # rows that lack an id
    counts: Counts = field(default_factory=Counter)


@dataclass(frozen=True)
class ReadEvents(Read):
    events: Events = field(kw_only=True)


def read_ratings(rows: Rows | File | Input, settings: FileSettings, coded: bool = False) -> Read:
    """`user_id`, `item_id`, `rating` and `rated_at`, row for row. `-` is standard input.

    Thumbs are still THUMB_UP and THUMB_DOWN. With `coded`, ids may be dictionary-encoded.
    """
    with _input(rows, RATINGS, settings) as given:
        cells, sample, skipped = _cells(given, RATINGS, settings)
    if not len(cells.table):
        raise BadData("The frame holds no ratings.")
    ratings = ratings_from(cells, settings, coded)
    counts, left = count_ratings(ratings["rating"]), _left(sample, cells)
    if settings.unrated is None:
        check_markers(counts, cells)
    return Read(ratings, given.origin, given.encoding, cells.headers, left, skipped, counts)


def read_events(
    rows: Rows | File | Input,
    settings: FileSettings,
    kinds: Meanings | None = None,
    coded: bool = False,
) -> ReadEvents:
    """`user_id`, `item_id`, `kind`, `happened_at`, `session_id`, `quantity` and `value`, in order.

    `kinds` is the setting events.kinds. A kind is its place in KINDS, and a guest has no user.
    With `coded`, the columns are as `events_from` gives them, which saves memory.
    """
    with _input(rows, EVENTS, settings) as given:
        cells, sample, skipped = _cells(given, EVENTS, settings)
    if not len(cells.table):
        raise BadData("The frame holds no events.")
    events = events_from(with_status_on_each_line(cells), settings, kinds or {})
    return ReadEvents(
        events.rows if coded else spelled_out(events.rows),
        *(given.origin, given.encoding, cells.headers, _left(sample, cells), skipped),
        events=events,
    )


def read_items(
    rows: Rows | File | Input, settings: FileSettings, rated: pa.Array | None = None
) -> Read:
    """`item_id`, and those of `items.DETAILS` that have a value in some row.

    The id is the column in which the `rated` ids are found.
    """
    ids = frozenset(() if rated is None else as_text(rated).to_pylist())
    with _input(rows, ITEMS, settings) as given:
        cells, sample, skipped = _cells(given, ITEMS, settings, ids)
    items = items_from(cells, settings)
    return Read(items, given.origin, given.encoding, cells.headers, _left(sample, cells), skipped)


@contextmanager
def _input(rows: Rows | File | Input, roles: Roles, settings: FileSettings) -> Iterator[Input]:
    if isinstance(rows, str | PathLike):
        with opened(Path(rows), settings) as file:
            yield _file_input(file.unpacked(), roles)
    elif isinstance(rows, File):
        yield _file_input(rows.unpacked(), roles)
    else:
        yield rows if isinstance(rows, Input) else frame_input(rows)


def _file_input(file: File, roles: Roles) -> Input:
    head = file.head(4 * MAX_LINE)
    for magic, kind in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise BadData(f"{file.name} is {kind}. Save the table as CSV or .xlsx.")
    if head.startswith(b"PAR1"):
        return parquet_input(file)
    if file.is_zip:
        from recsys.data.workbook import workbook_input

        return workbook_input(file, roles)
    text = head.decode(file.encoding, "replace").removeprefix("\ufeff").replace("\r", "\n")
    if json_objects.START.match(text):
        return json_objects.json_input(file, text)
    return delimited_input(file, roles)


def _cells(
    given: Input, roles: Roles, settings: FileSettings, rated: Collection[str] = ()
) -> tuple[Cells, Sample, int]:
    cells, sample = gather(given, roles, settings, rated)
    check_columns(sample, cells.headers, roles, settings, given.origin)
    kept, skipped = with_ids(with_guests(cells, settings.guest_id) if roles is EVENTS else cells)
    if len(cells.table) and not len(kept.table):
        ids = listed(name for role, name in cells.headers.items() if role.endswith("_id"))
        raise BadData(f"{given.origin}: every row lacks an id in {ids}. Check the export.")
    return kept, sample, skipped


def _left(sample: Sample, cells: Cells) -> list[str]:
    left = (name for name in sample if name not in cells.headers.values())
    return [name for name in left if filled(sample[name]) or not name.startswith("column ")]
