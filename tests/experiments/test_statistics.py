"""The promises of the intervals, on a small and seeded copy of the benchmark."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.experiments import Shop, simulate
from recsys.experiments.dealing import deal
from recsys.experiments.results import METRICS, Look, results_of
from recsys.settings.experiment import Variant


def revenue(look, finished=False):
    return results_of(look, finished)[-1]


def look_of(shop, day=30):
    return next(islice(shop.looks(0), day - 1, None))


@pytest.mark.parametrize("control_share", [0.5, 0.1])
def test_daily_looks_seldom_claim_a_lift_that_is_not_there(control_share):
    figures = simulate(Shop(1000, control_share=control_share), 40)
    assert figures["ever claim a difference"] <= 0.05
    assert figures["ever call the shares off"] == 0


def test_a_planted_lift_is_covered_at_every_look_and_found():
    figures = simulate(Shop(4000, lift=0.4), 20)
    assert figures["cover the lift in revenue at every look"] >= 0.95
    assert figures["find more revenue"] >= 0.9


def test_users_pasts_narrow_the_interval():
    known, unknown = (revenue(look_of(Shop(10_000, past=past))) for past in (True, False))
    width = known["lift_high"] - known["lift_low"]
    assert width < 0.85 * (unknown["lift_high"] - unknown["lift_low"])


def test_one_huge_order_moves_the_mean_and_not_the_lift():
    look = look_of(Shop(10_000))
    huge = look.since["revenue"].copy()
    huge[np.flatnonzero(look.places)[0]] += 1e9
    before, after = revenue(look), revenue(replace(look, since={**look.since, "revenue": huge}))
    assert after["mean"] > 1000 * before["mean"]
    for name in ("lift", "lift_low", "lift_high"):
        assert after[name] == pytest.approx(before[name], abs=0.02)


def test_the_days_needed_fall_with_more_users_and_are_not_given_once_it_has_ended():
    small, large = (look_of(Shop(users), day=3) for users in (5000, 50_000))
    few, many = revenue(small), revenue(large)
    assert few["days_needed"] > 3 * many["days_needed"]
    assert f"About {many['days_needed']} more days" in many["verdict"]
    assert "days" not in revenue(small, finished=True)["verdict"]


def shop_of(since, recent, days, seed=0):
    places = np.random.default_rng(seed).integers(0, 2, len(since), np.int32)
    variants = [Variant(name, "blend", 0.5) for name in ("control", "ours")]
    periods = (dict.fromkeys(METRICS, values) for values in (since, recent, 0 * recent))
    return Look(variants, places, *periods, days=days)


@pytest.mark.parametrize("known", [0, 100])
def test_new_customers_with_one_order_each_prove_nothing(known):
    new = np.arange(known + 40) >= known
    for seed in range(10):
        row = revenue(shop_of(9.99 * new, 9.99 * ~new, days=1, seed=seed))
        assert row["finding"] == "unclear" and row["lift_low"] < -0.1 < 0.1 < row["lift_high"]


def test_no_difference_is_declared_before_users_have_had_a_week_to_come_back():
    orders = np.ones(2000)
    first, seventh = (revenue(shop_of(orders, 0 * orders, days)) for days in (1.01, 6.99))
    assert (first["finding"], first["days_needed"], seventh["finding"]) == ("unclear", 6, "same")


def test_no_end_is_promised_once_the_orders_have_stopped_coming():
    recent = np.random.default_rng(0).poisson(1, 20_000) * 1.0
    assert revenue(shop_of(0 * recent, recent, days=0))["days_needed"] < 14
    row = revenue(shop_of(0 * recent, recent, days=14))
    assert row["days_needed"] is None and "Check that new rows arrive" in row["verdict"]


AMOUNTS = st.sampled_from([0, 0, 1, 2, 19.9, 1e9])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), AMOUNTS, AMOUNTS), max_size=12), st.integers(1, 30))
def test_any_users_get_ordered_finite_figures(users, copies):
    places, since, before = np.array(users * copies).reshape(-1, 3).T
    variants = [Variant(name, "blend", 1 / 3) for name in "abc"]
    periods = (dict.fromkeys(METRICS, values) for values in (since, before, before))
    for row in results_of(Look(variants, places.astype(np.int32), *periods, days=0)):
        lifts = [row[name] for name in ("lift_low", "lift", "lift_high") if row[name] is not None]
        assert np.isfinite([row["mean"], *lifts]).all()
        assert sorted([-1, *lifts]) == [-1, *lifts] and "nan" not in row["verdict"]


def test_dealing_follows_the_shares_and_is_independent_between_experiments():
    first, second = (deal(name, [0.2, 0.8], range(20_000)) for name in ("spring", "summer"))
    assert first.mean() == pytest.approx(0.8, abs=0.01)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
