import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from recsys import User2Vec
from recsys.models.word2vec import Shuffled
from tests.histories import checkerboard, frame, interactions


def test_a_score_is_the_neighbours_warmth_weighted_by_their_cosines():
    ratings = interactions(checkerboard())
    pool = User2Vec(dimensions=16, epochs=2).fit(ratings)
    users = pool.embed(ratings)
    cosines = users.vectors @ users.vectors.T
    np.fill_diagonal(cosines, -1)
    weights = np.where(cosines >= np.sort(cosines)[:, [-80]], cosines.clip(0), 0)
    expected = (
        weights / weights.sum(axis=1, keepdims=True) @ ratings.matrix(ratings.warmth).toarray()
    )
    assert pool.score(users, None) == pytest.approx(expected, abs=0.02)


def test_a_user_whose_ratings_changed_is_folded_in_and_is_not_their_own_neighbour():
    ratings = interactions(checkerboard())
    pool = User2Vec(dimensions=16, epochs=2).fit(ratings)
    changed = pool.embed(ratings.rows(slice(1)).newest(10))
    assert changed.vectors[0] != pytest.approx(pool.trained[0])
    assert 0 not in changed.nearest.items[0]
    assert (changed.nearest.items[0, :20] % 2 == 0).all()


def test_no_word_of_a_long_sentence_is_lost_and_each_epoch_has_a_new_order():
    corpus = Shuffled(sp.csr_array(np.ones((1, 25_001))), np.random.default_rng(0))
    first, second = list(corpus), list(corpus)
    assert max(map(len, first)) <= 10_000
    assert sorted(int(word) for part in first for word in part) == list(range(25_001))
    assert first != second


def test_each_of_30000_users_who_liked_one_movie_has_a_vector_that_reflects_it():
    fans = frame([(1000 + user, 999, 5) for user in range(30_000)])
    ratings = interactions(pd.concat([checkerboard().drop(columns="timestamp"), fans]))
    pool = User2Vec(dimensions=16, window=3, epochs=2).fit(ratings)
    vectors = pool.embed(ratings.rows(np.r_[:120, 120:30_120:97])).vectors
    others, fans = vectors[:120], vectors[120:]
    assert (fans @ fans.mean(axis=0)).min() > 0.9 > (others @ fans.mean(axis=0)).max()


def test_past_the_budget_a_sample_is_trained_and_everybody_is_folded_in():
    ratings = interactions(checkerboard())
    pool = User2Vec(dimensions=16, budget=1000, pool=70).fit(ratings)
    assert ratings.sizes[ratings.users.get_indexer(pool.sample)].sum() <= 1000
    assert (pool.trained, len(pool.known.ids)) == (None, 70)
    assert pool.embed(ratings).vectors.any(axis=1).all()
