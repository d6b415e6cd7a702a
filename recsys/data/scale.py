"""The top of the scale that ratings are on, which decides what a like is."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recsys.errors import BadData

if TYPE_CHECKING:
    import pyarrow as pa

THUMBS = b"thumbs"  # a key of a table's metadata
USUAL_TOPS = (1, 5, 10, 100)

_STRAY_SHARE = 0.001
_SAMPLE = 200_000


def infer_scale(ratings: NDArray[np.floating]) -> float | None:
    """The lowest usual top that holds the ratings, strays aside. NaN is a row with no rating."""
    rated = _sample(ratings)
    if not len(rated):
        return None
    for top in USUAL_TOPS:
        within = _within(rated, top)
        outside = rated[~within]
        if len(outside) == 0 or _are_strays(outside, len(rated), top):
            if not _look_like_counts(rated[within], top):
                return float(top)
            break
    raise BadData(
        f"The ratings run from {rated.min():g} to {rated.max():g}, half of them at most "
        f"{np.median(rated):g}, and fit no usual scale (up to 1, 5, 10 or 100). Give the top of "
        "the scale in the setting scale; for counts, such as plays, scale=1 makes each a like."
    )


def _within(rated: NDArray[np.floating], top: int) -> NDArray[np.bool_]:
    return (rated >= -1) & (rated <= top)  # -1 is a thumb down.


def _sample(ratings: NDArray[np.floating]) -> NDArray[np.floating]:
    """The same random ratings every time; all of them where they are few."""
    if len(ratings) > _SAMPLE:
        rows = np.random.default_rng(0).integers(len(ratings), size=_SAMPLE)
        sample = ratings.take(rows)
        if np.count_nonzero(present := ~np.isnan(sample)) > _SAMPLE // 20:
            return sample.compress(present)
    return ratings.compress(~np.isnan(ratings))


def _are_strays(outside: NDArray[np.floating], total: int, top: int) -> bool:
    if len(outside) > max(1, total * _STRAY_SHARE):
        return False
    # Among a handful, 2, 3, 5, 9 is a clean scale of ten, but 4, 5, 45 has a slip in it.
    next_top = next((higher for higher in USUAL_TOPS if higher > top), top)
    return total - len(outside) >= (5 if _within(outside, next_top).all() else 2)


def _look_like_counts(rated: NDArray[np.floating], top: int) -> bool:
    """Counts crowd at the bottom and thin out. So does a scale that stops short, such as 1-20."""
    if top == 100 and rated.max() <= 20:
        return True
    if top < 10 or len(rated) < 20:
        return False
    crowded = np.median(rated) <= 0.2 * top and np.mean(rated >= 0.8 * top) < 0.05
    return bool(crowded or np.mean(rated > top / 2) < 0.05)


def is_thumbs(ratings: "pa.Table") -> bool:
    """Whether its ratings were given as booleans, or as words such as yes and no."""
    return THUMBS in (ratings.schema.metadata or {})
