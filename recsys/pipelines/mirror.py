"""Mirrors the application's own tables: whole for `load` and `train`, the newest for `refresh`."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import threads
from recsys.data.duplicates import one_per_item
from recsys.db.leases import Lease
from recsys.db.merging import Tally, category_pairs
from recsys.db.state import Settled
from recsys.db.store import Store, has_schema, loading
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadSettings
from recsys.mirroring import reconciling, records
from recsys.mirroring.records import Progress
from recsys.mirroring.snapshot import Snapshot, read_newest, read_whole
from recsys.pipelines.intake.settling import on_one_scale, settle_source_scale
from recsys.pipelines.intake.transaction import (
    Loaded,
    count_known,
    finish,
    in_id_types,
    nothing_loaded,
)
from recsys.progress import stage
from recsys.settings import Settings

log = logging.getLogger("recsys")

LEAST_SHARE = 2 / 3  # of its rows, that a source may keep from one mirror to the next
FEW_ROWS = 10  # a smaller loss says nothing
STALE_SHARE = 0.02  # of a table's rows, whose change calls for new statistics
FORCE = "If that is right, run it again with --force."


def mirror(
    settings: Settings, *, force: bool = False, replace: bool = False, dry_run: bool = False
) -> Loaded:
    """Bring in what differs in the tables under `[source]`, all or nothing.

    `force` accepts a source that shrank. `replace` also deletes the rows that no mirror brought.
    """
    if settings.source is None:
        raise BadSettings("The settings have no [source]. Write one with `recsys init TABLE`.")
    return _mirror(settings, force, replace, dry_run)


def _mirror(
    settings: Settings, force: bool, replace: bool, dry_run: bool, lease: Lease | None = None
) -> Loaded:
    assert settings.source is not None
    with nothing_loaded(), threads(settings.threads):
        snapshot = read_whole(settings, settings.source)
        with loading(settings, snapshot.id_types, dry_run) as (tx, created):
            _check_id_types(tx, snapshot)
            if not force:
                _check_sources(snapshot, records.read_progress(tx))
            with stage("Mirroring"):
                loaded = _write(tx, snapshot, created, force, replace)
            if lease:  # a job that froze since it read the source must not bring in old news
                lease.confirm(tx)
    return dataclasses.replace(loaded, dry_run=dry_run)


def create_schema(settings: Settings) -> bool:
    """If there is none: by a first mirror, which settles the types of ids. Says if it did."""
    if not (found := has_schema(settings)):
        _tell(mirror(settings))
    return not found


def before_train(lease: Lease, force: bool) -> None:
    _tell(_mirror(lease.store.settings, force, replace=False, dry_run=False, lease=lease))


def before_refresh(store: Store) -> None:
    settings = store.settings
    assert settings.source is not None
    before = store.read(lambda tx: records.read_progress(tx))
    with nothing_loaded():
        snapshot = read_newest(settings, settings.source, before)
        if not any(len(part.values) for part in snapshot.ratings):
            return
        with store.writing() as tx:
            tx.take_turn()
            if records.read_progress(tx) != before:
                return  # A whole mirror came between, and may know better.
            known = tx.erasure.tombstones()
            parts = on_one_scale(snapshot.ratings, tx.state.scale().scale)
            given = reconciling.numbered(tx, parts, known)
            reconciling.reconcile(tx, given, whole=False)
            if snapshot.progress != before:
                records.write_progress(tx, snapshot.progress)
            finish(tx, Settled(), known)


def _write(
    tx: Transaction,
    snapshot: Snapshot,
    created: bool,
    force: bool,
    replace: bool,
) -> Loaded:
    before, known = tx.state.scale(), tx.erasure.tombstones()
    stored = Counter if replace else tx.inputs.rating_counts
    settled = settle_source_scale(snapshot.ratings, tx.settings, before, stored)
    loaded = Loaded(None, None, 0, 0, 0, settled.scale, False, skipped=snapshot.skipped)
    catalogue = {key: in_id_types(tx, rows) for key, rows in snapshot.catalogue.items()}
    if snapshot.ratings:
        snapshot.ratings = on_one_scale(snapshot.ratings, settled.scale)
        given = reconciling.numbered(tx, snapshot.ratings, known)
        if not force:
            _check_overlap(given.items, catalogue)
        if created or replace:
            tally = reconciling.take_over(tx, given, created)
            held = tally.changed + tally.unchanged + tally.deleted
        else:
            records.spare_the_log(tx)
            tally, held = reconciling.reconcile(tx, given, whole=True)
        if not force and _shrank(held, len(given.rows)):
            raise BadData(f"The ratings would go from {held:,} to {len(given.rows):,}. {FORCE}")
        counts = given.duplicates, given.forgotten, given.rows["rating"].null_count
        loaded = Loaded(tally, None, *counts, settled.scale, False, skipped=snapshot.skipped)
    items, categories, blocked = _write_catalogue(tx, catalogue, replace)
    records.write_progress(tx, snapshot.progress)
    tallies = filter(None, (loaded.ratings, items, categories, blocked))
    moved = any(t.added + t.changed + t.deleted > STALE_SHARE * t.unchanged for t in tallies)
    tx.inputs.analyse(moved)
    finish(tx, settled, known)
    if snapshot.ratings:
        listed = count_known(tx, given.items)
        loaded = dataclasses.replace(loaded, rated_items=len(given.items), rated_items_known=listed)
    return dataclasses.replace(
        loaded,
        items=items,
        categories=categories,
        blocked=blocked,
        provisional=settled.provisional,
        inputs=snapshot.inputs,
    )


def _write_catalogue(
    tx: Transaction, given: Mapping[str, pa.Table], replace: bool
) -> tuple[Tally | None, Tally | None, Tally | None]:
    def write(table: str, rows: pa.Table | None) -> Tally | None:
        if rows is None:
            return None
        return records.mirror_catalogue(tx, table, rows, replace)

    items, blocked, pairs = given.get("source.items"), given.get("source.blocked"), None
    if items is not None:
        items = one_per_item(items.select([n for n in items.column_names if n != "categories"]))
    if listed := [category_pairs(t) for t in given.values() if "categories" in t.column_names]:
        pairs = pa.concat_tables(listed).group_by(["item_id", "category"]).aggregate([])
    if blocked is not None:
        reasons = {"reason": blocked["title"]} if "title" in blocked.column_names else {}
        blocked = one_per_item(pa.table({"item_id": blocked["item_id"], **reasons}))
    return write("items", items), write("item_categories", pairs), write("blocked_items", blocked)


def _shrank(before: int, now: int) -> bool:
    return now < LEAST_SHARE * before and before - now >= FEW_ROWS


def _check_sources(snapshot: Snapshot, before: Mapping[str, Progress]) -> None:
    for name, progress in snapshot.progress.items():
        had, has = before.get(name, progress).row_count, progress.row_count
        emptied = had and not has and name != "source.blocked"
        if emptied or _shrank(had, has):
            raise BadData(f"{snapshot.origins[name]} shrank from {had:,} to {has:,} rows. {FORCE}")
    if snapshot.ratings and not any(len(part.values) for part in snapshot.ratings):
        raise BadData(f"No table under source.ratings has a row with both ids. {FORCE}")


def _check_overlap(rated: pa.Array, catalogue: Mapping[str, pa.Table]) -> None:
    """A table of products may have both an id and a code, and ratings refer to only one."""
    for key in {"source.items", "source.categories"}.intersection(catalogue):
        ids = catalogue[key]["item_id"]
        if min(len(ids), len(rated)) >= FEW_ROWS and not pc.any(pc.is_in(ids, rated)).as_py():
            raise BadData(
                f"No item of {key} has a rating. Name the column that the ratings refer to in"
                f" {key}.item_column."
            )


def _check_id_types(tx: Transaction, snapshot: Snapshot) -> None:
    """Postgres joins the two widths of integer, but no other two types, without a cast."""
    for column, declared in snapshot.declared.items():
        ours, joinable = tx.id_types[column], tx.inputs.joins_without_cast(column, declared)
        if not joinable and getattr(tx.settings, f"{column}_type") is None:
            raise BadSettings(
                f"The source's {column} is of type {declared}, but the schema was created with"
                f" {ours}, so a join would need a cast. Use a new schema (db_schema), or accept"
                f" that with the setting {column}_type={ours}."
            )


def _tell(loaded: Loaded) -> None:
    if (tally := loaded.ratings) and (tally.added or tally.changed or tally.deleted):
        log.info("Mirrored ratings: %s. The scale: %s.", tally, loaded.scale or "not settled")
