"""`max_per_group`: which items are a group, and that no list holds many of one."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.groups import Groups
from recsys.ranking.spreading import PADDING, spread
from tests.conftest import new_site
from tests.sessions.test_cart_page import items_for, rows_for
from tests.sites import postgres_only

PATTERNS = "Red Spot,Pink Dot,Blue Cars,Woodland,Black Skull,Apple,Paisley,Doily,Spaceboy,Leaf"
BAGS, SHIRTS, OTHERS = range(10), range(10, 90), range(90, 200)
KEYS = st.lists(st.integers(0, 4), max_size=40)


def catalogue(titles, **columns):
    rows = pd.DataFrame({"item_id": range(len(titles)), "title": titles, **columns})
    return Catalogue.of(
        pd.RangeIndex(len(rows)), rows, pd.DataFrame(columns=["item_id", "category"])
    )


def groups_of(titles, **columns):
    keys = pd.Series(Groups.of(catalogue(titles, **columns), 2).keys)
    return sorted(list(own.index) for key, own in keys.groupby(keys) if key)


@pytest.mark.parametrize(
    "alike",
    [
        [f"LUNCH BAG {pattern.upper()}" for pattern in PATTERNS.split(",")],
        [f"{colour} Regency Teacup and Saucer" for colour in ("Pink", "Green", "Roses")],
        [
            *(f"{pattern} Hot Water Bottle" for pattern in ("Scottie Dog", "Old Rose", "Grey Owl")),
            *(f"Hot Water Bottle {pattern}" for pattern in ("Keep Calm", "Tea and Sympathy")),
        ],
        ["Rocky (1976)", "Rocky II (1979)", "Rocky 5"],
        ["Godfather, The (1972)", "The Godfather: Part II", "Godfather: Part III, The (1990)"],
        ["Halo 3 - Xbox 360", "Halo: Reach - Xbox 360", "Halo [Download]"],
        ["Sac à déjeuner rouge", "SAC A\u0300 DÉJEUNER BLEU", "Sac à déjeuner vert"],
        ["Чашка чайная синяя", "Чашка чайная красная", "Чашка чайная белая"],
        ["不锈钢保温杯红色", "不锈钢保温杯蓝色", "不锈钢保温杯黑色"],
        ["赤いランチバッグ", "青いランチバッグ", "花柄ランチバッグ"],
    ],
    ids=lambda alike: ascii(alike[0]),
)
def test_near_identical_titles_are_a_group(alike):
    others = ["Rocky Horror Picture Show", "Lunch Hour", "Doom - Xbox 360", "电饭锅", None]
    assert groups_of([*alike, *others]) == [list(range(len(alike)))]


@pytest.mark.parametrize(
    "titles",
    [
        ["The Last Samurai", "The Last Emperor", "The Last Waltz"],
        ["The Man Who Knew Too Much", "The Man Who Would Be King", "The Man Who Fell to Earth"],
        ["Doom - Xbox 360", "Fable - Xbox 360", "Portal - Xbox 360"],
        [f"{game} Gold Edition" for game in ("Tropico", "Gothic", "Shogun", "Anno", "Myst")],
        [
            f"{food} Dry 12 oz"
            for food in ("Egg Pasta", "Red Beans", "Oat Milk", "A1 Mix", "Pea Soup")
        ],
        ["28 Days", "13 Days", "127 Days"],
        [f"Horror Film {number}" for number in range(40)],
        [None, "", "  ", "!!!", "???", "(1999)", "(2001)"],
    ],
    ids=lambda titles: str(titles[0]),
)
def test_titles_that_only_share_a_phrase_are_not(titles):
    assert groups_of(titles) == []


def test_a_brand_in_the_title_makes_no_group():
    titles = [f"Larder Lane {good}" for good in ("Oats", "Milk", "Honey", "Rice", "Flour")]
    assert groups_of(titles, brand="Larder Lane") == []


@pytest.mark.parametrize(
    "prices, other_price, grouped",
    [([8] * 10, 3, True), (range(10, 20), 3, False), ([8] * 10, 8, False), ([None] * 10, 3, False)],
)
def test_one_word_makes_a_group_with_a_price_of_its_own(prices, other_price, grouped):
    titles = [*(f"Doormat {pattern}" for pattern in PATTERNS.split(",")), *map(hex, range(100))]
    found = groups_of(titles, price=[*prices, *[other_price] * 100])
    assert found == [list(range(10))] * grouped


def test_a_group_id_outranks_the_title():
    titles = ["Rocky", "Rocky II", "Rocky III", "Creed", "Rocky IV"]
    assert groups_of(titles, group_id=[None, None, "a", "a", "b"]) == [[0, 1], [2, 3], [4]]


def test_a_later_item_joins_the_runs_group():
    bags = [f"Lunch Bag {pattern}" for pattern in PATTERNS.split(",")]
    groups = Groups.of(catalogue([*bags, "Shirt"], group_id=[None] * 10 + ["s"]), 2)
    later = catalogue(["Lunch Bag I Love London", "Top", "Mug"], group_id=[None, "s", None])
    assert list(groups.keys_of(later)) == [groups.keys[0], groups.keys[10], 0]


def plainly_spread(keys, most):
    waiting, order, kept = list(range(len(keys))), [], len(keys)
    while waiting:
        recent = [keys[k] for k in order[-9:]]
        allowed = [k for k in waiting if not keys[k] or recent.count(keys[k]) < most]
        kept = kept if allowed else min(kept, len(order))
        order.append((allowed or waiting)[0])
        waiting.remove(order[-1])
    return order, kept


@settings(derandomize=True, deadline=None)
@given(KEYS, st.integers(1, 4))
def test_each_place_goes_to_the_best_item_that_may_stand_there(keys, most):
    padded = np.array([[*keys, PADDING]])
    order, kept = spread(padded, most, len(keys))
    expected = plainly_spread(keys, most)
    assert (order[0].tolist(), kept[0]) == expected


@cache
def tables():
    """Nearly everyone buys bags and shirts; there are more shirts than a list has places."""
    random = np.random.default_rng(0)
    chances = np.repeat([40, 8, 1], [len(BAGS), len(SHIRTS), len(OTHERS)])
    rows = [
        (user, f"{user}-{order}", item, 1_700_000_000 + 86_400 * order + user)
        for user in range(120)
        for order in range(2)
        for item in random.choice(200, 6, replace=False, p=chances / chances.sum())
    ]
    titles = [f"Lunch Bag {pattern}" for pattern in PATTERNS.split(",")]
    items = {
        "item_id": range(200),
        "title": [*titles, *(f"Thing{item}" for item in range(10, 200))],
        "group_id": ["shirt" if item in SHIRTS else None for item in range(200)],
        "category": ["Bags|All" if item in BAGS else "All" for item in range(200)],
    }
    events = pd.DataFrame(rows, columns=["user_id", "order_id", "item_id", "happened_at"])
    return events, pd.DataFrame(items)


def crowding(items):
    windows = [items[first : first + 10] for first in range(len(items))]
    return max(sum(item in own for item in window) for own in (BAGS, SHIRTS) for window in windows)


@pytest.fixture(scope="module")
def shops(request, server, tmp_path_factory):
    @cache
    def original(kind):
        site = stack.enter_context(new_site(request, kind, tmp_path_factory.mktemp(kind)))
        events, items = map(site.file, ("events.csv", "items.csv"), tables())
        site.run("load", "--events", events, "--items", items)
        site.train("--threads=1")
        return site

    with ExitStack() as stack:
        yield original


@pytest.fixture
def shop(request, kind, shops, tmp_path):
    with new_site(request, kind, tmp_path, shops(kind)) as copy:
        yield copy


def lists(site, view, owner, entry):
    rows = pd.DataFrame(site.sql(f"SELECT {owner}, {entry}, score FROM {view} ORDER BY rank"))
    assert all(own.is_monotonic_decreasing for _, own in rows.groupby(0)[2])
    return rows.groupby(0)[1].agg(list)


def test_no_ten_places_of_any_list_hold_more_than_two_of_a_group(shop):
    shop.sql("INSERT INTO events (user_id, item_id, kind) VALUES (999, 0, 'purchase')")
    shop.run("refresh")
    for view, owner, entry, length in (
        ("recommendations", "user_id", "item_id", 50),
        ("similar_items", "item_id", "similar_item_id", 20),
        ("popular_items", "1", "item_id", 50),
        ("popular_by_category WHERE category = 'All'", "category", "item_id", 50),
        ("bought_together", "item_id", "other_item_id", None),
    ):
        found = lists(shop, view, owner, entry)
        assert found.map(crowding).max() == 2, view
        assert all(len({*own}) == (length or len(own)) for own in found), view
    assert shop.list_of(999) and not shop.sql(
        "SELECT 1 FROM model_recommendations JOIN events USING (user_id, item_id)"
    )
    assert lists(shop, "buy_again", "user_id", "item_id").map(crowding).max() > 2
    assert len(lists(shop, "popular_by_category", "category", "item_id")["Bags"]) == len(BAGS)
    assert shop.one("SELECT count(DISTINCT group_key) FROM item_groups") == 2


def test_a_cart_gets_few_of_a_group(shop):
    for cart, user in (([0], None), ([1, 12], 5), ([], None), ([199], 7)):
        rows = rows_for(shop, cart, 30 if shop.postgres else 10, user)
        assert crowding([row[2] for row in rows]) <= 2
        assert [row[1] for row in rows] == [*range(1, 31 if shop.postgres else 11)]
        assert pd.Series([row[3] for row in rows]).is_monotonic_decreasing


@postgres_only
def test_postgres_spreads_by_the_same_rule(shop):
    for keys in np.random.default_rng(0).integers(0, 5, (10, 30)).tolist():
        places = shop.one("SELECT recsys_spread(?::bigint[], 2, 30)", keys)
        assert [place - 1 for place in places] == plainly_spread(keys, 2)[0]
    popular = shop.column("SELECT item_id FROM popular_items ORDER BY rank")
    assert items_for(shop, [], 50) == popular


def test_the_setting_changes_the_limit_and_0_lifts_it(shop):
    for most, found in ((1, 1), (0, 10)):
        shop.train("--models=lfm", "--force", f"--set=max_per_group={most}")
        assert lists(shop, "recommendations", "user_id", "item_id").map(crowding).max() == found
        assert (crowding(items_for(shop, [])) == 1) == (most == 1)


def test_the_python_interface_keeps_to_the_limit():
    events, items = tables()
    model = recsys.fit(events=events, items=items, settings=recsys.Settings(models=["lfm"]))
    for frame, owner, entry in (
        (model.recommend(n=30), "user_id", "item_id"),
        (model.recommend([1, -1], 10, among=range(120)), "user_id", "item_id"),
        (model.similar_items(range(200), 5), "item_id", "similar_item_id"),
        (model.bought_together(range(200)), "item_id", "other_item_id"),
        (model.recommend_for_items([0], 30, 3), "user_id", "item_id"),
    ):
        assert frame.groupby(owner)[entry].agg(list).map(crowding).max() == 2
    assert list(model.recommend([1], 5, among=BAGS).item_id.isin(BAGS))[:3] == [True] * 3
