"""The source changes by day, as an application's tables do."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from recsys.db.postgres import page_ranges
from recsys.mirroring import source
from tests.mirroring.shops import MARCH, MAY, ORDERS, REVIEWS, tally
from tests.sites import Site, postgres_only

PRODUCTS = '[source.items]\ntable = "products"\n'
SOLD_OUT = '[source.blocked]\ntable = "products"\nwhere = "sold_out"\n'
SHOWN = """
    SELECT item_id FROM recommendations UNION SELECT item_id FROM popular_items
    UNION SELECT similar_item_id FROM similar_items UNION SELECT item_id FROM popular_by_category
"""


@pytest.fixture
def store(busy):
    """A busy shop with a table of products."""
    busy.create("products (sku text, name text, category text, sold_out boolean)")
    busy.home.sql("INSERT INTO products SELECT DISTINCT product, 'A', 'B', false FROM reviews")
    busy.mirrors(REVIEWS, PRODUCTS, SOLD_OUT)
    return busy


def train(shop, *flags, code=0):
    return shop.site.train("--models=lfm", *flags, code=code)


def shown(shop):
    return set(shop.site.column(SHOWN))


def test_what_is_not_among_the_sources_items_is_not_listed(store):
    site = store.site
    best = "SELECT product FROM reviews WHERE stars >= 4 GROUP BY 1 ORDER BY count(*) DESC, 1"
    first, second = store.home.column(best)[:2]
    store.home.sql("DELETE FROM products WHERE sku = ?", first)
    train(store)
    assert first not in shown(store) and second in shown(store)
    assert site.one("SELECT count(*) FROM ratings WHERE item_id = ?", first) > 0

    store.home.sql("DELETE FROM products WHERE sku = ?", second)
    site.sql("INSERT INTO ratings (user_id, item_id) VALUES (1, 'ours'), (2, 'ours'), (3, 'ours')")
    train(store)
    assert not {first, second, "ours"} & shown(store)
    assert set(site.column("SELECT item_id FROM blocked_items")) == {first, second, "ours"}
    site.run("rollback")
    assert second not in shown(store)

    store.mirrors(REVIEWS)
    train(store)
    assert {first, second} <= shown(store)


def test_refresh_follows_the_products(store):
    site = store.site
    train(store)
    sold, deleted, renamed = site.list_of(1)[:3]
    store.home.sql("UPDATE products SET sold_out = true WHERE sku = ?", sold)
    site.run("refresh")
    assert sold not in shown(store)

    store.home.sql("DELETE FROM products WHERE sku IN (?, ?)", sold, deleted)
    store.home.sql("UPDATE products SET name = 'New', category = 'C' WHERE sku = ?", renamed)
    store.add("products", ("fresh", "Fresh", "C", False))
    site.run("refresh")
    assert not {sold, deleted} & shown(store)
    in_c = "SELECT item_id, title FROM items NATURAL JOIN item_categories WHERE category = ?"
    assert set(site.sql(in_c, "C")) == {(renamed, "New"), ("fresh", "Fresh")}

    store.add("products", (sold, "A", "B", True), (deleted, "A", "B", False))
    site.run("refresh")
    assert site.sql("SELECT item_id, reason FROM blocked_items") == [(sold, None)]
    assert deleted in site.list_of(1)

    store.home.sql("UPDATE products SET sku = 'x' || sku")
    store.add("reviews", (900, renamed, 5, "2026-06-01T00:00:00Z"))
    assert "load --force" in site.refuses("refresh", code=65)
    assert renamed in shown(store) and len(site.list_of(900)) == 50


def test_after_any_changes_just_the_sold_out_and_the_deleted_are_blocked(store):
    train(store)
    chance, skus = random.Random(2), store.site.list_of(1)[:6]
    sold_out = dict.fromkeys(skus, False)  # None for one that is deleted
    for _ in range(8):
        for sku in chance.sample(skus, 2):
            sold_out[sku] = chance.choice([None, False, True])
            store.home.sql("DELETE FROM products WHERE sku = ?", sku)
            if sold_out[sku] is not None:
                store.add("products", (sku, "A", "B", sold_out[sku]))
        store.site.run(chance.choice(["refresh", "refresh", "load"]))
        blocked = set(store.site.column("SELECT item_id FROM blocked_items"))
        assert blocked == {sku for sku in skus if sold_out[sku] is not False}


def test_an_idle_refresh_loads_no_numeric_library_and_a_busy_one_runs_no_ddl(store):
    train(store)
    if store.site.postgres:
        store.site.sql(
            "CREATE FUNCTION public.no() RETURNS event_trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE ''DDL''; END';"
            "CREATE EVENT TRIGGER no ON ddl_command_start EXECUTE FUNCTION public.no()"
        )
    store.home.sql("UPDATE products SET sold_out = true, name = NULL WHERE sku LIKE 'p1_'")
    store.home.sql("DELETE FROM products WHERE sku LIKE 'p2_'")
    store.add("reviews", (1, "p1", None, "2026-06-01T00:00:00Z"), (900, "p1", 4.5, "2026-06-02"))
    store.site.run("refresh")
    assert (900, "p1", 4.5) in store.ratings()
    assert store.site.one("SELECT newest FROM mirror_sources WHERE name LIKE 'rev%'")[1:11] == (
        "2026-06-02"
    )
    program = (
        f"import recsys, sys; recsys.refresh(recsys.Settings(db={store.site.url!r}));"
        "print(*{'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_refresh_misses_no_row_of_a_date_only_column(busy, monkeypatch):
    busy.create("visits (customer integer, product text, created date)")
    busy.add("visits", (1, "p1", "2024-05-01"))
    busy.mirrors(REVIEWS, '[[source.ratings]]\ntable = "visits"')
    train(busy)

    def arrive(first, day):
        busy.add("visits", *((first + n % 5, f"new{n}", day) for n in range(25)))
        busy.site.run("refresh", "--set=source.overlap=20")
        return busy.site.one("SELECT count(*) FROM ratings WHERE user_id >= ?", first)

    days = ["2024-05-01", "2024-05-01", "2024-05-02", "2024-05-02"]
    assert [arrive(1000 + 5 * n, day) for n, day in enumerate(days)] == [25] * 4
    monkeypatch.setattr(source, "MOST_AT_THE_MARK", 60)  # as if 75 were a bulk import
    assert (arrive(2000, "2024-05-02"), arrive(3000, "2024-05-03")) == (0, 25)


@pytest.mark.parametrize(
    ("column", "setting"), [("stars", "rating_column"), ("created", "time_column")]
)
def test_a_column_that_was_found_by_its_name_and_is_renamed_stops_the_mirror(shop, column, setting):
    shop.mirrors(REVIEWS)
    shop.add("reviews", (1, "a", 1, MARCH), (2, "a", 5, MARCH))
    shop.load()
    before = shop.site.sql("SELECT * FROM ratings ORDER BY 1")
    shop.home.sql(f"ALTER TABLE reviews RENAME COLUMN {column} TO other")
    for command in ("train", "load"):
        assert f"source.ratings.{setting}" in shop.site.refuses(command, code=78)
    assert shop.site.sql("SELECT * FROM ratings ORDER BY 1") == before
    shop.mirrors(f'{REVIEWS}{setting} = "other"')
    assert shop.load()["ratings"] == tally(unchanged=2)


def test_a_new_column_does_not_take_the_place_of_the_one_in_use(shop):
    shop.add("reviews", (1, "a", 1, MARCH), (2, "a", 5, MARCH))
    shop.load()
    shop.home.sql("ALTER TABLE reviews ADD rating integer")
    assert shop.load()["ratings"] == tally(unchanged=2)


def test_a_restock_is_ordinary(shop):
    shop.create("sold_out (sku text)")
    shop.add("sold_out", *((f"p{n}",) for n in range(30)))
    shop.mirrors('[source.blocked]\ntable = "sold_out"')
    shop.load()
    shop.home.sql("DELETE FROM sold_out WHERE sku < 'p22'")
    assert shop.load()["blocked"] == tally(unchanged=15, deleted=15)
    shop.home.sql("DELETE FROM sold_out")
    assert shop.load()["blocked"] == tally(deleted=15)


def test_a_source_that_shrank_is_accepted_without_skipping_the_gate(busy):
    train(busy)
    busy.home.sql("DELETE FROM reviews WHERE customer % 2 = 0")
    assert "load --force" in busy.site.refuses("train", code=65)
    busy.load("--force")
    train(busy)
    assert busy.site.sql("SELECT run_id, forced FROM runs WHERE is_live") == [(3, False)]
    busy.site.sql("DELETE FROM ratings WHERE user_id % 4 = 1")
    busy.mirrors()
    assert "shrank" in train(busy, code=3).stderr


@pytest.mark.parametrize("rows", ['table = "reviews"', 'query = "SELECT * FROM reviews"'])
def test_a_few_bad_rows_are_left_out_and_shown_but_many_stop_the_mirror(store, rows):
    site = store.site
    store.mirrors(f"[[source.ratings]]\n{rows}", PRODUCTS)
    bad = [(1, " ", 5, MAY), (1, "secret\n", 5, MAY), (2, "far", 5, "20245-03-01 00:00:00+00")]
    store.add("reviews", *bad)
    store.home.sql("UPDATE products SET category = '{{broken}}' WHERE sku = 'p1'")
    train(store)
    assert site.one("SELECT count(*) FROM ratings") == 4000
    assert site.one("SELECT count(*) FROM items WHERE item_id = 'p1'") == 1
    assert sorted(site.json("status")["rows_left_out"].values()) == [1, 3]
    assert "products, left out: 1." in site.run("status").stdout
    assert '"20245-' in site.run("load", "--dry-run").stdout
    store.add("reviews", (900, "p1", 5, "2026-06-01"), (900, "\t", 5, "2026-06-01"))
    site.run("refresh")
    assert len(site.list_of(900)) == 50

    store.home.sql("DELETE FROM reviews WHERE product = 'far'")
    store.add("reviews", *((user, "secret\n", 5, MAY) for user in range(50)))
    assert "secret" in site.refuses("train", code=65)
    error = site.one("SELECT error FROM dashboard_runs WHERE status = 'failed'")
    assert "Too many rows" in error and "secret" not in error


@postgres_only
@pytest.mark.parametrize(
    ("rows", "refill"),
    [
        ('table = "sold_out"', "TRUNCATE sold_out; INSERT INTO sold_out VALUES ('b')"),
        ('query = "TABLE sold_out"', "TRUNCATE sold_out; INSERT INTO sold_out VALUES ('b')"),
        ('table = "sold_out"', "ALTER TABLE sold_out ALTER sku TYPE varchar(9) USING 'b'"),
        (
            'table = "sold_out"',
            "DROP TABLE sold_out; CREATE TABLE public.sold_out AS SELECT 'b' sku",
        ),
        (
            'table = "sold_out"',
            "INSERT INTO t VALUES ('b'); DROP TABLE sold_out; ALTER TABLE t RENAME TO sold_out",
        ),
    ],
)
def test_a_table_that_is_refilled_as_the_mirror_starts_gives_its_committed_rows(shop, rows, refill):
    shop.create("sold_out AS SELECT 'a' AS sku")
    shop.create("t (sku text)")
    shop.mirrors(f"[source.blocked]\n{rows}")
    shop.load()

    def commit_once_awaited():
        while not shop.home.one("SELECT count(*) FROM pg_locks WHERE NOT granted"):
            sleep(0.01)
        application.execute("COMMIT")

    with shop.home.connect() as application, ThreadPoolExecutor(1) as pool:
        application.execute(f"BEGIN; {refill}")
        pool.submit(commit_once_awaited)
        shop.load()
    assert shop.site.column("SELECT item_id FROM blocked_items") == ["b"]


@postgres_only
def test_grants_on_single_columns_are_enough(busy):
    busy.home.sql(
        "ALTER TABLE reviews ADD email text, ADD updated_at timestamptz;"
        "CREATE ROLE picky LOGIN; CREATE SCHEMA recsys AUTHORIZATION picky;"
        "GRANT SELECT (customer, product, created) ON reviews TO picky"
    )
    busy.mirrors(REVIEWS)
    job = Site(busy.site.url.replace("postgres@", "picky@"), busy.site.folder)
    assert '"stars"' in job.refuses("load", code=77)
    busy.home.sql("GRANT SELECT (stars) ON reviews TO picky")
    job.train("--models=lfm")
    busy.add("reviews", (900, "p1", 2, "2026-06-01"))
    job.run("refresh")
    assert (900, "p1", 2) in busy.ratings() and len(busy.ratings()) == 4001


@postgres_only
def test_rows_that_lie_outside_a_tables_own_pages_are_read(shop, monkeypatch, server):
    shop.home.sql(
        "INSERT INTO reviews SELECT n, 'a', 5 FROM generate_series(1, 2000) AS n;"
        "CREATE EXTENSION postgres_fdw SCHEMA public;"
        "CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS"
        f" (host '127.0.0.1', port '{server.port}', dbname '{shop.home.url.rpartition('/')[2]}');"
        "CREATE USER MAPPING FOR postgres SERVER shard OPTIONS (user 'postgres');"
        "CREATE TABLE public.spread (LIKE reviews);"
        "CREATE FOREIGN TABLE public.far () INHERITS (spread)"
        " SERVER shard OPTIONS (table_name 'reviews')"
    )
    shop.mirrors('[source.ratings]\ntable = "spread"')
    assert shop.load()["ratings"] == tally(added=2000)
    # Citus gives the size of the coordinator's copy, which is empty.
    monkeypatch.setattr(page_ranges, "PAGES", "SELECT 0, 0 WHERE %(table)s <> ''")
    shop.mirrors(REVIEWS, ORDERS)
    assert shop.load()["ratings"] == tally(unchanged=2000)
