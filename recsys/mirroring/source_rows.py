"""Rows of the application's own tables, put through the rules for files."""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data import columns, doubts
from recsys.data.cells import Cells, quote
from recsys.data.columns import Sample
from recsys.data.ids import read_coded_ids, with_ids
from recsys.data.roles import CATALOGUE_ID, CATEGORIES, CLOCK, ITEM, ITEMS, RATINGS, Role, Roles
from recsys.data.times import read_times
from recsys.data.values import Counts, count_ratings, items_from, values_from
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
_ID = replace(CATALOGUE_ID, setting="item_column")
ROLES: dict[type[SourceTable], Roles] = {
    RatingsTable: (*(role for role in RATINGS if role is not CLOCK), _UPDATED),
    ItemsTable: (_ID, *ITEMS[1:]),
    CategoriesTable: (
        ITEM,
        Role("categories", "category_column", (*CATEGORIES.spellings, "tag|name"), required=True),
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
    counts: Counts


def find_columns(given: SourceTable, names: Sequence[str], origin: str, key: str) -> dict[str, str]:
    """The column for each role that has one. `key` is the setting that holds `given`.

    Values have no say, so that the choice is the same each night. `check_columns` looks at them.
    """
    with _advice_for(key, BadSettings):
        return _find(given, dict.fromkeys(names, ()), ROLES[type(given)], origin)


def guess_columns(given: SourceTable, sample: Sample, rated: Collection[str]) -> dict[str, str]:
    """By names and values, leaving out each role that has no column, or several."""
    roles: Roles = ()
    for role in ROLES[type(given)]:
        with suppress(BadData):
            _find(given, sample, (*roles, role), "", rated)
            roles = (*roles, role)
    return _find(given, sample, roles, "", rated)


def check_columns(
    given: SourceTable,
    sample: Sample,
    found: Mapping[str, str],
    rated: Collection[str],
    origin: str,
    key: str,
) -> None:
    """The rule for files. `rated` are the item ids that ratings use."""
    with _advice_for(key):
        doubts.check_columns(sample, found, ROLES[type(given)], given, origin)
    if rated and (better := guess_columns(given, sample, rated)["item_id"]) != found["item_id"]:
        raise BadData(
            f"{origin}: the rated ids are in the column {quote(better)}, not in "
            f"{quote(found['item_id'])}. Name the right one in {key}.item_column."
        )


def _find(
    given: SourceTable, sample: Sample, roles: Roles, origin: str, rated: Collection[str] = ()
) -> dict[str, str]:
    own = [role for role in roles if role is not _UPDATED]
    found = columns.find_columns(sample, own, given, origin, rated=rated)
    if _UPDATED in roles:  # It may be the column of another role too.
        found |= columns.find_columns(sample, [_UPDATED], given, origin)
    return found


def cells_of(rows: pa.Table, found: Mapping[str, str], origin: str) -> Cells:
    """Without the rows that lack an id, as a guest's order does."""
    return with_ids(Cells(rows, dict(found), origin, "row", ()))[0]


def ratings_of(
    cells: Cells, given: RatingsTable, settings: FileSettings, key: str, whole: bool
) -> SourceRatings:
    """Only the `whole` table can show that a value is a marker."""
    with _advice_for(key):
        users, items = read_coded_ids(cells, "user_id"), read_coded_ids(cells, "item_id")
        values = values_from(cells, settings.model_copy(update={"unrated": given.unrated}))
        counts = count_ratings(values["rating"])
        if whole and given.unrated is None:
            doubts.check_markers(counts, cells)
    return SourceRatings(users, items, values, cells.origin, given.scale, counts)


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
        raise kind(re.sub(r"files\.(\w+_columns?|unrated)", rf"{key}.\1", str(error))) from None
