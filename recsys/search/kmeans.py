"""Spherical k-means: centres are directions, and a point belongs to the nearest by dot product."""

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Floats, Ints, unit
from recsys.compute.blocks import map_blocks, row_blocks

ROUNDS = 10


def settled_centres(points: Floats, first: Floats) -> Floats:
    """An empty cluster keeps its centre."""
    centres = unit(first)
    for _ in range(ROUNDS):
        cells = np.ones(len(points), np.float32), (nearest(points, centres), np.arange(len(points)))
        sums = sp.coo_array(cells, (len(centres), len(points))) @ points
        centres = np.where(sums.any(axis=1)[:, None], unit(sums), centres)
    return centres


def spread_out(directions: Floats, count: int) -> Floats:
    """First centres as in k-means++: each is drawn by its distance from those before it."""
    random, chosen, distances = np.random.default_rng(0), [], np.ones(len(directions))
    for _ in range(count):
        chosen.append(random.choice(len(directions), p=distances / distances.sum()))
        distances = np.minimum(distances, 1 - directions @ directions[chosen[-1]]).clip(1e-9)
    return directions[chosen]


def nearest(points: Floats, centres: Floats) -> Ints:
    blocks = row_blocks(len(points), 1024) or [slice(0)]
    found = map_blocks(lambda block: (points[block] @ centres.T).argmax(axis=1), blocks)
    return np.concatenate(list(found), dtype=np.int32)
