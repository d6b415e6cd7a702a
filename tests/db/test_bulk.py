"""What goes into a database in bulk comes out the same."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.db import postgres_bulk, sqlite_bulk
from recsys.db.store import open_store
from tests.sites import sample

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
KINDS = [pa.string(), pa.int64(), pa.float32(), pa.timestamp("us", "UTC")]


def test_ratings_make_the_round_trip(site):
    site.run("migrate", "--set=user_id_type=text")

    @settings(max_examples=40)
    @given(ROWS)
    def check(rows):
        table = store.tables.ratings
        records = [
            dict(zip(table.c.keys(), key + facts, strict=True)) for key, facts in rows.items()
        ]
        with store.db.writing() as connection:
            connection.execute(table.delete())
            schema = pa.schema(zip(table.c.keys(), KINDS, strict=True))
            store.insert(connection, table, pa.Table.from_pylist(records, schema))
            found = store.db.bulk.read_ratings(connection, table, None).to_pylist()
        assert {tuple(row.values()) for row in found} == {
            key + facts for key, facts in rows.items()
        }

    with open_store(site.settings()) as store:
        check()


@pytest.mark.parametrize("id_type", ["bigint", "text"])
def test_a_table_read_in_ranges_is_whole_and_from_one_snapshot(site, id_type, monkeypatch):
    monkeypatch.setattr(postgres_bulk, "PAGES_AT_ONCE", 7)
    monkeypatch.setattr(postgres_bulk, "PAGES_IN_A_QUERY", 3)
    monkeypatch.setattr(sqlite_bulk, "ROWS_IN_A_QUERY", 500)
    site.load(sample()[0], None, f"--set=user_id_type={id_type}")
    expected = sorted(site.sql("SELECT user_id, item_id, rating FROM ratings"))
    with open_store(site.settings()) as store, store.db.reading() as connection:
        store.state(connection)
        site.sql("UPDATE ratings SET rating = 1")
        found = store.db.bulk.read_ratings(connection, store.tables.ratings, None)
    assert sorted(tuple(row.values())[:3] for row in found.to_pylist()) == expected
