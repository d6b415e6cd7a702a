"""Brings events into the table, so that rows which are there already are not added again."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.event_matching import AMOUNTS, twins, unpaired
from recsys.dataset.coded import Coded
from recsys.dataset.kinds import KINDS
from recsys.db import event_rows
from recsys.db.merging import Tally
from recsys.db.transaction import Transaction
from recsys.progress import stage


@dataclass(frozen=True)
class EventCounts:
    kinds: dict[str, int]
    guests: int  # events without a user
    left_out: int  # rows of failed or cancelled orders, or of a kind to ignore
    too_old: int  # for events.keep_days
    assumed: bool  # whether some input has no column of kinds, and so holds purchases


def count_events(rows: pa.Table, left_out: int, too_old: int, assumed: bool) -> EventCounts:
    counts = np.bincount(rows["kind"].to_numpy(), minlength=len(KINDS)).tolist()
    kinds = {kind: count for kind, count in zip(KINDS, counts, strict=True) if count}
    return EventCounts(kinds, rows["user_id"].null_count, left_out, too_old, assumed)


def without_forgotten(rows: pa.Table, users: frozenset[object]) -> pa.Table:
    """Also without the guests' rows of their sessions, which are theirs too."""
    if not users or not pc.any(theirs := pc.is_in(rows["user_id"], pa.array(users))).as_py():
        return rows
    sessions = Coded.of(rows["session_id"]).places
    shared = pc.is_in(sessions, pc.unique(sessions.filter(theirs)))
    return rows.filter(pc.invert(pc.or_(theirs, pc.and_(shared, rows["user_id"].is_null()))))


def within_bound(tx: Transaction, rows: pa.Table, alone: bool = False) -> pa.Table:
    """Without the rows that `train` would delete. If `alone`, no stored event will stay."""
    if (days := tx.settings.events.keep_days) is None:
        return rows
    times = rows["happened_at"]
    newest = [pc.max(times.filter(pc.less_equal(times, tx.now()))).as_py()]
    newest += [] if alone else [event_rows.newest_event(tx)]
    if not any(newest):
        return rows
    cutoff = pc.subtract(pa.scalar(max(filter(None, newest)), times.type), timedelta(days))
    return rows.filter(pc.greater_equal(times, cutoff).fill_null(True))


def write_events(
    tx: Transaction, rows: pa.Table, withdrawn: pa.Table, replace: bool, created: bool
) -> Tally:
    """A stored row goes if it is now `withdrawn`. With `replace`, so does any that `rows` lack."""
    if created:
        event_rows.add_events(tx, rows, first=True)
        return Tally(added=len(rows))
    times = pa.concat_tables(t.select(["happened_at"]) for t in (rows, withdrawn))["happened_at"]
    first, last = (None, None) if replace else pc.min_max(times).as_py().values()
    with stage("Comparing with the stored events"):
        stored = event_rows.stored_events(tx, (first, last))
        found, changed = twins(rows, stored)
        gone = stored.take(unpaired(found, len(stored)))
        if not replace:
            places = twins(withdrawn, gone)[0]
            gone = gone.take(places[places >= 0])
    return apply_events(tx, rows, stored["event_id"], found, changed, gone)


def apply_events(
    tx: Transaction,
    rows: pa.Table,
    ids: pa.ChunkedArray,
    found: np.ndarray,
    changed: np.ndarray,
    gone: pa.Table,
) -> Tally:
    """`found` and `changed` are as `twins` gives them for the stored rows that have these `ids`."""
    deleted = event_rows.delete_events(tx, gone)
    amounts = rows.select([name for name in AMOUNTS if name in rows.column_names]).take(changed)
    if len(changed):
        event_rows.change_events(tx, amounts.append_column("event_id", ids.take(found[changed])))
    new = rows.filter(found < 0) if (found >= 0).any() else rows
    event_rows.add_events(tx, new)
    return Tally(len(new), len(changed), len(rows) - len(new) - len(changed), deleted)
