"""Nearest users by cosine, with torch: on a GPU where there is one, else on the CPU."""

import numpy as np
import torch

from recsys.compute.arrays import Floats, Ints
from recsys.compute.blocks import row_blocks, thread_count
from recsys.search.shortlist import Shortlist, best_of

GROUP = 16
CELLS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 28}


class Neighbours:
    """Exact search among a pool of unit vectors, a block of queries at a time."""

    def __init__(self, pool: Floats) -> None:
        torch.set_num_threads(thread_count())
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        padded = np.pad(pool, ((0, GROUP - len(pool) % GROUP), (0, 0)))  # zeros match nobody
        self.size, self.pool = len(padded), torch.from_numpy(padded).to(self.device)
        if self.device == "cpu" and torch.backends.mkldnn.is_available():
            self.pool = self.pool.to_mkldnn()  # oneDNN uses AVX-512 also where MKL will not

    def nearest(self, vectors: Floats, own: Ints, k: int) -> Shortlist:
        """The k nearest with a cosine above 0, less each query's `own` place (−1 for none)."""
        torch.set_num_threads(thread_count())
        found = Shortlist.empty(len(vectors), k)
        rows = max(1, CELLS_AT_ONCE[self.device] // self.size)
        for block in row_blocks(len(vectors), rows):
            queries = torch.tensor(vectors[block], device=self.device)
            queries = queries.to_mkldnn() if self.pool.is_mkldnn else queries
            cosines = torch.nn.functional.linear(queries, self.pool).to_dense()
            cosines[torch.arange(len(cosines)), torch.tensor(own[block])] = 0  # −1 is padding
            finalists, places = _finalists(cosines, k)
            best = best_of(finalists, places, k, floor=0)  # topk would leave ties in no fixed order
            found.items[block], found.scores[block] = best.items, best.scores.clip(max=1)
        return found


def _finalists(cosines: torch.Tensor, k: int) -> tuple[Floats, Ints]:
    """Values and places among which are each row's k largest. Those lie in the k groups with the
    largest maxima, and taking maxima is far cheaper than selecting."""
    rows, groups = len(cosines), cosines.shape[1] // GROUP
    grouped = cosines.view(rows, GROUP, groups)
    best = grouped.amax(1).topk(min(k, groups), sorted=False).indices[:, None, :]
    values = grouped.gather(2, best.expand(rows, GROUP, -1))
    places = (
        best.int() + groups * torch.arange(GROUP, dtype=torch.int32, device=best.device)[:, None]
    )
    return values.flatten(1).cpu().numpy(), places.flatten(1).cpu().numpy()
