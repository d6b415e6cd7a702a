"""Topics' labels, and the topics of items that nobody likes yet."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.dataset.catalogue import Catalogue
from recsys.ranking.topic_labels import topic_labels
from tests.sites import sample, sqlite_only

NOTHING = {"title": None}


def labels(*topics):
    """Each topic is a list of items' details, most liked first, or those of six equal items."""
    topics = [own if isinstance(own, list) else [own] * 6 for own in topics]
    rows = pd.DataFrame([item for own in topics for item in own]).reset_index(names="item_id")
    pairs = rows.reindex(columns=["item_id", "category"]).dropna()
    catalogue = Catalogue.of(pd.RangeIndex(len(rows)), rows, pairs)
    members = np.split(np.arange(len(rows)), np.cumsum([len(own) for own in topics[:-1]]))
    return topic_labels(members, np.full(len(rows), 5, np.int32), catalogue)


@pytest.mark.parametrize(
    "details, label",
    [
        ({"category": "Drama", "year": 1994}, "1990s Drama"),
        ({"category": "Nails", "title": "Gel"}, "Nails"),
        ({"brand": "Acme"}, "Acme"),
        ({"description": "time travel"}, "Time Travel"),
        ({"title": "SET OF 3 LUNCH BAGS"}, "Lunch Bags"),
        ({"title": "保温杯"}, "保温杯"),
        ({"title": "不锈钢保温杯"}, "不锈钢保温杯"),
        ({"title": "赤いランチバッグ"}, "ランチバッグ"),
        ({"title": "Red"}, "Like Red"),
        (NOTHING, "Topic 1"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_label_names_what_sets_a_topic_apart(details, label):
    assert labels(details, NOTHING, NOTHING)[0] == label


def test_a_label_agrees_with_the_best_known_titles():
    comedies = [{"category": "Comedy", "year": year} for year in [1994] * 4 + [1965, 1975] * 20]
    assert labels(comedies, NOTHING, NOTHING)[0] == "Comedy"
    mugs = [{"title": title} for title in ["Rug", "Lamp", "Vase", "Desk", *["Mug"] * 9]]
    assert labels(mugs, NOTHING, NOTHING)[0] == "Mug & More"


def test_a_word_gives_way_to_the_phrases_that_it_is_in():
    bags = [{"title": f"{kind} Bag"} for kind in ("Lunch", "Jumbo") * 4]
    assert labels(bags, NOTHING, NOTHING)[0] == "Lunch Bag & Jumbo Bag"


def test_what_every_topic_has_is_in_no_label():
    paths = ({"category": f"Beauty > {shelf}"} for shelf in ("Nails", "Hair"))
    assert labels(*paths) == ["Nails", "Hair"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.text(max_size=200), st.sampled_from("ab")), min_size=1, max_size=6))
def test_labels_are_distinct_and_short(topics):
    found = labels(*({"title": title, "category": category} for title, category in topics * 2))
    assert len({label.casefold() for label in found}) == len(found)
    assert all(0 < len(label) <= 100 for label in found)


@sqlite_only
def test_a_film_that_nobody_has_rated_joins_a_topic_of_its_genre(site):
    ratings, films = sample(600)
    unseen = films.groupby("genres").head(3)
    site.load(ratings[~ratings.movieId.isin(unseen.movieId)], films)
    site.train("--models=lfm", "--top-n=5", "--set=topics=8")
    named = dict(site.sql("SELECT item_id, label FROM item_topics JOIN topics USING (topic_id)"))
    assert np.mean([film.genres in named[film.movieId] for film in unseen.itertuples()]) > 0.8
