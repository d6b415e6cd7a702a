"""Mirrors the application's own tables: whole for `load` and `train`, in part for `refresh`."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.blocks import threads
from recsys.data.ids import as_id_type
from recsys.db.leases import Lease
from recsys.db.state import Settled
from recsys.db.store import Store, has_schema, loading, open_store
from recsys.db.transaction import Transaction
from recsys.errors import BadData, BadSettings, NotAllowed
from recsys.mirroring import catalogue, checks, progress, reconciling
from recsys.mirroring.progress import Progress
from recsys.mirroring.snapshot import Snapshot, read_watched, read_whole
from recsys.pipelines.intake.events import ASSUMED, EventsWritten, bring_events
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
    """Of the sections with these keys. A fault in ratings or events does not hold up the rest."""
    ratings, events = (
        {key for key in changed if key.startswith(f"source.{name}")}
        for name in ("ratings", "events")
    )
    others = set(changed) - ratings - events
    if others - {"source.blocked"}:  # These three fill each other's tables.
        others = {"source.items", "source.categories", "source.blocked"}
    faults = []
    with nothing_loaded(), threads(store.settings.threads):
        for keys in (ratings, events, others):
            try:
                _mirror_watched(store, keys)
            except (BadData, BadSettings, NotAllowed) as fault:
                faults.append(fault)
        if faults:
            raise faults[0]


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
            checks.check_sessions(snapshot)
            if not manner.force:
                checks.check_sizes(snapshot, progress.read_progress(tx), settings.source)
                checks.check_any_row(snapshot)
            with stage("Mirroring"):
                loaded = _write(tx, snapshot, created, manner)
            if lease:  # a job that froze since it read the source must not bring in old news
                lease.confirm(tx)
    return loaded


def _write(tx: Transaction, snapshot: Snapshot, created: bool, manner: Manner) -> Loaded:
    known, stored = tx.erasure.tombstones(), Counter if manner.replace else tx.inputs.rating_counts
    settled = settle_source_scale(snapshot.ratings, tx.settings, tx.state.scale(), stored)
    tables = {key: in_id_types(tx, rows) for key, rows in snapshot.catalogue.items()}
    given = tally = None
    duplicates = forgotten = unrated = 0
    typed = (as_id_type(ids, tx.id_types["item_id"], "item_id") for ids in snapshot.used_items())
    chunks = [chunk for ids in typed for chunk in ids.chunks if len(chunk)]
    used = pc.unique(pa.chunked_array(chunks)) if chunks else pa.array([])
    if not manner.force:
        checks.check_overlap(used, tables)
    if snapshot.ratings:
        snapshot.ratings = on_one_scale(snapshot.ratings, settled.scale)
        given = reconciling.numbered(tx, snapshot.ratings, known)
        if created or manner.replace:
            tally = reconciling.claim_all(
                tx, given, lambda rows: write_ratings(tx, rows, True, created)
            )
            held = tally.changed + tally.unchanged + tally.deleted
        else:
            tally, held = reconciling.reconcile(tx, given, whole=True)
        if not manner.force:
            checks.check_kept("ratings", held, len(given.rows))
        duplicates, forgotten = given.duplicates, given.forgotten
        unrated = given.rows["rating"].null_count
    events = _write_events(tx, snapshot, known, created, manner)
    trained = None
    if manner.for_a_run and "source.items" in tables:
        trained = {*reconciling.rated_items(tx, given), *tx.inputs.item_ids("events")}
    tallies = catalogue.write_catalogue(tx, tables, manner.replace, trained)
    progress.write_progress(tx, snapshot.progress)
    written = filter(None, (tally, events.tally, *tallies.values()))
    tx.inputs.analyse(
        any(t.added + t.changed + t.deleted > STALE_SHARE * t.unchanged for t in written)
    )
    finish(tx, settled, known)
    if manner.force and any(t and t.deleted for t in (tally, events.tally)):
        tx.runs.accept_ratings()
    return Loaded(
        tally,
        tallies.get("items"),
        duplicates,
        forgotten + events.forgotten,
        unrated,
        settled.scale,
        manner.dry_run,
        categories=tallies.get("categories"),
        blocked=tallies.get("blocked"),
        skipped=snapshot.skipped,
        provisional=settled.provisional,
        inputs=snapshot.inputs,
        rated_items=len(used),
        rated_items_known=count_known(tx, used) if len(used) else None,
        bad_rows=snapshot.bad_rows,
        events=events.tally,
        event_counts=events.counts,
    )


def _write_events(
    tx: Transaction, snapshot: Snapshot, known: frozenset[object], created: bool, manner: Manner
) -> EventsWritten:
    if not snapshot.events:
        return EventsWritten()
    written = bring_events(tx, snapshot.events, known, created, manner.replace, mirrored="whole")
    if written.tally and written.counts and not manner.force:
        kept = written.tally.changed + written.tally.unchanged
        now = kept + written.tally.added + written.counts.too_old
        checks.check_kept("events", kept + written.tally.deleted, now)
    return written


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
        if any(len(part.shown) for part in snapshot.events):
            bring_events(tx, snapshot.events, known, mirrored="newest")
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
    if (tally := loaded.events) and (tally.added or tally.changed or tally.deleted):
        assumed = loaded.event_counts and loaded.event_counts.assumed
        log.info("Mirrored events: %s.%s", tally, f" {ASSUMED}" if assumed else "")
    for bad in loaded.bad_rows:
        log.info("Bad rows of %s, left out: %s.", bad.origin, f"{bad.count:,}")
