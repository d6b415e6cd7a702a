"""Times a first mirror, later ones after 0.1% of the source changed, and `refresh`, on Postgres.

python -m benchmarks.mirroring --shape 20m --refresh

A third each of the changes are updates, deletions and inserts. Each mirror starts after a
vacuum and a checkpoint, as a nightly one would, on a server with the default settings.
"""

import argparse
import tempfile
from pathlib import Path

import psycopg

from benchmarks.loading import save
from benchmarks.timing import apart, timed
from tests.scratch_postgres import scratch_postgres

SOURCE = '[[source.ratings]]\ntable = "app.reviews"\n'
CATALOGUE = """
[source.items]
table = "app.products"
[source.blocked]
table = "app.products"
where = "NOT in_stock"
"""
PRODUCTS = """
    CREATE TABLE app.products AS
    SELECT id::bigint, 'Product ' || md5(id::text) AS name, 'Shelf ' || id % 200 AS category,
           id % 100 > 0 AS in_stock
    FROM generate_series(0, 99999) AS id;
    GRANT SELECT ON app.products TO job;
    ANALYZE app.products
"""
DAY = [
    ("no change", "SELECT"),
    ("a product sold out", "UPDATE app.products SET in_stock = false WHERE id = 99901"),
    ("a product renamed", "UPDATE app.products SET name = 'Other' WHERE id = 1"),
    ("no change", "SELECT"),
]
# A round changes the rows for which this number, modulo 3000, is below 3.
SCATTERED = "(hashint8(customer * 1000003 + product + {round}) & 2147483647)"
BY_USER = "(hashint8(customer + 1000000 * {round}) & 2147483647)"
ROUNDS = [
    ("scattered", SCATTERED, "job"),
    ("scattered, pages compressed", SCATTERED, "postgres"),
    ("of a few users", BY_USER, "job"),
]
CHANGES = """
    CREATE TEMPORARY TABLE chosen AS
    SELECT ctid AS place, *, {n} % 3000 AS fate FROM app.reviews WHERE {n} % 3000 < 3;
    UPDATE app.reviews SET stars = 5.5 - stars
    WHERE ctid = ANY (ARRAY(SELECT place FROM chosen WHERE fate = 0));
    DELETE FROM app.reviews WHERE ctid = ANY (ARRAY(SELECT place FROM chosen WHERE fate = 1));
    INSERT INTO app.reviews
    SELECT customer, product + 1000000, stars, created FROM chosen WHERE fate = 2
"""
NEW_ROWS = """
    INSERT INTO {} SELECT n * 13 + {}, 2000000 + n % 50, 5, now() FROM generate_series(1, 1000) AS n
"""


def fill(admin, ratings):
    admin.execute(
        "CREATE SCHEMA app; CREATE ROLE job LOGIN; CREATE SCHEMA recsys AUTHORIZATION job;"
        "CREATE UNLOGGED TABLE app.reviews"
        " (customer bigint, product bigint, stars real, created timestamptz);"
        "GRANT USAGE ON SCHEMA app TO job; GRANT SELECT ON app.reviews TO job"
    )
    statement = "COPY app.reviews FROM STDIN (FORMAT csv)"
    with admin.cursor().copy(statement) as copy, ratings.open("rb") as file:
        while piece := file.read(1 << 20):
            copy.write(piece)


def in_order_of_time(clean):
    """As an application's table is: the rows of one user lie far apart."""
    import pyarrow as pa
    import pyarrow.csv

    path = clean.with_suffix(".by_time")
    if not path.exists():
        rows = pyarrow.csv.read_csv(clean).sort_by("timestamp")
        rows = rows.set_column(3, "time", rows[3].cast(pa.timestamp("s", "UTC")))
        pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(include_header=False))
    return path


def logged(admin, *command):
    """The seconds, peak gigabytes and megabytes of write-ahead log."""
    admin.execute("CHECKPOINT")
    (start,) = admin.execute("SELECT pg_current_wal_insert_lsn()::text").fetchone()
    seconds, peak = timed(*command)
    since = admin.execute("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start])
    return seconds, peak, float(since.fetchone()[0]) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="2m")
    parser.add_argument("--folder", type=Path, help="keeps the files between runs")
    parser.add_argument("--refresh", action="store_true", help="also train, and time refresh")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, scratch_postgres() as server:
        clean = apart(save, given.shape, given.folder or Path(scratch), "csv")
        (config := Path(scratch, "recsys.toml")).write_text(SOURCE)
        admin = psycopg.connect(server.url(), autocommit=True)
        fill(admin, apart(in_order_of_time, clean))
        admin.execute("CREATE INDEX ON app.reviews (created)")
        admin.execute("VACUUM ANALYZE app.reviews")

        def mirror(name, role, first=None):
            cost = logged(admin, "load", "--config", config, "--db", server.url(user=role))
            shares = f" ({cost[0] / first[0]:.0%}, {cost[2] / first[2]:.1%})" if first else ""
            print(
                "{}: {:.1f} s, {:.2f} GB, {:.0f} MB of log".format(name, *cost) + shares, flush=True
            )
            return cost

        first = mirror("first mirror", "job")
        for number, (name, chosen, role) in enumerate(ROUNDS):
            admin.execute(CHANGES.format(n=chosen.format(round=number)))
            (changed,) = admin.execute("SELECT count(*) FROM chosen").fetchone()
            admin.execute("DROP TABLE chosen")
            admin.execute("VACUUM ANALYZE recsys.ratings")  # or autovacuum's log would be counted
            mirror(f"{changed:,} changes, {name}", role, first)

        if given.refresh:
            job = "--db", server.url(user="job")
            timed("train", "--models=lfm", "--force", *job)
            ways = [("recsys.ratings", ()), ("app.reviews", ("--config", config))]
            for number, (table, flags) in enumerate(2 * ways):
                admin.execute(NEW_ROWS.format(table, number))
                print(
                    f"refresh, 1,000 new rows in {table}: {timed('refresh', *flags, *job)[0]:.1f} s"
                )
            admin.execute(PRODUCTS)
            config.write_text(SOURCE + CATALOGUE)
            mirror("100,000 items", "job")
            timed("refresh", "--config", config, *job)
            for name, change in DAY:
                admin.execute(change)
                print(f"refresh, {name}: {timed('refresh', '--config', config, *job)[0]:.2f} s")
        admin.close()


if __name__ == "__main__":
    main()
