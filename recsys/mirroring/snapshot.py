"""Reads the tables under `[source]`: all of each, or the newest ratings."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from recsys.data.account import Understood, understood
from recsys.data.cells import Cells, as_text
from recsys.data.ids import infer_id_type
from recsys.mirroring import source_rows
from recsys.mirroring.opening import open_source
from recsys.mirroring.records import Progress
from recsys.mirroring.source import Relation, Source
from recsys.mirroring.source_rows import SourceRatings
from recsys.progress import stage
from recsys.settings import Settings
from recsys.settings.section import IdType
from recsys.settings.source import (
    BlockedTable,
    CategoriesTable,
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
        if not isinstance(self.given, RatingsTable):
            return self.key
        rows = self.relation.select(), self.columns["user_id"], self.columns["item_id"]
        return (
            f"{self.given.table or 'query'} {hashlib.sha256(repr(rows).encode()).hexdigest()[:8]}"
        )


@dataclass
class Snapshot:
    ratings: list[SourceRatings] = field(default_factory=list)
    catalogue: dict[str, pa.Table] = field(default_factory=dict)  # by its key in the settings
    progress: dict[str, Progress] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # for messages, by name
    declared: dict[str, IdType] = field(default_factory=dict)  # where the source has such types
    skipped: int = 0  # rows that lack an id
    inputs: list[Understood] = field(default_factory=list)

    def id_types(self) -> tuple[IdType, IdType]:
        users = [part.users.distinct for part in self.ratings]
        items = [part.items.distinct for part in self.ratings]
        items = items or [rows["item_id"] for rows in self.catalogue.values()]
        return (
            self.declared.get("user_id") or infer_id_type(*users),
            self.declared.get("item_id") or infer_id_type(*items),
        )


def read_whole(settings: Settings, section: SourceSettings) -> Snapshot:
    snapshot = Snapshot()
    with stage("Reading the source"), open_source(settings, section.db) as source:
        tables = describe(source, section)  # This locks each against TRUNCATE before any is read.
        snapshot.declared = declared_id_types(source, tables)
        for table in tables:
            _check_columns(source, table, snapshot)
            _read(source, table, settings, snapshot, whole=True)
    return snapshot


def read_newest(
    settings: Settings, section: SourceSettings, progress: Mapping[str, Progress]
) -> Snapshot:
    """Of the sources of ratings that have a time, and have been mirrored whole before."""
    snapshot = Snapshot(progress=dict(progress))
    with open_source(settings, section.db) as source:
        for table in describe(source, section, only_ratings=True):
            before, role = progress.get(table.name), _newest_role(table)
            if before and role and before.newest_column == table.columns[role]:
                newest = source.newest(
                    table.relation, table.columns[role], before.newest, section.overlap
                )
                _read(source, replace(table, relation=newest), settings, snapshot, whole=False)
                mark = snapshot.progress[table.name].newest
                snapshot.progress[table.name] = replace(before, newest=mark or before.newest)
    return snapshot


def describe(
    source: Source, section: SourceSettings, only_ratings: bool = False
) -> list[Described]:
    def named() -> Iterator[tuple[str, SourceTable]]:
        for number, ratings in enumerate(section.ratings, 1):
            yield f"source.ratings{f'[{number}]' if len(section.ratings) > 1 else ''}", ratings
        for name in () if only_ratings else ("items", "categories", "blocked"):
            if given := getattr(section, name):
                yield f"source.{name}", given

    tables = []
    for key, given in named():
        relation = source.describe(given, key)
        columns = source_rows.find_columns(given, relation.columns, relation.name, key)
        tables.append(Described(key, given, relation, columns))
    return tables


def declared_id_types(source: Source, tables: list[Described]) -> dict[str, IdType]:
    """The narrowest type that holds the ids of every source of ratings."""
    rated = [table for table in tables if isinstance(table.given, RatingsTable)] or tables
    declared: dict[str, IdType] = {}
    for role in ("user_id", "item_id"):
        found = [source.id_type(t.relation, t.columns[role]) for t in rated if role in t.columns]
        if types := {kind for kind in found if kind and None not in found}:
            wider: IdType = "bigint" if types == {"integer", "bigint"} else "text"
            declared[role] = wider if len(types) > 1 else types.pop()
    return declared


def _newest_role(table: Described) -> str | None:
    return next((role for role in ("updated_at", "rated_at") if role in table.columns), None)


def _check_columns(source: Source, table: Described, snapshot: Snapshot) -> None:
    given, relation = table.given, table.relation
    rated: set[str] = set()
    if isinstance(given, RatingsTable):
        sample = source.sample(relation, SAMPLED_RATINGS)
    elif given.item_column is None and not isinstance(given, CategoriesTable):
        sample = source.sample(relation, SAMPLED_ITEMS)
        rated = {id for p in snapshot.ratings for id in as_text(p.items.distinct).to_pylist()}
    else:
        return
    source_rows.check_columns(given, sample, table.columns, rated, relation.name, table.key)


def _read(
    source: Source, table: Described, settings: Settings, into: Snapshot, whole: bool
) -> None:
    given, columns, role = table.given, dict(table.columns), _newest_role(table)
    if role == "updated_at" and columns[role] == columns.get("rated_at"):
        del columns[role]
        role = "rated_at"
    cells = _cells(source, table.relation, columns, into)
    progress = Progress(len(cells.table))
    if isinstance(given, RatingsTable):
        part = source_rows.ratings_of(cells, given, settings.files, table.key, whole)
        into.ratings.append(part)
        rows = part.values.append_column("user_id", part.users.as_column())
        rows = rows.append_column("item_id", part.items.as_column())
        if role:
            mark = source_rows.newest_mark(cells, role, settings.files, table.key)
            progress = Progress(len(cells.table), columns[role], mark)
    else:
        rows = source_rows.items_of(cells, given, settings.files, table.key)
        into.catalogue[table.key] = rows
        if isinstance(given, BlockedTable) and given.where:  # A delivery may unblock them all.
            progress = Progress(source.count_unfiltered(table.relation))
    into.progress[table.name], into.origins[table.name] = progress, table.relation.name
    if whole and not isinstance(given, BlockedTable):
        taken = {role: name for role, name in columns.items() if role != "updated_at"}
        left = [name for name in table.relation.columns if name not in columns.values()]
        into.inputs.append(understood(rows, table.relation.name, taken, left))


def _cells(source: Source, relation: Relation, columns: dict[str, str], into: Snapshot) -> Cells:
    rows = source.read(relation, columns)
    cells = source_rows.cells_of(rows, columns, relation.name)
    into.skipped += len(rows) - len(cells.table)
    return cells
