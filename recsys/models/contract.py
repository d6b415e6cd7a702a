"""What every model does. Models score; choosing and ordering lists is the ranker's job."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from recsys.compute.arrays import Floats, Ints
from recsys.dataset.interactions import Interactions
from recsys.search.shortlist import Index

Users: TypeAlias = Any  # whatever `embed` hands to `score`
Items: TypeAlias = Ints  # users × k positions in `Interactions.items`
Scores: TypeAlias = Floats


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
        """The like that adds most to each score; −1 where none does, or the item is −1."""


@runtime_checkable
class HasUserVectors(Protocol):
    def user_vectors(self, users: Users) -> Floats: ...


@runtime_checkable
class HoldsUsers(Protocol):
    def without(self, users: Collection[Any]) -> Self:
        """The scorer with no trace of these ids; itself, if it holds none of them."""
