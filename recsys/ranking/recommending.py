"""The one path from fitted inputs to users' lists."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Floats, Ints
from recsys.compute.blocks import row_blocks
from recsys.compute.workers import workers
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed
from recsys.ranking.blend import Blend, ListSpec
from recsys.ranking.candidates import PAR, Candidates
from recsys.ranking.lists import Lists
from recsys.ranking.request import Request
from recsys.ranking.scoring import Scoring
from recsys.ranking.traits import TRAITS
from recsys.ranking.variants import Variants
from recsys.search.shortlist import best_of

USERS_AT_ONCE = 1024
SCORES_AT_ONCE = 1 << 21  # of given candidates; four times as many from a scorer of every item

Result = TypeVar("Result")


class Recommendations:
    """For a block of users. Each input is asked once, and only when a list needs it."""

    def __init__(self, blend: Blend, request: Request, n: int, among: str | None = None) -> None:
        self.blend, self.history, self.n = blend, request.history.pairs, n
        self._request, self._excluded = request, request.exclusions.for_users(self.history)
        self._given = request.allowed_candidates(self._excluded)
        self._scorings: dict[str, Scoring] = {}
        self._among = among
        if among:
            self._given = self.scoring(among).best.items

    def for_list(self, spec: ListSpec) -> "Recommendations":
        """Itself, unless the list has candidates of its own."""
        if spec.among == self._among:
            return self
        request = Request(self.history, replace(self._request.exclusions, repeats=True))
        return Recommendations(self.blend, request, self.n, spec.among)

    def by_variant(self, variants: Variants) -> Iterator[tuple["Recommendations", Ints]]:
        """For each variant's users, with its list as the served one; and their rows here."""
        for blend, rows in variants.split(self.blend, self.history.users):
            request = replace(self._request, history=self._request.history.rows(rows))
            yield Recommendations(blend, request, self.n), rows

    def scoring(self, name: str) -> Scoring:
        if name not in self._scorings:
            sole = any([*spec.weights] == [name] for spec in self.blend.lists.values())
            depth = max(self.n if sole or name in self.blend.models else self.n // 3, PAR)
            depth = 2 * self.n if name == self._among else depth
            self._scorings[name] = Scoring(name, self.blend, self.history, self._excluded, depth)
        return self._scorings[name]

    def candidates(self, spec: ListSpec) -> Candidates:
        return Candidates.of([self.scoring(name) for name in spec.weights], self._given)

    @cached_property
    def traits(self) -> Floats:
        """users × TRAITS, or no columns without times."""
        if self.blend.traits is None:
            return np.empty((len(self.history.users), 0), np.float32)
        return self.blend.traits.of_users(self.history)

    @property
    def by_content(self) -> Floats:
        """The users, as `Blend.content` describes them. The blend must have it."""
        return np.asarray(self.scoring("content").users)

    def weights(self, spec: ListSpec) -> Floats:
        """users × inputs."""
        weights = np.tile(
            np.array([*spec.weights.values()], np.float32), (len(self.history.users), 1)
        )
        for trait, shift in spec.shifts.items():
            weights += np.outer(
                self.traits[:, TRAITS.index(trait)], [shift[name] for name in spec.weights]
            )
        return weights

    def served(self, name: str) -> Lists:
        """The blend's list of this name, with its reasons."""
        return self.made(self.blend.lists[name])

    def made(self, spec: ListSpec) -> Lists:
        if spec.among != self._among:
            return self.for_list(spec).made(spec)
        lists = self._best(spec)
        if spec.among or self.blend.groups is None:
            return lists

        def deeper(rows: Ints, n: int) -> Lists:
            given = None if self._given is None else self._given[rows]
            request = Request(self._request.history.rows(rows), self._request.exclusions, given)
            return Recommendations(self.blend, request, n)._best(spec)

        groups = self.blend.groups.limited_to(spec.max_per_group)
        filler = self.blend.filler if groups.matter and self._given is None else None
        return groups.varied(lists, deeper, filler, self._excluded)

    def _best(self, spec: ListSpec) -> Lists:
        if len(spec.weights) == 1 and not spec.rerankers and self._given is None:
            (sole,) = spec.weights
            return self.of(sole, self.n, explained=True)
        found, weights = self.candidates(spec), self.weights(spec)
        scores = found.scores(weights)
        for reranker in spec.rerankers:
            scores = reranker.rescore(self.history, found.items, scores, self.n)
        return self._full(found.explained(best_of(scores, found.items, self.n), weights))

    def of(self, name: str, n: int, explained: bool = False) -> Lists:
        """One input's own list, from all items."""
        scoring = self.scoring(name)
        lists = Lists.of(scoring.best.first(n), scoring.input.reason or "popular")
        if explained:
            lists.because[:] = scoring.because(lists.items)
        return self._full(lists)

    def _full(self, lists: Lists) -> Lists:
        lists.top_up(self.blend.popular.index, self._excluded, self._given)
        return lists


def recommend(
    blend: Blend, request: Request, n: int, take: Callable[[Recommendations], Result]
) -> Iterator[Result]:
    """Yield what `take` wants of each block of users, in order; blocks run in parallel."""
    users, items = request.history.shape
    size = min(USERS_AT_ONCE, max(-(-users // 2), USERS_AT_ONCE // 4))  # at least two blocks
    # Each block costs some milliseconds under Python's lock, so a large site takes larger ones.
    largest = USERS_AT_ONCE * (4 if len(blend.models) == 1 else 2) // (1 + n // 128)
    size = max(size, min(users // 32, largest))
    if not all(isinstance(each.scorer, Indexed) for each in blend.inputs.values()):
        size = min(size, 4 * SCORES_AT_ONCE // items)
    if request.candidates is not None:
        size = min(size, SCORES_AT_ONCE // max(request.candidates.shape[1], 1))
    exclusions = request.exclusions  # a cluster gets them once, with the work

    def work(history: Interactions, candidates: Ints | None) -> Result:
        return take(Recommendations(blend, Request(history, exclusions, candidates), n))

    return workers().map(work, map(request.block, row_blocks(users, max(size, 1))))
