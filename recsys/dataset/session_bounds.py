"""Bounds on what one person, or a crowd of strangers, can do to the links between items.

A stranger is a guest, or an account that was seen for a few days only. Past a bound, sessions
share what it allows.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.compute.arrays import Doubles, Flags, Floats, Ints, Seconds
from recsys.dataset.influence import DAY, NEW_FOR, SURGE

FEW_REPEATS, FEW_STRANGERS = 10, 3  # sessions that are always allowed
# The share of a usual day that anything may draw: an item, and one set of items.
HIT, COMMON_SET = 0.01, 0.002


def bounded(starts: Ints, people: Ints, columns: Ints, times: Seconds) -> Floats:
    """For each entry of the sessions, how much it counts. A pair counts the product of its two."""
    shares, days = _habits(people, columns), pd.factorize(times // DAY)[0]
    if days.max() >= 2:  # before that, nothing is usual
        seen = pd.Series(times).groupby(people)
        strange = (seen.max() - seen.min() < NEW_FOR).to_numpy()[people]
        shares *= np.repeat(_of_strangers(starts[:-1], strange, days, columns), np.diff(starts))
    return np.sqrt(shares).astype(np.float32)


def _habits(people: Ints, columns: Ints) -> Doubles:
    """One person may come back to an item twice as often as 19 in 20 do to their favourite."""
    pairs = pd.factorize(people.astype(np.int64) << 32 | columns)[0]
    repeats = np.bincount(pairs)[pairs]
    usual = np.quantile(pd.Series(repeats).groupby(people).max(), 0.95, method="lower")
    return np.asarray(np.minimum(1, max(FEW_REPEATS, 2 * usual) / repeats))


def _of_strangers(firsts: Ints, strange: Flags, days: NDArray[Any], columns: Ints) -> Doubles:
    """For each session, the least that its items and their set allow. Then the day is bounded."""
    by_item = np.minimum.reduceat(_within_usual(columns, days, strange, HIT), firsts)
    sets = pd.factorize(np.add.reduceat(pd.util.hash_array(columns), firsts))[0]
    strange, days = strange[firsts], days[firsts]
    alone = np.diff(firsts, append=len(columns)) == 1
    by_set = np.where(alone, 1, _within_usual(sets, days, strange, COMMON_SET))
    shares = np.minimum(by_item, by_set)
    by_day = np.bincount(days)
    allowed = FEW_STRANGERS + SURGE * np.median(by_day[by_day > 0])
    crowds = np.maximum(np.bincount(days, shares * strange), allowed)
    return np.where(strange, shares * allowed / crowds[days], 1)


def _within_usual(keys: NDArray[Any], days: NDArray[Any], strange: Flags, free: float) -> Doubles:
    """On one day, a key may have a few strangers, a `free` share of a usual day, and `SURGE`
    times the sum of its own usual day and its other visitors."""
    by_day, cells = np.bincount(days), pd.factorize(days << 32 | keys)[0]
    today, strangers = np.bincount(cells)[cells], np.bincount(cells, strange)[cells]
    share = (np.bincount(keys)[keys] - today) / np.maximum(len(keys) - by_day[days], 1)
    usual = np.median(by_day[by_day > 0])
    allowed = FEW_STRANGERS + free * usual + SURGE * (share * usual + today - strangers)
    return np.where(strange, allowed / np.maximum(strangers, allowed), 1)
