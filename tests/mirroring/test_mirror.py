import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from time import sleep

import pytest

from recsys.db.postgres import page_ranges
from recsys.mirroring import fingerprints
from recsys.mirroring.postgres import PostgresSource
from tests.mirroring.shops import JANUARY, MARCH, MAY, ORDERS, REVIEWS, Shop, tally
from tests.sites import Site, postgres_only, sqlite_only


def test_inserts_changes_and_deletions_arrive(shop):
    shop.add(
        "reviews", (1, "a", 5, MARCH), (1, "b", 4, MARCH), (2, "a", 3, MARCH), (3, "a", 1, MAY)
    )
    assert shop.load()["ratings"] == tally(added=4)
    shop.add("reviews", (4, "007", 2, None))
    shop.home.sql("UPDATE reviews SET stars = 2, created = ? WHERE product = 'b'", JANUARY)
    shop.home.sql("DELETE FROM reviews WHERE customer = 2")
    assert shop.load("--dry-run")["ratings"] == tally(1, 1, 2, 1)
    assert shop.load()["ratings"] == tally(1, 1, 2, 1)
    assert shop.ratings() == [(1, "a", 5), (1, "b", 2), (3, "a", 1), (4, "007", 2)]
    assert sorted(shop.site.column("SELECT DISTINCT user_id FROM change_queue")) == [1, 2, 4]
    assert shop.load()["ratings"] == tally(unchanged=4)
    assert 2 not in shop.site.column("SELECT user_id FROM mirror_ledger")


def test_a_review_outlasts_a_later_order_until_it_is_deleted(shop):
    shop.add("reviews", (1, "a", 1, JANUARY), (2, "a", 5, JANUARY))
    shop.add("orders", (1, "a", MARCH), (1, "a", MAY), (None, "a", MAY))
    loaded = shop.load()
    assert (loaded["duplicates"], loaded["skipped"]) == (2, 1)
    assert shop.ratings() == [(1, "a", 1), (2, "a", 5)]
    shop.home.sql("DELETE FROM reviews WHERE customer = 1")
    shop.load()
    assert shop.ratings() == [(1, "a", None), (2, "a", 5)]


def test_rows_that_the_mirror_did_not_bring_are_never_deleted(shop):
    shop.site.load(
        f"user,item,rating,time\n1,own,5,{MARCH}\n1,same,4,{MARCH}\n1,better,2,{MARCH}\n"
        f"1,older,3,{JANUARY}\n"
    )
    reviews = [(1, item, 4, MARCH) for item in ("same", "older", "edited", "rewritten", "kept")]
    shop.add("reviews", *reviews)
    shop.add("orders", (1, "better", MAY))
    shop.load("--set=user_id_type=bigint")
    shop.site.sql("UPDATE ratings SET rating = 1, rated_at = ? WHERE item_id = 'edited'", MAY)
    shop.site.sql("DELETE FROM ratings WHERE item_id = 'rewritten'")
    shop.site.sql("INSERT INTO ratings VALUES (1, 'rewritten', 3, NULL), (1, 'inserted', 3, NULL)")
    shop.home.sql("DELETE FROM reviews WHERE product <> 'kept'")
    shop.home.sql("DELETE FROM orders")
    assert shop.load("--force")["ratings"] == tally(unchanged=1, deleted=1)
    left = {"own": 5, "same": 4, "better": 2, "edited": 1, "rewritten": 3, "inserted": 3, "kept": 4}
    assert {item: stars for _, item, stars in shop.ratings()} == left

    assert shop.load("--replace")["ratings"] == tally(unchanged=1, deleted=6)
    assert shop.ratings() == [(1, "kept", 4)]


def test_what_someone_deletes_or_spoils_in_our_table_is_restored(shop):
    shop.add("reviews", (1, "a", 5, MARCH), (1, "b", 4, MARCH), (2, "a", 3, MARCH))
    shop.load()
    right = shop.ratings()
    for slip in (
        "DELETE FROM ratings WHERE item_id = 'b'",
        "UPDATE ratings SET rating = 1",
        "UPDATE ratings SET rating = rating",
        "TRUNCATE ratings" if shop.site.postgres else "DELETE FROM ratings",
    ):
        shop.site.sql(slip)
        shop.load()
        assert shop.ratings() == right
    shop.home.sql("DELETE FROM reviews WHERE customer = 1")
    assert shop.load()["ratings"]["deleted"] == 2


def test_after_any_changes_the_ratings_equal_the_source(shop, monkeypatch):
    monkeypatch.setattr(fingerprints, "MOST_ROWS", 3)
    monkeypatch.setattr(fingerprints, "USERS_AT_ONCE", 2)
    chance, rows = random.Random(4), []
    for _ in range(8):
        rows = [row for row in rows if chance.random() < 0.7]
        for _ in range(10):
            stars, time = chance.choice([None, 1, 4.5, 5]), chance.choice([JANUARY, MARCH, MAY])
            rows.append((chance.randrange(5), chance.choice("abcdef"), stars, time))
        shop.home.sql("DELETE FROM reviews")
        shop.add("reviews", *rows)
        shop.load("--force", "--set=scale=5")
        ranked = sorted(rows, key=lambda row: (row[2] is not None, row[3]))
        winners = {(user, item): stars for user, item, stars, _ in ranked}
        assert shop.ratings() == sorted((*pair, stars) for pair, stars in winners.items())
    assert shop.site.one("SELECT count(*) FROM mirror_ledger") <= 5 * 3


def test_a_source_that_shrank_is_refused_unless_forced(shop):
    shop.add("reviews", *((user, "a", 5, MARCH) for user in range(40)))
    shop.add("orders", (1, "b", MARCH))
    shop.load()
    shop.home.sql("DELETE FROM orders")
    assert "orders shrank from 1 to 0 rows" in shop.site.refuses("load", code=65)
    shop.add("orders", (1, "b", MARCH))
    shop.mirrors(ORDERS)
    assert "from 41 to 1" in shop.site.refuses("load", code=65)
    shop.mirrors(REVIEWS, ORDERS)
    shop.home.sql("DELETE FROM reviews WHERE customer >= 10")
    assert "--force" in shop.site.refuses("train", code=65)
    assert len(shop.ratings()) == 41
    shop.load("--force")
    assert len(shop.ratings()) == 11


def test_a_delivery_unblocks_many_items_but_an_emptied_table_does_not(shop):
    shop.create("products (sku text, sold_out boolean)")
    shop.add("products", *((f"p{n}", n < 30) for n in range(40)))
    shop.mirrors('[source.blocked]\ntable = "products"\nwhere = "sold_out"')
    shop.load()
    shop.home.sql("UPDATE products SET sold_out = false WHERE sku <> 'p0'")
    assert shop.load()["blocked"] == tally(unchanged=1, deleted=29)
    shop.home.sql("DELETE FROM products")
    assert "products shrank from 40 to 0 rows" in shop.site.refuses("load", code=65)
    assert shop.site.column("SELECT item_id FROM blocked_items") == ["p0"]


@pytest.mark.parametrize("rows", ['table = "orders"', 'query = "SELECT * FROM orders"'])
def test_a_row_with_an_empty_id_is_left_out_like_one_with_none(shop, rows):
    shop.mirrors(f"[[source.ratings]]\n{rows}")
    shop.add("orders", (1, "a", MARCH), (2, "", MAY), (3, None, MAY))
    assert shop.load()["skipped"] == 2
    assert shop.ratings() == [(1, "a", None)]


def test_refresh_serves_waiting_users_although_the_source_fails(busy):
    busy.site.train("--models=lfm")
    busy.add("reviews", (9001, busy.site.list_of(1)[0], 5, MAY))
    busy.load()
    busy.home.sql("DROP TABLE orders")
    assert "has no table orders" in busy.site.refuses("refresh", code=78)
    assert len(busy.site.list_of(9001)) == 50
    assert busy.site.json("status")["users_waiting"] == 0


def test_an_empty_source_creates_no_schema(shop):
    assert "source.ratings has a row" in shop.site.refuses("train", code=65)
    assert "no recsys tables" in shop.site.refuses("runs", code=5)


def test_a_forgotten_user_stays_out_and_leaves_no_trace(shop):
    shop.add("reviews", (1, "a", 5, MARCH), (2, "a", 4, MARCH))
    shop.load()
    shop.site.run("forget", 2)
    assert shop.load()["forgotten"] == 1
    for table in ("ratings", "mirror_ledger", "mirror_disowned"):
        assert 2 not in shop.site.column(f"SELECT user_id FROM {table}")


def test_items_categories_and_blocked_items_are_mirrored_beside_our_own(shop):
    shop.create("products (sku text, name text, sold_out boolean)")
    shop.create("tags (product text, tag text)")
    shop.add("products", ("a", "Ant (1998)", True), ("b", "Bee", False), ("c", None, False))
    shop.add("tags", ("a", "Small"), ("a", "Small"), ("b", "Home, Garden"), ("b", "Loud"))
    shop.add("reviews", (1, "a", 5, MARCH))
    shop.mirrors(
        REVIEWS,
        '[source.items]\ntable = "products"\n[source.categories]\ntable = "tags"',
        '[source.blocked]\ntable = "products"\nwhere = "sold_out -- a comment"',
    )
    shop.load()
    assert shop.site.sql("SELECT item_id, title, year FROM items WHERE item_id = 'a'") == [
        ("a", "Ant (1998)", 1998)
    ]
    assert shop.site.column("SELECT item_id FROM blocked_items") == ["a"]
    shop.site.sql("INSERT INTO items (item_id, title) VALUES ('z', 'Ours')")
    shop.site.sql("INSERT INTO item_categories VALUES ('b', 'Ours')")
    shop.site.sql("INSERT INTO blocked_items VALUES ('b', 'Ours')")
    shop.home.sql("UPDATE products SET sold_out = true")
    shop.load()
    shop.home.sql("UPDATE products SET sold_out = false, name = NULL")
    shop.home.sql("DELETE FROM products WHERE sku = 'c'")
    shop.home.sql("DELETE FROM tags WHERE tag = 'Loud'")
    shop.load()
    items = [("a", None, None), ("b", None, None), ("z", "Ours", None)]
    assert sorted(shop.site.sql("SELECT item_id, title, year FROM items")) == items
    categories = [("a", "Small"), ("b", "Home, Garden"), ("b", "Ours")]
    assert sorted(shop.site.sql("SELECT * FROM item_categories")) == categories
    assert shop.site.sql("SELECT * FROM blocked_items") == [("b", "Ours")]
    assert shop.load("--replace")["items"]["deleted"] == 1
    assert shop.site.sql("SELECT * FROM blocked_items") == [("b", "Ours")]


def test_a_catalogue_keyed_by_another_column_is_refused(shop):
    shop.create("products (id integer, sku text, name text)")
    shop.add("products", *((n, f"p{n}", "A name") for n in range(12)))
    shop.add("reviews", *((1, f"p{n}", 5, MARCH) for n in range(12)))
    shop.mirrors(REVIEWS, '[source.items]\ntable = "products"')
    assert "source.items.item_column" in shop.site.refuses("load", code=65)


def test_thumbs_beside_stars_are_likes_and_dislikes(shop):
    shop.create("votes (customer integer, product text, liked boolean)")
    shop.add("votes", *((user, "b", user % 2 == 0) for user in range(20)))
    shop.add("reviews", *((user, "a", 3 + user % 3, MARCH) for user in range(20)))
    votes = '[[source.ratings]]\nquery = "SELECT customer, product, CAST(liked AS integer) AS vote'
    shop.mirrors(REVIEWS, f'{votes} FROM votes;"')
    assert "Give each its scale" in shop.site.refuses("load", code=65)
    typed = '[[source.ratings]]\ntable = "votes"'
    shop.mirrors(REVIEWS, typed if shop.home.postgres else f'{votes} FROM votes"\nscale = 1')
    shop.load()
    liking = shop.site.column("SELECT user_id FROM likes WHERE item_id = 'b'")
    assert sorted(liking) == list(range(0, 20, 2))


def test_train_mirrors_first_and_refresh_brings_the_newest_rows(busy):
    site = busy.site
    busy.add("reviews", (1, "stray", 5, "2099-01-01T00:00:00Z"), (2, "old", 1, "2001-01-01"))
    busy.add("orders", (3, "p1", JANUARY))
    site.train("--models=lfm")
    first, second = site.list_of(1)[:2]
    busy.add("reviews", (1, first, 5, "2026-06-01T00:00:00Z"))
    busy.add("orders", (900, first, MAY), (2, "old", MAY))
    site.run("refresh")
    assert first not in site.list_of(1)
    assert len(site.list_of(900)) == 50
    assert site.one("SELECT rating FROM ratings WHERE item_id = 'old'") == 1

    late, missed = "2026-05-31T23:59:00Z", "2001-01-01T00:00:00Z"
    busy.add("reviews", (1, second, 5, late), (1, "missed", 5, missed))
    busy.home.sql("DELETE FROM orders WHERE customer = 900")
    site.run("refresh", "--set=source.overlap=10")
    assert second not in site.list_of(1)
    assert site.json("refresh", "--set=source.overlap=10")["users"] == 0
    assert busy.load()["ratings"] | {"unchanged": 0} == tally(added=1, deleted=1)


def test_refresh_sees_an_edit_by_the_time_of_its_change(busy):
    busy.home.sql("ALTER TABLE reviews ADD updated_at bigint")
    busy.home.sql("UPDATE reviews SET updated_at = 1700000000000 + customer")
    busy.site.train("--models=lfm")
    busy.home.sql("UPDATE reviews SET stars = 0.5, updated_at = 1750000000000 WHERE customer = 1")
    assert busy.site.json("refresh", "--set=source.overlap=0")["users"] == 1
    assert busy.site.column("SELECT DISTINCT rating FROM ratings WHERE user_id = 1") == [0.5]


def test_repeats_recommends_what_a_user_likes_but_never_a_dislike(trained):
    rated = "SELECT count(*) FROM recommendations JOIN {} USING (user_id, item_id)"
    assert trained.one(rated.format("ratings")) == 0
    trained.train("--models=lfm", "--set=repeats=true", "--force")
    assert trained.one(rated.format("likes")) == trained.one(rated.format("ratings")) > 0
    again = trained.one(
        "SELECT item_id FROM recommendations JOIN likes USING (user_id, item_id)"
        " WHERE user_id = 1 LIMIT 1"
    )
    trained.sql("UPDATE ratings SET rating = 1 WHERE user_id = 1 AND item_id = ?", again)
    assert again not in trained.list_of(1)


@pytest.mark.parametrize("other", ["sqlite", "postgres"])
def test_the_source_may_be_another_database_of_either_kind(site, other, server):
    with server.database() as url:
        home = Site(url if other == "postgres" else f"sqlite:///{site.folder}/app.db", site.folder)
        shop = Shop(site, home)
        shop.add("reviews", (1, "12", 4.5, "2024-03-01 12:00:00.25+01:00"), (2, "a b ", None, None))
        shop.load()
        assert shop.ratings() == [(1, "12", 4.5), (2, "a b ", None)]
        time = site.one("SELECT rated_at FROM ratings WHERE user_id = 1")
        assert datetime.fromisoformat(str(time)) == datetime(2024, 3, 1, 11, 0, 0, 250_000, UTC)
        if other == "sqlite":
            assert home.one("PRAGMA journal_mode") == "delete"


def test_odd_names_stay_names(shop):
    shop.create('"My ""R"" 100%" ("who; --" integer, "a :b" text, "Select" real)')
    shop.home.sql("""INSERT INTO "My ""R"" 100%" VALUES (1, 'it''s', 4)""")
    names = {"user_column": "who; --", "item_column": "a :b", "rating_column": "Select"}
    names["table"] = '"My ""R"" 100%"'
    shop.mirrors("[source.ratings]", *(f"{k} = {json.dumps(v)}" for k, v in names.items()))
    shop.load()
    assert shop.ratings() == [(1, "it's", 4)]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('table = "reviewz"', "no table reviewz"),
        ('table = "reviews; DROP TABLE orders"', "no table"),
        ('table = "reviews"\nrating_column = "mark"', "source.ratings.rating_column"),
        ('query = "SELECT product FROM reviews"', "source.ratings.user_column"),
        ('query = "SELEC 1"', "The query of source.ratings"),
        ('query = "DELETE FROM reviews RETURNING *"', "The query of source.ratings"),
        ('query = "TABLE reviews) x; COMMIT; DELETE FROM reviews; SELECT (1"', "The query of"),
        ('table = "reviews"\nquery = "SELECT 1"', "either table or query"),
        ('table = "reviews"\nuser_colum = "a"', "source.ratings.user_column"),
    ],
)
def test_a_mistake_in_the_settings_is_named_and_harms_nothing(shop, section, message):
    shop.add("reviews", (1, "a", 5, MARCH))
    shop.mirrors(f"[[source.ratings]]\n{section}")
    assert message in shop.site.refuses("load", code=78)
    assert shop.home.one("SELECT count(*) FROM reviews") == 1


@sqlite_only
def test_sqlite_values_of_mixed_types_follow_the_rules_for_files(shop):
    shop.create("loose (user, item, rating, time)")
    shop.add("loose", (1, 7, "4,5", 1709251200), (2**53 + 1, "007", 3, "2024-03-01"))
    shop.mirrors('[source.ratings]\ntable = "loose"')
    shop.load()
    assert shop.ratings() == [(1, "7", 4.5), (2**53 + 1, "007", 3)]
    assert shop.site.column("SELECT DISTINCT rated_at FROM ratings") == [MARCH]
    shop.add("loose", (3, 8, "five", None))
    assert 'loose: rating "five" is not a number' in shop.site.refuses("load", code=65)


@sqlite_only
def test_a_source_that_is_absent_is_named_without_its_password(shop, server):
    shop.mirrors(REVIEWS)
    assert "source.db" in shop.site.refuses("load", "--set=source.db=sqlite:///no.db", code=69)
    assert not Path("no.db").exists()
    url = server.url("absent", "postgres:hunter22")
    line = shop.site.refuses("load", f"--set=source.db={url}", "--set=retry_seconds=0", code=69)
    assert "source.db" in line
    assert "hunter22" not in line


@postgres_only
@pytest.mark.parametrize(
    ("declared", "value", "ours"),
    [
        ("smallint", 7, "integer"),
        ("bigint", 2**53 + 1, "bigint"),
        ("numeric", 2**53 + 1, "bigint"),
        ("varchar(9)", "7", "text"),
        ("uuid", "0a1b2c3d-0000-4000-8000-00000000000f", "uuid"),
    ],
)
def test_ids_keep_the_type_of_the_source(shop, declared, value, ours):
    shop.create(f"seen (user_id {declared}, item_id {declared})")
    shop.add("seen", (value, value))
    shop.mirrors('[source.ratings]\ntable = "seen"', '[source.blocked]\nquery = "TABLE seen"')
    shop.load()
    assert shop.load()["ratings"] == tally(unchanged=1)
    joined = "ratings JOIN seen USING (user_id, item_id) JOIN blocked_items USING (item_id)"
    assert shop.site.one(f"SELECT pg_typeof(ratings.user_id)::text FROM {joined}") == ours


@postgres_only
def test_a_schema_whose_ids_would_need_a_cast_is_refused(shop):
    shop.add("reviews", (1, "12", 5, MARCH))
    shop.site.run("migrate")
    assert "item_id_type=bigint" in shop.site.refuses("load", code=78)
    assert shop.load("--set=item_id_type=bigint")["ratings"] == tally(added=1)


@postgres_only
def test_tables_partitions_and_views_give_the_same_rows_from_one_snapshot(shop, monkeypatch):
    monkeypatch.setattr(page_ranges, "PAGES_AT_ONCE", 4)
    monkeypatch.setattr(page_ranges, "PAGES_IN_A_QUERY", 2)
    monkeypatch.setattr("recsys.mirroring.postgres_rows.BYTES_AT_ONCE", 5000)
    shop.home.sql(
        "INSERT INTO reviews SELECT n, nullif('\"p\", ' || n % 50, '\"p\", 7'), nullif(n % 6, 0),"
        " CASE WHEN n = 9 THEN 'infinity' WHEN n < 2500 THEN to_timestamp(n * 1e5) END"
        " FROM generate_series(1, 3000) AS n;"
        "CREATE VIEW public.seen AS TABLE reviews;"
        "CREATE TABLE public.parted (LIKE reviews) PARTITION BY RANGE (customer);"
        "CREATE TABLE public.low PARTITION OF parted FOR VALUES FROM (0) TO (1000);"
        "CREATE TABLE public.high PARTITION OF parted DEFAULT;"
        "INSERT INTO parted TABLE reviews"
    )
    shop.mirrors(REVIEWS)
    assert shop.load()["ratings"] == tally(added=2940)
    same = "SELECT count(*) FROM (TABLE ratings INTERSECT TABLE reviews) AS both_hold"
    assert shop.site.one(same) == 2939
    read = PostgresSource.read

    def read_after_a_commit(*arguments):
        shop.home.sql("DELETE FROM parted")
        return read(*arguments)

    for table in ("seen", "parted"):
        shop.mirrors(f'[source.ratings]\ntable = "{table}"')
        assert shop.load()["ratings"] == tally(unchanged=2940)
    monkeypatch.setattr(PostgresSource, "read", read_after_a_commit)
    assert shop.load()["ratings"] == tally(unchanged=2940)


@postgres_only
def test_a_migration_that_arrives_during_a_read_waits_only_for_that_read(shop, monkeypatch):
    monkeypatch.setattr(page_ranges, "PAGES_AT_ONCE", 2)
    shop.home.sql("INSERT INTO reviews SELECT n, 'a', 5 FROM generate_series(1, 2000) AS n")
    shop.mirrors(REVIEWS)
    read, migrations = PostgresSource.read, []

    def read_behind_a_migration(*arguments):
        change = "SET lock_timeout = '10s'; ALTER TABLE reviews ADD body text"
        migrations.append(pool.submit(shop.home.sql, change))
        while not shop.home.one("SELECT count(*) FROM pg_locks WHERE NOT granted"):
            sleep(0.01)
        return read(*arguments)

    monkeypatch.setattr(PostgresSource, "read", read_behind_a_migration)
    with ThreadPoolExecutor(1) as pool:
        assert shop.load()["ratings"] == tally(added=2000)
        assert migrations[0].exception() is None


@postgres_only
def test_the_applications_ratings_table_is_not_taken_for_ours(shop):
    shop.create("ratings (user_id bigint, item_id bigint)")
    shop.add("public.ratings", (1, 1))
    shop.home.sql(f"ALTER DATABASE {shop.home.url.split('/')[-1]} SET search_path = recsys, public")
    shop.mirrors('[source.ratings]\ntable = "ratings"')
    shop.load()
    shop.add("public.ratings", (1, 2))
    assert shop.load()["ratings"] == tally(added=1, unchanged=1)


@postgres_only
def test_a_subquery_in_a_filter_runs_once(shop, monkeypatch):
    monkeypatch.setattr(page_ranges, "PAGES_IN_A_QUERY", 1)
    shop.home.sql("INSERT INTO reviews SELECT n, 'a', 5 FROM generate_series(1, 2000) AS n")
    # With a new draw for each range, some of the ranges would be left out, and others not.
    shop.mirrors(f'{REVIEWS}\nwhere = "(customer <= 1000) = (SELECT random() < 0.5)"')
    assert {shop.load("--dry-run")["ratings"]["added"] for _ in range(3)} == {1000}
