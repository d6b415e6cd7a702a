"""EASE (Steck, 2019): each item's column, predicted from the others by ridge regression."""

import numpy as np
from scipy.linalg import lapack

from recsys.compute.arrays import Floats


def regress(gramian: Floats, penalties: Floats | float) -> Floats:
    """B = I − P / diag(P), where P = (XᵀX + diag(penalties))⁻¹. It overwrites `gramian`, XᵀX."""
    gramian[np.diag_indices(len(gramian))] += penalties
    factor, _ = lapack.spotrf(gramian.T, overwrite_a=True)
    upper, _ = lapack.spotri(factor, overwrite_c=True)
    weights: Floats = upper + upper.T
    weights /= -np.diag(upper)
    np.fill_diagonal(weights, 0)
    return weights
