"""The places that new items get in users' lists.

Nobody has shown yet that they like a new item, so no model ranks it fairly. It takes the last place
of a ten instead, with that place's score. Nothing else moves, so `refresh` can do the same to a
stored list without making it again.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.dataset.interactions import Interactions
from recsys.models.reasons import REASONS
from recsys.ranking.blend import SERVED, Blend
from recsys.ranking.lists import Lists
from recsys.ranking.new_items import Fit, NewItems
from recsys.ranking.recommending import Recommendations
from recsys.ranking.request import Exclusions, Request
from recsys.search.shortlist import NO_ITEM, best_of

TEN = 10
SUITS = 0.6  # the least fit that earns a place
SPARE_BIDS = 7  # for those that the list holds already, or whose group is full


class Offer:
    """A run's new items. A list's entries are places in `items`: the run's, then the others."""

    def __init__(self, blend: Blend, items: pd.Index, new: NewItems, barred: Exclusions) -> None:
        """`barred` is over `new.ids`."""
        assert blend.content is not None
        groups = blend.grouping
        self.new, self.fit, self._barred = new, Fit(blend.content), barred
        self.items = items.append(new.ids[~new.ids.isin(items)])
        self._places = self.items.get_indexer(new.ids).astype(np.int32)
        self._vectors = self.fit.of_items(new.vectors)
        limits = (groups.limited_to(spec.max_per_group).most for spec in blend.lists.values())
        self._most = min(filter(None, limits), default=0)  # the strictest of any variant
        # By place, with a last entry for NO_ITEM.
        self._numbers = np.full(len(self.items) + 1, NO_ITEM, np.int32)
        self._numbers[self._places] = np.arange(len(new.ids))
        self._groups = np.pad(groups.keys, (0, len(self._numbers) - len(items)))
        self._groups[self._places] = new.groups
        self._untouched = np.append(new.untouched, False)[self._numbers]

    def served(self, block: Recommendations) -> Lists:
        spec = block.blend.lists[SERVED]
        if not is_personal(block.blend):
            return block.served(SERVED)
        if len(spec.weights) > 1:
            spec = replace(spec, rerankers=(self, *spec.rerankers))
        lists, users = block.made(spec), block.history.users
        tastes = self.fit.of_users(block.by_content)
        every = np.arange(len(self.new.ids), dtype=np.int32)
        bids = self.bids(users, tastes, every)
        filled = self.filled(lists.items, tastes, bids, every)
        given = filled != lists.items
        reasons = np.where(given, np.int16(REASONS.index("new")), lists.reasons)
        return Lists(
            filled, lists.scores, reasons, np.where(given, np.int32(NO_ITEM), lists.because)
        )

    def rescore(self, history: Interactions, items: Ints, scores: Floats, n: int) -> Floats:
        """Its content alone earns a new item no other place."""
        return np.where(self._untouched[items], np.float32(-np.inf), scores)

    def bids(self, users: pd.Index, tastes: Floats, bidders: Ints) -> Floats:
        """users × `bidders`, which are places in `new`; −∞ where one is unsuited or barred."""
        bids = tastes @ self._vectors[bidders].T
        unsuited = bids < SUITS
        bids -= self.new.handicaps[bidders]
        np.putmask(bids, unsuited | self._barred.blocked[bidders], -np.inf)
        hidden = self._barred.hidden[self._barred.hiders.get_indexer(users)]
        bids[hidden[:, bidders].nonzero()] = -np.inf
        return bids

    def filled(self, listed: Ints, tastes: Floats, bids: Floats, bidders: Ints) -> Ints:
        """The lists, with each ten's last place given to the best bid that it can take."""
        listed, users = listed.copy(), np.arange(len(listed))
        labels = np.tile(self._places[bidders], (len(listed), 1))
        best = best_of(bids, labels, listed.shape[1] // TEN + SPARE_BIDS)
        free = ~(best.items[:, :, None] == listed[:, None, :]).any(axis=2) & (best.items != NO_ITEM)
        for place in range(TEN - 1, listed.shape[1], TEN):
            able = free & (best.scores > self._price(listed, place, tastes)[:, None])
            if self._most:
                able &= self._kin(listed, place, best.items) < self._most
            first = able.argmax(axis=1)
            takers = users[able[users, first]]
            listed[takers, place] = best.items[takers, first[takers]]
            free[takers, first[takers]] = False
        return listed

    def _price(self, listed: Ints, place: int, tastes: Floats) -> Floats:
        """The bid to beat: that of the new item which has the place, if any. No bid is enough
        where the list is shorter, or has a new item earlier in this ten."""
        holders = self._numbers[listed[:, place]]
        held = np.einsum("ij,ij->i", tastes, self._vectors[holders]) - self.new.handicaps[holders]
        earlier = (self._numbers[listed[:, place + 1 - TEN : place]] != NO_ITEM).any(axis=1)
        closed: Flags = earlier | (listed[:, place] == NO_ITEM)
        return np.where(closed, np.inf, np.where(holders == NO_ITEM, -np.inf, held))

    def _kin(self, listed: Ints, place: int, items: Ints) -> Ints:
        """For users × k items: how many of their group stand within nine places of this one."""
        near = np.delete(listed[:, place + 1 - TEN : place + TEN], TEN - 1, axis=1)
        own = self._groups[items][:, :, None]
        return np.asarray(((own == self._groups[near][:, None, :]) & (own != 0)).sum(axis=2))


def barred_from(new: NewItems, history: Interactions, exclusions: Exclusions) -> Exclusions:
    """`exclusions`, which are over the new items, with what each user has had hidden as well."""
    own = history.over(new.ids).rows(np.flatnonzero(~history.users.duplicated()))
    found = exclusions.for_users(own)
    parts = (
        np.ones(len(found.columns), np.float32),
        found.columns,
        np.pad(found.starts, (0, 1), "edge"),
    )
    hidden = sp.csr_array(parts, (len(own.users) + 1, len(new.ids)))
    return replace(exclusions, hiders=own.users, hidden=hidden)


def offer_among(blend: Blend, new: NewItems | None, request: Request) -> Offer | None:
    """For a request whose items include the new ones."""
    if new is None:
        return None
    items, exclusions = request.history.items, request.exclusions
    places = items.get_indexer(new.ids)
    own = replace(
        exclusions, blocked=exclusions.blocked[places], hidden=exclusions.hidden[:, places]
    )
    return Offer(blend, items, new, barred_from(new, request.history, own))


def is_personal(blend: Blend) -> bool:
    """Whether the served list is. An experiment's popular one is not, and gets no new items."""
    return any(blend.inputs[name].personal for name in blend.lists[SERVED].weights)
