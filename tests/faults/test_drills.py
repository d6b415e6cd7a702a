"""A few rounds of each drill. `python -m benchmarks.faults` runs the full counts."""

from tests.faults import drills, years
from tests.faults.meddling import meddling
from tests.faults.tiny import fill
from tests.scratch_postgres import CAREFREE, scratch_postgres
from tests.sites import Site

pytest_plugins = ["tests.faults.fixtures"]


def test_a_killed_job_breaks_no_reader_loses_no_rating_and_needs_no_repair(tiny, random):
    figures = drills.kills(tiny, len(drills.JOBS), random)
    assert figures["kills"] == dict.fromkeys(drills.JOBS, 1)


def test_jobs_ride_out_a_crashed_server_a_cut_connection_and_a_lost_answer(tmp_path, random):
    with scratch_postgres(*CAREFREE) as server:
        figures = drills.outages(fill(Site(server.url(), tmp_path)), server, 3, random)
    assert figures["crash"] and figures["cut"] and figures["answer lost"]


def test_of_ten_jobs_started_at_once_one_works_and_nine_say_try_later(tiny):
    assert drills.crowds(tiny, 1)["jobs"] == 20


def test_a_job_frozen_past_its_lease_does_not_publish(tiny, random):
    assert drills.freezes(tiny, 2, random)["freezes"] == 2


def test_forget_rollback_and_ratings_may_come_at_any_moment(tiny, random):
    assert meddling(tiny, 2, random)["reads"]


def test_a_reader_keeps_its_snapshot_through_five_runs_and_stalls_nobody(tiny):
    assert years.long_reader(tiny)["reads"]


def test_the_database_stops_growing(tiny, random):
    assert len(years.growth(tiny, 12, 1, random)["all else kB"]) == 4
