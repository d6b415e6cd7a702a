"""Makes lists for held-out cases, by the same path as those that are published."""

from collections.abc import Sequence

import numpy as np

from recsys.compute.arrays import Doubles, Floats, Ints
from recsys.evaluation.holdout import Cases
from recsys.evaluation.metrics import ndcg
from recsys.ranking.blend import Blend, ListSpec
from recsys.ranking.candidates import Candidates
from recsys.ranking.ranker import Examples
from recsys.ranking.recommending import Recommendations, recommend
from recsys.ranking.request import Exclusions, Request

USUAL_LENGTH = 60  # of a stored list, so that the blend has as many candidates as in a run


def lists_for(blend: Blend, cases: Cases, names: Sequence[str], k: int) -> dict[str, Ints]:
    """cases × k items from each of these lists of the blend, or else inputs."""

    def take(block: Recommendations) -> list[Ints]:
        return [
            (block.served(n) if n in blend.lists else block.of(n, k)).items[:, :k] for n in names
        ]

    alone = set(names) <= set(blend.models)
    n = k if alone else max(USUAL_LENGTH, 3 * k)  # a small model puts forward a third of n
    blocks = recommend(blend, _request(cases), n, take)
    return dict(zip(names, map(np.vstack, zip(*blocks, strict=True)), strict=True))


def scores_of(items: Ints, cases: Cases) -> Doubles:
    return ndcg(cases.hits(items), cases.wanted.sizes)


def examples_for(blend: Blend, spec: ListSpec, cases: Cases) -> list[Examples]:
    """A user with several cases counts for more than one with a single case, but not in full."""
    importance = np.bincount(cases.owners)[cases.owners] ** -0.5
    examples, done = [], 0

    def take(block: Recommendations) -> tuple[Candidates, Floats]:
        return block.for_list(spec).candidates(spec), block.traits[:, : len(spec.shifts)]

    for found, traits in recommend(blend, _request(cases), USUAL_LENGTH, take):
        block = slice(done, done := done + len(found.items))
        hits, wanted = cases.rows(block).hits(found.items), cases.wanted.sizes[block]
        reached = np.sqrt(hits.sum(axis=1) / wanted)  # one hit of many likes tells little
        examples.append(Examples.of(found, traits, hits, importance[block] * reached))
    return examples


def _request(cases: Cases) -> Request:
    return Request(cases.history, Exclusions.of(cases.history.items, repeats=cases.repeats))
