"""Lifts with intervals that hold however often they are looked at, and a test of the shares.

docs/experiments.md gives the method, and benchmarks/experiments.py measures it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recsys.compute.arrays import Doubles, Ints

TYPICAL_GAP = 0.2  # the spread of the mixture; intervals are narrowest for lifts of about this size
FEWEST_ACTIVE = 10  # users above 0, before a variance is believed
SHARES_RISK = 0.001
SHARES_PRIOR = 30  # the prior's weight, in users


@dataclass(frozen=True)
class Gap:
    """The difference of two means, over their average.

    It lies between −2 and 2, is close to the lift while that is small, and exists if one mean is 0.
    """

    size: float
    error: float

    def lifts(self, risk: float) -> tuple[float | None, ...]:
        """The lift, and its interval's two ends. None stands for no bound."""
        reach = float(reach_of(self.error, risk))
        gaps = self.size, max(self.size - reach, -2), self.size + reach
        return tuple(2 * gap / (2 - gap) if gap < 2 else None for gap in gaps)


def reach_of(error: float | Doubles, risk: float) -> Doubles:
    """Half the width of Robbins's normal mixture confidence sequence, from a standard error."""
    evidence = (TYPICAL_GAP / np.maximum(error, 1e-9)) ** 2
    reach: Doubles = error * np.sqrt((1 + 1 / evidence) * np.log((1 + evidence) / risk**2))
    return reach


def capped(values: Doubles) -> Doubles:
    """Cuts the largest down to the next: 0.1% of those above 0, or 5, but at most a tenth."""
    active = values[values > 0]
    cut = min(max(len(active) // 1000, 5), len(active) // 10)
    return np.minimum(values, np.partition(active, -cut - 1)[-cut - 1]) if cut else values


class Comparison:
    """Users in their variants, with what was known of them before the start (k × users)."""

    def __init__(self, variants: Ints, count: int, before: Doubles) -> None:
        self.variants = variants
        self.sizes = np.bincount(variants, minlength=count).astype(np.float64)
        known = [*map(capped, before), np.asarray(before.any(axis=0), np.float64)]
        known = [(c - c.mean()) / c.std() for c in known if _is_telling(c)]
        known_of = np.reshape(known, (len(known), len(variants)))
        self._luck = np.reshape([*map(self._means, known)], (len(known), count))
        self._within = known_of - self._luck[:, variants]
        self._solver = np.linalg.pinv(self._within @ self._within.T, 1e-9) @ self._within
        self._leverage = np.minimum((self._solver * self._within).sum(axis=0), 0.9)

    def gaps(self, values: Doubles) -> list[Gap | None]:
        """Of each variant after the first, against that. None where too few users are active."""
        if not values.any():
            return [None] * (len(self.sizes) - 1)
        values = capped(values)
        means = self._means(values)
        slopes = self._solver @ values
        left = (values - means[self.variants] - slopes @ self._within) / (1 - self._leverage)
        # What a variant owes to having drawn better users is taken off.
        means, variances = np.maximum(means - slopes @ self._luck, 0), self._means(left**2)
        active = np.bincount(self.variants[values > 0], minlength=len(self.sizes))
        pairs = ([0, other] for other in range(1, len(self.sizes)))
        return [_gap(means[two], variances[two], self.sizes[two], active[two]) for two in pairs]

    def _means(self, values: Doubles) -> Doubles:
        return np.bincount(self.variants, values, len(self.sizes)) / np.maximum(self.sizes, 1)


def _is_telling(column: Doubles) -> bool:
    return bool(np.count_nonzero(column) >= FEWEST_ACTIVE and np.ptp(column) > 0)


def _gap(
    means: Doubles, variances: Doubles, sizes: Doubles, active: NDArray[np.intp]
) -> Gap | None:
    if not means.any() or active.sum() * sizes.min() < FEWEST_ACTIVE * sizes.sum():
        return None
    own = (means[::-1] ** 2 @ (variances / sizes)) / means.mean() ** 4
    # A small variant that has not met its big buyers yet has both a low mean and a low variance.
    pooled = (variances @ sizes) * (1 / sizes).sum() * sizes.sum() / (means @ sizes) ** 2
    # Where nearly all have the same total, as new customers with one order do, the variance is
    # near 0 only for want of exceptions. One more active user in each variant is allowed for.
    least = ((sizes.sum() / sizes / active.sum()) ** 2).sum()
    error = np.sqrt(max(own, pooled, least))
    return Gap(float((means[1] - means[0]) / means.mean()), float(error))


def shares_are_off(sizes: Doubles, shares: Doubles) -> bool:
    """A sequential test: the odds of a Dirichlet mixture of shares against the given ones."""

    def log_beta(weights: Doubles) -> float:
        return sum(map(math.lgamma, weights)) - math.lgamma(weights.sum())

    prior = SHARES_PRIOR * shares
    log_odds = log_beta(prior + sizes) - log_beta(prior) - sizes @ np.log(shares)
    return bool(log_odds > -np.log(SHARES_RISK))
