"""What an input in a file of its own can do, once the registry has its line."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys
from recsys import Lfm
from recsys.models import registry
from recsys.models.contract import Input
from recsys.models.popular import ItemScores
from recsys.ranking import ranker
from recsys.ranking.blend import SERVED, ListSpec
from recsys.ranking.recommending import recommend
from recsys.ranking.request import Exclusions, Request
from tests.histories import checkerboard
from tests.own_models import LikedTogether
from tests.sites import sample

MODELS = {"lfm": Lfm(factors=8), "mine": LikedTogether()}


@pytest.fixture
def register(monkeypatch):
    def add(inputs):
        module = ModuleType("recsys.models.like_share")
        module.INPUTS = inputs
        monkeypatch.setitem(sys.modules, module.__name__, module)
        registry.built_in.cache_clear()

    yield add
    registry.built_in.cache_clear()


def test_the_input_of_the_development_page_joins_the_blend_and_is_stored(register, trained):
    page = (Path(__file__).parents[2] / "docs/development.md").read_text()
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    register(names["INPUTS"])
    trained.train()
    assert "classics" in str(trained.json("runs")[0]["learned"])
    trained.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (9999, 1, 5)")
    assert trained.json("refresh")["users"] == 1


class Shunning:
    def fit(self, ratings, start=None):
        return ItemScores(-1000 * ratings.catalogue.titles.eq("shunned").to_numpy(np.float32))


@pytest.mark.parametrize("repels", [True, False])
def test_an_input_can_read_the_catalogue_and_score_below_zero(register, repels, monkeypatch):
    monkeypatch.setattr(ranker, "learn", lambda examples, prior, pulls: (prior, pulls))
    prior = dict.fromkeys(["nightly", "fresh", "taste", "random"], 3.0)
    register([Input("shun", Shunning(), prior, reason=None, personal=False, repels=repels)])
    items = pd.DataFrame({"item_id": range(10), "title": "shunned"})
    lists = recsys.fit(checkerboard(), MODELS, items=items).recommend(n=3)
    assert (lists.item_id < 10).any() != repels


@dataclass(frozen=True)
class Published(ItemScores):
    tag = "published/1"

    def item_tables(self, ids, n):
        vectors = pa.array(self.scores[:, None].tolist(), pa.list_(pa.float32()))
        columns = {"item_id": ids, "model": pa.repeat("counts", len(ids)), "vector": vectors}
        return {"run_item_vectors": pa.table(columns)}


class Publishing:
    def fit(self, ratings, start=None):
        return Published(ratings.like_counts.astype(np.float32))


def test_a_model_can_publish_a_table_and_no_list_for_each_user(register, site):
    register([Input("counts", Publishing(), {}, role="model", own_list=False, stores=(Published,))])
    site.load(*sample())
    site.train("--models=lfm,counts")
    assert set(site.column("SELECT DISTINCT model FROM model_recommendations")) == {"blend", "lfm"}
    published = site.one("SELECT count(*) FROM item_vectors WHERE model = 'counts'")
    assert published == site.one("SELECT count(*) FROM item_stats")


class OddFirst:
    def rescore(self, history, items, scores, n):
        return scores + 100 * (items % 2).astype(np.float32)


def test_a_run_can_hold_any_number_of_lists_each_with_its_re_rankers():
    fitted = recsys.fit(sample()[0], MODELS)
    blend = fitted.fitted.blend.with_list("odd", ListSpec({"lfm": 1, "mine": 1}, (OddFirst(),)))
    request = Request(fitted.ratings, Exclusions.of(fitted.ratings.items))
    ((odd, usual),) = recommend(blend, request, 5, lambda b: (b.served("odd"), b.served(SERVED)))
    assert (odd.items % 2).mean() > 0.99 and (usual.items % 2).mean() < 0.8


@pytest.mark.parametrize("models", [MODELS, {"lfm": Lfm(factors=8)}], ids=["blend", "alone"])
def test_a_request_can_restrict_its_candidates(models):
    ratings = sample()[0]
    fitted, rated = recsys.fit(ratings, models), set(ratings.query("userId == 42").movieId)
    among = [*ratings.movieId.unique()[:80], -5]
    lists = fitted.recommend([42, 9999], n=100, among=among, blocked=among[:1])
    own, stranger = (list(lists.item_id[lists.user_id == user]) for user in (42, 9999))
    assert sorted(own) == sorted(set(among[1:-1]) - rated)
    assert sorted(stranger) == sorted(among[1:-1])
    assert own[0] == next(i for i in fitted.recommend([42], n=50).item_id if i in among[1:])
    assert fitted.recommend([42], among=[]).empty
