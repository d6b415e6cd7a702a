"""`recent`: `lfm`, folded in from their last few likes alone."""

from dataclasses import dataclass
from typing import Any

from recsys.compute.arrays import Floats
from recsys.dataset.interactions import Interactions
from recsys.models.checks import check_number, demand
from recsys.models.contract import Indexed, Input, Items, has_times
from recsys.models.lfm import Factors
from recsys.search.dots import Dots


@dataclass(frozen=True)
class RecentTaste(Indexed):
    factors: Factors
    likes: int = 10

    tag = "recent/1"

    def check(self, items: int) -> None:
        demand(isinstance(self.factors, Factors), "the factors are missing")
        check_number(self.likes, 1, 10_000, whole=True)

    @property
    def index(self) -> Dots:
        return self.factors.index

    def embed(self, history: Interactions) -> Floats:
        return self.factors.embed(self._recent(history))

    def because(self, history: Interactions, users: Floats, items: Items) -> Items:
        return self.factors.because(self._recent(history), users, items)

    def _recent(self, history: Interactions) -> Interactions:
        return history.keep(history.liked).newest(self.likes)


class Recent:
    def fit(self, ratings: Interactions, start: Any = None) -> RecentTaste:
        return RecentTaste(start)


INPUTS = [
    Input(
        "recent",
        Recent(),
        prior={"fresh": 0.3},
        needs=has_times,
        builds_on="lfm",
        stores=(RecentTaste,),
    )
]
