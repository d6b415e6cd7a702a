"""Which users have changed since a run last heard of them.

Triggers append users to a queue. A job moves what it can see of the queue into a numbered batch,
and only then reads ratings. So the ratings hold every change of that batch, and a change that
commits late stays in the queue for the next. Each run remembers the last batch that it has seen.
"""

from typing import Any

import sqlalchemy as sa

from recsys.db import erasure
from recsys.db.store import Store


def claim_batch(store: Store, connection: sa.Connection) -> int:
    t = store.tables
    batch = int(store.lock_state(connection).batch) + 1
    connection.execute(t.state.update().values(batch=batch))
    # On Postgres one statement must both take and file, or a row could commit between the two.
    queued = t.queue.delete().returning(t.queue).cte("queued") if store.db.arrays else t.queue
    users = sa.select(queued.c.user_id, sa.literal(batch)).distinct().where(sa.true())
    filing = store.db.upsert(t.changed_users).from_select(["user_id", "batch"], users)
    connection.execute(
        filing.on_conflict_do_update(index_elements=["user_id"], set_={"batch": batch})
    )
    if not store.db.arrays:
        connection.execute(t.queue.delete())
    filed = sa.select(t.changed_users.c.user_id).where(t.changed_users.c.batch == batch)
    forgotten = t.forgotten_users.c.user_id
    if returned := connection.scalars(sa.select(forgotten).where(forgotten.in_(filed))).all():
        erasure.erase_inputs(store, connection, returned)  # written after the user's erasure
    return batch


def changed_since(store: Store, connection: sa.Connection, batch: int) -> list[Any]:
    changed = store.tables.changed_users.c
    return list(connection.scalars(sa.select(changed.user_id).where(changed.batch > batch)))


def count_waiting(store: Store, connection: sa.Connection, batch: int) -> int:
    """Users whose change no list of a run at `batch` reflects yet."""
    changed = store.tables.changed_users.c
    users = sa.union(
        sa.select(changed.user_id).where(changed.batch > batch), sa.select(store.tables.queue)
    )
    return connection.execute(sa.select(sa.func.count()).select_from(users.subquery())).scalar_one()


def left_short(store: Store, connection: sa.Connection, run: sa.Row[Any]) -> list[Any]:
    """Users whose stored list, less what is blocked now, is shorter than it should be."""
    lists, blocked = store.tables.lists.c, sa.select(store.tables.blocked_items.c.item_id)
    top_n = run.settings["top_n"]
    users = sa.select(lists.user_id).where(
        lists.run_id == run.run_id, lists.model == run.served_model, ~lists.replaced
    )
    if store.db.arrays:
        entries = sa.func.unnest(lists.item_id).table_valued("id").render_derived()
        lost = sa.select(sa.func.count()).select_from(entries).where(entries.c.id.in_(blocked))
        users = users.where(sa.func.cardinality(lists.item_id) - lost.scalar_subquery() < top_n)
    else:
        left = sa.func.count().filter(lists.item_id.not_in(blocked))
        users = users.group_by(lists.user_id).having(left < top_n)
        # An empty list has no row here to count.
        raters = sa.select(store.tables.ratings.c.user_id).distinct().subquery()
        listed = sa.exists().where(
            lists.run_id == run.run_id, lists.user_id == raters.c.user_id, ~lists.replaced
        )
        return [*connection.scalars(users), *connection.scalars(raters.select().where(~listed))]
    return list(connection.scalars(users))
