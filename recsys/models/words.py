"""`words` and `words-wide`: items that are described in the same words as a user's last ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys.content.word_links import word_links
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Input, has_times
from recsys.models.next_item import Chain

LINKS = 50
UNTIMED_HALF_LIFE = 30


@dataclass(frozen=True)
class SameWords:
    half_life: float

    def fit(self, ratings: Interactions, start: Chain | None = None) -> Chain:
        """Only liked items are linked to: the others reach lists as new items."""
        if start is not None:  # the same links, read less far back
            return Chain(start.links, self.half_life)
        depths = np.full(len(ratings.items), LINKS, np.int32)
        links = word_links(ratings.catalogue.terms.shared, ratings.like_counts * 1.0, depths)
        return Chain(links, self.half_life if ratings.timed else UNTIMED_HALF_LIFE)


_words = partial(Input, reason="content", stores=(Chain,))
INPUTS = [
    _words(
        "words-wide",
        SameWords(half_life=8),
        {"nightly": 0.15, "fresh": 0.15, "taste": 0.1, "random": 0.1},
        needs=lambda ratings: ratings.catalogue.terms.shared.nnz > 0,
    ),
    _words(
        "words",
        SameWords(half_life=1),
        {"nightly": 0.05, "fresh": 0.15},
        needs=has_times,
        builds_on="words-wide",
    ),
]
