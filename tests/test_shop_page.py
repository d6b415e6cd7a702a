"""docs/shop.md, from top to bottom."""

import re
import shlex

import psycopg

from recsys.data.sample_shop import make_shop
from tests.sites import postgres_only, recsys
from tests.test_docs import blocks


@postgres_only
def test_the_page_leads_from_a_shops_tables_to_every_row_of_its_pages(site, monkeypatch):
    tables, *queries = blocks("docs/shop.md", "sql")
    shop = make_shop(200)
    monkeypatch.setenv("RECSYS_MODELS", "lfm")
    with psycopg.connect(site.url, autocommit=True) as sql:
        sql.execute(tables)
        for name in ("products", "orders", "order_lines", "page_views"):
            with sql.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(getattr(shop, name).to_csv(index=False))
        for line in blocks("docs/shop.md", "sh")[0].splitlines():
            recsys(*shlex.split(re.sub(r"postgresql://\S+", site.url, line))[1:])

        def shown(query):
            return [item for item, _ in sql.execute(query)]

        for_you, again, together, cart = map(shown, queries)
        orders = shop.orders.query("customer_id == 7 and status == 'paid'")["id"]
        bought = set(shop.order_lines.query(f"order_id in {orders.tolist()}")["product_id"])
        pasta = set(shop.products.query("category == 'Pasta'")["id"])
        assert [len(row) for row in (for_you, again, together, cart)] == [5] * 4
        assert set(again) <= bought and not bought & set(for_you)
        assert {*together[:3], *cart[:3]} <= pasta - {37} and 40 not in cart

        sql.execute("INSERT INTO orders VALUES (0, 7, 'paid', now())")
        sql.execute("INSERT INTO order_lines VALUES (0, %s, 1, 1)", for_you[:1])
        recsys("refresh")
        assert for_you[0] not in shown(queries[0])
        assert for_you[0] in site.column("SELECT item_id FROM buy_again WHERE user_id = 7")

    for command in (["status"], ["runs"], ["forget", "7"]):
        said = recsys(*command).stdout.lower()
        assert "events" in said and "rating" not in said
