"""Finds what differs between a source's ratings and those that the mirror brought earlier.

Each rating brought has a fingerprint of 64 bits: the item's code, then a hash of the rating and its
time. A row of the table `mirror_ledger` holds fingerprints of one user. Rows are appended, not
changed, so a mirror writes little: a fingerprint that is recorded a second time cancels the first.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.compute.blocks import map_blocks, row_blocks
from recsys.data.event_matching import mixed

Numbers: TypeAlias = NDArray[np.integer]
Entries: TypeAlias = NDArray[np.uint64]

MOST_ROWS = 32  # of one user, before they are rewritten as one
USERS_AT_ONCE = 2048
ROWS_AT_ONCE = 1 << 16
_ENTRY = np.dtype("<u8")


@dataclass(frozen=True)
class Fingerprints:
    """Some fingerprints, each with the number of its user."""

    users: Numbers
    entries: Entries

    @classmethod
    def joined(cls, *parts: "Fingerprints") -> "Fingerprints":
        users = np.concatenate([np.zeros(0, np.int32), *(part.users for part in parts)])
        return cls(users, np.concatenate([np.zeros(0, _ENTRY), *(part.entries for part in parts)]))

    @classmethod
    def from_rows(cls, users: Numbers, rows: pa.Array) -> "Fingerprints":
        """From rows of the record, as large binary."""
        ends = np.frombuffer(rows.buffers()[1], np.int64, len(rows) + 1, 8 * rows.offset)
        data = memoryview(rows.buffers()[2] or b"")[ends[0] : ends[-1]]
        return cls(np.repeat(users, np.diff(ends) // 8), np.frombuffer(data, _ENTRY))

    def as_rows(self) -> tuple[Numbers, pa.Array]:
        """A row of the record for each user."""
        ordered = self
        if (self.users[1:] < self.users[:-1]).any():
            ordered = self[np.argsort(self.users, kind="stable")]
        users, entries = ordered.users, ordered.entries.astype(_ENTRY, copy=False)
        starts = np.flatnonzero(np.r_[True, users[1:] != users[:-1]][: len(users)])
        buffers = [None, pa.py_buffer(8 * np.r_[starts, len(users)]), pa.py_buffer(entries)]
        return users[starts], pa.Array.from_buffers(pa.large_binary(), len(starts), buffers)

    def __getitem__(self, chosen: slice | NDArray[np.integer | np.bool_]) -> "Fingerprints":
        return Fingerprints(self.users[chosen], self.entries[chosen])

    def __len__(self) -> int:
        return len(self.users)

    @property
    def codes(self) -> Numbers:
        return (self.entries >> 32).astype(np.int64)


@dataclass(frozen=True)
class Difference:
    """`new` and `changed` are places among the given ratings."""

    new: Numbers  # pairs that the mirror does not hold
    changed: Numbers  # pairs that it holds with other values
    before: Fingerprints  # the recorded fingerprint of each changed one
    gone: Fingerprints  # pairs that it holds, and that were not given
    void: Fingerprints  # pairs that it no longer holds, since another writer has changed them
    held: Numbers  # for each user, how many pairs it holds


def entries_of(codes: Numbers, ratings: pa.Table) -> Entries:
    def of_block(block: slice) -> Entries:
        rating = ratings["rating"][block].fill_null(np.inf).to_numpy().view(np.uint64)
        time = ratings["rated_at"][block].cast(pa.int64()).fill_null(-(2**63)).to_numpy()
        digest = mixed(mixed(rating) + time.view(np.uint64))
        return np.asarray((codes[block].astype(np.uint64) << 32) | (digest >> 32), np.uint64)

    parts = map_blocks(of_block, row_blocks(len(codes), ROWS_AT_ONCE))
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def compare(
    given: Fingerprints, recorded: Fingerprints, disowned: Fingerprints, users: int, codes: int
) -> Difference:
    """All three are in the order of their users. `disowned` needs only the entries' codes."""
    shift = 32 + codes.bit_length()

    def in_block(
        block: slice,
    ) -> tuple[Numbers, Numbers, Fingerprints, Fingerprints, Fingerprints, Numbers]:
        def keys(prints: Fingerprints) -> tuple[int, Entries]:
            """The entries of the block, with the user in their highest bits."""
            edges = np.array([block.start, block.stop], prints.users.dtype)
            first, end = np.searchsorted(prints.users, edges)
            part = prints[first:end]
            return first, ((part.users - block.start).astype(np.uint64) << shift) | part.entries

        def prints(keys: Entries) -> Fingerprints:
            return Fingerprints(
                (keys >> shift).astype(np.int32) + block.start, keys & (2**shift - 1)
            )

        held = _uncancelled(keys(recorded)[1])
        lost = np.isin(held >> 32, keys(disowned)[1] >> 32)
        void, held = held[lost], held[~lost]
        first, wanted = keys(given)
        # The end marker is no pair, since no code has all its bits set.
        padded = np.append(held, np.uint64(2**64 - 1))
        places = np.searchsorted(padded >> 32, wanted >> 32)
        found = padded[places]
        matched = found >> 32 == wanted >> 32
        changed = np.flatnonzero(matched & (found != wanted))
        kept = np.zeros(len(padded), bool)
        kept[places[matched]] = True
        counts = np.bincount((held >> shift).astype(np.intp), minlength=block.stop - block.start)
        parts = prints(found[changed]), prints(held[~kept[:-1]]), prints(void)
        return first + np.flatnonzero(~matched), first + changed, *parts, counts

    blocks = row_blocks(users, min(USERS_AT_ONCE, 2 ** (64 - shift))) or [slice(0, 0)]
    new, changed, before, gone, void, held = zip(*map_blocks(in_block, blocks), strict=True)
    lists = Fingerprints.joined(*before), Fingerprints.joined(*gone), Fingerprints.joined(*void)
    return Difference(np.concatenate(new), np.concatenate(changed), *lists, np.concatenate(held))


def settled(prints: Fingerprints) -> Fingerprints:
    """Without the entries that cancel each other."""
    ordered = prints[np.lexsort((prints.entries, prints.users))]
    same = (ordered.users[1:] == ordered.users[:-1]) & (ordered.entries[1:] == ordered.entries[:-1])
    return ordered[_odd_runs(same, len(ordered))]


def _uncancelled(keys: Entries) -> Entries:
    keys.sort()
    same = keys[1:] == keys[:-1]
    return keys[_odd_runs(same, len(keys))] if same.any() else keys


def _odd_runs(same: NDArray[np.bool_], count: int) -> Numbers:
    """The start of each run of odd length. `same` says which places repeat the one before."""
    starts = np.flatnonzero(np.r_[True, ~same][:count])
    return starts.compress(np.diff(starts, append=count) % 2)
