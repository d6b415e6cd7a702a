"""Bounds on what one account, a burst of new accounts or one busy day can do to everyone's lists.

Each bound is relative to what is usual on the site. Days are UTC's, and day 0 is an unknown time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds
from recsys.compute.blocks import entry_blocks, map_blocks
from recsys.compute.kernels import kernel

DAY = 86_400
NEW_FOR = 3 * DAY  # an account is new for so long after its first rating
MOST_IN_A_DAY = 100  # ratings of one account that count in full
USUAL_DAYS = 28
PROVEN_VISITS, PROVEN_RATINGS = 3, 10  # an account with fewer of both may be a shill's
SURGE = 3  # times the mean of those days, up to which a day counts in full
QUIET_DAY, QUIET_ARRIVALS = 300, 2  # ratings and new accounts that any day may have besides
CRAWLER_FACTOR, CRAWLER_RATINGS = 4, 1000


def crawlers(sizes: Ints) -> Flags:
    """The accounts with far more ratings than the hundredth of accounts that has most."""
    usual = np.quantile(sizes[sizes > 0], 0.99, method="lower")
    return np.asarray(sizes > max(CRAWLER_FACTOR * usual, CRAWLER_RATINGS))


@dataclass(frozen=True)
class Crowds:
    """How much ratings count, up to 1. Past a bound, they share what it allows."""

    firsts: Seconds  # of each account
    cohorts: Doubles  # for each day: of the new accounts that arrived then
    days: Doubles  # for each day: of all its ratings

    @classmethod
    def of(cls, starts: Ints, times: Seconds) -> "Crowds":
        days, firsts = int(times.max(initial=0)) // DAY + 1, first_times(starts, times)
        cohorts = _shares(np.bincount(firsts // DAY, minlength=days), QUIET_ARRIVALS)
        totals = _weighed(starts, times, firsts, cohorts, np.ones(days), np.empty(0, np.float32))
        return cls(firsts, cohorts, _shares(totals, QUIET_DAY))

    def shares(self, owners: NDArray[Any], times: Seconds) -> Doubles:
        """For some entries, by the bounds on crowds alone."""
        firsts = self.firsts[owners]
        cohorts = np.where(times < firsts + NEW_FOR, self.cohorts[firsts // DAY], 1)
        return np.asarray(cohorts * self.days[times // DAY])

    def influence(self, starts: Ints, times: Seconds) -> Floats:
        """For each entry, by the bound on an account's day too."""
        weights = np.empty(len(times), np.float32)
        _weighed(starts, times, self.firsts, self.cohorts, self.days, weights)
        return weights


def pushed(starts: Ints, columns: Ints, times: Seconds, alike: Flags, since: int) -> Ints:
    """Of the `alike` entries after `since`, those by which unproven accounts push an item."""
    support, kinds = np.zeros(columns.max() + 1), np.zeros(2, np.int64)
    recent, by_new = _tally(starts, columns, times, alike, since, support, kinds)
    # Periods of USUAL_DAYS, counted back from the newest so that it is whole.
    days = 2000 - (times[recent].max(initial=0) - times[recent]) // (USUAL_DAYS * DAY)
    order = np.argsort(days.astype(np.uint16), kind="stable")
    return recent[order][
        _pushed(columns[recent][order], days[order], by_new[order], support, kinds)
    ]


def _shares(by_day: NDArray[Any], quiet: float) -> Doubles:
    """The share of each day's count that is within the usual. A site's first week sets that."""
    totals, days = np.concatenate([[0], np.cumsum(by_day)]), np.arange(len(by_day))
    opened = 1 + np.argmax(by_day[1:] > 0) if len(by_day) > 1 else 1
    span = np.clip(days - opened, 0, USUAL_DAYS)
    allowed = quiet + SURGE * (totals[days] - totals[days - span]) / np.maximum(span, 1)
    return np.where(span < 7, 1, np.minimum(1, allowed / np.maximum(by_day, 1)))


def _weighed(
    starts: Ints, times: Seconds, firsts: Seconds, cohorts: Doubles, days: Doubles, weights: Floats
) -> Doubles:
    def weigh(users: slice) -> Doubles:
        edges = starts[users.start : users.stop + 1]
        return _weigh(edges, times, firsts[users], cohorts, days, weights)

    return sum(map_blocks(weigh, entry_blocks(starts, 1 << 20)), np.zeros(len(days)))


@kernel
def first_times(starts: Ints, times: Seconds) -> Seconds:
    """Of each account's first rating; 0 if that has none, or there is no rating."""
    firsts = np.zeros(len(starts) - 1, np.uint32)
    for user in range(len(firsts)):
        if starts[user] < starts[user + 1]:
            firsts[user] = times[starts[user]]
    return firsts


@kernel
def _weigh(
    starts: Ints, times: Seconds, firsts: Seconds, cohorts: Doubles, days: Doubles, weights: Floats
) -> Doubles:
    """Fill `weights`, unless it is empty. Returns their sum for each day."""
    totals = np.zeros(len(days))
    for user in range(len(firsts)):
        first, end, cohort = starts[user], starts[user + 1], cohorts[firsts[user] // DAY]
        while first < end:
            day, stop = np.uint32(times[first] // np.uint32(DAY)), first + 1
            while stop < end and times[np.uint32(stop)] < (day + 1) * DAY:
                stop += 1
            weight = days[day] * (cohort if times[first] < firsts[user] + NEW_FOR else 1)
            if stop - first > MOST_IN_A_DAY:
                weight *= MOST_IN_A_DAY / (stop - first)
            for k in range(first, min(stop, len(weights))):
                weights[np.uint32(k)] = weight
            totals[day] += weight * (stop - first)
            first = stop
    return totals


@kernel
def _tally(
    starts: Ints, columns: Ints, times: Seconds, alike: Flags, since: int, support: Doubles,
    kinds: NDArray[Any],
) -> tuple[Ints, Flags]:  # fmt: skip
    """Count the alike entries up to `since`. Returns the later ones, and which are unproven."""
    recent, by_new, count = np.empty(len(times), np.int32), np.empty(len(times), np.bool_), 0
    for user in range(len(starts) - 1):
        visits, before, day = -1, 0, -1
        for k in range(starts[user], starts[user + 1]):
            if visits < PROVEN_VISITS and times[k] // DAY != day:
                visits, before, day = visits + 1, k - starts[user], times[k] // DAY
            new = times[k] < times[starts[user]] + NEW_FOR
            new |= visits < PROVEN_VISITS and before < PROVEN_RATINGS
            if times[k] <= since:
                support[columns[k]] += alike[k]
                kinds[int(new)] += alike[k]
            elif alike[k]:
                recent[count], by_new[count] = k, new
                count += 1
    return recent[:count], by_new[:count]


@kernel
def _pushed(
    items: Ints, days: Seconds, by_new: Flags, support: Doubles, kinds: NDArray[Any]
) -> Flags:
    """For likes, or dislikes, in the order of their periods. `support` has each item's earlier
    ones, and `kinds` the number of those by proven accounts and by others.

    In one period, unproven accounts may give an item `allowed`, which grows with what others gave
    it, and with their share of the site. Of n past that, allowed² / n count.
    """
    found, first = np.zeros(len(items), np.bool_), 0
    new, others, taken = np.zeros((3, len(support)))
    while first < len(items):
        stop = first
        while stop < len(items) and days[stop] == days[first]:
            (new if by_new[stop] else others)[items[stop]] += 1
            kinds[int(by_new[stop])] += 1
            stop += 1
        usual = 3 * max(1, kinds[1] / (kinds[0] + 1))
        for k in range(first, stop):
            if by_new[k]:
                item = items[k]
                allowed = usual * (1 + others[item] + support[item] / 10)
                taken[item] += 1
                found[k] = taken[item] * new[item] > allowed * allowed
        for k in range(first, stop):
            support[items[k]] += not found[k]
            new[items[k]] = others[items[k]] = taken[items[k]] = 0
        first = stop
    return found
