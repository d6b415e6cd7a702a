import io
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.faults.forks import Fork
from tests.faults.meddling import assert_current
from tests.faults.tiny import NEWCOMER, TOP_N, TRAIN, USERS, rate
from tests.sites import postgres_only, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

USER = USERS[10]


def vector(site, user=USER):
    return site.column("SELECT vector FROM user_vectors WHERE user_id = ? AND model = 'lfm'", user)


def refreshed(site):
    return site.json("refresh", "--threads=1")["users"]


def test_with_no_change_it_changes_nothing(tiny):
    before = tiny.sql("SELECT * FROM recommendations ORDER BY user_id, rank")
    assert tiny.json("refresh") == {"run_id": 1, "users": 0}
    assert tiny.sql("SELECT * FROM recommendations ORDER BY user_id, rank") == before


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO ratings SELECT user_id, item_id, 5, NULL FROM recommendations WHERE {user}",
        "UPDATE ratings SET rating = 5.5 - rating WHERE {user}",
        "DELETE FROM ratings WHERE {user} AND rating >= 4 AND item_id > 20",
    ],
)
def test_an_insert_a_change_or_a_deletion_renews_that_user_and_no_other(tiny, change):
    others = f"SELECT * FROM recommendations WHERE user_id <> {USER} ORDER BY user_id, rank"
    before = vector(tiny), tiny.sql(others), tiny.sql("SELECT * FROM item_vectors ORDER BY 1, 2")
    tiny.sql(change.format(user=f"user_id = {USER}"))
    assert tiny.json("status")["users_waiting"] == 1
    assert (refreshed(tiny), refreshed(tiny)) == (1, 0)
    assert vector(tiny) != before[0] and len(tiny.list_of(USER)) == TOP_N
    assert (tiny.sql(others), tiny.sql("SELECT * FROM item_vectors ORDER BY 1, 2")) == before[1:]


@pytest.mark.parametrize(("item", "rating"), [(1, 5), (1, 1), (1, None), (99_999, 5)])
def test_a_newcomer_gets_a_full_list_whatever_their_one_rating(tiny, item, rating):
    rate(tiny, NEWCOMER, item, rating)
    assert refreshed(tiny) == 1
    assert len(tiny.list_of(NEWCOMER)) == TOP_N


def test_ratings_that_move_to_another_id_take_the_list_along(tiny):
    tiny.sql("UPDATE ratings SET user_id = ? WHERE user_id = ?", NEWCOMER, USER)
    assert refreshed(tiny) == 2
    assert (tiny.list_of(USER), vector(tiny)) == ([], [])
    assert len(tiny.list_of(NEWCOMER)) == TOP_N


@postgres_only
def test_it_sees_copy_and_truncate(tiny):
    with closing(tiny.connect()) as connection:
        connection.execute("TRUNCATE ratings")
        with connection.cursor().copy("COPY ratings (user_id, item_id) FROM STDIN") as copy:
            copy.write_row((NEWCOMER, 1))
    assert refreshed(tiny) == len(USERS) + 1
    assert tiny.column("SELECT DISTINCT user_id FROM recommendations") == [NEWCOMER]


@postgres_only
def test_a_commit_that_comes_after_a_refresh_and_a_train_is_seen(tiny):
    with closing(tiny.connect()) as slow:
        slow.execute(f"BEGIN; INSERT INTO ratings VALUES ({NEWCOMER}, 1, 5, '2001-01-01')")
        rate(tiny, USER, 1)
        assert refreshed(tiny) == 1
        tiny.run(*TRAIN)
        slow.execute("COMMIT")
    assert refreshed(tiny) == 1
    assert tiny.list_of(NEWCOMER)


def test_changes_during_train_reach_the_new_run_also_if_refresh_took_them_first(tiny):
    holds = ["stage Fitting lfm", "stage Refreshing"]
    with Fork(tiny, *TRAIN, holds=holds) as train:
        for newcomer in (NEWCOMER, NEWCOMER + 1):
            assert train.held()
            rate(tiny, newcomer, 1)
            assert tiny.json("refresh") == {"run_id": 1, "users": 1}
            train.go_on()
        train.succeeds()
    assert tiny.list_of(NEWCOMER)
    assert tiny.json("refresh") == {"run_id": 2, "users": 1}
    assert tiny.list_of(NEWCOMER + 1)


def test_a_list_is_replaced_in_one_step(tiny):
    def seen():
        return tiny.sql("SELECT * FROM model_recommendations WHERE user_id = ?", USER), vector(tiny)

    for _ in range(2):  # first the list of `train`, then one of `refresh`
        tiny.sql("UPDATE ratings SET rating = 5.5 - rating WHERE user_id = ?", USER)
        before = seen()
        holds = ["sql UPDATE run_lists", "sql DELETE FROM run_similar_users", "commit"]
        with Fork(tiny, "refresh", holds=holds) as refresh:
            for _ in holds:
                assert refresh.held()
                assert seen() == before
                refresh.go_on()
            refresh.succeeds()
        assert len(seen()[0]) == len(before[0]) and seen() != before


def test_lists_fill_up_again_after_many_items_are_blocked_or_unblocked(tiny):
    def lengths():
        return tiny.column("SELECT count(*) FROM recommendations GROUP BY user_id")

    tiny.sql("INSERT INTO blocked_items (item_id) SELECT item_id FROM items WHERE item_id <= 100")
    assert 0 < refreshed(tiny) <= len(USERS)
    assert lengths() == [TOP_N] * len(USERS)
    assert refreshed(tiny) == 0
    tiny.sql("INSERT INTO blocked_items SELECT item_id, '' FROM items WHERE item_id > 105")
    refreshed(tiny)
    assert max(lengths()) <= 5
    tiny.sql("DELETE FROM blocked_items")
    refreshed(tiny)
    assert lengths() == [TOP_N] * len(USERS)


def test_a_few_blocked_items_cost_no_new_list(tiny):
    tiny.sql("INSERT INTO blocked_items (item_id) SELECT item_id FROM popular_items")
    assert refreshed(tiny) == 0
    assert tiny.one("SELECT count(*) FROM recommendations") == TOP_N * len(USERS)


def test_a_list_fills_up_again_after_all_of_it_is_hidden(tiny):
    for _ in range(2):
        hiding = "INSERT INTO hidden_items SELECT user_id, item_id, NULL FROM recommendations"
        tiny.sql(f"{hiding} WHERE user_id = ?", USER)
    assert tiny.list_of(USER) == []
    assert refreshed(tiny) == 1
    assert len(tiny.list_of(USER)) == TOP_N


def test_stored_models_are_plain_arrays(tiny):
    stored = b"".join(tiny.column("SELECT data FROM run_models ORDER BY part"))
    stream, arrays = io.BytesIO(stored), []
    while stream.tell() < len(stored) - 4:  # the checksum
        arrays.append(np.load(stream, allow_pickle=False))
    assert len(arrays) > 5 and all(array.dtype.kind in "biuf" for array in arrays)


@sqlite_only
def test_lists_of_refresh_have_the_runs_length_whatever_the_settings_are_now(tiny):
    rate(tiny, NEWCOMER, 1)
    tiny.run("refresh", "--set=top_n=2", "--set=lfm.factors=9", "--set=models=user2vec")
    assert len(tiny.list_of(NEWCOMER)) == TOP_N


@sqlite_only
def test_after_any_story_one_refresh_makes_everyone_current(tiny):
    users = st.sampled_from([*USERS[:3], NEWCOMER, NEWCOMER + 1])
    deeds = st.sampled_from(["rate", "rate", "rate", "delete", "refresh", "rollback", "train"])

    @settings(max_examples=8)
    @given(st.lists(st.tuples(deeds, users), min_size=4, max_size=8))
    def check(story):
        for deed, user in story:
            if deed == "rate":
                rate(tiny, user, [*tiny.list_of(user), 1][0])
            elif deed == "delete":
                tiny.sql("DELETE FROM ratings WHERE user_id = ?", user)
            elif deed == "rollback":
                tiny.run(deed, tiny.one("SELECT min(run_id) FROM runs WHERE is_kept"))
            else:
                tiny.run(*TRAIN if deed == "train" else [deed])
        refreshed(tiny)
        raters = set(tiny.column("SELECT user_id FROM ratings"))
        assert_current(tiny, raters)
        assert set(tiny.column("SELECT user_id FROM recommendations")) == raters

    check()
