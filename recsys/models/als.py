"""Alternating least squares over all pairs: minimises Σ w(y − p·q)² + λ(‖P‖² + ‖Q‖²).

For a like, y = 1 and w = `weight`; a view or a cart has a lower y, which the matrix holds; any
other pair has y = 0 and w = 1. With the other side V
fixed, a row x solves (VᵀV + λI + (w − 1) Σ vvᵀ) x = w Σ yv, over its likes.
Both sides are kept rotated so that VᵀV is diagonal, which makes a step of conjugate gradients
cost only the row's likes, and makes that diagonal a good preconditioner.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Doubles, Floats, Ints, aligned, aligned_zeros
from recsys.compute.blocks import each_block, entry_blocks, map_blocks, row_blocks
from recsys.compute.kernels import kernel
from recsys.compute.simd import prefetch
from recsys.compute.workers import workers
from recsys.progress import steps

# Rows, and their starts and columns as workers hold them.
Blocks: TypeAlias = list[tuple[slice, Any]]

AHEAD = 8  # likes, whose vectors are fetched while this one is worked on
STEPS_PER_SWEEP = 2
# A sweep that adds less than this share to the loss explained is the last. On small data, where
# a sweep costs little, it pays to go on for longer.
SETTLED, SETTLED_IF_SMALL, SMALL = 0.004, 0.001, 1_000_000


def factorise(
    likes: sp.csr_array, items: Floats, weight: float, penalty: float, sweeps: int, cold: bool
) -> Floats:
    """Improve the item vectors `items`; return them with a diagonal Gramian.

    From a `cold` start, the first sweep has a lighter penalty. The full one would crush the
    weaker factors before they had found their directions.
    """
    by_user, by_item = cut(likes), cut(_transposed(likes))
    users = aligned_zeros(likes.shape[0], items.shape[1])
    items = aligned(items @ np.linalg.eigh(_gramian(items))[1])
    diagonal, explained = squares(items), 0.0
    settled = SETTLED_IF_SMALL if likes.nnz < SMALL else SETTLED
    for sweep in steps(range(sweeps)):
        loose = cold and sweep == 0 and sweeps > 1
        held_to = np.float32(penalty / 10 if loose else penalty)
        solve(by_user, items, diagonal + held_to, weight, STEPS_PER_SWEEP + (sweep == 0), users)
        diagonal = _balance(users, items)
        gained = solve(by_item, users, diagonal + held_to, weight, STEPS_PER_SWEEP, items)
        before = explained
        explained = 0 if loose else gained - penalty * float(diagonal.sum())
        diagonal = _balance(users, items)
        if before > 0 and explained - before < settled * explained:
            break
    return items


def _transposed(likes: sp.csr_array) -> sp.csr_array:
    """With one byte for each value, where all are 1."""
    if _is_graded(likes):
        return likes.T.tocsr()
    marks = np.ones(likes.nnz, bool), likes.indices, likes.indptr
    return sp.csr_array(marks, likes.shape).T.tocsr()


def _is_graded(likes: sp.csr_array) -> bool:
    return bool(likes.data.min(initial=1) < 1)


def cut(likes: sp.csr_array) -> Blocks:
    starts, columns = (a.astype(np.int32, copy=False) for a in (likes.indptr, likes.indices))

    targets = likes.data if _is_graded(likes) else np.empty(0, np.float32)

    def part(block: slice) -> tuple[Ints, Ints, Floats]:
        edges = starts[block.start : block.stop + 1]
        return edges - edges[0], columns[edges[0] : edges[-1]], targets[edges[0] : edges[-1]]

    blocks = entry_blocks(starts, workers().entries_at_once)
    return [(block, workers().hold(part(block))) for block in blocks]


def solve(
    likes: Blocks, fixed: Floats, base: Floats, weight: float, most_steps: int, rows: Floats
) -> float:
    """Move `rows` toward their solutions, in place; return how far the loss is below that of
    rows of zeros. `base` is the diagonal of `fixed`'s Gramian, plus the penalty."""

    def work(part: tuple[Ints, Ints, Floats], other: Floats, own: Floats) -> tuple[Floats, float]:
        return own, _solve_rows(*part, other, base, np.float32(weight), most_steps, own)

    explained, held = 0.0, workers().hold(fixed)
    answers = workers().map(work, ((part, held, rows[block]) for block, part in likes))
    for (block, _), (solved, gain) in zip(likes, answers, strict=True):
        rows[block] = solved
        explained += gain
    return explained


def squares(vectors: Floats) -> Floats:
    """The diagonal of the Gramian."""
    diagonal: Floats = np.einsum("ij,ij->j", vectors, vectors)
    return diagonal


def _gramian(vectors: Floats) -> Doubles:
    parts = map_blocks(lambda b: vectors[b].T @ vectors[b], row_blocks(len(vectors), 8192))
    total: Doubles = np.sum(list(parts), axis=0, dtype=np.float64)
    return total


def _balance(users: Floats, items: Floats) -> Floats:
    """Change basis, in place, so that both Gramians are the same diagonal, and return that.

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
    return np.asarray(alive * size**2, np.float32)


def _rotate(vectors: Floats, basis: Doubles) -> None:
    change = basis.astype(np.float32)

    def work(block: slice) -> None:
        vectors[block] = vectors[block] @ change

    each_block(work, row_blocks(len(vectors), 4096))


@kernel
def _solve_rows(
    starts: Ints, columns: Ints, targets: Floats, fixed: Floats, base: Floats, weight: np.float32,
    most_steps: int, rows: Floats,
) -> float:  # fmt: skip
    """Jacobi-preconditioned conjugate gradients for each row. Without `targets`, all are 1."""
    size, extra, zero, explained = len(base), weight - np.float32(1), np.float32(0), 0.0
    room = np.empty((5, size), np.float32)  # unpacking it would hide that its rows are contiguous
    target, scale, residual, direction, image = room[0], room[1], room[2], room[3], room[4]
    for row in range(len(rows)):
        own, x = columns[starts[row] : starts[row + 1]], rows[row]
        if len(own) == 0:
            x[:] = 0
            continue
        for k in range(min(AHEAD, len(own))):
            prefetch(fixed, own[k] * size)
        room[:2] = 0
        _pull(own, fixed, x, image, (target, scale))
        for k in range(starts[row], min(starts[row + 1], len(targets))):
            if targets[k] < 1:
                for f in range(size):
                    target[f] -= (1 - targets[k]) * fixed[columns[k], f]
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
            _pull(own, fixed, direction, image, None)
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


@kernel
def _pull(
    own: Ints, fixed: Floats, x: Floats, out: Floats, moments: tuple[Floats, Floats] | None
) -> None:
    """out = Σ (v·x) v, and `moments` are Σ v and Σ v², factor by factor.

    Four likes at a time, so that none waits for the sum of the one before. Past the end, the last
    like stands in, and counts for nothing.
    """
    size, last = fixed.shape[1], len(own) - 1
    out[:] = 0
    for k in range(0, len(own), 4):
        for ahead in range(k + AHEAD, min(k + AHEAD + 4, len(own))):
            prefetch(fixed, own[ahead] * size)
        a, b = np.uint32(own[k]), np.uint32(own[min(k + 1, last)])
        c, d = np.uint32(own[min(k + 2, last)]), np.uint32(own[min(k + 3, last)])
        wb, wc, wd = np.float32(k + 1 <= last), np.float32(k + 2 <= last), np.float32(k + 3 <= last)
        ta = tb = tc = td = np.float32(0)
        for f in range(size):
            ta, tb = ta + fixed[a, f] * x[f], tb + fixed[b, f] * x[f]
            tc, td = tc + fixed[c, f] * x[f], td + fixed[d, f] * x[f]
        for f in range(size):
            va, vb, vc, vd = fixed[a, f], wb * fixed[b, f], wc * fixed[c, f], wd * fixed[d, f]
            out[f] += ta * va + tb * vb + tc * vc + td * vd
            if moments is not None:
                moments[0][f] += va + vb + vc + vd
                moments[1][f] += va * va + vb * vb + vc * vc + vd * vd
