"""`load`: files and frames into the database, all or nothing."""

from os import PathLike
from pathlib import Path

import pyarrow as pa

from recsys.compute.blocks import threads
from recsys.data.differences import differences
from recsys.data.duplicates import one_per_item, take_one_per_pair
from recsys.data.ids import infer_id_type
from recsys.data.movielens import read_movielens
from recsys.db import inputs
from recsys.db.merging import (
    Tally,
    delete_ratings,
    first_ratings,
    holds_up_to,
    merge_items,
    merge_ratings,
)
from recsys.db.store import loading
from recsys.db.transaction import Transaction
from recsys.errors import BadSettings
from recsys.pipelines.intake.reading import Rows, read_items, read_ratings
from recsys.pipelines.intake.scales import fit_to_scale, settle_scale
from recsys.pipelines.intake.transaction import (
    Loaded,
    finish,
    in_id_types,
    nothing_loaded,
)
from recsys.progress import stage
from recsys.settings import Settings
from recsys.settings.section import IdType

MUCH = 5  # times as many stored ratings as given ones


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

    with loading(settings, id_types, dry_run) as (tx, created):
        settled = settle_scale(given.get("ratings"), settings, tx.state.scale())
        ratings_tally = items_tally = None
        rows = distinct = kept = unrated = 0
        known = tx.erasure.tombstones()
        if "ratings" in given:
            rows = len(given["ratings"])
            given["ratings"] = fit_to_scale(given["ratings"], settled.scale, settings)
            ratings = take_one_per_pair([in_id_types(tx, given.pop("ratings"))])
            distinct, ratings = len(ratings), inputs.without_users(ratings, known)
            kept, unrated = len(ratings), ratings["rating"].null_count
            ratings_tally = _write_ratings(tx, ratings, replace, created)
        if "items" in given:
            items = one_per_item(in_id_types(tx, given["items"]))
            items_tally = merge_items(tx, items, replace)
        tx.inputs.analyse()
        finish(tx, settled, known)
    counts = rows - distinct, distinct - kept, unrated
    return Loaded(ratings_tally, items_tally, *counts, settled.scale, dry_run)


def _write_ratings(tx: Transaction, ratings: pa.Table, replace: bool, created: bool) -> Tally:
    """A file that is much of the table is mostly the same as it, and comparing the two here
    takes a fraction of the time that the database would."""
    if created:
        return first_ratings(tx, ratings)
    if not len(ratings) or not holds_up_to(tx, MUCH * len(ratings)):
        return merge_ratings(tx, ratings, overwrite=replace, delete=replace)
    with stage("Comparing with the stored ratings"):
        stored = tx.inputs.ratings()
        differs, lacking = differences(ratings, stored)
        del stored
    deleted = delete_ratings(tx, lacking) if replace else 0
    written = merge_ratings(tx, ratings.filter(differs), overwrite=replace)
    unchanged = len(ratings) - written.added - written.changed
    return Tally(written.added, written.changed, unchanged, deleted)
