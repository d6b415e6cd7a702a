"""Reads what earlier runs published, and stores a new run's figures for dashboards."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.runs import Record
from recsys.db.verbs import Verbs

Row = Mapping[str, Any]


class Summaries(Verbs):
    def newest_rating(self, run_id: int) -> int | None:
        """The time of the newest rating that the run trained on, in epoch seconds."""
        c = self.tables.run_summaries.c
        newest: int | None = self.sql.scalar(sa.select(c.newest_rating).where(c.run_id == run_id))
        return newest

    def first_published(self, run: Record, users: Sequence[Any], n: int) -> dict[Any, list[Any]]:
        """The top `n` that `train` gave these users, whatever was refreshed or filtered since."""
        c, n = self.tables.run_lists.c, min(n, run.settings["top_n"])
        theirs = c.run_id == run.run_id, self.db.among(c.user_id, users)
        return self.tx.results.listed(*theirs, c.model == run.served_model, ~c.fresh, n=n)

    def popular_then(self, run_id: int, n: int) -> list[Any]:
        """The run's `n` most popular items, less those that were blocked when it was trained."""
        c, blocked = self.tables.run_items.c, self.tables.run_blocked_items.c
        allowed = ~sa.exists().where(blocked.run_id == run_id, blocked.item_id == c.item_id)
        items = sa.select(c.item_id).where(c.run_id == run_id, allowed)
        return list(self.sql.scalars(items.order_by(c.position).limit(n)))

    def new_items(self, run_id: int) -> list[Any]:
        """Those that the run offers as new."""
        c = self.tables.run_new_items.c
        return list(self.sql.scalars(sa.select(c.item_id).where(c.run_id == run_id)))

    def write(self, run_id: int, summary: Row, mixes: Sequence[Row], outcome: Row | None) -> None:
        """`outcome` is an earlier run's. It replaces one counted by a run that never went live."""
        self._replace(self.tables.run_summaries, run_id, [summary])
        self._replace(self.tables.run_mixes, run_id, mixes)
        if outcome:
            self._replace(self.tables.run_outcomes, outcome["run_id"], [outcome])
        # A run's blocked items are needed only until the next run has scored its popular list.
        blocked, needed = self.tables.run_blocked_items, [run_id, self.tx.runs.last_success()]
        self.sql.execute(blocked.delete().where(blocked.c.run_id.not_in(needed)))

    def _replace(self, table: sa.Table, run_id: int, rows: Sequence[Row]) -> None:
        self.sql.execute(table.delete().where(table.c.run_id == run_id))
        self.sql.execute(table.insert(), [{**row, "run_id": run_id} for row in rows])
