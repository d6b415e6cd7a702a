"""Each question is answered in words that fit its evidence, and `status` gives the same."""

from datetime import UTC, datetime, timedelta

import pytest

from recsys.models.reasons import REASONS
from tests.dashboard.nights import EXPERIMENT


def answer(site, topic):
    query = "SELECT answer, tone, detail FROM dashboard_answers WHERE topic = ?"
    (row,) = site.sql(query, topic)
    return row


def assert_status_agrees(site, *flags, code=0):
    lines = site.run("status", *flags, code=code).stdout.split()
    for row in site.sql("SELECT question, answer, detail FROM dashboard_answers"):
        assert "{} {}. {}".format(*row) in " ".join(lines)


def test_before_any_run_nothing_is_claimed(site):
    site.run("migrate")
    assert site.column("SELECT answer FROM dashboard_answers") == ["Not yet known"] * 5


def test_an_old_empty_or_killed_run_is_not_healthy_and_status_agrees(trained):
    assert answer(trained, "healthy")[:2] == ("Yes", "good")
    trained.sql("UPDATE run_metrics SET value = 1 WHERE metric = 'empty'")
    assert answer(trained, "healthy")[:2] == ("No: the lists are empty", "bad")

    then = datetime.now(UTC) - timedelta(days=9)
    trained.sql("UPDATE run_records SET finished_at = ?", then if trained.postgres else str(then))
    words, tone, detail = answer(trained, "healthy")
    assert (words, tone) == ("No: the lists are old", "bad") and "9 days old" in detail
    assert_status_agrees(trained, "--max-age=26h", code=6)

    trained.sql(
        "INSERT INTO run_records (run_id, status, started_at, kept, forced, batch_seen, settings)"
        " SELECT 2, 'running', started_at, kept, forced, batch_seen, settings FROM run_records"
    )
    words, _, detail = answer(trained, "healthy")
    error = trained.json("status", code=7)["last_failure"]["error"]
    assert words == "No: the last run failed" and detail.endswith(f"Run 2 failed. {error}")
    assert trained.one("SELECT error FROM dashboard_runs WHERE run_id = 2") == error
    assert_status_agrees(trained, code=7)


def test_the_lists_are_good_only_if_they_clearly_beat_the_best_baseline(trained):
    trained.sql("UPDATE run_metrics SET value = 0.1, error = 0.01 WHERE metric = 'ndcg'")
    trained.sql("UPDATE run_metrics SET value = 0.2 WHERE metric = 'ndcg' AND model = 'trending'")
    for score, users, expected in [
        (0.23, 1200, ("Yes", "good")),
        (0.22, 1200, ("Not clearly", "mixed")),
        (0.19, 1200, ("No better than a baseline", "bad")),
        (0.15, 30, ("No", "bad")),
        (0.9, 29, ("Too few to tell", "unknown")),
    ]:
        trained.sql(
            "UPDATE run_metrics SET value = ?, users = ? WHERE model = 'blend'", score, users
        )
        assert answer(trained, "good") == (
            *expected,
            f"What users see scores {score:.3f} out of 1. The best baseline, short-term trends,"
            f" scores 0.200. Users tested: {users:,}.",
        )


def test_a_test_with_too_few_users_gives_way_to_one_with_enough(trained):
    main = "SELECT split FROM dashboard_comparisons WHERE is_main"
    trained.sql("UPDATE run_metrics SET users = 30")
    assert trained.one(main) == "nightly"
    trained.sql("UPDATE run_metrics SET users = 1 WHERE split <> 'taste'")
    assert trained.one(main) == "taste"
    assert set(trained.column("SELECT split FROM dashboard_quality WHERE enough")) == {"taste"}


@pytest.mark.parametrize(
    "counts, words, evidence",
    [
        ((1, 1, 1, 0), "Too few to tell", "held 1 of 1 later likes. The popular list held 0."),
        ((400, 2000, 500, 100), "Yes", "500 of 2,000 later likes (25.0%). The popular list held"),
        ((40, 200, 12, 9), "Not clearly", "held 9 (4.5%)"),
        ((40, 200, 9, 9), "No better than popular", "run 1 held 9"),
        ((400, 2000, 100, 500), "No", "held 500 (25.0%)"),
    ],
)
def test_it_worked_only_on_enough_evidence(trained, counts, words, evidence):
    trained.sql("INSERT INTO run_outcomes VALUES (1, 1, false, ?, ?, ?, ?)", *counts)
    found, _, detail = answer(trained, "worked")
    assert found == words and evidence in detail


def test_lists_are_personal_as_far_as_they_differ(trained):
    for overlap, words in [(0.1, "Yes"), (0.3, "Partly"), (0.9, "No")]:
        trained.sql("UPDATE run_metrics SET value = ? WHERE metric = 'overlap'", overlap)
        found, _, detail = answer(trained, "personal")
        assert found == words and f"share {overlap:.1%} of a top 10" in detail


def test_during_an_experiment_each_answer_says_whose_lists_it_judges(trained):
    query = "SELECT topic FROM dashboard_answers WHERE detail LIKE ? ORDER BY position"
    trained.train(*EXPERIMENT)
    trained.sql("DELETE FROM run_outcomes")
    trained.sql("INSERT INTO run_outcomes VALUES (2, 2, false, 40, 200, 12, 9)")
    assert trained.column(query, "%without the experiment's variants.") == ["good", "personal"]
    assert trained.column(query, "%with their variant's list.") == ["worked"]
    trained.run("rollback")
    assert trained.column(query, "%variants.") == []


def test_an_experiment_is_answered_by_its_weightiest_result(trained):
    trained.train(*EXPERIMENT, "--set=experiment.variants.own=lfm")
    sizes = dict(trained.sql("SELECT variant, users FROM experiment_results"))
    trained.sql("UPDATE experiment_figures SET recorded = true, verdict = metric || '.'")
    change = "UPDATE experiment_figures SET finding = ? WHERE variant = ? AND metric = ?"
    for finding, variant, metric, words, told in [
        ("same", "ours", "likes", "Too early to tell", ("ours", "revenue")),
        ("same", "ours", "revenue", "Too early to tell", ("own", "revenue")),
        ("same", "own", "revenue", "No", ("ours", "revenue")),
        ("unclear", "own", "likes", "Not clear", ("own", "likes")),
        ("better", "ours", "purchases", "Yes: ours does better", ("ours", "purchases")),
        ("worse", "own", "likes", "Yes: own does worse", ("own", "likes")),
    ]:
        trained.sql(change, finding, variant, metric)
        assert answer(trained, "experiment")[::2] == (
            words,
            f'The experiment "spring" is running. Variant "{told[0]}": {told[1]}.'
            f" Users compared: {sizes[told[0]]} with {sizes['control']}.",
        )


def test_every_reason_has_its_words(site):
    site.run("migrate")
    assert set(site.column("SELECT code FROM recsys_labels WHERE topic = 'reason'")) >= {*REASONS}
