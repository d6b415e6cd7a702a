"""Experiments' records, their members, and their results."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from recsys.db.runs import Record
from recsys.db.verbs import Verbs

if TYPE_CHECKING:
    import pyarrow as pa

Row = Mapping[str, Any]


class Experiments(Verbs):
    @property
    def _records(self) -> sa.Table:
        return self.tables.experiment_records

    def find(self, name: str) -> Record | None:
        named = self._records.select().where(self._records.c.experiment == name)
        return self.sql.execute(named).first()

    def unfinished(self) -> list[Record]:
        """With any that no published run has started."""
        c = self._records.c
        return list(self.sql.execute(self._records.select().where(c.ended_at.is_(None))))

    def sparing(self, limit: datetime | None) -> datetime | None:
        """A limit before which events go, moved back to spare those that results still count."""
        starts = (each.started_at for each in self.unfinished() if each.started_at)
        return limit and min([limit, *starts])

    def drop_unstarted(self) -> None:
        """What a run has prepared that was not published."""
        for name in [each.experiment for each in self.unfinished() if not each.started_at]:
            for table in self.tables.experiment_members, self._records:
                self.sql.execute(table.delete().where(table.c.experiment == name))

    def prepare(self, name: str, variants: Sequence[Row], run_id: int) -> None:
        """Makes the run one of this experiment, which stays out of sight until it is started."""
        record = {"experiment": name, "variants": variants}
        self.sql.execute(self.db.upsert(self._records).values(record).on_conflict_do_nothing())
        self.tx.runs.note(run_id, experiment=name)

    def start(self, name: str) -> None:
        """Or let it go on."""
        first = sa.func.coalesce(self._records.c.started_at, self.db.now())
        self._set(name, started_at=first, ended_at=None)

    def end(self, name: str) -> None:
        self._set(name, ended_at=self.db.now())

    def members(self, name: str) -> "pa.Table":
        table = self.tables.experiment_members
        names = [column.name for column in table.c if column.name != "experiment"]
        return self.db.bulk.read_columns(self.sql, table, names, [table.c.experiment == name])

    def enrol(self, rows: "pa.Table") -> None:
        """Adds members of one experiment, but for those that it has, and the forgotten."""
        import pyarrow as pa
        import pyarrow.compute as pc

        self.tx.state.lock()
        members, forgotten = self.tables.experiment_members, self.tables.forgotten_users
        users, name = rows["user_id"].to_pylist(), rows["experiment"][0].as_py()
        known, gone = (
            sa.select(table.c.user_id).where(self.db.among(table.c.user_id, users))
            for table in (members, forgotten)
        )
        found = self.sql.scalars(known.where(members.c.experiment == name).union_all(gone)).all()
        left_out = pc.is_in(rows["user_id"], pa.array(found, rows["user_id"].type))
        if len(new := rows.filter(pc.invert(left_out))):
            self.tx.insert(members, new)

    def set_results(self, name: str, rows: Sequence[Row]) -> None:
        figures = self.tables.experiment_figures
        self.sql.execute(figures.delete().where(figures.c.experiment == name))
        self.sql.execute(figures.insert(), [{**row, "experiment": name} for row in rows])
        self._set(name, measured_at=self.db.now())

    def _set(self, name: str, **facts: Any) -> None:
        named = self._records.update().where(self._records.c.experiment == name)
        self.sql.execute(named.values(**facts))
