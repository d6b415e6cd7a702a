"""Learns how much each kind of links counts, and folds them into one list for each item.

With m(b) the weighted sum of all links to b, plus a little of b's popularity, the chance of b is
a softmax of  power × log m(b) + trends(b) · slopes.  That ranks as  m(b) × exp(trends(b) · slopes
/ power)  does, so the trends fold into the links, and what is left to do is a sum. The popularity
only keeps a weak link's log from the depths: it adds nothing to a list, and is not published.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Doubles, Floats, Ints
from recsys.compute.blocks import map_blocks, row_blocks
from recsys.search.sparse_products import scaled, strongest
from recsys.search.sums import Sums
from recsys.sessions.link_kinds import PRIORS, LinkKinds
from recsys.sessions.links import Links
from recsys.sessions.questions import Questions

CANDIDATES = 50
TRENDS = 5
# The logs of each kind's weight, and of what it adds for a rare item; of the recency; and of
# popularity's weight. Then the power, and the slopes.
WEIGHTS = 2 * len(PRIORS)
PRIOR = np.array([*np.log([*PRIORS.values()] * 2), 0, -1, 1.5, *np.zeros(TRENDS)])
# Toward the prior. What was in fashion in the held-out days is partly chance, so slopes are held.
PULLS = np.array([0.5] * (WEIGHTS + 3) + [100] * TRENDS)


@dataclass(frozen=True)
class Evidence:
    kinds: list[sp.csr_array]  # scaled so that an item's strongest link is usually 1
    rarity: Floats  # for each item, from 1 down to 0
    popularity: Floats  # from 0 to 1
    trends: Floats  # items × TRENDS
    depths: Ints

    @classmethod
    def of(cls, kinds: LinkKinds, usual: Floats) -> "Evidence":
        """`usual` says how often each item is asked about."""
        sessions = kinds.sessions
        found = list(kinds.all().values())
        for links in found:
            rows = np.flatnonzero(np.diff(links.indptr))
            tops = np.maximum.reduceat(links.data, links.indptr[rows])
            links.data /= max(tops @ usual[rows] / usual.sum(), 0.02)
        counts, sizes = sessions.trend(np.inf), sessions.sizes[sessions.rows]
        fast, slow = sessions.trend(0.01), sessions.trend(0.05)
        trends = [fast, slow, sessions.trend(0.25), counts, 3 * sessions.trend(0.1, 1 / sizes)]
        logs = np.log1p(np.stack(trends, axis=1))
        rarity = np.asarray(10 / (counts + 10), np.float32)
        return cls(found, rarity, slow / slow.max(), logs, kinds.depths)

    def mixed(self, mix: Doubles) -> Links:
        plain, rare = np.exp(mix[:WEIGHTS]).reshape(2, -1)
        lifts = self.trends @ mix[-TRENDS:] / mix[-TRENDS - 1]
        gains = np.exp(lifts - np.average(lifts, weights=self.popularity)) / plain.sum()

        def mix_rows(block: slice) -> sp.csr_array:
            shares = map(sp.diags_array, plain[:, None] + rare[:, None] * self.rarity[block])
            stacked = scaled(sp.vstack([links[block] for links in self.kinds]), columns=gains)
            return strongest(sp.hstack([*shares]), stacked, self.depths[block], of_items=False)

        links = sp.vstack([*map_blocks(mix_rows, row_blocks(len(self.depths), 8192))])
        return Links(links, float(np.exp(mix[WEIGHTS])))


def learn(evidence: Evidence, questions: Questions) -> Doubles:
    """The mix that makes a wanted item likeliest, among the best candidates of the prior's."""
    items = evidence.mixed(PRIOR).best(questions.given, CANDIDATES).items
    hits = questions.hits(items)
    rows = np.flatnonzero(hits.any(axis=1))
    if not len(rows):
        return PRIOR
    given, hits, absent = questions.given[rows], hits[rows], items[rows] < 0
    items = items[rows].clip(0)
    queries = [
        scaled(query, columns=factor)
        for query in (given.sign(), given)
        for factor in (None, evidence.rarity)
    ]
    jobs = [(query, Sums(links)) for query in queries for links in evidence.kinds]
    sums = np.stack(list(map_blocks(lambda job: job[1].at(job[0], items), jobs)))
    evenly, lately = sums.reshape(2, WEIGHTS, -1)
    popularity, trends = evidence.popularity[items.ravel()], evidence.trends[items.ravel()]

    def loss(mix: Doubles) -> tuple[float, Any]:
        own = mix.astype(np.float32)
        weights, (recency, base) = np.exp(own[:WEIGHTS]), np.exp(own[WEIGHTS : WEIGHTS + 2])
        power, recent = own[-TRENDS - 1], recency * (weights @ lately)
        total = weights @ evenly + recent + base * popularity + np.float32(1e-6)
        logs = np.log(total)
        scores = np.where(
            absent, -np.inf, (power * logs + trends @ own[-TRENDS:]).reshape(hits.shape)
        )
        chances = np.exp(scores - scores.max(axis=1, keepdims=True)) + np.float32(1e-12)
        chances /= chances.sum(axis=1, keepdims=True)
        found = (chances * hits).sum(axis=1, keepdims=True)
        by_score = (chances - chances * hits / found).ravel()
        by_total = by_score * power / total
        slope = [
            *weights * (evenly @ by_total + recency * (lately @ by_total)),
            recent @ by_total,
            base * (popularity @ by_total),
            by_score @ logs,
            *by_score @ trends,
        ]
        away = mix - PRIOR
        return PULLS @ away**2 / 2 - np.log(found).sum(dtype=np.float64), slope + PULLS * away

    from scipy.optimize import minimize  # slow to import, and not needed without sessions

    limits = [(-9, 9)] * (WEIGHTS + 2) + [(0.7, 5)] + [(-2, 2)] * TRENDS
    best: Doubles = minimize(loss, PRIOR, jac=True, bounds=limits, options={"maxiter": 50}).x
    return best
