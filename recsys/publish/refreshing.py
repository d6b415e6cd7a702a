"""Gives a run new lists for the users who have changed since it last heard of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsys.compute.blocks import row_blocks
from recsys.dataset.interactions import Interactions
from recsys.db import changes, erasure, inputs, results, runs
from recsys.db.leases import Lease
from recsys.errors import TryLater
from recsys.pipelines.run.serving import Serving, scrub
from recsys.progress import stage
from recsys.ranking.exclusions import Exclusions

USERS_AT_ONCE = 2048  # in one transaction, behind which `forget` and `rollback` may have to queue


def refresh_changed(lease: Lease, run_id: int, serving: Serving, forgotten: frozenset[Any]) -> int:
    """`forgotten` are the users whom `serving` is known not to hold. Returns how many changed."""
    store = lease.store
    batch = store.db.write(lambda connection: changes.claim_batch(store, connection))

    def due(connection: sa.Connection) -> tuple[list[Any], str]:
        run, blocked = runs.find(store, connection, run_id), inputs.blocked_items(store, connection)
        users = set(changes.changed_since(store, connection, run.batch_seen))
        if inputs.digest(blocked) != run.blocked_seen:
            users.update(changes.left_short(store, connection, run))
        return sorted(users), inputs.digest(blocked)

    users, blocked_seen = store.db.read(due)
    if users:
        with stage("Refreshing users' lists", len(users)) as refreshing:
            for block in row_blocks(len(users), USERS_AT_ONCE):
                _refresh(lease, run_id, serving, users[block], forgotten)
                refreshing.advance(len(users[block]))

    def finish(connection: sa.Connection) -> None:
        store.lock_state(connection)
        runs.note(store, connection, run_id, batch_seen=batch, blocked_seen=blocked_seen)
        lease.confirm(connection)

    store.db.write(finish)
    return len(users)


def _refresh(
    lease: Lease, run_id: int, serving: Serving, users: Sequence[Any], forgotten: frozenset[Any]
) -> None:
    """A user who has no ratings any more is left with no list."""
    store, batches = lease.store, []
    found = store.db.read(lambda connection: inputs.read_histories(store, connection, users))
    if len(found.ratings):
        history = Interactions.from_table(found.ratings, serving.scale)
        active, history = serving.has_just_rated(history), history.over(serving.items)
        exclusions = Exclusions.of(serving.items, found.blocked, found.hidden, serving.repeats)
        for blend, chosen in ((serving.fresh, active), (serving.nightly, ~active)):
            for rows, _, _ in serving.rows_for(
                blend, history.rows(np.flatnonzero(chosen)), exclusions
            ):
                batches += results.pack(store, run_id, rows, fresh=True)

    def replace(connection: sa.Connection) -> None:
        store.lock_state(connection)
        if not runs.find(store, connection, run_id).kept:
            lease.confirm(connection)  # a lost turn is the better explanation
            raise TryLater(f"Run {run_id} was retired while it was being refreshed. Try later.")
        results.replace(store, connection, run_id, users, batches)
        erasure.honour_tombstones(store, connection, run_id, forgotten & found.forgotten, scrub)
        lease.confirm(connection)

    store.db.write(replace)
