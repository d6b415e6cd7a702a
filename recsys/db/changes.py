"""Which users have changed since a run last heard of them.

Triggers append users to a queue. A job moves what it can see of the queue into a numbered batch,
and only then reads ratings. So the ratings hold every change of that batch, and a change that
commits late stays in the queue for the next. Each run remembers the last batch that it has seen.
"""

from typing import Any

import sqlalchemy as sa

from recsys.db.store import Store


def claim_batch(store: Store, connection: sa.Connection) -> int:
    t = store.tables
    batch = int(store.lock_state(connection).batch) + 1
    connection.execute(t.state.update().values(batch=batch))
    forgotten = sa.select(t.forgotten_users.c.user_id)
    for table in (t.ratings, t.hidden_items):  # rows that were written after the user's erasure
        returned = forgotten.where(t.forgotten_users.c.user_id.in_(sa.select(t.queue)))
        connection.execute(table.delete().where(table.c.user_id.in_(returned)))
    # On Postgres one statement must both take and file, or a row could commit between the two.
    queued = t.queue.delete().returning(t.queue).cte("queued") if store.db.arrays else t.queue
    users = sa.select(queued.c.user_id, sa.literal(batch)).distinct()
    users = users.where(~forgotten.where(t.forgotten_users.c.user_id == queued.c.user_id).exists())
    filing = store.db.upsert(t.changed_users).from_select(["user_id", "batch"], users)
    connection.execute(
        filing.on_conflict_do_update(index_elements=["user_id"], set_={"batch": batch})
    )
    if not store.db.arrays:
        connection.execute(t.queue.delete())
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


def left_short(store: Store, connection: sa.Connection, run: sa.Row[Any], spare: int) -> list[Any]:
    """Users of whose list more than the `spare` entries are now blocked."""
    lists, blocked = store.tables.lists.c, sa.select(store.tables.blocked_items.c.item_id)
    users = sa.select(lists.user_id).where(
        lists.run_id == run.run_id, lists.model == run.served_model, ~lists.replaced
    )
    if store.db.arrays:
        entries = sa.func.unnest(lists.item_id).table_valued("id").render_derived()
        lost = sa.select(sa.func.count()).select_from(entries).where(entries.c.id.in_(blocked))
        users = users.where(lost.scalar_subquery() > spare)
    else:
        users = users.where(lists.item_id.in_(blocked)).group_by(lists.user_id)
        users = users.having(sa.func.count() > spare)
    return list(connection.scalars(users))
