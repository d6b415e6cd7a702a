"""What the models make of views, carts, purchases and returns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import Lfm, Settings, User2Vec
from recsys.pipelines.intake.given import as_interactions
from tests.histories import START

DAY, ITEMS, TASTES = 86_400, 300, 10
MODELS = {"lfm": Lfm(factors=16), "user2vec": User2Vec(dimensions=16, window=5, epochs=2)}


def log(rows):
    """From (user, item, kind, seconds) and perhaps a session."""
    names = ["user_id", "item_id", "kind", "happened_at", "session_id"][: len(rows[0])]
    events = pd.DataFrame(rows, columns=names).astype({"user_id": "Int64"})
    return events.assign(happened_at=pd.to_datetime(START + events.happened_at, unit="s", utc=True))


def browsing_shop():
    """User u has the taste u % 10, and item i suits the taste i % 10. Half of the views are idle.
    Most carts suit the user, and are often bought at the next visit. Misfits go back."""
    random, rows = np.random.default_rng(0), []
    for user in range(700):
        cart = None
        for day in np.sort(random.choice(100, 4, replace=False)):

            def pick(chance, user=user):
                suits = random.random() < chance
                return int(
                    random.integers(ITEMS // TASTES) * TASTES
                    + (user if suits else random.integers(TASTES)) % TASTES
                )

            bought = cart if cart is not None and random.random() < 0.4 else pick(0.7)
            cart = pick(0.8)
            visit = [*((pick(0.4), "view") for _ in range(6)), (cart, "cart"), (bought, "purchase")]
            visit += [(bought, "return")] * (bought % TASTES != user % TASTES)
            rows += [
                (user, item, kind, day * DAY + 9 * user + k) for k, (item, kind) in enumerate(visit)
            ]
    return log(rows)


def test_using_the_kinds_beats_purchases_alone_and_counting_all_alike():
    events = browsing_shop()
    cut = events.happened_at.quantile(0.85)
    past, later = events[events.happened_at <= cut], events[events.happened_at > cut]
    wanted = later.query("kind == 'purchase' and user_id % 10 == item_id % 10")

    def hits(known):
        lists = recsys.fit(events=known, models=MODELS).recommend(wanted.user_id.unique())
        return len(lists.merge(wanted, on=["user_id", "item_id"]))

    alone, alike = past[past.kind == "purchase"], past.assign(kind="purchase")
    assert hits(past) > 1.2 * max(hits(alone), hits(alike))


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(1, 2), st.sampled_from(
    ["view", "cart", "purchase", "return", "like", "dislike"]
)), max_size=12), st.sampled_from([None, 1.0, 5.0]))  # fmt: skip
def test_a_pair_is_decided_by_its_rating_then_its_last_thumb_then_what_was_kept(rows, rating):
    rows = [(9, 9, "purchase"), *rows]
    ratings = pd.DataFrame({"user_id": [1], "item_id": [1], "rating": [rating]}) if rating else None
    events = log([(*row, k // 2) for k, row in enumerate(rows)])  # some in the same second
    pairs = as_interactions(ratings, Settings(scale=5), events=events).pairs
    owners = pairs.users[pairs.per_entry(np.arange(len(pairs.users)))]
    keys = list(zip(owners, pairs.items[pairs.columns], strict=True))
    assert sorted(keys) == sorted({row[:2] for row in rows} | ({(1, 1)} if rating else set()))
    for key, liked, had in zip(keys, pairs.liked, pairs.had, strict=True):
        kinds = [row[2] for row in rows if row[:2] == key]
        thumbs = [kind for kind in kinds if "like" in kind]
        if rating and key == (1, 1):
            assert had and liked == (rating == 5)
        elif thumbs:
            assert had and liked == (thumbs[-1] == "like")
        else:
            assert had == bool({"purchase", "return"} & set(kinds))
            assert pairs.browsing or liked == (kinds.count("purchase") > kinds.count("return"))


def grocer():
    """User u buys item u % 20 at every visit, item 20 + u % 20 at half of them, and one other."""
    random, rows = np.random.default_rng(0), []
    for user in range(120):
        for visit in range(9):
            items = [
                user % 20,
                *[20 + user % 20] * int(random.random() < 0.5),
                int(random.integers(40, 200)),
            ]
            rows += [(user, item, "purchase", visit * 7 * DAY + 4000 * user) for item in items]
    return log([*rows, (0, 150, "purchase", 70 * DAY), (0, 150, "return", 71 * DAY)])


@pytest.mark.parametrize("models", [MODELS, {"lfm": Lfm(factors=4)}], ids=["blend", "alone"])
def test_buy_again_holds_what_was_kept_the_most_often_bought_first(models):
    events = grocer()
    fitted = recsys.fit(events=events, models=models)
    again, kept = fitted.buy_again(n=50), events[["user_id", "item_id"]].drop_duplicates()
    assert len(again.merge(kept)) == len(again) == len(kept) - 1
    assert 150 not in set(fitted.buy_again([0], n=50).item_id)
    tops = again.query("rank <= 2")
    assert (tops.item_id == tops.user_id % 20 + 20 * (tops["rank"] - 1)).mean() > 0.9
    assert fitted.recommend().merge(kept).empty and fitted.buy_again(["a stranger"]).empty


def test_with_repeats_the_list_and_its_metrics_count_them():
    fitted = recsys.fit(events=grocer(), models=MODELS, settings=Settings(repeats=True))
    first = fitted.recommend(n=1)
    assert (first.item_id == first.user_id % 20).mean() > 0.9 and set(first.reason) == {"again"}
    assert 150 not in set(fitted.recommend([0], n=200).item_id)
    figures = recsys.evaluate(events=grocer(), models=MODELS, settings=Settings(repeats=True))
    assert (
        figures.query("model == 'blend' and split == 'nightly' and metric == 'ndcg'").value.item()
        > 0.5
    )


def test_a_guests_rows_count_for_the_user_of_their_session():
    rows = [
        (None, 1, "purchase", 0, "a"),
        (7, 2, "purchase", 5, "a"),
        (None, 3, "purchase", 9, "b"),
    ]
    fitted = recsys.fit(events=log(rows), models={"lfm": Lfm()})
    assert list(fitted.recommend().item_id) == [3]
    assert set(fitted.buy_again().item_id) == {1, 2}


def visits():
    random = np.random.default_rng(0)
    return log([
        (None, int(random.integers(10)) * 6 + visit % 6, "view", 900 * visit + k, f"v{visit}")
        for visit in range(900) for k in range(4)
    ])  # fmt: skip


def test_a_site_with_only_guests_views_trains_and_publishes(site):
    for _ in range(2):
        recsys.load(site.settings(), events=visits())
        site.train()
    assert site.one("SELECT count(*) FROM popular_items") == 50
    assert not site.sql("SELECT * FROM recommendations")
    near = site.sql("SELECT item_id, similar_item_id FROM similar_items WHERE rank <= 3")
    assert np.mean([a % 6 == b % 6 for a, b in near]) > 0.9
    assert site.json("status")["health"] == "ok"
    site.run("report")

    site.sql("INSERT INTO events (user_id, item_id, kind) VALUES (5, 7, 'view')")
    site.run("refresh")
    assert all(item % 6 == 1 for item in site.list_of(5)[:5])
    assert not site.sql("SELECT * FROM similar_users")


def test_train_and_refresh_write_both_rows_of_a_home_page(site):
    recsys.load(site.settings(), events=grocer())
    site.train()
    again = "SELECT item_id FROM buy_again WHERE user_id = ? ORDER BY rank"
    assert site.column(again, 3)[0] == 3 and not set(site.column(again, 3)) & set(site.list_of(3))
    site.sql(
        "INSERT INTO events (user_id, item_id, kind) VALUES (999, 5, 'purchase'), (999, 6, 'view')"
    )
    site.run("refresh")
    assert site.column(again, 999) == [5] and len(site.list_of(999)) == 50


def test_guests_sessions_teach_links_to_the_users_lists():
    """Items 2k and 2k + 1 are bought together. No user has had one from 300 on."""
    random, rows = np.random.default_rng(0), []
    for visit in range(1200):
        user, pair = (
            (None, 150 + visit % 7) if visit % 4 == 0 else (visit % 200, random.integers(60))
        )
        items = random.permutation([2 * pair, 2 * pair + 1]).tolist()
        rows += [
            (user, item, "purchase", 5000 * visit + k, f"v{visit}") for k, item in enumerate(items)
        ]
    fitted = recsys.fit(events=log(rows), models=MODELS)
    lists = fitted.recommend_from(events=log([(999, 300, "purchase", 80 * DAY)]), n=3)
    (partner,) = lists[lists.item_id == 301].itertuples()
    assert (partner.reason, partner.because_item_id) == ("together", 300)


def test_lfm_starts_from_a_sample_also_where_most_entries_are_views(monkeypatch):
    monkeypatch.setattr("recsys.models.lfm.SAMPLED_LIKES", 2000)
    pairs = as_interactions(None, Settings(), events=browsing_shop()).pairs
    factors = Lfm(factors=12).fit(pairs)
    best = factors.score(factors.embed(pairs), None).argmax(axis=1)
    assert (best % TASTES == pairs.users % TASTES).mean() > 0.8


def test_a_shop_where_only_guests_buy_trains_on_their_orders():
    views = [(user, user % 5, "view", user, f"visit {user}") for user in range(30)]
    orders = [(None, item, "purchase", 99, f"order {k}") for k in range(5) for item in (k, 7)]
    fitted = recsys.fit(events=log(views + orders), models={"lfm": Lfm()})
    assert set(fitted.recommend().user_id) == set(range(30))
    assert recsys.fit(events=log(orders), models={"lfm": Lfm()}).user_vectors().empty


def test_a_log_of_only_returns_is_refused_in_the_words_of_events():
    with pytest.raises(recsys.RecsysError, match="no purchase that was kept"):
        recsys.fit(events=log([(1, 1, "return", 0), (2, 1, "dislike", 0)]))
