"""`runs`, `rollback` and `status`: what has been trained, and what is served."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from recsys.db import changes
from recsys.db import runs as records
from recsys.db.store import Store, open_store
from recsys.errors import UnknownId
from recsys.settings import Settings


@dataclass(frozen=True)
class Run:
    """A row of the view `runs`, with its rows of `run_metrics`."""

    run_id: int
    status: str
    is_live: bool
    is_kept: bool
    started_at: datetime
    finished_at: datetime | None
    served_model: str | None
    ratings: int | None
    likes: int | None
    users: int | None
    items: int | None
    forced: bool
    learned: dict[str, Any] | None
    stages: dict[str, float] | None
    error: str | None
    metrics: list[dict[str, Any]]

    def ndcg(self, model: str | None = None) -> dict[str, float]:
        """nDCG@10 for each split, of the served model unless another is named."""
        wanted = (model or self.served_model, "ndcg")
        return {m["split"]: m["value"] for m in self.metrics if (m["model"], m["metric"]) == wanted}


@dataclass(frozen=True)
class Status:
    health: str  # "ok", "no_run", "stale", or "failing": the last run that ended is not published
    live: Run | None
    age_seconds: float | None  # since the live run finished
    last_failure: Run | None
    users_waiting: int


def runs(settings: Settings, n: int = 20) -> list[Run]:
    """The newest first."""
    with open_store(settings) as store:
        return store.db.read(
            lambda sql: [describe(store, sql, run.run_id) for run in records.latest(store, sql, n)]
        )


def rollback(settings: Settings, run_id: int | None = None) -> Run:
    """Serve a kept run; by default the one that was live most lately, of those before this one."""
    with open_store(settings) as store:
        # Chosen apart from the step itself, so that a repeated attempt goes no further back.
        chosen = run_id if run_id is not None else store.db.read(lambda sql: _previous(store, sql))

        def serve(connection: sa.Connection) -> Run:
            store.lock_state(connection)
            records.serve(store, connection, chosen)
            return describe(store, connection, chosen)

        return store.db.write(serve)


def status(settings: Settings, max_age: timedelta | None = None) -> Status:
    with open_store(settings) as store:
        return store.db.read(lambda connection: _status(store, connection, max_age))


def _status(store: Store, connection: sa.Connection, max_age: timedelta | None) -> Status:
    failed = records.last_failure(store, connection)
    failure = describe(store, connection, failed.run_id) if failed else None
    if store.state(connection).live_run_id is None:
        return Status("no_run", None, None, failure, changes.count_waiting(store, connection, 0))
    live = records.live(store, connection)
    age = connection.execute(sa.select(store.db.now())).scalar_one() - live.finished_at
    health = "ok"
    if max_age is not None and age > max_age:
        health = "stale"
    elif failed and failed.run_id > records.last_success(store, connection):
        health = "failing"
    waiting = changes.count_waiting(store, connection, live.batch_seen)
    described = describe(store, connection, live.run_id)
    return Status(health, described, age.total_seconds(), failure, waiting)


def describe(store: Store, connection: sa.Connection, run_id: int) -> Run:
    record = records.find(store, connection, run_id)._asdict()
    if record["status"] == "running" and not records.is_training(store, connection):
        record |= {"status": "failed", "error": records.LOST}
    record["is_live"] = store.state(connection).live_run_id == run_id
    record["is_kept"] = record["kept"] and record["status"] == "published"
    record["metrics"] = records.metrics_of(store, connection, run_id)
    for time in ("started_at", "finished_at"):
        record[time] = record[time] and record[time].astimezone(UTC)
    return Run(**{field.name: record[field.name] for field in fields(Run)})


def _previous(store: Store, connection: sa.Connection) -> int:
    """Not simply the newest, which may be the bad run that the last rollback left."""
    live_id = records.live(store, connection).run_id
    kept = records.kept(store, connection)
    if earlier := [run for run in kept if run.run_id < live_id and run.status == "published"]:
        return int(max(earlier, key=lambda run: run.served_at).run_id)
    raise UnknownId(f"No run before the live one, {live_id}, is kept. `recsys runs` lists them.")
