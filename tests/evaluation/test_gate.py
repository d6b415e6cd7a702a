from dataclasses import replace

import numpy as np
import pytest

from recsys.evaluation.gate import Outcome, objection
from recsys.evaluation.metrics import Metric
from tests.sites import sample


def outcome(own, popular, error=0.005, overlap=0.1, empty=0, users=500):
    figures = {"blend": own, "popular": popular}
    metrics = [Metric(m, "nightly", "ndcg", 10, v, error, users) for m, v in figures.items()]
    shares = {"overlap": overlap, "empty": empty}
    metrics += [Metric("blend", "published", m, 10, v, 0, 500) for m, v in shares.items()]
    return Outcome("blend", 1000, metrics)


USUAL = [outcome(0.3, 0.1)] * 3


@pytest.mark.parametrize(
    "run, why",
    [
        (outcome(0.05, 0.1), "below popularity"),
        (outcome(0.11, 0.1), "against 3.0 in recent runs"),
        (outcome(0.3, 0.1, overlap=0.6), "alike"),
        (outcome(0.3, 0.1, empty=0.9), "empty"),
        (outcome(0.3, 0.1, users=5), "too few held-out likes"),
    ],
)
def test_a_clearly_bad_run_is_kept_out_unless_it_is_the_first(run, why):
    assert why in objection(run, USUAL)
    assert objection(run, []) is None


@pytest.mark.parametrize(
    "run", [outcome(0.15, 0.05), outcome(0.08, 0.1, error=0.04), outcome(0.6, 0.55)]
)
def test_a_hard_night_a_rush_or_noise_does_not_trip_it(run):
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


def test_few_users_reject_nothing_on_a_small_site():
    assert objection(outcome(0, 0.1, users=5), [outcome(0.3, 0.1, users=35)]) is None


def test_lists_that_stay_alike_are_held_back_for_one_night_unless_they_are_also_worse():
    alike = outcome(0.3, 0.1, overlap=0.6)
    assert objection(alike, USUAL, refused=alike)
    assert objection(replace(alike, ratings=1100), USUAL, refused=alike) is None
    assert objection(alike, [alike, *USUAL]) is None
    assert objection(outcome(0.11, 0.1, overlap=0.6), USUAL, refused=alike)


def test_train_and_status_say_that_the_lists_are_empty_and_why(site):
    rows = "".join(f"{u},{i},{1 + (u * i + u) % 5}\n" for u in range(20) for i in range(10))
    site.load("user_id,item_id,rating\n" + rows)
    assert "100% of the lists are empty: every item is rated" in site.train().stdout
    assert "empty: every item is rated" in site.refuses("status", code=7)


def test_each_printed_metric_comes_with_its_error_and_its_users(trained):
    lines = [line for line in trained.run("status").stdout.splitlines() if "nDCG" in line]
    assert len(lines) == 3 and all("±" in line and " users" in line for line in lines)
    stored = trained.column("SELECT metric FROM run_metrics WHERE split = 'published'")
    assert sorted(stored) == ["commonest", "empty", "overlap"]
