"""Ridge regressions."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from recsys.compute.arrays import Floats
from recsys.compute.blocks import map_blocks, row_blocks


def regress(gramian: Floats, penalties: Floats | float) -> Floats:
    """EASE (Steck, 2019), which predicts each item's column from the others.

    B = I − P / diag(P), where P = (XᵀX + diag(penalties))⁻¹. It overwrites `gramian`, XᵀX.
    """
    gramian[np.diag_indices(len(gramian))] += penalties
    factor, _ = lapack.spotrf(gramian.T, overwrite_a=True)
    upper, _ = lapack.spotri(factor, overwrite_c=True)
    weights: Floats = upper + upper.T
    weights /= -np.diag(upper)
    np.fill_diagonal(weights, 0)
    return weights


def dense_ridge(inputs: Floats, targets: Floats, weights: Floats, penalty: float) -> Floats:
    """The W of least Σ weight ‖input W − target‖² + λ‖W‖², with λ in mean variances of an input."""
    weighted = inputs.T * weights
    gramian = (weighted @ inputs).astype(np.float64)
    gramian[np.diag_indices(len(gramian))] += penalty * gramian.diagonal().mean() + 1e-9
    return np.linalg.solve(gramian, weighted @ targets).astype(np.float32)


def sparse_ridge(
    inputs: sp.csr_array, targets: Floats, weights: Floats, penalty: float, steps: int = 6
) -> Floats:
    """Likewise with λ as given, by a few steps of conjugate gradients for each column."""
    back = sp.csr_array(inputs.T * weights)
    diagonal = (inputs.power(2).T @ weights + np.float32(penalty))[:, None]

    def solve(columns: slice) -> Floats:
        rest = back @ np.ascontiguousarray(targets[:, columns])
        solved, direction = np.zeros_like(rest), rest / diagonal
        size = np.einsum("ij,ij->j", rest, direction)
        for _ in range(steps):
            moved = back @ (inputs @ direction) + np.float32(penalty) * direction
            step = size / (np.einsum("ij,ij->j", direction, moved) + np.float32(1e-20))
            solved += step * direction
            rest -= step * moved
            eased = rest / diagonal
            before, size = size, np.einsum("ij,ij->j", rest, eased)
            direction *= size / (before + np.float32(1e-20))
            direction += eased
        return np.asarray(solved)

    return np.hstack([*map_blocks(solve, row_blocks(targets.shape[1], 48))])
