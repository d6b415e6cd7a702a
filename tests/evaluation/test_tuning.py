import json

import pytest

from recsys import Lfm
from recsys.evaluation import tuning
from recsys.evaluation.holdout import hold_out
from recsys.evaluation.tuning import tune
from tests.histories import interactions
from tests.sites import sample


@pytest.fixture(scope="module")
def tuned():
    held = hold_out(interactions(sample(600)[0]), "random")
    cases = [held.cases("random", held.users("random"), 1000)]
    return lambda model, last: tune(model, held.past, cases, last)[0]


@pytest.mark.parametrize("penalty", [1, 400])
def test_a_poor_choice_of_the_last_run_does_not_stick(tuned, penalty):
    assert 5 < tuned(Lfm(weight=3), last={"weight": 3, "penalty": penalty}).penalty < 40


def test_it_climbs_out_of_a_poor_guess(tuned, monkeypatch):
    monkeypatch.setattr(
        Lfm, "guess", lambda self, ratings: {"weight": 3, "penalty": self.penalty or 4}
    )
    assert 7 < tuned(Lfm(weight=3), last=None).penalty < 40


def test_a_large_site_tries_few_steps_from_a_good_choice_and_leaves_a_poor_one(tuned, monkeypatch):
    def values_of(model):
        return {"weight": model.weight, "penalty": model.penalty}

    good, fits, fit = values_of(tuned(Lfm(), last=None)), [], Lfm.fit
    monkeypatch.setattr(tuning, "LARGE", 0)
    monkeypatch.setattr(Lfm, "fit", lambda *given: fits.append(1) or fit(*given))
    assert values_of(tuned(Lfm(), last=good)) == good and len(fits) <= 4
    assert 5 < tuned(Lfm(weight=3), last={"weight": 3, "penalty": 400}).penalty < 40


def test_a_value_that_the_user_sets_is_never_overridden(tuned):
    assert tuned(Lfm(weight=77.7777), last={"weight": 3, "penalty": 20}).weight == 77.7777
    assert tuned(Lfm(penalty=0.123456), last={"weight": 3, "penalty": 20}).penalty == 0.123456


def test_a_run_records_the_values_that_it_used(trained):
    trained.train("--models=lfm", "--set=lfm.weight=7")
    learned = trained.one("SELECT learned FROM runs WHERE is_live")
    chosen = (learned if trained.postgres else json.loads(learned))["tuned"]["lfm"]
    assert chosen["weight"] == 7 and chosen["penalty"] > 0
