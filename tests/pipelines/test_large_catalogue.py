"""A catalogue with more untouched items than the models hold."""

import pandas as pd
import pytest

from recsys.publish import placing, run_data
from tests.pipelines.test_new_items import FIRST, NEW, films, genres_of, load, near
from tests.sites import sample, sqlite_only

HELD = 10


@pytest.fixture
def large(site, monkeypatch):
    monkeypatch.setattr(run_data, "MOST_UNTOUCHED", HELD)
    monkeypatch.setattr(placing, "ITEMS_AT_ONCE", 64)
    unknown = films(70, ["Action"], 9500).assign(genres="Unheard-of")
    site.load(sample()[0], pd.concat([sample()[1], films(80), unknown]))
    return site


def test_items_outside_the_models_have_all_that_the_others_have(large):
    load(large, films(1, ["Horror"], 9900).assign(added_at=pd.Timestamp.now("UTC")))
    large.train("--models=lfm")
    count = large.one("SELECT count(*) FROM items")
    assert large.one("SELECT items FROM runs") == count
    for view in ("item_stats", "item_vectors", "similar_items"):
        assert large.one(f"SELECT count(DISTINCT item_id) FROM {view}") == count
    assert large.one("SELECT count(DISTINCT position) FROM run_items") == count
    assert large.one("SELECT count(*) FROM similar_items") == 20 * count
    horror = [other for item in range(FIRST + 4, FIRST + 80, 8) for other in near(large, item)]
    assert genres_of(large, horror)["Horror"] >= 90
    assert {item for *_, item in large.sql(NEW)} == {9900}

    shelf = "SELECT item_id FROM popular_by_category WHERE category = 'Unheard-of'"
    assert len(large.column(shelf)) == 50
    large.sql(f"INSERT INTO blocked_items (item_id) {shelf} AND rank <= 15")
    large.run("refresh")
    assert len(large.column(shelf)) == 50
    assert large.one("SELECT count(*) FROM similar_items") == 20 * count


@sqlite_only
def test_only_a_model_of_ones_own_is_given_the_whole_catalogue(large):
    assert "placed by their content" in large.train("--models=lfm").stderr
    own = large.train("--models=tests.own_models:LikedTogether", "--force")
    assert "placed by their content" not in own.stderr
