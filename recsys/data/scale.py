"""The top of the scale that ratings are on, which decides what a like is."""

import numpy as np
from numpy.typing import NDArray

from recsys.errors import BadData

USUAL_TOPS = (1, 5, 10, 100)

_STRAY_SHARE = 0.001
_SAMPLE = 200_000


def infer_scale(ratings: NDArray[np.floating]) -> float | None:
    """The lowest usual top that holds the ratings, strays aside. NaN is a row with no rating."""
    rated = _sample(ratings)
    if not len(rated):
        return None
    strays = max(1, int(len(rated) * _STRAY_SHARE))
    for top in USUAL_TOPS:
        # -1 is a thumb down; a scale that runs further below zero is not a usual one.
        within = (rated >= -1) & (rated <= top)
        outside = np.count_nonzero(~within)
        if outside == 0 or (outside <= strays and _stand_alone(rated[within], top)):
            if not _look_like_counts(rated[within], top):
                return float(top)
            break
    raise BadData(
        f"The ratings run from {rated.min():g} to {rated.max():g}, half of them at most "
        f"{np.median(rated):g}, and fit no usual scale (up to 1, 5, 10 or 100). Give the top of "
        "the scale in the setting scale; for counts, such as plays, scale=1 makes each a like."
    )


def _sample(ratings: NDArray[np.floating]) -> NDArray[np.floating]:
    """Evenly spaced ratings; all of them where they are few."""
    if len(ratings) >= 2 * _SAMPLE:
        sample = ratings[:: len(ratings) // _SAMPLE]
        if np.count_nonzero(present := ~np.isnan(sample)) > _SAMPLE // 20:
            return sample.compress(present)
    return ratings.compress(~np.isnan(ratings))


def _stand_alone(rated: NDArray[np.floating], top: int) -> bool:
    """Whether these show a scale by themselves: 5, 4, 3 beside a 45 do, but 1, 1 beside a 5 not."""
    if top == 1:
        return len(rated) >= 10 or (len(rated) >= 3 and bool(rated.min() < 1))
    return len(rated) >= 3


def _look_like_counts(rated: NDArray[np.floating], top: int) -> bool:
    """Counts crowd at the bottom and thin out. So does a scale that stops short, such as 1-20."""
    if top == 100 and rated.max() <= 20:
        return True
    if top < 10 or len(rated) < 20:
        return False
    return bool(np.median(rated) <= 0.2 * top and np.mean(rated >= 0.8 * top) < 0.05)
