"""The SQL of docs/vectors.md, as written. Run by `sh tests/dashboard/check.sh pgvector`."""

import subprocess

import numpy as np
import pytest

from tests.dashboard.nights import sql_blocks
from tests.scratch_postgres import programs
from tests.sites import Site, postgres_only, sample

pytestmark = postgres_only
EXTENSION, EXACT, INDEX, FUNCTION, CALL = sql_blocks("vectors.md")
ROLE, SCHEMA, *GRANTS = sql_blocks("operations.md")[0].splitlines(keepends=True)
LFM = ("--models=lfm", "--force")


def psql(site, script):
    command = [programs() / "psql", site.url, "-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", "-"]
    done = subprocess.run(command, input=script, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def as_role(site, role):
    return Site(site.url.replace("postgres@", f"{role}@"), site.folder)


def prepared(site):
    """By a superuser, as the docs say. Returns the site as the job's role sees it."""
    psql(site, f"REVOKE ALL ON SCHEMA public FROM PUBLIC; {SCHEMA} {EXTENSION}")
    return as_role(site, "recsys")


@pytest.fixture(scope="session")
def roles(server):
    server.administer(f"{ROLE} CREATE ROLE app LOGIN")


@pytest.fixture
def owned(site, roles):
    """A trained site, with the roles of docs/operations.md."""
    owned = prepared(site)
    owned.load(*sample(4000))
    owned.train(*LFM)
    psql(owned, "".join(GRANTS))
    return owned


def by_numpy(site):
    """Every candidate's score for item 42, and the best 1,000 of them."""
    item = site.one("SELECT vector FROM item_vectors WHERE model = 'lfm' AND item_id = 42")
    raters = set(site.column("SELECT user_id FROM ratings WHERE item_id = 42"))
    vectors = site.sql("SELECT user_id, vector FROM user_vectors WHERE model = 'lfm'")
    scores = {user: np.dot(vector, item) for user, vector in vectors if user not in raters}
    return scores, set(sorted(scores, key=scores.get)[-1000:])


def assert_finds_fans(site, query, recall=0.995):
    found, (scores, best) = dict(site.sql(query)), by_numpy(site)
    assert len(found) == 1000 and list(found.values()) == sorted(found.values(), reverse=True)
    assert found == pytest.approx({user: scores[user] for user in found}, abs=1e-5)
    assert len(best & found.keys()) >= 1000 * recall


def assert_index_serves(site, name):
    assert psql(site, INDEX) == ""
    indexes = "SELECT indexname FROM pg_indexes WHERE starts_with(indexname, 'lfm_')"
    assert site.column(indexes) == [name]
    with site.connect() as connection, connection.transaction():
        connection.execute("SET LOCAL enable_sort = off")  # so few users are quicker to sort
        found = {user for user, _ in connection.execute(CALL)}
        scans = connection.execute("SELECT pg_stat_get_xact_numscans(%s::regclass)", [name])
        assert scans.fetchone() == (1,)
    scores, best = by_numpy(site)
    assert len(found) == 1000 and found <= scores.keys()
    assert len(found & best) >= 995
    return found


def test_the_exact_search_agrees_with_numpy_in_every_run(owned):
    assert_finds_fans(owned, EXACT)
    owned.train(*LFM, "--set=lfm.factors=16")
    assert_finds_fans(owned, EXACT)


def test_the_indexed_search_follows_train_refresh_forget_and_rollback(owned):
    # With every cluster read, the index must be exact. The benchmark measures its usual recall.
    psql(owned, FUNCTION.replace("'50'", "'100'"))
    assert_finds_fans(owned, CALL)
    assert_index_serves(owned, "lfm_users_1")
    assert owned.sql("SELECT * FROM likely_fans(-1, 10)") == []

    owned.train(*LFM, "--set=lfm.factors=16")
    assert_finds_fans(owned, CALL)
    fan, *_ = assert_index_serves(owned, "lfm_users_2")

    best = owned.one("SELECT user_id FROM likely_fans(42, 1)")
    copy = "INSERT INTO ratings SELECT 99999, item_id, rating FROM ratings WHERE user_id = ?"
    owned.sql(copy, best)
    owned.run("refresh")
    owned.run("forget", fan)
    found = assert_index_serves(owned, "lfm_users_2")
    assert 99999 in found and fan not in found

    owned.run("rollback")
    assert_finds_fans(owned, CALL)
    assert_index_serves(owned, "lfm_users_1")
    for _ in range(3):  # until the indexed run is deleted
        owned.train(*LFM)
    assert_index_serves(owned, "lfm_users_5")


def test_the_application_may_call_it_and_a_backup_restores_it(site, owned, server):
    psql(owned, FUNCTION)
    psql(owned, INDEX)
    best = owned.one("SELECT user_id FROM likely_fans(42, 1)")
    owned.sql("INSERT INTO hidden_items VALUES (?, 42)", best)
    fans = dict(as_role(site, "app").sql(CALL))
    assert len(fans) == 1000 and best not in fans | dict(owned.sql(EXACT))

    dump = site.folder / "recsys.dump"
    dumping = ["--schema=recsys", "--format=custom", f"--file={dump}", owned.url]
    subprocess.run([programs() / "pg_dump", *dumping], check=True)
    with server.database() as url:
        copy = Site(url, site.folder)
        restored = prepared(copy)
        restoring = ["--schema=recsys", "--no-owner", f"--dbname={restored.url}", dump]
        subprocess.run([programs() / "pg_restore", *restoring], check=True)
        restored.sql("GRANT USAGE ON SCHEMA recsys TO app")
        assert len(as_role(copy, "app").sql(CALL)) == 1000
        restored.train(*LFM)
        assert psql(restored, INDEX) == ""
