"""`rank_items` and `recommend` within a category, as the SQL functions work them out."""

from collections.abc import Iterator

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.dataset.catalogue import Catalogue
from recsys.models.reasons import REASONS
from recsys.pages.cells import WHOLE, Cells
from recsys.pages.profiles import UserProfiles, bent
from recsys.pages.profiling import Profiler
from recsys.ranking.blend import SERVED, Blend
from recsys.ranking.lists import Lists
from recsys.ranking.recommending import Recommendations
from recsys.search.shortlist import NO_ITEM, Shortlist

# From a large category: the items of the best cells, more for each place, and the best linked.
NEAREST, NEAREST_A_PLACE, MOST_LINKED = 300, 4, 150
POOL, POOL_A_PLACE = 100, 5  # items from which a list is spread
TELLING = 0.1  # a part that adds less is no reason
PART_REASONS = np.array([REASONS.index(name) for name in ("taste", "content", "next")], np.int16)


class Pages:
    def __init__(self, blend: Blend, catalogue: Catalogue, top_n: int) -> None:
        self.profiler, self._catalogue, self._top_n = Profiler(blend), catalogue, top_n
        self._groups = blend.grouping
        self.popular = self._groups.popular(blend.popular.index, np.zeros(len(catalogue), bool))
        self.positions = np.argsort(self.popular.order)

    def rank(self, block: Recommendations, listed: Lists, items: Ints) -> Lists:
        """These distinct items, for each user of the block. `listed` are the lists of a run."""
        rows = [order.of(items, "popular") for order in self._orders(block, listed)]
        return _stacked(rows, len(items))

    def best_in(
        self, block: Recommendations, listed: Lists, category: str, among: Ints | None, n: int
    ) -> Lists:
        """For each user of the block, the n best of the category, or of its items `among` these."""
        members = self._catalogue.categories @ (self._catalogue.category_names == category) > 0
        if among is not None:
            members &= np.isin(np.arange(len(members)), among)
        excluded, rows = block.scoring("popular").excluded, []
        for user, order in enumerate(self._orders(block, listed)):
            allowed = ~excluded.blocked
            allowed[excluded.columns[excluded.starts[user] : excluded.starts[user + 1]]] = False
            chosen = members & allowed
            if order.personal and among is None and members.sum() > WHOLE:
                chosen &= order.candidates(self._cells, self._cells_of(category), allowed, n)
            rows.append(order.of(np.flatnonzero(chosen).astype(np.int32), "category"))
        groups = self._groups.limited_to(block.blend.lists[SERVED].max_per_group)
        return groups.first(_stacked(rows, POOL + POOL_A_PLACE * n), n)[0]

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(
            self.profiler.items, self._catalogue.categories, self.profiler.blend.popular.scores
        )

    def _cells_of(self, category: str) -> Ints:
        place = self._catalogue.category_names.get_loc(category)
        return np.flatnonzero(self._cells.categories == place).astype(np.int32)

    def _orders(self, block: Recommendations, listed: Lists) -> Iterator["Order"]:
        listed, profiles = listed.first(self._top_n), self.profiler.users(block)
        listed.items[np.diff(block.history.starts) == 0] = NO_ITEM  # a stranger has no list
        listed.items[listed.reasons == REASONS.index("new")] = NO_ITEM  # a place that was lent
        return (Order(self, listed, profiles, user) for user in range(len(listed.items)))


class Order:
    """One user's order of all items: their list, then the rest by profile or by popularity."""

    def __init__(self, pages: Pages, listed: Lists, profiles: UserProfiles, user: int) -> None:
        """`user` is their row of `listed` and of `profiles`."""
        self._pages, self._profiles, self._user = pages, profiles, user
        self._listed = [part[user, listed.items[user] != NO_ITEM] for part in vars(listed).values()]
        self.personal = bool(profiles.personal[user])

    def of(self, items: Ints, usual_reason: str) -> Lists:
        """Of one dimension."""
        pages, own = self._pages, np.isin(self._listed[0], items)
        items = items[~np.isin(items, self._listed[0])]
        scores = pages.popular.scores[items]
        reasons = np.full(len(items), REASONS.index(usual_reason), np.int16)
        if self.personal:
            parts = self._profiles.parts(
                self._user, pages.profiler.items, items, self._linked[items]
            )
            scores, told = parts.sum(axis=1, dtype=np.float32), parts[:, :3].copy()
            told[:, 1] += parts[:, 3]
            reasons = np.where(
                told.max(axis=1) >= TELLING, PART_REASONS[told.argmax(axis=1)], reasons
            )
        order = np.lexsort((pages.positions[items], -scores))
        rest = Lists(items, scores, reasons, np.full_like(items, NO_ITEM))
        pairs = zip(self._listed, vars(rest).values(), strict=True)
        return Lists(*(np.append(listed[own], other[order]) for listed, other in pairs))

    def candidates(self, cells: Cells, own: Ints, allowed: Flags, n: int) -> Flags:
        """The items that may be among the user's n best of the category whose cells are `own`."""
        unlinked = np.zeros((len(own), 2), np.float32)
        scores = self._profiles.parts(self._user, cells.means, own, unlinked).sum(axis=1)
        near = cells.members[own[np.argsort(-scores, kind="stable")]].indices
        added = bent(self._linked) @ self._profiles.weights[self._user, 2:]
        linked = np.flatnonzero(added * allowed)
        found = np.zeros_like(allowed)
        found[near[allowed[near]][: NEAREST + NEAREST_A_PLACE * n]] = True
        found[linked[np.argsort(-added[linked], kind="stable")[:MOST_LINKED]]] = True
        found[self._listed[0]] = True
        return found

    @cached_property
    def _linked(self) -> Floats:
        """items × 2: their strengths by links, and by words."""
        profiler, links = self._pages.profiler, self._profiles.links
        rows, weights = links.items[self._user], links.scores[self._user]
        kinds = np.column_stack([~profiler.by_words[rows], profiler.by_words[rows]])
        return np.asarray(profiler.links[rows].T @ (kinds * weights[:, None]), np.float32)


def _stacked(rows: list[Lists], n: int) -> Lists:
    """The first n of each, with scores that never rise."""
    lists = Lists.of(Shortlist.empty(len(rows), n), "popular")
    for user, row in enumerate(rows):
        for part, own in zip(vars(lists).values(), vars(row).values(), strict=True):
            part[user, : len(own)] = own[:n]
    np.minimum.accumulate(lists.scores, axis=1, out=lists.scores)
    return lists
