"""`init` and the mirror follow the rule for files."""

import tomllib

import pytest

import recsys
from recsys.errors import BadData
from tests.sites import sqlite_only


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
    assert (source["events"][0]["time_column"], source["items"]["item_column"]) == ("t_dat", "sku")
    assert "Items of events in the catalogue: 2 of 2." in site.run("load").stdout


@pytest.mark.parametrize(
    ("column", "value"), [("status text", "'spam'"), ("rating int", 0), ("score int", 77)]
)
def test_a_new_column_changes_nothing_and_is_reported_until_it_is_settled(site, column, value):
    table = create(site, "orders", "user_id int, item_id int", [(1, 1), (1, 2)])
    section, name = f'[[source.ratings]]\ntable = "{table}"\n', column.split()[0]
    site.file("recsys.toml", section)
    site.run("load")
    site.sql(f"ALTER TABLE {table} ADD {column} DEFAULT {value}")
    site.sql(f"INSERT INTO {table} (user_id, item_id) VALUES (2, 1)")
    for where in ("", 'where = "user_id > 0"'):
        site.file("recsys.toml", section + where)
        assert f'column "{name}"' in site.run("load").stderr.partition("In doubt")[2]
        assert ratings(site) == [None] * 3
    assert recsys.status(site.settings()).tables_in_doubt == [table]
    site.file("recsys.toml", f'{section}ignore_columns = ["{name}"]')
    assert "In doubt" not in site.run("load").stderr
    assert recsys.status(site.settings()).tables_in_doubt == []


def test_later_values_and_details_do_not_stop_a_table_that_was_accepted(site, caplog):
    seen = create(site, "seen", "user_id int, item_id int, rating int", [(1, 1, 8), (2, 1, 9)])
    items = create(site, "items", "id int, title text", [(1, "A")])
    mirror(site, {"table": seen}, items={"table": items})
    site.sql(f"INSERT INTO {seen} VALUES (3, 1, -1)")
    site.sql(f"""ALTER TABLE {items} ADD tags text DEFAULT '{{{{"a": 1}}}}'""")
    mirror(site, {"table": seen}, items={"table": items})
    assert "source.ratings.unrated=-1" in caplog.text and "categories_column" in caplog.text
    assert ratings(site) == [8, 9, -1]


@sqlite_only
def test_a_column_that_is_not_mirrored_need_not_be_utf8(site):
    table = create(site, "seen", "user_id int, item_id int, comment text", [(1, 1, "")])
    site.sql(f"UPDATE {table} SET comment = CAST(x'636166e9' AS text)")
    assert mirror(site, {"table": table}).ratings.added == 1
