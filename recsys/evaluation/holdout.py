"""Sets ratings aside, and turns them into cases: a history, and the likes that followed it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Ints, among_rows, ranges
from recsys.dataset.clock import Clock
from recsys.dataset.interactions import Interactions
from recsys.errors import BadData

Split = Literal["time", "random"]

SHARE = 1 / 8
MOST_HELD = 400_000
FRESH_HORIZON = 5  # a fresh list is judged on the user's next five ratings


@dataclass(frozen=True)
class Cases:
    history: Interactions  # a row for each case
    wanted: Interactions  # the same rows: the held-out likes
    owners: Ints  # each case's user, as a row of all ratings

    def __len__(self) -> int:
        return len(self.owners)

    def rows(self, which: slice | NDArray[np.integer]) -> "Cases":
        return Cases(self.history.rows(which), self.wanted.rows(which), self.owners[which])

    def hits(self, items: Ints) -> Flags:
        """Which of cases × k items were wanted."""
        return among_rows(items, self.wanted.starts, self.wanted.columns)


@dataclass(frozen=True)
class HoldOut:
    """`past` keeps the id maps of `ratings`, so a model of one can start a fit of the other."""

    ratings: Interactions
    past: Interactions
    held: Flags  # for each entry of `ratings`
    split: Split

    @property
    def moments(self) -> tuple[str, ...]:
        return ("nightly", "fresh") if self.split == "time" else ("random",)

    def users(self) -> Ints:
        """Those with a held-out rating, in random order."""
        affected = np.flatnonzero(self.ratings.sizes > self.past.sizes).astype(np.int32)
        return np.random.default_rng(1).permutation(affected)

    def cases(self, moment: str, users: Ints, most: int, draws: int = 1) -> Cases:
        """At most `most` cases of these users. Each can yield up to `draws` fresh ones."""
        cases = self._fresh(users, most, draws) if moment == "fresh" else self._later(users, most)
        return cases.rows(np.flatnonzero(cases.wanted.sizes)[:most])

    def _later(self, users: Ints, most: int) -> Cases:
        """Users whom the past knows, and all their held-out likes."""
        users = users[self.past.sizes[users] > 0][: 4 * most]
        whole = self.ratings.rows(users)
        held = self.held[ranges(self.ratings.starts[users], whole.sizes)]
        return Cases(whole.keep(~held), whole.keep(held & whole.liked), users)

    def _fresh(self, users: Ints, most: int, draws: int) -> Cases:
        """Users interrupted at random after some of their held-out ratings."""
        users = users[: 2 * most]
        room = (self.ratings.sizes - self.past.sizes)[users] - 1
        draws = int(np.clip(most // max(len(users), 1), 1, draws))
        repeats = np.minimum(-(-room // FRESH_HORIZON), draws)
        users, room = np.repeat(users, repeats), np.repeat(room, repeats)
        first, stop = self.ratings.starts[users], self.ratings.starts[users + 1]
        cut = stop - np.random.default_rng(2).integers(1, room + 1).astype(np.int32)
        following = self.ratings.spans(users, cut, np.minimum(cut + FRESH_HORIZON, stop))
        return Cases(self.ratings.spans(users, first, cut), following.keep(following.liked), users)


def hold_out(ratings: Interactions, split: Split | None = None, share: float = SHARE) -> HoldOut:
    """The newest ratings where there are times, else a random share. On large data, fewer."""
    share = min(share, MOST_HELD / len(ratings))
    if split == "time" and not ratings.timed:
        raise BadData(
            "A split by time needs over half of the ratings to have times that differ, from 1971"
            " to tomorrow. Use --split random."
        )
    if split != "random" and ratings.timed:
        held = ratings.times > Clock.of(ratings).time_at(share)
        past = ratings.keep(~held)
        if split == "time" or (past.timed and held.any()):
            return HoldOut(ratings, past, held, "time")
    held = np.random.default_rng(len(ratings)).random(len(ratings), np.float32) < share
    return HoldOut(ratings, ratings.keep(~held), held, "random")
