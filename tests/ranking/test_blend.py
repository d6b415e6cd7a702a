import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Lfm, User2Vec
from recsys.errors import BadModel
from recsys.models.reasons import REASONS
from recsys.ranking import ranker
from recsys.ranking.blend import SERVED, ListSpec
from recsys.ranking.recommending import Recommendations
from recsys.ranking.request import Exclusions, Request
from tests.histories import START, checkerboard, frame
from tests.own_models import Broken, Gloomy
from tests.sites import sample

MODELS = {"lfm": Lfm(), "user2vec": User2Vec(dimensions=16, window=5, epochs=3)}


@pytest.fixture(scope="module")
def fitted():
    return recsys.fit(sample(600)[0], MODELS)


def test_the_ranker_finds_the_weights_that_made_the_choices():
    random, truth = np.random.default_rng(0), np.array([[2.0, -1.0, 0.0], [-2.0, 0.0, 1.0]])
    features = random.random((6000, 3, 30), np.float32) * 3
    terms = np.c_[np.ones(6000), random.integers(2, size=6000)].astype("f4")
    scores = np.einsum("us,usk->uk", terms @ truth, features) + random.gumbel(size=(6000, 30))
    targets = np.eye(30, dtype="f4")[scores.argmax(axis=1)]
    examples = ranker.Examples(features, np.ones((6000, 30), bool), targets, terms)
    prior, pulls = np.full((2, 3), 0.5), np.ones((2, 3))
    assert ranker.learn([examples], prior, np.diag(pulls.ravel()))[0] == pytest.approx(
        truth, abs=0.1
    )
    assert np.array_equal(ranker.learn([], prior, np.diag(pulls.ravel()))[0], prior)


def test_a_reason_is_that_of_the_inputs_which_add_most_to_the_score(fitted):
    weights = dict.fromkeys(fitted.fitted.blend.inputs, 0.3) | {"user2vec": 0.7, "popular": -0.1}
    blend = fitted.fitted.blend.with_list("it", ListSpec(weights))
    request = Request(fitted.ratings.rows(slice(40)), Exclusions.of(fitted.ratings.items))
    block = Recommendations(blend, request, 50)
    lists, found = block.served("it"), block.candidates(blend.lists["it"])
    places = (found.items[:, None, :] == lists.items[:, :, None]).argmax(axis=2)
    parts = pd.DataFrame(
        [
            weights[o.name] * np.take_along_axis(f, places, 1).ravel()
            for o, f in zip(found.scorings, found.features, strict=True)
        ],
        index=[scoring.input.reason for scoring in found.scorings],
    )
    assert lists.scores.ravel() == pytest.approx(parts.sum().to_numpy(), abs=1e-4)
    reasons = [REASONS[code] for code in lists.reasons.ravel()]
    assert reasons == list(parts.groupby(level=0).sum().idxmax())
    assert {"taste", "similar_users", "next", "trending"} <= set(reasons)
    assert (lists.because[lists.reasons == REASONS.index("trending")] == -1).all()
    assert (lists.because[lists.reasons == REASONS.index("taste")] >= 0).any()


def test_a_user_with_only_one_star_ratings_gets_a_full_list_with_honest_reasons(fitted):
    lists = fitted.recommend_from(frame([(9999, item, 1, START) for item in (1, 2, 3)]), n=50)
    assert len(lists) == 50
    assert "taste" not in set(lists.reason) and lists.because_item_id.isna().all()


def test_an_input_that_is_clearly_better_is_served_instead(monkeypatch):
    monkeypatch.setattr(ranker, "learn", lambda examples, prior, pulls: (-prior, pulls))
    fitted = recsys.fit(sample(600)[0], MODELS)
    assert len(fitted.fitted.blend.lists[SERVED].weights) == 1
    (served,) = fitted.fitted.blend.lists[SERVED].weights
    scores = fitted.metrics.query("metric == 'ndcg'").set_index("model").value
    assert fitted.fitted.blend.inputs[served].personal and list(scores["blend"]) == list(
        scores[served]
    )


def test_the_popular_list_is_trending_where_that_predicts_better():
    """Each of 40 weeks has its own hit, and the first had the biggest audience."""
    random = np.random.default_rng(0)
    rows = [(u, 0, 5, START) for u in range(600)]
    rows += [(u, 1 + i, 5, START + 1 + u) for i in range(12) for u in range(300 + i)]
    rows += [(u, 50, 5, START + 10_000 + int(random.integers(999))) for u in range(500)]
    rows += [(u, 51, 5, START + 10_000 + int(random.integers(999))) for u in range(250)]
    fitted = recsys.fit(frame(rows), {"lfm": Lfm(factors=2)})
    assert list(fitted.recommend(["stranger"], n=1).item_id) == [50]


@pytest.mark.parametrize("seed", range(3))
def test_a_users_own_model_joins_the_blend_whatever_the_origin_of_its_scores(seed):
    """For most users, it scores fewer than twenty unseen items above its mean."""
    fitted = recsys.fit(checkerboard(seed=seed), {"a": Gloomy(), "b": Gloomy()})
    lists = fitted.recommend(n=5)
    assert (lists.user_id % 2 == lists.item_id % 2).mean() > 0.95


def test_a_score_that_is_nan_is_an_error_that_names_the_model():
    with pytest.raises(BadModel, match=r'"mine".*NaN'):
        recsys.fit(checkerboard(), {"mine": Broken()})


def test_a_user_about_whom_nothing_is_known_gets_the_popular_list(fitted):
    popular = list(fitted.ratings.items[fitted.fitted.blend.popular.index.order[:10]])
    newcomer = frame([(9999, 777_777, 5, START)])
    for lists in (fitted.recommend([9999]), fitted.recommend_from(newcomer)):
        assert list(lists.item_id) == popular and set(lists.reason) == {"popular"}
