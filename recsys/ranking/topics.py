"""Clusters of item vectors, with labels that tell them apart."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.similar_items import FEWEST_LIKES

NO_TOPIC = 0
MOST_LEARNED_FROM = 3000  # the most liked items


@dataclass(frozen=True)
class Topics:
    of_items: Ints  # 1 for the most liked topic, and so on; NO_TOPIC with too few likes
    labels: list[str]


def find_topics(
    vectors: Floats | None, likes: Ints, catalogue: Catalogue, blocked: Flags, most: int
) -> Topics:
    of_items = np.full(len(likes), NO_TOPIC, np.int32)
    if vectors is None:
        return Topics(of_items, [])
    items = np.argsort(-likes, kind="stable").astype(np.int32)
    items = items[(likes[items] >= FEWEST_LIKES) & vectors[items].any(axis=1)]
    if not len(items):
        return Topics(of_items, [])
    clusters = _cluster(unit(vectors[items]), min(most, int(np.sqrt(len(items) / 2)) or 1))
    weights = np.bincount(clusters, likes[items])
    members = [items[clusters == c] for c in np.argsort(-weights) if weights[c]]
    labels: list[str] = []
    for topic, own in enumerate(members, 1):
        of_items[own] = topic
        label = _label(own, items, likes, catalogue, blocked)
        labels.append(f"{label} ({topic})".lstrip() if label in ("", *labels) else label)
    return Topics(of_items, labels)


def _cluster(directions: Floats, count: int) -> Ints:
    sample = directions[:MOST_LEARNED_FROM]
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.simplefilter("ignore")  # about an empty cluster, which is simply no topic
        centres, _ = kmeans2(sample, count, iter=15, minit="++", rng=0)
    nearest: Ints = (directions @ unit(centres).T).argmax(axis=1)
    return nearest


def _label(own: Ints, everything: Ints, likes: Ints, catalogue: Catalogue, blocked: Flags) -> str:
    """The categories and decade that set a topic apart, then its two best-known titles."""

    def shares(items: Ints) -> Floats:
        weighted: Floats = likes[items] @ catalogue.categories[items] / likes[items].sum()
        return weighted

    inside = shares(own)
    surplus = np.where(inside >= 0.25, inside - shares(everything), 0)
    telling = [c for c in np.argsort(-surplus, kind="stable")[:2] if surplus[c] >= 0.1]
    traits = [" & ".join(catalogue.category_names[telling])]
    decades = (catalogue.years.iloc[own[:50]] // 10 * 10).value_counts(normalize=True)
    if len(decades) and decades.iloc[0] >= 0.6:
        traits.append(f"{decades.index[0]:.0f}s")
    titles = "; ".join(catalogue.titles.iloc[own[~blocked[own]][:2]])
    return ": ".join(filter(None, [", ".join(filter(None, traits)), titles]))
