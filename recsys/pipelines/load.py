"""`load`: files and frames into the database, all or nothing."""

import dataclasses
from collections import Counter
from os import PathLike
from pathlib import Path

import pyarrow as pa

from recsys.compute.blocks import threads
from recsys.data.account import distinct_ids, understood
from recsys.data.cells import quote
from recsys.data.duplicates import one_per_item, take_one_per_pair
from recsys.data.ids import as_id_type, infer_id_type
from recsys.data.movielens import read_movielens
from recsys.data.reading import Read, Rows, read_items, read_ratings
from recsys.data.values import Counts
from recsys.db import inputs
from recsys.db.merging import (
    merge_items,
)
from recsys.db.store import has_schema, loading, open_store
from recsys.errors import BadData, BadSettings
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
            read, rated = _read(settings, movielens, ratings, items)
            told = [
                understood(r.rows, r.origin, r.taken, r.left, r.encoding) for r in read.values()
            ]
        counts = read["ratings"].counts if "ratings" in read else Counter()
        skipped = sum(given.skipped for given in read.values())
        tables = {name: read.pop(name).rows for name in list(read)}
        loaded = _merge(settings, tables, counts, rated, replace, dry_run)
        return dataclasses.replace(loaded, skipped=skipped, inputs=told)


def _read(
    settings: Settings,
    movielens: str | PathLike[str] | None,
    ratings: Rows | None,
    items: Rows | None,
) -> tuple[dict[str, Read], pa.Array]:
    """The inputs, and the rated items: those of the given ratings, or else of the stored ones."""
    first = second = None
    if movielens is not None:
        first, second = read_movielens(Path(movielens), settings.files)
    elif ratings is not None:
        first = read_ratings(ratings, settings.files, coded=True)
    rated = distinct_ids(first.rows["item_id"]) if first else _stored_rated_items(settings)
    if items is not None:
        second = read_items(items, settings.files, rated)
    return {name: read for name, read in (("ratings", first), ("items", second)) if read}, rated


def _stored_rated_items(settings: Settings) -> pa.Array:
    if not has_schema(settings):
        return pa.array([], pa.string())
    with open_store(settings) as store:
        ids = store.read(lambda tx: tx.inputs.item_ids("ratings"))
    return pa.array(map(str, ids), pa.string())


def _merge(
    settings: Settings,
    given: dict[str, pa.Table],
    counts: Counts,
    rated: pa.Array,
    replace: bool,
    dry_run: bool,
) -> Loaded:
    """It empties `given`, so that unsorted ratings are not held twice."""

    def id_types() -> tuple[IdType, IdType]:
        users = [given["ratings"]["user_id"]] if "ratings" in given else []
        return infer_id_type(*users), infer_id_type(*(t["item_id"] for t in given.values()))

    with loading(settings, id_types, dry_run) as (tx, created):
        stored = Counter if replace else tx.inputs.rating_counts
        settled = settle_scale(counts, settings, tx.state.scale(), stored)
        ratings_tally = items_tally = None
        rows = distinct = kept = unrated = 0
        known = tx.erasure.tombstones()
        if "ratings" in given:
            rows = len(given["ratings"])
            given["ratings"] = on_scale(given["ratings"], settled.scale)
            ratings = take_one_per_pair([in_id_types(tx, given.pop("ratings"))])
            distinct, ratings = len(ratings), inputs.without_users(ratings, known)
            kept, unrated = len(ratings), ratings["rating"].null_count
            ratings_tally = write_ratings(tx, ratings, replace, created)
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
        *(ratings_tally, items_tally, rows - distinct, distinct - kept, unrated),
        scale=settled.scale,
        dry_run=dry_run,
        provisional=settled.provisional,
        rated_items=len(rated),
        rated_items_known=listed,
    )


def _refuse_strangers(settings: Settings, rated: pa.Array, items: pa.Table) -> None:
    if settings.files.catalogue_id_column is None:
        raise BadData(
            f"The catalogue has none of the rated items: their ids are such as {quote(rated[0])},"
            f" and its own such as {quote(items['item_id'][0])}. Name the column that the ratings"
            " refer to in files.catalogue_id_column; naming the present one accepts it."
        )
