"""The ways in which people reach and share their databases."""

import sqlite3
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.faults.test_neighbour import every_job
from tests.scratch_postgres import free_port, programs
from tests.sites import Site, postgres_only, recsys, sqlite_only


@postgres_only
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://postgres:a%2Cb@127.0.0.1:{dead},127.0.0.1:{port}/{name}",
        "postgres://postgres@127.0.0.1:{port},127.0.0.1:{dead}/{name}?target_session_attrs=primary",
        "postgresql://postgres@{folder}:{port}/{name}",
        "postgresql://{folder}%2Fnone:{port},{folder}:{port}/{name}?user=postgres",
        "postgresql://postgres@/{name}?host={folder}&port={port}",
        "postgresql://postgres@/{name}?host={folder}%2Fnone,127.0.0.1&port={port}",
    ],
)
def test_a_url_that_psql_takes_is_taken(site, server, form):
    name, folder = site.url.rpartition("/")[2], quote(str(server.home), safe="")
    url = form.format(dead=free_port(), port=server.port, name=name, folder=folder)
    subprocess.run(
        [programs() / "psql", url, "-Xqc", "CREATE TABLE seen (user_id int)"], check=True
    )
    assert "a,b" not in Site(url, site.folder).run("migrate").output
    assert site.sql("SELECT * FROM recommendations") == []
    recsys("init", "--db", url)
    assert "a%2Cb" not in Path("recsys.toml").read_text()
    assert "no published run" in recsys("refresh", code=4).stderr


@pytest.mark.parametrize("place", ["me:hunter2,x/none", "me:hunter2%zz", "me@a,[hunter2/none"])
def test_a_list_of_hosts_that_cannot_be_read_is_not_shown(place):
    assert "hunter2" not in recsys("status", "--db", f"postgresql://{place}", code=78).output


@postgres_only
def test_every_job_works_under_a_publication_of_all_tables(site):
    site.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    every_job(site, site)
    lacking = """
        SELECT relname FROM pg_class
        WHERE relnamespace = 'recsys'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
          AND pg_get_replica_identity_index(oid) IS NULL
    """
    assert site.column(lacking) == []


@sqlite_only
def test_a_sqlite_that_is_too_old_is_named(site, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 32, 3))
    assert "3.33 or later" in site.refuses("migrate", code=78)
