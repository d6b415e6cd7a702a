"""Pairs incoming events with the stored ones that they repeat.

An event is known by its user, item, kind, time and session, and its number among identical rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def sampled_owners(rows: pa.Table) -> dict[str, set[str]]:
    """The users of each session in the first rows."""
    sample = decoded(rows.select(["session_id", "user_id"])[:SAMPLED]).drop_null()
    return owners_of(zip(*sample.to_pydict().values(), strict=True))


def owners_of(pairs: Iterable[Sequence[Any]]) -> dict[str, set[str]]:
    """From pairs of a session and a user."""
    owners = defaultdict(set)
    for session, user in pairs:
        owners[str(session)].add(str(user))
    return owners


def clash(these: Mapping[str, set[str]], those: Mapping[str, set[str]]) -> str | None:
    """A session to name, if the two give most of the ids that they share to different users.

    Order 17 and visit 17 would be one session, and one person's rows would count for another.
    """
    shared = these.keys() & those.keys()
    clashes = [session for session in shared if these[session].isdisjoint(those[session])]
    return min(clashes) if len(clashes) >= max(FEW_SESSIONS, len(shared) / 2) else None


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
