import uuid

import pytest

from recsys.publish.run_data import read_run_data
from tests.faults.tiny import NEWCOMER, TRAIN, TRAIN_ALL, USERS, rate, ratings, tables_naming

pytest_plugins = ["tests.faults.fixtures"]

GONE = {"forgotten_users"}


def best_connected(site):
    query = "SELECT similar_user_id FROM similar_users GROUP BY 1 ORDER BY count(*) DESC, 1"
    return site.column(query)[0]


def test_it_erases_a_user_from_every_table_of_every_kept_run(tiny):
    tiny.run(*TRAIN_ALL)
    user = best_connected(tiny)
    tiny.sql("INSERT INTO hidden_items VALUES (?, 1, NULL)", user)
    tiny.run("refresh")
    rate(tiny, user, 1)
    assert len(tables_naming(tiny, user)) >= 8
    count = tiny.one("SELECT count(*) FROM ratings WHERE user_id = ?", user)
    assert tiny.json("forget", user)["ratings"] == count
    assert tables_naming(tiny, user) == GONE
    tiny.run("rollback")
    rate(tiny, NEWCOMER, 1)
    tiny.run("refresh")
    assert tiny.list_of(NEWCOMER)
    assert tables_naming(tiny, user) == GONE


def test_others_keep_their_lists_and_their_other_neighbours_move_up(tiny):
    gone = best_connected(tiny), USERS[0], USERS[1]
    lists = f"SELECT * FROM recommendations WHERE user_id NOT IN {gone} ORDER BY user_id, rank"
    near = "SELECT user_id, similar_user_id, score FROM similar_users ORDER BY user_id, rank"
    before = tiny.sql(lists), [row for row in tiny.sql(near) if not set(row[:2]) & set(gone)]
    tiny.run("forget", *gone)
    assert (tiny.sql(lists), tiny.sql(near)) == before
    holes = "SELECT user_id FROM similar_users GROUP BY user_id HAVING max(rank) <> count(*)"
    assert tiny.sql(holes) == []


@pytest.mark.parametrize("job", [("refresh",), TRAIN_ALL])
def test_no_file_and_no_insert_brings_them_back(tiny, job):
    tiny.run("forget", USERS[0], NEWCOMER)
    assert tiny.load(ratings())["forgotten"] > 0
    for user in (USERS[0], NEWCOMER):
        rate(tiny, user, 1)
        tiny.sql("INSERT INTO hidden_items VALUES (?, 2, NULL)", user)
    tiny.run(*job)
    assert tables_naming(tiny, USERS[0]) == tables_naming(tiny, NEWCOMER) == GONE


def test_it_can_be_undone_on_purpose_but_what_was_erased_stays_erased(tiny):
    tiny.run("forget", USERS[0])
    assert "Nothing was changed" in tiny.refuses("forget", "--undo", *USERS[:2], code=67)
    assert tiny.json("forget", USERS[0])["ratings"] == 0
    tiny.run("forget", "--undo", USERS[0])
    tiny.run("refresh")
    assert tiny.list_of(USERS[0]) == []
    tiny.load(ratings())
    tiny.run("refresh")
    assert tiny.list_of(USERS[0])


def test_an_id_of_the_wrong_type_erases_nobody(tiny):
    assert "bigint" in tiny.refuses("forget", USERS[0], "ann", code=67)
    assert tiny.list_of(USERS[0])


@pytest.mark.parametrize("spell", [lambda n: f"o'{n} %s\"", lambda n: str(uuid.UUID(int=n))])
def test_text_and_uuid_ids_are_erased_as_well(site, spell):
    site.load(ratings().assign(userId=ratings().userId.map(spell)))
    site.run(*TRAIN_ALL)
    user = str(best_connected(site))
    assert site.json("forget", user)["ratings"] > 0
    ids = "SELECT user_id FROM similar_users UNION SELECT similar_user_id FROM similar_users"
    assert set(map(str, site.column(ids))) == set(map(spell, USERS)) - {user}
    models = b"".join(site.column("SELECT data FROM run_models ORDER BY part"))
    assert user.split()[0].encode() not in models


@pytest.mark.parametrize("damaged", ["substr(data, 1, 300)", "'nonsense'"])
def test_models_that_cannot_be_read_any_more_do_not_shelter_a_user(tiny, damaged):
    tiny.sql(f"UPDATE run_models SET data = {damaged}")
    warning = tiny.run("forget", USERS[0]).stderr
    assert "Run 1 keeps its lists" in warning and "recsys train" in warning
    assert tables_naming(tiny, USERS[0]) == GONE
    assert tiny.sql("SELECT 1 FROM run_models") == [] and tiny.list_of(USERS[1])
    rate(tiny, NEWCOMER, 1)
    assert "no stored models" in tiny.refuses("refresh", code=70)
    tiny.run(*TRAIN)
    assert tiny.list_of(NEWCOMER)


def test_a_rating_that_arrives_just_before_the_read_brings_no_forgotten_user_back(
    trained, monkeypatch
):
    def read_after_a_rating(*given):
        trained.sql("INSERT INTO ratings VALUES (42, 999999, 5, NULL)")
        return read_run_data(*given)

    trained.run("forget", 42)
    monkeypatch.setattr("recsys.pipelines.train.read_run_data", read_after_a_rating)
    trained.train()
    assert trained.list_of(42) == trained.sql("SELECT 1 FROM user_vectors WHERE user_id = 42") == []
    assert trained.one("SELECT users FROM runs WHERE is_live") == 149
    assert trained.sql("SELECT 1 FROM item_stats WHERE item_id = 999999") == []
