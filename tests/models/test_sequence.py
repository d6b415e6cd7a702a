"""The transformer, on histories whose order is planted."""

import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys import Lfm, Sequence, Settings
from recsys.compute.blocks import threads
from recsys.evaluation.holdout import hold_out
from recsys.models import sequence, transformer
from recsys.pipelines.intake.given import as_interactions
from tests.histories import START, checkerboard, frame, interactions
from tests.sites import sqlite_only

ITEMS, DAY = 60, 86_400
SMALL = {"dimensions": 32, "layers": 1, "length": 8}
FLAGS = [f"--set=sequence.{key}={value}" for key, value in SMALL.items()]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threads(1):
        yield


def walks(users=300):
    """A user goes on by 1 from an item that they gave five stars, and by 7 from one of four."""
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        item, day = random.integers(ITEMS), random.integers(100)
        for step, stars in enumerate(random.integers(4, 6, size=8)):
            rows.append((user, item, stars, START + (day + step) * DAY))
            item = (item + (1 if stars == 5 else 7)) % ITEMS
    return frame(rows)


def next_items(network, known, rows):
    history = interactions(rows).over(known.items)
    scores = network.score(network.embed(history), None)
    scores[history.ratings.nonzero()] = 0
    return known.items[scores.argmax(axis=1)].to_numpy()


@pytest.fixture(scope="module")
def walked():
    ratings = interactions(walks())
    return Sequence(**SMALL).fit(ratings), ratings


@pytest.mark.parametrize("stars, stride", [(5, 1), (4, 7)])
def test_the_last_item_and_its_rating_decide_what_comes_next(walked, stars, stride):
    rows = [(i, (i - 1) % ITEMS, 5, START) for i in range(ITEMS)]
    rows += [(i, i, stars, START + DAY) for i in range(ITEMS)]
    assert np.mean(next_items(*walked, rows) == (np.arange(ITEMS) + stride) % ITEMS) > 0.9


@pytest.mark.parametrize("cue", ["kind", "gap"])
def test_it_reads_kinds_and_gaps_also_in_float32_with_sampled_negatives(cue, monkeypatch):
    monkeypatch.setattr(transformer, "training_type", lambda: torch.float32)
    monkeypatch.setattr(sequence, "NEGATIVES", 8)
    rows = []
    for user in range(200):
        kind = "view" if cue == "kind" and user % 2 else "purchase"
        gap = DAY if cue == "gap" and user % 2 else 60
        rows += [(user, 10 + user % 7, "purchase", 0), (user, 2, kind, gap)]
        rows += [(user, user % 2, "purchase", 9 * DAY)]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "happened_at"])
    events["happened_at"] += START
    known = as_interactions(None, Settings(), events=events).pairs
    network, history = Sequence(**SMALL).fit(known), known.keep(known.steps_back() > 0)
    scores = network.score(network.embed(history), None)[:, known.items.get_indexer([0, 1])]
    assert np.array_equal(scores.argmax(axis=1), known.users % 2)


def test_an_item_that_nobody_has_had_starts_near_those_with_its_content():
    films = pd.DataFrame({"movieId": range(62), "genres": ["even", "odd"] * 31})
    known = as_interactions(checkerboard().query("rating == 5"), Settings(), films)
    network = Sequence(**SMALL, epochs=20).fit(known)
    logits = network.embed(known) @ network.item_vectors[known.items.get_indexer([60, 61])].T
    assert np.mean(logits.argmax(axis=1) == known.users % 2) > 0.95


def test_a_users_vector_is_the_same_in_any_company_and_ignores_what_is_past_its_length(walked):
    network, known = walked
    sizes = [1, 3, 9, 30]
    rows = [(n, k, 5, START - k * DAY) for n in sizes for k in range(n)]
    history = interactions(rows).over(known.items)
    together = network.embed(history.keep(history.per_entry(history.sizes) != 3))
    for row in (0, 2, 3):
        assert together[row] == pytest.approx(network.embed(history.rows(np.r_[row]))[0], abs=1e-4)
    assert together[2] == pytest.approx(together[3], abs=1e-4)
    assert not network.score(together, None)[1].any()


@settings(max_examples=20)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 9))
def test_targets_are_the_users_own_later_items_and_their_past_is_no_negative(sizes, length):
    rows = [(u, 100 * u + k, 5, START + k) for u, size in enumerate(sizes) for k in range(size)]
    known = interactions(rows)
    ids, random = known.items.to_numpy(), np.random.default_rng(0)
    for make in islice(sequence._lessons(known, np.arange(len(ids)), length, random), 2):
        lesson = make()
        own = ids[lesson.tokens.items]
        assert set(own.ravel()) == set(ids) and np.array_equal(lesson.tokens.depths, own % 100)
        for ahead, shares in enumerate(lesson.shares, 1):
            follows = ids[lesson.items[:, ahead : ahead + length]] == own + ahead
            assert np.array_equal(shares > 0, follows)
        negatives, own = ids[lesson.negatives], own.reshape(-1, 1)
        met = (negatives // 100 == own // 100) & (negatives <= own + len(lesson.shares))
        assert np.array_equal(lesson.had, met)


def test_no_place_sees_a_later_one_or_another_user(walked):
    network, known = walked
    weights = {name: torch.tensor(array) for name, array in network.weights.items()}
    tokens = sequence.Tokens.of(known).at(np.arange(5, 13)[None])  # a user starts at place 3
    items = torch.tensor(network.item_vectors[tokens.items], requires_grad=True)
    transformer._states(weights, items, tokens, lambda values: values)[0, 5, 0].backward()
    assert items.grad[0].any(axis=1).nonzero().ravel().tolist() == [3, 4, 5]


def test_the_stored_order_of_one_moments_items_teaches_nothing():
    known = interactions([(user, item, 5, START) for user in range(200) for item in range(10)])
    lesson = next(sequence._lessons(known, np.arange(10), 10, np.random.default_rng(0)))()
    assert np.mean(np.diff(lesson.tokens.items) == 1) < 0.15


def test_it_stops_early_on_noise(monkeypatch):
    monkeypatch.setattr(sequence, "LESSON", 256)
    random = np.random.default_rng(0)
    rows = [
        (u, i, 5, START + k) for u in range(80) for k, i in enumerate(random.permutation(40)[:9])
    ]
    assert Sequence(**SMALL, epochs=10**6).fit(interactions(rows)).lessons < 1000


def test_a_network_that_has_diverged_is_not_taken_for_the_best(walked):
    network, known = walked
    _, cases = sequence._set_aside(known, np.random.default_rng(0))
    diverged = replace(network, item_vectors=network.item_vectors * np.nan)
    assert sequence._log_rank(diverged, *cases) > sequence._log_rank(network, *cases)


def test_both_fits_together_keep_to_the_minutes(monkeypatch):
    """By a clock on which a step takes a second."""
    taken, step = [], transformer.Learner.step
    monkeypatch.setattr(transformer.Learner, "step", lambda *a: taken.append(step(*a)))
    monkeypatch.setattr(sequence, "monotonic", lambda: len(taken))
    recsys.fit(walks(), {"sequence": Sequence(**SMALL, minutes=1)})
    assert 55 <= len(taken) <= 60


def test_the_model_that_is_checked_has_seen_no_held_out_rating(monkeypatch):
    taught, trained = [], sequence.Sequence._trained

    def watched(self, first, ratings, *rest):
        taught.append(set(zip(*ratings.ratings.nonzero(), strict=True)))
        return trained(self, first, ratings, *rest)

    monkeypatch.setattr(sequence.Sequence, "_trained", watched)
    fitted = recsys.fit(walks(), {"sequence": Sequence(**SMALL, epochs=1)})
    past = hold_out(fitted.ratings).past
    rehearsal, final = taught
    assert rehearsal < set(zip(*past.ratings.nonzero(), strict=True)) < final


def test_a_fit_repeats_also_where_threads_share_its_steps(monkeypatch):
    monkeypatch.setattr(sequence, "LESSON", 24)
    monkeypatch.setattr(sequence, "thread_count", lambda: 2)
    known, model = interactions(walks(users=400)), Sequence(**SMALL, epochs=1)
    first, second = model.fit(known), model.fit(known)
    assert np.array_equal(first.item_vectors, second.item_vectors)


def test_a_fit_leaves_the_one_that_it_continues_as_it_was(walked):
    network, known = walked
    before = network.item_vectors.copy()
    second = Sequence(**SMALL).fit(known, replace(network, lessons=9))
    assert np.array_equal(network.item_vectors, before)
    assert not np.array_equal(second.item_vectors, before)


@pytest.mark.parametrize(
    "rows", [[(1, 1, 5)], [(1, i, 5) for i in range(8)], [(u, 1, 5) for u in range(8)]]
)
def test_tiny_data_gives_finite_vectors(rows):
    models = {"it": Sequence(**SMALL, epochs=3)}
    fitted = recsys.fit(frame(rows), models, settings=Settings(scale=5))
    assert np.isfinite(fitted.user_vectors("it")).all(axis=None)


@pytest.mark.parametrize("name", ["marks", "distances", "down"])
def test_stored_weights_of_a_wrong_shape_are_refused(walked, name):
    network, _ = walked
    network.check(ITEMS)
    weights = {**network.weights, name: network.weights[name][:, 1:].copy()}
    with pytest.raises(ValueError, match="shape"):
        replace(network, weights=weights).check(ITEMS)


def test_refresh_follows_a_newcomers_last_item(site):
    site.load(walks())
    site.train("--models=lfm,sequence", "--threads=1", "--set=sequence.epochs=50", *FLAGS)
    site.load(frame([(999, 20, 5, START + 108 * DAY), (999, 21, 4, START + 109 * DAY)]))
    site.run("refresh")
    first = "SELECT item_id, reason FROM recommendations WHERE user_id = 999 AND rank = 1"
    assert site.sql(first) == [(28, "next")]


def test_evaluate_says_what_it_adds_and_what_that_costs():
    models = {"lfm": Lfm(factors=4), "sequence": Sequence(**SMALL, epochs=50)}
    figures = recsys.evaluate(walks(), models).query("split == 'fresh'")
    value = figures.set_index(["model", "metric"]).value
    gain = value["blend", "ndcg"] - value["without sequence", "ndcg"]
    assert value["sequence", "gain"] == pytest.approx(gain) and gain > 0
    assert value["sequence", "seconds"] > 0


def test_evaluate_reads_the_items_that_it_is_given():
    films, seen = pd.DataFrame({"movieId": range(ITEMS), "genres": "Drama"}), []

    class Watched(Sequence):
        def fit(self, ratings, start=None):
            seen.extend(ratings.catalogue.category_names)
            return super().fit(ratings, start)

    recsys.evaluate(walks(60), {"it": Watched(**SMALL, epochs=1)}, items=films)
    assert set(seen) == {"Drama"}


@sqlite_only
def test_evaluate_trains_it_only_where_it_is_named(trained):
    unnamed = trained.run("evaluate", "--set=user2vec.epochs=1").stdout
    assert unnamed.count("sequence") == 1 and "--models lfm,user2vec,sequence" in unnamed
    named = trained.run("evaluate", "--models=lfm,sequence", "--set=sequence.epochs=1", *FLAGS)
    assert "s to training, and changes the blend's nDCG@10 by" in named.stdout


def test_a_run_without_it_pays_nothing_for_torch():
    code = "import recsys.models.sequence, sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
