"""Reads the tables under `[source]`: all of each, or the part that `refresh` watches."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from recsys.data.account import Understood, distinct_ids, understood
from recsys.data.cells import Cells, as_text
from recsys.data.doubts import check_markers
from recsys.data.events import Events, events_from
from recsys.data.ids import infer_id_type
from recsys.errors import BadData
from recsys.mirroring import source_columns, source_rows
from recsys.mirroring.bad_rows import BadRows, without_bad_rows
from recsys.mirroring.opening import read_source
from recsys.mirroring.progress import Layout, Progress, digest, sections, table_digest
from recsys.mirroring.source import Mark, Relation, Source
from recsys.mirroring.source_rows import SourceRatings
from recsys.mirroring.watching import watched, watched_digest
from recsys.progress import stage
from recsys.settings import Settings
from recsys.settings.files import FileSettings
from recsys.settings.section import IdType
from recsys.settings.source import (
    BlockedTable,
    CategoriesTable,
    EventsTable,
    LogTable,
    RatingsTable,
    SourceSettings,
    SourceTable,
)

SAMPLED_RATINGS, SAMPLED_ITEMS = 10_000, 200_000  # rows in which the columns are checked


@dataclass(frozen=True)
class Described:
    key: str  # the setting that names it
    given: SourceTable
    relation: Relation
    columns: dict[str, str]  # for each role

    @property
    def name(self) -> str:
        """Under which its progress is kept, however the settings are reordered."""
        if not isinstance(self.given, LogTable):
            return self.key
        rows = self.relation.select(), self.columns.get("user_id"), self.columns["item_id"]
        of_events = ["events"] * isinstance(self.given, EventsTable)
        return f"{self.given.table or 'query'} {digest(*rows, *of_events)}"

    @property
    def newest_column(self) -> str | None:
        return self.columns.get("updated_at") or self.columns.get("rated_at")

    @property
    def layout(self) -> Layout:
        guessed = {
            role.setting: self.columns.get(role.name, "")
            for role in source_columns.ROLES[type(self.given)]
            if getattr(self.given, role.setting) is None
        }
        return Layout.of(self.given, self.columns, guessed)

    def is_among(self, before: Mapping[str, Progress]) -> bool:
        """Whether it has been mirrored before, if perhaps under another filter."""
        tables = {known.layout.table for known in before.values() if known.layout}
        return self.name in before or table_digest(self.given) in tables


@dataclass
class Snapshot:
    ratings: list[SourceRatings] = field(default_factory=list)
    events: list[Events] = field(default_factory=list)
    catalogue: dict[str, pa.Table] = field(default_factory=dict)  # by its key in the settings
    progress: dict[str, Progress] = field(default_factory=dict)
    bad_rows: list[BadRows] = field(default_factory=list)
    declared: dict[str, IdType] = field(default_factory=dict)  # where the source has such types
    carts: set[str] = field(default_factory=set)  # the names of the sections that hold only those
    skipped: int = 0  # rows that lack an id
    inputs: list[Understood] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about tables that were mirrored before

    def used_items(self) -> list[pa.ChunkedArray]:
        """The distinct ones of each source of ratings or events."""
        of_events = (pa.chunked_array([distinct_ids(p.rows["item_id"])]) for p in self.events)
        return [*(part.items.distinct for part in self.ratings), *of_events]

    def id_types(self) -> tuple[IdType, IdType]:
        users = [part.users.distinct for part in self.ratings]
        users += [part.rows["user_id"] for part in self.events]
        items = self.used_items() or [rows["item_id"] for rows in self.catalogue.values()]
        return (
            self.declared.get("user_id") or infer_id_type(*users),
            self.declared.get("item_id") or infer_id_type(*items),
        )


def read_whole(
    settings: Settings, section: SourceSettings, before: Mapping[str, Progress]
) -> Snapshot:
    def read(source: Source) -> Snapshot:
        tables = _describe(source, section, before)  # This locks each before any is read.
        snapshot = Snapshot(declared=declared_id_types(source, tables))
        for table in tables:
            noted, known = len(snapshot.doubts), table.is_among(before)
            with _doubting(table, known, snapshot):
                _check_columns(source, table, snapshot)
            cells = _read(source, table, table.relation, settings, snapshot)
            if isinstance(table.given, RatingsTable) and table.given.unrated is None:
                with _doubting(table, known, snapshot):  # Only all the rows can show a marker.
                    check_markers(snapshot.ratings[-1].counts, cells)
            in_doubt = len(snapshot.doubts) > noted
            snapshot.progress[table.name] = replace(
                snapshot.progress[table.name], in_doubt=in_doubt
            )
        return snapshot

    with stage("Reading the source"):
        return read_source(settings, section.db, read)


@contextmanager
def _doubting(table: Described, known: bool, snapshot: Snapshot) -> Iterator[None]:
    """A doubt stops a table's first mirror, which someone watches. Later ones run unattended, and
    go on reading the table as before."""
    try:
        with source_columns.advice_for(table.key):
            yield
    except BadData as doubt:
        if not known:
            raise
        snapshot.doubts.append(str(doubt))


def read_watched(
    settings: Settings,
    section: SourceSettings,
    before: Mapping[str, Progress],
    keys: Collection[str],
) -> Snapshot:
    """Of the sections with these keys, leaving out any that was never mirrored whole."""

    def read(source: Source) -> Snapshot:
        snapshot = Snapshot()
        for table in _describe(source, section, before, keys):
            if not (known := before.get(table.name)):
                continue
            if known.layout and known.layout.settings == table.layout.settings:
                table = replace(table, columns=known.layout.columns)  # A new column can wait.
            if known.newest_column != table.newest_column:
                continue
            if rows := watched(source, table.given, table.relation, known, section.overlap):
                _read(source, table, rows, settings, snapshot, known)
            else:
                snapshot.progress[table.name] = replace(known, layout=table.layout)
        return snapshot

    return read_source(settings, section.db, read)


def _describe(
    source: Source,
    section: SourceSettings,
    before: Mapping[str, Progress],
    keys: Collection[str] | None = None,
) -> list[Described]:
    guessed: dict[str, dict[str, str]] = {}
    for layout in filter(None, (known.layout for known in before.values())):
        guessed.setdefault(layout.table, {}).update(layout.guessed)
    tables = []
    for key, given in sections(section):
        if keys is None or key in keys:
            relation, earlier = source.describe(given, key), guessed.get(table_digest(given), {})
            columns = source_columns.find_columns(given, relation, key, earlier)
            tables.append(Described(key, given, relation, columns))
    return tables


def declared_id_types(source: Source, tables: list[Described]) -> dict[str, IdType]:
    """The narrowest type that holds the ids of every source of ratings or events."""
    rated = [table for table in tables if isinstance(table.given, LogTable)] or tables
    declared: dict[str, IdType] = {}
    for role in ("user_id", "item_id"):
        found = [source.id_type(t.relation, t.columns[role]) for t in rated if role in t.columns]
        if types := {kind for kind in found if kind and None not in found}:
            wider: IdType = "bigint" if types == {"integer", "bigint"} else "text"
            declared[role] = wider if len(types) > 1 else types.pop()
    return declared


def _check_columns(source: Source, table: Described, snapshot: Snapshot) -> None:
    given, relation = table.given, table.relation
    source_columns.check_new_columns(given, relation, table.columns, table.key)
    rated: set[str] = set()
    if isinstance(given, LogTable):
        sample = source.sample(relation, SAMPLED_RATINGS)
    elif given.item_column is None and not isinstance(given, CategoriesTable):
        sample = source.sample(relation, SAMPLED_ITEMS)
        rated = {id for ids in snapshot.used_items() for id in as_text(ids).to_pylist()}
    else:
        return
    source_columns.check_columns(given, sample, table.columns, rated, relation.name, table.key)


def _read(
    source: Source,
    table: Described,
    relation: Relation,
    settings: Settings,
    into: Snapshot,
    known: Progress | None = None,
) -> Cells:
    """`relation` is the whole table, or with `known` the part of it that `refresh` watches."""
    assert settings.source is not None
    given, cells, mark = table.given, _cells(source, relation, table, into), None
    with source_columns.advice_for(table.key):
        if isinstance(given, RatingsTable):
            rows, bad, mark = _take_ratings(cells, given, settings.files, into, known)
        elif isinstance(given, EventsTable):
            rows, bad, mark = _take_events(cells, given, settings, into, known)
            into.carts |= {table.name} if given.kind == "cart" else set()
        else:
            as_items = partial(source_rows.items_of, given=given, settings=settings.files)
            rows, _, bad = without_bad_rows(as_items, cells)
            into.catalogue[table.key] = rows
    into.bad_rows += [bad] if bad.count else []

    count, left_out = len(rows), bad.count
    if isinstance(given, BlockedTable) and given.where:  # A delivery may unblock them all.
        count = source.count(replace(relation, where="true"))
    elif known and isinstance(given, LogTable):
        count, left_out = known.row_count, max(left_out, known.left_out)
        mark = known.newest if mark is None else mark
    now = Progress(count, relation.name, left_out, table.newest_column, mark, None, table.layout)
    seen = watched_digest(source, given, table.relation, now, settings.source.overlap)
    into.progress[table.name] = replace(now, digest=seen, in_doubt=bool(known and known.in_doubt))
    if not known and not isinstance(given, BlockedTable):
        taken = {role: name for role, name in table.columns.items() if role != "updated_at"}
        left = [name for name in relation.columns if name not in table.columns.values()]
        into.inputs.append(understood(rows, relation.name, taken, left))
    return cells


def _take_ratings(
    cells: Cells, given: RatingsTable, files: FileSettings, into: Snapshot, known: Progress | None
) -> tuple[pa.Table, BadRows, Mark | None]:
    as_ratings = partial(source_rows.ratings_of, given=given, settings=files)
    ratings, cells, bad = without_bad_rows(as_ratings, cells, known.row_count if known else 0)
    into.ratings.append(ratings)
    rows = ratings.values.append_column("user_id", ratings.users.as_column())
    rows = rows.append_column("item_id", ratings.items.as_column())
    return rows, bad, source_rows.newest_mark(cells, rows["rated_at"], files)


def _take_events(
    cells: Cells, given: EventsTable, settings: Settings, into: Snapshot, known: Progress | None
) -> tuple[pa.Table, BadRows, Mark | None]:
    files = settings.files.model_copy(update={"kind": given.kind})
    as_events = partial(events_from, settings=files, meanings=settings.events.kinds)
    events, cells, bad = without_bad_rows(as_events, cells, known.row_count if known else 0)
    into.events.append(events)
    rows = events.shown
    times = rows["rated_at"] if "rated_at" in cells.headers else pa.nulls(len(rows), pa.int64())
    return rows, bad, source_rows.newest_mark(cells, times, files)


def _cells(source: Source, relation: Relation, table: Described, into: Snapshot) -> Cells:
    columns = table.columns
    if columns.get("updated_at") == columns.get("rated_at"):
        columns = {role: name for role, name in columns.items() if role != "updated_at"}
    rows = source.read(relation, columns)
    cells = source_rows.cells_of(rows, columns, relation.name, table.given)
    into.skipped += len(rows) - len(cells.table)
    return cells
