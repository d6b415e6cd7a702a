"""Deletes the results of old and failed runs. Their records and metrics stay."""

import time
from typing import Any

import sqlalchemy as sa

from recsys.db import runs
from recsys.db.store import Store

ROWS_AT_ONCE = 100_000  # on SQLite, where the application cannot write meanwhile


def clean_up(store: Store) -> None:
    """Each step gives up soon if it is blocked. The next clean-up then does what is left."""
    db, t = store.db, store.tables
    with db.writing(hurry=True) as connection:
        _retire(store, connection)
    with db.reading() as connection:
        spent = leftovers(store, connection)
    for run_id, table in spent:
        while True:
            with db.writing(hurry=True) as connection:
                if _delete_some(store, connection, table, run_id):
                    break
            time.sleep(0.05)  # SQLite's waiting writers only poll, so they need a gap
    db.reclaim(
        [*{table for _, table in spent}, t.queue, t.changed_users, t.state, t.leases, t.runs]
    )


def leftovers(store: Store, connection: sa.Connection) -> list[tuple[int, sa.Table]]:
    """Which tables still hold rows of which runs that are not kept."""
    records = store.tables.runs.c
    return [
        (run_id, table)
        for table in store.tables.results
        for run_id in connection.scalars(
            sa.select(records.run_id).where(
                ~records.kept,
                sa.select(table.c.run_id)
                .where(table.c.run_id == records.run_id)
                .limit(1)
                .scalar_subquery()
                .is_not(None),
            )
        )
    ]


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
