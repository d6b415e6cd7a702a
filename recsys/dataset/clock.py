"""Age, measured as the share of all ratings that came later.

One half-life then suits a busy site and a quiet one, and no stray date can shift it.
"""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Seconds
from recsys.dataset.interactions import Interactions

# Marks are closest among the newest ratings, where half-lives are short.
MARKS = np.concatenate([np.geomspace(1, 1e-4, 400), [0]])


@dataclass(frozen=True)
class Clock:
    moments: Doubles  # rising
    marks: Doubles  # the age at each

    @classmethod
    def of(cls, ratings: Interactions) -> "Clock":
        sample = ratings.times[:: len(ratings) // 200_000 + 1]
        known = np.sort(sample[sample > 0])
        moments = np.unique(known[((1 - MARKS) * (len(known) - 1)).astype(int)])
        later = len(known) - np.searchsorted(known, moments, "right")
        return cls(moments.astype(np.float64), later / len(known))

    def ages(self, times: Seconds | Doubles) -> Doubles:
        """An unknown time counts as the oldest."""
        ages: Doubles = np.interp(times, self.moments, self.marks, left=1)
        return ages

    def time_at(self, age: float) -> int:
        return int(np.interp(-age, -self.marks, self.moments))
