"""Mirrors the application's own tables: whole for `load` and `train`, in part for `refresh`."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Collection, Mapping

from recsys.compute.blocks import threads
from recsys.db.leases import Lease
from recsys.db.state import Settled
from recsys.db.store import Store, has_schema, loading, open_store
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadSettings, NotAllowed
from recsys.mirroring import catalogue, checks, progress, reconciling
from recsys.mirroring.progress import Progress
from recsys.mirroring.snapshot import Snapshot, read_watched, read_whole
from recsys.pipelines.intake.settling import on_one_scale, settle_source_scale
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

log = logging.getLogger("recsys")

STALE_SHARE = 0.02  # of a table's rows, whose change calls for new statistics


@dataclasses.dataclass(frozen=True)
class Manner:
    """How a whole mirror runs."""

    force: bool = False
    replace: bool = False
    dry_run: bool = False
    for_a_run: bool = False  # whether training follows


def mirror(
    settings: Settings, *, force: bool = False, replace: bool = False, dry_run: bool = False
) -> Loaded:
    """Bring in what differs in the tables under `[source]`, all or nothing.

    `force` accepts a source that shrank. `replace` also deletes the rows that no mirror brought.
    """
    if settings.source is None:
        raise BadSettings("The settings have no [source]. Write one with `recsys init TABLE`.")
    before = {}
    if has_schema(settings):
        with open_store(settings) as store:
            before = store.read(progress.read_progress)
    return _mirror(settings, before, Manner(force, replace, dry_run))


def create_schema(settings: Settings) -> bool:
    """If there is none: by a first mirror, which settles the types of ids. Says if it did."""
    if not (found := has_schema(settings)):
        _tell(_mirror(settings, {}, Manner(for_a_run=True)))
    return not found


def before_train(lease: Lease, force: bool) -> None:
    before = lease.store.read(progress.read_progress)
    _tell(_mirror(lease.store.settings, before, Manner(force, for_a_run=True), lease))


def before_refresh(store: Store, changed: Collection[str]) -> None:
    """Of the sections with these keys. A fault in the ratings does not hold up the rest."""
    ratings = {key for key in changed if key.startswith("source.ratings")}
    others = set(changed) - ratings
    if others - {"source.blocked"}:  # These three fill each other's tables.
        others = {"source.items", "source.categories", "source.blocked"}
    with nothing_loaded(), threads(store.settings.threads):
        try:
            _mirror_watched(store, ratings)
        except (BadData, BadSettings, NotAllowed):
            _mirror_watched(store, others)
            raise
        _mirror_watched(store, others)


def _mirror(
    settings: Settings, before: Mapping[str, Progress], manner: Manner, lease: Lease | None = None
) -> Loaded:
    assert settings.source is not None
    with nothing_loaded(), threads(settings.threads):
        snapshot = read_whole(settings, settings.source, before)
        for doubt in snapshot.doubts:
            log.warning("In doubt, and mirrored as before: %s", doubt)
        with loading(settings, snapshot.id_types, manner.dry_run) as (tx, created):
            checks.check_id_types(tx, snapshot)
            if not manner.force:
                checks.check_sizes(snapshot, progress.read_progress(tx), settings.source)
                checks.check_any_rating(snapshot)
            with stage("Mirroring"):
                loaded = _write(tx, snapshot, created, manner)
            if lease:  # a job that froze since it read the source must not bring in old news
                lease.confirm(tx)
    return loaded


def _write(tx: Transaction, snapshot: Snapshot, created: bool, manner: Manner) -> Loaded:
    known, stored = tx.erasure.tombstones(), Counter if manner.replace else tx.inputs.rating_counts
    settled = settle_source_scale(snapshot.ratings, tx.settings, tx.state.scale(), stored)
    tables = {key: in_id_types(tx, rows) for key, rows in snapshot.catalogue.items()}
    given, tally, counts = None, None, (0, 0, 0)
    if snapshot.ratings:
        snapshot.ratings = on_one_scale(snapshot.ratings, settled.scale)
        given = reconciling.numbered(tx, snapshot.ratings, known)
        if not manner.force:
            checks.check_overlap(given.items, tables)
        if created or manner.replace:
            tally = reconciling.claim_all(
                tx, given, lambda rows: write_ratings(tx, rows, True, created)
            )
            held = tally.changed + tally.unchanged + tally.deleted
        else:
            tally, held = reconciling.reconcile(tx, given, whole=True)
        if not manner.force:
            checks.check_kept("ratings", held, len(given.rows))
        counts = given.duplicates, given.forgotten, given.rows["rating"].null_count
    trained = None
    if manner.for_a_run and "source.items" in tables:
        trained = reconciling.rated_items(tx, given)
    tallies = catalogue.write_catalogue(tx, tables, manner.replace, trained)
    progress.write_progress(tx, snapshot.progress)
    written = filter(None, (tally, *tallies.values()))
    tx.inputs.analyse(
        any(t.added + t.changed + t.deleted > STALE_SHARE * t.unchanged for t in written)
    )
    finish(tx, settled, known)
    if manner.force and tally and tally.deleted:
        tx.runs.accept_ratings()
    return Loaded(
        tally,
        tallies.get("items"),
        *counts,
        settled.scale,
        manner.dry_run,
        categories=tallies.get("categories"),
        blocked=tallies.get("blocked"),
        skipped=snapshot.skipped,
        provisional=settled.provisional,
        inputs=snapshot.inputs,
        rated_items=len(given.items) if given else 0,
        rated_items_known=count_known(tx, given.items) if given else None,
        bad_rows=snapshot.bad_rows,
    )


def _mirror_watched(store: Store, keys: Collection[str]) -> None:
    if not keys or not (section := store.settings.source):
        return
    before = store.read(progress.read_progress)
    snapshot = read_watched(store.settings, section, before, keys)
    if not snapshot.progress:
        return
    checks.check_sizes(snapshot, before, section)
    with store.writing() as tx:
        tx.may_run_ddl = False
        tx.take_turn()
        if progress.read_progress(tx) != before:
            return  # A whole mirror came between, and may know better.
        known = tx.erasure.tombstones()
        if any(len(part.values) for part in snapshot.ratings):
            parts = on_one_scale(snapshot.ratings, tx.state.scale().scale)
            reconciling.reconcile(tx, reconciling.numbered(tx, parts, known), whole=False)
        tables = {key: in_id_types(tx, rows) for key, rows in snapshot.catalogue.items()}
        if tables and (items := catalogue.write_catalogue(tx, tables, False, None).get("items")):
            kept = items.changed + items.unchanged
            checks.check_kept("present items", kept + items.deleted, kept)
        # Sizes are compared with the last whole mirror's, so that a slow loss is noticed too.
        sizes = {name: earlier.row_count for name, earlier in before.items()}
        now = {n: dataclasses.replace(p, row_count=sizes[n]) for n, p in snapshot.progress.items()}
        progress.write_progress(tx, before | now)
        finish(tx, Settled(), known)


def _tell(loaded: Loaded) -> None:
    if (tally := loaded.ratings) and (tally.added or tally.changed or tally.deleted):
        log.info("Mirrored ratings: %s. The scale: %s.", tally, loaded.scale or "not settled")
    for bad in loaded.bad_rows:
        log.info("Bad rows of %s, left out: %s.", bad.origin, f"{bad.count:,}")
