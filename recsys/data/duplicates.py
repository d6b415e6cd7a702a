"""Keeps one row for each pair of user and item, or for each item."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.compute.blocks import map_blocks, row_blocks
from recsys.dataset.coded import Coded

ROWS_AT_ONCE = 1 << 18
_NO_TIME = np.iinfo(np.int64).min


def one_per_pair(ratings: pa.Table) -> pa.Table:
    """One row for each user and item, sorted by both.

    Each row meets the winner so far, as if it were loaded on its own: a rating beats no rating;
    then the newer wins, if both have a time; then the later row.
    """
    return take_one_per_pair([ratings])


def take_one_per_pair(held: list[pa.Table]) -> pa.Table:
    """Does as `one_per_pair`, but takes the table out of `held` and frees it as it goes."""
    ratings = held.pop()
    if len(ratings) < 2 or _strictly_ascending(ratings["user_id"], ratings["item_id"]):
        return ratings
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow has freed.
    order, repeats = _sort_pairs(ratings)
    if repeats.any():
        order = order[_winners(ratings, order, repeats)]
    names, columns = ratings.column_names, ratings.columns
    del ratings
    return pa.table([_in_order(columns.pop(0).combine_chunks(), order) for _ in names], names)


def one_per_item(items: pa.Table) -> pa.Table:
    """The last row for each item, in the order of the table."""
    _, from_end = np.unique(_ranks(items["item_id"])[::-1], return_index=True)
    return items if len(from_end) == len(items) else items.take(np.sort(len(items) - 1 - from_end))


def _in_order(column: pa.Array, order: NDArray[np.unsignedinteger]) -> pa.ChunkedArray:
    pa.default_memory_pool().release_unused()
    parts = map_blocks(lambda at: column.take(order[at]), row_blocks(len(order), ROWS_AT_ONCE))
    return pa.chunked_array(list(parts), column.type)


def _strictly_ascending(users: pa.ChunkedArray, items: pa.ChunkedArray) -> bool:
    if pa.types.is_dictionary(users.type) or pa.types.is_dictionary(items.type):
        return False  # Comparing them would spell out every id.
    same_user_next_item = pc.and_(pc.equal(users[:-1], users[1:]), pc.less(items[:-1], items[1:]))
    return bool(pc.all(pc.or_(pc.less(users[:-1], users[1:]), same_user_next_item)).as_py())


def _ranks(ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """Numbers from 0, none above the count of rows, that sort as the ids do."""
    if not len(ids):
        return np.zeros(0, np.int64)
    if pa.types.is_integer(ids.type):
        low, high = pc.min_max(ids).as_py().values()
        if high - low < len(ids):
            shifted = np.concatenate([chunk.to_numpy() for chunk in ids.chunks], dtype=np.int64)
            shifted -= low
            return shifted
    return np.asarray(Coded.of(ids).sorted().places.to_numpy(), np.int64)


def _sort_pairs(ratings: pa.Table) -> tuple[NDArray[np.unsignedinteger], NDArray[np.bool_]]:
    """The stable order of the rows, and whether each, in that order, repeats the one before."""
    pairs, items = _ranks(ratings["user_id"]), _ranks(ratings["item_id"])
    pairs *= items.max() + 1
    pairs += items
    del items
    rows = np.arange(len(pairs), dtype=np.min_scalar_type(len(pairs)))
    row_bits = len(pairs).bit_length()
    if int(pairs.max()).bit_length() + row_bits < 64:
        # Sorting values is ten times faster than a stable argsort, so the row rides in low bits.
        pairs <<= row_bits
        np.bitwise_or(pairs, rows, out=pairs, dtype=np.int64, casting="unsafe")
        pairs.sort()
        np.bitwise_and(pairs, 2**row_bits - 1, out=rows, casting="unsafe")
        pairs >>= row_bits
    else:
        rows[:] = np.argsort(pairs, kind="stable")
        pairs = pairs[rows]
    return rows, np.append(False, pairs[1:] == pairs[:-1])


def _winners(
    ratings: pa.Table, order: NDArray[np.unsignedinteger], repeats: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Which places in `order` hold the row that counts for their pair."""
    contested = repeats | np.append(repeats[1:], False)
    places = np.flatnonzero(contested)
    pair = np.cumsum(~repeats[places]) - 1
    starts = np.flatnonzero(~repeats[places])
    rated = ratings["rating"].is_valid().take(order[places]).to_numpy()
    times = ratings["rated_at"].cast(pa.int64()).take(order[places]).fill_null(_NO_TIME).to_numpy()

    def last(among: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.maximum.reduceat(np.where(among, np.arange(len(among)), -1), starts)

    running = rated == np.maximum.reduceat(rated, starts)[pair]
    # A row with no time beats every row before it, and loses to every row after it.
    running &= np.arange(len(pair)) >= last(running & (times == _NO_TIME))[pair]
    running &= times == np.maximum.reduceat(np.where(running, times, _NO_TIME), starts)[pair]
    keep: NDArray[np.bool_] = ~contested
    keep[places[last(running)]] = True
    return keep
