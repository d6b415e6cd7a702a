import uuid

import pandas as pd
import pytest

import recsys

HEADER = "user_id,item_id,kind,happened_at,session_id,quantity,status\n"
LOG = [
    "1,9,view,2024-03-01 10:00:00,a,,\n",
    "1,3,view,2024-03-01 10:00:00,a,,\n",
    "1,9,view,2024-03-01 10:00:00,a,,\n",
    ",5,cart,2024-03-01 10:00:00.25,a,1,\n",
    "2,5,purchase,2024-03-20 11:00:00,,2,paid\n",
    ",6,view,,b,,\n",
]


def load(site, rows, *flags):
    return site.json("load", "--events", site.file("log.csv", HEADER + "".join(rows)), *flags)


def tally(loaded):
    return tuple(loaded["events"].values())


def stored(site, columns="item_id"):
    return site.sql(f"SELECT {columns} FROM events ORDER BY event_id")


def test_overlapping_exports_add_nothing_twice_and_keep_their_order(site):
    assert tally(load(site, LOG[:2])) == (2, 0, 0, 0)
    assert tally(load(site, LOG, "--dry-run")) == (4, 0, 2, 0)
    assert tally(load(site, LOG)) == (4, 0, 2, 0)
    assert tally(load(site, LOG[3:])) == (0, 0, 3, 0)
    assert tally(load(site, LOG[::-1])) == (0, 0, 6, 0)
    assert stored(site, "user_id, item_id, kind, session_id, quantity") == [
        (1, 9, "view", "a", None),
        (1, 3, "view", "a", None),
        (1, 9, "view", "a", None),
        (None, 5, "cart", "a", 1),
        (2, 5, "purchase", None, 2),
        (None, 6, "view", "b", None),
    ]


def test_a_later_export_corrects_refunds_and_cancels_an_order(site):
    load(site, LOG)
    order, bought = LOG[4], "SELECT kind, quantity FROM events WHERE user_id = 2 ORDER BY event_id"
    assert tally(load(site, [order.replace("2,paid", "3,paid")])) == (0, 1, 0, 0)
    assert tally(load(site, [order.replace("2,paid", "3,cancelled")])) == (0, 0, 0, 1)
    assert site.sql(bought) == []
    load(site, [order])
    assert tally(load(site, [order.replace("paid", "refunded")])) == (1, 0, 1, 0)
    assert site.sql(bought) == [("purchase", 2), ("return", 2)]


def test_replace_makes_the_table_equal_to_the_file(site):
    load(site, LOG)
    assert tally(load(site, LOG[1:4], "--replace")) == (0, 0, 3, 3)
    assert sorted(stored(site)) == [(3,), (5,), (9,)]


def test_a_forgotten_user_stays_out_with_the_guest_rows_of_their_sessions(site):
    load(site, LOG[4:])
    site.run("forget", "1")
    assert load(site, LOG)["forgotten"] == 4
    assert stored(site) == [(5,), (6,)]


def test_rows_beyond_the_bound_on_history_do_not_come_back(site):
    load(site, LOG[4:])
    loaded = load(site, LOG[:4], "--set=events.keep_days=10")
    assert (tally(loaded), loaded["event_counts"]["too_old"]) == ((0, 0, 0, 0), 4)


def test_the_summary_says_what_was_understood(site):
    orders = site.file("orders.csv", "order_id,customer,sku,qty\n1,,A,1\n2,7,B,-1\n")
    said = site.run("load", "--events", orders, "--items", site.file("i.csv", "sku,title\nA,Tin\n"))
    assert 'The session is "order_id"' in said.stdout
    assert "each row is a purchase.\nBy kind: purchase 1, return 1." in said.stdout
    assert "Items of events in the catalogue: 1 of 2." in said.stdout


def test_a_bad_row_loads_nothing(site):
    load(site, LOG[:1])
    path = site.file("bad.csv", HEADER + LOG[1] + "x,3,view,,,,\n")
    assert "Nothing was loaded" in site.refuses("load", "--events", path, code=65)
    assert stored(site) == [(9,)]


@pytest.mark.parametrize("user", [None, "ann", uuid.UUID(int=7)])
def test_frames_of_any_ids_load_beside_ratings(site, user):
    events = pd.DataFrame({"user_id": [user, None], "item_id": ["a", "b"], "session_id": [1, 2]})
    ratings = pd.DataFrame({"user_id": [user or 1], "item_id": [4], "rating": [5]})
    for added in (2, 0):
        assert recsys.load(site.settings(), ratings=ratings, events=events).events.added == added
    assert stored(site, "CAST(user_id AS text), session_id") == [
        (user and str(user), "1"),
        (None, "2"),
    ]


def test_a_file_whose_sessions_are_other_peoples_is_refused(site):
    def rows(kind, first_user):
        users = (str(uuid.UUID(int=first_user + k)).upper() for k in range(12))
        return [f"{user},1,{kind},2024-03-01,{k},,\n" for k, user in enumerate(users)]

    orders, visits = rows("purchase", 0xA0), rows("view", 0xB0)
    site.run("migrate", "--set=user_id_type=uuid")
    load(site, orders)
    assert tally(load(site, orders + visits[:3])) == (3, 0, 12, 0)
    clashing = site.file("visits.csv", HEADER + "".join(rows("view", 0xC0)))
    assert "sessions to other users" in site.refuses("load", "--events", clashing, code=65)
    assert len(stored(site)) == 15
    assert tally(load(site, visits, "--replace")) == (9, 0, 3, 12)


def test_guests_orders_are_not_given_to_the_users_of_visits_with_their_numbers(site):
    def visits(day):
        return [f"{100 + k},2,view,2024-03-{day},{k},,\n" for k in range(12)]

    load(site, [f",1,purchase,2024-03-01,{k},,\n" for k in range(12)])
    clashing = site.file("visits.csv", HEADER + "".join(visits("20")))
    assert "sessions to other users" in site.refuses("load", "--events", clashing, code=65)
    assert tally(load(site, visits("02"))) == (12, 0, 0, 0)
