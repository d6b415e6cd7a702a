"""What a reader can rely on."""

import json
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import psycopg
import pytest

from recsys.models import reasons
from tests.histories import frame
from tests.sites import postgres_only, sample, sqlite_only

RANKED = {
    "recommendations": ("user_id", 50),
    "model_recommendations": ("model, user_id", 50),
    "popular_items": ("1", 50),
    "popular_by_category": ("category", 50),
    "similar_items": ("item_id", 20),
    "similar_users": ("user_id", 20),
}


def assert_ranked(site, view):
    owner, length = RANKED[view]
    rows = pd.DataFrame(site.sql(f"SELECT {owner}, rank, score FROM {view}"))
    *keys, rank, score = rows.columns
    lists = rows.sort_values(rank).groupby(keys)
    assert (lists.cumcount() + 1 == rows[rank].reindex(lists.cumcount().index)).all(), view
    assert (lists.size() == length).all(), view
    assert np.isfinite(rows[score]).all() and lists[score].is_monotonic_decreasing.all(), view


def test_ranks_have_no_holes_and_scores_never_rise_also_as_items_are_blocked(trained):
    trained.sql(
        "INSERT INTO blocked_items SELECT item_id, 'x' FROM popular_items WHERE rank IN (1, 4)"
    )
    for view in RANKED:
        assert_ranked(trained, view)
    assert trained.one("SELECT count(DISTINCT user_id) FROM recommendations") == 150


def test_a_rated_hidden_or_blocked_item_leaves_the_list_at_once(trained):
    rated, hidden, for_now, expired, blocked, *rest = trained.list_of(1)
    trained.sql("INSERT INTO ratings (user_id, item_id) VALUES (1, ?)", rated)
    trained.sql("INSERT INTO hidden_items VALUES (1, ?, NULL)", hidden)
    trained.sql("INSERT INTO hidden_items VALUES (1, ?, '2999-01-01T00:00:00Z')", for_now)
    trained.sql("INSERT INTO hidden_items VALUES (1, ?, '2001-01-01 00:00:00')", expired)
    trained.sql("INSERT INTO blocked_items VALUES (?, 'recalled')", blocked)
    after = trained.list_of(1)
    assert after[:46] == [expired, *rest] and len(after) == 50
    for view in ("recommendations", "popular_items", "popular_by_category"):
        assert not trained.sql(f"SELECT 1 FROM {view} WHERE item_id = ?", blocked)
    assert not trained.sql("SELECT 1 FROM similar_items WHERE similar_item_id = ?", blocked)
    assert not trained.sql("SELECT 1 FROM recommendations JOIN ratings USING (user_id, item_id)")


def test_items_blocked_or_hidden_before_training_still_leave_a_full_list(trained):
    before = trained.list_of(1)
    for item in before[:20]:
        trained.sql("INSERT INTO blocked_items (item_id) VALUES (?)", item)
    for item in before[20:]:
        trained.sql("INSERT INTO hidden_items (user_id, item_id) VALUES (1, ?)", item)
    trained.train()
    assert_ranked(trained, "recommendations")
    assert not set(before) & set(trained.list_of(1))


def test_a_list_is_short_only_when_too_few_items_are_left(site):
    rows = [(1, i, 5) for i in range(4)] + [(2, i, 5) for i in range(6)] + [(3, 0, 1)]
    site.load(frame(rows))
    site.train("--top-n=10")
    assert [sorted(site.list_of(user)) for user in (1, 2, 3)] == [[4, 5], [], [1, 2, 3, 4, 5]]


IDS = {
    "bigint": [10, 200, 3000, 2**31 + 1, 2**53 + 1, 2**53, -(2**63), 2**63 - 1],
    "integer": [10, 200, 3000, 0, -1, 2**31 - 1, 7, 8],
    "text": ["007", "7", "NA", "null", "a b", 'it\'s "so"', "Amélie 映画", "%s;--\\"],
    "uuid": [str(uuid.UUID(int=n * 0x1234567890ABCDEF1234567890ABCDE)) for n in range(8)],
}


@pytest.mark.parametrize("id_type", IDS)
def test_ids_come_back_as_they_went_in_through_every_view(site, id_type):
    ids = IDS[id_type]
    rows = [(u, i, 5) for a, u in enumerate(ids) for b, i in enumerate(ids) if (a + b) % 4]
    site.load(frame(rows), None, f"--set=user_id_type={id_type}", f"--set=item_id_type={id_type}")
    site.train()
    site.sql("INSERT INTO ratings (user_id, item_id) VALUES (?, ?)", ids[0], ids[0])
    assert site.json("refresh")["users"] == 1
    for view, column in [
        ("recommendations", "user_id"),
        ("recommendations", "item_id"),
        ("popular_items", "item_id"),
        ("similar_items", "similar_item_id"),
        ("similar_users", "user_id"),
        ("user_vectors", "user_id"),
        ("item_vectors", "item_id"),
    ]:
        found = site.column(f"SELECT DISTINCT {column} FROM {view}")
        assert sorted(map(str, found)) == sorted(map(str, ids)), view
        if site.postgres:
            assert site.one(f"SELECT pg_typeof({column})::text FROM {view} LIMIT 1") == id_type
    assert {
        row["item_id"] for row in site.json("show", "--set=top_n=5", ids[1])["recommendations"]
    } == {ids[3], ids[7]}


def test_vectors_multiply_to_lfms_scores_and_stats_add_up(trained):
    item, score = trained.sql(
        "SELECT item_id, score FROM model_recommendations"
        " WHERE model = 'lfm' AND user_id = 1 AND rank = 1"
    )[0]
    p = trained.one("SELECT vector FROM user_vectors WHERE model = 'lfm' AND user_id = 1")
    q = trained.one("SELECT vector FROM item_vectors WHERE model = 'lfm' AND item_id = ?", item)
    assert np.dot(*(v if trained.postgres else json.loads(v) for v in (p, q))) == pytest.approx(
        score, rel=1e-4
    )
    own = sample()[0].query("movieId == @item").rating
    shown = trained.one("SELECT count(*) FROM recommendations WHERE item_id = ?", item)
    stats = trained.sql("SELECT * FROM item_stats WHERE item_id = ?", item)
    assert stats == [(item, len(own), (own >= 4).sum(), pytest.approx(own.mean()), shown)]
    assert trained.one("SELECT count(*) FROM likes") == (sample()[0].rating >= 4).sum()
    models = trained.column("SELECT DISTINCT model FROM model_recommendations ORDER BY 1")
    assert models == ["blend", "lfm", "user2vec"]


@postgres_only
def test_recommend_tops_a_list_up_under_the_same_filters(trained):
    popular = trained.column("SELECT item_id FROM popular_items ORDER BY rank")
    for stranger in (99999, None):
        assert trained.column("SELECT item_id FROM recommend(?, 50)", stranger) == popular
    assert trained.column("SELECT item_id FROM recommend(1, 10)") == trained.list_of(1)[:10]
    assert trained.sql("SELECT * FROM recommend(1, 0)") == []

    westerns = set(trained.column("SELECT item_id FROM item_categories WHERE category = 'Western'"))
    allowed = westerns - set(trained.column("SELECT item_id FROM ratings WHERE user_id = 1"))
    trained.sql("INSERT INTO blocked_items VALUES (?)", allowed.pop())
    trained.sql("INSERT INTO hidden_items VALUES (1, ?)", allowed.pop())
    rows = trained.sql("SELECT rank, item_id, score, reason FROM recommend(1, 999, 'Western')")
    ranks, items, scores, reasons = map(list, zip(*rows, strict=True))
    own = [item for item in trained.list_of(1) if item in westerns]
    assert items[: len(own)] == own and sorted(items) == sorted(allowed)
    assert ranks == list(range(1, len(rows) + 1)) and scores == sorted(scores, reverse=True)
    assert set(reasons[len(own) :]) <= {"taste", "content", "next", "category"}
    assert set(trained.column("SELECT reason FROM recommend(NULL, 999, 'Western')")) == {"category"}


@postgres_only
def test_a_grant_on_a_view_survives_runs_and_upgrades_and_covers_recommend(trained):
    role = f"reader_{uuid.uuid4().hex[:8]}"
    trained.sql(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA recsys TO {role}")
    with psycopg.connect(trained.url, user=role, autocommit=True) as reader:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute("SELECT * FROM recsys.recommend(1, 5)")
        trained.sql(f"GRANT SELECT ON recommendations TO {role}")
        trained.train("--models=lfm")
        trained.run("migrate")
        for source in ("recommend(1, 50)", "recommendations WHERE user_id = 1"):
            assert reader.execute(f"SELECT count(*) FROM recsys.{source}").fetchone() == (50,)


@sqlite_only
def test_sqlite_refuses_values_that_would_silently_match_nothing(trained):
    for row in [(np.int64(1), 999, 5, None), (1, 999, "five", None), (1, 999, 5, "last week")]:
        with pytest.raises(sqlite3.IntegrityError):
            trained.sql("INSERT INTO ratings VALUES (?, ?, ?, ?)", *row)


JOINS = {
    "join": "FROM app_users u JOIN recommendations r ON r.user_id = u.id AND r.rank <= 10"
    " JOIN products p ON p.id = r.item_id WHERE u.team = 7",
    "left join": "FROM app_users u LEFT JOIN recommendations r ON r.user_id = u.id AND r.rank <= 10"
    " LEFT JOIN products p ON p.id = r.item_id WHERE u.team = 7",
    "in": "FROM recommendations r JOIN products p ON p.id = r.item_id"
    " WHERE r.rank <= 10 AND r.user_id IN (SELECT id FROM app_users WHERE team = 7)",
}


@pytest.mark.parametrize("id_type", ["integer", "text"])
def test_a_join_from_the_applications_users_reads_only_their_lists(site, id_type):
    random = np.random.default_rng(0)
    pairs = {"userId": np.arange(20_000) % 2500, "movieId": random.integers(200, size=20_000)}
    site.load(
        pd.DataFrame(pairs), None, f"--set=user_id_type={id_type}", f"--set=item_id_type={id_type}"
    )
    site.train("--models=lfm", "--top-n=10", "--set=lfm.factors=4")
    with closing(site.connect()) as sql:
        sql.execute(f"CREATE TABLE app_users (id {id_type} PRIMARY KEY, team integer)")
        sql.execute(f"CREATE TABLE products (id {id_type} PRIMARY KEY)")
        sql.execute("CREATE INDEX by_team ON app_users (team)")
        sql.execute(
            "INSERT INTO app_users"
            " SELECT DISTINCT user_id, CAST(user_id AS integer) % 500 FROM ratings"
        )
        sql.execute("INSERT INTO products SELECT DISTINCT item_id FROM ratings")
        sql.execute("ANALYZE app_users")
        sql.execute("ANALYZE products")
        for name, join in JOINS.items():
            assert len(sql.execute(f"SELECT r.rank, p.id {join}").fetchall()) == 50
            explain = "EXPLAIN" if site.postgres else "EXPLAIN QUERY PLAN"
            plan = "\n".join(
                row[-1] for row in sql.execute(f"{explain} SELECT r.rank, p.id {join}")
            )
            by_user = (
                "(user_id = "
                if site.postgres
                else " entry USING PRIMARY KEY (run_id=? AND user_id=?"
            )
            assert by_user in plan, name
            for scan in (
                "Seq Scan on run_lists",
                "Seq Scan on ratings",
                "MATERIALIZE",
                "SCAN ratings",
                "SCAN TABLE ratings",
                "KEY (run_id=?)",
            ):
                assert scan not in plan, plan


def test_a_blocked_item_is_not_named_as_a_reason_or_in_a_topics_label(trained):
    named = (
        "SELECT count(*) FROM recommendations JOIN blocked_items b ON b.item_id = because_item_id"
    )
    trained.sql("INSERT INTO blocked_items SELECT item_id, 'x' FROM item_stats WHERE likes > 12")
    assert (
        trained.one(named) == 0 < trained.one("SELECT count(because_item_id) FROM recommendations")
    )
    trained.train("--models=lfm", "--force")
    labels = " ".join(trained.column("SELECT label FROM topics"))
    titles = trained.column("SELECT title FROM items JOIN blocked_items USING (item_id)")
    assert titles and not any(title in labels for title in titles)


def test_a_list_that_blocks_had_emptied_is_full_again_after_a_refresh(trained):
    trained.sql("INSERT INTO blocked_items (item_id) SELECT item_id FROM items")
    trained.train("--models=lfm", "--force")
    trained.sql("DELETE FROM blocked_items")
    trained.run("refresh")
    assert trained.one("SELECT count(*) FROM recommendations") == 150 * 50


def test_a_reason_that_is_added_to_the_code_reaches_the_views(trained, monkeypatch):
    monkeypatch.setattr(reasons, "REASONS", (*reasons.REASONS, "whim"))
    trained.sql("DELETE FROM ratings WHERE user_id = 2")
    trained.run("refresh")
    code = len(reasons.REASONS) - 1
    value = f"array_fill({code}, ARRAY[60])" if trained.postgres else code
    for table, view in (("run_lists", "recommendations"), ("run_similar_items", "similar_items")):
        trained.sql(f"UPDATE {table} SET reason = {value}")
        assert trained.column(f"SELECT DISTINCT reason FROM {view}") == ["whim"]


def test_a_hidden_item_is_back_by_the_first_refresh_after_it_expires(trained):
    best = trained.list_of(1)[0]
    trained.sql("INSERT INTO hidden_items VALUES (1, ?, '2999-01-01T00:00:00Z')", best)
    trained.sql("INSERT INTO hidden_items VALUES (2, 1, '2001-01-01'), (3, 1, NULL)")
    trained.run("refresh")
    until = datetime.now(timezone(timedelta(hours=-5))) + timedelta(seconds=1.5)
    trained.sql("UPDATE hidden_items SET until = ? WHERE user_id = 1", until.isoformat())
    assert trained.json("refresh")["users"] == 1
    time.sleep(max(0, until.timestamp() - time.time()) + 0.01)
    trained.run("refresh")
    assert trained.list_of(1)[0] == best
    assert trained.json("refresh")["users"] == trained.json("status")["users_waiting"] == 0
