"""Rows of the application's own tables, put through the rules for files."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import Cells
from recsys.data.ids import read_coded_ids, with_guests, with_ids
from recsys.data.items import DETAILS, items_from
from recsys.data.times import read_times
from recsys.data.values import Counts, count_ratings, values_from
from recsys.dataset.coded import Coded
from recsys.mirroring.bad_rows import without_bad_rows
from recsys.mirroring.source import Mark
from recsys.settings.files import FileSettings
from recsys.settings.source import CategoriesTable, EventsTable, RatingsTable, SourceTable


@dataclass(frozen=True)
class SourceRatings:
    users: Coded
    items: Coded
    values: pa.Table  # rating and rated_at
    origin: str
    scale: float | None  # its top, if it has one of its own
    counts: Counts


def cells_of(rows: pa.Table, found: Mapping[str, str], origin: str, given: SourceTable) -> Cells:
    """Without the rows that lack an id, as a guest's rating does. There may be any number."""
    if isinstance(given, EventsTable):
        return with_ids(with_guests(Cells(rows, dict(found), origin, "row", ()), given.guest_id))[0]
    for role in {"user_id", "item_id"} & set(found):
        if rows[role].null_count:
            rows = rows.filter(rows[role].is_valid())
        if any(map(_holds_empty_text, rows[role].chunks)):  # as some frameworks store for a null
            rows = rows.filter(pc.not_equal(rows[role], ""))
    return Cells(rows, dict(found), origin, "row", ())


def _holds_empty_text(ids: pa.Array) -> bool:
    values = ids.dictionary if pa.types.is_dictionary(ids.type) else ids
    return bool(pa.types.is_string(values.type) and values.index("").as_py() >= 0)


def ratings_of(cells: Cells, given: RatingsTable, settings: FileSettings) -> SourceRatings:
    values = values_from(cells, settings.model_copy(update={"unrated": given.unrated}))
    users, items = _ids(cells, "user_id"), _ids(cells, "item_id")
    counts = count_ratings(values["rating"])
    return SourceRatings(users, items, values, cells.origin, given.scale, counts)


def _ids(cells: Cells, role: str) -> Coded:
    ids = read_coded_ids(cells, role)
    if (
        pa.types.is_string(ids.distinct.type)
        and pc.any(blank := pc.utf8_is_space(ids.distinct)).as_py()
    ):
        cells.refuse_any(role, pc.take(blank, ids.places), "is blank. Correct it.")
    return ids


def items_of(cells: Cells, given: SourceTable, settings: FileSettings) -> pa.Table:
    """`item_id`, and those of DETAILS that the source has, even if empty."""
    if isinstance(given, CategoriesTable) and not settings.category_separator:
        settings = settings.model_copy(update={"category_separator": "|"})  # A row holds one.
    _ids(cells, "item_id")
    items = items_from(cells, settings)
    implied = {role.split()[0] for role in cells.headers}  # "description 2" is one of text_columns
    implied |= {"year"} if "title" in implied else set()
    for name in implied.intersection(DETAILS).difference(items.column_names):
        items = items.append_column(name, pa.nulls(len(items), DETAILS[name]))
    return items


def newest_mark(cells: Cells, times: pa.ChunkedArray, settings: FileSettings) -> Mark | None:
    """The latest time of change, or else of the ratings' `times`, as the source spells it. One in
    the future does not count. None if there is none, or if its spelling does not sort as times do.
    """
    if "updated_at" in cells.headers:  # A bad one is no reason to leave its rating out.
        changes = replace(cells, table=pa.table({"rated_at": cells.table["updated_at"]}))
        times, cells, _ = without_bad_rows(lambda good: read_times(good, settings), changes)
    ticks = times.cast(pa.int64())
    now = int(time.time() * 1e6)
    if (latest := pc.max(ticks).as_py()) is not None and latest > now:
        latest = pc.max(ticks.filter(pc.less_equal(ticks, now))).as_py()
    if latest is None:
        return None
    given = cells.table["rated_at"]
    value = given[pc.index(ticks, latest).as_py()]
    mark: Mark = value.as_py()
    if pa.types.is_timestamp(given.type):
        return str(mark)
    return None if isinstance(mark, str) and not re.match(r"\d{4}-\d\d-\d\d", mark) else mark
