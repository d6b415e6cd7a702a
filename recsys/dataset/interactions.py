"""The histories of any set of users: a sparse matrix with its id maps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds, ranges, starts_of
from recsys.compute.blocks import map_blocks
from recsys.compute.kernels import kernel
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.clock import Clock
from recsys.dataset.grouping import count_each
from recsys.dataset.influence import Crowds, crawlers, pushed
from recsys.dataset.kinds import CART, RATING
from recsys.dataset.logs import Kinds, pairs_of
from recsys.dataset.scale import Scale

ENTRIES = "columns", "values", "times", "kinds", "sessions", "quantities"
NO_CATALOGUE = Catalogue.blank()


@dataclass(frozen=True, eq=False)
class Interactions:
    """Row `u` is entries `starts[u]:starts[u + 1]`, oldest first.

    Where there are events, a log has an entry for each event and rating. Models get its `pairs`,
    with one entry for each user and item. Without events, the two are the same.
    """

    users: pd.Index
    items: pd.Index
    scale: Scale
    starts: Ints
    columns: Ints  # positions in `items`
    values: Floats  # NaN for a row without a rating
    times: Seconds  # epoch seconds; 0 where unknown or not believable
    catalogue: Catalogue = NO_CATALOGUE  # `fit` gets one; a block of users for `embed` does not
    kinds: Kinds | None = None  # only with events; of a pair, the kind that decides its value
    sessions: Ints | None = None  # these two only in a log of events; 0 for no session
    quantities: Floats | None = None
    browsing: bool = False  # whether views and carts count as likes
    guests: "Interactions | None" = None  # a log with a row for each session that has no user
    events: "Interactions | None" = None  # of `pairs`: the log that they come from

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def log(self) -> "Interactions":
        return self if self.events is None else self.events

    @property
    def and_guests(self) -> list["Interactions"]:
        """Itself, and the guests' log if there is one."""
        return [self] if self.guests is None else [self, self.guests]

    @property
    def pairs(self) -> "Interactions":
        return self if self.sessions is None else self._pairs

    @cached_property
    def _pairs(self) -> "Interactions":
        log = replace(self)  # a copy without this cache, so that the two are freed once unused
        pairs = pairs_of(self, len(self.items))
        return replace(self, **pairs, sessions=None, quantities=None, events=log)

    @property
    def had(self) -> Flags:
        """For each entry, whether it is more than a view or a cart."""
        return np.ones(len(self), bool) if self.kinds is None else self.kinds > CART

    @cached_property
    def liked(self) -> Flags:
        """For each entry. A row without a rating is a like."""
        return ~(self.values < np.float32(self.scale.like_threshold))

    @property
    def warm(self) -> Flags:
        """For each entry, whether its warmth is above 0."""
        return ~(self.values <= np.float32(self.scale.like_threshold - self.scale.cooling))

    @property
    def warmth(self) -> Floats:
        """For each entry: 1 for a like, falling through 0 at the scale's middle to −1."""
        below = self.values - np.float32(self.scale.like_threshold)
        warmth: Floats = np.fmin(below / np.float32(self.scale.cooling), 0)
        warmth += 1
        return np.maximum(warmth, -1, out=warmth)

    @cached_property
    def crowds(self) -> Crowds:
        return Crowds.of(self.starts, self.times)

    @cached_property
    def influence(self) -> Floats:
        """For each entry, how much it counts in the clock, the trends and the links."""
        return self.crowds.influence(self.starts, self.times)

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.times, self.influence)

    @cached_property
    def debuts(self) -> Seconds:
        """The time of each item's first rating; 0 for none."""
        return _debuts(self.columns, self.times, len(self.items))

    @cached_property
    def timed(self) -> bool:
        """Whether most ratings have a time, and the times put them in an order."""
        sample = self.times[:: len(self) // 100_000 + 1]
        known = sample[sample > 0]
        if 2 * len(known) <= len(sample):
            return False
        return bool(np.less(*np.quantile(known, [0.05, 0.95])))

    @cached_property
    def likes(self) -> sp.csr_array:
        """users × items: 1 for a like."""
        starts = self._starts_among(self.liked)
        columns = _marked(self.columns, self.liked, int(starts[-1]))
        return sp.csr_array((np.ones(len(columns), np.float32), columns, starts), self.shape)

    @property
    def ratings(self) -> sp.csr_array:
        """users × items: the rating, at most the scale's top; the top where a row has none."""
        top = np.float32(self.scale.top)
        return self.matrix(np.fmin(self.values, top).clip(-top))

    def matrix(self, values: NDArray[Any]) -> sp.csr_array:
        """users × items, from a value for each entry."""
        parts = values.astype(np.float32, copy=False), self.columns.copy(), self.starts.copy()
        return sp.csr_array(parts, self.shape)

    @cached_property
    def rating_counts(self) -> Ints:
        """For each item."""
        return count_each(self.columns, len(self.items))

    @cached_property
    def like_counts(self) -> Ints:
        """For each item."""
        return count_each(self.likes.indices, len(self.items))

    def averages(self) -> Floats:
        """Each item's mean rating; NaN for one that has none."""
        rated = self if self.kinds is None else self.keep(self.kinds == RATING)
        return _averages(rated.columns, rated.values, len(self.items))

    def per_item(self, per_entry: Floats) -> Doubles:
        """The sum for each item."""
        return _sums(self.columns, per_entry, len(self.items))

    def count_in_rows(self, entries: Flags) -> Ints:
        return _count_in_rows(self.starts, entries)

    def per_entry(self, per_user: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(per_user, self.sizes)

    def steps_back(self) -> Ints:
        """For each entry, how many newer ones its user has."""
        ends: Ints = self.per_entry(self.starts[1:])
        ends -= np.arange(1, len(self) + 1, dtype=np.int32)
        return ends

    def rows(self, which: slice | NDArray[np.integer]) -> "Interactions":
        """Some users' histories."""
        if isinstance(which, slice) and which.step is None:  # they lie together, and need no copy
            first, stop, _ = which.indices(len(self.users))
            starts = self.starts[first : max(first, stop) + 1]
            return self._with(self.users[which], starts - starts[0], slice(starts[0], starts[-1]))
        return self.spans(which, self.starts[:-1][which], self.starts[1:][which])

    def spans(self, which: slice | NDArray[np.integer], first: Ints, stop: Ints) -> "Interactions":
        """Entries `first:stop` of each of some users."""
        return self._with(self.users[which], starts_of(stop - first), ranges(first, stop - first))

    def keep(self, entries: Flags) -> "Interactions":
        """The same users and items, with only the marked entries."""
        return self._with(self.users, self._starts_among(entries), entries)

    def without(self, entries: NDArray[np.integer]) -> "Interactions":
        kept = np.ones(len(self), bool)
        kept[entries] = False
        return self.keep(kept)

    def newest(self, count: int) -> "Interactions":
        """Each user's last few entries."""
        stop = self.starts[1:]
        return self.spans(slice(None), np.maximum(self.starts[:-1], stop - count), stop)

    @cached_property
    def interest_counts(self) -> Ints:
        """For each user: their likes, and their views and carts."""
        return self.count_in_rows(self.liked if self.kinds is None else self.liked | ~self.had)

    def sample_users(self, most: int) -> "Interactions":
        """Random users with about so many `interest_counts` together; everybody, if that is all."""
        if self.interest_counts.sum() <= most:
            return self
        order = np.random.default_rng(0).permutation(len(self.users))
        enough = np.searchsorted(np.cumsum(self.interest_counts[order]), most)
        return self.rows(np.sort(order[: enough + 1]))

    @cached_property
    def with_guests(self) -> "Interactions":
        """Where guests do nearly everything, or all the buying, their sessions of several events
        join as users."""
        if self.guests is None or (10 * len(self) >= len(self.guests) and self.pairs.liked.any()):
            return self
        several = np.flatnonzero(self.guests.sizes > 1)
        guests = self.guests.rows(several) if len(several) else self.guests
        parts: Any = {n: np.concatenate([getattr(self, n), getattr(guests, n)]) for n in ENTRIES}
        users = self.users.astype(object).append(guests.users) if len(self.users) else guests.users
        starts = starts_of(np.concatenate([self.sizes, guests.sizes]))
        return replace(self, users=users, starts=starts, **parts, guests=None)

    def trusted(self) -> "Interactions":
        """What models learn from: no crawler's ratings, and none that push an item."""
        outliers, known = crawlers(self.pairs.sizes), self
        if outliers.any():
            known = self.keep(self.per_entry(~outliers))
        if known.timed:
            since = known.clock.time_at(min(1 / 8, 1_000_000 / len(known)))
            entries, warm = (known.starts, known.columns, known.times), known.warm
            surplus = np.concatenate(
                [*map_blocks(lambda a: pushed(*entries, a, since), [warm, ~warm])]
            )
            known = known.without(surplus) if len(surplus) else known
        return known if known.liked.any() else self

    def without_times(self) -> "Interactions":
        return replace(self, times=np.zeros_like(self.times))

    def over(self, items: pd.Index) -> "Interactions":
        """The same histories in another item map, without the items that it lacks."""
        columns = places_of(items, self.items)[self.columns]
        return replace(self, items=items, columns=columns, guests=None).keep(columns >= 0)

    def _with(self, users: pd.Index, starts: Ints, entries: Any) -> "Interactions":
        arrays = {name: array for name in ENTRIES if (array := getattr(self, name)) is not None}
        mapping: Any = map_blocks if len(self) > 100_000 and not isinstance(entries, slice) else map
        parts = dict(zip(arrays, mapping(lambda a: a[entries], arrays.values()), strict=True))
        return replace(self, users=users, starts=starts, **parts, events=None)

    def _starts_among(self, entries: Flags) -> Ints:
        return starts_of(self.count_in_rows(entries))


def places_of(known: pd.Index, ids: pd.Index) -> Ints:
    """Ids are matched as they print, so "42" finds 42, and "042" does not."""
    if known.dtype != ids.dtype:
        known, ids = known.astype("str"), ids.astype("str")
    places: Ints = known.get_indexer(ids).astype(np.int32)
    return places


@kernel
def _averages(positions: Ints, values: Floats, size: int) -> Floats:
    sums, counts = np.zeros(size), np.zeros(size)
    for k, position in enumerate(positions):
        if np.isfinite(values[k]):
            sums[position] += values[k]
            counts[position] += 1
    return (sums / counts).astype(np.float32)


@kernel
def _sums(positions: Ints, values: Floats, size: int) -> Doubles:
    sums = np.zeros(size)
    for k, position in enumerate(positions):
        sums[position] += values[k]
    return sums


@kernel
def _debuts(columns: Ints, times: Seconds, items: int) -> Seconds:
    first = np.zeros(items, np.uint32)
    for k in range(len(columns)):
        if times[k] > 0 and (first[columns[k]] == 0 or times[k] < first[columns[k]]):
            first[columns[k]] = times[k]
    return first


@kernel
def _marked(values: Ints, marks: Flags, count: int) -> Ints:
    """`values[marks]` without a branch, which scattered marks would mispredict."""
    chosen, kept = np.empty(count + 1, np.int32), 0
    for k in range(len(values)):
        chosen[kept] = values[k]
        kept += marks[k]
    return chosen[:count]


@kernel
def _count_in_rows(starts: Ints, marks: Flags) -> Ints:
    counts = np.zeros(len(starts) - 1, np.int32)
    for row in range(len(counts)):
        marked, count = marks[starts[row] : starts[row + 1]], 0
        for k in range(len(marked)):
            count += marked[k]
        counts[row] = count
    return counts
