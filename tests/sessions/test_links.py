"""What the links learn, and what they refuse to."""

import numpy as np
import pandas as pd
import pytest

import recsys
from tests.sessions.shop import BAG, events, kit_of, orders
from tests.sites import sample


def fit(frame, **more):
    return recsys.fit(events=frame, settings=recsys.Settings(models=["lfm"]), **more)


def suggested(model, items, n=4):
    return model.recommend_for_items(items, n).item_id.tolist()


def together(model, item):
    return model.bought_together([item], 20).other_item_id.tolist()


def test_a_pair_needs_two_people_however_often_one_of_them_buys_it():
    habit = [(1, day, [0, 50]) for day in range(30)]
    shared = [(user, 10 + user, [10, 500]) for user in (1, 2)]
    model = fit(events([*orders(), *habit, *shared, (3, 20, [501, 77])]))
    assert 50 not in together(model, 0) and together(model, 500) == [10]
    assert "together" not in set(model.recommend_for_items([501]).reason)  # one person's item


def test_a_visit_leads_on_from_its_last_item():
    random = np.random.default_rng(0)
    walks = [random.integers(30, size=2) for _ in range(1500)]
    visits = [(None, k / 50, [30 + a, b, (b + 1) % 30]) for k, (a, b) in enumerate(walks)]
    visits += [(None, k / 50, [a, b, (b + 1) % 30]) for k, (a, b) in enumerate(walks)]
    model = fit(events(visits, "view", pause=30))
    assert suggested(model, [3, 20], 1) == [21] and suggested(model, [20, 3], 1) == [4]
    ndcg = model.metrics.query("split == 'sessions' and metric == 'ndcg'").set_index("model").value
    assert ndcg["lfm"] > 2 * ndcg["popular"]


@pytest.mark.parametrize("varied", [False, True])
def test_thousands_of_guests_on_one_day_cannot_push_an_item(varied):
    random = np.random.default_rng(0)
    crawl = [
        (None, 29 + k / 4000, [0, 500, *random.integers(5, 100, 2 * varied)]) for k in range(3000)
    ]
    model = fit(events([*orders(), *crawl]))
    assert kit_of(0) <= set(suggested(model, [0], 6)) and together(model, 0)[0] in kit_of(0)


def test_one_huge_order_changes_nothing():
    model = fit(events([*orders(), *((user, 29, range(1000, 4000)) for user in (1, 2))]))
    assert set(suggested(model, [0], 5)) == {*kit_of(0), BAG}


def test_without_session_ids_a_pause_ends_a_session():
    model = fit(events(orders(), pause=60).drop(columns="session_id"))
    assert set(together(model, 7)[:4]) == kit_of(7)


def test_a_few_events_beside_many_ratings_leave_the_answer_to_the_ratings():
    ratings, films = sample()
    a, b = ratings.iloc[:, 1].value_counts().index[:2]
    model = fit(events([(user, 0, [a, b]) for user in (1, 2)]), ratings=ratings, items=films)
    assert suggested(model, [a]) == model.similar_items([a], 4).similar_item_id.tolist()


def test_an_item_that_nobody_has_had_leads_to_those_with_a_like_title():
    titles = {0: "Red enamel teapot", 1: "Garden hose", 2: "Dog lead", 600: "Blue enamel teapot"}
    items = pd.DataFrame({"item_id": list(titles), "title": list(titles.values())})
    assert suggested(fit(events(orders()), items=items), [600], 1) == [0]


@pytest.mark.parametrize(
    "sessions", [[(1, 0, [1])], [(None, 0, [1, 2])], [(1, 0, [1]), (2, 9, [2])]]
)
def test_the_smallest_logs_give_an_answer(sessions):
    model = fit(events(sessions))
    assert suggested(model, [1]) == [2] * any(2 in items for *_, items in sessions)
    assert together(model, 1) == []
