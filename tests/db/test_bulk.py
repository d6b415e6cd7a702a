"""What goes into a database in bulk comes out the same."""

import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recsys import Settings
from recsys.db.postgres import page_ranges
from recsys.db.sqlite import key_ranges
from recsys.db.store import open_store
from tests.scratch_postgres import scratch_pgbouncer
from tests.sites import postgres_only, sample, sqlite_only

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
TIMES = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
ROWS = st.dictionaries(
    st.tuples(TEXT, st.integers(-(2**63), 2**63 - 1)),
    st.tuples(
        st.none() | st.floats(-100, 100, width=32, allow_subnormal=False),
        st.none()
        | TIMES.map(lambda time: time.replace(microsecond=time.microsecond // 1000 * 1000)),
    ),
    max_size=8,
)
ODD_TIME = r"(-?[0-9]{4}-[01][0-9]-[0-3][0-9][ T]?)?([0-2][0-9]:[0-5][0-9](Z|[+-][01][0-9]:00)?)?"
KINDS = [pa.string(), pa.int64(), pa.float32(), pa.timestamp("us", "UTC")]


def test_ratings_make_the_round_trip(site):
    site.run("migrate", "--set=user_id_type=text")

    @settings(max_examples=40)
    @given(ROWS)
    @example({("", 1): (None, None)})
    @example({("", 1): (None, None), ("", 2): (None, None), ("a", 1): (1.0, None)})
    @example({("a\nb", 1): (0.5, None), ("c", 2): (None, None)})
    def check(rows):
        table = store.tables.ratings
        records = [
            dict(zip(table.c.keys(), key + facts, strict=True)) for key, facts in rows.items()
        ]
        with store.writing() as tx:
            tx.sql.execute(table.delete())
            schema = pa.schema(zip(table.c.keys(), KINDS, strict=True))
            tx.insert(table, pa.Table.from_pylist(records, schema))
        with store.reading() as tx:
            found = tx.inputs.ratings().to_pylist()
        assert {tuple(row.values()) for row in found} == {
            key + facts for key, facts in rows.items()
        }

    with open_store(site.settings()) as store:
        check()


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(page_ranges, "PAGES_AT_ONCE", 7)
    monkeypatch.setattr(page_ranges, "PAGES_IN_A_QUERY", 3)
    monkeypatch.setattr(key_ranges, "ROWS_IN_A_QUERY", 500)


def read_all(tx):
    found = tx.inputs.ratings()
    return sorted(tuple(row.values())[:3] for row in found.to_pylist())


@pytest.mark.parametrize("id_type", ["bigint", "integer", "text"])
@pytest.mark.parametrize("reads_before_the_commit", [0, 3])
def test_a_table_read_in_ranges_is_whole_and_from_one_snapshot(
    site, id_type, reads_before_the_commit, small_ranges, monkeypatch
):
    site.load(sample()[0], None, f"--set=user_id_type={id_type}")
    expected, reads = sorted(site.sql("SELECT user_id, item_id, rating FROM ratings")), count()
    owner, name = (page_ranges.Columns, "read") if site.postgres else (key_ranges, "read")
    read = getattr(owner, name)

    def read_after_a_commit(*arguments):
        if next(reads) == reads_before_the_commit:
            site.sql("UPDATE ratings SET rating = 1")
        return read(*arguments)

    monkeypatch.setattr(owner, name, read_after_a_commit)
    with open_store(site.settings()) as store, store.reading() as tx:
        assert read_all(tx) == expected
    assert site.one("SELECT max(rating) FROM ratings") == 1


@sqlite_only
def test_a_commit_while_the_readers_gather_leaves_the_read_to_one(site, small_ranges):
    site.load(sample()[0])
    expected = sorted(site.sql("SELECT user_id, item_id, rating FROM ratings"))
    with open_store(site.settings()) as store, store.reading() as tx:
        change = "UPDATE ratings SET rating = 1"
        sa.event.listen(tx.sql, "after_execute", lambda *_: site.sql(change), once=True)
        assert read_all(tx) == expected


def test_megabytes_of_text_ids_come_back(site):
    ids = [f"{n:0200}x" for n in range(12_000)]
    site.load(pd.DataFrame({"user_id": "a", "item_id": ids}))
    with open_store(site.settings()) as store, store.reading() as tx:
        assert read_all(tx) == [("a", item, None) for item in ids]


@pytest.mark.parametrize("odd", [-1, 2**31 - 1, 2**31, 2**32 + 5, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("values", ["?, 7", "7, ?"])
def test_one_id_of_any_size_among_small_ones_comes_back(site, odd, values, small_ranges):
    site.load(sample()[0])
    site.sql(f"INSERT INTO ratings VALUES ({values}, 2.25, NULL)", odd)
    with open_store(site.settings()) as store, store.reading() as tx:
        found = read_all(tx)
    assert found == sorted(site.sql("SELECT user_id, item_id, rating FROM ratings"))


@sqlite_only
@pytest.mark.parametrize(
    "spelling",
    ["2024-03-01T10:30:00Z", "2024-03-01 10:30", "2024-03-01T12:30:00+02:00", "2460370.9375",
     "2024-02-30 10:30:00", "2024-03-01 10:30:00.000000001", "2024-03-01 10:30:00 z"],
)  # fmt: skip
def test_a_time_is_read_as_sqlite_reads_it(site, spelling):
    site.run("migrate")
    site.sql("INSERT INTO ratings VALUES (1, 1, NULL, ?), (1, 2, 9e999, NULL)", spelling)
    with open_store(site.settings()) as store, store.reading() as tx:
        found = tx.inputs.histories([1]).ratings
    assert found["rated_at"].to_pylist() == [datetime(2024, 3, 1, 10, 30, tzinfo=UTC), None]


@postgres_only
def test_more_readers_than_a_pool_has_connections_take_turns(
    site, server, small_ranges, monkeypatch
):
    monkeypatch.setattr("recsys.compute.blocks.cpu_count", lambda: 8)
    monkeypatch.setattr(page_ranges, "PAGES_AT_ONCE", 2)
    site.load(sample()[0])
    with scratch_pgbouncer(server) as port:
        pooled = Settings(db=site.url.replace(f":{server.port}/", f":{port}/"))
        with open_store(pooled) as store, store.reading() as tx:
            found = read_all(tx)
    assert found == sorted(site.sql("SELECT user_id, item_id, rating FROM ratings"))


@sqlite_only
def test_whatever_time_the_table_takes_can_be_read(site):
    site.run("migrate")

    @settings(max_examples=150)
    @given(st.from_regex(ODD_TIME, fullmatch=True) | st.integers(-9, 6_000_000) | st.floats(0, 6e6))
    @example(0)
    @example("9999-12-31 23:59:59.9999")
    @example("9999-12-31 24:00")
    def check(time):
        with suppress(sqlite3.IntegrityError):
            site.sql("INSERT OR REPLACE INTO ratings VALUES (1, 1, 5, ?)", time)
            with store.reading() as tx:
                assert read_all(tx) == [(1, 1, 5)]

    with open_store(site.settings()) as store:
        check()
