"""An item that is unblocked is back by the next `refresh`, at no needless cost."""

import pytest

from recsys.publish import unblocking
from tests.faults.forks import Fork
from tests.faults.tiny import NEWCOMER, TOP_N, TRAIN, USERS, rate
from tests.sites import postgres_only, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

PLACES = {
    "recommendations": "SELECT user_id, rank FROM recommendations WHERE item_id = ?",
    "similar_items": "SELECT item_id, rank FROM similar_items WHERE similar_item_id = ?",
    "popular_by_category": "SELECT category, rank FROM popular_by_category WHERE item_id = ?",
}


def places_of(site, item):
    return {view: set(site.sql(query, item)) for view, query in PLACES.items()}


def commonest(site):
    listed = "SELECT item_id FROM recommendations GROUP BY 1 ORDER BY count(*) DESC, 1"
    return next(item for item in site.column(listed) if all(places_of(site, item).values()))


def block(site, item):
    site.sql("INSERT INTO blocked_items (item_id) VALUES (?)", item)


def unblocked(site):
    """The number of users whom the next refresh gives a new list."""
    site.sql("DELETE FROM blocked_items")
    return site.json("refresh", "--threads=1")["users"]


def test_an_item_blocked_during_train_returns_to_the_places_that_it_would_have_had(tiny):
    tiny.run(*TRAIN)
    expected = places_of(tiny, item := commonest(tiny))
    block(tiny, item)
    tiny.run(*TRAIN)
    assert unblocked(tiny) == len(expected["recommendations"])
    assert places_of(tiny, item) == expected
    assert tiny.json("refresh")["users"] == 0


def test_an_item_blocked_after_train_costs_only_the_lists_made_meanwhile(tiny):
    rate(tiny, NEWCOMER, 1)
    tiny.run("refresh")
    before = tiny.list_of(NEWCOMER)
    block(tiny, before[0])
    tiny.run("refresh")
    assert unblocked(tiny) == 0
    block(tiny, before[0])
    tiny.sql("UPDATE ratings SET rating = rating WHERE user_id = ?", NEWCOMER)
    tiny.run("refresh")
    assert unblocked(tiny) == 1
    assert tiny.list_of(NEWCOMER) == before


@sqlite_only
def test_a_run_that_is_rolled_back_to_gets_the_item_too(tiny):
    block(tiny, item := commonest(tiny))
    tiny.run(*TRAIN)
    tiny.sql("DELETE FROM blocked_items")
    tiny.run(*TRAIN)
    tiny.run("rollback")
    tiny.run("refresh")
    assert all(places_of(tiny, item).values())


@postgres_only
def test_an_item_that_is_blocked_only_while_a_list_is_made_returns(tiny):
    rate(tiny, NEWCOMER, 1)
    tiny.run("refresh")
    before = tiny.list_of(NEWCOMER)
    tiny.sql("UPDATE ratings SET rating = rating WHERE user_id = ?", NEWCOMER)
    with Fork(tiny, "refresh", holds=["stage Refreshing users"]) as refresh:
        assert refresh.held()
        block(tiny, before[0])
        refresh.go_on().succeeds()
    assert unblocked(tiny) == 1
    assert tiny.list_of(NEWCOMER) == before


@pytest.mark.parametrize("wanted", [True, False])
def test_lists_are_tried_only_for_as_long_as_some_take_the_item(tiny, monkeypatch, wanted):
    tiny.sql("INSERT INTO items (item_id) VALUES (99999)")
    tiny.run(*TRAIN)
    block(tiny, commonest(tiny) if wanted else 99999)
    tiny.run(*TRAIN)
    tried, offered = [], unblocking.while_taken

    def counting(users, offer):
        return offered(users, lambda some: (tried.extend(some), offer(some))[1])

    monkeypatch.setattr(unblocking, "LISTS_AT_ONCE", 10)
    monkeypatch.setattr("recsys.publish.refreshing.while_taken", counting)
    takers = unblocked(tiny)
    assert takers > 10 if wanted else (takers, len(tried)) == (0, 10)
    assert tiny.one("SELECT count(*) FROM recommendations") == TOP_N * len(USERS)


def test_items_lists_fill_up_again_after_more_than_their_spares_are_blocked(tiny):
    def shortest():
        lists = (
            "SELECT count(rank) FROM items LEFT JOIN similar_items USING (item_id) GROUP BY item_id"
        )
        return min(tiny.column(lists))

    largest = "SELECT category FROM item_categories GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
    popular = f"SELECT item_id FROM popular_by_category WHERE category = ({largest})"
    for _ in range(2):
        tiny.sql(f"INSERT INTO blocked_items (item_id) {popular}")
    for _ in range(5):
        near = "SELECT similar_item_id FROM similar_items WHERE item_id = 1"
        tiny.sql(f"INSERT INTO blocked_items (item_id) {near}")
    assert (shortest(), tiny.column(popular)) == (0, [])
    tiny.run("refresh")
    assert (shortest(), len(tiny.column(popular))) == (3, TOP_N)
