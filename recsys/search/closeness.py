"""Finds the like that is specifically close to an item, and not merely popular with its fans."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats, Ints, aligned, unit
from recsys.compute.kernels import kernel
from recsys.compute.simd import RUN
from recsys.search.dots import ROWS_AT_ONCE
from recsys.search.products import lay_out, multiply

CLOSE = 0.38  # the least closeness of a like that explains an item
DOUBT = 3  # likes; with few more, an item's direction is chance
FAME = 0.4  # what the most liked item loses, since it is near to everything


class Closeness:
    """Cosines of partly whitened vectors, in which the broad tastes that all well-known items share
    count for less than they do in a score."""

    def __init__(self, vectors: Floats, likes: Floats) -> None:
        trust = likes / (likes + DOUBT)
        weighted = vectors * trust[:, None]
        spread, axes = np.linalg.eigh((weighted.T @ weighted).astype(np.float64))
        whitening = axes / (np.abs(spread) + 1e-3 * spread.max() + 1e-30) ** 0.25
        whitening[:, -1] *= 0.3  # the strongest axis is mostly fame
        self._items = aligned(unit(vectors @ whitening.astype(np.float32)))
        fame = likes / max(likes.max(), 1)
        self._likes = aligned(self._items * (trust * (1 - FAME * fame))[:, None])

    def closest(self, likes: sp.csr_array, items: Ints) -> Ints:
        """For users × k `items`, the closest other like; −1 if none is close, or the item is −1."""
        return closest(likes, self._likes, self._items, items, CLOSE)


def closest(likes: sp.csr_array, left: Floats, vectors: Floats, items: Ints, least: float) -> Ints:
    """The like whose row of `left` has the largest product with the item's, if over `least`."""
    return _closest(likes.indptr, likes.indices, left, vectors, items, np.float32(least))


@kernel
def _closest(
    starts: Ints, likes: Ints, left: Floats, vectors: Floats, items: Ints, least: np.float32
) -> Ints:
    found, width = np.full(items.shape, -1, np.int32), (items.shape[1] + RUN - 1) // RUN * RUN
    room = np.zeros((width // RUN, vectors.shape[1], RUN), np.float32)
    parts = np.empty((ROWS_AT_ONCE, width), np.float32)
    for user in range(len(items)):
        wanted = np.flatnonzero(items[user] >= 0)
        if len(wanted) == 0:
            continue
        targets = room[: (len(wanted) + RUN - 1) // RUN]
        listed = np.full(width, -1, np.int32)
        listed[: len(wanted)] = items[user][wanted]
        lay_out(vectors, listed[: len(wanted)], targets)
        most, which = np.full(width, least, np.float32), np.full(width, -1, np.int32)
        for first in range(starts[user], starts[user + 1], ROWS_AT_ONCE):
            own = likes[first : min(first + ROWS_AT_ONCE, starts[user + 1])]
            multiply(left, own, targets, parts)
            for j in range(len(own)):
                like = own[j]
                for k in range(len(targets) * RUN):
                    part = parts[j, k] if listed[k] != like else np.float32(0)
                    which[k] = like if part > most[k] else which[k]
                    most[k] = part if part > most[k] else most[k]
        for k in range(len(wanted)):
            found[user, wanted[k]] = which[k]
    return found
