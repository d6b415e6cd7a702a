"""Rows of the application's own tables, put through the rules for files."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import Cells
from recsys.data.columns import ITEMS, RATINGS, Role, Roles, by_name
from recsys.data.ids import read_coded_ids
from recsys.data.rules import items_from, values_from
from recsys.data.times import read_times
from recsys.dataset.coded import Coded
from recsys.errors import BadData, BadSettings
from recsys.settings.files import FileSettings
from recsys.settings.source import (
    BlockedTable,
    CategoriesTable,
    ItemsTable,
    RatingsTable,
    SourceTable,
)

_UPDATED = Role(
    "updated_at", "updated_column", ("(last)?(updated|modified|changed|edited)(at|on)?",)
)
_ITEM_ID, *_DETAILS = ITEMS
_ID = replace(_ITEM_ID, setting="item_column")
ROLES: dict[type[SourceTable], Roles] = {
    RatingsTable: (*(role for role in RATINGS if role.name != "clock"), _UPDATED),
    ItemsTable: (_ID, *_DETAILS),
    CategoriesTable: (
        RATINGS[1],
        Role("categories", "category_column", (*ITEMS[-1].spellings, "tag|name"), required=True),
    ),
    BlockedTable: (_ID, Role("title", "reason_column", ("(block(ed)?)?reason",))),
}


@dataclass(frozen=True)
class SourceRatings:
    users: Coded
    items: Coded
    values: pa.Table  # rating and rated_at
    origin: str
    scale: float | None  # its top, if it has one of its own


def find_columns(given: SourceTable, names: Sequence[str], origin: str, key: str) -> dict[str, str]:
    """The column for each role that has one. `key` is the setting that holds `given`."""
    roles = ROLES[type(given)]
    with _advice_for(key, BadSettings):
        found = by_name(names, [role for role in roles if role is not _UPDATED], given, origin)
        if _UPDATED in roles:  # It may be the column of another role too.
            found |= by_name(names, [_UPDATED], given, origin)
    return {role: names[at] for role, at in found.items()}


def guess_columns(given: SourceTable, names: Sequence[str]) -> dict[str, str]:
    """The same, leaving out each role that has no column, or several."""
    found: dict[str, str] = {}
    for role in ROLES[type(given)]:
        free = [name for name in names if role is _UPDATED or name not in found.values()]
        with suppress(BadData):
            found |= {r: free[at] for r, at in by_name(free, [role], given, "").items()}
    return found


def cells_of(rows: pa.Table, columns: Mapping[str, str], origin: str) -> Cells:
    """Without the rows that lack an id, as a guest's order does."""
    for role in {"user_id", "item_id"} & set(columns):
        if rows[role].null_count:
            rows = rows.filter(rows[role].is_valid())
        if any(map(_holds_empty_text, rows[role].chunks)):  # as some frameworks store for a null
            rows = rows.filter(pc.not_equal(rows[role], ""))
    return Cells(rows, dict(columns), origin, "row", ())


def _holds_empty_text(ids: pa.Array) -> bool:
    values = ids.dictionary if pa.types.is_dictionary(ids.type) else ids
    return bool(pa.types.is_string(values.type) and values.index("").as_py() >= 0)


def ratings_of(
    cells: Cells, given: RatingsTable, settings: FileSettings, key: str
) -> SourceRatings:
    thumbs = "rating" in cells.headers and cells.table["rating"].type == pa.bool_()
    with _advice_for(key):
        users, items = read_coded_ids(cells, "user_id"), read_coded_ids(cells, "item_id")
        values = values_from(cells, settings)
    return SourceRatings(users, items, values, cells.origin, given.scale or (1 if thumbs else None))


def items_of(cells: Cells, given: SourceTable, settings: FileSettings, key: str) -> pa.Table:
    """`item_id`, and `title`, `year` and `categories` where the source has them, even if empty."""
    if isinstance(given, CategoriesTable) and not settings.category_separator:
        settings = settings.model_copy(update={"category_separator": "|"})  # A row holds one.
    with _advice_for(key):
        items = items_from(cells, settings)
    kinds = {"title": pa.string(), "year": pa.int32(), "categories": pa.list_(pa.string())}
    implied = {*cells.headers, *(["year"] if "title" in cells.headers else [])}
    for name in implied.intersection(kinds).difference(items.column_names):
        items = items.append_column(name, pa.nulls(len(items), kinds[name]))
    return items


def newest_mark(
    cells: Cells, role: str, settings: FileSettings, key: str
) -> int | float | str | None:
    """The column's latest value, as the source spells it. One in the future does not count.

    None if it has none, or if its spelling does not sort as times do.
    """
    given = cells.table[role]
    with _advice_for(key):
        only = replace(cells, table=pa.table({"rated_at": given}))
        ticks = read_times(only, settings).cast(pa.int64())
    now = int(time.time() * 1e6)
    if (latest := pc.max(ticks).as_py()) is not None and latest > now:
        latest = pc.max(ticks.filter(pc.less_equal(ticks, now))).as_py()
    if latest is None:
        return None
    value = given[pc.index(ticks, latest).as_py()]
    mark: int | float | str = value.as_py()
    if pa.types.is_timestamp(given.type):
        return str(mark)
    return None if isinstance(mark, str) and not re.match(r"\d{4}-\d\d-\d\d", mark) else mark


@contextmanager
def _advice_for(key: str, kind: type[BadData | BadSettings] = BadData) -> Iterator[None]:
    try:
        yield
    except BadData as error:
        raise kind(re.sub(r"files\.(\w+_column)", rf"{key}.\1", str(error))) from None
