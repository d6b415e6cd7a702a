"""Whom lists are wanted for, and which items may be in them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Ints, among_rows
from recsys.dataset.interactions import NO_CATALOGUE, Interactions
from recsys.search.shortlist import NO_ITEM, Excluded


@dataclass(frozen=True)
class Exclusions:
    blocked: Flags  # for each item
    hiders: pd.Index
    hidden: sp.csr_array  # hiders, and a last empty row for everyone else, × items
    repeats: bool  # whether what a user likes may be recommended again

    @classmethod
    def of(
        cls,
        items: pd.Index,
        blocked: Collection[Any] = (),
        hidden: pd.DataFrame | None = None,
        repeats: bool = False,
    ) -> "Exclusions":
        """From item ids, and pairs of `user_id` and `item_id`."""
        if hidden is None:
            hidden = pd.DataFrame({"user_id": [], "item_id": []})
        columns = items.get_indexer(hidden["item_id"])
        rows, hiders = pd.factorize(hidden["user_id"][columns >= 0])
        cells = np.ones(len(rows), np.float32), (rows, columns[columns >= 0])
        matrix = sp.csr_array(cells, (len(hiders) + 1, len(items)))
        return cls(items.isin(blocked), hiders, matrix, repeats)

    def for_users(self, history: Interactions) -> Excluded:
        seen = history.pairs
        if self.repeats or seen.kinds is not None:
            seen = seen.keep(seen.had & ~(seen.liked & self.repeats))
        if not self.hidden.nnz:
            return Excluded(seen.starts, seen.columns, self.blocked)
        both = seen.matrix(np.ones(len(seen))) + self.hidden[self.hiders.get_indexer(seen.users)]
        return Excluded(both.indptr.astype(np.int32), both.indices.astype(np.int32), self.blocked)


@dataclass(frozen=True)
class Request:
    history: Interactions
    exclusions: Exclusions
    # users × k distinct items, padded with NO_ITEM, to which each user's list is restricted.
    candidates: Ints | None = None

    def block(self, rows: slice) -> tuple[Interactions, Ints | None]:
        history = replace(self.history.rows(rows), catalogue=NO_CATALOGUE, guests=None)
        return history, None if self.candidates is None else self.candidates[rows]

    def allowed_candidates(self, excluded: Excluded) -> Ints | None:
        if self.candidates is None:
            return None
        items = np.pad(self.candidates, ((0, 0), (0, 1)), constant_values=NO_ITEM)  # never empty
        barred = excluded.blocked[items] | among_rows(items, excluded.starts, excluded.columns)
        return np.where(barred, np.int32(NO_ITEM), items)
