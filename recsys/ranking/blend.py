"""The one path from fitted models to users' lists."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from propcache import cached_property

from recsys.compute.blocks import row_blocks
from recsys.compute.workers import workers
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Scorer
from recsys.models.popularity import ItemScores
from recsys.ranking.candidates import PAR, Candidates
from recsys.ranking.exclusions import Exclusions
from recsys.ranking.lists import Lists
from recsys.ranking.opinion import Opinion

BLEND = "blend"
USERS_AT_ONCE = 1024
SCORES_AT_ONCE = 1 << 23  # from a scorer that scores every item

Result = TypeVar("Result")


@dataclass(frozen=True)
class Blend:
    """One model alone is a blend of one."""

    scorers: Mapping[str, Scorer]  # every source
    models: tuple[str, ...]  # the sources that have lists of their own
    popular: ItemScores  # fills short lists
    weights: Mapping[str, float] = field(default_factory=dict)  # the ranker's, for each source
    instead: str | None = None  # the source that is served, if not the ranker's list

    @property
    def name(self) -> str:
        return BLEND if len(self.models) > 1 else self.models[0]


class Recommendations:
    """For a block of users. Each source is asked once, and only when a list needs it."""

    def __init__(self, blend: Blend, history: Interactions, exclusions: Exclusions, n: int) -> None:
        self.blend, self.history, self.n = blend, history, n
        self.excluded = exclusions.for_users(history)
        self._opinions: dict[str, Opinion] = {}

    def opinion(self, source: str) -> Opinion:
        if source not in self._opinions:
            whole = source in self.blend.models or source == self.blend.instead
            depth = max(self.n if whole else self.n // 3, PAR)
            scorer = self.blend.scorers[source]
            self._opinions[source] = Opinion(source, scorer, self.history, self.excluded, depth)
        return self._opinions[source]

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates.of([self.opinion(source) for source in self.blend.scorers])

    @cached_property
    def served(self) -> Lists:
        """The list to show, with its reasons."""
        if len(self.blend.models) > 1 and not self.blend.instead:
            weights = [self.blend.weights[source] for source in self.blend.scorers]
            return self._full(self.candidates.ranked(np.array(weights, np.float32), self.n))
        opinion = self.opinion(self.blend.instead or self.blend.models[0])
        lists = Lists.of(opinion.best.first(self.n), opinion.reason or "popular")
        lists.because[:] = opinion.because(lists.items)
        return self._full(lists)

    def of(self, source: str, n: int) -> Lists:
        """One source's own list."""
        opinion = self.opinion(source)
        return self._full(Lists.of(opinion.best.first(n), opinion.reason or "popular"))

    def _full(self, lists: Lists) -> Lists:
        lists.top_up(self.blend.popular.index, self.excluded)
        return lists


def recommend(
    blend: Blend,
    history: Interactions,
    exclusions: Exclusions,
    n: int,
    take: Callable[[Recommendations], Result],
) -> Iterator[Result]:
    """Yield what `take` wants of each block of users, in order; blocks run in parallel."""
    size = USERS_AT_ONCE
    if not all(isinstance(scorer, Indexed) for scorer in blend.scorers.values()):
        size = min(size, max(1, SCORES_AT_ONCE // len(history.items)))
    blocks = ((history.rows(block),) for block in row_blocks(len(history.users), size))
    return workers().map(lambda own: take(Recommendations(blend, own, exclusions, n)), blocks)
