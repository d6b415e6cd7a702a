"""Pairs incoming events with the stored ones that they repeat.

An event is known by its user, item, kind, time and session, and its number among identical rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.dataset.coded import Coded, decoded

IDENTITY = ("user_id", "item_id", "kind", "happened_at", "session_id")
AMOUNTS = ("quantity", "value")
SAMPLED = 50_000  # rows whose sessions are compared
FEW_SESSIONS = 10  # so many may have had several users, as at a shared computer
Places = NDArray[np.intp]
Digests = NDArray[np.uint64]


def twins(given: pa.Table, stored: pa.Table) -> tuple[Places, Places]:
    """The place of each given row's stored twin, or -1; and the rows whose twin has other amounts.

    Among identical rows, those whose amounts agree pair first, and then the earliest.
    """
    found = np.full(len(given), -1)
    if not len(given) or not len(stored):
        return found, found[:0]
    blank = np.zeros(len(given), np.uint64), np.zeros(len(stored), np.uint64)
    known = _digests(given, stored, IDENTITY, blank)
    found = _paired(
        *_digests(given, stored, [n for n in AMOUNTS if n in given.schema.names], known)
    )
    rest, free = np.flatnonzero(found < 0), unpaired(found, len(stored))
    later = _paired(known[0][rest], known[1][free])
    changed = rest[later >= 0]
    found[changed] = free[later[later >= 0]]
    return found, changed


def unpaired(found: Places, stored: int) -> Places:
    """The places of the stored rows that are no given row's twin."""
    free = np.ones(stored, bool)
    free[found[found >= 0]] = False
    return np.flatnonzero(free)


@dataclass
class Session:
    users: set[str] = field(default_factory=set)
    days: set[int] = field(default_factory=set)


def sampled_sessions(rows: pa.Table) -> dict[str, Session]:
    """Those of the first rows."""
    sample = decoded(rows.select(["session_id", "user_id", "happened_at"])[:SAMPLED])
    return sessions_of(zip(*sample.to_pydict().values(), strict=True))


def sessions_of(rows: Iterable[Sequence[Any]]) -> dict[str, Session]:
    """From rows of a session, a user and a time."""
    sessions: dict[str, Session] = defaultdict(Session)
    for session, user, time in rows:
        if session is not None:
            sessions[str(session)].users.update([] if user is None else [str(user)])
            sessions[str(session)].days.update([time.toordinal()] if time else [])
    return sessions


def clash(these: Mapping[str, Session], those: Mapping[str, Session]) -> str | None:
    """A session to name, if the two use most of the ids that they share for different people.

    Order 17 and visit 17 would be one session, and one person's rows would count for another.
    Where one side has only guests, the sign is a plain number on days that are far apart.
    """
    shared = [(name, these[name], those[name]) for name in these.keys() & those.keys()]
    owned = [(name, a, b) for name, a, b in shared if a.users or b.users]
    both = [(name, a, b) for name, a, b in owned if a.users and b.users]
    strangers = [name for name, a, b in both if a.users.isdisjoint(b.users)]
    if len(strangers) >= max(FEW_SESSIONS, len(both) / 2):
        return min(strangers)
    apart = [
        name
        for name, a, b in owned
        if name.isdigit() and a.users.isdisjoint(b.users) and _far_apart(a.days, b.days)
    ]
    return min(apart) if len(apart) >= max(FEW_SESSIONS, 0.8 * len(owned)) else None


def _far_apart(these: set[int], those: set[int]) -> bool:
    return bool(these and those) and max(min(these) - max(those), min(those) - max(these)) > 1


def mixed(bits: Digests) -> Digests:
    """The finaliser of SplitMix64: each bit of the input reaches each bit of the result."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31), np.uint64)


def _digests(
    given: pa.Table, stored: pa.Table, names: Sequence[str], start: tuple[Digests, Digests]
) -> tuple[Digests, Digests]:
    ours, theirs = start
    for name in names:
        numbers = _as_numbers(given[name], stored[name], name)
        ours, theirs = mixed(ours + numbers[0]), mixed(theirs + numbers[1])
    return ours, theirs


def _as_numbers(given: pa.ChunkedArray, stored: pa.ChunkedArray, name: str) -> list[Digests]:
    """Numbers that are equal where the values are."""
    columns = [given, stored]
    if name.endswith("_id"):
        ours, theirs = map(Coded.of, columns)
        shared = pc.index_in(theirs.distinct, ours.distinct.cast(theirs.distinct.type))
        columns = [ours.places, pc.take(shared.fill_null(-1), theirs.places)]
    if name in AMOUNTS:
        return [c.cast(pa.float64()).fill_null(-1).to_numpy().view(np.uint64) for c in columns]
    return [c.cast(pa.int64()).fill_null(-(2**63)).to_numpy().view(np.uint64) for c in columns]


def _paired(given: Digests, stored: Digests) -> Places:
    """The nth given row of a digest pairs with the nth stored one."""
    found = np.full(len(given), -1)
    if not len(stored):
        return found
    ours, theirs = np.argsort(given, kind="stable"), np.argsort(stored, kind="stable")
    given, stored = given[ours], stored[theirs]
    at = np.searchsorted(stored, given) + np.arange(len(given)) - np.searchsorted(given, given)
    met = (at < len(stored)) & (stored.take(at, mode="clip") == given)
    found[ours[met]] = theirs[at[met]]
    return found
