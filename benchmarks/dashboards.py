"""What the dashboard figures cost `train`, and how long their queries and the report take.

    python -m benchmarks.dashboards [--ratings FOLDER] [--sqlite] [--vectors]

It needs Chromium, which `sh tests/dashboard/check.sh browser` installs.
`--vectors` times the recipes of docs/vectors.md instead; put .checks/pgvector/bin first on PATH.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import recsys
from benchmarks.synthetic import write_ratings
from recsys.publish.summary import Summary
from tests.dashboard.browser import Tab, open_browser
from tests.dashboard.nights import sql_blocks
from tests.scratch_postgres import programs, scratch_postgres
from tests.sites import RECSYS, Site

NIGHTS = 3
NIGHTLY_SHARE = 0.003  # enough that "did it work?" takes its largest sample at 20M ratings
YEAR_OF_RUNS = 365
OF_EACH_RUN = "runs stages quality quality_by_activity lists popularity categories reasons"
OF_EACH_RUN += " comparisons events"


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@contextmanager
def clocked(owner, *methods):
    """Yields a list that gains the seconds of each call."""
    spent = []

    def wrap(method):
        def call(*arguments):
            seconds, result = timed(lambda: method(*arguments))
            spent.append(seconds)
            return result

        return call

    with patch.multiple(owner, **{name: wrap(getattr(owner, name)) for name in methods}):
        yield spent


def cost_to_train(site):
    """Of the quickest `train`, on which a fixed cost weighs most."""
    count = site.one("SELECT count(*) FROM ratings")
    night = int(count * NIGHTLY_SHARE)
    site.sql(
        "CREATE TABLE coming AS SELECT * FROM ratings ORDER BY rated_at DESC LIMIT "
        + str(NIGHTS * night)
    )
    site.sql(
        "DELETE FROM ratings WHERE (user_id, item_id) IN (SELECT user_id, item_id FROM coming)"
    )
    settings = site.settings(models=["lfm"])
    recsys.train(settings)
    for done in range(NIGHTS):
        site.sql(
            "INSERT INTO ratings SELECT * FROM coming ORDER BY rated_at, user_id, item_id"
            f" LIMIT {night} OFFSET {done * night}"
        )
        with clocked(Summary, "__init__", "add", "write") as spent:
            whole, _ = timed(lambda: recsys.train(settings))
        print(
            f"train --models lfm: {whole:.1f} s, of which counting {sum(spent[:-1]):.2f} s and"
            f" writing {spent[-1]:.2f} s: {sum(spent) / (whole - sum(spent)):.1%} more"
        )
    print(
        "users, likes, sampled:", site.sql("SELECT users, likes, sampled FROM dashboard_outcomes")
    )


def add_history(site):
    """Copies of the last run but one, with the metrics of as many models as a blend has."""
    last = site.one("SELECT max(run_id) FROM runs")
    numbers = ", ".join(f"({last + k})" for k in range(1, YEAR_OF_RUNS - last + 1))
    with closing(site.connect()) as connection:
        for name in ("'a'", "'b'"):
            connection.execute(
                f"INSERT INTO run_metrics SELECT run_id, {name}, split, metric, k, value, error,"
                " users FROM run_metrics WHERE model = 'lfm'"
            )
        for table in ("records", "metrics", "summaries", "mixes", "outcomes"):
            found = connection.execute(f"SELECT * FROM run_{table} LIMIT 0").description
            columns = ", ".join("copy.column1" if c[0] == "run_id" else c[0] for c in found)
            connection.execute(
                f"INSERT INTO run_{table} SELECT {columns}"
                f" FROM run_{table}, (VALUES {numbers}) AS copy WHERE run_id = {last - 1}"
            )
            connection.execute(f"ANALYZE run_{table}")


def time_queries(site):
    """Each view whole, which is more than any chart asks for; on a plain connection."""
    heaviest = site.one("SELECT user_id FROM ratings GROUP BY 1 ORDER BY count(*) DESC LIMIT 1")
    queries = [*OF_EACH_RUN.split(), "answers", "nouns", "outcomes", "top_items", "topics", "users"]
    queries += [f"{view} WHERE is_live" for view in OF_EACH_RUN.split()]
    queries += [f"{view} WHERE user_id = {heaviest}" for view in ("user_likes", "user_list")]
    queries += ["user_list ORDER BY user_id, rank LIMIT 100"]  # with no user chosen
    for query in queries:
        with closing(site.connect()) as connection:
            statement = f"SELECT * FROM dashboard_{query}"
            tries = [timed(lambda: connection.execute(statement).fetchall()) for _ in range(5)]  # noqa: B023
        times = [1000 * seconds for seconds, _ in tries]
        print(
            f"{query:40} {len(tries[0][1]):6} rows; median {statistics.median(times):5.1f} ms,"
            f" worst {max(times):5.1f} ms"
        )


def time_report(site):
    page = site.folder / "report.html"
    command = [RECSYS, "report", "--quiet", "--out", page, "--db", site.url]
    seconds, _ = timed(lambda: subprocess.run(command, check=True))
    print(f"recsys report: {seconds:.1f} s, {page.stat().st_size / 1000:.0f} kB")
    with open_browser() as browser:
        tab = Tab(browser)
        tab.page.goto(page.as_uri(), wait_until="networkidle")
    print(f"in Chromium: {len(tab.requests) - 1} further requests, {len(tab.errors)} errors")


def time_vectors(site):
    extension, exact, index, function, call = sql_blocks("vectors.md")
    recsys.train(site.settings(models=["lfm"]))
    psql = [programs() / "psql", site.url, "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null"]
    roles = "CREATE ROLE recsys; CREATE ROLE app;"
    subprocess.run(psql, input=roles + extension + function, text=True, check=True)
    items = site.column("SELECT item_id FROM item_stats WHERE likes >= 5 ORDER BY likes, item_id")
    items = items[:: len(items) // 10]

    def search(name, query):
        with closing(site.connect()) as connection:
            tries = [
                timed(lambda: connection.execute(query.replace("42", str(item))).fetchall())  # noqa: B023
                for item in items
            ]
        print(f"{name}: median {1000 * statistics.median(t for t, _ in tries):.0f} ms")
        return [{user for user, _ in found} for _, found in tries]

    truth = search("the exact query", exact)
    search("likely_fans without the index", call)
    seconds, _ = timed(lambda: subprocess.run(psql, input=index, text=True, check=True))
    print(f"building the index: {seconds:.0f} s")
    found = search("likely_fans with the index", call)
    recalls = [len(a & b) / len(a) for a, b in zip(truth, found, strict=True)]
    print(f"recall at 1,000: mean {statistics.mean(recalls):.3f}, least {min(recalls):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", help="a MovieLens folder; by default 20M made-up ratings")
    parser.add_argument("--sqlite", action="store_true")
    parser.add_argument("--vectors", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = f"sqlite:///{folder}/recsys.db"
        site = Site(
            url if options.sqlite else stack.enter_context(scratch_postgres()).url(), folder
        )
        site.run("load", options.ratings or write_ratings("20m", folder))
        if options.vectors:
            time_vectors(site)
            return
        cost_to_train(site)
        add_history(site)
        time_queries(site)
        time_report(site)


if __name__ == "__main__":
    main()
