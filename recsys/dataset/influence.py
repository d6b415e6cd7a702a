"""Bounds on what one account, a burst of new accounts or one busy day can do to everyone's lists.

Each bound is relative to what is usual on the site. Days are UTC's, and day 0 is an unknown time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds
from recsys.compute.kernels import kernel

DAY = 86_400
NEW_FOR = 3 * DAY  # an account is new for so long after its first rating
MOST_IN_A_DAY = 100  # ratings of one account that count in full
USUAL_DAYS = 28
SURGE = 3  # times the mean of those days, up to which a day counts in full
QUIET_DAY, QUIET_ARRIVALS = 300, 2  # ratings and new accounts that any day may have besides
CRAWLER_FACTOR, CRAWLER_RATINGS = 4, 1000


def crawlers(sizes: Ints) -> Flags:
    """The accounts with far more ratings than the hundredth of accounts that has most."""
    usual = np.quantile(sizes[sizes > 0], 0.99, method="lower")
    return np.asarray(sizes > max(CRAWLER_FACTOR * usual, CRAWLER_RATINGS))


def influence(starts: Ints, times: Seconds, of_accounts: bool = True) -> Floats:
    """For each entry, how much it counts, up to 1. Past a bound, ratings share what it allows.

    Without `of_accounts`, only the bounds on crowds apply.
    """
    days, most = int(times.max(initial=0)) // DAY + 1, MOST_IN_A_DAY if of_accounts else len(times)
    firsts = first_times(starts, times)
    cohorts = _shares(np.bincount(firsts // DAY, minlength=days), QUIET_ARRIVALS)
    weights, totals = np.empty(len(times), np.float32), np.zeros(days)
    _weigh(starts, times, firsts, cohorts, np.ones(days), MOST_IN_A_DAY, weights, totals)
    _weigh(starts, times, firsts, cohorts, _shares(totals, QUIET_DAY), most, weights, totals)
    return weights


def pushed(starts: Ints, columns: Ints, times: Seconds, liked: Flags, since: int) -> Flags:
    """The likes after `since` by which new accounts push an item that few others care for."""
    by_new = times < np.repeat(first_times(starts, times) + np.uint32(NEW_FOR), np.diff(starts))
    old = liked & (times <= since)
    recent = np.flatnonzero(liked & ~old)
    recent = recent[np.argsort((times[recent] // DAY).astype(np.uint16), kind="stable")]
    support = np.bincount(columns[old], minlength=columns.max() + 1).astype(np.float64)
    kinds = np.array([np.count_nonzero(old & ~by_new), np.count_nonzero(old & by_new)])
    found = np.zeros(len(columns), bool)
    found[recent] = _pushed(columns[recent], times[recent] // DAY, by_new[recent], support, kinds)
    return found


def _shares(by_day: NDArray[Any], quiet: float) -> Doubles:
    """The share of each day's count that is within the usual. A site's first week sets that."""
    totals, days = np.concatenate([[0], np.cumsum(by_day)]), np.arange(len(by_day))
    opened = 1 + np.argmax(by_day[1:] > 0) if len(by_day) > 1 else 1
    span = np.clip(days - opened, 0, USUAL_DAYS)
    allowed = quiet + SURGE * (totals[days] - totals[days - span]) / np.maximum(span, 1)
    return np.where(span < 7, 1, np.minimum(1, allowed / np.maximum(by_day, 1)))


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
    starts: Ints, times: Seconds, firsts: Seconds, cohorts: Doubles, days: Doubles, most: int,
    weights: Floats, totals: Doubles,
) -> None:  # fmt: skip
    for user in range(len(firsts)):
        first = starts[user]
        while first < starts[user + 1]:
            day, stop = times[first] // DAY, first + 1
            while stop < starts[user + 1] and times[stop] < (day + 1) * DAY:
                stop += 1
            weight = days[day] * min(1.0, most / (stop - first))
            if times[first] < firsts[user] + NEW_FOR:
                weight *= cohorts[firsts[user] // DAY]
            for k in range(first, stop):
                weights[k] = weight
            totals[day] += weight * (stop - first)
            first = stop


@kernel
def _pushed(
    items: Ints, days: Seconds, by_new: Flags, support: Doubles, kinds: NDArray[Any]
) -> Flags:
    """For likes in the order of their days. `support` has each item's earlier likes, and `kinds`
    the number of those by other accounts and by new ones.

    On one day, new accounts may give an item `allowed` likes, which grows with its other likes and
    with the share of new accounts on the site. Of n likes past that, allowed² / n count.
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
