import numpy as np
import pytest

from recsys.evaluation.gate import Outcome, objection
from recsys.evaluation.metrics import Metric
from tests.sites import sample


def outcome(own, popular, error=0.005, variety=200, users=500):
    figures = {"blend": own, "popular": popular}
    metrics = [Metric(m, "nightly", "ndcg", 10, v, error, users) for m, v in figures.items()]
    return Outcome("blend", 1000, variety, metrics)


USUAL = [outcome(0.3, 0.1)] * 3


@pytest.mark.parametrize(
    "run, why",
    [
        (outcome(0.05, 0.1), "below popularity"),
        (outcome(0.11, 0.1), "against 3.0 in recent runs"),
        (outcome(0.3, 0.1, variety=12), "collapsed"),
    ],
)
def test_a_clearly_bad_run_is_kept_out_unless_it_is_the_first(run, why):
    assert why in objection(run, USUAL)
    assert objection(run, []) is None


@pytest.mark.parametrize(
    "run", [outcome(0.15, 0.05), outcome(0.08, 0.1, error=0.04), outcome(0, 0.1, users=5)]
)
def test_a_hard_night_or_noise_does_not_trip_it(run):
    assert objection(run, USUAL) is None


def test_a_half_finished_import_is_rejected_until_it_is_forced(trained):
    before = trained.list_of(1)
    trained.sql("DELETE FROM ratings WHERE user_id > 40")
    message = trained.refuses("train", "--models=lfm", code=3)
    assert "shrank" in message and "--force" in message
    assert trained.list_of(1) == before
    assert "shrank" in trained.one("SELECT error FROM runs WHERE status = 'rejected'")
    trained.train("--models=lfm", "--force")
    trained.train("--models=lfm")
    assert trained.one("SELECT run_id FROM runs WHERE is_live") == 4


def test_ratings_dealt_out_to_random_users_are_rejected(site):
    ratings = sample(900)[0]
    site.load(ratings)
    site.train("--models=lfm", "--top-n=10")
    before = site.sql("SELECT * FROM user_vectors WHERE user_id = 1")
    dealt = np.random.default_rng(0).permutation(ratings.userId)
    site.load(ratings.assign(userId=dealt), None, "--replace")
    assert "not published" in site.refuses("train", "--models=lfm", code=3)
    assert site.sql("SELECT * FROM user_vectors WHERE user_id = 1") == before
    assert site.one("SELECT count(error) FROM run_metrics WHERE run_id = 2 AND model = 'popular'")


def test_a_model_below_popularity_needs_forcing_only_once():
    assert objection(outcome(0.05, 0.1), [outcome(0.05, 0.1)]) is None
