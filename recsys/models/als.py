"""Alternating least squares over all pairs: minimises Σ w(y − p·q)² + λ(‖P‖² + ‖Q‖²).

For a like, y = 1 and w = `weight`; for any other pair, y = 0 and w = 1. With the other side V
fixed, a row x solves (VᵀV + λI + (w − 1) Σ vvᵀ) x = w Σ v, the sums being over its likes.
Both sides are kept rotated so that VᵀV is diagonal, which makes a step of conjugate gradients
cost only the row's likes, and makes that diagonal a good preconditioner.
"""

import numpy as np
import scipy.sparse as sp

from recsys.arrays import Doubles, Floats, Ints, aligned, aligned_zeros
from recsys.blocks import each_block, entry_blocks, map_blocks, row_blocks
from recsys.compiled import inlined, kernel, prefetch
from recsys.progress import steps

AHEAD = 8  # likes, whose vectors are fetched while this one is worked on
STEPS_PER_SWEEP = 2
SETTLED = 0.004  # a sweep that adds less than this share to the loss explained is the last


def factorise(
    likes: sp.csr_array, items: Floats, weight: float, penalty: float, sweeps: int, cold: bool
) -> Floats:
    """Improve the item vectors `items`; return them with a diagonal Gramian.

    From a `cold` start, the first sweep has a lighter penalty. The full one would crush the
    weaker factors before they had found their directions.
    """
    likers = likes.T.tocsr()
    users = aligned_zeros(likes.shape[0], items.shape[1])
    items = aligned(items @ np.linalg.eigh(_gramian(items))[1])
    explained = 0.0
    for sweep in steps(range(sweeps)):
        loose = cold and sweep == 0 and sweeps > 1
        held_to = penalty / 10 if loose else penalty
        solve(likes, items, users, weight, held_to, STEPS_PER_SWEEP + (sweep == 0))
        _balance(users, items)
        gained = solve(likers, users, items, weight, held_to, STEPS_PER_SWEEP)
        before, explained = (
            explained,
            0 if loose else gained - penalty * float(squares(users).sum()),
        )
        _balance(users, items)
        if before > 0 and explained - before < SETTLED * explained:
            break
    return items


def solve(
    likes: sp.csr_array,
    fixed: Floats,
    rows: Floats,
    weight: float,
    penalty: float,
    most_steps: int,
    diagonal: Floats | None = None,
) -> float:
    """Move `rows` toward their solutions, in place; return how far the loss is below that of
    rows of zeros. `diagonal` is that of `fixed`'s Gramian, if it is at hand."""
    base = (squares(fixed) if diagonal is None else diagonal) + np.float32(penalty)
    starts, columns = (a.astype(np.int32, copy=False) for a in (likes.indptr, likes.indices))

    def work(block: slice) -> float:
        edges = starts[block.start : block.stop + 1]
        return _solve_rows(edges, columns, fixed, base, np.float32(weight), most_steps, rows[block])

    return sum(map_blocks(work, entry_blocks(starts, 100_000)))


def squares(vectors: Floats) -> Floats:
    """The diagonal of the Gramian."""
    diagonal: Floats = np.einsum("ij,ij->j", vectors, vectors)
    return diagonal


def _gramian(vectors: Floats) -> Doubles:
    parts = map_blocks(lambda b: vectors[b].T @ vectors[b], row_blocks(len(vectors), 8192))
    total: Doubles = np.sum(list(parts), axis=0, dtype=np.float64)
    return total


def _balance(users: Floats, items: Floats) -> None:
    """Change basis, in place, so that both Gramians are the same diagonal, largest first.

    No prediction changes and the penalty falls to its least, which saves many sweeps. Factors
    that the penalty has crushed become exact zeros, since denormal numbers are slow.
    """
    spread, axes = np.linalg.eigh(_gramian(items))
    alive = spread > 1e-6 * spread.max()
    root = np.sqrt(np.where(alive, spread, 0))
    to_users, to_items = axes * root, axes * np.divide(1, root, where=alive, out=0 * root)
    power, turn = np.linalg.eigh(to_users.T @ _gramian(users) @ to_users)
    power, turn = power[::-1], turn[:, ::-1]
    alive = power > max(1e-9 * power[0], 1e-20)
    size = np.where(alive, power, 1) ** 0.25
    _rotate(users, to_users @ turn * (alive / size))
    _rotate(items, to_items @ turn * (alive * size))


def _rotate(vectors: Floats, basis: Doubles) -> None:
    change = basis.astype(np.float32)

    def work(block: slice) -> None:
        vectors[block] = vectors[block] @ change

    each_block(work, row_blocks(len(vectors), 4096))


@kernel
def _solve_rows(
    starts: Ints, columns: Ints, fixed: Floats, base: Floats, weight: np.float32, most_steps: int,
    rows: Floats,
) -> float:  # fmt: skip
    """Jacobi-preconditioned conjugate gradients for each row."""
    size, extra, zero, explained = len(base), weight - np.float32(1), np.float32(0), 0.0
    target, scale, residual, direction, image = np.empty((5, size), np.float32)
    for row in range(len(rows)):
        own, x = columns[starts[row] : starts[row + 1]], rows[row]
        if len(own) == 0:
            x[:] = 0
            continue
        _moments(own, fixed, target, scale)
        _pull(own, fixed, x, image)
        energy = zero
        for f in range(size):
            target[f] *= weight
            scale[f] = np.float32(1) / (base[f] + extra * scale[f])
            residual[f] = target[f] - base[f] * x[f] - extra * image[f]
            direction[f] = scale[f] * residual[f]
            energy += direction[f] * residual[f]
        enough = np.float32(1e-6) * energy + np.float32(1e-30)
        for _ in range(most_steps):
            if energy <= enough:
                break
            _pull(own, fixed, direction, image)
            curvature = zero
            for f in range(size):
                image[f] = base[f] * direction[f] + extra * image[f]
                curvature += image[f] * direction[f]
            step, previous, energy = energy / curvature, energy, zero
            for f in range(size):
                x[f] += step * direction[f]
                residual[f] -= step * image[f]
                energy += scale[f] * residual[f] * residual[f]
            for f in range(size):
                direction[f] = scale[f] * residual[f] + energy / previous * direction[f]
        gain = zero
        for f in range(size):
            gain += x[f] * (target[f] + residual[f])
        explained += float(gain)
    return explained


@inlined
def _moments(own: Ints, fixed: Floats, sums: Floats, second: Floats) -> None:
    """sums = Σ v and second = Σ v², factor by factor."""
    sums[:] = 0
    second[:] = 0
    for k in range(len(own)):
        prefetch(fixed, own[min(k + AHEAD, len(own) - 1)])
        j = np.uint32(own[k])
        for f in range(len(sums)):
            sums[f] += fixed[j, f]
            second[f] += fixed[j, f] * fixed[j, f]


@inlined
def _pull(own: Ints, fixed: Floats, x: Floats, out: Floats) -> None:
    """out = Σ (v·x) v."""
    out[:] = 0
    for k in range(len(own)):
        prefetch(fixed, own[min(k + AHEAD, len(own) - 1)])
        j, dot = np.uint32(own[k]), np.float32(0)
        for f in range(len(x)):
            dot += fixed[j, f] * x[f]
        for f in range(len(x)):
            out[f] += dot * fixed[j, f]
