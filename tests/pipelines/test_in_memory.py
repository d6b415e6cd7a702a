import tracemalloc

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Lfm, User2Vec
from recsys.errors import BadSettings, UnknownId
from tests.own_models import LikedTogether
from tests.sites import sample


@pytest.fixture(scope="module")
def fitted():
    return recsys.fit(sample()[0], {"lfm": Lfm()}, items=sample()[1])


def test_a_frame_and_a_database_give_the_same_lists(fitted, site):
    recsys.load(site.settings(), ratings=sample()[0], items=sample()[1])
    run = recsys.train(site.settings(), {"lfm": Lfm()})
    assert (run.status, run.is_live, run.users) == ("published", True, 150)
    assert list(fitted.recommend([42], n=10).item_id) == site.list_of(42)[:10]


def test_a_stranger_gets_popular_items_and_blocked_ones_stay_out(fitted):
    best = fitted.recommend(42, n=1).item_id[0]
    lists = fitted.recommend(["42", "nobody"], n=3, blocked=[best])
    assert list(lists.user_id) == [42] * 3 + ["nobody"] * 3
    assert best not in set(lists.item_id)
    assert set(lists.reason[3:]) == {"popular"}
    with pytest.raises(UnknownId):
        fitted.similar_items([-1])


def test_evaluate_takes_models_by_name():
    metrics = recsys.evaluate(sample()[0], {"small": Lfm(factors=16), "mine": LikedTogether()})
    assert {"small", "mine", "blend", "popular"} <= set(metrics.model)


def test_no_array_of_all_users_by_all_items_or_users_is_ever_made():
    """One such array would be 20 GB or more."""
    random = np.random.default_rng(0)
    pairs = {"userId": np.arange(400_000) // 2, "movieId": random.integers(25_000, size=400_000)}
    models = {
        "lfm": Lfm(factors=4, weight=3, penalty=1, sweeps=2),
        "user2vec": User2Vec(dimensions=4, window=2, epochs=1, budget=20_000, pool=500),
    }
    tracemalloc.start()
    try:
        fitted = recsys.fit(pd.DataFrame(pairs), models, settings=recsys.Settings(top_n=1))
        assert len(fitted.recommend(n=1)) == 200_000
        assert tracemalloc.get_traced_memory()[1] < 500e6
    finally:
        tracemalloc.stop()


def test_ids_may_be_given_as_pandas_leaves_them(fitted):
    best, *rest = fitted.recommend([42]).item_id
    for users in ([42.0], [42, None], pd.Series([42, None]), np.int32(42)):
        assert fitted.recommend(users).item_id[0] == best
    for blocked in (best, str(best), [float(best)]):
        assert list(fitted.recommend(42, blocked=blocked).item_id)[:9] == rest


def test_a_frames_text_ids_come_back_as_text():
    ratings = sample()[0].astype({"userId": "str"})
    lists = recsys.fit(ratings, {"lfm": Lfm()}).recommend("42")
    assert lists.user_id[0] == "42" and lists.item_id.dtype == "int64"


@pytest.mark.parametrize("models", [[Lfm()], {"m": Lfm}, {"m": object()}, {"blend": Lfm()}])
def test_models_given_the_wrong_way_are_a_clear_error(models):
    with pytest.raises(BadSettings):
        recsys.fit(sample()[0], models)
