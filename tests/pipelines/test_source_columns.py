"""`init` and the mirror follow the rule for files."""

import tomllib

import pytest

import recsys
from recsys.errors import BadData


def create(site, name, columns, rows):
    """Returns the name of a table of the application's."""
    table = f"public.app_{name}" if site.postgres else f"app_{name}"
    site.sql(f"CREATE TABLE {table} ({columns})")
    site.sql(f"INSERT INTO {table} VALUES {', '.join(map(repr, rows))}")
    return table


def mirror(site, *ratings, **others):
    return recsys.mirror(site.settings(source={"ratings": ratings, **others}))


def ratings(site):
    return site.column("SELECT rating FROM ratings ORDER BY user_id, item_id")


def test_a_column_that_may_be_the_rating_stops_init_and_the_mirror(site):
    table = create(site, "votes", "user_id int, item_id int, value int", [(1, 1, 1), (1, 2, -1)])
    assert 'column "value" holds "1", "-1"' in site.run("init", table).stdout
    assert "source.ratings.rating_column" in site.refuses("load", code=65)
    mirror(site, {"table": table, "rating_column": "value"})
    assert ratings(site) == [1, -1]


def test_status_words_stop_the_mirror_until_a_filter_leaves_them_out(site):
    rows = [(1, 1, "paid"), (1, 2, "refunded")]
    table = create(site, "orders", "user_id int, item_id int, status text", rows)
    with pytest.raises(BadData, match=r'"paid", "refunded".*source\.ratings\.ignore_columns'):
        mirror(site, {"table": table})
    loaded = mirror(site, {"table": table, "where": "status = 'paid'"})
    assert (loaded.ratings.added, loaded.inputs[0].left) == (1, ["status"])


def test_a_marker_stops_the_mirror_until_it_is_named(site):
    rows = [(1, 1, 8), (1, 2, -1), (2, 1, 9)]
    table = create(site, "seen", "user_id int, item_id int, rating int", rows)
    with pytest.raises(BadData, match=r"source\.ratings\.unrated=-1"):
        mirror(site, {"table": table})
    mirror(site, {"table": table, "unrated": -1})
    assert ratings(site) == [8, None, 9]


def test_thumbs_as_words_beside_a_table_of_stars_are_thumbs(site):
    stars = create(site, "stars", "user_id int, item_id int, stars int", [(1, 1, 5), (1, 2, 2)])
    rows = [(2, 1, "yes"), (2, 2, "no")]
    thumbs = create(site, "thumbs", "user_id int, item_id int, liked text", rows)
    mirror(site, {"table": stars}, {"table": thumbs})
    assert ratings(site) == [5, 2, 5, 0]


def test_the_catalogues_id_is_the_column_that_holds_the_rated_ids(site):
    rows = [(1, "tee", "2024-03-01"), (2, "cap", "2024-03-02")]
    orders = create(site, "orders", "user_id int, sku text, t_dat date", rows)
    items = create(site, "items", "id int, sku text", [(44, "tee"), (45, "cap")])
    with pytest.raises(BadData, match=r'"sku".*source\.items\.item_column'):
        mirror(site, {"table": orders, "time_column": "t_dat"}, items={"table": items})
    site.run("init", orders, "--items", items)
    source = tomllib.loads((site.folder / "recsys.toml").read_text())["source"]
    assert (source["ratings"][0]["time_column"], source["items"]["item_column"]) == ("t_dat", "sku")
    assert "Rated items in the catalogue: 2 of 2." in site.run("load").stdout
