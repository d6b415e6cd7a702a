import os
import re

from tests.faults.tiny import NEWCOMER, TRAIN, USERS, live_run, rate, stored_runs
from tests.sites import Site, sqlite_only

pytest_plugins = ["tests.faults.fixtures"]

VIEWS = ("recommendations", "similar_items", "similar_users", "popular_items", "user_vectors")


class Fails:
    def fit(self, ratings, start=None):
        raise MemoryError


def fail(site):
    site.refuses(*TRAIN, "--models=tests.pipelines.test_history:Fails", code=1)


def served(site):
    return [site.sql(f"SELECT * FROM {view} ORDER BY 1, 2") for view in VIEWS]


def gauges(path):
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r'recsys_\w+(\{split="\w+"\})? [-+.e\d]+', line) for line in lines)
    return {name: float(value) for name, value in map(str.split, lines)}


def test_rollback_serves_exactly_what_a_run_served_and_can_go_forward_again(tiny):
    first = served(tiny)
    tiny.run(*TRAIN, "--top-n=4")
    second = served(tiny)
    assert tiny.json("rollback")["run_id"] == 1
    assert served(tiny) == first != second
    assert "No run before" in tiny.refuses("rollback", code=67)
    tiny.run("rollback", 2)
    assert served(tiny) == second


def test_a_later_rollback_does_not_return_to_the_run_that_an_earlier_one_left(tiny):
    tiny.run(*TRAIN)
    tiny.run("rollback")
    tiny.run(*TRAIN)
    assert stored_runs(tiny) == {1, 2, 3}
    assert tiny.json("rollback")["run_id"] == live_run(tiny) == 1


def test_refresh_brings_a_run_up_to_date_with_all_who_changed_since_it_was_trained(tiny):
    for newcomer in (NEWCOMER, NEWCOMER + 1):
        rate(tiny, newcomer, 1)
        tiny.run(*TRAIN)
    tiny.sql("DELETE FROM ratings WHERE user_id = ?", USERS[0])
    tiny.run("refresh")
    tiny.run("rollback", 1)
    assert tiny.json("status")["users_waiting"] == 3
    assert tiny.json("refresh") == {"run_id": 1, "users": 3}
    assert tiny.list_of(NEWCOMER) and tiny.list_of(NEWCOMER + 1) and not tiny.list_of(USERS[0])


def test_a_failed_run_leaves_the_last_one_live_and_records_why(tiny):
    before = served(tiny)
    fail(tiny)
    assert (served(tiny), stored_runs(tiny)) == (before, {1})
    failed, live = tiny.json("runs")
    assert (failed["status"], failed["error"]) == ("failed", "MemoryError()")
    assert failed["finished_at"] and live["is_live"] and live["metrics"]
    assert re.search(r"2 +failed .*MemoryError.*\n +1 +published +live", tiny.run("runs").stdout)


def test_rollback_skips_failed_runs_and_says_why_a_run_cannot_be_served(tiny):
    fail(tiny)
    for _ in range(2):
        tiny.run(*TRAIN, "--set=keep_runs=2")
    assert "lists were deleted" in tiny.refuses("rollback", 1, code=67)
    assert "it is failed" in tiny.refuses("rollback", 2, code=67)
    assert "There is no run" in tiny.refuses("rollback", 10**30, code=67)
    fail(tiny)
    tiny.run(*TRAIN)
    assert tiny.json("rollback")["run_id"] == live_run(tiny) == 4


def test_status_has_an_exit_code_for_each_state(tiny):
    found = tiny.json("status", "--max-age=26h")
    assert (found["health"], found["last_failure"], found["users_waiting"]) == ("ok", None, 0)
    assert found["live"]["metrics"] and found["age_seconds"] >= 0
    tiny.sql("UPDATE run_records SET finished_at = '2020-01-01T00:00:00Z'")
    assert "old" in tiny.refuses("status", "--max-age=26h", code=6)
    fail(tiny)
    assert "Run 2 ended as failed" in tiny.refuses("status", code=7)
    tiny.run(*TRAIN)
    assert "Last failure: run 2" in tiny.run("status", "--max-age=1d").stdout
    tiny.run("status", "--max-age=soon", code=2)


def test_status_before_any_schema_and_before_any_run(site):
    assert "recsys migrate" in site.refuses("status", code=5)
    site.run("migrate")
    assert site.json("status", code=4)["health"] == "no_run"
    assert site.json("runs") == []


@sqlite_only
def test_the_prometheus_file_follows_the_health_also_when_the_database_is_gone(tiny):
    file = tiny.folder / "recsys.prom"
    rate(tiny, NEWCOMER, 1)
    tiny.run("status", "--prometheus", file)
    wanted = {"up": 1, "healthy": 1, "live_run_id": 1, "users_waiting": 1}
    assert {name: gauges(file)[f"recsys_{name}"] for name in wanted} == wanted
    fail(tiny)
    tiny.run("status", "--prometheus", file, code=7)
    assert (
        gauges(file)["recsys_healthy"] == 0 < gauges(file)["recsys_last_failure_timestamp_seconds"]
    )
    Site("sqlite:///nowhere.db", tiny.folder).run("status", "--prometheus", file, code=5)
    assert gauges(file) == {"recsys_up": 0, "recsys_healthy": 0}
    assert "cannot be written" in tiny.refuses("status", "--prometheus", file / "below", code=74)


@sqlite_only
def test_a_file_that_is_rewritten_keeps_its_link_and_its_mode_and_a_pipe_stays_a_pipe(tiny):
    file, link, pipe = tiny.file("real.prom", ""), tiny.folder / "link.prom", tiny.folder / "pipe"
    file.chmod(0o640)
    link.symlink_to(file)
    tiny.run("status", "--prometheus", link)
    assert link.is_symlink() and gauges(file) and file.stat().st_mode & 0o777 == 0o640
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        tiny.run("status", "--prometheus", pipe)
        assert "recsys_up 1" in reader.read()
