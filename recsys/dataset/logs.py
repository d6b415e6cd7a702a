"""Events and ratings in any order, into rows with an entry for each, and from those to pairs."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.compute.arrays import Floats, Ints, Seconds, starts_of
from recsys.compute.blocks import each_block, entry_blocks, map_blocks
from recsys.compute.kernels import kernel
from recsys.dataset.grouping import CHUNK, DAY, Positions, count_each
from recsys.dataset.kinds import CART, DISLIKE, LIKE, PURCHASE, RATING, RETURN, VIEW
from recsys.dataset.scale import Scale

Kinds = NDArray[np.int8]
Entries = dict[str, Any]  # the fields of an `Interactions` that hold its rows
# The warmth of each kind where it is no like. A return takes back all of a purchase's.
WARMTH = {VIEW: 0.3, CART: 0.6, RETURN: 0.0, DISLIKE: -1.0}
FEW_LIKES = 200
SLACK = 1.000001  # so that a return of 3.3 takes back 1.1 and 2.2 in spite of rounding, as in SQL
MICROS = 1_000_000


def is_browsing(ratings: int, events: pa.Table) -> bool:
    """Whether views and carts must stand in for likes, since there is little else to learn from."""
    counts = np.bincount(events["kind"].to_numpy(), minlength=RATING)
    likes = ratings + counts[PURCHASE] + counts[LIKE]
    return bool(likes < FEW_LIKES and counts[VIEW] + counts[CART] > 10 * likes)


def values_of_kinds(scale: Scale, browsing: bool) -> Floats:
    """The rating that stands for each kind; NaN for one that is a like."""
    values = np.full(RATING + 1, np.nan, np.float32)
    for kind, warmth in WARMTH.items():
        if not (browsing and kind in (VIEW, CART)):
            values[kind] = scale.like_threshold - (1 - warmth) * scale.cooling
    values[RETURN] -= 1e-3 * scale.cooling  # so that rounding leaves it no warmth
    return values


def by_owner(
    ratings: pa.Table, events: pa.Table, listed: pd.Index | None, of_kinds: Floats
) -> tuple[pd.Index, pd.Index, Entries, Entries | None]:
    """Users, items, the users' rows, and those of the sessions in which no user appears."""
    batches = [*_batches(ratings, events)]
    users, items = map_blocks(
        lambda side: Positions.of([batch[side[0]] for batch in batches], side[1]),
        [("user_id", None), ("item_id", listed)],
    )

    def column(name: str, missing: Any) -> NDArray[Any]:
        return np.concatenate([batch[name].fill_null(missing).to_numpy() for batch in batches])

    owners, sessions = users.of_entries(), column("session", 0)
    count = len(users.ids) + _place_guests(owners, sessions, len(users.ids))
    starts, moments = starts_of(count_each(owners, count)), column("at", 0)
    _drop_unbelievable(moments, int(time.time()) + DAY)
    order = _grouped(starts, owners)
    del owners
    _sort_by_time(starts, moments, order)
    entries: Entries = {"times": _seconds(moments, order)}
    del moments
    entries["sessions"] = _narrowed(sessions, order)
    del sessions
    entries["columns"], entries["kinds"] = items.of_entries()[order], column("kind", 0)[order]
    amounts, rated = column("amount", np.nan)[order], entries["kinds"] == RATING
    entries["values"] = np.where(rated, amounts, of_kinds[entries["kinds"]])
    amounts[rated] = 1
    entries["quantities"] = amounts

    def rows(edges: Ints) -> Entries:
        own = {name: array[edges[0] : edges[-1]] for name, array in entries.items()}
        return {"starts": edges - edges[0], **own}

    guests = rows(starts[len(users.ids) :]) if count > len(users.ids) else None
    return users.ids, items.ids, rows(starts[: len(users.ids) + 1]), guests


def _batches(ratings: pa.Table, events: pa.Table) -> Iterator[dict[str, pa.Array]]:
    """`amount` is a rating or a quantity."""
    for rows in filter(len, ratings.to_batches(CHUNK)):
        yield {
            "user_id": rows["user_id"],
            "item_id": rows["item_id"],
            "kind": pa.repeat(np.int8(RATING), len(rows)),
            "at": rows["rated_at"].cast(pa.int64()),
            "session": pa.nulls(len(rows), pa.int64()),
            "amount": rows["rating"].cast(pa.float32()),
        }
    for rows in filter(len, events.to_batches(CHUNK)):
        yield {
            **{name: rows[name] for name in ("user_id", "item_id", "kind")},
            "at": rows["happened_at"].cast(pa.int64()),
            "session": pc.if_else(
                pc.equal(rows["session"], 0), np.iinfo(np.int64).min, rows["session"]
            ),
            "amount": rows["quantity"].cast(pa.float32()).fill_null(1),
        }


def _place_guests(owners: Ints, sessions: NDArray[np.int64], users: int) -> int:
    """Give each row without an owner the user of its session, or else a new owner for that
    session. Returns the number of those."""
    guests = np.flatnonzero(owners < 0)
    if not len(guests):
        return 0
    coded = pa.array(sessions[guests]).dictionary_encode()
    places = pc.index_in(sessions, coded.dictionary).fill_null(-1).to_numpy()
    shared = np.flatnonzero((places >= 0) & (owners >= 0) & (sessions != 0))
    found = np.full(len(coded.dictionary), users, np.int32)
    np.minimum.at(found, places[shared], owners[shared])  # of several users, the lowest id
    strangers = np.flatnonzero(found == users)
    found[strangers] = users + np.arange(len(strangers))
    owners[guests] = found[coded.indices.to_numpy()]
    return len(strangers)


@kernel
def _grouped(starts: Ints, owners: Ints) -> Ints:
    """The entries of each owner in turn, in the order that they came in."""
    order, free = np.empty(len(owners), np.int32), starts.copy()
    for k, owner in enumerate(owners):
        order[free[owner]] = k
        free[owner] += 1
    return order


def _sort_by_time(starts: Ints, moments: NDArray[np.int64], order: Ints) -> None:
    edges = (starts[block.start : block.stop + 1] for block in entry_blocks(starts, CHUNK))
    each_block(lambda some: _sort_rows(some, moments, order), edges)


@kernel
def _sort_rows(starts: Ints, moments: NDArray[np.int64], order: Ints) -> None:
    for row in range(len(starts) - 1):
        own = order[starts[row] : starts[row + 1]]
        times = moments[own]
        if (times[1:] < times[:-1]).any():
            own[:] = own[np.argsort(times, kind="mergesort")]


@kernel
def _drop_unbelievable(moments: NDArray[np.int64], tomorrow: int) -> None:
    """As for ratings, a time in 1970 or after tomorrow counts as unknown."""
    for k in range(len(moments)):
        moments[k] *= 365 * DAY * MICROS <= moments[k] <= tomorrow * MICROS


@kernel
def _seconds(moments: NDArray[np.int64], order: Ints) -> Seconds:
    times = np.empty(len(order), np.uint32)
    for k, entry in enumerate(order):
        times[k] = moments[entry] // MICROS
    return times


@kernel
def _narrowed(sessions: NDArray[np.int64], order: Ints) -> Ints:
    """32 bits tell apart the sessions of one row. 0 stays 0."""
    narrow = np.zeros(len(order), np.int32)
    for k, entry in enumerate(order):
        if sessions[entry]:
            narrow[k] = np.int32(sessions[entry] ^ sessions[entry] >> 32) or 1
    return narrow


def pairs_of(log: Any, items: int) -> Entries:
    """An entry for each pair of a log, at the place and time of its last event.

    A rating that is not null decides it; else the last thumb; else whether any of what was bought
    was kept; else a cart, and last a view.
    """

    def work(block: slice) -> Any:
        edges = log.starts[block.start : block.stop + 1]
        return _deciding(edges, log.columns, log.kinds, log.values, log.quantities, items)

    blocks = entry_blocks(log.starts, CHUNK) or [slice(0, 0)]
    sizes, last, deciding = map(np.concatenate, zip(*map_blocks(work, blocks), strict=True))
    return {
        "starts": starts_of(sizes),
        "columns": log.columns[last],
        "times": log.times[last],
        "kinds": log.kinds[deciding],
        "values": log.values[deciding],
    }


@kernel
def _deciding(
    starts: Ints, columns: Ints, kinds: Kinds, values: Floats, quantities: Floats, items: int
) -> tuple[Ints, Ints, Ints]:
    """Each row's number of pairs, and each pair's last entry and the entry that decides it."""
    sizes = np.zeros(len(starts) - 1, np.int32)
    last, deciding = np.empty((2, starts[-1] - starts[0]), np.int32)
    newest, best, back = np.full((3, items), -1, np.int32)
    ranks, kept, count = np.zeros(items, np.int8), np.zeros(items, np.float32), 0
    for row in range(len(sizes)):
        for k in range(starts[row], starts[row + 1]):
            item, kind = columns[k], kinds[k]
            if kind == RATING:
                rank = 3 if np.isnan(values[k]) else 5
            else:
                rank = 4 if kind >= LIKE else 3 if kind == PURCHASE else 1 + (kind == CART)
            if kind == RETURN:
                back[item], rank = k, 0
            if rank >= ranks[item]:
                ranks[item], best[item] = rank, k
            kept[item] += quantities[k] * ((kind == PURCHASE) - SLACK * (kind == RETURN))
            newest[item] = k
        for k in range(starts[row], starts[row + 1]):
            item = columns[k]
            if newest[item] == k:
                returned = back[item] >= 0 and kept[item] <= 0 and ranks[item] <= 3
                last[count], deciding[count] = k, back[item] if returned else best[item]
                ranks[item], kept[item], back[item] = 0, 0, -1
                count += 1
                sizes[row] += 1
    return sizes, last[:count], deciding[:count]
