"""`runs`, `rollback` and `status`: what has been trained, and what is served."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Any

from recsys.db.runs import LOST
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
from recsys.errors import UnknownId
from recsys.mirroring.progress import rows_left_out, tables_in_doubt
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
    counted: str  # the site's word for what `ratings` counts, such as "events"

    def ndcg(self, model: str | None = None) -> dict[str, float]:
        """nDCG@10 for each split, of the served model unless another is named."""
        wanted = (model or self.served_model, "ndcg")
        return {m["split"]: m["value"] for m in self.metrics if (m["model"], m["metric"]) == wanted}

    def figure(self, split: str, metric: str, model: str | None = None) -> dict[str, Any] | None:
        """A row of `metrics`, of the served model unless another is named."""
        wanted = model or self.served_model, split, metric
        return next(
            (m for m in self.metrics if (m["model"], m["split"], m["metric"]) == wanted), None
        )

    @property
    def empty_share(self) -> float:
        """Of the users, those for whom no item was left."""
        return float((self.figure("published", "empty") or {"value": 0})["value"])


@dataclass(frozen=True)
class Status:
    # "ok", "no_run", "stale", "empty": no list holds an item, or "failing": the last run that ended
    # is not published
    health: str
    live: Run | None
    age_seconds: float | None  # since the live run finished
    last_failure: Run | None
    users_waiting: int
    rows_left_out: dict[str, int]  # the bad rows of each table of the source that has some
    tables_in_doubt: list[str]  # of the source, with a column that may be misread
    answers: list[dict[str, Any]]  # the rows of the view `dashboard_answers`


def runs(settings: Settings, n: int = 20) -> list[Run]:
    """The newest first."""

    def read(tx: Transaction) -> list[Run]:
        counted = _counted(tx)
        return [describe(tx, run.run_id, counted) for run in tx.runs.latest(n)]

    with open_store(settings) as store:
        return store.read(read)


def rollback(settings: Settings, run_id: int | None = None) -> Run:
    """Serve a kept run; by default the one that was live most lately, of those before this one."""
    with open_store(settings) as store:
        # Chosen apart from the step itself, so that a repeated attempt goes no further back.
        chosen = run_id if run_id is not None else store.read(lambda tx: _previous(tx))

        def serve(tx: Transaction) -> Run:
            tx.state.lock()
            tx.runs.serve(chosen)
            return describe(tx, chosen)

        return store.write(serve)


def status(settings: Settings, max_age: timedelta | None = None) -> Status:
    with open_store(settings) as store:
        return store.read(lambda tx: _status(tx, max_age))


def _status(tx: Transaction, max_age: timedelta | None) -> Status:
    failed = tx.runs.last_failure()
    failure = describe(tx, failed.run_id) if failed else None
    more = rows_left_out(tx), tables_in_doubt(tx), tx.dashboard.read("answers", "position")
    if tx.state.live_run_id() is None:
        return Status("no_run", None, None, failure, tx.changes.count_waiting(0), *more)
    live = tx.runs.live()
    age = tx.now() - live.finished_at
    health, described = "ok", describe(tx, live.run_id)
    if max_age is not None and age > max_age:
        health = "stale"
    elif failed and failed.run_id > tx.runs.last_success():
        health = "failing"
    elif described.empty_share == 1:
        health = "empty"
    waiting = tx.changes.count_waiting(live.batch_seen)
    return Status(health, described, age.total_seconds(), failure, waiting, *more)


def describe(tx: Transaction, run_id: int, counted: str | None = None) -> Run:
    record = tx.runs.find(run_id)._asdict()
    if record["status"] == "running" and not tx.runs.is_training():
        record |= {"status": "failed", "error": LOST}
    record["is_live"] = tx.state.live_run_id() == run_id
    record["is_kept"] = record["kept"] and record["status"] == "published"
    record["metrics"] = tx.runs.metrics_of(run_id)
    record["counted"] = counted or _counted(tx)
    for time in ("started_at", "finished_at"):
        record[time] = record[time] and record[time].astimezone(UTC)
    return Run(**{field.name: record[field.name] for field in fields(Run)})


def _counted(tx: Transaction) -> str:
    return str(tx.dashboard.read("nouns")[0]["history"])


def _previous(tx: Transaction) -> int:
    """Not simply the newest, which may be the bad run that the last rollback left."""
    live_id = tx.runs.live().run_id
    kept = tx.runs.kept()
    if earlier := [run for run in kept if run.run_id < live_id and run.status == "published"]:
        return int(max(earlier, key=lambda run: run.served_at).run_id)
    raise UnknownId(f"No run before the live one, {live_id}, is kept. `recsys runs` lists them.")
