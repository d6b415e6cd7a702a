"""The products' descriptions, brands, prices, groups and times, followed by the mirror."""

from pathlib import Path

import pytest

from tests.mirroring.shops import JANUARY, MARCH, REVIEWS, tally

PRODUCTS = '[source.items]\ntable = "products"\n'
STORED = "SELECT description, brand, price, group_id FROM items ORDER BY item_id"


@pytest.fixture
def store(shop):
    time = "timestamptz" if shop.home.postgres else "text"
    shop.create(
        "products (sku text, name text, description text, colour text, vendor text,"
        f" price numeric, parent_id integer, created_at {time})"
    )
    shop.add("products", ("a", "Mug", "Tall", "red", "Acme", 1.299, 7, MARCH))
    shop.add("products", ("b", "Cup", None, None, None, 5, 0, None))
    shop.add("reviews", (1, "a", 5, MARCH), (2, "b", 5, MARCH))
    return shop


def test_each_change_is_followed_and_nothing_else_is_written(store):
    store.mirrors(REVIEWS, PRODUCTS + 'text_columns = ["colour"]')
    store.load()
    assert store.site.sql(STORED) == [("Tall\nred", "Acme", 1.299, "7"), (None, None, 5, None)]
    assert store.load()["items"] == tally(unchanged=2)
    store.site.train("--models=lfm")
    store.home.sql("UPDATE products SET colour = 'blue', price = 2, created_at = ?", JANUARY)
    store.site.run("refresh")
    assert store.site.sql(STORED) == [("Tall\nblue", "Acme", 2, "7"), ("blue", None, 2, None)]
    assert store.site.one("SELECT count(*) FROM items WHERE added_at = ?", JANUARY) == 2
    emptied = "description colour vendor price parent_id created_at".replace(" ", " = NULL, ")
    store.home.sql(f"UPDATE products SET {emptied} = NULL")
    store.site.run("refresh")
    assert store.site.sql(STORED) == [(None,) * 4] * 2


def test_a_column_that_the_source_lacks_is_left_as_it_is(store):
    store.mirrors(REVIEWS, '[source.items]\nquery = "SELECT sku, name FROM products"')
    store.load()
    store.site.sql("UPDATE items SET brand = 'Ours', price = 3")
    store.home.sql("UPDATE products SET name = 'New'")
    assert store.load()["items"] == tally(changed=2)
    assert store.site.sql(STORED) == [(None, "Ours", 3, None)] * 2


def test_a_column_of_bad_prices_stops_no_job_and_erases_nothing(shop):
    shop.create("products (sku text, name text, price text)")
    shop.add("products", *((f"p{n}", "Mug", "$5.00") for n in range(20)))
    shop.add("reviews", (1, "p1", 5, MARCH))
    shop.mirrors(REVIEWS, PRODUCTS)
    shop.load()
    shop.home.sql("UPDATE products SET price = '2 for 9' WHERE sku = 'p1'")
    (bad,) = shop.load()["bad_rows"]
    assert bad["count"] == 1 and "2 for 9" in bad["example"]
    shop.home.sql("UPDATE products SET price = '3 for 9', name = 'Cup'")
    assert shop.load()["bad_rows"][0]["count"] == 20
    assert shop.site.sql("SELECT count(price), min(title) FROM items") == [(19, "Cup")]


def test_init_names_the_columns(store):
    Path("recsys.toml").unlink()
    store.site.run("init", "reviews", "--items=products")
    written = Path("recsys.toml").read_text()
    for line in ('brand_column = "vendor"', 'price_column = "price"', 'group_column = "parent_id"'):
        assert line in written
    store.load()
    assert store.site.sql(STORED)[0] == ("Tall", "Acme", 1.299, "7")
