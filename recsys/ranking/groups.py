"""The groups of a run's items, and lists that hold few of any one group."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from propcache import cached_property

from recsys.compute.arrays import Flags, Ints, ranges, starts_of
from recsys.compute.validation import check_array, check_number
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.alike_titles import Keys, as_keys, hashed, title_keys
from recsys.ranking.lists import Lists
from recsys.ranking.spreading import PADDING, UNSEEN, WINDOW, spread
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM, Excluded

DEEPER = 5  # times as many items are sought for a list that a few groups fill
ENOUGH = 20  # places, or a third of a longer list; the rest may be popular items
POPULAR_PLACES, POPULAR_POOL = 2000, 20_000  # that are spread, and from which they are taken


@dataclass(frozen=True)
class Groups:
    keys: Keys  # for each item: a hash of its `group_id` or of its title's stem, or 0
    most: int  # of one group in any ten places; 0 for any number

    tag = "groups/1"

    def check(self, items: int) -> None:
        check_array(self.keys, items, dtype=np.int64)
        check_number(self.most, 0, WINDOW, whole=True)
        check_number(int(self.keys.min(initial=0)), 0, 0)

    @classmethod
    def of(cls, catalogue: Catalogue, most: int) -> "Groups":
        return cls(cls(np.zeros(0, np.int64), most).keys_of(catalogue), most)

    def keys_of(self, catalogue: Catalogue) -> Keys:
        """For any rows, such as those added since the run. They may join the run's groups."""
        given = catalogue.group_ids.notna().to_numpy()
        keys, loose = np.zeros(len(catalogue), np.int64), catalogue.titled & ~given
        keys[given] = as_keys(hashed(pa.array(catalogue.group_ids[given].tolist(), pa.string())))
        details = catalogue.titles, catalogue.brands, catalogue.prices
        titles, brands, prices = (column[loose] for column in details)
        keys[loose] = title_keys(titles, brands, prices, self.keys)
        return keys

    def limited_to(self, most: int | None) -> "Groups":
        return self if most in (None, self.most) else replace(self, most=most or 0)

    @cached_property
    def matter(self) -> bool:
        """Whether any list could hold too many of a group."""
        sizes = pd.Series(self.keys[self.keys > 0]).value_counts()
        return 0 < self.most < WINDOW and bool((sizes > self.most).any())

    @cached_property
    def _suffice(self) -> bool:
        """Whether there are enough groups to keep to the limit."""
        return int((self.keys == 0).sum()) + len(pd.unique(self.keys)) * self.most >= WINDOW

    def of_lists(self, items: Ints) -> Keys:
        return np.where(items == NO_ITEM, PADDING, self.keys[items])

    def varied(
        self,
        lists: Lists,
        deeper: Callable[[Ints, int], Lists],
        filler: Shared | None = None,
        excluded: Excluded | None = None,
    ) -> Lists:
        """The lists, as long as they were, with surplus items moved down.

        Where a list then runs out, `deeper` gives longer lists for some rows, and the items of
        `filler` that are not `excluded` come after those.
        """
        if not self.matter:
            return lists
        n = lists.items.shape[1]
        result, kept = self.first(lists, n)
        short = np.flatnonzero((kept < n) & (lists.items[:, -1] != NO_ITEM)).astype(np.int32)
        if not len(short) or not self._suffice:
            return result
        starved = kept[short] < (max(ENOUGH, n / 3) if filler else n)
        for rows, more in ((short[starved], deeper), (short[~starved], None)):
            if len(rows):
                pool = more(rows, DEEPER * n) if more else _rows_of(lists, rows)
                if filler and excluded:
                    pool = _longer(pool, n)
                    pool.top_up(filler, _excluded_from(excluded, rows))
                spread_out = vars(self.first(pool, n)[0]).values()
                for part, better in zip(vars(result).values(), spread_out, strict=True):
                    part[rows] = better
        return result

    def filler(self, popular: Shared) -> Shared:
        """All items with a score of 0: the best two of each group, then the next two, and so on."""
        keys = pd.Series(self.keys[popular.order])
        rounds = (keys.groupby(keys).cumcount() // 2 * (keys > 0)).to_numpy()
        return Shared(0 * popular.scores, popular.order[np.argsort(rounds, kind="stable")])

    def popular(self, popular: Shared, blocked: Flags) -> Shared:
        """In the order in which they are shown, with scores that never rise along it."""
        if not self.matter:
            return popular
        pool = popular.order[:POPULAR_POOL]
        keys = np.where(blocked[pool], UNSEEN, self.keys[pool])
        first = spread(keys[None], self.most, POPULAR_PLACES)[0][0]
        order = np.concatenate([pool[first], np.delete(popular.order, first)])
        scores = np.empty_like(popular.scores)
        scores[order] = np.minimum.accumulate(popular.scores[order])
        return Shared(scores, order)

    def first(self, lists: Lists, n: int) -> tuple[Lists, Ints]:
        """The first n once they are spread, and how many of each row keep to the limit."""
        order, kept = spread(self.of_lists(lists.items), self.most, n)
        moved = np.flatnonzero((order != np.arange(n)).any(axis=1))
        result = Lists(*(part.copy() for part in vars(lists.first(n)).values()))
        for part, old in zip(vars(result).values(), vars(lists).values(), strict=True):
            part[moved] = old[moved[:, None], order[moved]]
        result.scores[moved] = np.minimum.accumulate(result.scores[moved], axis=1)
        return result, kept


def _rows_of(lists: Lists, rows: Ints) -> Lists:
    return Lists(*(part[rows] for part in vars(lists).values()))


def _excluded_from(excluded: Excluded, rows: Ints) -> Excluded:
    sizes = np.diff(excluded.starts)[rows]
    columns = excluded.columns[ranges(excluded.starts[rows], sizes)]
    return Excluded(starts_of(sizes), columns, excluded.blocked)


def _longer(lists: Lists, more: int) -> Lists:
    room = (0, 0), (0, more)
    return Lists(*(np.pad(part, room, constant_values=NO_ITEM) for part in vars(lists).values()))
