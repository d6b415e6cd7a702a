import os
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from recsys.db.migrating import REVISION
from recsys.db.store import open_store
from recsys.db.tables import ABOUT_USERS, OURS, USER_RESULTS, VERSION_TABLE
from tests.faults.tiny import table_names
from tests.sites import RECSYS, postgres_only, sample, sqlite_only

ROOT = Path(__file__).parents[2]
INTERFACE = {
    "ratings": "user_id item_id rating rated_at",
    "items": "item_id title year",
    "item_categories": "item_id category",
    "blocked_items": "item_id reason",
    "hidden_items": "user_id item_id until",
    "likes": "user_id item_id rating rated_at",
    "recommendations": "user_id rank item_id score reason because_item_id",
    "model_recommendations": "model user_id rank item_id score",
    "popular_items": "rank item_id score",
    "popular_by_category": "category rank item_id score",
    "user_vectors": "model user_id vector",
    "item_vectors": "model item_id vector",
    "similar_items": "item_id rank similar_item_id score reason",
    "similar_users": "user_id rank similar_user_id score",
    "topics": "topic_id label size",
    "item_topics": "item_id topic_id",
    "item_stats": "item_id ratings likes average times_recommended",
    "run_metrics": "run_id model split metric k value error users",
}
SINCE_THE_FIRST_RELEASE = {
    "items": "item_id title year description brand price group_id added_at",
    "events": "user_id item_id kind happened_at session_id quantity value event_id source",
    "buy_again": "user_id rank item_id score",
    "bought_together": "item_id rank other_item_id score",
    "item_groups": "item_id group_key max_per_group",
    "cart_links": "item_id other_item_id score",
    "experiment_users": "experiment user_id variant",
    "experiment_results": "experiment variant metric users mean lift lift_low lift_high verdict",
    "cart_weights": "steps_back weight",
}


@pytest.mark.parametrize("ids", [("bigint", "text"), ("uuid", "integer")])
def test_the_code_knows_every_table_and_type_that_the_migrations_build(site, ids):
    site.run("migrate", f"--set=user_id_type={ids[0]}", f"--set=item_id_type={ids[1]}")
    assert sorted({*table_names(site)} - {"marked_pairs"}) == OURS  # only triggers write that
    with open_store(site.settings()) as store:
        columns = [column for table in store.tables.named(OURS) for column in table.c]
    unknown = [column.name for column in columns if isinstance(column.type, sa.types.NullType)]
    assert unknown == ["version_num"]
    naming_users = {column.table.name for column in columns if column.name == "user_id"}
    assert naming_users == {*ABOUT_USERS, *USER_RESULTS, "change_queue", "forgotten_users"}


def test_the_applications_own_tables_and_columns_are_left_alone(trained):
    for table in ("orders", "run_of_theirs"):
        trained.sql(f"CREATE TABLE {table} AS SELECT 42 AS user_id, 99 AS run_id")
    trained.sql("ALTER TABLE items ADD user_id integer DEFAULT 42")
    trained.sql('ALTER TABLE ratings ADD "Seen On" date')
    items = trained.one("SELECT count(*) FROM items")
    trained.load(sample()[0].head(500).assign(rating=1))
    assert trained.json("forget", 42)["ratings"] > 0
    trained.run("refresh")
    trained.train("--models=lfm", "--force")
    assert (
        trained.sql("SELECT * FROM orders UNION ALL SELECT * FROM run_of_theirs") == [(42, 99)] * 2
    )
    assert trained.one("SELECT count(*) FROM items") == items


def test_the_code_expects_the_newest_revision():
    assert ScriptDirectory(ROOT / "migrations").get_current_head() == REVISION


def test_every_table_and_view_has_its_promised_columns_before_any_run(site):
    site.run("migrate")
    connection = site.connect()
    for name, columns in (INTERFACE | SINCE_THE_FIRST_RELEASE).items():
        cursor = connection.execute(f"SELECT * FROM {name}")
        assert [column[0] for column in cursor.description] == columns.split()
        assert cursor.fetchall() == []
    connection.close()


def test_alembic_from_a_checkout_does_what_migrate_does(site):
    command = [RECSYS.with_name("alembic"), "upgrade", "head"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"RECSYS_DB": site.url}, check=True)
    assert site.json("migrate")["before"] == REVISION


@pytest.mark.parametrize("version, advice", [("0000", "recsys migrate"), ("9999", "newer recsys")])
def test_a_schema_at_another_version_stops_every_job(trained, version, advice):
    trained.sql(f"UPDATE {VERSION_TABLE} SET version_num = ?", version)
    file = trained.file("more.csv", "userId,movieId\n1,1\n")
    for job in (["train"], ["refresh"], ["show", 1], ["status"], ["load", "--ratings", file]):
        assert advice in trained.refuses(*job, code=5)
    assert trained.one("SELECT count(*) FROM runs") == 1


def test_a_database_without_the_schema_says_how_to_make_it(site):
    assert "recsys load" in site.refuses("train", code=5)
    assert not (site.folder / "recsys.db").exists()


@postgres_only
def test_the_schema_can_have_another_name_beside_the_applications_alembic(site):
    site.sql("CREATE TABLE public.alembic_version AS SELECT 'theirs' AS version_num")
    site.load(*sample(), "--set=db_schema=Lists")
    site.train("--models=lfm", "--set=db_schema=Lists")
    assert site.one('SELECT count(*) FROM "Lists".recommend(1, 7)') == 7
    assert site.one("SELECT version_num FROM public.alembic_version") == "theirs"


@sqlite_only
def test_a_table_of_the_same_name_is_left_alone(site):
    site.sql("CREATE TABLE ratings AS SELECT 1 AS theirs")
    assert "ratings already exists" in site.refuses("migrate", code=5)
    assert site.column("SELECT name FROM sqlite_master") == ["ratings"]
