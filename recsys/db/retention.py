"""Deletes the results of old and failed runs. Their records and metrics stay."""

import time
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from recsys.db import runs
from recsys.db.store import Store

ROWS_AT_ONCE = 100_000  # on SQLite, where the application cannot write meanwhile
GAP_SECONDS = 0.01  # between those, since waiting writers only poll
GRACE_SECONDS = 1  # for a job that is alive, and that a long writer has just kept from renewing


def clean_up(store: Store) -> None:
    """Each step gives up soon if it is blocked. The next clean-up then does what is left."""
    with store.db.writing(hurry=True) as connection:
        _retire(store, connection)
    _delete_leftovers(store)


def _delete_leftovers(store: Store) -> None:
    db, t = store.db, store.tables
    with db.reading() as connection:
        spent = leftovers(store, connection)
    for run_id, table in spent:
        while True:
            with db.writing(hurry=True) as connection:
                if _delete_some(store, connection, table, run_id):
                    break
            time.sleep(GAP_SECONDS)
    db.reclaim(
        [*{table for _, table in spent}, t.queue, t.changed_users, t.state, t.leases, t.runs]
    )


def sweep_after_failure(store: Store) -> None:
    """Close and delete what a stopped or killed `train` has left, without waiting for the next."""

    def newest_is_debris(connection: sa.Connection) -> str | None:
        for run in runs.latest(store, connection, 1):
            if run.status == "running" and not runs.is_training(store, connection):
                return "open"
            if not run.kept and leftovers(store, connection):
                return "closed"
        return None

    debris = store.db.read(newest_is_debris)
    if debris == "open":
        time.sleep(GRACE_SECONDS)
        with store.db.writing(hurry=True) as connection:
            runs.close_abandoned(store, connection)
    if debris:
        _delete_leftovers(store)


def leftovers(store: Store, connection: sa.Connection) -> list[tuple[int, sa.Table]]:
    """Which tables still hold rows of which runs that are not kept."""
    stored = [(n, table) for table in store.tables.results for n in _runs_in(connection, table)]
    kept = {run.run_id for run in runs.kept(store, connection)}
    return [(run_id, table) for run_id, table in stored if run_id not in kept]


def _runs_in(connection: sa.Connection, table: sa.Table) -> Iterator[int]:
    """One step in the key for each, however long the history is."""
    first = sa.select(sa.func.min(table.c.run_id))
    run_id: int | None = 0
    while run_id := connection.scalar(first.where(table.c.run_id > run_id)):
        yield run_id


def _retire(store: Store, connection: sa.Connection) -> None:
    """Keep the runs that were live most lately: a reader may still be on the one before."""
    live_run_id = store.lock_state(connection).live_run_id
    kept = runs.kept(store, connection)
    served = [run for run in kept if run.served_at and run.run_id != live_run_id]
    served.sort(key=lambda run: run.served_at, reverse=True)
    for run in served[store.db.settings.keep_runs - 1 :]:
        runs.note(store, connection, run.run_id, kept=False)
        kept.remove(run)
    changed = store.tables.changed_users
    seen_by_all = min((run.batch_seen for run in kept), default=0)
    connection.execute(changed.delete().where(changed.c.batch <= seen_by_all))


def _delete_some(store: Store, connection: sa.Connection, table: sa.Table, run_id: int) -> bool:
    """Whether that was the last of them."""
    rows: list[Any] = [table.c.run_id == run_id]
    if not store.db.arrays:
        key = table.primary_key.columns[1]
        edge = sa.select(key).where(*rows).order_by(key).offset(ROWS_AT_ONCE).limit(1)
        if (last := connection.scalar(edge)) is not None:
            rows.append(key <= last)
    connection.execute(table.delete().where(*rows))
    return len(rows) == 1
