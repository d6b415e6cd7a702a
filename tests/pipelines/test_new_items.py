"""Items that are added after a run, or shortly before one."""

import importlib
import json
import uuid
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

import recsys
from recsys.data.sample import NOUNS
from recsys.publish import announcing
from tests.pages.test_pages import best, ids, ranked
from tests.sessions.test_cart_page import items_for
from tests.sites import postgres_only, sample, sqlite_only

FIRST = 9001
NEW = "SELECT user_id, rank, item_id FROM recommendations WHERE reason = 'new'"


def films(count, genres=tuple(NOUNS), first=FIRST):
    """With titles that are no variants of each other."""
    rows = []
    for k in range(count):
        genre = genres[k % len(genres)]
        noun = NOUNS[genre].split()[k // len(genres) % 8]
        name = "".join(np.random.default_rng(first + k).choice(list("abcdefghijklmnop"), 7))
        rows.append((first + k, f"{name.title()} {noun}", genre))
    return pd.DataFrame(rows, columns=["movieId", "title", "genres"])


def load(site, items):
    site.run("load", "--items", site.file("new.csv", items))


def add(site, item=FIRST, title="Another Haunting", genre="Horror"):
    site.sql("INSERT INTO items (item_id, title) VALUES (?, ?)", item, title)
    site.sql("INSERT INTO item_categories VALUES (?, ?)", item, genre)


def genres_of(site, items):
    genres = dict(site.sql("SELECT item_id, category FROM item_categories"))
    return Counter(genres[item] for item in items)


def near(site, item):
    query = "SELECT similar_item_id FROM similar_items WHERE item_id = ? AND rank <= 10"
    return site.column(query, item)


def takers(site, item=FIRST):
    return site.column("SELECT user_id FROM recommendations WHERE item_id = ?", item)


def shares_of(genre):
    """Of each user's likes."""
    ratings, catalogue = sample()
    likes = ratings[ratings.rating >= 4].merge(catalogue)
    return (likes.genres == genre).groupby(likes.userId).mean()


def assert_at_most_one_place_of_ten(site):
    entries = site.sql(
        "SELECT user_id, rank, item_id FROM recommendations WHERE item_id >= ?", FIRST
    )
    assert entries and sorted(entries) == sorted(site.sql(NEW))
    assert len({(user, (rank - 1) // 10) for user, rank, _ in entries}) == len(entries)
    assert len({(user, item) for user, _, item in entries}) == len(entries)
    return entries


def test_an_inserted_item_is_placed_and_offered_by_the_next_refresh(trained):
    everything = "SELECT user_id, rank, item_id, score FROM recommendations"
    before = set(trained.sql(everything))
    add(trained)
    assert "recsys refresh" in trained.refuses("similar", FIRST, code=67)
    done = trained.json("refresh")

    assert genres_of(trained, near(trained, FIRST)) == {"Horror": 10}
    topic = """SELECT other.item_id FROM item_topics AS own JOIN item_topics AS other
               USING (topic_id) WHERE own.item_id = ?"""
    assert genres_of(trained, trained.column(topic, FIRST)).most_common(1)[0][0] == "Horror"
    assert trained.one("SELECT sum(size) FROM topics") == trained.one(
        "SELECT count(*) FROM item_topics"
    )
    users = takers(trained)
    horror = shares_of("Horror")
    assert done["users"] == len(users)
    assert horror[users].mean() > 0.4 and horror[users].min() > 0
    assert horror[horror > 0.6].index.isin(users).mean() > 0.8
    after = set(trained.sql(everything))
    assert {(u, r, s) for u, r, _, s in after} == {(u, r, s) for u, r, _, s in before}
    assert {(rank, item) for _, rank, item, _ in after - before} == {(10, FIRST)}
    assert trained.json("refresh") == {"run_id": 1, "users": 0}


def assert_horror_leads_to_horror(site):
    """By a new item's vector, and by a visit to two new ones."""
    rows = site.sql("SELECT item_id, vector FROM item_vectors WHERE model = 'lfm'")
    vectors = pd.DataFrame({item: v if site.postgres else json.loads(v) for item, v in rows}).T
    assert genres_of(site, (vectors @ vectors.loc[FIRST + 4]).nlargest(10).index)["Horror"] >= 8
    visit = items_for(site, [FIRST + 4, FIRST + 12])
    assert genres_of(site, visit)["Horror"] >= 9


def test_many_new_items_share_the_places_and_keep_them_after_train(trained):
    load(trained, films(64))
    for job in (lambda: trained.run("refresh"), trained.train):
        job()
        assert_horror_leads_to_horror(trained)
        entries = assert_at_most_one_place_of_ten(trained)
        assert all(rank % 10 == 0 for _, rank, _ in entries)
        first = Counter(item for _, rank, item in entries if rank == 10)
        assert len(first) > 45 and max(first.values()) <= 10
        assert len({item for *_, item in entries}) == 64
        horror = [user for user, _, item in entries if (item - FIRST) % 8 == 4]
        assert shares_of("Horror")[horror].mean() > 0.3


def test_a_refreshed_user_and_a_newcomer_get_new_items_but_none_that_they_may_not_see(trained):
    load(trained, films(8, ["Horror"]))
    trained.run("refresh")
    liked = sample()[1].query("genres == 'Horror'").movieId[:4].tolist()
    for item in [*liked, FIRST]:
        trained.sql("INSERT INTO ratings VALUES (500, ?, 5, '2024-01-01T00:00:00Z')", item)
    trained.sql("INSERT INTO hidden_items (user_id, item_id) VALUES (500, ?)", FIRST + 1)
    trained.sql("INSERT INTO blocked_items (item_id) VALUES (?), (?)", FIRST + 2, FIRST + 3)
    assert not takers(trained, FIRST + 2)
    trained.run("refresh")
    stored = "SELECT item_id FROM model_recommendations WHERE user_id = 500 AND item_id >= ?"
    assert sorted(trained.column(stored, FIRST)) == [FIRST + k for k in (4, 5, 6, 7)]

    add(trained, 9500, "Zyx Crypt")  # they came after the run, and are offered this one too
    trained.run("refresh")
    assert 500 in takers(trained, 9500)
    trained.run("forget", 500)
    assert trained.one("SELECT count(*) FROM run_audience WHERE user_id = 500") == 0
    assert_at_most_one_place_of_ten(trained)


def test_placed_items_are_ranked_for_a_user_whose_list_holds_none(trained):
    load(trained, films(16).assign(genres=lambda new: new.genres + "|Fresh", added_at="2001-01-01"))
    trained.run("refresh")
    fan, horror = int(shares_of("Horror").idxmax()), {FIRST + 4, FIRST + 12}
    assert set(ids(ranked(trained, fan, [*range(FIRST, FIRST + 16)]))[:2]) == horror
    assert set(ids(best(trained, fan, 2, "Fresh"))) == horror


def test_an_item_that_is_added_blocked_is_offered_once_it_is_unblocked(trained):
    trained.sql("INSERT INTO blocked_items (item_id) VALUES (?)", FIRST)
    add(trained, genre="Ghosts")
    trained.sql("INSERT INTO item_categories VALUES (?, 'Horror')", FIRST)
    trained.run("refresh")
    ghosts = "SELECT item_id FROM popular_by_category WHERE category = 'Ghosts'"
    assert near(trained, FIRST) and not takers(trained) and not trained.column(ghosts)
    trained.sql("DELETE FROM blocked_items")
    trained.run("refresh")
    assert takers(trained) and trained.column(ghosts) == [FIRST]


def test_categories_that_follow_an_items_row_move_it_but_an_old_items_edit_waits(trained):
    trained.sql("INSERT INTO items (item_id) VALUES (?)", FIRST)
    trained.run("refresh")
    assert len(near(trained, FIRST)) == 10 and not takers(trained)
    trained.sql("INSERT INTO item_categories VALUES (?, 'Western')", FIRST)
    trained.run("refresh")
    assert genres_of(trained, near(trained, FIRST))["Western"] >= 9 and takers(trained)
    trained.sql("UPDATE items SET price = 5 WHERE item_id < ?", FIRST)
    assert trained.one("SELECT count(*) FROM item_queue") == 0


def test_new_variants_keep_to_the_limit_of_their_group(trained):
    horror = "SELECT item_id FROM item_categories WHERE category = 'Horror'"
    trained.sql(
        f"UPDATE items SET group_id = 'saga' WHERE item_id % 3 = 0 AND item_id IN ({horror})"
    )
    trained.train("--models=lfm", "--force")
    load(trained, films(8, ["Horror"]).assign(group_id="saga"))
    trained.run("refresh")
    lists = """SELECT user_id, rank FROM recommendations JOIN items USING (item_id)
               WHERE group_id = 'saga'"""
    ranks = pd.DataFrame(sorted(trained.sql(lists)), columns=["user", "rank"])
    assert trained.sql(NEW) and ranks.groupby("user")["rank"].diff(2).min() >= 10


def test_items_added_during_train_or_before_a_rollback_are_not_missed(trained, monkeypatch):
    pipeline = importlib.import_module("recsys.pipelines.train")
    fit = pipeline.fit_blend

    def fit_while_one_is_added(*arguments):
        add(trained, FIRST + 1, "Zyx Posse", "Western")
        trained.run("refresh")  # which takes it from the queue, for the live run
        return fit(*arguments)

    add(trained)
    monkeypatch.setattr(pipeline, "fit_blend", fit_while_one_is_added)
    trained.train("--models=lfm", "--force")
    assert all(near(trained, item) and takers(trained, item) for item in (FIRST, FIRST + 1))
    add(trained, FIRST + 2, "Qua Orbit", "Sci-Fi")
    trained.run("refresh")
    trained.run("rollback")
    assert not near(trained, FIRST + 2)
    assert "placed by their content: 1." in trained.run("refresh").stderr
    assert near(trained, FIRST + 2) and takers(trained, FIRST + 2)


@postgres_only
def test_an_item_that_commits_after_a_later_one_is_placed(trained):
    with closing(trained.connect()) as slow, slow.transaction():
        slow.execute("INSERT INTO items (item_id, title) VALUES (9500, 'Slow Canyon')")
        add(trained)
        trained.run("refresh")
        assert near(trained, FIRST)
    trained.run("refresh")
    assert near(trained, 9500)


def test_only_what_was_added_lately_is_new(trained):
    ages = [timedelta(days=days) for days in (1, 400)]
    load(trained, films(2).assign(added_at=[datetime.now(UTC) - age for age in ages]))
    trained.run("refresh")
    assert {item for *_, item in trained.sql(NEW)} == {FIRST} and near(trained, FIRST + 1)


def test_an_item_that_the_mirror_brings_is_offered_by_the_same_refresh(trained):
    schema = "public." if trained.postgres else ""
    trained.sql(f"CREATE TABLE {schema}products AS SELECT item_id AS id, title FROM items")
    source = "--set=source.items.table=products"
    trained.run("load", source)
    trained.sql("INSERT INTO products VALUES (?, 'Another Haunting')", FIRST)
    trained.run("refresh", source)
    assert near(trained, FIRST) and takers(trained)


def test_uuids_are_placed_and_offered_too(site):
    def with_uuids(frame):
        ids = frame.filter(like="Id").map(lambda number: str(uuid.UUID(int=number)))
        return frame.assign(**ids)

    site.load(*map(with_uuids, sample()))
    site.train("--models=lfm")
    load(site, with_uuids(films(8)))
    site.run("refresh")
    offered = {uuid.UUID(str(item)).int for *_, item in site.sql(NEW)}
    assert offered == set(range(FIRST, FIRST + 8))


def test_a_sites_first_catalogue_is_not_new(site):
    ratings, catalogue = sample()
    site.load(ratings)
    site.train("--models=lfm")
    load(site, pd.concat([catalogue, films(16)]))
    site.run("refresh")
    assert near(site, FIRST) and not site.sql(NEW)
    site.train("--models=lfm")
    assert not site.sql(NEW)


@sqlite_only
def test_a_refresh_gives_a_bounded_number_of_places_the_earliest_first(trained, monkeypatch):
    monkeypatch.setattr(announcing, "MOST_PLACES", 40)
    load(trained, films(64))
    assert trained.json("refresh")["users"] == 40
    assert [rank for _, rank, _ in trained.sql(NEW)] == [10] * 40


def test_in_memory_new_items_are_known_by_their_date_unless_all_have_that_of_an_import():
    ratings, catalogue = sample()
    items, now = pd.concat([catalogue, films(16)]), datetime.now(UTC)
    settings = recsys.Settings(models=["lfm"])
    dated = items.assign(added_at=[now if item >= FIRST else None for item in items.movieId])
    model = recsys.fit(ratings, items=dated, settings=settings)
    lists = model.recommend([*range(1, 151), 1], 20)
    new = lists[lists.item_id >= FIRST]
    assert set(new.reason) == {"new"} and set(new["rank"]) == {10, 20}
    visit = model.recommend_for_items([FIRST + 4]).item_id
    assert items.set_index("movieId").genres[visit].eq("Horror").mean() >= 0.9
    imported = recsys.fit(ratings, items=items.assign(added_at=now), settings=settings)
    assert "new" not in set(imported.recommend().reason)
