"""`user2vec`: an item's score is the warmth of the users whose Word2Vec vectors are nearest."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property
from pydantic import Field, PositiveInt

from recsys.compute.arrays import Flags, Floats, Ints, starts_of, unit
from recsys.compute.kernels import kernel
from recsys.compute.simd import prefetch
from recsys.compute.validation import check_array, check_ids, check_number, check_sparse, demand
from recsys.dataset.columns import ids_of, list_columns
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Input, Items
from recsys.models.known_users import KnownUsers
from recsys.models.word2vec import SkipGram, Words, train_words
from recsys.search.closeness import Closeness
from recsys.search.neighbours import Neighbours
from recsys.search.shortlist import NO_ITEM, Shortlist
from recsys.search.sums import Sums

DECIDED = 0.5  # a rating with less warmth, or less coldness, is not worth summing
AHEAD = 8  # ratings, whose centroids are fetched while this one is added


@dataclass(frozen=True)
class Neighbourhoods:
    vectors: Floats
    nearest: Shortlist  # places in the pool, and cosines


@dataclass(frozen=True)
class Pool(Indexed):
    """The users from whom neighbours are drawn. Trained vectors are compared only with trained
    ones, and folded with folded."""

    neighbours: int
    centroids: Floats  # 2 × item for its dislikers, and 2 × item + 1 for its likers
    centre: Floats  # of the pool's folded vectors
    known: KnownUsers
    ratings: sp.csr_array
    folded: Floats
    trained: Floats | None  # only if gensim saw everybody
    sample: pd.Index  # the users whom gensim saw, and their `words`
    words: Words

    tag = "user2vec/1"

    def check(self, items: int) -> None:
        demand(
            type(self.known) is KnownUsers and type(self.words) is Words, "the users are missing"
        )
        check_number(self.neighbours, 1, 1000, whole=True)
        check_array(self.centre, None)
        users, dimensions = len(self.known.ids), len(self.centre)
        check_array(self.centroids, 2 * items, dimensions)
        check_sparse(self.ratings, users, items)
        check_array(self.folded, users, dimensions)
        check_array(self.folded if self.trained is None else self.trained, users, dimensions)
        check_ids(self.sample)
        check_array(self.words.vectors, len(self.sample), dimensions)

    @cached_property
    def index(self) -> Sums:
        return Sums(self.ratings)

    @cached_property
    def _among_folded(self) -> Neighbours:
        return Neighbours(self.folded)

    @cached_property
    def _among_trained(self) -> Neighbours:
        return Neighbours(self.folded if self.trained is None else self.trained)

    @cached_property
    def _closeness(self) -> Closeness:
        # Not `ratings >= 1`: SciPy would sort the matrix in place, under the other threads.
        liked = self.ratings.indices[self.ratings.data >= 1]
        likes = np.bincount(liked, minlength=self.index.width).astype(np.float32)
        return Closeness(self.centroids[1::2], likes)

    def embed(self, history: Interactions) -> Neighbourhoods:
        places = self.known.places(history)
        vectors = _centred(_folded(history, self.centroids), self.centre)
        groups = [(np.ones(len(places), bool), self._among_folded)]
        if self.trained is not None:
            same = self.known.unchanged(history, places)
            vectors[same] = self.trained[places[same]]
            groups = [(~same, self._among_folded), (same, self._among_trained)]
        nearest = Shortlist.empty(len(places), self.neighbours)
        for users, search in groups:
            found = search.nearest(vectors[users], places[users], self.neighbours)
            nearest.items[users], nearest.scores[users] = found.items, found.scores
        return Neighbourhoods(vectors, nearest)

    def query(self, users: Neighbourhoods) -> sp.csr_array:
        """users × pool: the neighbours' cosines, scaled to sum to 1."""
        places, cosines = users.nearest.items, users.nearest.scores
        weights = cosines / np.maximum(cosines.sum(axis=1, keepdims=True), np.float32(1e-12))
        real = places != NO_ITEM
        parts = weights[real], places[real], starts_of(real.sum(axis=1))
        return sp.csr_array(parts, (len(places), len(self.folded)))

    def user_vectors(self, users: Neighbourhoods) -> Floats:
        return users.vectors

    def user_tables(self, ids: pa.Array, users: Neighbourhoods, n: int) -> dict[str, pa.Table]:
        near = users.nearest.first(n)
        others = ids_of(self.known.ids), near.items
        columns = list_columns(near.items, similar_user_id=others, score=near.scores)
        return {"run_similar_users": pa.table({"user_id": ids, **columns})}

    def because(self, history: Interactions, users: Neighbourhoods, items: Items) -> Items:
        """Items are close if their fans are alike."""
        return self._closeness.closest(history.likes, items)

    def without(self, users: Collection[Any]) -> Self:
        others, sampled = ~self.known.ids.isin(users), ~self.sample.isin(users)
        if others.all() and sampled.all():
            return self
        return replace(
            self,
            known=self.known.keep(others),
            ratings=self.ratings[others],
            folded=self.folded[others],
            trained=None if self.trained is None else self.trained[others],
            sample=self.sample[sampled],
            words=Words(self.words.vectors[sampled], self.words.contexts[sampled]),
        )


class User2Vec(SkipGram):
    neighbours: Annotated[int, Field(ge=1, le=1000)] = 80
    budget: PositiveInt = 120_000
    """Most ratings that gensim trains on. Past it, a sample of users is trained."""
    pool: PositiveInt = 10_000
    """Most users from whom neighbours are drawn."""

    def fit(self, ratings: Interactions, start: Pool | None = None) -> Pool:
        active = np.random.default_rng(self.seed).permutation(np.flatnonzero(ratings.sizes))
        affordable = np.searchsorted(np.cumsum(ratings.sizes[active]), self.budget, "right")
        everybody = affordable == len(active)
        rows: NDArray[np.integer] = np.sort(active[: max(affordable, 2)])
        words = None
        if start is not None and not everybody:
            earlier = ratings.users.get_indexer(start.sample)
            if (earlier >= 0).all():
                rows, words = earlier, start.words
        sample = ratings.rows(rows)
        members = sentences_of(sample)
        words = train_words(members, self, words)

        trained = unit(words.vectors)
        sentences = members.T.tocsr()
        sizes = np.maximum(np.diff(sentences.indptr), 1).astype(np.float32)
        centroids = sentences @ (trained - _centre(trained) * _any(trained)) / sizes[:, None]

        pool = ratings.rows(np.sort(active[: self.pool]))
        folded = _folded(pool, centroids)
        centre, decided = _centre(folded), pool.keep(np.abs(pool.warmth) >= DECIDED)
        return Pool(
            neighbours=self.neighbours,
            centroids=centroids,
            centre=centre,
            known=KnownUsers.of(pool),
            ratings=decided.matrix(decided.warmth),
            folded=_centred(folded, centre),
            trained=trained if everybody and len(active) <= self.pool else None,
            sample=sample.users,
            words=words,
        )


def sentences_of(history: Interactions) -> sp.csr_array:
    """users × sentences: who is in which."""
    sentences = (2 * history.columns + history.liked).astype(np.int32)
    parts = np.ones(len(history), np.float32), sentences, history.starts
    return sp.csr_array(parts, (len(history.users), 2 * len(history.items)))


def _any(vectors: Floats) -> NDArray[np.bool_]:
    return np.asarray(vectors.any(axis=1, keepdims=True))


def _centre(vectors: Floats) -> Floats:
    """The mean of the rows that are not zero, shrunk so that equal rows keep their direction."""
    centre: Floats = vectors.sum(axis=0) * np.float32(0.99 / (_any(vectors).sum() + 1))
    return centre


def _centred(vectors: Floats, centre: Floats) -> Floats:
    return unit(vectors - centre * _any(vectors))


def _folded(history: Interactions, centroids: Floats) -> Floats:
    return unit(_summed(history.starts, history.columns, history.liked, centroids))


@kernel
def _summed(starts: Ints, columns: Ints, liked: Flags, centroids: Floats) -> Floats:
    """`sentences_of(history) @ centroids`"""
    size = centroids.shape[1]
    sums = np.zeros((len(starts) - 1, size), np.float32)
    for user in range(len(sums)):
        total = sums[user]
        for k in range(starts[user], starts[user + 1]):
            ahead = min(k + AHEAD, len(columns) - 1)
            for first in range(0, size, 64):
                prefetch(centroids, (2 * columns[ahead] + liked[ahead]) * size + first)
            centroid = centroids[np.uint32(2 * columns[k] + liked[k])]
            for f in range(size):
                total[f] += centroid[f]
    return sums


INPUTS = [
    Input(
        "user2vec",
        User2Vec(),
        prior={"nightly": 0.2, "fresh": 0.3, "taste": 0.3, "random": 0.4},
        reason="similar_users",
        role="model",
        stores=(Pool, KnownUsers, Words),
    )
]
