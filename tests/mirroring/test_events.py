import tomllib
from pathlib import Path

import pytest

from tests.mirroring.shops import JANUARY, MARCH, MAY, REVIEWS, tally

SALES = '[[source.events]]\ntable = "sales"\n'
VIEWS = '[[source.events]]\ntable = "views"\nkind = "view"\n'


@pytest.fixture
def till(shop):
    time = "timestamptz" if shop.site.postgres else "text"
    shop.create(
        "sales (order_id integer, customer integer, product text, quantity integer, status text,"
        f" created {time}, updated {time})"
    )
    shop.create(f"views (visit text, customer integer, product text, created {time})")
    shop.mirrors(SALES, VIEWS)
    return shop


def sale(order, customer, product, time=JANUARY, status="paid"):
    return order, customer, product, 1, status, time, time


def events(shop, columns="item_id, kind"):
    return sorted(shop.site.sql(f"SELECT {columns} FROM events"), key=str)


def test_every_change_is_followed_and_the_applications_own_rows_stay(till):
    till.mirrors(f"{SALES}guest_id = 0", VIEWS)
    till.add("sales", sale(1, 7, "a"), sale(1, 7, "a"), sale(2, 0, "b"), sale(3, 8, "c"))
    loaded = till.load()
    assert (loaded["events"], loaded["event_counts"]["guests"]) == (tally(added=4), 1)
    till.site.sql("INSERT INTO events (user_id, item_id, kind) VALUES (7, 'z', 'cart')")
    till.add("views", ("v", None, "d", MARCH), (None, None, "e", MARCH))
    loaded = till.load()
    assert (loaded["events"], loaded["skipped"]) == (tally(added=1, unchanged=4), 1)

    till.site.sql("UPDATE sales SET status = 'cancelled' WHERE order_id = 1")
    till.site.sql("UPDATE sales SET status = 'refunded' WHERE order_id = 2")
    till.site.sql("UPDATE sales SET quantity = 5 WHERE order_id = 3")
    assert till.load("--dry-run")["events"] == till.load()["events"] == tally(1, 1, 2, 2)
    assert events(till, "item_id, kind, quantity, session_id") == [
        ("b", "purchase", 1, "2"),
        ("b", "return", 1, "2"),
        ("c", "purchase", 5, "3"),
        ("d", "view", None, "v"),
        ("z", "cart", None, None),
    ]
    assert till.load("--replace")["events"] == tally(unchanged=4, deleted=1)


def test_a_row_from_a_file_is_not_doubled_and_is_the_mirrors_only_after_replace(till):
    export = till.site.file("e.csv", f"order_id,customer,product,created\n1,7,a,{JANUARY}\n")
    till.site.run("load", "--events", export, "--set=user_id_type=integer")
    till.add("sales", sale(1, 7, "a"), sale(2, 7, "b"))
    assert till.load()["events"] == tally(added=1, unchanged=1)
    till.site.sql("UPDATE sales SET status = 'failed' WHERE order_id = 1")
    assert till.load()["events"] == tally(unchanged=1)
    till.site.sql("UPDATE sales SET status = 'paid'")
    till.load("--replace")
    till.site.sql("DELETE FROM sales WHERE order_id = 1")
    assert till.load()["events"] == tally(unchanged=1, deleted=1)


def test_refresh_brings_the_newest_rows_and_statuses(till):
    till.mirrors("[source]\noverlap = 1\n", SALES, VIEWS, REVIEWS)
    till.add("sales", sale(1, 7, "a"), sale(2, 8, "b"), sale(3, 8, "c", MARCH))
    till.load()
    till.add("sales", sale(4, 9, "d", MAY))
    till.add("views", ("v", None, "e", MAY))
    till.site.sql("UPDATE sales SET status = 'cancelled', updated = ? WHERE order_id = 1", MAY)
    till.site.sql("UPDATE sales SET status = 'refunded', updated = ? WHERE order_id = 2", MAY)
    for _ in range(2):
        assert "recsys train" in till.site.run("refresh", code=4).stderr
        found = ", ".join(map(" ".join, events(till)))
        assert found == "b purchase, b return, c purchase, d purchase, e view"


def test_a_source_that_shrank_or_is_all_cancelled_is_refused(till):
    assert "source.events has a row" in till.site.refuses("load", code=65)
    till.add("sales", *(sale(n, n, "a") for n in range(30)))
    till.load()
    till.site.sql("UPDATE sales SET status = 'cancelled'")
    assert "events would go from 30 to 0" in till.site.refuses("load", code=65)
    till.site.sql("DELETE FROM sales WHERE order_id > 5")
    assert "shrank from 30 to 6" in till.site.refuses("load", code=65)
    assert till.load("--force")["events"] == tally(deleted=30)


def test_carts_may_be_emptied(till):
    till.mirrors(SALES, VIEWS.replace('"view"', '"cart"'))
    till.add("sales", *(sale(n, n, "a") for n in range(40)))
    till.add("views", *(("v", n, "a", MAY) for n in range(12)))
    till.load()
    till.site.sql("DELETE FROM views")
    assert till.load()["events"] == tally(unchanged=40, deleted=12)


def test_a_bad_row_is_left_out_but_an_unknown_word_stops_the_mirror(till):
    till.add("sales", *(sale(n, n, "a") for n in range(9)), sale(9, 1, "x" * 300))
    assert till.load()["bad_rows"][0]["count"] == 1
    till.add("sales", sale(10, 1, "b", status="lost"))
    assert "events.kinds" in till.site.refuses("load", code=65)
    assert till.load("--set=events.kinds.lost=return")["events"] == tally(added=2, unchanged=9)


def test_forgotten_users_and_old_rows_stay_out(till):
    till.add("sales", sale(1, 7, "a", MAY), sale(2, 8, "b", MAY), sale(3, 8, "c"))
    till.add("views", ("v", None, "d", MAY), ("v", 7, "e", MAY))
    till.load()
    till.site.run("forget", "7")
    assert till.load("--set=events.keep_days=30")["events"] == tally(unchanged=1, deleted=1)
    assert events(till) == [("b", "purchase")]


def test_orders_and_visits_with_the_same_numbers_are_refused(till):
    till.add("sales", *(sale(n, n, "a") for n in range(12)))
    till.add("views", *((str(n), n + 1, "a", MAY) for n in range(12)))
    assert "to different users" in till.site.refuses("load", code=65)


@pytest.mark.parametrize(
    ("lines", "tables"),
    [
        ("(bought_in integer REFERENCES baskets, thing text REFERENCES goods, qty integer)", 2),
        ("(basket_id integer REFERENCES baskets (id), product_id text, qty integer)", 1),
        ("(basket_id integer, sku text, qty integer)", 2),
        (
            "(basket_id integer REFERENCES baskets, variant_id text REFERENCES sizes, qty integer)",
            2,
        ),
    ],
)
def test_init_joins_lines_to_their_orders(shop, lines, tables):
    Path("recsys.toml").unlink()
    shop.create("goods (sku text PRIMARY KEY, name text)")
    shop.create("sizes (id text PRIMARY KEY, of_what text REFERENCES goods)")
    shop.create(
        "baskets (id integer PRIMARY KEY, customer_id integer, status text, price integer,"
        " placed_at date, is_deleted boolean)"
    )
    shop.create(f"order_lines {lines}")
    shop.add("goods", ("a", "Apple"))
    shop.add("sizes", ("a-1", "a"))
    shop.add(
        "baskets", (1, 7, "paid", 9, "2024-01-01", False), (2, 8, "new", 9, "2024-01-02", True)
    )
    item = "a-1" if "variant" in lines else "a"
    shop.add("order_lines", (1, item, 2), (2, item, 1))
    said = shop.site.run("init", *["baskets", "order_lines"][-tables:], "--items", "goods").stdout
    assert "is_deleted" in said and "is_deleted" in shop.site.refuses("load", code=65)

    text = Path("recsys.toml").read_text()
    assert len(tomllib.loads(text)["source"]["events"]) == 1
    where = "where = 'NOT \"head is_deleted\"'\n"
    Path("recsys.toml").write_text(text.replace("\nquery =", f"\n{where}query ="))
    shop.load()
    columns = "user_id, item_id, kind, session_id, quantity, value, happened_at IS NULL"
    assert events(shop, columns) == [(7, "a", "purchase", "1", 2, None, False)]


def test_init_tells_ratings_from_events_and_their_kind_from_a_tables_name(shop):
    Path("recsys.toml").unlink()
    shop.create("page_views (session_id text, product_id text)")
    shop.create("log (user_id integer, product_id text, event text)")
    assert (
        "Each row is a view."
        in shop.site.run("init", "reviews", "orders", "page_views", "log").stdout
    )
    source = tomllib.loads(Path("recsys.toml").read_text())["source"]
    assert [table["table"] for table in source["ratings"]] == ["reviews"]
    kinds = [table.get("kind") or table["kind_column"] for table in source["events"]]
    assert kinds == ["purchase", "view", "event"]
