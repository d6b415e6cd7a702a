"""`content` and `content-lately`: how like an item is to a user's, by what they are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from propcache import cached_property

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.compute.regression import dense_ridge
from recsys.compute.validation import check_array, check_number, check_sparse, demand
from recsys.content.space import DIMENSIONS, Space, learn_space
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input, Items, has_times
from recsys.search.closeness import closest
from recsys.search.dots import DotsAmong
from recsys.settings.section import Section

MOST_PAIRS, SMALLEST_POOL = 600_000_000, 4096  # of users and items that are searched
KINDS = 0.5  # what categories add to a vector, for neighbours
MIDDLING = 0.5  # a cosine
CLOSE = 0.6  # the least cosine of a like that explains an item


class _Described(DotsAmong):
    """An item of which nothing is said is taken to suit everyone a little, and not nobody."""

    def __init__(self, vectors: Floats, pool: Flags) -> None:
        super().__init__(vectors, pool)
        self._silent = ~np.asarray(vectors.any(axis=1))

    def at(self, query: Floats, items: Ints) -> Floats:
        scores = super().at(query, items)
        if self._silent.any():
            scores[self._silent[items] & query.any(axis=1, keepdims=True)] = MIDDLING
        return scores


@dataclass(frozen=True)
class Content(Indexed):
    space: Space
    vectors: Floats  # items × dimensions, each of length 1 or 0
    kinds: sp.csr_array  # items × dimensions
    pool: Flags  # the items that it puts forward
    to_taste: Floats | None
    half_life: float = 20  # of a user's item, in steps back from their last

    tag = "content/1"

    def check(self, items: int) -> None:
        demand(type(self.space) is Space, "the content's space is missing")
        check_array(self.vectors, items, DIMENSIONS)
        check_sparse(self.kinds, items, DIMENSIONS)
        check_array(self.pool, items, dtype=np.bool_)
        check_number(self.half_life, 0.2, 1000)
        if self.to_taste is not None:
            check_array(self.to_taste, DIMENSIONS, None)

    @cached_property
    def index(self) -> DotsAmong:
        return _Described(self.vectors, self.pool)

    @cached_property
    def looks(self) -> Floats:
        """The vectors by which items find their neighbours."""
        return _looks(self.vectors, self.kinds)

    def looks_of(self, catalogue: Catalogue, placed: Floats) -> Floats:
        return _looks(placed, self.space.kinds(catalogue))

    def embed(self, history: Interactions) -> Floats:
        last = self._last(history)
        weights = last.warmth.clip(0) * 0.5 ** (last.steps_back() / self.half_life)
        return unit(last.matrix(weights) @ self.vectors)

    def because(self, history: Interactions, users: Floats, items: Items) -> Items:
        return closest(self._last(history).likes, self.vectors, self.vectors, items, CLOSE)

    def place(self, catalogue: Catalogue) -> Floats:
        """The vectors of any items, also those that the run never saw."""
        return self.space.place(catalogue)

    def as_taste(self, placed: Floats) -> Floats:
        """Where behaviour would probably put these among the main model's item vectors."""
        return placed if self.to_taste is None else placed @ self.to_taste

    def _last(self, history: Interactions) -> Interactions:
        return history.newest(round(5 * self.half_life))


def _looks(vectors: Floats, kinds: sp.csr_array) -> Floats:
    """Films of one year may share more readers than films of one genre, but are less alike."""
    return unit(vectors + np.float32(KINDS) * kinds.toarray())


class ByContent(Section):
    encoder: str | None = None
    """A sentence-embedding model, by its Hugging Face name or its folder."""

    def fit(self, ratings: Interactions, start: Floats | None = None) -> Content:
        """Only liked items are put forward: the others reach lists as new items."""
        space, likes = learn_space(ratings), ratings.like_counts
        vectors, pool = space.place(ratings.catalogue), likes > 0
        size = max(MOST_PAIRS // len(ratings.users), SMALLEST_POOL)
        pool[np.argsort(-likes, kind="stable")[size:]] = False
        to_taste = None if start is None else _to_taste(vectors, start, ratings)
        return Content(space, vectors, space.kinds(ratings.catalogue), pool, to_taste)


def _to_taste(vectors: Floats, taste: Floats, ratings: Interactions) -> Floats:
    """The map to these item vectors' directions, at the length of a middling item's."""
    liked = np.flatnonzero(ratings.like_counts)
    likes, taste = ratings.like_counts[liked].astype(np.float32), taste[liked]
    length = np.median(np.linalg.norm(taste, axis=1))
    return dense_ridge(vectors[liked], unit(taste) * length, likes / (likes + 5), 0.05)


class Lately:
    def fit(self, ratings: Interactions, start: Any = None) -> Content:
        content: Content = start
        return replace(content, half_life=1)


_content = partial(Input, reason="content", stores=(Content, Space))
INPUTS = [
    _content(
        "content",
        ByContent(),
        prior={"nightly": 0.1, "fresh": 0.1, "taste": 0.15, "random": 0.1},
        needs=lambda ratings: ratings.catalogue.says_anything,
        places_items=True,
    ),
    _content(
        "content-lately",
        Lately(),
        prior={"nightly": 0.15, "fresh": 0.15, "taste": 0.05},
        needs=has_times,
        builds_on="content",
    ),
]
