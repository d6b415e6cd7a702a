"""Descriptions, brands, prices, groups and times of adding, on their way in."""

import numpy as np
import pandas as pd
import pytest

from recsys.data.reading import read_items
from recsys.dataset.catalogue import Catalogue
from recsys.db.store import open_store
from recsys.errors import BadData
from recsys.pipelines.intake.given import as_interactions
from recsys.settings import Settings
from recsys.settings.files import FileSettings

FEED = """id,Title,Body (HTML),Vendor,Variant Price,item_group_id,Created At,colour
1,Mug,<p>Tea &amp; coffee</p>,Acme,"$1,299.00",007,2024-03-14,red
2,,,,on request,0,,
3,Cup,N/A,Bolt,$5.50,007,14 Mar 2024 12:00,blue
"""
DETAILS = "SELECT description, brand, price, group_id FROM items ORDER BY item_id"


def check(catalogue):
    assert list(catalogue.titles) == ["Mug", "2", "Cup"]
    assert list(catalogue.titled) == [True, False, True]
    assert list(catalogue.descriptions) == ["Tea & coffee", "", ""]
    assert list(catalogue.brands) == ["Acme", "", "Bolt"]
    assert np.array_equal(catalogue.prices, [1299, np.nan, 5.5], equal_nan=True)
    assert list(catalogue.group_ids.fillna("none")) == ["007", "none", "007"]
    assert list(catalogue.added) == [1710374400, 0, 1710417600]
    assert list(catalogue.rows(np.array([2, 0])).brands) == ["Bolt", "Acme"]


def test_a_feed_gives_the_same_catalogue_with_and_without_a_database(site):
    feed = site.file("feed.csv", FEED)
    site.run("load", "--items", feed)
    with open_store(site.settings()) as store:
        tables = store.read(lambda tx: tx.inputs.catalogue())
    check(Catalogue.of(pd.Index([1, 2, 3]), *tables))
    ratings = pd.DataFrame({"user": [1, 1], "item": [1, 3]})
    check(as_interactions(ratings, Settings(), site.folder / feed).catalogue)
    assert site.json("load", "--items", feed)["items"]["unchanged"] == 3


def test_a_load_without_a_column_leaves_it_as_it_is(site):
    site.run("load", "--items", site.file("feed.csv", FEED), "--set=files.text_columns=colour")
    stored = [
        ("<p>Tea &amp; coffee</p>\nred", "Acme", 1299, "007"),
        (None, None, None, None),
        ("blue", "Bolt", 5.5, "007"),
    ]
    assert site.sql(DETAILS) == stored
    titles = site.file("titles.csv", "id,title,brand\n1,Jug,\n2,Pot,\n3,Cup,\n")
    site.run("load", "--items", titles, "--replace")
    assert site.sql(DETAILS) == stored


def prices(*spellings, **settings):
    frame = pd.DataFrame({"id": range(len(spellings)), "price": spellings})
    return read_items(frame, FileSettings(**settings)).rows["price"].to_pylist()


@pytest.mark.parametrize(
    "spellings, meant",
    [
        (
            ["$1,299.00", "$1,299", "$.99", "USD 5", "-$3", "Call us"],
            [1299, 1299, 0.99, 5, None, None],
        ),
        (
            ["12,50 €", "1.299 €", "1 299,00 Kč", "12,-", "R$ 1.299,90"],
            [12.5, 1299, 1299, 12, 1299.9],
        ),
        (["CHF 1'299.–", "Rs.499", "₹1,29,900.00", "1980円", "0"], [1299, 499, 129900, 1980, 0]),
        (["from 9.99", "$10.00 - $20.00", "5 to 7", "1.5E+03"], [9.99, 10, 5, 1500]),
        (["1,299,000", "990 zł", "#DIV/0!"], [1299000, 990, None]),
    ],
)
def test_prices_are_read_as_people_write_them(spellings, meant):
    assert prices(*spellings) == meant


@pytest.mark.parametrize("spelling", ["1,299", "1.299 €"])
def test_a_price_that_may_be_two_sums_asks_for_the_decimal_mark(spelling):
    with pytest.raises(BadData, match=r"row 2: price .* files\.decimal"):
        prices("12", spelling)
    assert prices("12", spelling, decimal="." if "," in spelling else ",") == [12, 1299]


@pytest.mark.parametrize(
    "column, value, advice",
    [
        ("price", "2 for $5", "files.item_price_column"),
        ("added_at", "yesterday", "files.added_column"),
        ("added_at", "03/04/2024", "files.day_first"),
        ("brand", "x" * 256, "files.brand_column"),
        ("group_id", "x" * 256, "files.group_column"),
    ],
)
def test_a_bad_detail_names_its_row_and_the_setting(column, value, advice):
    with pytest.raises(BadData, match=f"row 1: .*{advice}"):
        read_items(pd.DataFrame({"id": [1], column: [value]}), FileSettings())


def test_text_columns_may_hold_lists_and_a_long_description_is_cut():
    frame = pd.DataFrame({"id": [1, 2], "plot": ["a", "b" * 50_000], "cast": [["X", "Y"], []]})
    read = read_items(frame, FileSettings(text_columns=["cast"]))
    assert read.rows["description"].to_pylist() == ["a\nX, Y", "b" * 10_000]
    with pytest.raises(BadData, match='no column called "crew"'):
        read_items(frame, FileSettings(text_columns=["crew"]))


def test_the_ratings_time_format_need_not_fit_the_items():
    for spelling in ("240314", "2024-03-14"):
        frame = pd.DataFrame({"id": [1], "added": [spelling]})
        added = read_items(frame, FileSettings(time_format="%y%m%d")).rows["added_at"]
        assert str(added[0].as_py().date()) == "2024-03-14"
