"""How events are stored and read, and what readers can rely on with them."""

import random
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pandas as pd
import psycopg
import pyarrow as pa
import pytest

import recsys
from recsys.dataset.kinds import KINDS
from recsys.db.postgres import page_ranges
from recsys.db.sqlite import key_ranges
from recsys.db.store import open_store
from recsys.pipelines.intake.given import as_interactions
from tests.faults.test_neighbour import as_new_role
from tests.faults.tiny import TRAIN, table_names
from tests.sites import postgres_only
from tests.test_docs import blocks

COLUMNS = "user_id", "item_id", "kind", "happened_at", "session_id", "quantity"


def add(site, *rows):
    """In one statement. A row may stop before its last columns, which are then null."""
    values = [value for row in rows for value in (*row, None, None, None)[:6]]
    marks = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))
    site.sql(f"INSERT INTO events ({', '.join(COLUMNS)}) VALUES {marks}", *values)


def day(number):
    return f"2020-01-{number:02}T00:00:00Z"


def offer_again(site, user, items):
    with open_store(site.settings()) as store, store.writing() as tx:
        scores = [1 / place for place in range(1, len(items) + 1)]
        rows = {"run_id": [1], "user_id": [user], "item_id": [items], "score": [scores]}
        tx.insert(tx.tables.run_buy_again, pa.table(rows))


def again(site, user):
    rows = site.sql("SELECT rank, item_id FROM buy_again WHERE user_id = ? ORDER BY rank", user)
    assert [rank for rank, _ in rows] == list(range(1, len(rows) + 1))
    return [item for _, item in rows]


def test_a_row_that_makes_no_sense_is_refused_and_a_missing_time_is_now(site):
    site.run("migrate")
    bad = [
        (1, 1, "bought"),
        (None, 1, "view"),
        (None, 1, "view", None, ""),
        (1, 1, "view", "last week"),
        (1, 1, "purchase", None, None, -1),
        (1, 1, "purchase", None, None, float("inf")),
        (1, 1, "purchase", None, None, "two"),
        ("me", 1, "view"),
    ]
    for row in bad:
        with pytest.raises((sqlite3.IntegrityError, psycopg.IntegrityError, psycopg.DataError)):
            add(site, row)
    site.sql("INSERT INTO events (user_id, item_id, kind) VALUES (1, 1, 'view')")
    with open_store(site.settings()) as store:
        (time,) = store.read(lambda tx: tx.inputs.histories().events["happened_at"].to_pylist())
    assert abs(datetime.now(UTC) - time).total_seconds() < 60


IDS = {
    "bigint": [0, -1, 7, 2**40],
    "text": ["", "null", "a\nb", "Amélie"],
    "uuid": [str(uuid.UUID(int=n)) for n in range(4)],
}


@pytest.mark.parametrize("id_type", IDS)
def test_events_come_back_in_the_order_of_insertion(site, id_type, monkeypatch):
    monkeypatch.setattr(page_ranges, "PAGES_AT_ONCE", 2)
    monkeypatch.setattr(key_ranges, "ROWS_IN_A_QUERY", 70)
    site.run("migrate", f"--set=user_id_type={id_type}", f"--set=item_id_type={id_type}")
    pick, ids, rows = random.Random(0).choice, IDS[id_type], []
    for _ in range(400):
        session = pick([None, "null", "x\ny", *map(str, range(150))])
        user = pick([*ids, None, None] if session else ids)
        time, quantity = pick([None, day(1), day(2)]), pick([None, 0, 0.25, 3])
        rows.append((user, pick(ids), pick(KINDS), time, session, quantity))
    add(site, *rows)
    site.sql("UPDATE events SET value = 1 WHERE kind = 'cart'")  # Postgres moves these rows

    def plain(rows):
        """With each session numbered by its first row."""
        sessions = {None: None}
        return [(*row[:4], sessions.setdefault(row[4], len(sessions)), row[5]) for row in rows]

    def read(users=None):
        events = store.read(lambda tx: tx.inputs.histories(users).events)
        for chunk in events["user_id"].chunks:
            assert not chunk.dictionary.null_count
        return plain(
            (user, item, KINDS[kind], time and day(time.day), *rest)
            for user, item, kind, time, *rest in (row.values() for row in events.to_pylist())
        )

    sessions = {row[4] for row in rows if row[0] == ids[0]}
    theirs = [row[0] == ids[0] or (row[0] is None and row[4] in sessions) for row in rows]
    taken = {row[4] for row in rows if row[0] is not None and row[0] < ids[0]}
    with open_store(site.settings()) as store:
        assert read() == plain(rows)
        shared = (row for row, own in zip(rows, theirs, strict=True) if own)
        assert read(ids[:1]) == plain(r for r in shared if r[0] is not None or r[4] not in taken)
        site.sql("INSERT INTO forgotten_users VALUES (?, ?)", ids[0], day(1))
        assert read() == plain(row for row, own in zip(rows, theirs, strict=True) if not own)


def test_events_change_the_lists_at_once(trained):
    # A pair's events, as a kind with perhaps a day and a quantity; whether it was had; and refused.
    cases = [
        ([("view",), ("cart",)], False, False),
        ([("purchase",)], True, False),
        ([("purchase",), ("return",)], True, True),
        ([("return",)], True, True),
        ([("purchase", 1, 3), ("return", 2, 1)], True, False),
        ([("purchase", 1), ("return", 2), ("purchase", 3)], True, False),
        ([("like", 2), ("dislike", 1)], True, False),
        ([("like", 1), ("dislike", 1), ("purchase", 2)], True, True),
        ([("dislike", 1), ("like",)], True, True),
    ]
    items = trained.list_of(1)[:18]
    add(trained, (1, 9999, "view", None, "theirs"), (2, 9999, "view", None, "another's"))
    kept = {False: [], True: []}
    for item, (events, had, refused) in zip(items, cases * 2, strict=True):
        who = (1, None) if item in items[:9] else (None, "theirs")
        for kind, when, quantity in ((*event, None, None)[:3] for event in events):
            add(trained, (who[0], item, kind, when and day(when), who[1], quantity))
        kept[False] += [] if had else [item]
        kept[True] += [] if refused else [item]
    add(
        trained, (None, items[0], "dislike", None, "another's"), (None, items[0], "like", None, "x")
    )
    offer_again(trained, 1, items)
    assert again(trained, 1) == kept[True]
    for repeats, expected in kept.items():
        trained.sql("UPDATE recsys_state SET repeats = ?", repeats)
        assert [item for item in trained.list_of(1) if item in items] == expected
        if trained.postgres:
            topped_up = trained.column("SELECT item_id FROM recommend(1, 999)")
            assert [item for item in topped_up if item in items] == expected

    trained.sql("INSERT INTO ratings VALUES (1, ?, 5, NULL), (1, ?, NULL, NULL)", *items[2:4])
    trained.sql("INSERT INTO ratings VALUES (1, ?, 1, NULL)", items[1])
    assert trained.list_of(1)[:3] == again(trained, 1)[:3] == [items[0], items[2], items[4]]


def test_what_is_withheld_follows_any_change_to_a_session(site):
    site.run("migrate")
    pick = random.Random(1).choice

    def expected(repeats):
        query = "SELECT user_id, item_id, kind, session_id FROM events ORDER BY event_id"
        rows, pairs = sql.execute(query).fetchall(), {}
        for user, item, kind, session in rows:
            users = [user] if user else [row[0] for row in rows if row[0] and row[3] == session]
            if users and kind not in ("view", "cart"):
                pairs.setdefault((min(users), item), []).append(kind)

        def refused(kinds):
            thumbs = [kind for kind in kinds if kind.endswith("like")]
            returned = kinds.count("return") >= kinds.count("purchase")
            return thumbs[-1] == "dislike" if thumbs else returned

        return {pair for pair, kinds in pairs.items() if not repeats or refused(kinds)}

    values = {
        "user_id": ["1", "2", "3", "NULL", "NULL", "NULL"],
        "item_id": "0123",
        "kind": [*map(repr, KINDS)],
        "session_id": [*map(repr, "abcd")],
    }
    with closing(site.connect()) as sql:
        for step in range(200):
            some, column = f"WHERE event_id % 5 = {pick(range(5))}", pick([*values])
            rows = (f"({', '.join(map(pick, values.values()))})" for _ in range(pick([1, 2])))
            insert = f"INSERT INTO events ({', '.join(values)}) VALUES {', '.join(rows)}"
            update = f"UPDATE events SET {column} = {pick(values[column])} {some}"
            sql.execute(pick([insert, insert, insert, update, f"DELETE FROM events {some}"]))
            sql.execute(f"UPDATE recsys_state SET repeats = {bool(step % 2)}")
            assert set(sql.execute("SELECT * FROM recsys_withheld")) == expected(step % 2), step


def test_a_first_load_withholds_what_single_inserts_would(site):
    rows = "1,1,purchase,a\n1,1,return,a\n,2,dislike,a\n,3,purchase,a\n,4,dislike,b\n"
    site.run("load", "--events", site.file("log.csv", f"user_id,item_id,kind,session_id\n{rows}"))
    for repeats, items in ((False, {1, 2, 3}), (True, {1, 2})):
        site.sql("UPDATE recsys_state SET repeats = ?", repeats)
        assert set(site.sql("SELECT * FROM recsys_withheld")) == {(1, item) for item in items}


def test_buy_again_stays_full_as_items_leave_and_is_joined_by_index(trained):
    items = list(range(9001, 9061))
    offer_again(trained, 1, items)
    assert again(trained, 1) == items[:50]
    trained.sql("INSERT INTO blocked_items (item_id) VALUES (9001)")
    trained.sql("INSERT INTO hidden_items VALUES (1, 9002, NULL), (1, 9003, ?)", day(1))
    assert again(trained, 1) == items[2:52]
    with closing(trained.connect()) as sql:
        sql.execute("CREATE TABLE app_users AS SELECT 1 AS id")
        sql.execute("ANALYZE app_users")
        explain = "EXPLAIN" if trained.postgres else "EXPLAIN QUERY PLAN"
        query = "SELECT * FROM app_users LEFT JOIN buy_again ON user_id = id AND rank <= 10"
        plan = "\n".join(row[-1] for row in sql.execute(f"{explain} {query}"))
    by_user = "user_id = app_users.id" if trained.postgres else "(run_id=? AND user_id=?)"
    assert by_user in plan and "MATERIALIZE" not in plan, plan


def test_buy_again_is_made_whole_after_blocks_and_goes_back_with_a_rollback(site):
    bought = [(user, (user + k) % 30) for user in range(12) for k in range(20)]
    rows = [(user, item, "purchase", day(1 + item % 9)) for user, item in bought]
    site.run("migrate")
    add(site, *rows, (99, 1, "purchase", day(9)))
    site.sql("INSERT INTO blocked_items (item_id) VALUES (1)")
    site.run(*TRAIN, "--top-n=3")
    assert again(site, 99) == []
    site.sql("DELETE FROM blocked_items")
    site.run("refresh")
    assert again(site, 99) == [row["item_id"] for row in site.json("show", 99)["buy_again"]] == [1]

    while listed := again(site, 0):
        site.sql("INSERT INTO blocked_items (item_id) VALUES (?)", listed[0])
    site.run("refresh")
    assert len(again(site, 0)) == 3

    site.run(*TRAIN, "--top-n=3", "--force")
    add(site, (99, 29, "purchase", day(10)))
    site.run("refresh")
    site.run("rollback")
    site.run("refresh")
    assert 29 in again(site, 99)

    row, order = (query for query in blocks("docs/sql.md", "sql") if "With events" in query)
    site.sql("DELETE FROM blocked_items")
    site.sql(order)
    site.run("refresh")
    assert site.sql(row) == [(1, 7, None)]


def test_a_guests_row_makes_the_user_of_its_session_wait_for_a_list(trained):
    add(trained, (7001, 1, "purchase", day(1), "visit"))
    assert trained.json("refresh")["users"] == 1
    shown = trained.json("show", 7001)
    assert [row["item_id"] for row in shown["likes"]] == [1] and shown["recommendations"]
    assert trained.column("SELECT item_id FROM dashboard_user_likes WHERE user_id = 7001") == [1]
    add(trained, (None, 2, "view", day(1), "a stranger's"))
    assert trained.json("status")["users_waiting"] == 0
    add(trained, (None, 2, "view", day(1), "visit"))
    assert trained.json("refresh")["users"] == 1
    trained.sql("DELETE FROM events")
    trained.run("refresh")
    assert trained.list_of(7001) == again(trained, 7001) == []


def test_forget_erases_events_and_the_guests_of_their_sessions_and_keeps_them_out(trained):
    user = 987_654_321
    theirs = [(user, 1, "return", None, "secret"), (None, 2, "purchase", None, "secret")]
    add(trained, *theirs, (None, 3, "view", None, "other"), (2, 3, "view"))
    offer_again(trained, user, [2])

    def traces():
        stored = {name: repr(trained.sql(f"SELECT * FROM {name}")) for name in table_names(trained)}
        return [name for name, rows in stored.items() if str(user) in rows or "secret" in rows]

    assert trained.json("forget", user)["events"] == 2
    assert traces() == ["forgotten_users"]
    add(trained, *theirs)
    trained.run("refresh")
    assert traces() == ["forgotten_users"]
    assert trained.column("SELECT item_id FROM events") == [3, 3]


def test_old_events_go_only_when_asked_and_by_the_newest_ones_time(trained, monkeypatch):
    monkeypatch.setattr("recsys.db.retention.EVENTS_AT_ONCE", 2)
    times = [day(1), day(9), day(10), day(20), None, "2999-01-01T00:00:00Z"]
    add(trained, *((1, item, "purchase", time) for item, time in enumerate(times)))
    add(trained, (1, 6, "dislike", day(1)), (None, 7, "view", day(1), "visit"))
    trained.run(*TRAIN, "--force")
    assert trained.one("SELECT count(*) FROM events") == 8
    said = trained.run(*TRAIN, "--force", "--set=events.keep_days=10").stderr
    assert trained.column("SELECT item_id FROM events ORDER BY 1") == [2, 3, 4, 5, 6]
    assert "events.keep_days: 3" in said


@postgres_only
def test_an_application_needs_only_the_grant_to_insert_also_under_a_publication(site):
    site.run("migrate")
    site.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    app = as_new_role(site, "GRANT USAGE ON SCHEMA recsys TO {0}; GRANT INSERT ON events TO {0}")
    add(app, (1, 1, "view", None, "visit"), (None, 2, "purchase", None, "visit"))
    site.sql("UPDATE events SET item_id = 3")
    assert site.sql("SELECT * FROM recsys_withheld") == [(1, 3)]
    site.sql("TRUNCATE events")
    assert site.sql("SELECT * FROM recsys_withheld") == []


@postgres_only
def test_an_open_connection_goes_on_inserting_after_ids_are_widened(site):
    site.run("migrate", "--set=user_id_type=integer", "--set=item_id_type=integer")
    visit = (
        "INSERT INTO events (user_id, item_id, kind, session_id)"
        " VALUES ({0}, 1, 'view', '{0}'), (NULL, {0}, 'purchase', '{0}')"
    )
    with closing(site.connect()) as app:
        app.execute(visit.format(7))
        site.run("migrate", "--set=user_id_type=bigint", "--set=item_id_type=bigint")
        app.execute(visit.format(2**40))
    assert site.sql("SELECT * FROM recsys_withheld ORDER BY 1") == [(7, 7), (2**40, 2**40)]


def test_a_shared_session_gives_its_guests_rows_to_one_user_whoever_is_refreshed(site):
    site.run("migrate")
    add(site, (1, 1, "view", day(1), "till"), (2, 2, "view", day(1), "till"))
    add(site, (None, 3, "purchase", day(1), "till"), (None, 4, "purchase", day(1), "own"))
    add(site, (2, 5, "view", day(1), "own"))

    def items_of(*users):
        with open_store(site.settings()) as store:
            return store.read(lambda tx: tx.inputs.histories(users)).events["item_id"].to_pylist()

    assert (items_of(1), items_of(2), items_of(1, 2)) == ([1, 3], [2, 4, 5], [1, 2, 3, 4, 5])


def test_goods_by_weight_are_returned_whole_in_spite_of_rounding(site):
    sold = [(1, 1.1), (1, 2.2), (1, -3.3), (2, 100.3), (2, -100.1), (2, -0.2), (3, 2), (3, -1.99)]
    events = pd.DataFrame(sold, columns=["item_id", "quantity"]).assign(user_id=1)
    recsys.load(site.settings(), events=events)
    assert sorted(site.column("SELECT item_id FROM refused_by_events")) == [1, 2]
    pairs = as_interactions(None, site.settings(), events=events).pairs
    assert list(pairs.items[pairs.columns[pairs.liked]]) == [3]
