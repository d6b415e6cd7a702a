"""From a site's events to its links, by way of a mix that its newest sessions teach and judge."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Doubles, Flags, Floats, Ints
from recsys.dataset.grouping import count_each
from recsys.dataset.interactions import Interactions
from recsys.dataset.kinds import RATING
from recsys.dataset.sessions import Sessions, gather
from recsys.evaluation.metrics import Metric, ndcg, standard_error
from recsys.progress import stage
from recsys.ranking.likeness import FEWEST_LIKES
from recsys.search.shared import Shared
from recsys.search.shortlist import NO_ITEM
from recsys.search.sparse_products import scaled
from recsys.sessions.link_kinds import PRIORS, LinkKinds
from recsys.sessions.links import Links, given_items
from recsys.sessions.mixing import PRIOR, WEIGHTS, Evidence, learn
from recsys.sessions.questions import Questions
from recsys.sessions.together import borne_out

SPLIT = "sessions"
K = 10
RATINGS_FOR_A_PERSON = 10  # so many say as much about an item as one person's sessions
HELD_OUT = 0.15  # of the sessions with two items or more
FEWEST_HELD, MOST_HELD = 15, 3000
COMMONEST, DEPTHS = (4000, 30_000), (100, 25, 10)  # the items up to each place get so many links


@dataclass(frozen=True)
class FittedLinks:
    links: Links
    together: sp.csr_array  # items × items
    weights: dict[str, float]  # each kind's share, and the recency
    metrics: list[Metric]


def fit_links(ratings: Interactions, name: str) -> FittedLinks | None:
    """None on a site without events. The metrics are given the model's `name`."""
    if ratings.log.kinds is None:
        return None
    with stage("Linking items"):
        sessions = gather(ratings)
        return None if sessions is None else _fit(ratings, sessions, name)


def _fit(ratings: Interactions, sessions: Sessions, name: str) -> FittedLinks:
    places = np.argsort(np.argsort(-sessions.trend(0.25), kind="stable"))
    depths = np.array(DEPTHS, np.int32)[np.digitize(places, COMMONEST)]
    kinds = LinkKinds(
        sessions, ratings.catalogue.terms.shared, ratings.catalogue.categories, depths
    )
    held = _held_out(sessions)
    if len(held) >= FEWEST_HELD:
        mix, usual, metrics = _learn(kinds, held, name)
    else:
        mix, usual, metrics = PRIOR, sessions.trend(np.inf), []
    evidence = Evidence.of(kinds, usual)
    links, shares = evidence.mixed(mix), _shares(mix, evidence)
    del evidence
    together = borne_out(links.links, sessions)
    kept = scaled(links.links, ~_better_known_by_likes(ratings, sessions))
    kept.eliminate_zeros()
    return FittedLinks(replace(links, links=kept), together, shares, metrics)


def _better_known_by_likes(ratings: Interactions, sessions: Sessions) -> Flags:
    """The items whose similar items say more than their links would."""
    log, likes = ratings.log, ratings.with_guests.pairs.like_counts
    rated = count_each(log.columns[log.kinds == RATING], sessions.width)
    few = (sessions.reach < 2) | (rated > RATINGS_FOR_A_PERSON * sessions.reach)
    return np.asarray(few & (likes >= FEWEST_LIKES))


def _learn(kinds: LinkKinds, held: Ints, name: str) -> tuple[Doubles, Floats, list[Metric]]:
    """Two thirds of the held-out sessions teach the mix, and the rest judge it. Only their items
    need links from the sessions before them. Also returns how often each item was given."""
    sessions, tested = kinds.sessions, np.arange(len(held)) % 3 == 0
    lessons = Questions.of(sessions.take(held[~tested]), min(3, MOST_HELD // len(held)))
    tests = Questions.of(sessions.take(held[tested]))
    usual, past = lessons.counts() + tests.counts(), sessions.take(np.arange(held[0]))
    evidence = Evidence.of(replace(kinds, sessions=past, depths=kinds.depths * (usual > 0)), usual)
    mix, popular, metrics = learn(evidence, lessons), Shared(evidence.popularity), []
    best = evidence.mixed(mix).best(tests.given, K).items
    for model, items in {name: best, "popular": np.full_like(best, NO_ITEM)}.items():
        popular.top_up(items, given_items(tests.given))
        metrics += _measure(model, items, tests)
    return mix, usual, metrics


def _held_out(sessions: Sessions) -> Ints:
    """The newest sessions of two items or more. One that counts half is taken half of the time."""
    counts = np.maximum.reduceat(sessions.weights, sessions.starts[:-1]) ** 2
    drawn = np.random.default_rng(0).random(len(sessions)) < counts
    fit = np.flatnonzero(drawn & (sessions.sizes > 1)).astype(np.int32)
    return fit[len(fit) - min(int(HELD_OUT * len(fit)), MOST_HELD) :]


def _measure(name: str, items: Ints, tests: Questions) -> list[Metric]:
    hits, wanted = tests.hits(items), np.diff(tests.wanted.indptr)
    figures = {
        "ndcg": ndcg(hits, wanted),
        "precision": hits.mean(axis=1),
        "recall": hits.sum(axis=1) / wanted,
        "hit_rate": hits.any(axis=1).astype(float),
    }
    return [
        Metric(name, SPLIT, metric, K, float(values.mean()), standard_error(values), len(tests))
        for metric, values in figures.items()
    ]


def _shares(mix: Doubles, evidence: Evidence) -> dict[str, float]:
    found = zip(PRIORS, np.exp(mix).tolist(), evidence.kinds, strict=False)
    weights = {name: weight for name, weight, links in found if links.nnz}
    shares = {name: round(weight / sum(weights.values()), 3) for name, weight in weights.items()}
    return shares | {"recency": round(float(np.exp(mix[WEIGHTS])), 3)}
