"""Offers items that have just been placed to users, in the lists that they already have."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recsys.compute.arrays import Floats, Ints
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.dataset.catalogue import Catalogue
from recsys.db import results
from recsys.db.runs import Record
from recsys.db.transaction import Transaction
from recsys.progress import stage
from recsys.publish.amending import Amender
from recsys.publish.new_item_rows import first_seen, offered_rows, read_audience
from recsys.publish.placing import Placed
from recsys.ranking.new_items import Fit, NewItems, latest, new_since
from recsys.ranking.new_places import TEN, Offer
from recsys.search.shortlist import NO_ITEM
from recsys.training.trained import Trained

MOST_PLACES = 5000  # that one refresh gives, in as many users' lists at most


def welcome(amender: Amender, trained: Trained, blocks: Iterable[tuple[Placed, Catalogue]]) -> None:
    """Adds those of the placed items that are new to the run's new items."""
    store, run_id, content = amender.store, amender.run_id, trained.blend.content
    newest = store.read(lambda tx: tx.summaries.newest_rating(run_id)) or 0
    found, since = None, np.zeros(0, np.int64)
    for placed, catalogue in blocks:
        seen = store.read(partial(first_seen, ids=placed.ids))
        since = np.append(since, new_since(catalogue.added, seen, newest))
        found, kept = found.followed_by(placed) if found else placed, latest(since)
        found, since = found.rows(kept), since[kept]
    if content is None or found is None or not len(since):
        return
    _, tastes = store.read(lambda tx: read_audience(tx, run_id))
    handicaps, untouched = Fit(content).handicaps(found.vectors, tastes), np.ones(len(since), bool)
    new = NewItems(found.ids, since, found.vectors, found.looks, handicaps, found.groups, untouched)
    batches = results.pack(store, run_id, [offered_rows(new)])

    def write(tx: Transaction) -> None:
        tx.results.delete(run_id, "run_new_items", "item_id", new.ids.tolist())
        tx.results.add(batches)

    amender.write(write, ())


def announce(
    amender: Amender, run: Record, offer: Offer, items: Collection[Any], done: Collection[Any]
) -> int:
    """Gives places to the new ones among `items`, in the lists of the audience's users for whom
    they bid most, but for those who are `done`. Returns the number of lists changed."""
    store, bidders = amender.store, np.flatnonzero(offer.new.ids.isin(items)).astype(np.int32)
    if not len(bidders):
        return 0
    users, tastes = store.read(lambda tx: read_audience(tx, run.run_id))
    with stage("Offering new items"):
        rows = _most_wanted(offer, users, tastes, bidders, done)
        users, tastes = users[rows], tastes[rows]
        stored = store.read(lambda tx: tx.placements.lists_of(run, users.tolist()))
        before = _as_places(offer.items, [stored.get(user, []) for user in users])
        after = before.copy()
        for block in row_blocks(len(users), 1024):
            bids = offer.bids(users[block], tastes[block], bidders)
            after[block] = offer.filled(before[block], tastes[block], bids, bidders)
        places, takers = (part[:MOST_PLACES] for part in np.nonzero((after != before).T))

        def write(tx: Transaction) -> None:
            for place in np.unique(places).tolist():
                own = takers[places == place]
                given = offer.items[after[own, place]].tolist()
                tx.placements.give_place(run, place + 1, users[own].tolist(), given)

        amender.write(write, ())
    return len(np.unique(takers))


def _most_wanted(
    offer: Offer, users: pd.Index, tastes: Floats, bidders: Ints, done: Collection[Any]
) -> Ints:
    def highest(block: slice) -> Floats:
        return np.asarray(offer.bids(users[block], tastes[block], bidders).max(axis=1))

    bids = np.concatenate([[], *map_blocks(highest, row_blocks(len(users), 1024))])
    bids[users.isin(done)] = -np.inf
    rows = np.argsort(-bids, kind="stable")[:MOST_PLACES]
    return np.sort(rows[bids[rows] > -np.inf]).astype(np.int32)


def _as_places(items: pd.Index, lists: list[list[Any]]) -> Ints:
    lengths = np.array([len(own) for own in lists], int)
    places = np.full((len(lists), lengths.max(initial=TEN)), NO_ITEM, np.int32)
    entries = [item for own in lists for item in own]
    places[np.arange(places.shape[1]) < lengths[:, None]] = items.get_indexer(entries)
    return places
