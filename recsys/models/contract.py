"""What every input does, and how one is declared. Inputs score; the ranker makes the lists."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
import pyarrow as pa

from recsys.compute.arrays import Floats, Ints
from recsys.dataset.interactions import Interactions
from recsys.search.shortlist import Index

Users: TypeAlias = Any  # whatever `embed` hands to `score`
Items: TypeAlias = Ints  # users × k positions in `Interactions.items`
Scores: TypeAlias = Floats
Values: TypeAlias = Mapping[str, float]  # of a model's settings that are tuned


class Scorer(Protocol):
    """A fitted model: a frozen dataclass of arrays, so that one piece of code stores them all."""

    def embed(self, history: Interactions) -> Users:
        """Describe a block of users by their histories, also users that `fit` never saw."""

    def score(self, users: Users, items: Items | None) -> Scores:
        """users × k scores of `items`, or users × all items. Higher is better; −∞ is no opinion."""


class Model(Protocol):
    """A model's settings, and nothing else."""

    def fit(self, ratings: Interactions, start: Any = None) -> Scorer:
        """`start` is None, or this model's scorer for other ratings of the same items."""


MOMENTS = "nightly", "fresh", "taste", "random"  # the kinds of held-out case; see docs/models.md


def has_times(ratings: Interactions) -> bool:
    return ratings.timed


@dataclass(frozen=True)
class Input:
    name: str
    model: Model  # if it is a `Section`, its fields are settings
    prior: Mapping[str, float]  # its weight before any is learned, at each moment; else 0.
    # With one for "again", it is also an input of `buy_again`.
    reason: str | None = "taste"  # with None it puts no item forward, and only adjusts scores
    # A model is trained if it is named. A signal joins every blend. A baseline is fitted in every
    # run, scores all users alike, and is what the lists are compared with.
    role: Literal["model", "signal", "baseline"] = "signal"
    needs: Callable[[Interactions], bool] = lambda ratings: True
    builds_on: str | None = None  # an input whose scorer this one gets as `start`
    # Whether a run of one model has it too, to place items. Its `start` is the main item vectors.
    places_items: bool = False
    personal: bool = True  # whether its scores depend on the user
    repels: bool = False  # whether a score below 0 counts against an item, and not as no opinion
    fashion: bool = False  # whether it follows the times, so that `blend.trending` scales it
    repeats: bool = False  # whether it scores only what a user has had, and so needs `repeats`
    learned: bool = True  # whether its weight may move from the prior
    own_list: bool = True  # whether a model's list goes into `model_recommendations`
    slow: bool = False  # whether `evaluate` fits it only if named, and then says what it adds
    stores: tuple[type, ...] = ()  # its dataclasses, each with a `tag` and a `check(items)`


class Indexed(ABC):
    """A scorer whose best items can be found without scoring them all. 0 is no opinion."""

    @property
    @abstractmethod
    def index(self) -> Index: ...

    @abstractmethod
    def embed(self, history: Interactions) -> Users: ...

    def query(self, users: Users) -> Any:
        return users

    def score(self, users: Users, items: Items | None) -> Scores:
        query = self.query(users)
        if items is None:
            items = np.tile(np.arange(self.index.width, dtype=np.int32), (query.shape[0], 1))
        return self.index.at(query, items)


@runtime_checkable
class Explains(Protocol):
    def because(self, history: Interactions, users: Users, items: Items) -> Items:
        """The like that is closest to each item; −1 where none is close, or the item is −1."""


@runtime_checkable
class Reranker(Protocol):
    """A scorer that is one also re-ranks the served list."""

    def rescore(self, history: Interactions, items: Items, scores: Scores, n: int) -> Scores:
        """New scores for users × k candidates, of which the best n are listed. −∞ stays so."""


@runtime_checkable
class HasUserVectors(Protocol):
    def user_vectors(self, users: Users) -> Floats: ...


@runtime_checkable
class PublishesUsers(Protocol):
    def user_tables(self, ids: pa.Array, users: Users, n: int) -> dict[str, pa.Table]:
        """A block of users' rows, by the name of their table. Lists hold `n` entries at most."""


@runtime_checkable
class PublishesItems(Protocol):
    def item_tables(self, ids: pa.Array, n: int) -> dict[str, pa.Table]:
        """Rows that a run writes once, by the name of their table."""


@runtime_checkable
class HoldsUsers(Protocol):
    def without(self, users: Collection[Any]) -> Self:
        """The scorer with no trace of these ids; itself, if it holds none of them."""


@runtime_checkable
class Tunable(Model, Protocol):
    def guess(self, ratings: Interactions) -> Values:
        """The values: as set, or else a guess from the data."""

    def moves(self, ratings: Interactions) -> list[list[Values]]:
        """Rounds of steps, each a factor for some of the values that are not set."""

    def allows(self, values: Values) -> bool: ...

    def trials(self, ratings: Interactions) -> Callable[[Values, Any], Scorer]:
        """A quick `fit`, from values and the scorer of the best trial so far."""

    def with_values(self, values: Values) -> Self:
        """A value that is set stays."""
