"""Similar items and topics."""

import pandas as pd
import pytest

import recsys
from recsys import Lfm
from recsys.ranking import likeness
from tests.histories import START, frame
from tests.sites import sample

UNRATED, RATED_ONCE, TWIN, BARE = 9001, 9002, 9003, 9004


def most_liked():
    return sample(600)[0].query("rating >= 4").movieId.mode()[0]


@pytest.fixture(scope="module")
def films():
    more = {"movieId": [UNRATED, RATED_ONCE], "title": "New", "genres": ["Horror", "Western"]}
    return pd.concat([sample(600)[1], pd.DataFrame(more)])


@pytest.fixture(scope="module")
def fitted(films):
    ratings = sample(600)[0]
    twin = ratings[ratings.movieId == most_liked()].assign(movieId=TWIN)
    rare = frame([(1, RATED_ONCE, 5, START), (1, BARE, 5, START)])
    return recsys.fit(pd.concat([ratings, twin, rare]), {"lfm": Lfm()}, items=films)


def test_an_item_is_never_its_own_neighbour_even_beside_an_equal_vector(fitted):
    near = fitted.similar_items(fitted.ratings.items)
    assert not (near.item_id == near.similar_item_id).any()
    assert (near.groupby("item_id").similar_item_id.nunique() == 10).all()
    assert near.groupby("item_id").score.is_monotonic_decreasing.all()
    assert near[near.item_id == most_liked()].similar_item_id.iloc[0] == TWIN


@pytest.mark.parametrize("item, genre", [(UNRATED, "Horror"), (RATED_ONCE, "Western")])
def test_an_item_with_one_rating_or_none_gets_neighbours_by_its_content(fitted, films, item, genre):
    near = fitted.similar_items([item])
    assert set(near.reason) == {"content"} and (near.score > 0).all()
    assert set(films.set_index("movieId").genres[near.similar_item_id]) == {genre}


def test_without_a_category_it_gets_the_popular_items_and_is_nobodys_chance_neighbour(fitted):
    assert set(fitted.similar_items([BARE]).reason) == {"popular"}
    assert BARE not in set(fitted.similar_items(fitted.ratings.items).similar_item_id)


def test_topics_find_the_genres_and_their_labels_say_so(site):
    site.load(*sample(600))
    site.train("--models=lfm", "--top-n=5", "--set=topics=8")
    topics = site.sql("SELECT topic_id, label, size FROM topics")
    assert len({label for _, label, _ in topics}) == len(topics) == 8
    named = 0
    for topic, label, size in topics:
        genres = site.column(
            "SELECT category FROM item_topics JOIN item_categories USING (item_id)"
            " WHERE topic_id = ?",
            topic,
        )
        assert len(genres) == size
        named += max(set(genres), key=genres.count) in label
    assert named >= 7


def test_past_a_size_the_search_is_approximate_and_the_run_records_its_recall(trained, monkeypatch):
    query = "SELECT item_id, similar_item_id FROM similar_items WHERE reason = 'taste'"
    fixed = "--models=lfm", "--set=lfm.weight=3", "--set=lfm.penalty=4"
    trained.sql("INSERT INTO blocked_items (item_id) VALUES (1)")
    trained.train(*fixed, "--force")
    exact = set(trained.sql(query))
    monkeypatch.setattr(likeness, "MOST_PAIRS", 1000)
    trained.train(*fixed, "--force")
    found = set(trained.sql(query))
    whole, recall = trained.column(
        "SELECT search_recall FROM runs WHERE run_id > 1 ORDER BY run_id"
    )
    assert whole == 1 and 0.95 <= recall < 1
    assert len(found & exact) / len(exact) == pytest.approx(recall, abs=0.04)
    assert all(item != other for item, other in found)
