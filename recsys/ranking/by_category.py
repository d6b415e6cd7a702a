"""The lists for a visitor we know nothing about."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats
from recsys.dataset.catalogue import Catalogue
from recsys.search.shortlist import Excluded, Shortlist
from recsys.search.sums import Sums

TRACE = np.float32(1e-20)  # added to a score of 0, which would keep an item out


def popular_by_category(catalogue: Catalogue, scores: Floats, blocked: Flags, n: int) -> Shortlist:
    """A row for each of the catalogue's categories."""
    count = len(catalogue.category_names)
    members = Sums((catalogue.categories.T * (scores + TRACE)).tocsr())
    only_blocked = Excluded.only(blocked, count)
    best = members.best(sp.eye_array(count, format="csr"), only_blocked, n)
    best.scores[:] = scores[best.items]
    return best
