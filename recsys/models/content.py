"""`content`: how like an item is to those that a user has had, by what they are."""

from dataclasses import dataclass

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats, unit
from recsys.compute.regression import dense_ridge
from recsys.content.space import DIMENSIONS, Space, learn_space
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input
from recsys.models.validation import check_array, check_number, demand
from recsys.search.dots import Dots
from recsys.settings.section import Section


@dataclass(frozen=True)
class Content(Indexed):
    space: Space
    vectors: Floats  # items × dimensions, each of length 1 or 0
    to_taste: Floats | None = None
    half_life: float = 10

    tag = "content/1"

    def check(self, items: int) -> None:
        demand(type(self.space) is Space, "the content's space is missing")
        check_array(self.vectors, items, DIMENSIONS)
        check_number(self.half_life, 0.2, 1000)
        if self.to_taste is not None:
            check_array(self.to_taste, DIMENSIONS, None)

    @cached_property
    def index(self) -> Dots:
        return Dots(self.vectors)

    def embed(self, history: Interactions) -> Floats:
        last = history.newest(round(5 * self.half_life))
        weights = last.warmth.clip(0) * 0.5 ** (last.steps_back() / self.half_life)
        return unit(last.matrix(weights) @ self.vectors)

    def place(self, catalogue: Catalogue) -> Floats:
        """The vectors of any items, also those that the run never saw."""
        return self.space.place(catalogue)

    def as_taste(self, placed: Floats) -> Floats:
        """Where behaviour would probably put these among the main model's item vectors."""
        return placed if self.to_taste is None else placed @ self.to_taste


class ByContent(Section):
    encoder: str | None = None
    """A sentence-embedding model, by its Hugging Face name or its folder."""

    def fit(self, ratings: Interactions, start: Floats | None = None) -> Content:
        space = learn_space(ratings)
        vectors = space.place(ratings.catalogue)
        return Content(
            space, vectors, None if start is None else _to_taste(vectors, start, ratings)
        )


def _to_taste(vectors: Floats, taste: Floats, ratings: Interactions) -> Floats:
    """The map to these item vectors' directions, at the length of a middling item's."""
    liked = np.flatnonzero(ratings.like_counts)
    likes, taste = ratings.like_counts[liked], taste[liked]
    length = np.median(np.linalg.norm(taste, axis=1))
    return dense_ridge(vectors[liked], unit(taste) * length, np.float32(likes / (likes + 5)), 0.05)


INPUTS = [
    Input(
        "content",
        ByContent(),
        prior={"nightly": 0.1, "fresh": 0.1, "taste": 0.1, "random": 0.1},
        reason="content",
        needs=lambda ratings: ratings.catalogue.says_anything,
        places_items=True,
        stores=(Content, Space),
    )
]
