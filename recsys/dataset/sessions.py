"""The newest orders and visits of users and guests, as rows of distinct items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints, Seconds, ranges, starts_of
from recsys.dataset import influence
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import CART, LIKE, PURCHASE, VIEW
from recsys.dataset.session_bounds import bounded

MOST_EVENTS = 1_200_000
MOST_PAIRS = 40_000_000  # of items that share a session
MOST_ITEMS = 250  # of one session, the last
PAUSE = 3600  # seconds that end a session without an id


@dataclass(frozen=True, eq=False)
class Sessions:
    """Session `s` is entries `starts[s]:starts[s + 1]`. Both are oldest first."""

    width: int  # the number of items
    starts: Ints
    columns: Ints
    times: Seconds  # when the session first met the item
    chosen: Flags  # for each entry, whether it was more than a view
    weights: Floats  # for each entry, how much it counts, up to 1
    people: Ints  # for each session, its user or guest

    def __len__(self) -> int:
        return len(self.people)

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def rows(self) -> Ints:
        """For each entry, its session."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def ages(self) -> Floats:
        """For each entry, the share of all entries that are newer, each as much as it counts."""
        passed = np.cumsum(self.weights, dtype=np.float64)
        return np.asarray(1 - passed / passed[-1], np.float32)

    @cached_property
    def reach(self) -> Ints:
        """For each item, the number of people who met it."""
        met = self.by_person(np.ones(len(self.columns), np.float32))
        return np.bincount(met.indices, minlength=self.width).astype(np.int32)

    def trend(self, half_life: float, per_entry: NDArray[Any] | float = 1) -> Floats:
        """For each item, its entries, halved for every `half_life` of age."""
        return self.per_item(self.weights * per_entry * np.exp2(-self.ages / half_life))

    def per_item(self, per_entry: NDArray[Any]) -> Floats:
        return np.bincount(self.columns, per_entry, self.width).astype(np.float32)

    def matrix(self, per_entry: NDArray[Any]) -> sp.csr_array:
        """sessions × items."""
        parts = per_entry.astype(np.float32), self.columns.copy(), self.starts.copy()
        return sp.csr_array(parts, (len(self), self.width))

    def by_person(self, per_entry: Floats) -> sp.csr_array:
        """people × items, summed over their sessions."""
        cells = per_entry, (self.people[self.rows], self.columns)
        return sp.csr_array(cells, (self.people.max() + 1, self.width))

    def take(self, which: NDArray[np.integer]) -> "Sessions":
        sizes = self.sizes[which]
        at = ranges(self.starts[which], sizes)
        entries = self.columns[at], self.times[at], self.chosen[at], self.weights[at]
        return Sessions(self.width, starts_of(sizes), *entries, self.people[which])


def gather(ratings: Interactions) -> Sessions | None:
    """None where there is none. Ratings, returns and dislikes are no part of a session."""
    people, ids, columns, times, kinds = _newest_events(ratings)
    if not len(people):
        return None
    sessions, width = _sessions_of(people, ids, times), len(ratings.items)
    pairs, _ = pd.factorize(sessions * width + columns)
    chosen = np.bincount(pairs, kinds != VIEW) > 0
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(pairs), prepend=-1))
    firsts = firsts[np.argsort(sessions[firsts], kind="stable")]

    stops = starts_of(np.bincount(sessions[firsts]))[1:]
    sizes = np.minimum(np.diff(stops, prepend=0), MOST_ITEMS)
    order = np.argsort(times[firsts[stops - 1]], kind="stable")
    order = order[np.cumsum(sizes[order][::-1] ** 2)[::-1] <= MOST_PAIRS]
    at = firsts[ranges((stops - sizes)[order], sizes[order])]
    starts, owners = starts_of(sizes[order]), pd.factorize(people[at])[0].astype(np.int32)
    weights = bounded(starts, owners, columns[at], times[at])
    entries = columns[at], times[at], chosen[pairs[at]], weights
    return Sessions(width, starts, *entries, owners[starts[:-1]])


def _newest_events(ratings: Interactions) -> list[NDArray[Any]]:
    """Their people, session ids, items, times and kinds, person by person. None is a crawler's."""
    logs: list[Any] = [ratings.log] if ratings.guests is None else [ratings.log, ratings.guests]
    wanted = [np.isin(log.kinds, (VIEW, CART, PURCHASE, LIKE)) for log in logs]
    if len(ratings) and (crawlers := influence.crawlers(ratings.pairs.sizes)).any():
        wanted[0] &= ratings.log.per_entry(~crawlers)
    step = sum(map(np.count_nonzero, wanted)) // 100_000 + 1
    sample = np.concatenate(
        [log.times[::step][w[::step]] for log, w in zip(logs, wanted, strict=True)]
    )
    most = MOST_EVENTS // step
    since = np.sort(sample)[-most] if len(sample) > most else 0
    parts, before = [], 0
    for log, marks in zip(logs, wanted, strict=True):
        at = np.flatnonzero(marks & (log.times >= since))[-2 * MOST_EVENTS :]  # times may all tie
        people = np.searchsorted(log.starts, at, "right") + before
        parts.append(
            [people, *(part[at] for part in (log.sessions, log.columns, log.times, log.kinds))]
        )
        before += len(log.users)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _sessions_of(people: NDArray[Any], ids: NDArray[Any], times: Seconds) -> NDArray[np.int64]:
    """A number for each event's session. Those without an id are cut where their person paused."""
    codes, named = pd.factorize(ids)
    paused = np.diff(times.astype(np.int64), prepend=0) > PAUSE
    codes = np.where(ids == 0, len(named) + np.cumsum(paused), codes)
    sessions: NDArray[np.int64] = pd.factorize(people << 32 | codes)[0]
    return sessions
