"""Times every command, library call and documented query.

python -m benchmarks.commands [--shapes 100k 2m 20m] [--ids integer text uuid] [--databases ...]
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path

from benchmarks import shop
from benchmarks.timing import apart, timed
from tests.scratch_postgres import scratch_postgres

SPELLINGS = {
    "integer": lambda n: n,
    "text": lambda n: f"id-{n:07}",
    "uuid": lambda n: str(uuid.UUID(int=n * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)),
}
ON = "r.user_id = s.id AND r.rank <= 10"
JOINS = {
    "JOIN, 100 users": f"subscribers s JOIN recommendations r ON {ON}"
    " JOIN products p ON p.id = r.item_id",
    "LEFT JOIN, 100 users": f"subscribers s LEFT JOIN recommendations r ON {ON}"
    " LEFT JOIN products p ON p.id = r.item_id",
    "IN, 100 users": "recommendations r JOIN products p ON p.id = r.item_id"
    " WHERE r.rank <= 10 AND r.user_id IN (SELECT id FROM subscribers)",
}


def write(shape, ids, folder):
    import pandas as pd

    from benchmarks.synthetic import make_movies, make_ratings

    for name, rows in (("ratings", make_ratings(shape)), ("movies", make_movies(shape))):
        for column in {"userId", "movieId"} & set(rows) if ids != "integer" else ():
            rows[column] = pd.Categorical(rows[column]).rename_categories(SPELLINGS[ids])
        rows.to_parquet(folder / f"{name}.parquet")


def site_at(url):
    from tests.sites import Site

    return Site(url, None)


def rate_more(url):
    """A thousand users each rate their first recommendation."""
    site_at(url).sql(
        "INSERT INTO ratings SELECT user_id, item_id, 5, CURRENT_TIMESTAMP FROM recommendations"
        " WHERE rank = 1"
        " AND user_id IN (SELECT DISTINCT user_id FROM ratings ORDER BY 1 LIMIT 1000)"
    )


def commands(url, folder, spell, skipped):
    files = "--ratings", folder / "ratings.parquet", "--items", folder / "movies.parquet"
    for name, words in {
        "load": ["load", *files],
        "train --models lfm": ["train", "--models=lfm"],
        "train": ["train"],
        "train, removing an old run": ["train", "--models=lfm", "--set=keep_runs=2"],
        "rollback": ["rollback"],
        "refresh, nobody": ["refresh"],
        "refresh, 1,000 users": ["refresh"],
        "show": ["show", spell(42)],
        "similar": ["similar", "picture 77"],
        "status": ["status"],
        "runs": ["runs"],
        "export": ["export", "lfm", "users", folder / "users.parquet"],
        "export, as text": ["export", "lfm", "users", folder / "users.txt"],
        "superset": ["superset", "--out", folder / "dashboard.zip"],
        "report": ["report", "--out", folder / "report.html"],
        "evaluate": ["evaluate"],
        "forget": ["forget", spell(43)],
        "load, again": ["load", *files],
        "migrate": ["migrate"],
    }.items():
        if name == "refresh, 1,000 users":
            apart(rate_more, url)
        if name == "show":
            yield from apart(queries, url, spell(42), [spell(n) for n in range(1, 2000, 10)])
        if name not in skipped:
            yield name, "{:.1f} s, {:.1f} GB".format(*timed(*words, "--db", url))


def queries(url, user, given):
    """The median of several runs of each, with a new plan each time."""
    site, page = site_at(url), (Path(__file__).parents[1] / "docs/sql.md").read_text()
    found = {
        "top 10": "SELECT item_id FROM recommendations"
        " WHERE user_id = 42 AND rank <= 10 ORDER BY rank"
    }
    other = "SQLite only" if site.postgres else "Postgres only"
    id_type = "uuid" if site.postgres and len(str(user)) == 36 else "text"
    for heading, section in re.findall(r"### (.*)\n((?:(?!##).*\n)*)", page):
        for k, query in enumerate(re.findall(r"```sql\n(.*?)```", section, re.DOTALL)):
            if query.startswith("CREATE"):
                site.sql(query if isinstance(user, int) else query.replace("bigint", id_type))
            elif other not in query and "With events" not in query:
                found[heading + " (2)" * k] = query
    if site.postgres:
        found["rank_items()"] = f"SELECT * FROM rank_items(42, {_array(given)})"
    found |= {name: f"SELECT r.rank, p.id FROM {join}" for name, join in JOINS.items()}
    lists = {"ranked": json.dumps(given), "items": json.dumps(given[:3])}
    parameters, figures = {"user": user, "n": 10, "category": "Comedy", **lists}, []
    with closing(site.connect()) as db:
        db.execute(
            "CREATE TABLE subscribers AS SELECT DISTINCT user_id AS id FROM ratings LIMIT 100"
        )
        db.execute("CREATE TABLE products AS SELECT item_id AS id FROM items")
        for statement in (
            "CREATE UNIQUE INDEX p ON products (id)",
            "ANALYZE subscribers",
            "ANALYZE products",
        ):
            db.execute(statement)
        for name, query in found.items():
            query, seconds = re.sub(r"\b42\b", repr(user), query), []
            query = query.replace("s.item_id = 1", f"s.item_id = {given[0]!r}")
            query = query.replace("ARRAY[1, 2, 3]", _array(given[:3]))
            named = [] if site.postgres else [parameters]
            for turn in range(21):
                db.execute("BEGIN")
                start = time.perf_counter()
                db.execute(f"/* {turn} */ {query}", *named).fetchall()
                seconds.append(time.perf_counter() - start)
                db.execute("ROLLBACK")
            figures.append((f"SQL: {name}", f"{1000 * statistics.median(seconds):.1f} ms"))
    return figures


def _array(ids):
    """A literal, which takes the type of the ids."""
    return "'{" + ",".join(map(str, ids)) + "}'"


def library(folder, user, item):
    import pandas as pd

    import recsys

    ratings, made, figures = pd.read_parquet(folder / "ratings.parquet"), [], []
    for name, call in {
        "fit": lambda: made.append(recsys.fit(ratings, items=folder / "movies.parquet")),
        "recommend, one user": lambda: made[0].recommend([user]),
        "recommend_from, one user": lambda: made[0].recommend_from(ratings[:20]),
        "recommend, in a category": lambda: made[0].recommend([user], category="Comedy"),
        "rank_items": lambda: made[0].rank_items(user, ratings.movieId[:200]),
        "similar_items, one item": lambda: made[0].similar_items([item]),
        "recommend, all users": lambda: made[0].recommend(),
        "user_vectors": lambda: made[0].user_vectors(),
        "item_vectors": lambda: made[0].item_vectors(),
    }.items():
        start = time.perf_counter()
        call()
        figures.append((f"Python: {name}", f"{time.perf_counter() - start:.2f} s"))
    return figures


PARTS = {"ratings": (library, commands), "events": (shop.library, shop.commands)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", default=["100k", "2m", "20m"])
    parser.add_argument("--ids", nargs="*", default=list(SPELLINGS), choices=SPELLINGS)
    parser.add_argument("--databases", nargs="*", default=["postgres", "sqlite", "none"])
    parser.add_argument("--data", nargs="*", default=list(PARTS), choices=PARTS)
    parser.add_argument("--skip", nargs="*", default=[], help="commands to leave out")
    options, table = parser.parse_args(), {}
    for shape, ids in product(options.shapes, options.ids):
        with ExitStack() as stack:
            folder, spell = Path(stack.enter_context(tempfile.TemporaryDirectory())), SPELLINGS[ids]
            apart(write, shape, ids, folder)
            if "events" in options.data:
                apart(shop.write, folder)
            for data, database in product(options.data, options.databases):
                of_python, of_commands = PARTS[data]
                if database == "none":
                    figures = apart(of_python, folder, spell(42), spell(1))
                else:
                    url = f"sqlite:///{folder}/{data}.db"
                    if database == "postgres":
                        url = stack.enter_context(scratch_postgres()).url()
                    figures = of_commands(url, folder, spell, options.skip)
                for name, figure in figures:
                    print(f"{shape}, {ids}, {database}: {name}: {figure}", file=sys.stderr)
                    table.setdefault(name, {})[f"{shape}, {ids}, {database}"] = figure
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    print("| |", " | ".join(columns), "|\n|---|" + "---|" * len(columns))
    for name, row in table.items():
        print(f"| {name} |", " | ".join(row.get(column, "") for column in columns), "|")


if __name__ == "__main__":
    main()
