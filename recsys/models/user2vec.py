"""`user2vec`: an item's score is its ratings by the users whose Word2Vec vectors are nearest."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from propcache import cached_property

from recsys.compute.arrays import Floats, aligned, starts_of, unit
from recsys.dataset.interactions import Interactions
from recsys.models.contract import Indexed, Items
from recsys.models.known_users import KnownUsers
from recsys.models.word2vec import Words, train_words
from recsys.search.dots import strongest
from recsys.search.shortlist import NO_ITEM, Shortlist
from recsys.search.sums import Sums
from recsys.settings.models import User2VecSettings

if TYPE_CHECKING:
    from recsys.search.neighbours import Neighbours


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

    reason = "similar_users"

    @cached_property
    def index(self) -> Sums:
        return Sums(self.ratings)

    @cached_property
    def _among_folded(self) -> "Neighbours":
        return _search_among(self.folded)

    @cached_property
    def _among_trained(self) -> "Neighbours":
        return _search_among(self.folded if self.trained is None else self.trained)

    @cached_property
    def _of_likers(self) -> Floats:
        return aligned(self.centroids[1::2])

    def embed(self, history: Interactions) -> Neighbourhoods:
        places = self.known.places(history)
        vectors = _centred(unit(sentences_of(history) @ self.centroids), self.centre)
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

    def because(self, history: Interactions, users: Neighbourhoods, items: Items) -> Items:
        """The like that draws the user most toward the people who like the item."""
        likes, likers = history.likes, self._of_likers
        return strongest(likes.indptr, likes.indices, likes.data, likers, likers, items)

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


class User2Vec(User2VecSettings):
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
        folded = unit(sentences_of(pool) @ centroids)
        centre = _centre(folded)
        return Pool(
            neighbours=self.neighbours,
            centroids=centroids,
            centre=centre,
            known=KnownUsers.of(pool),
            ratings=pool.ratings,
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


def _search_among(vectors: Floats) -> "Neighbours":
    from recsys.search.neighbours import Neighbours

    return Neighbours(vectors)
