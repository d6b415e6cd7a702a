"""Links between items that are described in the same words."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from recsys.compute.arrays import Ints
from recsys.search.sparse_products import largest, scaled, strongest

HOLDERS = 60  # through which a term links: the items that it describes best
TERMS = 24  # by which an item links: its most telling


def word_links(terms: sp.csr_array, counts: NDArray[np.floating], depths: Ints) -> sp.csr_array:
    """items × items: the squared cosine of rows of `terms`. Of equally like items, those with
    higher `counts` are linked, and none whose count is 0."""
    fame = counts**0.1
    holders = largest(scaled(terms.T, columns=fame), HOLDERS)
    links = strongest(largest(terms, TERMS), holders, depths)
    return scaled(links, columns=1 / np.maximum(fame, 1e-9)).power(2)
