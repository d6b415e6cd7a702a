"""Held-out sessions, each cut into what is given and what should then be suggested."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints, among_rows, ranges, starts_of
from recsys.dataset.sessions import Sessions


@dataclass(frozen=True)
class Questions:
    given: sp.csr_array  # questions × items: 1 for the last item, and halved for each step back
    wanted: sp.csr_array

    @classmethod
    def of(cls, sessions: Sessions, repeats: int = 1) -> "Questions":
        """From sessions of two items or more, each cut at so many random places. In a visit, the
        next item is wanted; in an order, whose lines share a time and are shuffled, the rest."""
        random = np.random.default_rng(0)
        asked = sessions.take(np.tile(np.arange(len(sessions)), repeats))
        order = np.lexsort((random.random(len(asked.columns)), asked.times, asked.rows))
        columns, times = asked.columns[order], asked.times[order]
        first, stop = asked.starts[:-1], asked.starts[1:]
        cuts = random.integers(first + 1, stop)
        stop = np.where(times[cuts] == times[cuts - 1], stop, cuts + 1)
        given, wanted = ranges(first, cuts - first), ranges(cuts, stop - cuts)
        recency = np.exp2(given + 1 - np.repeat(cuts, cuts - first)).astype(np.float32)
        shape = len(asked), sessions.width
        return cls(
            sp.csr_array((recency, columns[given], starts_of(cuts - first)), shape),
            sp.csr_array((np.ones(len(wanted)), columns[wanted], starts_of(stop - cuts)), shape),
        )

    def __len__(self) -> int:
        return int(self.given.shape[0])

    def hits(self, items: Ints) -> Flags:
        return among_rows(items, self.wanted.indptr, self.wanted.indices) & (items >= 0)

    def counts(self) -> Floats:
        """For each item, how often it is given."""
        return np.bincount(self.given.indices, minlength=self.given.shape[1]).astype(np.float32)
