"""Age, measured as the share of all ratings that came later, each as much as it counts.

One half-life then suits a busy site and a quiet one, and no stray date can shift it.
"""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Floats, Seconds

# Marks are closest among the newest ratings, where half-lives are short.
MARKS = np.concatenate([np.geomspace(1, 1e-4, 400), [0]])


@dataclass(frozen=True)
class Clock:
    moments: Doubles  # rising
    marks: Doubles  # the age at each

    @classmethod
    def of(cls, times: Seconds, weights: Floats) -> "Clock":
        sample = np.arange(0, len(times), len(times) // 200_000 + 1)
        sample = sample[times[sample] > 0]
        sample = sample[np.argsort(times[sample])]
        known, passed = times[sample], np.cumsum(weights[sample], dtype=np.float64)
        passed /= passed[-1]
        moments = np.unique(known[np.searchsorted(passed, 1 - MARKS)])
        return cls(
            moments.astype(np.float64), 1 - passed[np.searchsorted(known, moments, "right") - 1]
        )

    def ages(self, times: Seconds | Doubles) -> Doubles:
        """An unknown time counts as the oldest."""
        ages: Doubles = np.interp(times, self.moments, self.marks, left=1)
        return ages

    def time_at(self, age: float) -> int:
        return int(np.interp(-age, -self.marks, self.moments))
