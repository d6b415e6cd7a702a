"""A run's record, from its start to going live, and the history of all runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.store import Store
from recsys.errors import NoLiveRun, UnknownId

Record = sa.Row[Any]
LOST = "The job was killed, or lost its database."


def next_id(store: Store, connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(sa.func.max(store.tables.runs.c.run_id))) or 0) + 1


def start(store: Store, connection: sa.Connection, run_id: int, batch: int, forced: bool) -> None:
    """The caller holds the lease, so any other run that is still open has lost its job."""
    runs, now = store.tables.runs, store.db.now()
    _close_lost(store, connection, runs.c.run_id != run_id)
    connection.execute(
        store.db.upsert(runs)
        .on_conflict_do_nothing()
        .values(
            run_id=run_id,
            status="running",
            started_at=now,
            kept=True,
            forced=forced,
            batch_seen=batch,
            settings=store.db.settings.recorded(),
        )
    )


def close_abandoned(store: Store, connection: sa.Connection) -> None:
    """Record the failure of a run whose lease has run out, and end that lease for good."""
    leases = store.tables.leases
    store.lock_state(connection)
    lapsed = leases.c.job == "train", leases.c.expires_at <= store.db.now()
    connection.execute(leases.delete().where(*lapsed))
    _close_lost(store, connection, ~sa.exists().where(leases.c.job == "train"))


def _close_lost(store: Store, connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    runs = store.tables.runs
    lost = runs.update().where(runs.c.status == "running", which)
    connection.execute(
        lost.values(status="failed", kept=False, error=LOST, finished_at=store.db.now())
    )


def note(store: Store, connection: sa.Connection, run_id: int, **facts: Any) -> None:
    runs = store.tables.runs
    connection.execute(runs.update().where(runs.c.run_id == run_id).values(**facts))


def note_metrics(
    store: Store, connection: sa.Connection, run_id: int, metrics: Sequence[Mapping[str, Any]]
) -> None:
    if metrics:
        statement = store.db.upsert(store.tables.run_metrics).on_conflict_do_nothing()
        connection.execute(statement, [{"run_id": run_id, **metric} for metric in metrics])


def end(store: Store, connection: sa.Connection, run_id: int, status: str, **facts: Any) -> None:
    """Close a run that is still open."""
    runs = store.tables.runs
    ending = runs.update().where(runs.c.run_id == run_id, runs.c.status == "running")
    kept = status == "published"
    connection.execute(ending.values(status=status, kept=kept, finished_at=store.db.now(), **facts))


def is_published(store: Store, connection: sa.Connection, run_id: int) -> bool:
    return bool(find(store, connection, run_id).status == "published")


def serve(store: Store, connection: sa.Connection, run_id: int) -> None:
    """The one step by which a run goes live. The caller has locked the state."""
    run = find(store, connection, run_id)
    if not (run.kept and run.status == "published"):
        why = "its lists were deleted" if run.status == "published" else f"it is {run.status}"
        raise UnknownId(f"Run {run_id} cannot be served: {why}. `recsys runs` shows the kept.")
    shape = {name: run.settings[name] for name in ("top_n", "similar_n", "repeats")}
    connection.execute(
        store.tables.state.update().values(
            live_run_id=run_id, served_model=run.served_model, **shape
        )
    )
    note(store, connection, run_id, served_at=store.db.now())


def find(store: Store, connection: sa.Connection, run_id: int) -> Record:
    runs = store.tables.runs
    wanted = runs.c.run_id == run_id if 0 < run_id < 2**31 else sa.false()
    run = connection.execute(runs.select().where(wanted)).first()
    if run is None:
        raise UnknownId(f"There is no run {run_id}. `recsys runs` lists them.")
    return run


def live(store: Store, connection: sa.Connection) -> Record:
    run_id = store.state(connection).live_run_id
    if run_id is None:
        raise NoLiveRun(f"{store.db} has no published run yet. Run `recsys train`.")
    return find(store, connection, run_id)


def latest(store: Store, connection: sa.Connection, most: int | None, *where: Any) -> list[Record]:
    """Newest first."""
    runs = store.tables.runs
    query = runs.select().where(*where).order_by(runs.c.run_id.desc()).limit(most)
    return list(connection.execute(query))


def comparable(store: Store, connection: sa.Connection, most: int) -> list[Record]:
    """The live run and those published before it, back to the last that was forced."""
    c, found = store.tables.runs.c, []
    newest = store.state(connection).live_run_id or 0
    for run in latest(store, connection, most, c.status == "published", c.run_id <= newest):
        found.append(run)
        if run.forced:
            break
    return found


def kept(store: Store, connection: sa.Connection) -> list[Record]:
    """Runs whose lists are stored, the one being trained included. Newest first."""
    return latest(store, connection, None, store.tables.runs.c.kept)


def last_failure(store: Store, connection: sa.Connection) -> Record | None:
    """An open run that no job holds has failed too, although nobody could record it."""
    bad = ["failed", "rejected"] + ([] if is_training(store, connection) else ["running"])
    return next(iter(latest(store, connection, 1, store.tables.runs.c.status.in_(bad))), None)


def last_success(store: Store, connection: sa.Connection) -> int:
    """The id of the newest run that was published; 0 if none was."""
    found = latest(store, connection, 1, store.tables.runs.c.status == "published")
    return int(found[0].run_id) if found else 0


def is_training(store: Store, connection: sa.Connection) -> bool:
    leases = store.tables.leases.c
    held = sa.exists().where(leases.job == "train", leases.expires_at > store.db.now())
    return bool(connection.scalar(sa.select(held)))


def metrics_of(store: Store, connection: sa.Connection, run_id: int) -> list[dict[str, Any]]:
    metrics = store.tables.run_metrics
    columns = (column for column in metrics.c if column.name != "run_id")
    query = sa.select(*columns).where(metrics.c.run_id == run_id).order_by(*metrics.primary_key)
    return [row._asdict() for row in connection.execute(query)]
