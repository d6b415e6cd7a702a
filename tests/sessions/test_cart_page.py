"""`bought_together` and `recommend_for_items`, through SQL on both databases."""

import json
import uuid
from contextlib import ExitStack, closing

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from tests.conftest import new_site
from tests.sessions.shop import BAG, events, kit_of, orders
from tests.sites import postgres_only
from tests.test_docs import blocks

(QUERY,) = (query for query in blocks("docs/sql.md", "sql") if "json_each(:items)" in query)
TOGETHER = "SELECT other_item_id FROM bought_together WHERE item_id = ? ORDER BY rank"


def open_shop(site, frame, *flags):
    site.run("load", "--events", site.file("events.csv", frame), *flags)
    site.train("--models=lfm", "--threads=1")


@pytest.fixture(scope="module")
def shops(request, server, tmp_path_factory):
    made = {}

    def original(kind):
        if kind not in made:
            made[kind] = stack.enter_context(new_site(request, kind, tmp_path_factory.mktemp(kind)))
            open_shop(made[kind], events(orders()))
        return made[kind]

    with ExitStack() as stack:
        yield original


@pytest.fixture
def shop(request, kind, shops, tmp_path):
    with new_site(request, kind, tmp_path, shops(kind)) as copy:
        yield copy


@pytest.fixture(scope="module")
def model():
    return recsys.fit(events=events(orders()), settings=recsys.Settings(models=["lfm"], threads=1))


def rows_for(site, items, n=10, user=None):
    if site.postgres:
        return site.sql("SELECT * FROM recommend_for_items(?, ?, ?)", items, n, user)
    with closing(site.connect()) as connection:
        named = {"items": json.dumps(items), "n": n, "user": user}
        return connection.execute(QUERY, named).fetchall()


def items_for(site, *arguments, **named):
    return [row[2] for row in rows_for(site, *arguments, **named)]


def test_what_is_in_most_orders_is_not_bought_together_with_anything(shop):
    for item in (0, 33, 99):
        assert set(shop.column(TOGETHER, item)[:4]) == kit_of(item)
    assert shop.one("SELECT count(*) FROM bought_together WHERE other_item_id = ?", BAG) < 10


def test_a_cart_gets_the_rest_of_its_kit_and_says_why(shop):
    rows = [row for row in rows_for(shop, [0, 1], 4) if row[2] != BAG]
    assert {row[2] for row in rows} == {2, 3, 4}
    assert all(row[4] == "together" and row[5] in (0, 1) for row in rows)
    ndcg = "SELECT model, value FROM run_metrics WHERE split = 'sessions' AND metric = 'ndcg'"
    figures = dict(shop.sql(ndcg))
    assert figures["lfm"] > 1.5 * figures["popular"]


def test_a_blocked_item_leaves_both_at_once(shop):
    before = shop.column(TOGETHER, 0)
    shop.sql("INSERT INTO blocked_items (item_id) VALUES (?), (0)", before[0])
    assert shop.column(TOGETHER, 0) == before[1:]
    ranks = shop.column("SELECT rank FROM bought_together WHERE item_id = 0 ORDER BY rank")
    assert ranks == list(range(1, len(before)))
    rows = rows_for(shop, [0], 30)
    assert len(rows) == 30 and before[0] not in [row[2] for row in rows]
    assert {row[5] for row in rows} == {None}


def test_unknown_ids_are_ignored_and_no_id_gets_the_popular_items(shop):
    popular = shop.column("SELECT item_id FROM popular_items WHERE rank <= 10 ORDER BY rank")
    assert items_for(shop, []) == items_for(shop, [12345, None]) == popular
    assert items_for(shop, [], user=12345) == popular
    assert rows_for(shop, [7, 0, 12345, 7, None]) == rows_for(shop, [0, 7])


def test_a_users_taste_counts_and_their_filters_act_at_once(shop):
    assert items_for(shop, [], user=1) == shop.list_of(1)[:10]
    had = shop.column("SELECT item_id FROM events WHERE user_id = 1")
    item = next(item for item in range(100) if not kit_of(item) & set(had))
    hidden, bought, *rest = kit_of(item)
    shop.sql("INSERT INTO hidden_items (user_id, item_id) VALUES (1, ?)", hidden)
    shop.sql("INSERT INTO events (user_id, item_id, kind) VALUES (1, ?, 'purchase')", bought)
    shown = items_for(shop, [item], 20, 1)
    assert set(shown[:2]) == set(rest) and not {hidden, bought, *had} & set(shown)


@settings(max_examples=20)
@given(
    st.lists(st.integers(0, 105), max_size=8), st.integers(1, 30), st.none() | st.integers(0, 20)
)
def test_sql_keeps_the_readers_promises_and_agrees_with_python(shops, model, kind, items, n, user):
    rows = rows_for(shops(kind), items, n, user)
    _, ranks, shown, scores, *_ = zip(*rows, strict=True)
    assert ranks == tuple(range(1, n + 1)) and list(scores) == sorted(scores, reverse=True)
    assert len(set(shown) - set(items)) == n
    frame = model.recommend_for_items(items, n, user)
    assert frame.score.tolist() == pytest.approx(scores, rel=1e-3, abs=1e-6)
    assert frame.item_id[0] == shown[0]


def test_on_a_site_of_ratings_it_answers_i_liked_these(trained):
    similar = "SELECT similar_item_id FROM similar_items WHERE item_id = ? ORDER BY rank"
    liked = trained.column("SELECT item_id FROM popular_items WHERE rank <= 3")
    assert items_for(trained, liked[:1]) == trained.column(similar, liked[0])[:10]
    near = {other for item in liked for other in trained.column(similar, item)}
    rows = rows_for(trained, liked)
    assert len(rows) == 10 and all(row[2] in near - set(liked) and row[5] in liked for row in rows)
    assert trained.sql("SELECT * FROM bought_together") == []


@pytest.mark.parametrize("id_type", ["text", "uuid"])
def test_ids_come_back_in_their_own_type(site, id_type):
    def named(number):
        return str(uuid.UUID(int=int(number) + 1))

    frame = events(orders(300, 100))
    frame = frame.assign(user_id=frame.user_id.map(named), item_id=frame.item_id.map(named))
    open_shop(site, frame, f"--set=user_id_type={id_type}", f"--set=item_id_type={id_type}")
    shown = items_for(site, [named(0), named(1)], 5, named(1000))
    assert {named(2), named(3), named(4)} <= set(map(str, shown))


@postgres_only
def test_the_function_is_for_those_who_may_read_recommendations_and_outlives_a_widening(site):
    open_shop(site, events(orders(300, 100)), "--set=item_id_type=integer")
    role, call = f"cart_{uuid.uuid4().hex}", "SELECT * FROM recommend_for_items(ARRAY[0, 1], 5)"
    site.sql(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA recsys TO {role}")
    with closing(site.connect()) as reader:
        reader.execute(f"SET ROLE {role}; SET default_transaction_read_only = on")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute(call)
        site.sql(f"GRANT SELECT ON recommendations TO {role}")
        before = reader.execute(call).fetchall()
        site.run("migrate", "--set=item_id_type=bigint")
        assert len(before) == 5 and reader.execute(call).fetchall() == before
