"""The matrix product inside a search.

BLAS would lay out both matrices anew for each small tile. Here the items are laid out once, and
users are read where they lie.
"""

from typing import Any

import numpy as np

from recsys.compute.arrays import Floats, Ints, aligned_zeros
from recsys.compute.kernels import inlined, kernel
from recsys.compute.simd import RUN, WIDTH, add_product, load, spread, store

ROWS = 6  # at once; with two registers for each, that is as many as any processor has to spare


def panels_of(vectors: Floats, rows: Ints) -> Floats:
    """`vectors[rows]` as panels × factors × RUN, filled up with zeros."""
    count, factors = -(-len(rows) // RUN), vectors.shape[1]
    panels = aligned_zeros(count, factors * RUN).reshape(count, factors, RUN)
    lay_out(vectors, rows, panels)
    return panels


@kernel
def lay_out(vectors: Floats, rows: Ints, panels: Floats) -> None:
    for k, row in enumerate(rows):
        panel, place, own = np.uint32(k // RUN), np.uint32(k % RUN), np.uint32(row)
        for f in range(vectors.shape[1]):
            panels[panel, f, place] = vectors[own, f]


@kernel
def multiply(left: Floats, rows: Ints, panels: Floats, out: Floats) -> None:
    """out[r, k] = left[rows[r]] · the k-th vector of the panels.

    `out` has room for a multiple of ROWS rows.
    """
    factors, width, last = left.shape[1], out.shape[1], len(rows) - 1
    for first in range(0, len(panels) * RUN, 2 * WIDTH):
        start = first // RUN * factors * RUN + first % RUN
        for r in range(0, len(rows), ROWS):
            a, b, c = _three(rows, r, last)
            d, e, g = _three(rows, r + 3, last)
            ta = tb = tc = td = te = tg = spread(np.float32(0)), spread(np.float32(0))
            for f in range(factors):
                right = load(panels, start + f * RUN), load(panels, start + f * RUN + WIDTH)
                ta, tb = _added(ta, left[a, f], right), _added(tb, left[b, f], right)
                tc, td = _added(tc, left[c, f], right), _added(td, left[d, f], right)
                te, tg = _added(te, left[e, f], right), _added(tg, left[g, f], right)
            for k, sums in enumerate((ta, tb, tc, td, te, tg)):
                store(out, (r + k) * width + first, sums[0])
                store(out, (r + k) * width + first + WIDTH, sums[1])


@inlined
def _three(rows: Ints, first: int, last: int) -> Any:
    """Past the end, the last row stands in."""
    a, b, c = min(first, last), min(first + 1, last), min(first + 2, last)
    return np.uint32(rows[a]), np.uint32(rows[b]), np.uint32(rows[c])


@inlined
def _added(sums: Any, value: np.float32, right: Any) -> Any:
    left = spread(value)
    return add_product(sums[0], left, right[0]), add_product(sums[1], left, right[1])
