from dataclasses import replace

import numpy as np
import pytest

from recsys import Lfm, Settings, User2Vec
from recsys.compute.blocks import threads
from recsys.evaluation.holdout import hold_out
from recsys.training import fitting
from recsys.training.choosing import choose_inputs
from recsys.training.stored_form import pack
from tests.histories import interactions
from tests.sites import sample


@pytest.fixture(scope="module")
def ratings():
    return interactions(sample()[0])


def test_by_time_the_newest_eighth_is_held_out(ratings):
    held = hold_out(ratings)
    assert held.later.mean() == pytest.approx(1 / 8, abs=0.01)
    assert held.past.times.max() < ratings.times[held.later].min()
    cases = held.cases("nightly", held.users("nightly"), 1000)
    assert cases.history.times.max() <= held.past.times.max() < cases.wanted.times.min()
    assert cases.wanted.liked.all() and cases.history.sizes.all()


def test_a_fresh_case_has_just_rated_and_wants_what_came_next(ratings):
    held = hold_out(ratings)
    cases = held.cases("fresh", held.users("fresh"), 1000, draws=3)
    last = cases.history.newest(1).times
    assert (last > held.past.times.max()).all()
    assert (cases.wanted.times >= cases.wanted.per_entry(last)).all()
    assert 1 <= cases.wanted.sizes.min() <= cases.wanted.sizes.max() <= 5
    assert not cases.history.ratings.multiply(cases.wanted.ratings).nnz


def test_a_case_of_taste_wants_older_likes_that_no_model_has_seen(ratings):
    held = hold_out(ratings)
    cases = held.cases("taste", held.users("taste"), 1000)
    assert len(cases) > 100 and cases.wanted.times.max() <= held.past.times.max() + 86_400
    assert not held.past.rows(cases.owners).ratings.multiply(cases.wanted.ratings).nnz
    assert not cases.history.ratings.multiply(cases.wanted.ratings).nnz


def test_without_times_it_is_held_out_at_random(ratings):
    held = hold_out(ratings.without_times())
    assert held.moments == ("random",)
    assert held.scattered.mean() == pytest.approx(1 / 8, abs=0.02)


def test_the_blends_inputs_see_nothing_of_the_held_out_future(ratings, monkeypatch):
    """Whatever the future holds, the scorers that are judged on it are the same to the byte."""
    future = hold_out(ratings).later
    other = replace(
        ratings,
        values=np.where(future, np.float32(5.5) - ratings.values, ratings.values),
        columns=np.where(future, (ratings.columns + 1) % len(ratings.items), ratings.columns),
    )
    judged, judge = [], fitting._judge

    def watched(trial, *more):
        judged.append(pack(trial.inputs, str))
        return judge(trial, *more)

    monkeypatch.setattr(fitting, "_judge", watched)
    models = {"lfm": Lfm(weight=3, penalty=9), "user2vec": User2Vec(dimensions=8, epochs=1)}
    with threads(1):
        published = [
            fitting.fit_blend(r, choose_inputs(Settings(), models), Settings()).blend.inputs
            for r in (ratings, other)
        ]
    assert len(judged) == 2 and len(set(judged)) == 1
    for name in published[0].keys() - {"newness"}:
        assert pack(published[0][name], str) != pack(published[1][name], str), name
