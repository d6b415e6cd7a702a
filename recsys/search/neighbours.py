"""Nearest users by cosine: with torch on a GPU where there is one, else as any search of ours."""

import ctypes
from functools import cache

import numpy as np

from recsys.compute.arrays import Floats, Ints, starts_of
from recsys.compute.blocks import row_blocks
from recsys.search.dots import Dots
from recsys.search.shortlist import Excluded, Shortlist, best_of

CELLS_AT_ONCE = 1 << 28  # on the GPU


class Neighbours:
    """Exact search among a pool of unit vectors."""

    def __init__(self, pool: Floats) -> None:
        self._dots = Dots(pool)

    def nearest(self, vectors: Floats, own: Ints, k: int) -> Shortlist:
        """The k nearest with a cosine above 0, less each query's `own` place (−1 for none)."""
        if device := gpu():
            found = _by_torch(self._dots.vectors, vectors, own, k, device)
        else:
            starts = starts_of((own >= 0).astype(np.int32))
            themselves = starts, own[own >= 0], np.zeros(self._dots.width, bool)
            found = self._dots.best(vectors, Excluded(*themselves), k)
        found.scores.clip(max=1, out=found.scores)
        return found


@cache
def gpu() -> str | None:
    """Its name in torch. Importing torch takes most of a second, so the driver is sought first."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def _by_torch(pool: Floats, vectors: Floats, own: Ints, k: int, device: str) -> Shortlist:
    import torch

    found = Shortlist.empty(len(vectors), k)
    others = torch.tensor(np.pad(pool, ((0, 1), (0, 0))), device=device)  # a last place, for −1
    for block in row_blocks(len(vectors), max(1, CELLS_AT_ONCE // len(others))):
        cosines = torch.tensor(vectors[block], device=device) @ others.T
        cosines[torch.arange(len(cosines)), torch.tensor(own[block])] = 0
        values, places = cosines.topk(min(k, len(others)), sorted=False)
        # topk would leave ties in no fixed order.
        best = best_of(values.cpu().numpy(), places.int().cpu().numpy(), k, floor=0)
        found.items[block], found.scores[block] = best.items, best.scores
    return found
