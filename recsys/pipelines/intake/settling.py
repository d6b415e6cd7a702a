"""Settles the scale, and so what a like is: by the settings, else as before, else by the ratings.

A scale that was told from few ratings is provisional, and is told anew as more arrive.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.values import THUMB_DOWN, THUMB_UP, Counts, count_ratings, numbers_among
from recsys.dataset.scale import Scale
from recsys.db.state import Settled
from recsys.errors import BadData
from recsys.mirroring.source_rows import SourceRatings
from recsys.settings import Settings

USUAL_TOPS = (1, 5, 10, 100)
UNSETTLED = Settled()
NO_RATINGS = Scale.of(5)  # what the view `likes` assumes until a rating has been seen
TELLING = 20  # ratings, from which a scale is no longer provisional
STRAY_SHARE = 0.001  # of the ratings, that may lie outside their scale
MANY_SHARE = 0.02  # of the ratings, that are too many to be slips


def settle_scale(
    counts: Counts,
    settings: Settings,
    before: Settled = UNSETTLED,
    stored: Callable[[], Counts] = Counter,
) -> Settled:
    """`stored` counts the ratings that these join. It is called only for a provisional scale."""
    top = settings.scale or (before.scale.top if before.scale else None)
    by_setting = before.by_setting or settings.scale is not None
    provisional = before.provisional and not by_setting
    if provisional and any(rating is not None for rating in counts):
        top, provisional = _first_scale(counts | stored())
    elif top is not None and not by_setting:
        _check_within(counts, top)
    if top is None:
        return before
    if settings.scale is None and top > 1 and _are_bare_thumbs(counts):
        raise BadData(
            f"These ratings look like thumbs, but the scale goes up to {top:g}, where 1"
            " is a dislike. Write them as yes and no, or confirm with the setting scale."
        )
    threshold = settings.like_threshold
    if threshold is None and before.scale and before.scale.top == top:
        threshold = before.scale.like_threshold
    return Settled(Scale.of(top, threshold), by_setting, provisional)


def settle_stored_scale(ratings: pa.ChunkedArray, settings: Settings, before: Settled) -> Settled:
    """By all the stored ratings, which are counted only if they may have a say."""
    top = (before.scale or NO_RATINGS).top
    counted = before.provisional or (pc.max(ratings).as_py() or 0) > top
    return settle_scale(count_ratings(ratings) if counted else Counter(), settings, before)


def infer_scale(counts: Counts) -> float | None:
    """The lowest usual top that holds the numbers among the ratings, strays aside."""
    values, weights = numbers_among(counts)
    if not len(values):
        return None
    for top in USUAL_TOPS:
        within = _within(values, top)
        if within.all() or _are_strays(values[~within], weights[~within].sum(), weights.sum(), top):
            if not _is_unusual(values[within], weights[within], top):
                return float(top)
            break
    raise BadData(
        f"The ratings run from {values[0]:g} to {values[-1]:g}, half of them at most "
        f"{_median(values, weights):g}, and fit no usual scale (up to 1, 5, 10 or 100). Give the "
        "top of the scale in the setting scale; for counts, such as plays, scale=1 makes each "
        "a like."
    )


def on_scale(ratings: pa.Table, scale: Scale | None, own_top: float | None = None) -> pa.Table:
    """With thumbs as the top and 0, and with ratings that go up to `own_top` converted."""
    values, top = ratings["rating"], (scale or NO_RATINGS).top
    if own_top is not None and own_top != top:
        values = pc.round(pc.multiply(values, top / own_top), 6)
        values = pc.max_element_wise(values, 0.0, skip_nulls=False)  # A thumb down may be -1.
    if pc.any(thumbs := pc.is_inf(values)).as_py():
        values = pc.if_else(thumbs, pc.if_else(pc.equal(values, THUMB_UP), top, 0.0), values)
    return ratings.set_column(ratings.column_names.index("rating"), "rating", values)


def settle_source_scale(
    parts: Sequence[SourceRatings],
    settings: Settings,
    before: Settled,
    stored: Callable[[], Counts],
) -> Settled:
    """By the sources that state no scale of their own, which must agree; else by the others."""
    plain = [(p.origin, p.counts) for p in parts if p.scale is None]
    tops = {}
    for origin, counts in plain if len(plain) > 1 else ():
        with suppress(BadData):
            if numbers_among(counts)[1].sum() >= TELLING:
                tops[infer_scale(counts)] = origin
    if len(tops) > 1:
        found = " and ".join(f"up to {top:g} in {origin}" for top, origin in tops.items())
        raise BadData(f"Ratings go {found}. Give each its scale under source.ratings.")
    together: Counts = sum((counts for _, counts in plain), Counter())
    stated = [part.scale for part in parts if part.scale]
    if stated and before.provisional and not len(numbers_among(together)[0]) and not settings.scale:
        return Settled(Scale.of(max(stated), settings.like_threshold), provisional=False)
    return settle_scale(together, settings, before, stored)


def on_one_scale(parts: Sequence[SourceRatings], scale: Scale | None) -> list[SourceRatings]:
    return [replace(part, values=on_scale(part.values, scale, part.scale)) for part in parts]


def _first_scale(counts: Counts) -> tuple[float, bool]:
    """The top, and whether it is provisional. Thumbs are stored by it, so they make it firm."""
    values, weights = numbers_among(counts)
    top = infer_scale(counts) or 1
    thumbs = counts[THUMB_UP] or counts[THUMB_DOWN]
    few = weights.sum() < TELLING
    if few and values.tolist() == [1] and counts[None] and not thumbs:
        top = NO_RATINGS.top  # Among orders, a few 1s are a shop's first bad reviews.
    return top, bool(few and not thumbs and not (top == 1 and values[0] <= 0))


def _within(values: NDArray[np.float64], top: float) -> NDArray[np.bool_]:
    return (values >= -1) & (values <= top)  # -1 is a thumb down.


def _median(values: NDArray[np.float64], weights: NDArray[np.int64]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _are_strays(outside: NDArray[np.float64], count: int, total: int, top: int) -> bool:
    if count > max(1, total * STRAY_SHARE):
        return False
    # Among a handful, 2, 3, 5, 9 is a clean scale of ten, but 4, 5, 45 has a slip in it.
    next_top = next((higher for higher in USUAL_TOPS if higher > top), top)
    return total - count >= (5 if _within(outside, next_top).all() else 2)


def _is_unusual(values: NDArray[np.float64], weights: NDArray[np.int64], top: int) -> bool:
    """Counts crowd at the bottom and thin out. So does a scale that stops short, such as 1-20."""
    measured = top > 1 and not np.allclose(values, values.round(2))  # finer than people rate
    unliked = values[-1] < Scale.of(top).like_threshold
    if (top == 100 and values[-1] <= 20) or (measured and unliked):
        return True
    if top == 1 or weights.sum() < TELLING:
        return False
    high, upper = (np.average(x, weights=weights) for x in (values >= 0.8 * top, values > top / 2))
    return bool(
        (_median(values, weights) <= 0.2 * top and high < 0.05) or (top > 5 and upper < 0.05)
    )


def _are_bare_thumbs(counts: Counts) -> bool:
    values, weights = numbers_among(counts)
    return values.tolist() in ([0, 1], [-1, 1], [-1, 0, 1]) and weights.sum() >= TELLING


def _check_within(counts: Counts, top: float) -> None:
    values, weights = numbers_among(counts)
    if (above := weights[values > top].sum()) <= 1:
        return
    try:
        seen = infer_scale(counts) or top
    except BadData:  # no scale at all, as with play counts or a column of dates
        seen = values[-1] if above > MANY_SHARE * weights.sum() else top
    if seen > top:
        raise BadData(
            f"These ratings go up to {seen:g}, but earlier ones settled the scale at"
            f" {top:g}. Convert them, or say which holds with the setting scale."
        )
