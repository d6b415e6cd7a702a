"""Clusters of item vectors, with labels that tell them apart."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from recsys.compute.arrays import Flags, Floats, Ints, unit
from recsys.dataset.catalogue import Catalogue
from recsys.models.content import Content
from recsys.ranking.likeness import FEWEST_LIKES
from recsys.ranking.topic_labels import topic_labels
from recsys.search.kmeans import nearest, settled_centres, spread_out

NO_TOPIC = 0
MOST_LEARNED_FROM = 3000  # the most liked items


@dataclass(frozen=True)
class Topics:
    of_items: Ints  # 1 for the most liked topic, and so on; NO_TOPIC if nothing places it
    labels: list[str]


def find_topics(
    vectors: Floats | None,
    content: Content | None,
    likes: Ints,
    catalogue: Catalogue,
    blocked: Flags,
    most: int,
) -> Topics:
    """An item with too few likes joins the topic whose members are most like it in content."""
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
    for topic, own in enumerate(members, 1):
        of_items[own] = topic
    if content:
        others = of_items == NO_TOPIC
        of_items[others] = nearest(content.vectors[others], centres(content.vectors, of_items))
    return Topics(of_items, topic_labels([own[~blocked[own]] for own in members], likes, catalogue))


def centres(vectors: Floats, topics: Ints) -> Floats:
    """The direction of each topic's items, by the topic's id. That of NO_TOPIC is 0, so it is
    the nearest to a vector that points toward none."""
    cells = (topics != NO_TOPIC).astype(np.float32), (topics, np.arange(len(topics)))
    return unit(sp.csr_array(cells) @ vectors)


def _cluster(directions: Floats, count: int) -> Ints:
    sample = directions[:MOST_LEARNED_FROM]
    return nearest(directions, settled_centres(sample, spread_out(sample, count)))
