"""Deletes the results of old and failed runs, whose records and metrics stay, and old events."""

import time
from typing import Any

import sqlalchemy as sa

from recsys.compute.cancellation import stop_if_cancelled
from recsys.db.store import Store
from recsys.db.transaction import Transaction

ROWS_AT_ONCE = 100_000  # on SQLite, where the application cannot write meanwhile
# On Postgres, a reader that needs the buffer of a page which we changed must wait until that change
# is in the log on disk. After a commit, it is.
LISTS_AT_ONCE = 5000
EVENTS_AT_ONCE = 20_000  # on SQLite too; each fires a trigger
GAP_SECONDS = 0.01  # between those, since waiting writers only poll
GRACE_SECONDS = 1  # for a job that is alive, and that a long writer has just kept from renewing
OFTEN_CHANGED = (
    "change_queue",
    "item_queue",
    "changed_users",
    "recsys_state",
    "job_leases",
    "run_records",
)


def retire(store: Store) -> None:
    """Stop keeping old runs. Their rows are left to `delete_leftovers`."""
    with store.writing(hurry=True) as tx:
        _retire(tx)


def sweep_after_failure(store: Store) -> None:
    """Close and delete what a stopped or killed `train` has left, without waiting for the next."""

    def newest_is_debris(tx: Transaction) -> str | None:
        for run in tx.runs.latest(1):
            if run.status == "running" and not tx.runs.is_training():
                return "open"
            if not run.kept and tx.results.leftovers():
                return "closed"
        return None

    debris = store.read(newest_is_debris)
    if debris == "open":
        time.sleep(GRACE_SECONDS)
        with store.writing(hurry=True) as tx:
            tx.runs.close_abandoned()
    if debris:
        delete_leftovers(store)


def delete_old_events(store: Store, days: int) -> int:
    """Those that are that much older than the newest, and than a running experiment.

    Returns their number.
    """
    limit = store.read(lambda tx: tx.experiments.sparing(tx.events.days_before_newest(days)))
    total, after = 0, None
    while limit:
        with store.writing() as tx:
            deleted, after = tx.events.delete_before(limit, after, EVENTS_AT_ONCE)
            tx.runs.accept_fewer(deleted)
        total += deleted
        if after is None:
            break
        time.sleep(GAP_SECONDS if deleted else 0)
    return total


def _retire(tx: Transaction) -> None:
    """Keep the runs that were live most lately: a reader may still be on the one before."""
    live_run_id = tx.state.lock().live_run_id
    kept = tx.runs.kept()
    served = [run for run in kept if run.served_at and run.run_id != live_run_id]
    served.sort(key=lambda run: run.served_at, reverse=True)
    for run in served[tx.settings.keep_runs - 1 :]:
        tx.runs.note(run.run_id, kept=False)
        kept.remove(run)
    tx.changes.drop_up_to(min((run.batch_seen for run in kept), default=0))


def delete_leftovers(store: Store) -> None:
    """The rows of all runs that are not kept. What a lock holds up is left for next time."""
    with store.reading() as tx:
        spent = tx.results.leftovers()
    for run_id, name in spent:
        after = None
        while True:
            stop_if_cancelled()
            with store.writing(hurry=True) as tx:
                after = _delete_some(tx, tx.tables[name], run_id, after)
            if after is None:
                break
            time.sleep(0 if store.db.arrays else GAP_SECONDS)
    store.db.reclaim([*{name for _, name in spent}, *OFTEN_CHANGED])


def _delete_some(tx: Transaction, table: sa.Table, run_id: int, after: Any) -> Any:
    """Deletes a batch of the run's rows past a key. Returns its last key; None if none is left."""
    key, size = table.primary_key.columns[1], LISTS_AT_ONCE if tx.db.arrays else ROWS_AT_ONCE
    rows: list[Any] = [table.c.run_id == run_id] + ([] if after is None else [key > after])
    last = tx.sql.scalar(sa.select(key).where(*rows).order_by(key).offset(size).limit(1))
    tx.sql.execute(table.delete().where(*rows, sa.true() if last is None else key <= last))
    return last
