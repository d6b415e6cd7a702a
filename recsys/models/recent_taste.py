"""A user's taste lately: `lfm`, folded in from their last few likes alone."""

from dataclasses import dataclass
from typing import Any

from recsys.compute.arrays import Floats
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Items
from recsys.models.lfm import Factors
from recsys.search.dots import Dots


@dataclass(frozen=True)
class RecentTaste(Indexed):
    """Both a model and its scorer: `lfm` has done the learning."""

    factors: Factors
    likes: int = 10

    def fit(self, ratings: Interactions, start: Any = None) -> "RecentTaste":
        return self

    @property
    def index(self) -> Dots:
        return self.factors.index

    def embed(self, history: Interactions) -> Floats:
        return self.factors.embed(self._recent(history))

    def because(self, history: Interactions, users: Floats, items: Items) -> Items:
        return self.factors.because(self._recent(history), users, items)

    def _recent(self, history: Interactions) -> Interactions:
        return history.keep(history.liked).newest(self.likes)
