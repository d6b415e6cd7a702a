"""`load`: files and frames into the database, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import sqlalchemy as sa

from recsys.blocks import threads
from recsys.data import files, rules
from recsys.data.duplicates import one_per_item, take_one_per_pair
from recsys.data.ids import as_id_type, infer_id_type
from recsys.data.movielens import read_movielens
from recsys.db import erasure, inputs, scales
from recsys.db.connecting import connect
from recsys.db.merging import Tally, merge_items, merge_ratings
from recsys.db.store import Store, find_store, upgrade
from recsys.errors import BadData, BadSettings, MissingInput
from recsys.pipelines.intake.scales import fit_to_scale, settle_scale
from recsys.progress import stage
from recsys.scale import Scale
from recsys.settings import Settings
from recsys.settings.section import IdType

Rows: TypeAlias = str | PathLike[str] | pd.DataFrame | pa.Table


@dataclass(frozen=True)
class Loaded:
    ratings: Tally | None
    items: Tally | None
    duplicates: int  # rows that lost to another of the same pair
    forgotten: int  # rows of forgotten users, left out
    unrated: int  # rows without a rating, each of which counts as a like
    scale: Scale | None
    dry_run: bool
    categories: Tally | None = None  # these three only of a mirror
    blocked: Tally | None = None
    skipped: int = 0  # rows that lack an id


def load(
    settings: Settings,
    movielens: str | PathLike[str] | None = None,
    *,
    ratings: Rows | None = None,
    items: Rows | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> Loaded:
    """Merge a MovieLens folder or zip, or files or frames of ratings and items.

    With `replace`, each table that is given becomes equal to its input.
    """
    if (movielens is None) == (ratings is None and items is None):
        raise BadSettings("Give either a MovieLens folder or zip, or ratings and items.")
    with nothing_loaded(), threads(settings.threads):
        with stage("Reading"):
            given = _read(settings, movielens, ratings, items)
        return _merge(settings, given, replace, dry_run)


def _read(
    settings: Settings,
    movielens: str | PathLike[str] | None,
    ratings: Rows | None,
    items: Rows | None,
) -> dict[str, pa.Table]:
    if movielens is not None:
        tables = read_movielens(Path(movielens), settings.files)
    else:
        tables = (
            None if ratings is None else read_ratings(ratings, settings, coded=True),
            None if items is None else read_items(items, settings),
        )
    return {name: t for name, t in zip(("ratings", "items"), tables, strict=True) if t is not None}


def _merge(settings: Settings, given: dict[str, pa.Table], replace: bool, dry_run: bool) -> Loaded:
    """It empties `given`, so that unsorted ratings are not held twice."""

    def id_types() -> tuple[IdType, IdType]:
        users = [given["ratings"]["user_id"]] if "ratings" in given else []
        return infer_id_type(*users), infer_id_type(*(t["item_id"] for t in given.values()))

    with transaction(settings, id_types, dry_run) as (store, connection, created):
        settled = settle_scale(given.get("ratings"), settings, scales.read(store, connection))
        ratings_tally = items_tally = None
        rows = distinct = kept = unrated = 0
        known = inputs.forgotten_users(store, connection)
        if "ratings" in given:
            rows = len(given["ratings"])
            given["ratings"] = fit_to_scale(given["ratings"], settled.scale, settings)
            ratings = take_one_per_pair([in_id_types(store, given.pop("ratings"))])
            distinct, ratings = len(ratings), inputs.without_users(ratings, known)
            kept, unrated = len(ratings), ratings["rating"].null_count
            ratings_tally = merge_ratings(store, connection, ratings, replace, created)
        if "items" in given:
            items = one_per_item(in_id_types(store, given["items"]))
            items_tally = merge_items(store, connection, items, replace)
        finish(store, connection, settled, known)
    counts = rows - distinct, distinct - kept, unrated
    return Loaded(ratings_tally, items_tally, *counts, settled.scale, dry_run)


def read_ratings(rows: Rows, settings: Settings, coded: bool = False) -> pa.Table:
    if isinstance(rows, str | PathLike):
        return files.read_ratings(Path(rows), settings.files, coded)
    table = rules.as_ratings(rows, settings.files)
    if not len(table):
        raise BadData("The frame holds no ratings.")
    return table


def read_items(rows: Rows, settings: Settings) -> pa.Table:
    if isinstance(rows, str | PathLike):
        return files.read_items(Path(rows), settings.files)
    return rules.as_items(rows, settings.files)


@contextmanager
def transaction(
    settings: Settings, id_types: Callable[[], tuple[IdType, IdType]], dry_run: bool
) -> Iterator[tuple[Store, sa.Connection, bool]]:
    """Yields the store, the connection, and whether this created the schema, with these ids."""
    with connect(settings) as real:
        address = "sqlite:///:memory:" if dry_run and not real.exists() else None
    with connect(settings, address) as db:
        if db.exists():
            db.read(lambda connection: None)  # waits out a brief outage
        with db.writing() as connection:
            db.take_turn(connection)
            store = found = find_store(db, connection)
            if store is None:
                store = upgrade(db, connection, id_types())
            yield store, connection, found is None
            if dry_run:
                connection.rollback()


def finish(
    store: Store,
    connection: sa.Connection,
    settled: scales.Settled,
    known: frozenset[object],
    analyse: bool = True,
) -> None:
    """The last step of a load. `known` are the forgotten users whose rows it has left out."""
    t = store.tables
    if analyse:
        loaded = [t.ratings, t.items, t.item_categories, t.blocked_items, t.hidden_items]
        store.db.analyse(connection, loaded)
    store.lock_state(connection)
    scales.write(store, connection, settled)
    if late := inputs.forgotten_users(store, connection) - known:
        erasure.erase_inputs(store, connection, late)


def in_id_types(store: Store, rows: pa.Table) -> pa.Table:
    for column in {"user_id", "item_id"} & set(rows.column_names):
        ids = as_id_type(rows[column], getattr(store.tables, f"{column}_type"), column)
        rows = rows.set_column(rows.column_names.index(column), column, ids)
    return rows


@contextmanager
def nothing_loaded() -> Iterator[None]:
    try:
        yield
    except (BadData, MissingInput) as error:
        raise type(error)(f"{error} Nothing was loaded.") from None
