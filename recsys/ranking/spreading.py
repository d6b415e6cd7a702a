"""Keeps the items of one group apart: `max_per_group`."""

import numpy as np

from recsys.compute.arrays import Ints
from recsys.compute.kernels import kernel
from recsys.ranking.alike_titles import Keys

WINDOW = 10  # places
# Besides a group's key, or 0 for none: what ends a row, and an entry that readers will not see.
PADDING, UNSEEN = -1, -2


def spread(keys: Keys, most: int, n: int) -> tuple[Ints, Ints]:
    """From rows × k keys, best first: the columns of each row's first n in their new order, and
    how many of those keep to `most` of a group in any WINDOW places.

    Each place goes to the best entry that may stand there, or else to the best of all.
    """
    order = np.tile(np.arange(min(n, keys.shape[1]), dtype=np.int32), (len(keys), 1))
    kept = np.empty(len(keys), np.int32)
    _spread(np.ascontiguousarray(keys), most or WINDOW, order, kept)
    return order, kept


@kernel
def _spread(keys: Keys, most: int, order: Ints, kept: Ints) -> None:
    waiting, recent = np.empty(keys.shape[1], np.int32), np.empty(WINDOW - 1, np.int64)
    for row in range(len(keys)):
        size = 0
        while size < keys.shape[1] and keys[row, size] != PADDING:
            waiting[size] = size
            size += 1
        recent[:], seen, kept[row] = 0, 0, min(size, order.shape[1])
        for place in range(min(size, order.shape[1])):
            at, full = place, 0  # the last group that was found to be full
            while at < size:
                key = keys[row, waiting[at]]
                if key <= 0:
                    break
                if key != full:
                    count = 0
                    for other in recent:
                        count += other == key
                    if count < most:
                        break
                at, full = at + 1, key
            if at == size:
                at, kept[row] = place, min(kept[row], place)
            order[row, place] = waiting[at]
            for k in range(at, place, -1):
                waiting[k] = waiting[k - 1]
            if keys[row, order[row, place]] != UNSEEN:
                recent[seen % len(recent)] = keys[row, order[row, place]]
                seen += 1
