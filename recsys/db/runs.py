"""A run's record, from its start to going live, and the history of all runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.verbs import Verbs
from recsys.errors import NoLiveRun, UnknownId

Record = sa.Row[Any]
LOST = "The job was killed, or lost its database."


class Runs(Verbs):
    @property
    def _records(self) -> sa.Table:
        return self.tables.run_records

    def next_id(self) -> int:
        return int(self.sql.scalar(sa.select(sa.func.max(self._records.c.run_id))) or 0) + 1

    def start(self, run_id: int, batch: int, forced: bool) -> None:
        """The caller holds the lease, so any other run that is still open has lost its job."""
        self._close_lost(self._records.c.run_id != run_id)
        record = self.db.upsert(self._records).values(
            run_id=run_id,
            status="running",
            started_at=self.db.now(),
            kept=True,
            forced=forced,
            batch_seen=batch,
            settings=self.db.settings.recorded(),
        )
        self.sql.execute(record.on_conflict_do_nothing())

    def close_abandoned(self) -> None:
        """Record the failure of a run whose lease has run out, and end that lease for good."""
        leases = self.tables.job_leases
        self.tx.state.lock()
        lapsed = leases.c.job == "train", leases.c.expires_at <= self.db.now()
        self.sql.execute(leases.delete().where(*lapsed))
        self._close_lost(~sa.exists().where(leases.c.job == "train"))

    def note(self, run_id: int, metrics: Sequence[Mapping[str, Any]] = (), **facts: Any) -> None:
        """Add to a run's record."""
        runs = self._records
        self.sql.execute(runs.update().where(runs.c.run_id == run_id).values(**facts))
        if metrics:
            statement = self.db.upsert(self.tables.run_metrics).on_conflict_do_nothing()
            self.sql.execute(statement, [{"run_id": run_id, **metric} for metric in metrics])

    def end(self, run_id: int, status: str, **facts: Any) -> None:
        """Close a run that is still open."""
        self._close(self._records.c.run_id == run_id, status, **facts)

    def serve(self, run_id: int) -> None:
        """The one step by which a run goes live. The caller has locked the state."""
        run = self.find(run_id)
        if not (run.kept and run.status == "published"):
            why = "its lists were deleted" if run.status == "published" else f"it is {run.status}"
            raise UnknownId(f"Run {run_id} cannot be served: {why}. `recsys runs` shows the kept.")
        shape = {name: run.settings[name] for name in ("top_n", "similar_n", "repeats")}
        self.tx.state.set(live_run_id=run_id, served_model=run.served_model, **shape)
        self.note(run_id, served_at=self.db.now())

    def find(self, run_id: int) -> Record:
        if not (0 < run_id < 2**31 and (found := self.latest(1, self._records.c.run_id == run_id))):
            raise UnknownId(f"There is no run {run_id}. `recsys runs` lists them.")
        return found[0]

    def live(self) -> Record:
        if (run_id := self.tx.state.live_run_id()) is None:
            raise NoLiveRun(f"{self.db} has no published run yet. Run `recsys train`.")
        return self.find(run_id)

    def latest(self, most: int | None, *where: Any) -> list[Record]:
        """Newest first."""
        runs = self._records
        query = runs.select().where(*where).order_by(runs.c.run_id.desc()).limit(most)
        return list(self.sql.execute(query))

    def comparable(self, most: int) -> list[Record]:
        """The live run and those published before it, back to the last that was forced.

        Where fewer ratings have been accepted since a run, its `ratings` is their number.
        """
        c, found, newest = self._records.c, [], self.tx.state.live_run_id() or 0
        ratings = sa.func.coalesce(c.accepted_ratings, c.ratings).label("ratings")
        runs: Any = sa.select(*(column for column in c if column is not c.ratings), ratings)
        runs = runs.where(c.status == "published", c.run_id <= newest)
        for run in self.sql.execute(runs.order_by(c.run_id.desc()).limit(most)).all():
            found.append(run)
            if run.forced:
                break
        return found

    def accept_ratings(self) -> None:
        """Let the gate compare the next run with the ratings and events as they are, if fewer."""
        c, tables = self._records.c, self.tables.named(["ratings", "events"])
        counts = (sa.select(sa.func.count()).select_from(table) for table in tables)
        count = sum(self.sql.execute(rows).scalar_one() for rows in counts)
        larger = self._records.update().where(c.kept, c.status == "published", c.ratings > count)
        self.sql.execute(larger.values(accepted_ratings=count))

    def accept_fewer(self, deleted: int) -> None:
        """Let the gate expect that many fewer ratings than the published runs had."""
        c = self._records.c
        left = sa.func.coalesce(c.accepted_ratings, c.ratings) - deleted
        published = self._records.update().where(c.kept, c.status == "published")
        self.sql.execute(published.values(accepted_ratings=sa.case((left > 0, left), else_=0)))

    def kept(self) -> list[Record]:
        """Runs whose lists are stored, the one being trained included. Newest first."""
        return self.latest(None, self._records.c.kept)

    def last_failure(self) -> Record | None:
        """An open run that no job holds has failed too, although nobody could record it."""
        bad = ["failed", "rejected"] + ([] if self.is_training() else ["running"])
        return next(iter(self.latest(1, self._records.c.status.in_(bad))), None)

    def last_success(self) -> int:
        """The id of the newest run that was published; 0 if none was."""
        found = self.latest(1, self._records.c.status == "published")
        return int(found[0].run_id) if found else 0

    def is_training(self) -> bool:
        leases = self.tables.job_leases.c
        held = sa.exists().where(leases.job == "train", leases.expires_at > self.db.now())
        return bool(self.sql.scalar(sa.select(held)))

    def metrics_of(self, run_id: int) -> list[dict[str, Any]]:
        metrics = self.tables.run_metrics
        columns = (column for column in metrics.c if column.name != "run_id")
        query = sa.select(*columns).where(metrics.c.run_id == run_id).order_by(*metrics.primary_key)
        return [row._asdict() for row in self.sql.execute(query)]

    def _close_lost(self, which: sa.ColumnElement[bool]) -> None:
        self._close(which, "failed", error=LOST)

    def _close(self, which: sa.ColumnElement[bool], status: str, **facts: Any) -> None:
        closing = self._records.update().where(self._records.c.status == "running", which)
        facts |= {"status": status, "kept": status == "published", "finished_at": self.db.now()}
        self.sql.execute(closing.values(**facts))
