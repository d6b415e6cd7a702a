"""The company that each item keeps: what stands near it in users' histories."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.compute.kernels import kernel
from recsys.dataset.interactions import Interactions

MOST_ENTRIES = 600_000
FAME = 0.3  # an entry counts by its item's count to the power of minus this
NEAR, FAR = 0.6, 0.95  # what is left of an entry, in each of two sums, after one more step


@dataclass(frozen=True)
class Company:
    starts: Ints
    rows: Ints  # for each entry, its item's place in `items`
    weights: Floats
    items: Ints  # those that have any company, the commonest first
    near: float

    @classmethod
    def of(cls, ratings: Interactions, most_items: int) -> "Company":
        """Of large data, a sample that thins out the common items first."""
        counts = ratings.rating_counts
        cap = _cap(counts, MOST_ENTRIES)
        chances = np.minimum(cap / counts.clip(1), 1).astype(np.float32)
        chances[np.argsort(-counts, kind="stable")[most_items:]] = 0
        sample = ratings.keep(_drawn(ratings.columns, chances))
        sample = sample.keep(sample.warm)
        sample = sample.rows(np.flatnonzero(sample.sizes > 1))
        kept = sample.rating_counts
        items = np.argsort(-kept, kind="stable")[: np.count_nonzero(kept)].astype(np.int32)
        places = np.zeros(len(counts), np.int32)
        places[items] = np.arange(len(items))
        weights = ((kept + 1.0) ** -FAME).astype(np.float32)[sample.columns]
        return cls(
            sample.starts, places[sample.columns], weights, items, NEAR if ratings.timed else FAR
        )

    def sums(self, vectors: Floats) -> Floats:
        """For each of `items`, the weighted sum of the `vectors` of its company."""
        fading = np.float32(self.near), np.float32(FAR)
        return _sums(self.starts, self.rows, self.weights, np.ascontiguousarray(vectors), *fading)


def _cap(counts: Ints, total: int) -> float:
    """The count at which to cut off each item's, for the sum to be `total`."""
    rising = np.sort(counts).astype(np.int64)
    sums = np.cumsum(rising) + rising * np.arange(len(rising))[::-1]
    return float(np.interp(total, np.append(0, sums), np.append(0, rising)))


@kernel
def _drawn(columns: Ints, chances: Floats) -> np.ndarray:
    drawn = np.empty(len(columns), np.bool_)
    for k in range(len(columns)):
        spread = np.uint32(np.uint32(k) * np.uint32(0x9E3779B9)) >> np.uint32(8)
        drawn[k] = np.float32(spread) < chances[np.uint32(columns[k])] * np.float32(1 << 24)
    return drawn


@kernel
def _sums(
    starts: Ints, rows: Ints, weights: Floats, vectors: Floats, near: np.float32, far: np.float32
) -> Floats:
    """Each history is walked forward and backward, carrying two fading sums."""
    sums, width = np.zeros_like(vectors), vectors.shape[1]
    close, wide = np.empty(width, np.float32), np.empty(width, np.float32)
    for user in range(len(starts) - 1):
        first, last = starts[user], starts[user + 1] - 1
        for backward in (False, True):
            close[:], wide[:] = 0, 0
            for step in range(last - first + 1):
                k = last - step if backward else first + step
                row, weight = np.uint32(rows[k]), weights[k]
                for f in range(width):
                    sums[row, f] += weight * (close[f] + wide[f])
                    own = weight * vectors[row, f]
                    close[f], wide[f] = near * close[f] + own, far * wide[f] + own
    return sums
