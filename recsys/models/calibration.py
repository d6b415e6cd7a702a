"""Gives a list the user's own mix of categories: calibration, after Steck (2018)."""

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.compute.kernels import kernel
from recsys.search.sums import Rows

PLACES = 20  # that are filled one by one; the rest are ordered as the last of these was
PULL, PUSH = 6, 2  # of a category that is all of a user's likes, and of one that is all dislikes
MOST_LACKING = 2  # items; a larger gap pulls no harder


@kernel
def calibrate(wishes: Rows, members: Rows, categories: int, items: Ints, scores: Floats) -> None:
    """Change the scores of users × k `items`, in place. `wishes` are each user's least share of
    the list for some categories, and below 0 for those that they dislike.

    Each place goes to the best item, once it has gained PULL × wish² × the number of items that the
    list lacks so far for each of its categories. So a slight leaning hardly counts.
    """
    slots, width = np.full(categories, -1, np.int32), items.shape[1]
    totals, left = np.empty(width, np.float32), np.empty(width, np.float32)
    for user in range(len(items)):
        first, stop = wishes[0][user], wishes[0][user + 1]
        wanted, shares = wishes[1][first:stop], wishes[2][first:stop]
        if len(wanted) == 0:
            continue
        slots[wanted] = np.arange(len(wanted))
        within = np.zeros((len(wanted) + 1, width), np.float32)  # the last row is for the unwanted
        held = np.zeros(len(wanted), np.float32)
        for k, item in enumerate(items[user]):
            left[k] = scores[user, k]  # −∞ once it is placed
            for j in range(members[0][item], members[0][item + 1] if item >= 0 else 0):
                within[slots[members[1][j]], k] = 1
        slots[wanted], ceiling = -1, np.float32(np.inf)
        for place in range(PLACES + 1):
            for k in range(width):
                totals[k] = left[k]
            for slot, wish in enumerate(shares):
                lacking = min(max(wish * (place + 1) - held[slot], 0), MOST_LACKING)
                gain = np.float32(
                    PULL * wish * wish * lacking if wish > 0 else PUSH * max(wish, -1)
                )
                for k in range(width):
                    totals[k] += gain * within[slot, k]
            best = _largest(totals)
            if totals[best] == -np.inf:
                break
            # Scores give the list its order, so each must be below the one before.
            excess = max(totals[best] - ceiling, np.float32(0))
            for k in range(width) if place == PLACES else range(best, best + 1):
                if left[k] > -np.inf:
                    scores[user, k] = totals[k] - excess
            left[best], ceiling = -np.inf, scores[user, best] - np.float32(1e-4)
            for slot in range(len(wanted)):
                held[slot] += within[slot, best]


@kernel
def _largest(values: Floats) -> int:
    """`argmax`, through integers that rise with the floats, since only their maximum vectorises."""
    bits, most = values.view(np.int32), np.int64(-(2**63))
    for k in range(len(bits)):
        rising = np.int64(bits[k] ^ (bits[k] >> 31 & 0x7FFFFFFF))
        most = max(most, rising << 32 | len(bits) - 1 - k)
    return int(len(bits) - 1 - (most & 0xFFFFFFFF))
