"""Sets ratings aside, and turns them into cases: a history, and the likes kept from it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints, Seconds, among_rows, ranges
from recsys.compute.kernels import kernel
from recsys.dataset.interactions import Interactions
from recsys.errors import BadData
from recsys.ranking.request import Exclusions

Split = Literal["time", "random"]
Hashes = NDArray[np.uint64]

SHARE = 1 / 8
MOST_HELD = 400_000
FRESH_HORIZON = 5  # a fresh list is judged on the user's next five ratings
TASTE_USERS, TASTE_SHARE = 6000, 0.1


@dataclass(frozen=True)
class Cases:
    history: Interactions  # a row for each case
    wanted: Interactions  # the same rows: the held-out likes
    owners: Ints  # each case's user, as a row of all ratings
    repeats: bool = False  # whether what a user has had may be listed, and wanted

    def __len__(self) -> int:
        return len(self.owners)

    def rows(self, which: slice | NDArray[np.integer]) -> "Cases":
        return Cases(
            self.history.rows(which), self.wanted.rows(which), self.owners[which], self.repeats
        )

    def hits(self, items: Ints) -> Flags:
        """Which of cases × k items were wanted."""
        return among_rows(items, self.wanted.starts, self.wanted.columns)


@dataclass(frozen=True)
class HoldOut:
    """`past` keeps the id maps of `ratings`, so a model of one can start a fit of the other."""

    ratings: Interactions
    past: Interactions
    later: Flags  # for each entry of `ratings`: held out as one of the newest
    scattered: Flags  # held out at random
    split: Split

    @property
    def moments(self) -> tuple[str, ...]:
        return ("nightly", "fresh", "taste") if self.split == "time" else ("random",)

    def users(self, moment: str, thirds: Collection[int] = (0, 1, 2)) -> Ints:
        """Those with a held-out rating, in random order. Each user stays in their third."""
        affected = np.flatnonzero(self.ratings.count_in_rows(self._held(moment))).astype(np.int32)
        hashes = self._hashes[affected]
        return affected[np.argsort(hashes)][np.isin(np.sort(hashes) % 3, list(thirds))]

    @cached_property
    def _hashes(self) -> Hashes:
        return _hashed(self.ratings.users)

    def cases(
        self, moment: str, users: Ints, most: int, draws: int = 1, repeats: bool = False
    ) -> Cases:
        """At most `most` cases of these users. Each can yield up to `draws` fresh ones.

        Only events can show a repeat, so ratings alone are judged without them.
        """
        if moment == "fresh":
            cases = self._fresh(users, most, draws)
        else:  # users whom the past knows, and all their held-out likes
            users = users[self.past.sizes[users] > 0][: 4 * most]
            whole = self.ratings.rows(users)
            entries = ranges(self.ratings.starts[users], whole.sizes)
            held = self._held(moment)[entries]
            cases = Cases(
                whole.keep(~(held | self.later[entries])), whole.keep(held & whole.liked), users
            )
        if self.ratings.kinds is not None:
            cases = of_pairs(cases, repeats)
        return cases.rows(np.flatnonzero(cases.wanted.sizes)[:most])

    def _held(self, moment: str) -> Flags:
        return self.later if moment in ("nightly", "fresh") else self.scattered

    def _fresh(self, users: Ints, most: int, draws: int) -> Cases:
        """Users interrupted at random after some of their held-out ratings."""
        users = users[: 2 * most]
        room = self.ratings.count_in_rows(self.later)[users] - 1
        draws = int(np.clip(most // max(len(users), 1), 1, draws))
        repeats = np.minimum(-(-room // FRESH_HORIZON), draws)
        users, room = np.repeat(users, repeats), np.repeat(room, repeats)
        first, stop = self.ratings.starts[users], self.ratings.starts[users + 1]
        draw = ranges(np.zeros_like(repeats), repeats).astype(np.uint64)
        luck = pd.util.hash_array(self._hashes[users] + draw) % room.astype(np.uint64)
        cut = stop - 1 - luck.astype(np.int32)
        if self.ratings.kinds is not None:  # nobody asks for a list between the lines of an order
            cut = _past_ties(self.ratings.times, cut, stop)
        end = np.minimum(cut + FRESH_HORIZON, stop)
        if self.ratings.kinds is not None:
            end = _past_ties(self.ratings.times, end, stop)
        following = self.ratings.spans(users, cut, end)
        return Cases(self.ratings.spans(users, first, cut), following.keep(following.liked), users)


def of_pairs(cases: Cases, repeats: bool) -> Cases:
    """Each wanted item once, and none that the history keeps out of the list."""
    wanted = cases.wanted.pairs
    barred = Exclusions.of(wanted.items, repeats=repeats).for_users(cases.history)
    keys = [
        np.repeat(np.arange(len(cases), dtype=np.int64) << 32, np.diff(rows.starts)) + rows.columns
        for rows in (wanted, barred)
    ]
    return Cases(cases.history, wanted.keep(~np.isin(keys[0], keys[1])), cases.owners, repeats)


@kernel
def _past_ties(times: Seconds, places: Ints, stops: Ints) -> Ints:
    """Each place, moved on while it would part entries of one time."""
    moved = places.copy()
    for k in range(len(moved)):
        while moved[k] < stops[k] and times[moved[k]] == times[moved[k] - 1]:
            moved[k] += 1
    return moved


def hold_out(ratings: Interactions, split: Split | None = None, share: float = SHARE) -> HoldOut:
    """Where there are times, the newest ratings and a few older ones; else a random share."""
    share = min(share, MOST_HELD / len(ratings))
    if split == "time" and not ratings.timed:
        raise BadData(
            "A split by time needs over half of the ratings to have times that differ, from 1971"
            " to tomorrow. Use --split random."
        )
    if split != "random" and ratings.timed:
        held = _by_time(ratings, ratings.clock.time_at(share))
        if split == "time" or (held.past.timed and held.later.any()):
            return held
    scattered = _chances(ratings, ratings.kinds is None) < share
    return HoldOut(ratings, ratings.keep(~scattered), np.zeros_like(scattered), scattered, "random")


def _by_time(ratings: Interactions, cut: int) -> HoldOut:
    later = ratings.times > cut
    users = np.flatnonzero(ratings.sizes >= 5)
    users = users[np.argsort(_hashed(ratings.users[users]))[:TASTE_USERS]]
    entries, scattered = ranges(ratings.starts[users], ratings.sizes[users]), np.zeros_like(later)
    scattered[entries] = (_chances(ratings.rows(users), True) < TASTE_SHARE) & ~later[entries]
    # A crowd is held out only as far as it counts, or it would decide every weight and metric.
    held = np.flatnonzero(later | scattered)
    crowd = ratings.crowds.shares(
        np.searchsorted(ratings.starts, held, "right") - 1, ratings.times[held]
    )
    surplus = held[np.random.default_rng(0).random(len(held)) >= crowd]
    if len(surplus) > len(held) / 100:
        ratings = ratings.without(surplus)
        later, scattered = np.delete(later, surplus), np.delete(scattered, surplus)
    past = ratings.keep(~(later | scattered))
    if past.guests is not None:
        past = replace(past, guests=past.guests.keep(past.guests.times <= cut))
    return HoldOut(ratings, past, later, scattered, "time")


def _hashed(ids: pd.Index) -> Hashes:
    """Chance comes from ids, so that a few more ratings do not draw another hold-out."""
    hashes: Hashes = pd.util.hash_array(ids.to_numpy(), categorize=False)
    return hashes


def _chances(ratings: Interactions, by_pair: bool) -> Floats:
    """For each entry, a number from 0 to 1. `by_pair`, a pair's events all get the same: the view
    before a purchase would give it away."""
    entries = ratings.starts, ratings.columns, by_pair
    return _mixed(*entries, _hashed(ratings.users), _hashed(ratings.items))


@kernel
def _mixed(starts: Ints, columns: Ints, by_pair: bool, users: Hashes, items: Hashes) -> Floats:
    chances, odd = np.empty(len(columns), np.float32), np.uint64(0x9E3779B97F4A7C15)
    for user in range(len(users)):
        for k in range(starts[user], starts[user + 1]):
            bits = (
                users[user] * odd
                + items[columns[k]]
                + np.uint64(0 if by_pair else k - starts[user])
            ) * odd
            chances[k] = ((bits ^ bits >> np.uint64(32)) * odd >> np.uint64(40)) / 2**24
    return chances
