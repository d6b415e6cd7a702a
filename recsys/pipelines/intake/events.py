"""Brings events into the table, so that rows which are there already are not added again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.event_matching import AMOUNTS, twins, unpaired
from recsys.data.events import Events, joined
from recsys.data.ids import with_id_types
from recsys.dataset.coded import Coded
from recsys.dataset.kinds import DISLIKE, KINDS, LIKE
from recsys.db import event_rows
from recsys.db.merging import Tally
from recsys.db.transaction import Transaction
from recsys.progress import stage

ASSUMED = "Where no column or setting gives the kind, each row is a purchase."
MIRROR = "mirror"  # in `events.source`
Mirrored = Literal["whole", "newest"] | None  # how much of a source the rows are


@dataclass(frozen=True)
class EventCounts:
    kinds: dict[str, int]
    guests: int  # events without a user
    left_out: int  # rows of failed or cancelled orders, or of a kind to ignore
    too_old: int  # for events.keep_days
    assumed: bool  # whether some input says nothing of kinds, and so holds purchases


@dataclass(frozen=True)
class EventsWritten:
    tally: Tally | None = None
    counts: EventCounts | None = None
    forgotten: int = 0


def bring_events(
    tx: Transaction,
    parts: Sequence[Events],
    forgotten: frozenset[object],
    created: bool = False,
    replace: bool = False,
    mirrored: Mirrored = None,
) -> EventsWritten:
    """A stored row goes if it is now cancelled, and with `replace` if it is not given.

    Short of `replace`, a mirror changes and deletes only the rows that it brought.
    """
    given = joined([with_id_types(part.rows, tx.id_types) for part in parts])
    remembered = _without_forgotten(given, forgotten)
    bound = None if mirrored == "newest" else _bound(tx, remembered, alone=created or replace)
    rows = remembered.filter(pc.invert(_older(remembered, bound))) if bound else remembered
    source = MIRROR if mirrored else None
    if created:
        event_rows.add_events(tx, rows, source, first=True)
        tally = Tally(added=len(rows))
    else:
        withdrawn = joined([with_id_types(part.withdrawn, tx.id_types) for part in parts])
        whole = replace or mirrored == "whole"
        tally, gone = _merge(tx, rows, withdrawn, source, replace, whole)
        if bound and (aged := pc.sum(_older(gone, bound), min_count=0).as_py()):
            tx.runs.accept_fewer(aged)
    each = np.bincount(rows["kind"].to_numpy(), minlength=len(KINDS)).tolist()
    counts = EventCounts(
        {kind: count for kind, count in zip(KINDS, each, strict=True) if count},
        guests=rows["user_id"].null_count,
        left_out=sum(part.left_out for part in parts),
        too_old=len(remembered) - len(rows),
        assumed=any(part.assumed for part in parts),
    )
    return EventsWritten(tally, counts, len(given) - len(remembered))


def _merge(
    tx: Transaction,
    rows: pa.Table,
    withdrawn: pa.Table,
    source: str | None,
    replace: bool,
    whole: bool,
) -> tuple[Tally, pa.Table]:
    """Also returns the kinds and times of the rows that it deleted."""
    with stage("Comparing with the stored events"):
        stored = event_rows.stored_events(tx, None if whole else joined([rows, withdrawn]))
        found, changed = twins(rows, stored)
    ids, mirrors = stored["event_id"], np.asarray(stored["source"].is_valid())
    ours = mirrors | (replace or not source)
    gone, changed = unpaired(found, len(stored)), changed[ours[found[changed]]]
    gone = gone[ours[gone]]
    if not whole:
        cancelled = twins(withdrawn, stored.take(gone))[0]
        gone = gone[cancelled[cancelled >= 0]]
    ended = stored.select(["kind", "happened_at"]).take(gone)
    del stored

    deleted = event_rows.delete_events(tx, ids.take(gone))
    if len(changed):
        amounts = rows.select([name for name in AMOUNTS if name in rows.column_names])
        event_rows.change_events(tx, ids.take(found[changed]), amounts.take(changed))
    if source and replace:
        event_rows.claim_events(tx, source)
    new = rows.filter(found < 0) if (found >= 0).any() else rows
    event_rows.add_events(tx, new, source)
    return Tally(len(new), len(changed), len(rows) - len(new) - len(changed), deleted), ended


def _without_forgotten(rows: pa.Table, users: frozenset[object]) -> pa.Table:
    """Also without the guests' rows of their sessions, which are theirs too."""
    if not users or not pc.any(theirs := pc.is_in(rows["user_id"], pa.array(users))).as_py():
        return rows
    sessions = Coded.of(rows["session_id"]).places
    shared = pc.is_in(sessions, pc.unique(sessions.filter(theirs)))
    return rows.filter(pc.invert(pc.or_(theirs, pc.and_(shared, rows["user_id"].is_null()))))


def _bound(tx: Transaction, rows: pa.Table, alone: bool) -> datetime | None:
    """Before which `train` would delete events. If `alone`, no stored one will stay."""
    if (days := tx.settings.events.keep_days) is None:
        return None
    times = rows["happened_at"]
    newest = pc.max(times.filter(pc.less_equal(times, tx.now()))).as_py()
    stored = None if alone else tx.events.days_before_newest(days)
    limit = max(filter(None, (newest and newest - timedelta(days), stored)), default=None)
    return tx.experiments.sparing(limit)


def _older(rows: pa.Table, bound: datetime) -> pa.ChunkedArray:
    """Thumbs are kept, however old."""
    thumbs = pc.is_in(rows["kind"], pa.array([LIKE, DISLIKE], pa.int8()))
    return pc.and_not(pc.less(rows["happened_at"], bound).fill_null(False), thumbs)
