"""What the first release stored, and the programs that its manual showed, go on working."""

import lzma
import subprocess
import threading
from contextlib import closing

import pytest

from tests.db.test_schema import INTERFACE
from tests.faults.test_neighbour import as_new_role
from tests.faults.tiny import NEWCOMER, TOP_N, USERS, live_run, rate, tables_naming
from tests.scratch_postgres import programs
from tests.sites import postgres_only
from tests.test_docs import blocks
from tests.upgrade.make_databases import BLOCKED, FORGOTTEN, READER, RELEASED, SETTINGS, WAITING

DASHBOARDS = (
    "runs stages quality quality_by_activity outcomes lists popularity categories reasons"
    " top_items topics users user_likes user_list"
)
DOCUMENTED = [
    *INTERFACE,
    "runs",
    "forgotten_users",
    *(f"dashboard_{n}" for n in DASHBOARDS.split()),
]


@pytest.fixture(scope="session")
def reader(server):
    server.administer(f"CREATE ROLE {READER}")


@pytest.fixture
def released(request, site):
    """As the release left it."""
    site.file("recsys.toml", SETTINGS)
    if site.postgres:
        request.getfixturevalue("reader")
        script = lzma.decompress((RELEASED / "postgres.sql.xz").read_bytes())
        psql = [programs() / "psql", site.url, "-Xq1", "-v", "ON_ERROR_STOP=1", "-f", "-"]
        subprocess.run(psql, input=script, check=True, stdout=subprocess.DEVNULL)
    else:
        stored = lzma.decompress((RELEASED / "sqlite.db.xz").read_bytes())
        (site.folder / "recsys.db").write_bytes(stored)
    return site


def columns_of(site, name):
    with closing(site.connect()) as connection:
        return [column[0] for column in connection.execute(f"SELECT * FROM {name}").description]


def test_after_migrate_every_documented_table_and_view_reads_the_same(released):
    """A later release may add columns."""
    names = [*DOCUMENTED, "home", "reviews"]
    if released.postgres:
        names += [
            f"recommend({USERS[1]}, 30)",
            f"recommend({USERS[1]}, 9, 'Comedy')",
            "recommend(0, 5)",
        ]
    columns = {name: columns_of(released, name) for name in names}

    def contents(name):
        steady = ", ".join(column for column in columns[name] if column != "age_hours")
        return sorted(released.sql(f"SELECT {steady} FROM {name}"), key=repr)

    before = {name: contents(name) for name in names}
    assert "recsys migrate" in released.refuses("refresh", code=5)
    assert released.json("migrate")["before"] == "0001"
    for name in names:
        assert columns_of(released, name)[: len(columns[name])] == columns[name]
        assert contents(name) == before[name] != [], name
    if released.postgres:
        with closing(released.connect()) as connection:
            connection.execute(f"SET ROLE {READER}")
            for name in ("recommendations", "similar_items", "recommend(0, 5)"):
                assert connection.execute(f"SELECT * FROM {name}").fetchall()


@pytest.mark.parametrize(("top", "provisional"), [(1, True), (5, False)])
def test_migrate_frees_a_scale_that_stars_have_outgrown(released, top, provisional):
    released.sql(f"UPDATE recsys_state SET scale = {top}, scale_is_set = false")
    released.run("migrate")
    assert released.one("SELECT scale_is_provisional FROM recsys_state") == provisional
    assert released.json("load")["scale"]["top"] == 5


def test_a_price_of_the_applications_own_stops_migrate_and_is_kept(released):
    released.sql("ALTER TABLE items ADD price numeric DEFAULT 7")
    assert "adds: price. Rename" in released.refuses("migrate", code=5)
    released.sql("ALTER TABLE items RENAME price TO our_price")
    released.run("migrate")
    assert set(released.sql("SELECT our_price, price FROM items")) == {(7, None)}


def test_after_migrate_every_job_works(released):
    site, buyer = released, NEWCOMER + 1
    site.run("migrate")

    def is_current(user):
        stale = "SELECT 1 FROM model_recommendations JOIN ratings USING (user_id, item_id)"
        return len(site.list_of(user)) == TOP_N and not site.sql(f"{stale} WHERE user_id = ?", user)

    assert not is_current(WAITING)
    site.sql("INSERT INTO reviews SELECT ?, 1, 5, max(written) + 1 FROM reviews", buyer)
    assert site.json("refresh")["run_id"] == 2
    assert all(map(is_current, [WAITING, buyer, NEWCOMER]))

    site.run("rollback")
    assert site.json("refresh")["run_id"] == 1
    assert all(map(is_current, [WAITING, buyer, NEWCOMER]))

    assert "run_models" in tables_naming(site, USERS[7])
    assert "deleted" not in site.run("forget", USERS[7]).stderr
    assert tables_naming(site, USERS[7]) == {"forgotten_users", *["reviews"] * (not site.postgres)}
    rate(site, buyer, site.list_of(buyer)[0])
    site.run("refresh")
    assert is_current(buyer)

    site.sql("DELETE FROM reviews WHERE customer = ?", USERS[8])  # which the release had mirrored
    site.run("train", "--force")
    assert live_run(site) == 3
    listed = set(site.column("SELECT user_id FROM recommendations"))
    assert listed == {*USERS, NEWCOMER, buyer} - {FORGOTTEN, USERS[7], USERS[8]}
    assert BLOCKED not in site.column("SELECT item_id FROM recommendations")


@postgres_only
def test_a_role_that_could_run_status_still_can_and_a_reader_gains_nothing(released):
    grants = (
        "GRANT USAGE ON SCHEMA recsys TO {}",
        "GRANT SELECT ON ALL TABLES IN SCHEMA recsys TO {}",
    )
    monitor = as_new_role(released, *grants)
    released.run("migrate")
    assert monitor.json("status")["users_waiting"] >= 1
    assert monitor.sql("SELECT last_value FROM events_event_id_seq")  # as pg_dump does
    readable = "SELECT table_name FROM information_schema.table_privileges WHERE grantee = ?"
    assert sorted(released.column(readable, READER)) == ["recommendations", "similar_items"]


@postgres_only
def test_an_analyst_of_the_release_can_still_write_the_report(released):
    views = ", ".join(f"recsys.dashboard_{name}" for name in DASHBOARDS.split())
    analyst = as_new_role(
        released,
        "GRANT USAGE ON SCHEMA recsys TO {}",
        f"GRANT SELECT ON recsys.recsys_version, recsys.recsys_state, {views} TO {{}}",
    )
    released.run("migrate")
    analyst.run("report")
    assert "Is it healthy?" in (released.folder / "recsys-report.html").read_text("utf-8")


@postgres_only
def test_a_reader_is_never_refused_while_it_migrates(released):
    done, failures = threading.Event(), []

    def read():
        with closing(released.connect()) as connection:
            while not done.wait(0.01):
                try:
                    with connection.transaction():
                        for view in ("similar_items", "popular_items", "recommendations"):
                            assert connection.execute(f"SELECT * FROM {view} LIMIT 1").fetchall()
                except Exception as error:
                    failures.append(error)

    reading = threading.Thread(target=read)
    reading.start()
    try:
        released.run("migrate")
    finally:
        done.set()
        reading.join()
    assert failures == []


def test_the_queries_of_the_released_manual_run_unchanged(trained):
    trained.sql("CREATE TABLE subscribers AS SELECT DISTINCT user_id AS id FROM ratings")
    for query in blocks(RELEASED / "sql.md", "sql"):
        if trained.postgres or "Postgres only" not in query:
            assert len(trained.sql(query)) >= 5, query


def test_the_python_of_the_released_manual_runs_unchanged():
    names = {"__name__": __name__}
    for block in blocks(RELEASED / "python.md", "python"):
        exec(block, names)
    assert names["run"].is_live and len(names["model"].recommend([42], n=10)) == 10
