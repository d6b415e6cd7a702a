"""Settles what a like is: by the settings, else as before, else by the ratings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.scale import infer_scale, is_thumbs
from recsys.dataset.scale import Scale
from recsys.db.state import Settled
from recsys.errors import BadData
from recsys.mirroring.source_rows import SourceRatings
from recsys.settings import Settings

UNSETTLED = Settled()
NO_RATINGS = Scale.of(1)  # every row is a like, whatever the scale
STRAY_SHARE = 0.02
SAMPLED = 200_000
TELLING = 20  # ratings, from which one source's scale can be told


def settle_scale(
    ratings: pa.Table | None, settings: Settings, before: Settled = UNSETTLED
) -> Settled:
    top = settings.scale or (before.scale.top if before.scale else None)
    by_setting = before.by_setting or settings.scale is not None
    if ratings is not None and not by_setting:
        values = ratings["rating"]
        if top is None:
            top = None if _says_nothing(ratings) else infer_scale(_sample(values))
        else:
            _check_within(values, top)
    if top is None:
        return before
    threshold = settings.like_threshold
    if threshold is None and before.scale and before.scale.top == top:
        threshold = before.scale.like_threshold
    return Settled(Scale.of(top, threshold), by_setting)


def fit_to_scale(ratings: pa.Table, scale: Scale | None, settings: Settings) -> pa.Table:
    """Thumbs that join stars: a thumb up is the top, where a 1 would be a dislike."""
    values = ratings["rating"]
    if scale is None or scale.top == 1:
        return ratings
    if is_thumbs(ratings):
        stars = pc.multiply(pc.max_element_wise(values, 0.0, skip_nulls=False), scale.top)
        return ratings.set_column(ratings.column_names.index("rating"), "rating", stars)
    doubtful = settings.scale is None and len(values) >= TELLING and pc.max(values).as_py() == 1
    if doubtful and set(pc.unique(values).drop_null().to_pylist()) in ({0, 1}, {-1, 1}, {-1, 0, 1}):
        raise BadData(
            f"These ratings look like thumbs, but the scale goes up to {scale.top:g}, where 1"
            " is a dislike. Write them as yes and no, or confirm with the setting scale."
        )
    return ratings


def _says_nothing(ratings: pa.Table) -> bool:
    """A few 1s among rows without a rating may be thumbs up, or a shop's first bad reviews."""
    values = ratings["rating"]
    few = values.null_count and len(values) - values.null_count < TELLING
    return bool(few and not is_thumbs(ratings) and pc.all(pc.equal(values, 1)).as_py())


def _check_within(values: pa.ChunkedArray, top: float) -> None:
    above = pc.sum(pc.greater(values, pa.scalar(top, values.type)), min_count=0).as_py()
    if above <= 1:
        return
    try:
        seen = infer_scale(_sample(values)) or top
    except BadData:  # no scale at all, as with play counts or a column of dates
        many = above > STRAY_SHARE * (len(values) - values.null_count)
        seen = pc.max(values).as_py() if many else top
    if seen > top:
        raise BadData(
            f"These ratings go up to {seen:g}, but earlier ones settled the scale at"
            f" {top:g}. Convert them, or say which holds with the setting scale."
        )


def _sample(values: pa.ChunkedArray) -> Any:
    """Of the rows that have a rating, without a copy of them all."""
    share = min(1, SAMPLED / max(len(values) - values.null_count, 1))
    random, parts = np.random.default_rng(0), [np.empty(0)]
    for chunk in values.chunks:
        rated = chunk.drop_null().to_numpy()
        parts.append(random.choice(rated, round(share * len(rated))) if share < 1 else rated)
    return np.concatenate(parts)


def settle_source_scale(
    parts: Sequence[SourceRatings], settings: Settings, before: Settled
) -> Settled:
    """By the sources that state no scale of their own, which must agree; else by the others."""
    plain, tops = [part for part in parts if part.scale is None], {}
    for part in plain if len(plain) > 1 else ():
        with suppress(BadData):
            if len(rated := part.values["rating"].drop_null()) >= TELLING:
                tops[infer_scale(rated.to_numpy())] = part.origin
    if len(tops) > 1:
        found = " and ".join(f"up to {top:g} in {origin}" for top, origin in tops.items())
        raise BadData(f"Ratings go {found}. Give each its scale under source.ratings.")
    ratings = pa.concat_tables(part.values for part in plain) if plain else None
    settled, stated = settle_scale(ratings, settings, before), [p.scale for p in parts if p.scale]
    if settled.scale is None and stated:
        return Settled(Scale.of(max(stated), settings.like_threshold))
    return settled


def on_one_scale(parts: Sequence[SourceRatings], scale: Scale | None) -> list[SourceRatings]:
    def converted(part: SourceRatings) -> SourceRatings:
        if scale is None or part.scale in (None, scale.top):
            return part
        ratings = pc.round(pc.multiply(part.values["rating"], scale.top / part.scale), 6)
        ratings = pc.max_element_wise(ratings, 0.0, skip_nulls=False)  # A thumb down may be -1.
        return replace(part, values=part.values.set_column(0, "rating", ratings))

    return list(map(converted, parts))
