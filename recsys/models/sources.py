"""The models that a run trains, by name, and the small ones that join them in a blend."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from recsys.compute.blocks import map_blocks
from recsys.dataset.interactions import Interactions
from recsys.errors import BadSettings
from recsys.models.contract import Model, Scorer
from recsys.models.lfm import Factors, Lfm
from recsys.models.lfm_sgd import LfmSgd
from recsys.models.next_item import NextItem
from recsys.models.popularity import ItemScores, LikeShare, Newness, Popular, Trending
from recsys.models.rated_together import RatedTogether
from recsys.models.recent_taste import RecentTaste
from recsys.models.user2vec import User2Vec
from recsys.settings import Settings

BUILT_IN = {"lfm": Lfm, "lfm-sgd": LfmSgd, "user2vec": User2Vec}
TRENDS = {"trending": Trending(0.02), "trending-slow": Trending(0.12)}
BASELINES = ("popular", *TRENDS)
SIGNALS: dict[str, Model] = {"like-share": LikeShare()}
TIMED_SIGNALS: dict[str, Model] = {
    "buzz": Trending(0.005, dislikes_too=True),
    "newness": Newness(0.07),
}
RESERVED = (*BASELINES, *SIGNALS, *TIMED_SIGNALS, "next", "next-wide", "recent", "together")


def model_named(name: str, settings: Settings) -> Model:
    """A built-in model with its settings, or `package.module:Class` with none."""
    if name in BUILT_IN:
        section = getattr(settings, name.replace("-", "_"))
        built_in: Model = BUILT_IN[name](**section.model_dump())
        return built_in
    if ":" not in name:
        nearest = "".join(f' Did you mean "{n}"?' for n in get_close_matches(name, BUILT_IN, 1))
        choices = ", ".join(BUILT_IN)
        raise BadSettings(f'No model "{name}".{nearest} Use {choices} or package.module:Class.')
    try:
        own: Model = pkgutil.resolve_name(name)()
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise BadSettings(
            f'Model "{name}" cannot be made: {error}. It must be a class that needs no arguments,'
            " in a module that is installed or on PYTHONPATH."
        ) from error
    if not hasattr(own, "fit"):
        raise BadSettings(f'Model "{name}" has no `fit` method.')
    return own


def fit_baselines(ratings: Interactions) -> dict[str, ItemScores]:
    models: dict[str, Any] = {"popular": Popular(), **(TRENDS if ratings.timed else {})}
    return dict(zip(models, map_blocks(lambda m: m.fit(ratings), models.values()), strict=True))


def fit_signals(ratings: Interactions, fitted: Mapping[str, Scorer]) -> dict[str, Scorer]:
    """The blend's other inputs. Those that need times stand aside without them."""
    models = SIGNALS | (TIMED_SIGNALS if ratings.timed else {})
    signals = {name: model.fit(ratings) for name, model in models.items()}
    if ratings.timed:
        chain = NextItem(half_life=1).fit(ratings)
        signals |= {"next": chain, "next-wide": replace(chain, half_life=4)}
        if factors := next((s for s in fitted.values() if isinstance(s, Factors)), None):
            signals["recent"] = RecentTaste(factors)
    else:
        signals["together"] = RatedTogether().fit(ratings)
    return signals
