from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys import Settings
from recsys.data.event_matching import twins
from recsys.data.reading import read_events, read_ratings
from recsys.dataset.kinds import KINDS
from recsys.errors import BadData


def read(text, *columns, **settings):
    settings = Settings(**settings)
    Path("events.csv").write_text(text)
    rows = read_events("events.csv", settings.files, settings.events.kinds).rows.to_pylist()
    rows = [row | {"kind": KINDS[row["kind"]]} for row in rows]
    return [tuple(row[c] for c in columns) if columns[1:] else row[columns[0]] for row in rows]


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("view|Click|read|open|pv|page_view|view_item|Product Viewed|detail-page-view", "view"),
        ("cart|addtocart|Add to Cart|wish|save|add_to_wishlist|Product Added|fav", "cart"),
        ("purchase|ORDER|buy|play|watch|transaction|Order Completed", "purchase"),
        ("return|refund|Refunded|Order Refunded", "return"),
        ("like|thumbs up|👍", "like"),
        ("dislike|thumbs_down|👎", "dislike"),
        ("remove_from_cart|Product Removed|impression", None),
    ],
)
def test_the_usual_words_are_kinds(words, kind):
    rows = "".join(f"1,{n},{word}\n" for n, word in enumerate(words.split("|")))
    assert read(f"user,item,event\n{rows}", "kind") == [kind] * rows.count("\n") * bool(kind)


def test_another_word_stops_the_load_until_it_is_mapped():
    text = "user,item,action\n1,1,view\n1,2,Cart.Merge\n1,3,-1\n1,4,1\n"
    with pytest.raises(BadData, match=r'line 3: kind "Cart.Merge" .*events\.kinds'):
        read(text, "kind")
    kinds = {"cart.merge": "cart", "-1": "dislike", "1": "like", "view": "ignore"}
    assert read(text, "kind", events={"kinds": kinds}) == ["cart", "dislike", "like"]


def test_the_setting_gives_the_kind_of_rows_that_state_none():
    assert read("user,item,event\n1,1,buy\n1,2,\n", "kind", files={"kind": "view"}) == [
        "purchase",
        "view",
    ]
    assert read("user,item\n1,1\n", "kind", files={"kind": "cart"}) == ["cart"]


def test_statuses_say_which_orders_stand():
    text = (
        "customer,sku,status,payment_status,cancelled_at\n1,a,wc-completed,paid,\n"
        "1,b,shipped,refunded,\n1,c,canceled,paid,\n1,d,new,failed,\n1,e,new,paid,2024-01-01\n"
        "1,f,cart,,\n1,g,,,\n"
    )
    expected = "a purchase, b purchase, b return, f cart, g purchase"
    assert ", ".join(map(" ".join, read(text, "item_id", "kind"))) == expected


def test_a_status_on_an_orders_first_line_holds_for_all_of_it():
    text = (
        "Name,Email,Financial Status,Lineitem sku\n#1,a@x.org,voided,A\n#1,a@x.org,,B\n"
        "#2,b@x.org,refunded,A\n#2,b@x.org,,C\n#3,,paid,D\n"
    )
    assert read(text, "session_id", "item_id", "kind") == [
        *(("#2", item, kind) for item in "AC" for kind in ("purchase", "return")),
        ("#3", "D", "purchase"),
    ]


def test_one_returned_line_leaves_the_rest_of_its_order():
    text = "order_id,user_id,item_id,returned_at\n1,1,a,2024-01-09\n1,1,b,\n"
    assert read(text, "kind") == ["purchase", "return", "purchase"]


@pytest.mark.parametrize(
    "price", ["1200.5", "$1,200.50", "1.200,50 €", "EUR 1 200,50", "1'200.50 CHF", "£1200.5"]
)
def test_a_negative_quantity_is_a_return_and_the_value_is_the_rows_revenue(price):
    text = f'user;item;qty;unit price\n1;a;2;{price}\n1;a;-1;{price}\n1;b;(3);\n1;c;;"{price}"\n'
    assert read(text, "kind", "quantity", "value") == [
        ("purchase", 2, 2401),
        ("return", 1, 1200.5),
        ("return", 3, None),
        ("purchase", None, 1200.5),
    ]


def test_the_other_numbers_settle_a_thousands_mark():
    assert read("user;item;qty;price\n1;a;1.200;4\n1;b;2;0,50\n", "value") == [4800, 1]
    assert read("user;item;qty;price\n1;a;1,200;4\n1;b;2;0.50\n", "value") == [4800, 1]
    with pytest.raises(BadData, match=r'line 2: quantity "1.200" .*files.decimal'):
        read("user;item;qty\n1;a;1.200\n1;b;2\n", "value")


def test_a_guest_needs_a_session():
    text = "user,visit,item\n1,,a\n,s,b\nguest,t,c\nNULL,u,d\n,,e\n2,v,\n"
    rows = read(text, "user_id", "session_id", "item_id")
    assert rows == [(1, None, "a"), (None, "s", "b"), (None, "t", "c"), (None, "u", "d")]


def test_an_id_that_all_guests_share_is_asked_about():
    text = "customer,order_id,sku\n" + "".join(f"{n % 2 * n},{n},{n % 7}\n" for n in range(40))
    with pytest.raises(BadData, match=r"files\.guest_id=0"):
        read(text, "user_id")
    assert read(text, "user_id", files={"guest_id": 0})[:4] == [None, 1, None, 3]
    assert read(text, "user_id", files={"guest_id": ""})[:4] == [0, 1, 0, 3]


def test_a_nested_item_id_beats_any_other_id():
    text = '{"trackingId": "t", "userId": 1, "properties": {"product_id": "p"}}\n'
    assert read(text, "item_id") == ["p"]


def test_a_frame_may_lack_users_or_sessions_throughout():
    for empty in (None, float("nan")):
        frame = pd.DataFrame({"user_id": empty, "item_id": [1, 2], "session_id": [7.0, 8.0]})
        rows = read_events(frame, Settings().files).rows
        assert (rows["user_id"].null_count, rows["session_id"].to_pylist()) == (2, ["7", "8"])
        rows = read_events(frame.assign(user_id=[3, 4], session_id=empty), Settings().files).rows
        assert (rows["user_id"].to_pylist(), rows["session_id"].null_count) == ([3, 4], 2)


def test_a_file_without_a_header_is_read_by_its_values():
    text = "1,20,300,pv,1710000000\n2,21,301,buy,1710000001\n"
    assert read(text, "user_id", "item_id", "kind") == [(1, 20, "view"), (2, 21, "purchase")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,stars\n1,1,1\n2,1,5\n", "--ratings"),
        ("user,item,event,rating\n1,1,view,\n2,1,buy,1\n2,2,buy,4\n", "--ratings"),
        ("user,item,clicked\n1,1,0\n2,1,1\n", 'column "clicked"'),
        ("user,item,step\n1,1,view\n2,1,buy\n", "files.kind_column"),
        ("user,item,event\n1,1,view\n2,1,\n", "line 3: kind is missing"),
        ("user,item,status\n1,1,paid\n2,1,lost\n", 'status "lost" .*events.kinds'),
        ("user,item,qty\n1,1,two\n", "files.quantity_column"),
        ("user,item,qty\n1,1,1e39\n", "too large"),
        ("user,item,visit\n1,1,a\n1,1,1.2E+15\n", "line 3: session .* rounded"),
        (f"user,item,visit\n1,1,{'v' * 256}\n", "over 255 characters"),
        ("user,item,qty,refunded_qty\n1,1,2,0\n1,2,2,1\n", 'column "refunded_qty"'),
        ("sku,date\n1,2024-01-01\n", "no user id and no session"),
        (
            "kunde,order_id,sku\n" + "".join(f"k{n // 2},{n // 2},{n}\n" for n in range(40)),
            "files.user_column",
        ),
    ],
)
def test_what_may_change_the_meaning_stops_the_load(text, message):
    with pytest.raises(BadData, match=message):
        read(text, "kind")


def test_events_given_as_ratings_are_sent_to_the_right_flag():
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "event": ["view", "refund"]})
    with pytest.raises(BadData, match="--events"):
        read_ratings(frame, Settings().files)


FEW = st.none() | st.integers(0, 1)
ROWS = st.lists(st.tuples(FEW, st.integers(0, 1), st.just(2), FEW, FEW, FEW), max_size=25)
NAMES = ["user_id", "item_id", "kind", "happened_at", "session_id", "quantity"]


@given(ROWS, ROWS)
def test_each_row_pairs_with_one_stored_twin_and_changes_as_few_as_can_be(new, old):
    def table(rows):
        return pa.table({n: pa.array([r[k] for r in rows], "int64") for k, n in enumerate(NAMES)})

    found, changed = twins(table(new), table(old))
    pairs = [(row, old[at]) for row, at in zip(new, found, strict=True) if at >= 0]
    assert len(set(found[found >= 0])) == len(pairs)
    assert all(ours[:5] == theirs[:5] for ours, theirs in pairs)
    assert len(pairs) == (Counter(r[:5] for r in new) & Counter(r[:5] for r in old)).total()
    assert len(pairs) - len(changed) == (Counter(new) & Counter(old)).total()
