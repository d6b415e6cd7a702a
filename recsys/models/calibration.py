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
    gains, held = np.zeros(categories, np.float32), np.zeros(categories, np.float32)
    totals, placed = np.empty(items.shape[1], np.float32), np.empty(items.shape[1], np.bool_)
    for user in range(len(items)):
        wanted = wishes[1][wishes[0][user] : wishes[0][user + 1]]
        if len(wanted) == 0:
            continue
        placed[:], held[wanted], ceiling = scores[user] == -np.inf, 0, np.float32(np.inf)
        for place in range(PLACES + 1):
            changed = place == 0
            for k, category in enumerate(wanted):
                wish = wishes[2][wishes[0][user] + k]
                lacking = min(max(wish * (place + 1) - held[category], 0), MOST_LACKING)
                gain = np.float32(
                    PULL * wish * wish * lacking if wish > 0 else PUSH * max(wish, -1)
                )
                changed, gains[category] = changed or gain != gains[category], gain
            best = -1
            for k, item in enumerate(items[user]):
                if not placed[k]:
                    if changed:
                        totals[k] = scores[user, k]
                        for j in range(members[0][item], members[0][item + 1]):
                            totals[k] += gains[members[1][j]]
                    best = k if best < 0 or totals[k] > totals[best] else best
            if best < 0:
                break
            # Scores give the list its order, so each must be below the one before.
            excess = max(totals[best] - ceiling, np.float32(0))
            for k in range(len(totals)) if place == PLACES else range(best, best + 1):
                if not placed[k]:
                    scores[user, k] = totals[k] - excess
            placed[best], ceiling = True, scores[user, best] - np.float32(1e-4)
            for j in range(members[0][items[user, best]], members[0][items[user, best] + 1]):
                held[members[1][j]] += 1
        gains[wanted] = 0
