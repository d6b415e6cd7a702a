import json
import random

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data import unpacking
from recsys.data.reading import read_items
from recsys.data.values import THUMB_DOWN, THUMB_UP
from recsys.errors import BadData
from recsys.settings.files import FileSettings

STARS = [5, 1, 4, 2, 3]
DAYS = ["2024-03-01", "2024-03-02", "2024-03-05"]
SIZES = pytest.mark.parametrize("rows", [8, 400])


def frame(rows, **columns):
    """Each column is drawn from its list, or is its function of the user and the item."""
    chance, side = random.Random(0), int(rows**0.5) + 1
    pairs = chance.sample([(u, i) for u in range(side) for i in range(side)], rows)

    def drawn(values):
        return [*values, *chance.choices(values, k=rows)][:rows]

    others = {
        name: [values(*pair) for pair in pairs] if callable(values) else drawn(values)
        for name, values in columns.items()
    }
    return pd.DataFrame(pairs, columns=["user_id", "item_id"]).assign(**others)


def table(rows, **columns):
    return frame(rows, **columns).to_csv(index=False)


@SIZES
@pytest.mark.parametrize(
    ("name", "values", "setting"),
    [
        ("value", [1, -1], "rating_column"),
        ("value", [-1], "rating_column"),
        ("bewertung", STARS, "rating_column"),
        ("review", STARS, "rating_column"),
        ("points", ["4/5", "1/5"], "rating_column"),
        ("opinion", ["★★★★", "★"], "rating_column"),
        ("recommended", [True, False], "rating_column"),
        ("hours", [0.5, 12.3, 273], "rating_column"),
        ("play_count", [1, 75, 1380], "rating_column"),
        ("mark", ["A", "C", "F"], "rating_column"),
        ("helpful", [True, False], "rating_column"),
        ("number_of_stars", STARS, "rating_column"),
        ("total_score", STARS, "rating_column"),
        ("vote_amount", [1, -1], "rating_column"),
        ("review", ["good", "bad", "so-so"], "rating_column"),
        ("fraud_score", [0.12, 0.9], "rating_column"),
        ("order_status_id", [5, 7], "ignore_columns"),
        ("qty_refunded", [0, 1], "ignore_columns"),
        ("amount", [10.5, -10.5], "ignore_columns"),
        ("aktion", ["kauf", "storno"], "rating_column"),
        ("event_name", ["page_view", "purchase"], "ignore_columns"),
        ("behavior_type", [1, 2, 4], "ignore_columns"),
        ("type", ["addtocart", "transaction"], "ignore_columns"),
        ("kind", ["refund"], "ignore_columns"),
        ("state", ["complete", "canceled"], "ignore_columns"),
        ("payment_status", ["paid", "chargeback"], "ignore_columns"),
        ("quantity", [1, 2, -1], "ignore_columns"),
        ("shipped_at", DAYS, "time_column"),
        ("t_dat", [45365, 45366], "time_column"),
        ("wann", [*DAYS, "unknown"], "time_column"),
    ],
)
def test_a_column_that_could_change_the_meaning_stops_the_load(
    ratings_of, rows, name, values, setting
):
    content = table(rows, **{name: values})
    with pytest.raises(BadData, match=rf'"{name}" holds "{values[0]}".*files\.{setting}'):
        ratings_of(content)
    assert ratings_of(content, ignore_columns=name)["rating"].null_count == rows


@SIZES
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("status", ["approved", "rejected"]),
        ("is_deleted", [0, 1]),
        ("is_approved", [True, False]),
        ("moderation", ["ok", "spam"]),
        ("deleted_at", ["", DAYS[0]]),
        ("event", ["rating", "view"]),
    ],
)
def test_rows_that_may_not_count_stop_the_load_beside_ratings_too(ratings_of, rows, name, values):
    with pytest.raises(BadData, match=rf'"{name}".*files\.ignore_columns'):
        ratings_of(table(rows, rating=STARS, **{name: values}))


@SIZES
@pytest.mark.parametrize(
    "columns",
    [
        {"price": [1, 2, 5], "quantity": [1, 2], "currency": ["EUR", "USD"]},
        {"order_no": [7, 8, 9], "sales_channel_id": [1, 2], "device_type": ["phone", "tv"]},
        {"title": ["Love", "The Return", "Up"], "country": ["DE", "FR"]},
        {"event_type": ["purchase"], "status": ["paid", "shipped", "delivered"]},
        {"interaction": [1], "is_deleted": [False]},
        {"rating": STARS, "verified": [True, False], "helpful": [0, 1, 4], "summary": ["Hate it"]},
        {"date": DAYS, "shipped_at": DAYS},
        {"rating": STARS, "film": ["Love Actually", "The Return"], "body": ["Loved it", "meh"]},
        {"rating": STARS, "sentiment": ["positive", "negative"]},
        {"rating": [5, 1, ""], "helpful_votes": [0, 1, 4], "verified": [True, False]},
        {"status": ["processing", "completed"], "state": ["CA", "NY"], "refunded_amount": [0]},
        {"coupon": ["", "SPRING", "SAVE10"], "is_gift": [True, False], "Sales": [9.5, 20]},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_columns_that_cannot_change_the_meaning_are_left_out(ratings_of, rows, columns):
    assert len(ratings_of(table(rows, **columns))) == rows


@SIZES
@pytest.mark.parametrize("first", [0, 1])
def test_a_count_of_the_rows_is_left_out(ratings_of, rows, first):
    assert len(ratings_of(frame(rows).set_axis(range(first, first + rows)).to_csv())) == rows


def test_what_describes_a_user_or_an_item_is_left_out(ratings_of):
    content = table(
        400,
        occupation=lambda user, item: user % 5,
        account_status=lambda user, item: ["active", "cancelled"][user % 2],
        in_stock=lambda user, item: item % 2 == 0,
        premiere=lambda user, item: f"2001-01-{item + 1:02}",
    )
    ratings = ratings_of(content)
    assert ratings["rating"].null_count == ratings["rated_at"].null_count == 400


@pytest.mark.parametrize(
    ("columns", "ratings"),
    [
        ({"num_stars": STARS}, STARS),
        ({"is_liked": [True, False]}, [THUMB_UP, THUMB_DOWN]),
        ({"reaction": ["like", "dislike"]}, [THUMB_UP, THUMB_DOWN]),
        ({"EVENT_TYPE": ["rating"], "EVENT_VALUE": STARS}, STARS),
        ({"overall": STARS, "vote": [3, 20]}, STARS),
    ],
)
def test_a_rating_is_understood_where_its_meaning_is_clear(ratings_of, columns, ratings):
    assert ratings_of(table(8, **columns))["rating"].to_pylist()[: len(ratings)] == ratings


@pytest.mark.parametrize("values", [DAYS, [1709251200, 1709337600], ["1 Mar 2024", "2 Mar 2024"]])
def test_the_one_column_that_holds_times_is_the_time(ratings_of, values):
    ratings = ratings_of(table(8, t_dat=values, order_no=[1709251200, 1709251201]))
    assert f"{ratings['rated_at'][0].as_py():%F}" == DAYS[0]
    with pytest.raises(BadData, match=r'"von".*files\.time_column.*"bis"'):
        ratings_of(table(8, von=values, bis=values))


def test_one_late_word_is_enough(ratings_of, monkeypatch):
    monkeypatch.setattr(unpacking, "BLOCK", 2000)
    rows = frame(5000, status=["paid"])
    rows.loc[4321, "status"] = "refunded"
    for content in (rows.to_csv(), rows.to_json(orient="records", lines=True), rows.to_parquet()):
        with pytest.raises(BadData, match='"paid", "refunded"'):
            ratings_of(content)


def test_a_file_sorted_by_a_column_does_not_make_it_the_users_own(ratings_of):
    content = table(3000, value=[1]) + "".join(f"{900 + n},{900 + n},-1\n" for n in range(50))
    with pytest.raises(BadData, match='"value" holds "1", "-1"'):
        ratings_of(content)


def test_event_words_and_times_are_no_ids(ratings_of):
    with pytest.raises(BadData, match=r"column 2 holds .* times.*files\.item_column"):
        ratings_of("1,2024-03-01T10:00:00Z,77\n")
    content = "1,purchase,3\n1,view,4\n"
    with pytest.raises(BadData, match=r"column 2 holds .*files\.item_column"):
        ratings_of(content)
    assert ratings_of(content, item_column=3, ignore_columns=2)["item_id"].to_pylist() == [3, 4]


@pytest.mark.parametrize(
    ("marker", "others"), [(0, [0, 0, 6, 8, 9, 10]), (-1, [7, 8, 10]), (99, STARS), (9, STARS)]
)
def test_a_marker_for_not_rated_is_asked_about(ratings_of, marker, others):
    content = table(400, rating=[marker, *others])
    with pytest.raises(BadData, match=rf"holds {marker} in .*files\.unrated={marker}"):
        ratings_of(content)
    marked = ratings_of(content, unrated="")["rating"].to_pylist().count(marker)
    assert ratings_of(content, unrated=marker)["rating"].null_count == marked > 0


@pytest.mark.parametrize("scale", [range(6), range(11), range(101), [0, 1], range(-2, 3)])
def test_the_ends_of_a_scale_are_no_markers(ratings_of, scale):
    assert ratings_of(table(400, rating=list(scale)))["rating"].null_count == 0


def test_a_nine_among_a_few_ratings_is_no_marker(ratings_of):
    assert ratings_of("user,item,rating\n1,7,1\n2,7,9\n")["rating"].to_pylist() == [1, 9]


@pytest.mark.parametrize(("rows", "step"), [(8, 0.3), (400, 1)])
def test_an_items_average_is_not_taken_for_ratings(ratings_of, rows, step):
    content = table(rows, rating=lambda user, item: round(1 + item % 5 * step, 1))
    with pytest.raises(BadData, match=r"same for one item.*files\.rating_column"):
        ratings_of(content)
    assert ratings_of(content, rating_column="rating")["rating"].null_count == 0
    assert ratings_of(content, rating_column="")["rating"].null_count == rows


def test_everyone_may_agree_on_a_few_items(ratings_of):
    content = "user,item,rating\n" + "".join(f"{user},1,5\n{user},2,1\n" for user in range(40))
    assert len(ratings_of(content)) == 80


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text("bcfjqxz", min_size=3, max_size=8), st.sampled_from([STARS, [1, 0], [True, False]]))
def test_under_no_name_do_bad_ratings_become_likes(ratings_of, name, values):
    rows = frame(12, **{name: values})
    nested = [{**row, name: {"x": row[name]}} for row in json.loads(rows.to_json(orient="records"))]
    for content in (rows.to_csv(index=False), json.dumps(nested), rows.to_parquet()):
        with pytest.raises(BadData, match=name):
            ratings_of(content)


@pytest.mark.parametrize(
    ("catalogue", "rated", "key"),
    [
        ({"ID": [44, 45], "SKU": ["tee", "cap"]}, ["tee"], "SKU"),
        ({"ID": [44, 45], "SKU": ["tee", "cap"]}, [45], "ID"),
        ({"ID": [44, 45], "SKU": [7001, 7002]}, [7001, 1, 2, 3], "SKU"),
        ({"Handle": ["tee", "cap"], "Title": ["Tee", "Cap"]}, ["cap"], "Handle"),
        ({"movieId": [1, 2, 3], "tmdbId": [862, 2, 31]}, [862, 2, 31], "tmdbId"),
        ({"id": [900, 901], "stock": [3, 4]}, list(range(50)), "id"),
        ({"row": [1, 2, 3], "movieId": [2, 3, 9]}, [1, 2, 3], "movieId"),
        ({"ID": [44, 45], "Handle": ["tee", "cap"]}, ["cap", "mug", "pin"], "Handle"),
        # New items, which nobody has rated yet.
        ({"movieId": [901, 902], "tmdbId": [862, 31]}, list(range(50)), "movieId"),
        ({"id": [901, 902], "supplier_id": [3, 7]}, list(range(50)), "id"),
        ({"movieId": [901, 902], "title": ["9", "Up"]}, list(range(50)), "movieId"),
        ({"item_id": [901, 902], "price": ["9", "2.5"]}, list(range(50)), "item_id"),
        ({"id": [1, 2], "product_id": [901, 902]}, list(range(50)), "product_id"),
        ({"sku": ["tee-red"], "parent_sku": ["tee"]}, ["tee", "cap", "mug"], "sku"),
        ({"sku": ["tee", "pin"], "upsell": ["cap", "mug"]}, ["tee", "cap", "mug"], "sku"),
    ],
)
def test_the_catalogues_id_is_where_the_rated_ids_are(catalogue, rated, key):
    assert read_items(pa.table(catalogue), FileSettings(), pa.array(rated)).taken["item_id"] == key


def test_a_catalogue_keyed_by_its_titles_keeps_them():
    items = read_items(pa.table({"id": [1], "title": ["Up"]}), FileSettings(), pa.array(["Up"]))
    assert items.rows.to_pylist() == [{"item_id": "Up", "title": "Up"}]
