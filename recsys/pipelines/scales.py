"""Settles what a like is: by the settings, else as before, else by the ratings."""

from contextlib import suppress

import pyarrow as pa

from recsys.data.scale import infer_scale
from recsys.db.scales import Settled
from recsys.errors import BadData
from recsys.scale import Scale
from recsys.settings import Settings

UNSETTLED = Settled()
NO_RATINGS = Scale.of(1)  # every row is a like, whatever the scale


def settle_scale(
    ratings: pa.Table | None, settings: Settings, before: Settled = UNSETTLED
) -> Settled:
    top = settings.scale or (before.scale.top if before.scale else None)
    by_setting = before.by_setting or settings.scale is not None
    if ratings is not None and not by_setting:
        values = ratings["rating"].cast(pa.float32()).to_numpy()
        if top is None:
            top = infer_scale(values)
        elif (values > top).sum() > 1:
            seen = None
            with suppress(BadData):
                seen = infer_scale(values)
            if seen and seen > top:
                raise BadData(
                    f"These ratings go up to {seen:g}, but earlier ones settled the scale at"
                    f" {top:g}. Convert them, or say which holds with the setting scale."
                )
    if top is None:
        return before
    threshold = settings.like_threshold
    if threshold is None and before.scale and before.scale.top == top:
        threshold = before.scale.like_threshold
    return Settled(Scale.of(top, threshold), by_setting)
