"""Gives a run new lists for the users who have changed since it last heard of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from recsys.compute.blocks import row_blocks
from recsys.dataset.interactions import Interactions
from recsys.db import inputs, results
from recsys.db.leases import Lease
from recsys.db.transaction import Transaction
from recsys.errors import TryLater
from recsys.progress import stage
from recsys.publish.user_rows import user_rows
from recsys.ranking.request import Exclusions, Request
from recsys.training.trained import Trained, without_users

USERS_AT_ONCE = 2048  # in one transaction, behind which `forget` and `rollback` may have to queue


def refresh_changed(lease: Lease, run_id: int, trained: Trained, forgotten: frozenset[Any]) -> int:
    """`forgotten` are the users whom `trained` is known not to hold. Returns how many changed."""
    store = lease.store
    batch = store.write(lambda tx: tx.changes.claim_batch())

    def due(tx: Transaction) -> tuple[list[Any], str]:
        run, blocked = tx.runs.find(run_id), tx.inputs.blocked()
        users = set(tx.changes.users_since(run.batch_seen))
        if inputs.digest(blocked) != run.blocked_seen:
            users.update(tx.changes.left_short(run))
        return sorted(users), inputs.digest(blocked)

    users, blocked_seen = store.read(due)
    if users:
        with stage("Refreshing users' lists", len(users)) as refreshing:
            for block in row_blocks(len(users), USERS_AT_ONCE):
                _refresh(lease, run_id, trained, users[block], forgotten)
                refreshing.advance(len(users[block]))

    def finish(tx: Transaction) -> None:
        tx.state.lock()
        tx.runs.note(run_id, batch_seen=batch, blocked_seen=blocked_seen)

    lease.write(finish)
    return len(users)


def _refresh(
    lease: Lease, run_id: int, trained: Trained, users: Sequence[Any], forgotten: frozenset[Any]
) -> None:
    """A user who has no ratings any more is left with no list."""
    store, batches = lease.store, []
    found, settled = store.read(lambda tx: (tx.inputs.histories(users), tx.state.scale()))
    if len(found.ratings):
        # A load may have moved the scale since the run, and the view `likes` with it.
        history = Interactions.from_table(found.ratings, settled.scale or trained.scale)
        active, history = trained.has_just_rated(history), history.over(trained.items)
        exclusions = Exclusions.of(trained.items, found.blocked, found.hidden, trained.repeats)
        for name, chosen in (("fresh", active), ("nightly", ~active)):
            request = Request(history.rows(np.flatnonzero(chosen)), exclusions)
            for rows, _, _ in user_rows(trained, name, request):
                batches += results.pack(store, run_id, rows, fresh=True)

    scrub = partial(without_users, store.settings)

    def replace(tx: Transaction) -> None:
        tx.state.lock()
        if not tx.runs.find(run_id).kept:
            lease.confirm(tx)  # a lost turn is the better explanation
            raise TryLater(f"Run {run_id} was retired while it was being refreshed. Try later.")
        tx.results.replace(run_id, users, batches)
        tx.erasure.honour_tombstones(run_id, forgotten & found.forgotten, scrub)

    lease.write(replace)
