"""Ratings in any order, into a sparse matrix's rows. Fresh memory is slow, so each chunk of the
table goes straight to its place, and no whole column is copied on the way."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.compute.arrays import Floats, Ints, Seconds, starts_of
from recsys.compute.blocks import each_block, entry_blocks, map_blocks
from recsys.compute.kernels import kernel

DAY = 86_400
CHUNK = 1 << 20


@dataclass(frozen=True)
class Positions:
    """Entry k of chunk c has the id `ids[places[c][codes[c][k]]]`."""

    ids: pd.Index  # sorted
    places: list[Ints]
    codes: list[Ints]

    @classmethod
    def of(cls, chunks: list[pa.Array], more: pd.Index | None) -> "Positions":
        coded = [pc.dictionary_encode(chunk) for chunk in chunks]
        kind = next(
            (c.dictionary.type for c in coded if len(c.dictionary)), coded[0].dictionary.type
        )
        distinct = pc.dictionary_encode(pa.concat_arrays([c.dictionary.cast(kind) for c in coded]))
        found = pd.Index(distinct.dictionary.to_pandas())
        ids = (found if more is None or more.empty else found.union(more)).sort_values()
        places = ids.get_indexer(found).astype(np.int32)[distinct.indices.to_numpy()]
        edges = np.cumsum([len(chunk.dictionary) for chunk in coded[:-1]], dtype=int)
        codes = [chunk.indices.fill_null(-1).to_numpy() for chunk in coded]
        return cls(ids, np.split(places, edges), codes)

    def of_entries(self) -> Ints:
        """Of all chunks. −1 for an entry without an id."""
        padded = (np.append(places, np.int32(-1)) for places in self.places)
        return np.concatenate([own[codes] for own, codes in zip(padded, self.codes, strict=True)])


def by_user(
    ratings: pa.Table, catalogue: pd.Index | None
) -> tuple[pd.Index, pd.Index, tuple[Ints, Ints, Floats, Seconds]]:
    """Users, items, and `starts`, `columns`, `values` and `times` as in `Interactions`."""
    batches = [batch for batch in ratings.to_batches(CHUNK) if len(batch)]
    users, items = map_blocks(
        lambda side: Positions.of([batch[side[0]] for batch in batches], side[1]),
        [("user_id", None), ("item_id", catalogue)],
    )
    chunks = range(len(batches))
    counts = map_blocks(lambda c: count_each(users.codes[c], len(users.places[c])), chunks)
    sizes, firsts = np.zeros(len(users.ids), np.int32), []
    for places, own in zip(users.places, counts, strict=True):
        firsts.append(sizes[places])  # how many of each of its users' entries lie in earlier chunks
        sizes[places] += own
    starts = starts_of(sizes)
    columns, values = np.empty(len(ratings), np.int32), np.empty(len(ratings), np.float32)
    times = np.empty(len(ratings), np.uint32)

    def deal(c: int) -> None:
        given = batches[c]["rating"].cast(pa.float32()).to_numpy(zero_copy_only=False)
        moments = batches[c]["rated_at"].cast(pa.int64()).fill_null(0).to_numpy()
        _deal(
            starts[users.places[c]] + firsts[c], users.codes[c], items.codes[c], items.places[c],
            _frozen(given), moments, int(time.time()) + DAY, columns, values, times,
        )  # fmt: skip

    def sort_by_time(block: slice) -> None:
        span = slice(starts[block.start], starts[block.stop])
        edges = starts[block.start : block.stop + 1]
        order = np.argsort(_sort_keys(edges, block.start, columns[span], times[span]))
        for part in (columns, values, times):
            part[span] = part[span].take(order)

    each_block(deal, chunks)
    each_block(sort_by_time, entry_blocks(starts, 1 << 16))
    return users.ids, items.ids, (starts, columns, values, times)


def _frozen(array: Floats) -> Floats:
    """Arrow's arrays are read-only unless it had to copy. numba would compile for each kind."""
    array.flags.writeable = False
    return array


@kernel
def count_each(codes: Ints, size: int) -> Ints:
    """`np.bincount`, without its 64-bit copy of the codes."""
    counts = np.zeros(size, np.int32)
    for code in codes:
        counts[np.uint32(code)] += 1
    return counts


@kernel
def _deal(
    free: Ints, users: Ints, items: Ints, places: Ints, given: Floats, moments: NDArray[np.int64],
    tomorrow: int, columns: Ints, values: Floats, times: Seconds,
) -> None:  # fmt: skip
    """Put each entry in its user's next `free` place.

    A time in 1970 or after tomorrow is a placeholder or a slip, and counts as unknown.
    """
    for k in range(len(users)):
        user, seconds = np.uint32(users[k]), np.uint64(max(moments[k], 0)) // np.uint64(1_000_000)
        at = np.uint32(free[user])
        free[user] += 1
        columns[at], values[at] = places[np.uint32(items[k])], given[k]
        times[at] = seconds if 365 * DAY <= np.int64(seconds) <= tomorrow else np.uint64(0)


@kernel
def _sort_keys(starts: Ints, first: int, columns: Ints, times: Seconds) -> Any:
    """16 bits of row, 32 of time, and 16 that shuffle ties: their order must teach nothing."""
    keys = np.empty(len(columns), np.uint64)
    for row in range(len(starts) - 1):
        shuffle = ((first + row + 1) * 2654435761 >> 7) | 1
        for k in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            keys[k] = row << 48 | np.int64(times[k]) << 16 | (columns[k] + 1) * shuffle & 0xFFFF
    return keys
