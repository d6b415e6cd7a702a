"""`recent`: `lfm`, folded in from their last few likes alone."""

from dataclasses import dataclass
from typing import Any

from recsys.compute.arrays import Floats
from recsys.compute.validation import check_number, demand
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input, has_times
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
        return self.factors.embed(history.keep(history.liked).newest(self.likes))


class Recent:
    def fit(self, ratings: Interactions, start: Any = None) -> RecentTaste:
        return RecentTaste(start)


INPUTS = [
    Input(
        "recent",
        Recent(),
        prior={"nightly": 0.05, "fresh": 0.35},
        needs=has_times,
        builds_on="lfm",
        stores=(RecentTaste,),
    )
]
