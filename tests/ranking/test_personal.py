"""Each user's list is their own, and a few accounts cannot take over everyone's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Lfm, Settings, User2Vec
from recsys.ranking.blend import SERVED
from tests.histories import START, frame, interactions

DAY, NOW, ITEMS, GENRES = 86_400, START + 400 * 86_400, 240, 6
MODELS = {"lfm": Lfm(factors=16), "user2vec": User2Vec(dimensions=16, window=5, epochs=2)}
FILMS = pd.DataFrame({"movieId": range(ITEMS), "genres": [f"g{i % GENRES}" for i in range(ITEMS)]})


def planted():
    """User u is a fan of genre u % 6, and item i is of genre i % 6. Over 400 days, each visit
    brings likes of the user's genre, one of the item in fashion, and the item after the last."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        first = random.integers(0, 380)
        for day in np.unique(np.minimum(first + random.integers(0, 90, 5), 399)):
            own = random.integers(ITEMS // GENRES, size=2) * GENRES + user % GENRES
            items = [day // 20 * 7, *own, (own[1] + GENRES) % ITEMS]
            at = START + day * DAY + 60 * user
            rows += [(user, int(item), 5, at + k) for k, item in enumerate(items)]
            rows.append((user, int(random.integers(ITEMS)), 2, at - 1))
    return frame(rows).drop_duplicates(["userId", "movieId"])


RATINGS = planted()
LAST_SEEN = RATINGS.groupby("userId").timestamp.max()


def fit(*more, **settings):
    ratings = pd.concat([RATINGS, *map(frame, more)])
    return recsys.fit(ratings, MODELS, items=FILMS, settings=Settings(threads=1, **settings))


def reach(fitted, item):
    return (fitted.recommend(range(600)).item_id == item).sum() / 600


def own_genre(lists):
    return (lists.user_id % GENRES == lists.item_id % GENRES).mean()


@pytest.fixture(scope="module")
def fitted():
    return fit()


def test_the_blend_beats_each_input(fitted):
    scores = fitted.metrics.query("metric == 'ndcg'").pivot(index="model", columns="split").value
    assert scores.mean(axis=1).idxmax() == scores.fresh.idxmax() == "blend"


def test_lists_keep_to_a_users_genre_whenever_they_were_last_seen(fitted):
    for users in (LAST_SEEN.nsmallest(60).index, LAST_SEEN.nlargest(60).index):
        assert own_genre(fitted.recommend(users)) > 0.6


def test_fashion_reaches_active_users_and_not_those_who_left_and_the_dial_turns_it_off():
    def in_fashion(model, users):
        """Items 900 and 901 are liked just now, by people of every taste."""
        return (model.recommend(users).item_id >= 900).sum() / len(users)

    by_time = LAST_SEEN.sort_values().index
    rows = [(u, 900 + k % 2, 5, NOW + k) for k, u in enumerate(by_time[-48:])]
    active, gone, usual, calm = (
        by_time[-200:-48],
        by_time[:100],
        fit(rows),
        fit(rows, blend={"trending": 0}),
    )
    assert in_fashion(usual, active) > 0.2
    assert in_fashion(usual, active) > 2 * max(in_fashion(usual, gone), in_fashion(calm, active))
    assert "trending" not in set(calm.recommend().reason)


def test_a_newcomers_list_does_not_lurch_at_the_next_train(fitted):
    rows = [(1200 + g, g + GENRES * k, 5, NOW + k) for g in range(GENRES) for k in (3, 11, 20)]
    before, after = fitted.recommend_from(frame(rows)), fit(rows).recommend(range(1200, 1206))
    assert min(own_genre(before), own_genre(after)) > 0.6
    assert len(before.merge(after, on=["user_id", "item_id"])) > 0.6 * len(before)


def test_dislikes_draw_nothing_toward_their_like(fitted):
    likes = [(1200, GENRES * k, 5, NOW + k) for k in (3, 11, 20)]
    dislikes = [(1200, 1 + GENRES * k, 1, NOW + 50 + k) for k in (3, 11, 20)]
    assert not (fitted.recommend_from(frame(likes + dislikes)).item_id % GENRES == 1).any()


def test_a_hit_among_regulars_spreads_and_a_flop_does_not():
    regulars = LAST_SEEN.nlargest(60).index
    model = fit(
        [(u, 900 + k, rating, NOW + u) for u in regulars for k, rating in enumerate((5, 1))]
    )
    others = LAST_SEEN.drop(regulars).nlargest(120).index  # those who might come back
    assert (model.recommend(others).item_id == 900).sum() > 0.1 * len(others)
    assert reach(model, 901) == 0
    newcomers = frame([(1200 + item, item, 5, NOW + 999) for item in range(40)])
    assert 901 not in set(model.recommend_from(newcomers).item_id)


@pytest.mark.parametrize("accounts", [20, 300])
def test_new_accounts_cannot_push_an_item(accounts):
    model = fit([(1200 + u, item, 5, NOW + u) for u in range(accounts) for item in (133, 900)])
    assert reach(model, 900) < 0.02
    assert 900 not in set(model.recommend(["a stranger"]).item_id)


def test_nor_can_they_by_taking_days_over_it_or_by_rating_once_beforehand():
    slow = [(1200 + u, i, 5, NOW + u * DAY // 4) for u in range(20) for i in (133, 900)]
    aged = [(1300 + u, i, 5, NOW + DAY * 4 * (i == 901) + u) for u in range(20) for i in (133, 901)]
    model = fit(slow, aged)
    assert reach(model, 900) < 0.02 and reach(model, 901) < 0.02


def test_nor_can_they_bury_an_item(fitted):
    item = fitted.recommend().item_id.mode()[0]
    model = fit([(1200 + u, item, 1, NOW + u) for u in range(200)])
    assert reach(model, item) > 0.7 * reach(fitted, item)


@pytest.mark.parametrize("items, staying", [(900, 0.65), (5000, 0.95)])
def test_a_crawler_changes_little(fitted, items, staying):
    """A genre's items are all but tied, so one ordinary new user also moves 20 to 30% of them."""
    model = fit([(1200, item, 5, NOW + item // 2) for item in range(items)])
    before, after = (each.recommend(range(600)) for each in (fitted, model))
    assert len(before.merge(after, on=["user_id", "item_id"])) > staying * len(before)
    assert model.metrics.query("split == 'nightly'").users.max() > 20


def test_a_sites_first_days_and_a_first_import_count_in_full():
    imported = RATINGS.assign(timestamp=RATINGS.timestamp.clip(lower=START + 200 * DAY))
    squeezed = RATINGS.assign(timestamp=START + (RATINGS.timestamp - START) // 200)
    for ratings in map(interactions, (RATINGS, imported, squeezed)):
        assert len(ratings.trusted()) > 0.995 * len(ratings)


def test_because_is_a_like_of_the_items_own_genre_and_never_the_item_itself():
    lists = fit(repeats=True).recommend().dropna()
    assert len(lists) > 1000 and (lists.because_item_id != lists.item_id).all()
    assert (lists.because_item_id % GENRES == lists.item_id % GENRES).mean() > 0.9


def test_what_only_a_neighbour_disliked_comes_last_and_not_by_taste():
    rows = [
        (1, "a", 1),
        (1, "b", 1),
        (1, "c", 1),
        (1, "bad", 0),
        (2, "a", 1),
        (2, "b", 1),
        (3, "z", 1),
    ]
    last = recsys.fit(frame(rows), MODELS).recommend([2]).iloc[-1]
    assert (last.item_id, last.reason) == ("bad", "popular")


def test_refresh_uses_the_fresh_weights(site, fitted):
    site.load(RATINGS, FILMS)
    recsys.train(site.settings(threads=1), MODELS)
    user = int(LAST_SEEN.idxmin())
    more = frame([(user, 200, 5, NOW + 5)])
    site.load(more)
    site.run("refresh")
    history = pd.concat([RATINGS[RATINGS.userId == user], more])
    assert site.list_of(user)[:10] == list(fitted.recommend_from(history).item_id)

    blend = fitted.fitted.blend
    spec = blend.lists[SERVED]
    stale = replace(spec, shifts={t: s for t, s in spec.shifts.items() if "fresh" not in t})
    without = replace(fitted, fitted=replace(fitted.fitted, blend=blend.with_list(SERVED, stale)))
    assert site.list_of(user)[:10] != list(without.recommend_from(history).item_id)


def test_a_day_of_twenty_times_the_traffic_on_ten_items_does_not_stop_the_next_runs(site):
    random, day = np.random.default_rng(0), NOW // DAY
    site.load(RATINGS, FILMS)
    site.train()
    site.load(
        frame(
            [(u, 900 + i, 5, NOW + u) for u in range(0, 600, 3) for i in range(10) if (u + i) % 2]
        )
    )
    for night in range(1, 3):
        site.train()
        users = random.integers(600, size=35)
        rows = [
            (u, int(random.integers(40)) * GENRES + u % GENRES, 5, (day + night + 1) * DAY + u)
            for u in users
        ]
        site.load(frame(rows))
