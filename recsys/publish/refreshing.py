"""Gives a run new lists for the users who have changed since it last heard of them, and where
items have been added, blocked or unblocked."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.arrays import Flags
from recsys.compute.blocks import row_blocks
from recsys.dataset.assembling import histories
from recsys.dataset.columns import ids_of
from recsys.db import inputs, results
from recsys.db.blocking import BlockNews
from recsys.db.leases import Lease
from recsys.db.runs import Record
from recsys.db.transaction import Transaction
from recsys.progress import stage
from recsys.publish.amending import Amender
from recsys.publish.announcing import announce, welcome
from recsys.publish.experimenting import member_rows
from recsys.publish.new_item_rows import read_new_items
from recsys.publish.placing import place
from recsys.publish.unblocking import holds_any, nearest_first, renew_item_lists, while_taken
from recsys.publish.user_rows import user_rows
from recsys.ranking.new_items import NewItems
from recsys.ranking.new_places import Offer, barred_from
from recsys.ranking.request import Exclusions, Request
from recsys.training.trained import Trained, without_users

USERS_AT_ONCE = 2048  # in one transaction, behind which `forget` and `rollback` may have to queue
NEIGHBOURS = 50  # of the unblocked items: a list that holds these is likely to take those


def refresh_changed(
    lease: Lease,
    run_id: int,
    trained: Trained,
    forgotten: frozenset[Any],
    unplaced: Sequence[Any] = (),
) -> int:
    """Returns how many users' lists changed.

    `forgotten` are the users whom `trained` is known not to hold, and `unplaced` the items that
    the run has left out of its models.
    """
    store = lease.store
    batch = store.write(lambda tx: tx.changes.claim_batch())

    def due(tx: Transaction) -> tuple[Record, list[Any], list[Any], BlockNews, NewItems | None]:
        run = tx.runs.find(run_id)
        changes = tx.changes.users_since(run.batch_seen), tx.arrivals.since(run.batch_seen)
        return run, *changes, tx.blocking.news(run), read_new_items(tx, run_id)

    run, changed, added, news, new = store.read(due)
    amender = Amender(lease, run_id, news)
    items = pd.Index([*{*unplaced, *added, *news.returned, *news.short_items}])
    if outside := items[~items.isin(trained.items)].tolist():
        welcome(amender, trained, place(amender, trained, outside, new, news.blocked))
        new = store.read(lambda tx: read_new_items(tx, run_id))

    renew = partial(_renew, amender, trained, new, forgotten)
    users = sorted({*changed, *news.short_users})
    if users:
        with stage("Refreshing users' lists", len(users)) as refreshing:
            for block in row_blocks(len(users), USERS_AT_ONCE):
                refreshing.advance(renew(users[block]))

    returned, takers = trained.items.isin(news.returned), 0
    nearest = nearest_first(trained, returned)
    if returned.any():
        near = trained.items[nearest[: returned.sum() + NEIGHBOURS]].tolist()
        by_train = any(news.returned.values())
        with stage("Bringing unblocked items back"):
            likely = store.read(lambda tx: tx.blocking.likeliest_takers(run, near, by_train))
            done = set(users)
            others = [user for user in likely if user not in done]
            takers = while_taken(others, partial(renew, wanted=returned))
    if returned.any() or news.short_items or news.short_categories:
        with stage("Refreshing items' lists"):
            renew_item_lists(amender, trained, news, returned, nearest)

    if new:
        offer = Offer(trained.blend, trained.items, new, Exclusions.of(new.ids, news.blocked))
        takers += announce(amender, run, offer, [*added, *news.returned], users)

    def finish(tx: Transaction) -> None:
        tx.state.lock()
        tx.runs.note(run_id, batch_seen=batch, blocked_seen=inputs.digest(news.blocked))
        tx.blocking.note_back(run_id, news.returned.keys() - amender.omitted)

    lease.write(finish)
    return len(users) + takers


def _renew(
    amender: Amender,
    trained: Trained,
    new: NewItems | None,
    forgotten: frozenset[Any],
    users: Sequence[Any],
    wanted: Flags | None = None,
) -> int:
    """Returns how many got new lists: all, or those whose list would hold a `wanted` item.

    A user who has no ratings any more is left with no list.
    """
    store, batches, takers = amender.store, [], []
    found, settled = store.read(lambda tx: (tx.inputs.histories(users), tx.state.scale()))
    members = None
    if len(found.ratings) or len(found.events):
        # A load may have moved the scale since the run, and the view `likes` with it.
        history = histories(
            found.ratings, found.events, settled.scale or trained.scale, trained.browsing
        )
        offer = None
        if new:
            own = Exclusions.of(new.ids, found.blocked, found.hidden, trained.repeats)
            offer = Offer(trained.blend, trained.items, new, barred_from(new, history, own))
        history = history.over(trained.items)
        if variants := trained.variants:
            members = member_rows(variants.experiment, variants.shares, history.users)
        exclusions = Exclusions.of(trained.items, found.blocked, found.hidden, trained.repeats)
        for rows, block, shown in user_rows(trained, Request(history, exclusions), offer):
            if wanted is not None:
                taking = ids_of(block.users[holds_any(shown.items, wanted)])
                rows = [(table, _of_users(part, taking)) for table, part in rows]
                takers += taking.to_pylist()
            batches += results.pack(store, amender.run_id, rows, fresh=True)

    renewed = users if wanted is None else takers
    scrub = partial(without_users, store.settings)

    def replace(tx: Transaction) -> None:
        tx.results.replace(amender.run_id, renewed, batches)
        if members:
            tx.experiments.enrol(members)
        tx.erasure.honour_tombstones(amender.run_id, forgotten & found.forgotten, scrub)

    if renewed:
        amender.write(replace, found.blocked)
    return len(renewed)


def _of_users(rows: pa.Table, users: pa.Array) -> pa.Table:
    return rows.filter(pc.is_in(rows["user_id"], users))
