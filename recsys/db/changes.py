"""Which users have changed since a run last heard of them.

Triggers append users to a queue, which has no key, so that no writer waits for another. A job moves
what it can see of the queue into a numbered batch, and only then reads ratings. So the ratings hold
every change of that batch, and a change that commits late stays in the queue for the next. Each run
remembers the last batch that it has seen. A hidden item that expires is a change too.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import NullType

from recsys.db.verbs import Verbs


class Changes(Verbs):
    def claim_batch(self) -> int:
        queue, changed = self.tables.change_queue, self.tables.changed_users
        batch = int(self.tx.state.lock().batch) + 1
        self.tx.state.set(batch=batch)
        self.tx.results.name_reasons()  # before any list of this batch is written
        self.tx.arrivals.file(batch)
        self._queue_expired()
        # On Postgres one statement must both take and file, or a row could commit between the two.
        queued = queue.delete().returning(queue).cte("queued") if self.db.arrays else queue
        users = sa.select(queued.c.user_id, sa.literal(batch)).distinct().where(sa.true())
        filing = self.db.upsert(changed).from_select(["user_id", "batch"], users)
        self.sql.execute(
            filing.on_conflict_do_update(index_elements=["user_id"], set_={"batch": batch})
        )
        if not self.db.arrays:
            self.sql.execute(queue.delete())
        filed = sa.select(changed.c.user_id).where(changed.c.batch == batch)
        forgotten = self.tables.forgotten_users.c.user_id
        if returned := self.sql.scalars(sa.select(forgotten).where(forgotten.in_(filed))).all():
            self.tx.erasure.erase_inputs(returned)  # written after the user's erasure
        return batch

    def users_since(self, batch: int) -> list[Any]:
        return list(self.sql.scalars(self._since(batch)))

    def count_waiting(self, batch: int) -> int:
        """Users whose change no list of a run at `batch` reflects yet."""
        queued, expired = self.tables.change_queue.select(), self._expired(self.db.now())
        users = sa.union(self._since(batch), queued, expired).subquery()
        return self.sql.execute(sa.select(sa.func.count()).select_from(users)).scalar_one()

    def drop_up_to(self, batch: int) -> None:
        changed = self.tables.changed_users
        self.sql.execute(changed.delete().where(changed.c.batch <= batch))
        self.tx.arrivals.drop_up_to(batch)

    def _since(self, batch: int) -> sa.Select[Any]:
        changed = self.tables.changed_users.c
        return sa.select(changed.user_id).where(changed.batch > batch)

    def _queue_expired(self) -> None:
        """Queues the users of expired hidden items. The time is read once, for both statements."""
        now = sa.literal(self.sql.scalar(sa.select(sa.type_coerce(self.db.now(), NullType()))))
        queueing = self.tables.change_queue.insert().from_select(["user_id"], self._expired(now))
        self.sql.execute(queueing)
        self.sql.execute(self.tables.hidden_expiry.update().values(checked_at=now))

    def _expired(self, now: sa.ColumnElement[Any]) -> sa.Select[Any]:
        """The users of hidden items that have expired since the last batch."""
        hidden, instant = self.tables.hidden_items.c, self.db.instant
        checked = sa.select(instant(self.tables.hidden_expiry.c.checked_at)).scalar_subquery()
        lately = instant(hidden.until) > checked, instant(hidden.until) <= instant(now)
        return sa.select(hidden.user_id).where(hidden.until.is_not(None), *lately)
