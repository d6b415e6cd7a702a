"""`load`: files and frames into the database, all or nothing."""

import dataclasses
from collections import Counter
from os import PathLike
from pathlib import Path

import pyarrow as pa

from recsys.compute.blocks import threads
from recsys.data.account import Understood, distinct_ids, understood
from recsys.data.cells import as_text, quote
from recsys.data.duplicates import one_per_item, take_one_per_pair
from recsys.data.event_matching import SAMPLED, clash, sampled_sessions, sessions_of
from recsys.data.ids import as_id_type, infer_id_type, with_id_types
from recsys.data.movielens import read_movielens
from recsys.data.reading import Read, ReadEvents, Rows, read_events, read_items, read_ratings
from recsys.db import inputs
from recsys.db.merging import (
    merge_items,
)
from recsys.db.store import has_schema, loading, open_store
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadSettings
from recsys.pipelines.intake.events import EventsWritten, bring_events
from recsys.pipelines.intake.settling import on_scale, settle_scale
from recsys.pipelines.intake.transaction import (
    Loaded,
    count_known,
    finish,
    in_id_types,
    nothing_loaded,
    write_ratings,
)
from recsys.progress import stage
from recsys.settings import Settings
from recsys.settings.section import IdType

FEW_ITEMS = 10  # that fewer have none in common says nothing


def load(
    settings: Settings,
    movielens: str | PathLike[str] | None = None,
    *,
    ratings: Rows | None = None,
    events: Rows | None = None,
    items: Rows | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> Loaded:
    """Merge a MovieLens folder or zip, or files or frames of ratings, events and items.

    With `replace`, each table that is given becomes equal to its input.
    """
    if (movielens is None) == (ratings is None and events is None and items is None):
        raise BadSettings("Give either a MovieLens folder or zip, or ratings, events and items.")
    with nothing_loaded(), threads(settings.threads):
        with stage("Reading"):
            read, rated = _read(settings, movielens, ratings, events, items)
            told = list(map(_understood, read.values()))
        skipped = sum(given.skipped for given in read.values())
        loaded = _merge(settings, read, rated, replace, dry_run)
        return dataclasses.replace(loaded, skipped=skipped, inputs=told)


def _understood(read: Read) -> Understood:
    rows = read.events.shown if isinstance(read, ReadEvents) else read.rows
    return understood(rows, read.origin, read.taken, read.left, read.encoding)


def _read(
    settings: Settings,
    movielens: str | PathLike[str] | None,
    ratings: Rows | None,
    events: Rows | None,
    items: Rows | None,
) -> tuple[dict[str, Read], pa.Array]:
    """The inputs, and the items of the given ratings and events, or else of the stored ones."""
    read: dict[str, Read] = {}
    movies = None
    if movielens is not None:
        read["ratings"], movies = read_movielens(Path(movielens), settings.files)
    if ratings is not None:
        read["ratings"] = read_ratings(ratings, settings.files, coded=True)
    if events is not None:
        read["events"] = read_events(events, settings.files, settings.events.kinds, coded=True)
    used = [distinct_ids(given.rows["item_id"]) for given in read.values()]
    if len(used) > 1:
        used = [distinct_ids(pa.chunked_array(map(as_text, used)))]
    rated = used[0] if used else _stored_rated_items(settings)
    if catalogue := movies if items is None else read_items(items, settings.files, rated):
        read["items"] = catalogue
    return read, rated


def _stored_rated_items(settings: Settings) -> pa.Array:
    if not has_schema(settings):
        return pa.array([], pa.string())
    with open_store(settings) as store:
        ids = store.read(lambda tx: {*tx.inputs.item_ids("ratings"), *tx.inputs.item_ids("events")})
    return pa.array(map(str, ids), pa.string())


def _merge(
    settings: Settings, read: dict[str, Read], rated: pa.Array, replace: bool, dry_run: bool
) -> Loaded:
    """It empties `read`, so that unsorted ratings are not held twice."""
    counts = read["ratings"].counts if "ratings" in read else Counter()
    log = read.get("events")
    given = {name: read.pop(name).rows for name in list(read)}

    def id_types() -> tuple[IdType, IdType]:
        users = (t["user_id"] for t in given.values() if "user_id" in t.column_names)
        return infer_id_type(*users), infer_id_type(*(t["item_id"] for t in given.values()))

    with loading(settings, id_types, dry_run) as (tx, created):
        stored = Counter if replace else tx.inputs.rating_counts
        settled = settle_scale(counts, settings, tx.state.scale(), stored)
        ratings_tally = items_tally = None
        events = EventsWritten()
        rows = distinct = forgotten = unrated = 0
        known = tx.erasure.tombstones()
        if "ratings" in given:
            rows = len(given["ratings"])
            given["ratings"] = on_scale(given["ratings"], settled.scale)
            ratings = take_one_per_pair([in_id_types(tx, given.pop("ratings"))])
            distinct, ratings = len(ratings), inputs.without_users(ratings, known)
            forgotten, unrated = distinct - len(ratings), ratings["rating"].null_count
            ratings_tally = write_ratings(tx, ratings, replace, created)
        if isinstance(log, ReadEvents):
            if not (created or replace):
                _check_sessions(tx, log)
            events = bring_events(tx, [log.events], known, created, replace=replace)
        if "items" in given:
            items = one_per_item(in_id_types(tx, given["items"]))
            items_tally = merge_items(tx, items, replace)
        typed = as_id_type(pa.chunked_array([rated]), tx.id_types["item_id"], "item_id")
        listed = count_known(tx, typed)
        if listed == 0 and items_tally and min(len(rated), len(items)) >= FEW_ITEMS:
            _refuse_strangers(settings, rated, items)
        tx.inputs.analyse()
        finish(tx, settled, known)
    return Loaded(
        *(ratings_tally, items_tally, rows - distinct, forgotten + events.forgotten, unrated),
        scale=settled.scale,
        dry_run=dry_run,
        provisional=settled.provisional,
        rated_items=len(rated),
        rated_items_known=listed,
        events=events.tally,
        event_counts=events.counts,
    )


def _check_sessions(tx: Transaction, log: ReadEvents) -> None:
    given = sampled_sessions(with_id_types(log.rows[:SAMPLED], tx.id_types))
    if session := clash(given, sessions_of(tx.events.of_sessions([*given]))):
        raise BadData(
            f"{log.origin} gives {quote(session)} and other sessions to other users than the stored"
            " events do. If orders and visits are numbered alike, give the ids of one a prefix."
            " If the stored events are wrong, load with --replace."
        )


def _refuse_strangers(settings: Settings, rated: pa.Array, items: pa.Table) -> None:
    if settings.files.catalogue_id_column is None:
        raise BadData(
            f"The catalogue has none of the rated items: their ids are such as {quote(rated[0])},"
            f" and its own such as {quote(items['item_id'][0])}. Name the column that the ratings"
            " refer to in files.catalogue_id_column; naming the present one accepts it."
        )
