"""Every model goes through the same tests, with a planted checkerboard as the oracle."""

import numpy as np
import pytest

import recsys
from recsys import Lfm, LfmSgd, Sequence, User2Vec
from recsys.errors import BadData
from recsys.training.stored_form import pack, unpack
from tests.histories import checkerboard, frame, interactions
from tests.own_models import Gloomy, LikedTogether

MODELS = {
    "lfm": Lfm(factors=4),
    "lfm-sgd": LfmSgd(factors=4),
    "user2vec": User2Vec(dimensions=16, neighbours=20),
    "user2vec on a sample": User2Vec(dimensions=16, neighbours=20, budget=1800, pool=90),
    "sequence": Sequence(dimensions=16, layers=1, length=16, epochs=30),
    "a user's own": LikedTogether(),
    "below zero": Gloomy(),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def fitted(model):
    return recsys.fit(checkerboard(), {"it": model})


def own_kind(lists):
    return (lists.user_id % 2 == lists.item_id % 2).mean()


def test_it_recovers_the_checkerboard(fitted):
    assert own_kind(fitted.recommend(n=5)) > 0.95


def test_it_folds_in_users_whom_it_never_saw(fitted):
    strangers = checkerboard(users=30, seed=1).assign(userId=lambda f: f.userId + 1000)
    lists = fitted.recommend_from(strangers, n=5)
    assert set(lists.user_id) == set(strangers.userId)
    assert own_kind(lists) > 0.95


def test_lists_are_whole_ordered_and_free_of_what_was_rated(fitted):
    lists, ratings = fitted.recommend(n=100), checkerboard()
    for user, own in lists.groupby("user_id"):
        rated = ratings[ratings.userId == user]
        assert sorted(own.item_id) == sorted(set(range(60)) - set(rated.movieId))
        assert list(own["rank"]) == list(range(1, len(own) + 1))
        assert np.isfinite(own.score).all() and own.score.is_monotonic_decreasing
        assert set(own.because_item_id.dropna()) <= set(rated[rated.rating == 5].movieId)


def test_scores_of_chosen_items_agree_with_those_of_all_also_once_stored(fitted):
    scorer, history = fitted.fitted.blend.inputs["it"].scorer, fitted.ratings.rows(slice(9))
    everything = scorer.score(scorer.embed(history), None)
    classes = {}
    data = pack(scorer, lambda kind: classes.setdefault(kind.__name__, kind).__name__)
    stored = unpack(data, classes.get)[-1]
    items = np.random.default_rng(0).integers(60, size=(9, 7), dtype=np.int32)
    chosen = stored.score(stored.embed(history), items)
    assert everything.shape == (9, 60)
    assert chosen == pytest.approx(np.take_along_axis(everything, items, 1), abs=1e-5)


TINY = {
    "one rating": [(1, 1, 5)],
    "one user": [(1, item, 5 - item % 4) for item in range(8)],
    "one item": [(user, 1, 5) for user in range(8)],
    "all equal": [(u, i, 5) for u in range(10) for i in range(10) if (u + i) % 3],
    "everyone rated everything": [(u, i, 1 + (u + i) % 5) for u in range(20) for i in range(20)],
    "ten by ten": [(u, i, 1 + (u * i) % 5) for u in range(10) for i in range(10) if u != i],
}


@pytest.mark.parametrize("case", TINY)
@pytest.mark.parametrize("names", ["lfm", "user2vec", "lfm,user2vec"])
def test_tiny_data_gives_finite_vectors_and_every_item_that_is_left(case, names):
    ratings = frame(TINY[case])
    fitted = recsys.fit(ratings, settings=recsys.Settings(models=names, scale=5))
    lists = fitted.recommend()
    assert len(lists) == ratings.userId.nunique() * ratings.movieId.nunique() - len(ratings)
    assert np.isfinite(lists.score.astype(float)).all()
    assert all(np.isfinite(fitted.user_vectors(name)).all(axis=None) for name in names.split(","))


def test_when_nobody_likes_anything_the_error_names_the_threshold():
    with pytest.raises(BadData, match=r"reaches 4.*like_threshold"):
        recsys.fit(frame([(u, i, 2 + u % 2) for u in range(5) for i in range(5)]))


def test_a_model_cannot_disturb_the_ratings_by_sorting_its_matrix():
    ratings = interactions(checkerboard())
    before = ratings.columns.copy()
    ratings.ratings.sort_indices()
    ratings.likes.sort_indices()
    assert np.array_equal(ratings.columns, before)
