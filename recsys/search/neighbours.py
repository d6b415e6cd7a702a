"""Nearest users by cosine, with torch: on a GPU where there is one, else on the CPU."""

import numpy as np
import torch

from recsys.arrays import Floats, Ints
from recsys.blocks import row_blocks, thread_count
from recsys.search.shortlist import NO_ITEM, Shortlist

GROUP = 16
CELLS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 28}


class Neighbours:
    """Exact search among a pool of unit vectors, a block of queries at a time."""

    def __init__(self, pool: Floats) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        padded = np.pad(pool, ((0, GROUP - len(pool) % GROUP), (0, 0)))  # zeros match nobody
        self.pool = torch.from_numpy(padded).to(self.device)

    def nearest(self, vectors: Floats, own: Ints, k: int) -> Shortlist:
        """The k nearest with a cosine above 0, less each query's `own` place (−1 for none)."""
        torch.set_num_threads(thread_count())
        found = Shortlist.empty(len(vectors), k)
        rows = max(1, CELLS_AT_ONCE[self.device] // len(self.pool))
        for block in row_blocks(len(vectors), rows):
            cosines = torch.tensor(vectors[block], device=self.device) @ self.pool.T
            cosines[torch.arange(len(cosines)), torch.tensor(own[block])] = 0  # −1 is padding
            scores, places = (part.cpu().numpy() for part in _largest(cosines, k))
            order = np.lexsort((places, -scores))  # topk leaves ties in no fixed order
            found.scores[block, : order.shape[1]] = np.take_along_axis(scores, order, 1).clip(0, 1)
            found.items[block, : order.shape[1]] = np.take_along_axis(places, order, 1)
        found.items[found.scores == 0] = NO_ITEM
        return found


def _largest(cosines: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`topk` of each row. The k largest lie in the k groups with the largest maxima, and taking
    maxima is far cheaper than selecting."""
    rows, groups = len(cosines), cosines.shape[1] // GROUP
    grouped = cosines.view(rows, GROUP, groups)
    best_groups = grouped.amax(1).topk(min(k, groups), sorted=False).indices
    count = best_groups.shape[1]
    finalists = grouped.gather(2, best_groups[:, None, :].expand(rows, GROUP, count)).flatten(1)
    scores, among = finalists.topk(min(k, finalists.shape[1]), sorted=False)
    return scores, among // count * groups + best_groups.gather(1, among % count)
