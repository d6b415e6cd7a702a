"""Times `recsys load` of one set of ratings, saved in several ways, into new databases.

The way `events` is a log of as many rows, in the order of time, with kinds, visits and guests.

python -m benchmarks.loading --shape 20m
"""

import argparse
import gzip
import shutil
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from benchmarks.timing import apart, timed
from tests.scratch_postgres import scratch_postgres

WAYS = ("csv", "colons", "gzip", "jsonl", "parquet", "shuffled", "text", "uuid", "events")


def save(shape, folder, way):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    from benchmarks.synthetic import write_ratings

    clean, path = folder / "ratings.csv", folder / f"ratings.{way}"
    if not clean.exists():
        write_ratings(shape, folder)
    if path.exists():
        return path
    if way == "gzip":
        with clean.open("rb") as plain, gzip.open(path, "wb", 1) as packed:
            shutil.copyfileobj(plain, packed)
    elif way == "colons":
        path.write_bytes(clean.read_bytes().partition(b"\n")[2].replace(b",", b"::"))
    elif way == "jsonl":
        with path.open("w") as lines:
            for rows in pyarrow.csv.open_csv(clean):
                lines.write(rows.to_pandas().to_json(orient="records", lines=True))
    elif way == "parquet":
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(clean), path)
    elif way == "events":
        rows = as_events(pyarrow.csv.read_csv(clean))
        pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        rows = pyarrow.csv.read_csv(clean)
        rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
        spell = {"text": "id-{}".format, "uuid": lambda n: str(uuid.uuid5(uuid.NAMESPACE_OID, n))}
        for at in (0, 1) if way in spell else ():
            ids = [spell[way](str(n)) for n in range(rows[at].to_numpy().max() + 1)]
            rows = rows.set_column(at, rows.column_names[at], pa.array(ids).take(rows[at]))
        pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def as_events(ratings):
    """A visit is up to eight rows of one user, and a tenth of the visits are guests'."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    users, items, stars, times = (column.to_numpy() for column in ratings.columns)
    visits = np.cumsum((np.diff(users, prepend=-1) != 0) | (np.arange(len(users)) % 8 == 0))
    started = times[np.searchsorted(visits, visits)]
    columns = {
        "user_id": pa.array(users, mask=visits % 10 == 0),
        "item_id": items,
        "kind": pa.array(["view", "cart", "purchase"]).take(np.digitize(stars, [4.5, 5])),
        "happened_at": started + np.arange(len(users)) % 8,
        "session_id": pc.binary_join_element_wise("visit-", pa.array(visits).cast("string"), ""),
    }
    return pa.table(columns).sort_by("happened_at")


def bare_copy(url, path):
    """Seconds for the least that a loader must do: COPY into a plain table, and its key."""
    start = time.perf_counter()
    with psycopg.connect(url) as connection, path.open("rb") as file:
        connection.execute("CREATE TABLE plain (a bigint, b bigint, rating real, at bigint)")
        with connection.cursor().copy("COPY plain FROM STDIN (FORMAT csv, HEADER)") as copy:
            shutil.copyfileobj(file, copy, 1 << 20)
        connection.execute("ALTER TABLE plain ADD PRIMARY KEY (a, b)")
    return time.perf_counter() - start


def reading(path):
    """Seconds from the file to checked rows in memory."""
    from recsys.data.reading import read_events, read_ratings
    from recsys.settings.files import FileSettings

    start = time.perf_counter()
    read = read_events if path.suffix == ".events" else read_ratings
    read(path, FileSettings(), coded=True)
    return time.perf_counter() - start


@contextmanager
def sqlite_database():
    with tempfile.TemporaryDirectory() as folder:
        yield f"sqlite:///{folder}/recsys.db"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="2m")
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    parser.add_argument("--databases", nargs="*", default=["postgres", "sqlite"])
    parser.add_argument("--folder", type=Path, help="keeps the files between runs")
    parser.add_argument("--reading", action="store_true", help="also time the reading alone")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = given.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = {way: apart(save, given.shape, folder, way) for way in given.ways}
        for way, path in files.items() if given.reading else ():
            best = min(apart(reading, path) for _ in range(2))  # The first may wait for memory.
            print(f"reading  {way:9}{best:6.1f} s", flush=True)
        for kind in given.databases:
            new = sqlite_database
            if kind == "postgres":
                new = stack.enter_context(scratch_postgres()).database
                if "csv" in files:
                    with new() as url:
                        print(f"{kind:9}bare COPY{bare_copy(url, files['csv']):6.1f} s", flush=True)
            for way, path in files.items():
                flag = "--events" if way == "events" else "--ratings"
                with new() as url:
                    seconds, peak = timed("load", flag, path, "--db", url)
                print(f"{kind:9}{way:9}{seconds:6.1f} s{peak:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()
