"""The lists for a visitor we know nothing about."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.groups import Groups
from recsys.ranking.lists import Lists
from recsys.search.shortlist import Excluded, Shortlist
from recsys.search.sums import Sums

TRACE = np.float32(1e-20)  # added to a score of 0, which would keep an item out


def popular_by_category(
    catalogue: Catalogue, scores: Floats, blocked: Flags, n: int, groups: Groups | None = None
) -> Shortlist:
    """A row for each of the catalogue's categories."""
    count = len(catalogue.category_names)
    members = Sums((catalogue.categories.T * (scores + TRACE)).tocsr())
    each = sp.eye_array(count, format="csr")

    def best_of(rows: Ints, depth: int) -> Lists:
        best = members.best(each[rows], Excluded.only(blocked, len(rows)), depth)
        best.scores[:] = scores[best.items]
        return Lists.of(best, "category")

    lists = best_of(np.arange(count, dtype=np.int32), n)
    lists = groups.varied(lists, best_of) if groups else lists
    return Shortlist(lists.items, lists.scores)
