"""What a user's history says about which weights suit them. docs/models.md defines each trait."""

from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles, Floats
from recsys.compute.validation import check_array, demand
from recsys.dataset.clock import Clock
from recsys.dataset.influence import DAY
from recsys.dataset.interactions import Interactions

TRAITS = ("active", "follower", "fresh", "depth", "fresh-depth")
ACTIVE_AGE = 0.25  # at which `active` is halved, for a user with one visit
ONE_VISIT = 0.3  # of `active` that such a user lacks
NEW_AGE = 0.07  # after which an item is half as new as at its first rating
RECENT_RATINGS = 50
DEEP = 100  # ratings, at which `depth` is one half


@dataclass(frozen=True)
class Traits:
    moments: Doubles  # of the run's clock
    marks: Doubles
    debuts: Floats  # the age of each item's first rating

    tag = "traits/1"

    def check(self, items: int) -> None:
        check_array(self.moments, None, dtype=np.float64)
        check_array(self.marks, len(self.moments), dtype=np.float64)
        check_array(self.debuts, items)
        demand(all(0 <= a.min() <= a.max() <= 1 for a in (self.marks, self.debuts)), "a wrong age")

    @classmethod
    def of(cls, ratings: Interactions) -> "Traits":
        clock = ratings.clock
        return cls(clock.moments, clock.marks, clock.ages(ratings.log.debuts).astype(np.float32))

    def of_users(self, history: Interactions) -> Floats:
        """users × TRAITS, each from 0 to 1."""
        clock, recent = Clock(self.moments, self.marks), history.newest(RECENT_RATINGS)
        last = np.zeros(len(history.users))
        last[recent.sizes > 0] = recent.newest(1).times
        now = clock.time_at(1e-4)  # not the very newest time, which may be a slip
        fresh = 0.5 ** (np.maximum(now - last, 0) / DAY)

        new_day = np.diff(history.times // DAY, prepend=np.uint32(0)) != 0
        new_day[history.starts[:-1][history.sizes > 0]] = True
        visits = np.maximum(history.count_in_rows(new_day), 1)
        idle = clock.ages(last) / ACTIVE_AGE
        active = np.maximum(0.5 ** (idle**2 / visits) * (1 - ONE_VISIT / visits), fresh)

        waited = np.maximum(self.debuts[recent.columns] - clock.ages(recent.times), 0)
        owners = recent.per_entry(np.arange(len(last)))
        early = np.bincount(owners, 0.5 ** (waited / NEW_AGE), len(last)) / (recent.sizes + 2)
        depth = history.sizes / (history.sizes + DEEP)
        return np.stack([active, active * early, fresh, depth, fresh * depth], 1, dtype=np.float32)
