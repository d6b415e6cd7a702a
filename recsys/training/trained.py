"""What a run keeps in order to make more lists later."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from propcache import cached_property

from recsys.compute.arrays import Flags
from recsys.compute.validation import LARGEST, check_array, check_ids, check_number, demand
from recsys.dataset.scale import Scale
from recsys.errors import BadModel
from recsys.models.contract import HoldsUsers
from recsys.pages.profiling import Profiler
from recsys.ranking.blend import SERVED, Blend, FittedInput, ListSpec
from recsys.ranking.groups import Groups
from recsys.ranking.traits import Traits
from recsys.ranking.variants import Variants, list_name
from recsys.settings import Settings
from recsys.training import stored_form
from recsys.training.classes import Classes

SPARE = 10  # entries past the end of a list, which move up as others are filtered out


@dataclass(frozen=True)
class Trained:
    items: pd.Index
    top: float  # of the scale
    like_threshold: float
    blend: Blend
    blocked: Flags  # when the run read them
    top_n: int
    similar_n: int
    repeats: bool
    browsing: bool = False  # whether views and carts counted as likes
    with_guests: bool = False  # whether guests' sessions stood in for users
    variants: Variants | None = None  # of an experiment

    tag = "run/1"

    def check(self, items: int) -> None:
        check_ids(self.items)
        check_array(self.blocked, items, dtype=np.bool_)
        check_number(self.top, 0, 1e38)
        check_number(self.like_threshold, -LARGEST, 1e38)
        check_number(self.top_n, 1, 1000, whole=True)
        check_number(self.similar_n, 1, 200, whole=True)
        flags = self.repeats, self.browsing, self.with_guests
        demand(
            type(self.blend) is Blend and all(type(flag) is bool for flag in flags),
            "the run is incomplete",
        )
        demand(self.variants is None or type(self.variants) is Variants, "a variant is missing")
        varied = map(list_name, self.variants.shares if self.variants else ())
        demand(self.blend.lists.keys() >= {SERVED, *varied}, "a list is missing")

    @cached_property
    def profiler(self) -> Profiler:
        return Profiler(self.blend)

    @property
    def scale(self) -> Scale:
        return Scale(self.top, self.like_threshold)


CORE = Trained, Blend, FittedInput, ListSpec, Traits, Variants, Groups


def to_bytes(trained: Trained, settings: Settings) -> bytes:
    """They are read back here, so that no run goes live which `refresh` could not use."""
    data = stored_form.pack(trained, Classes(settings, CORE).tag_of)
    try:
        _read(data, settings)
    except Exception as error:
        raise BadModel(
            f"The models cannot be stored, since they do not read back: {error}"
        ) from None
    return data


def from_bytes(data: bytes, settings: Settings) -> Trained:
    try:
        return _read(data, settings)
    except BadModel:
        raise
    except Exception as error:
        why = str(error)[:200] or type(error).__name__
        raise BadModel(f"The run's stored models are damaged: {why}. Run `recsys train`.") from None


def _read(data: bytes, settings: Settings) -> Trained:
    classes = Classes(settings, CORE)
    with warnings.catch_warnings(action="ignore"):
        parts = stored_form.unpack(data, classes.class_of)
    trained: Trained = parts[-1]
    demand(type(trained) is Trained and len(trained.items), "they hold no run")
    for part in parts:
        if isinstance(part, tuple(classes.ours.values())):
            cast(Any, part).check(len(trained.items))
    return trained


def without_users(settings: Settings, data: bytes, users: Collection[Any]) -> bytes | None:
    """A run's stored models without these users; None if they are not in them."""
    trained = from_bytes(data, settings)
    inputs = dict(trained.blend.inputs)
    for name, each in trained.blend.inputs.items():
        if (
            isinstance(each.scorer, HoldsUsers)
            and (rest := each.scorer.without(users)) is not each.scorer
        ):
            inputs[name] = replace(each, scorer=rest)
    if all(inputs[name] is each for name, each in trained.blend.inputs.items()):
        return None
    return to_bytes(replace(trained, blend=replace(trained.blend, inputs=inputs)), settings)
