"""`rank_items` and `recommend` within a category, through SQL on both databases and in Python."""

import json
import uuid
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache

import numpy as np
import pandas as pd
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from tests.conftest import new_site
from tests.sites import QUICK, postgres_only, sqlite_only
from tests.test_docs import blocks

(RANK,) = (query for query in blocks("docs/sql.md", "sql") if ":ranked" in query)
(BEST,) = (query for query in blocks("docs/sql.md", "sql") if ":category" in query)
THEMES = ["garden", "kitchen", "camping", "music", "fishing", "pottery", "cycling", "chess"]
ITEMS, TOUCHED, USERS = 880, 800, 320
SMALL = range(0, ITEMS, 5)  # the category "Sale"; all items are in "Shop"
UNTOUCHED = list(range(TOUCHED, ITEMS))


def theme_of(number):
    return number % len(THEMES)


@cache
def shop():
    """Users like items of one theme, which the titles name. A product has up to five variants."""
    random, numbers = np.random.default_rng(0), np.arange(ITEMS)
    items = pd.DataFrame(
        {
            "item_id": numbers,
            "title": [f"{THEMES[theme_of(n)]} thing {n}" for n in numbers],
            "category": ["Shop|Sale" if n in SMALL else "Shop" for n in numbers],
            "group_id": [f"{theme_of(n)}-{n // 40}" for n in numbers],
        }
    )
    fame = 1 / np.sqrt(np.arange(TOUCHED // len(THEMES)) + 3)
    rows = [
        (user, theme_of(user) + len(THEMES) * place, 5, 1_600_000_000 + random.integers(10**7))
        for user in range(USERS)
        for place in random.choice(len(fame), 15, replace=False, p=fame / fame.sum())
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"]), items


@pytest.fixture(scope="module")
def shops(request, server, tmp_path_factory):
    made = {}

    def original(kind):
        if kind not in made:
            made[kind] = stack.enter_context(new_site(request, kind, tmp_path_factory.mktemp(kind)))
            made[kind].load(*shop())
            made[kind].train("--threads=1", "--set=top_n=10")
        return made[kind]

    with ExitStack() as stack:
        yield original


@pytest.fixture
def store(request, kind, shops, tmp_path):
    with new_site(request, kind, tmp_path, shops(kind)) as copy:
        yield copy


@pytest.fixture(scope="module")
def model():
    quick = {key: int(n) for key, n in (flag.rpartition(".")[2].split("=") for flag in QUICK)}
    chosen = recsys.Settings(threads=1, top_n=10, user2vec=quick)
    return recsys.fit(shop()[0], items=shop()[1], settings=chosen)


def ask(site, call, query, **named):
    if site.postgres:
        return site.sql(f"SELECT * FROM {call}", *named.values())
    with closing(site.connect()) as connection:
        named = {k: json.dumps(v) if isinstance(v, list) else v for k, v in named.items()}
        return connection.execute(query, named).fetchall()


def ranked(site, user, items):
    return ask(site, "rank_items(?, ?)", RANK, user=user, ranked=list(items))


def best(site, user, n, category):
    return ask(site, "recommend(?, ?, ?)", BEST, user=user, n=n, category=category)


def ids(rows):
    return [row[2] for row in rows]


def themes(rows):
    return {theme_of(item) for item in ids(rows)}


def check_promises(rows, frame):
    """And that Python says the same."""
    scores = [row[3] for row in rows]
    assert [row[1] for row in rows] == frame["rank"].tolist() == list(range(1, len(rows) + 1))
    assert scores == sorted(scores, reverse=True) and len(set(ids(rows))) == len(rows)
    assert frame.score.tolist() == pytest.approx(scores, rel=1e-3, abs=1e-3)
    assert len(set(frame.item_id[:10]) - set(ids(rows[:10]))) <= 1  # a tie may fall either way


USER = st.none() | st.integers(0, USERS + 20)


@settings(max_examples=15)
@given(USER, st.lists(st.none() | st.integers(0, ITEMS + 100), max_size=60))
def test_any_items_come_back_once_and_the_unknown_last(shops, model, kind, user, items):
    rows = ranked(shops(kind), user, items)
    check_promises(rows, model.rank_items(user, items))
    distinct = [item for item in dict.fromkeys(items) if item is not None]
    unknown = [item for item in distinct if item >= ITEMS]
    assert sorted(ids(rows)) == sorted(distinct)
    assert ids(rows)[len(distinct) - len(unknown) :] == unknown


@settings(max_examples=12)
@given(USER, st.integers(1, 10), st.sampled_from(["Shop", "Sale"]))
def test_a_category_is_full_varied_and_new_to_the_user(shops, model, kind, user, n, category):
    site, (ratings, items) = shops(kind), shop()
    rows = best(site, user, n, category)
    check_promises(rows, model.recommend([user], n, category=category))
    assert len(rows) == n and items.category[ids(rows)].str.contains(category).all()
    assert not set(ids(rows)) & set(ratings.item_id[ratings.user_id == user])
    assert max(Counter(items.group_id[ids(rows)]).values()) <= 2


def test_both_are_personal_far_beyond_the_stored_list(store):
    for user in (3, 12):
        assert themes(best(store, user, 10, "Sale")) == {theme_of(user)}
        assert themes(best(store, user, 30, "Shop")) == {theme_of(user)}
        rows = ranked(store, user, range(ITEMS))
        assert ids(rows[:10]) == store.list_of(user) and themes(rows[:80]) == {theme_of(user)}
    assert best(store, 3, 10, "No such category") == best(store, 3, 0, "Sale") == []


def test_the_order_is_close_to_that_of_the_blend(model):
    given, agreements = np.arange(0, TOUCHED, 3), []
    for user in range(0, USERS, 37):
        own = model.recommend([user], 20, among=given[given % 40 < 16]).item_id  # two of a group
        order = model.rank_items(user, own.sort_values()).item_id
        agreements.append(np.corrcoef(np.argsort(own), np.argsort(order))[0, 1])
    assert np.mean(agreements) > 0.9


@sqlite_only
def test_untouched_items_are_ranked_by_what_they_are_also_by_one_model(store):
    rows = ranked(store, 3, UNTOUCHED)[:10]
    assert themes(rows) == {3} and {row[4] for row in rows} <= {"content", "new"}
    store.train("--models=lfm", "--force")
    assert themes(ranked(store, 3, UNTOUCHED)[:10]) == {3}
    store.run("train", "--models=user2vec", "--force")
    assert themes(ranked(store, 3, UNTOUCHED)[:10]) == {3}


def test_a_stranger_gets_the_popular_order(store):
    popular = store.column("SELECT item_id FROM popular_items ORDER BY rank")
    for stranger in (None, 99999):
        assert ids(ranked(store, stranger, sorted(popular))) == popular
        assert ids(best(store, stranger, 10, "Shop")) == popular


def test_filters_and_categories_act_at_once(store):
    for user, category in enumerate(("Shop", "Sale")):
        blocked, hidden, rated, moved, *rest = before = ids(best(store, user, 14, category))[-6:]
        store.sql("INSERT INTO blocked_items (item_id) VALUES (?)", blocked)
        store.sql("INSERT INTO hidden_items (user_id, item_id) VALUES (?, ?)", user, hidden)
        store.sql("INSERT INTO ratings (user_id, item_id) VALUES (?, ?)", user, rated)
        store.sql("DELETE FROM item_categories WHERE item_id = ?", moved)
        after = ids(best(store, user, 14, category))
        assert len(after) == 14 and not {blocked, hidden, rated, moved} & set(after)
        assert set(ids(ranked(store, user, before))) == {rated, moved, *rest}
    store.sql("INSERT INTO item_categories SELECT item_id, 'All' FROM items")
    assert themes(best(store, 5, 20, "All")) == {5}


def test_both_follow_refresh_and_forget(store):
    newcomer, copy = USERS + 1, "SELECT ?, item_id, 5, rated_at FROM ratings WHERE user_id = 6"
    strangers = ids(ranked(store, newcomer, range(ITEMS)))
    store.sql(f"INSERT INTO ratings {copy}", newcomer)
    store.run("refresh")
    assert themes(ranked(store, newcomer, range(ITEMS))[:60]) == {6}
    assert themes(best(store, newcomer, 10, "Sale")) == {6}
    store.sql(
        "INSERT INTO items (item_id, title) VALUES (5000, 'cycling thing'), (5001, 'chess thing')"
    )
    store.sql("INSERT INTO item_categories VALUES (5000, 'Fresh'), (5001, 'Fresh'), (5000, 'Shop')")
    store.run("refresh")
    for user, order in (6, [5000, 5001]), (7, [5001, 5000]):
        assert ids(ranked(store, user, [5000, 5001])) == ids(best(store, user, 5, "Fresh")) == order
    assert 5000 in ids(best(store, 6, 130, "Shop"))
    store.run("forget", newcomer)
    assert ids(ranked(store, newcomer, range(ITEMS))) == strangers
    assert store.sql("SELECT * FROM run_user_profiles WHERE user_id = ?", newcomer) == []


@postgres_only
def test_a_variant_decides_the_order(store):
    variants = "--set=experiment.variants.control=popular", "--set=experiment.variants.ours=lfm"
    store.train("--set=experiment.name=spring", *variants)
    users = dict(store.sql("SELECT variant, min(user_id) FROM experiment_users GROUP BY variant"))
    assert ids(ranked(store, users["control"], UNTOUCHED)) == ids(ranked(store, None, UNTOUCHED))
    assert len(themes(best(store, users["control"], 10, "Sale"))) > 3
    assert themes(best(store, users["ours"], 10, "Sale")) == {theme_of(users["ours"])}


@pytest.mark.parametrize("kind, id_type", [("sqlite", "text"), ("postgres", "uuid")])
def test_ids_come_back_in_their_own_type(site, id_type):
    def named(number):
        return str(uuid.UUID(int=int(number) + 1)) if id_type == "uuid" else f'"é\\{number}'

    ratings, items = (frame.assign(item_id=frame.item_id.map(named)) for frame in shop())
    types = f"--set=user_id_type={id_type}", f"--set=item_id_type={id_type}"
    site.load(ratings.assign(user_id=ratings.user_id.map(named)), items, *types)
    site.train("--models=lfm", "--threads=1", "--set=top_n=5")
    own = set(map(named, range(3, ITEMS, len(THEMES))))
    assert set(map(str, ids(best(site, named(3), 10, "Shop")))) <= own
    given = [named(5000), named(4), named(403)]
    assert list(map(str, ids(ranked(site, named(3), given)))) == given[::-1]


@postgres_only
def test_both_are_for_those_who_may_read_recommendations_and_outlive_a_widening(site):
    site.load(*shop(), "--set=item_id_type=integer", "--set=user_id_type=integer")
    site.train("--models=lfm", "--threads=1")
    role = f"pages_{uuid.uuid4().hex}"
    calls = "rank_items(3, ARRAY[1, 2, 3, 9999])", "recommend(3, 4, 'Shop')"
    site.sql(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA recsys TO {role}")
    with closing(site.connect()) as reader:
        reader.execute(f"SET ROLE {role}; SET default_transaction_read_only = on")
        for call in (*calls, "recsys_scores(3, ARRAY[1])", "recsys_popular(3, 1, NULL)"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(f"SELECT * FROM {call}")
        site.sql(f"GRANT SELECT ON recommendations TO {role}")
        before = [reader.execute(f"SELECT * FROM {call}").fetchall() for call in calls]
        site.run("migrate", "--set=item_id_type=bigint", "--set=user_id_type=bigint")
        assert [len(rows) for rows in before] == [4, 4]
        assert [reader.execute(f"SELECT * FROM {call}").fetchall() for call in calls] == before
