import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError

from recsys.data.reading import read_items, read_ratings
from recsys.data.values import THUMB_DOWN, THUMB_UP
from recsys.errors import BadData
from recsys.settings.files import FileSettings

ID = uuid.UUID("0b1e6a52-77c4-4f0e-9d55-3a6c1f0e8b21")
NOON = datetime(2024, 3, 14, 12, tzinfo=UTC)


def as_ratings(frame, settings):
    return read_ratings(frame, settings).rows


def as_items(frame, settings):
    return read_items(frame, settings).rows


def column_of(name, values):
    frame = pd.DataFrame({"user_id": 1, "item_id": 2, name: values})
    return as_ratings(frame, FileSettings())[name].to_pylist()


def test_a_frame_and_a_table_give_what_a_file_gives(ratings_of):
    frame = pd.DataFrame({"User": [1], "Movie": ["007"], "Stars": [4], "ts": [1710417600]})
    from_file = ratings_of(frame.to_csv())
    for given in (frame, frame.set_index(["User", "Movie"]), pa.Table.from_pandas(frame)):
        assert as_ratings(given, FileSettings()) == from_file
    with pytest.raises(BadData, match="no ratings"):
        as_ratings(frame[:0], FileSettings())


@pytest.mark.parametrize(
    ("values", "ids"),
    [
        (np.array([3, 4], np.uint8), [3, 4]),
        (np.array([2**63, 4], np.uint64), [str(2**63), "4"]),
        ([3.0, 4.0], [3, 4]),
        ([3, None], [3]),
        (["a", ""], ["a"]),
        (["3", "4"], [3, 4]),
        ([3, "a"], ["3", "a"]),
        ([10**30, 1], [str(10**30), "1"]),
        ([" a", "a"], [" a", "a"]),
        (["1.0", "2.0"], ["1.0", "2.0"]),
        (pd.Categorical(["b", "a"]), ["b", "a"]),
        ([Decimal(3)], [3]),
        ([ID, ID], [str(ID)] * 2),
    ],
)
def test_ids_of_any_type_keep_their_values(values, ids):
    assert column_of("user_id", values) == ids


@pytest.mark.parametrize(
    ("values", "ratings"),
    [
        ([True, False], [THUMB_UP, THUMB_DOWN]),
        ([Decimal("4.5"), None], [4.5, None]),
        (np.array([4.5, np.nan], np.float32), [4.5, None]),
        (pd.array([4, None], "Int8"), [4, None]),
        (["4,5", 3, None], [4.5, 3, None]),
        ([None, None], [None, None]),
    ],
)
def test_ratings_of_any_type_become_floats(values, ratings):
    assert column_of("rating", values) == ratings


def test_times_of_any_type_become_instants():
    in_paris = NOON.astimezone(timezone(timedelta(hours=1)))
    assert column_of("rated_at", pd.to_datetime([in_paris, None])) == [NOON, None]
    assert column_of("rated_at", [NOON.timestamp(), np.nan]) == [NOON, None]
    mixed = [date(2024, 3, 14), in_paris, NOON.replace(tzinfo=None), pd.NaT]
    assert column_of("rated_at", mixed) == [NOON.replace(hour=0), NOON, NOON, None]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("user_id", [1.0, 2.0**53], "row 2: .* inexact float"),
        ("user_id", [[1], [2]], "holds values of type list"),
        ("rating", [1, np.inf], "row 2: .* not a finite number"),
        ("rated_at", np.array([0, 2**62], "datetime64[us]"), "row 2: time .*is not a time"),
    ],
)
def test_a_bad_value_in_a_frame_is_refused_with_its_row(name, values, message):
    with pytest.raises(BadData, match=f"the frame.*{message}"):
        column_of(name, values)


def test_movies_keep_their_titles_and_gain_years_and_categories(items_of):
    items = items_of(
        "movieId,title,genres\n"
        '1,"American President, The (1995)",Comedy|Drama|Comedy\n'
        "2,2001: A Space Odyssey,(no genres listed)\n"
        "3,Death Note (2006–2007) ,Anime\n"
        "4,=1+1 <script>,\n"
        "5,None,Drama\n"
        "6,,Drama\n"
    )
    assert [tuple(row.values()) for row in items.to_pylist()] == [
        (1, "American President, The (1995)", 1995, ["Comedy", "Drama"]),
        (2, "2001: A Space Odyssey", None, []),
        (3, "Death Note (2006–2007)", 2006, ["Anime"]),
        (4, "=1+1 <script>", None, []),
        (5, "None", None, ["Drama"]),
        (6, None, None, ["Drama"]),
    ]
    assert items.schema.types[1:] == [pa.string(), pa.int32(), pa.list_(pa.string())]


def test_what_a_file_says_nothing_about_is_absent(items_of):
    assert items_of("id,name\n1,Kettle\n").column_names == ["item_id", "title"]
    assert items_of("sku,title,category\na,,Tools\n").column_names == ["item_id", "categories"]


def test_a_year_column_comes_before_the_title(items_of):
    items = items_of("id,title,released\n1,A (1990),1995\n2,B (1991),\n3,C,2001-05-04\n")
    assert items["year"].to_pylist() == [1995, 1991, 2001]
    with pytest.raises(BadData, match='line 2: year "95"'):
        items_of("id,title,year\n1,A,95\n")


@pytest.mark.parametrize("content", ["1,Up,2009,Drama\n", "1|2009|Up|Drama\n"])
def test_without_a_header_the_year_is_told_by_its_looks(items_of, content):
    assert items_of(content).to_pylist() == [
        {"item_id": 1, "title": "Up", "year": 2009, "categories": ["Drama"]}
    ]


def test_a_value_called_movie_is_not_taken_for_a_header(items_of):
    assert items_of("1,Up,Drama\n2,Movie,Comedy\n")["title"].to_pylist() == ["Up", "Movie"]


@pytest.mark.parametrize(
    "genres",
    ["A b|C", "A b, C", "A b;C", "['A b', 'C']", '{"A b",C}', ["A b", "C", None, "C"]],
)
def test_categories_are_split_however_they_are_listed(genres):
    items = as_items(pd.DataFrame({"id": [1], "genres": [genres]}), FileSettings())
    assert items["categories"].to_pylist() == [["A b", "C"]]


def test_a_single_category_may_hold_a_comma(items_of):
    content = 'id,category\n1,"Home, Garden"\n'
    assert items_of(content)["categories"].to_pylist() == [["Home, Garden"]]
    split = items_of(content, category_separator=",")
    assert split["categories"].to_pylist() == [["Home", "Garden"]]


def test_a_group_that_went_through_floats_is_the_same_group(items_of):
    items = items_of("id,title,parent_id\n1,Up,7.0\n2,Down,\n3,Left,0.0\n")
    assert items["group_id"].to_pylist() == ["7", None, None]


def test_accents_and_spaces_have_one_spelling(items_of):
    items = items_of("id,title\n1,Ame\u0301lie\xa0(2001)\0\n")
    assert items["title"].to_pylist() == ["Amélie (2001)"]


@pytest.mark.parametrize(
    "setting", [{"encoding": "klingon"}, {"time_zone": "Mars"}, {"separator": "ab"}]
)
def test_an_impossible_setting_is_refused(setting):
    with pytest.raises(ValidationError, match="must be"):
        FileSettings(**setting)
