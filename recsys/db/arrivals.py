"""Which items have been added since a run last heard of them, and when each was first seen.

They pass through a queue into the same numbered batches as changed users do: see changes.py.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from recsys.db.runs import Record
from recsys.db.verbs import Verbs

WHOLE_CATALOGUE = 10  # so many times the live run's items, added at once, are not new
REMEMBERED = 30 * 86_400  # seconds; longer than an item is new


class Arrivals(Verbs):
    def file(self, batch: int) -> None:
        """Move what can be seen of the queue into the batch. The caller has locked the state."""
        queue, arrivals = self.tables.item_queue, self.tables.item_arrivals
        if not self.sql.scalar(sa.select(sa.exists(queue.select()))):
            return
        if not self.tx.runs.kept():  # the first run is about to read them
            self.sql.execute(queue.delete())
            return
        live, placed, now = self.tx.state.live_run_id(), self.tables.run_items.c, self._now()
        # On Postgres one statement must both take and file, or a row could commit between the two.
        queued = queue.delete().returning(queue).cte("queued") if self.db.arrays else queue
        known = sa.exists().where(placed.run_id == live, placed.item_id == queued.c.item_id)
        items = sa.select(queued.c.item_id, sa.literal(batch), sa.case((~known, now)))
        filing = self.db.upsert(arrivals).from_select(
            ["item_id", "batch", "seen_at"], items.distinct().where(sa.true())
        )
        self.sql.execute(
            filing.on_conflict_do_update(index_elements=["item_id"], set_={"batch": batch})
        )
        if not self.db.arrays:
            self.sql.execute(queue.delete())
        first_seen = arrivals.c.batch == batch, arrivals.c.seen_at == now
        count = self.sql.execute(sa.select(sa.func.count()).where(*first_seen)).scalar_one()
        if live is None or self._are_a_first_catalogue(count, self.tx.runs.find(live)):
            self.sql.execute(arrivals.update().where(*first_seen).values(seen_at=None))

    def any_since(self, batch: int) -> bool:
        filed = sa.exists().where(self.tables.item_arrivals.c.batch > batch)
        return bool(self.sql.scalar(sa.select(filed | sa.exists(self.tables.item_queue.select()))))

    def since(self, batch: int) -> list[Any]:
        arrivals = self.tables.item_arrivals.c
        return list(self.sql.scalars(sa.select(arrivals.item_id).where(arrivals.batch > batch)))

    def first_seen(self, ids: Sequence[Any] | None) -> dict[Any, int]:
        """In seconds since 1970, of some or all that came lately and were new to the site."""
        c = self.tables.item_arrivals.c
        lately = sa.select(c.item_id, c.seen_at).where(c.seen_at.is_not(None))
        seen = self.sql.execute(
            lately if ids is None else lately.where(self.db.among(c.item_id, ids))
        )
        return {item: int(moment.timestamp()) for item, moment in seen}

    def drop_up_to(self, batch: int) -> None:
        arrivals, instant = self.tables.item_arrivals, self.db.instant
        lately = instant(arrivals.c.seen_at) > instant(self.db.now(-REMEMBERED))
        self.sql.execute(arrivals.delete().where(arrivals.c.batch <= batch, lately.is_not(True)))

    def _are_a_first_catalogue(self, count: int, live: Record) -> bool:
        """They are if they dwarf the run's, or if it had none: such a run has no audience."""
        audience = sa.exists().where(self.tables.run_audience.c.run_id == live.run_id)
        return count > WHOLE_CATALOGUE * live.items or not self.sql.scalar(sa.select(audience))

    def _now(self) -> sa.ColumnElement[Any]:
        """Read once, so that it marks the rows of one statement."""
        stored = sa.type_coerce(self.db.now(), sa.types.NullType())
        return sa.literal(self.sql.scalar(sa.select(stored)))
