"""Tells whether a vector that was trained for a user still fits that user's history."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.compute.arrays import Flags, Ints
from recsys.compute.validation import check_array, check_ids
from recsys.dataset.interactions import Interactions


@dataclass(frozen=True)
class KnownUsers:
    ids: pd.Index
    fingerprints: NDArray[np.uint64]

    tag = "known-users/1"

    def check(self, items: int) -> None:
        check_ids(self.ids)
        check_array(self.fingerprints, len(self.ids), dtype=np.uint64)

    @classmethod
    def of(cls, history: Interactions) -> "KnownUsers":
        return cls(history.users, _fingerprints(history))

    def places(self, history: Interactions) -> Ints:
        """Each user's place among the known; −1 for a stranger."""
        places: Ints = self.ids.get_indexer(history.users).astype(np.int32)
        return places

    def unchanged(self, history: Interactions, places: Ints) -> Flags:
        same: Flags = places >= 0
        same[same] = self.fingerprints[places[same]] == _fingerprints(history)[same]
        return same

    def keep(self, which: Flags) -> "KnownUsers":
        return KnownUsers(self.ids[which], self.fingerprints[which])


def _fingerprints(history: Interactions) -> NDArray[np.uint64]:
    """A sum of hashes of each user's likes and dislikes, whatever their order."""
    hashes = pd.util.hash_array(2 * history.columns.astype(np.int64) + history.liked + 1)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
    return np.diff(running[history.starts])
