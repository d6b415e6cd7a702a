"""The histories of any set of users: a sparse matrix with its id maps."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.arrays import Flags, Floats, Ints, Seconds, ranges, starts_of
from recsys.blocks import each_block, entry_blocks, map_blocks
from recsys.compiled import kernel
from recsys.errors import BadData
from recsys.scale import Scale

MOST_RATINGS = 2_000_000_000  # positions are 32-bit
DAY = 86_400
CHUNK = 1 << 20


@dataclass(frozen=True, eq=False)
class Interactions:
    """Row `u` is entries `starts[u]:starts[u + 1]`, oldest first."""

    users: pd.Index
    items: pd.Index
    scale: Scale
    starts: Ints
    columns: Ints  # positions in `items`
    values: Floats  # NaN for a row without a rating
    times: Seconds  # epoch seconds; 0 where unknown or not believable

    @classmethod
    def from_table(
        cls, ratings: pa.Table, scale: Scale, catalogue: pd.Index | None = None
    ) -> "Interactions":
        """From one row per pair, in any order. Unrated items of `catalogue` get a column too."""
        if len(ratings) > MOST_RATINGS:
            raise BadData(f"{len(ratings):,} ratings are past the limit of {MOST_RATINGS:,}.")
        # Fresh memory is slow, so each chunk goes straight to its place, with no whole copy.
        batches = [batch for batch in ratings.to_batches(CHUNK) if len(batch)]
        (users, rows), (items, places) = map_blocks(
            lambda side: _positions([batch[side[0]] for batch in batches], side[1]),
            [("user_id", None), ("item_id", catalogue)],
        )
        sizes = np.zeros(len(users), np.int32)
        for part in rows:
            _add_counts(part(), sizes)
        starts = starts_of(sizes)
        parts: list[Any] = [np.empty(len(ratings), t) for t in (np.int32, np.float32, np.uint32)]
        free = starts.copy()

        def deal(chunk: tuple[int, NDArray[np.intp]]) -> None:
            k, claimed = chunk
            values = batches[k]["rating"].cast(pa.float32()).to_numpy(zero_copy_only=False)
            given = places[k](), values, _seconds(batches[k]["rated_at"])
            for part, entries in zip(parts, given, strict=True):
                part[claimed] = entries

        each_block(deal, enumerate(_claim(free, part()) for part in rows))

        def sort_by_time(block: slice) -> None:
            span = slice(starts[block.start], starts[block.stop])
            edges = starts[block.start : block.stop + 1]
            order = np.argsort(_sort_keys(edges, block.start, parts[0][span], parts[2][span]))
            for part in parts:
                part[span] = part[span][order]

        each_block(sort_by_time, entry_blocks(starts, 1 << 16))
        return cls(users, items, scale, starts, *parts)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def liked(self) -> Flags:
        """For each entry. A row without a rating is a like."""
        return ~(self.values < np.float32(self.scale.like_threshold))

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
        return _add_counts(self.columns, np.zeros(len(self.items), np.int32))

    @cached_property
    def like_counts(self) -> Ints:
        """For each item."""
        return _add_counts(self.likes.indices, np.zeros(len(self.items), np.int32))

    def averages(self) -> Floats:
        """Each item's mean rating; NaN for one that has none."""
        return _averages(self.columns, self.values, len(self.items))

    def per_entry(self, per_user: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(per_user, self.sizes)

    def steps_back(self) -> Ints:
        """For each entry, how many newer ones its user has."""
        ends: Ints = self.per_entry(self.starts[1:])
        ends -= np.arange(1, len(self) + 1, dtype=np.int32)
        return ends

    def rows(self, which: slice | NDArray[np.integer]) -> "Interactions":
        """Some users' histories."""
        return self.spans(which, self.starts[:-1][which], self.starts[1:][which])

    def spans(self, which: slice | NDArray[np.integer], first: Ints, stop: Ints) -> "Interactions":
        """Entries `first:stop` of each of some users."""
        entries = ranges(first, stop - first)
        parts = self.columns[entries], self.values[entries], self.times[entries]
        return Interactions(
            self.users[which], self.items, self.scale, starts_of(stop - first), *parts
        )

    def keep(self, entries: Flags) -> "Interactions":
        """The same users and items, with only the marked entries."""
        arrays: list[Any] = [self.columns, self.values, self.times]
        parts = map_blocks(lambda array: array[entries], arrays)
        return Interactions(self.users, self.items, self.scale, self._starts_among(entries), *parts)

    def newest(self, count: int) -> "Interactions":
        """Each user's last few entries."""
        stop = self.starts[1:]
        return self.spans(slice(None), np.maximum(self.starts[:-1], stop - count), stop)

    def without_times(self) -> "Interactions":
        return replace(self, times=np.zeros_like(self.times))

    def over(self, items: pd.Index) -> "Interactions":
        """The same histories in another item map, without the items that it lacks."""
        columns = places_of(items, self.items)[self.columns]
        return replace(self, items=items, columns=columns).keep(columns >= 0)

    def _starts_among(self, entries: Flags) -> Ints:
        return starts_of(_count_in_rows(self.starts, entries))


def places_of(known: pd.Index, ids: pd.Index) -> Ints:
    """Ids are matched as they print, so "42" finds 42, and "042" does not."""
    if known.dtype != ids.dtype:
        known, ids = known.astype("str"), ids.astype("str")
    places: Ints = known.get_indexer(ids).astype(np.int32)
    return places


def _positions(
    chunks: list[pa.Array], more: pd.Index | None
) -> tuple[pd.Index, list[Callable[[], Ints]]]:
    """The sorted distinct ids, and for each chunk a way to get its ids' positions among them."""
    coded = [pc.dictionary_encode(chunk) for chunk in chunks]
    distinct = pc.dictionary_encode(pa.concat_arrays([chunk.dictionary for chunk in coded]))
    found = pd.Index(distinct.dictionary.to_pandas())
    index = (found if more is None or more.empty else found.union(more)).sort_values()
    places = index.get_indexer(found).astype(np.int32)[distinct.indices.to_numpy()]
    own = np.split(places, np.cumsum([len(chunk.dictionary) for chunk in coded[:-1]], dtype=int))
    return index, [partial(p.take, c.indices.to_numpy()) for p, c in zip(own, coded, strict=True)]


def _seconds(times: pa.Array) -> Seconds:
    """A time in 1970 or after tomorrow is a placeholder or a slip, and counts as unknown."""
    given = times.cast(pa.int64()).fill_null(0).to_numpy() // 1_000_000
    given[(given < 365 * DAY) | (given > time.time() + DAY)] = 0
    seconds: Seconds = given.astype(np.uint32)
    return seconds


@kernel
def _claim(free: Ints, rows: Ints) -> NDArray[np.intp]:
    """For each entry, its row's next `free` place."""
    places = np.empty(len(rows), np.intp)
    for k, row in enumerate(rows):
        places[k] = free[row]
        free[row] += 1
    return places


@kernel
def _add_counts(positions: Ints, counts: Ints) -> Ints:
    for position in positions:
        counts[position] += 1
    return counts


@kernel
def _averages(positions: Ints, values: Floats, size: int) -> Floats:
    sums, counts = np.zeros(size), np.zeros(size)
    for k, position in enumerate(positions):
        if np.isfinite(values[k]):
            sums[position] += values[k]
            counts[position] += 1
    return (sums / counts).astype(np.float32)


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


@kernel
def _sort_keys(starts: Ints, first: int, columns: Ints, times: Seconds) -> Any:
    """16 bits of row, 32 of time, and 16 that shuffle ties: their order must teach nothing."""
    keys = np.empty(len(columns), np.uint64)
    for row in range(len(starts) - 1):
        shuffle = ((first + row + 1) * 2654435761 >> 7) | 1
        for k in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            keys[k] = row << 48 | np.int64(times[k]) << 16 | (columns[k] + 1) * shuffle & 0xFFFF
    return keys
