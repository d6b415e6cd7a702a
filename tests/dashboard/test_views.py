"""Each figure of the dashboard views, against plain Python over what an application can read."""

import math
import uuid
from collections import Counter, defaultdict
from contextlib import closing
from datetime import datetime

import pytest
from pytest import approx

from recsys.errors import TryLater
from tests.dashboard.nights import Nights, add_new_items, as_analyst, load_shop, now, sql_blocks
from tests.sites import Site, postgres_only, sample

LFM = ("--models=lfm", "--force", "--set=lfm.weight=3", "--set=lfm.penalty=10")


def rows(site, statement):
    with closing(site.connect()) as connection:
        cursor = connection.execute(statement)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def tops(site):
    lists = defaultdict(list)
    for user, item in site.sql("SELECT user_id, item_id FROM recommendations WHERE rank <= 10"):
        lists[user].append(item)
    return dict(lists)


class Published:
    """What a run showed just after it went live. Its `top_n` must be far over 10."""

    def __init__(self, site, repeats=False):
        self.site, self.tops = site, tops(site)
        self.newest = site.one("SELECT max(rated_at) FROM ratings")
        self.popular = site.column("SELECT item_id FROM popular_items ORDER BY rank")
        seen = "SELECT user_id, item_id FROM ratings" + (" WHERE rating < 4" if repeats else "")
        self.seen = set(site.sql(seen))

    def outcome(self):
        later = self.site.sql("SELECT user_id, item_id FROM likes WHERE rated_at > ?", self.newest)
        later = [(user, item) for user, item in later if user in self.tops]

        def popular_for(user):
            return [item for item in self.popular if (user, item) not in self.seen][:10]

        return (
            len({user for user, _ in later}),
            len(later),
            sum(item in self.tops[user] for user, item in later),
            sum(item in popular_for(user) for user, item in later),
        )


def outcome_of(site, run_id):
    query = "SELECT users, likes, hits, popular_hits FROM dashboard_outcomes WHERE run_id = ?"
    return next(iter(site.sql(query, run_id)), None)


def with_ids(spell):
    ratings, films = sample(60)
    ratings = ratings.assign(userId=ratings.userId.map(spell), movieId=ratings.movieId.map(spell))
    return ratings, films.assign(movieId=films.movieId.map(spell))


IDS = {"bigint": int, "text": "0{}".format, "uuid": lambda n: str(uuid.UUID(int=n))}


@pytest.mark.parametrize("ids, repeats", [("bigint", False), ("text", True), ("uuid", False)])
def test_later_likes_are_counted_against_the_lists_as_first_published(site, ids, repeats):
    site.load(*with_ids(IDS[ids]), f"--set=user_id_type={ids}", f"--set=item_id_type={ids}")
    nights, flags = Nights(site, 1), (*LFM, f"--set=repeats={repeats}")
    block = "INSERT INTO blocked_items (item_id) VALUES (?)"
    for item in (1, 2, 3):
        site.sql(block, IDS[ids](item))
    site.train(*flags, "--top-n=120")
    first = Published(site, repeats)

    nights.advance()
    site.run("refresh")
    site.sql("DELETE FROM blocked_items")
    for item in first.popular[:5]:
        site.sql(block, item)
    expected = first.outcome()
    site.train(*flags)

    assert outcome_of(site, 1) == expected
    assert min(expected) > 0
    (row,) = rows(site, "SELECT * FROM dashboard_outcomes")
    assert row["hit_share"] == approx(expected[2] / expected[1])
    assert row["popular_hit_share"] == approx(expected[3] / expected[1])
    assert not row["sampled"]
    now = {user: items for user, items in tops(site).items() if user in first.tops}
    new = [item not in first.tops[user] for user, items in now.items() for item in items]
    assert site.one("SELECT changed FROM dashboard_lists WHERE is_live") == approx(
        sum(new) / len(new)
    )


def test_a_second_purchase_counts_for_neither_list(site):
    load_shop(site, 60)
    site.train(*LFM)
    buying = "INSERT INTO events (user_id, item_id, kind, happened_at) SELECT user_id, item_id"
    site.sql(f"{buying}, 'purchase', ? FROM dashboard_user_likes", now(site))
    site.sql(f"{buying}, 'purchase', ? FROM recommendations WHERE rank = 1", now(site))
    users = site.one("SELECT users FROM runs")
    site.train(*LFM)
    assert outcome_of(site, 1)[:3] == (users, users, users)


def test_each_run_is_scored_once_whatever_fails_is_rolled_back_or_deleted(site, monkeypatch):
    site.load(*sample(60))
    nights, flags, expected = Nights(site, 4), (*LFM, "--top-n=120", "--set=keep_runs=2"), {}

    def night():
        run_id, shown = site.one("SELECT run_id FROM runs WHERE is_live"), Published(site)
        nights.advance()
        return run_id, shown

    def fail(*_):
        raise TryLater("Stopped after the sums were written.")

    site.train(*flags)
    run_id, shown = night()
    with monkeypatch.context() as patch:
        patch.setattr("recsys.pipelines.train.refresh_changed", fail)
        site.train(*flags, code=75)
    assert outcome_of(site, 1) is None
    assert site.column("SELECT run_id FROM dashboard_lists") == [1]
    nights.advance()
    expected[run_id] = shown.outcome()
    site.train(*flags)

    for roll_back in (True, False):
        run_id, shown = night()
        expected[run_id] = shown.outcome()
        if roll_back:
            site.run("rollback")
        site.train(*flags)

    assert site.column("SELECT run_id FROM runs WHERE is_kept ORDER BY 1") == [4, 5]
    assert {run_id: outcome_of(site, run_id) for run_id in (1, 3, 4)} == expected
    compared = site.sql("SELECT run_id, compared_run_id FROM dashboard_lists ORDER BY 1")
    assert compared == [(1, None), (3, 1), (4, 1), (5, 4)]


def test_many_active_users_are_sampled_and_the_view_says_so(site, monkeypatch):
    monkeypatch.setattr("recsys.publish.summary.USERS_SCORED", 20)
    monkeypatch.setattr("recsys.publish.summary.USERS_COMPARED", 20)
    monkeypatch.setattr("recsys.ranking.recommending.USERS_AT_ONCE", 7)
    site.load(*sample(60))
    nights = Nights(site, 1)
    site.train(*LFM)
    nights.advance()
    site.train(*LFM)
    site.train(*LFM)
    first, second = rows(site, "SELECT * FROM dashboard_outcomes ORDER BY run_id")
    assert first["sampled"] and 10 < first["users"] <= 20
    assert (second["likes"], second["hit_share"]) == (0, None)
    assert site.one("SELECT changed FROM dashboard_lists WHERE is_live") < 0.2  # the same users


def test_without_times_nothing_is_claimed_about_later_likes(site):
    ratings, _ = sample(60)
    site.load(ratings.drop(columns="timestamp"))
    site.train(*LFM)
    site.train(*LFM)
    assert site.sql("SELECT * FROM dashboard_outcomes") == []
    assert set(site.column("SELECT split FROM dashboard_quality")) == {"random"}


def test_the_mixes_equal_counts_over_the_lists(trained):
    trained.sql("INSERT INTO item_categories SELECT item_id, 'Old' FROM items WHERE year < 1980")
    trained.train()
    entries = trained.sql("SELECT item_id, reason FROM recommendations")
    shown = Counter(item for item, _ in entries)
    liked = Counter(trained.column("SELECT item_id FROM likes"))
    rated = Counter(trained.column("SELECT item_id FROM ratings"))
    items = sorted(trained.column("SELECT item_id FROM items"), key=lambda i: (-rated[i], i))

    def assert_shares(view, name, groups):
        query = f"SELECT {name}, items, recommended_share, liked_share FROM {view} WHERE is_live"
        assert {row[0]: row[1:] for row in trained.sql(query)} == {
            group: approx((len(own), *(sum(c[i] for i in own) / c.total() for c in (shown, liked))))
            for group, own in groups.items()
        }

    head, middle = math.ceil(len(items) / 100), math.ceil(len(items) / 5)
    bands = {"Head": items[:head], "Middle": items[head:middle], "Tail": items[middle:]}
    assert_shares("dashboard_popularity", "band", bands)
    categories = defaultdict(list)
    for item, category in trained.sql("SELECT item_id, category FROM item_categories"):
        categories[category].append(item)
    assert_shares("dashboard_categories", "category", categories)

    query = "SELECT reason, entries, recommended_share FROM dashboard_reasons WHERE is_live"
    assert {row[0]: row[1:] for row in trained.sql(query)} == {
        reason: approx((count, count / len(entries)))
        for reason, count in Counter(reason for _, reason in entries).items()
    }
    query = "SELECT entries, items_recommended, coverage FROM dashboard_lists WHERE is_live"
    assert trained.sql(query) == [approx((len(entries), len(shown), len(shown) / len(items)))]


def test_a_small_category_is_kept_among_many_if_it_is_the_most_over_recommended(trained):
    for number in range(35):
        trained.sql(f"INSERT INTO item_categories SELECT item_id, 'All {number}' FROM items")
    trained.sql("DELETE FROM item_categories WHERE category NOT LIKE ?", "All %")
    trained.sql(
        "INSERT INTO item_categories SELECT item_id, 'Unsung' FROM items"
        " WHERE item_id NOT IN (SELECT item_id FROM likes)"
    )
    trained.train()
    query = "SELECT category FROM dashboard_categories WHERE is_live ORDER BY excess DESC"
    categories = trained.column(query)
    assert (categories[0], len(categories)) == ("Unsung", 30)


def test_the_reach_of_new_items_equals_counts_over_the_lists(trained):
    reach = (
        "SELECT new_items, new_items_recommended, new_share, new_user_share FROM dashboard_lists"
    )
    assert trained.sql(reach) == [(0, 0, 0, 0)]
    add_new_items(trained, 12)
    trained.train("--force")
    entries = trained.sql("SELECT user_id, rank, item_id FROM recommendations")
    new = [entry for entry in entries if entry[2] > 10_000]
    users, items = {user for user, rank, _ in new if rank <= 10}, {item for _, _, item in new}
    assert users and trained.sql(f"{reach} WHERE is_live") == [
        approx((12, len(items), len(new) / len(entries), len(users) / 150))
    ]
    trained.run("report")
    assert f"{len(items)} of 12 new items" in (trained.folder / "recsys-report.html").read_text(
        "utf-8"
    )


def test_top_items_and_topics_are_the_most_shown_and_most_liked(trained):
    shown = Counter(trained.column("SELECT item_id FROM recommendations"))
    liked = Counter(trained.column("SELECT item_id FROM likes"))
    titles = dict(trained.sql("SELECT item_id, title FROM items"))
    top = rows(trained, "SELECT * FROM dashboard_top_items ORDER BY rank")
    assert [row["times_recommended"] for row in top] == [n for _, n in shown.most_common(100)]
    for rank, row in enumerate(top, 1):
        item = row["item_id"]
        assert (row["rank"], row["title"], row["likes"]) == (rank, titles[item], liked[item])
        assert row["user_share"] == approx(shown[item] / 150)

    topics = trained.sql("SELECT topic_id, label FROM topics")
    assert len(topics) > 1
    for topic, label in topics:
        own = trained.column("SELECT item_id FROM item_topics WHERE topic_id = ?", topic)
        best = rows(
            trained, f"SELECT * FROM dashboard_topics WHERE topic_id = {topic} ORDER BY rank"
        )
        assert [row["likes"] for row in best] == sorted((liked[i] for i in own), reverse=True)[:5]
        for row in best:
            assert row["item_id"] in own and row["title"] == titles[row["item_id"]]
            assert (row["label"], row["size"]) == (label, len(own))


def test_health_and_quality_are_those_of_the_run(trained):
    (run,) = trained.json("runs")
    (row,) = rows(trained, "SELECT * FROM dashboard_runs")
    start, end = (datetime.fromisoformat(run[name]) for name in ("started_at", "finished_at"))
    assert row["seconds"] == approx((end - start).total_seconds(), abs=0.002)
    assert 3600 * row["age_hours"] == approx(trained.json("status")["age_seconds"], abs=10)
    assert (row["status"], row["ratings"], row["users"]) == ("published", len(sample()[0]), 150)
    assert dict(trained.sql("SELECT stage, seconds FROM dashboard_stages")) == run["stages"]

    metrics = {(m["split"], m["model"], m["metric"]): m for m in run["metrics"]}
    quality = rows(trained, "SELECT * FROM dashboard_quality")
    assert {(row["model"], row["role"]) for row in quality} == {
        ("blend", "served"),
        *((model, "model") for model in ("lfm", "user2vec")),
        *((model, "baseline") for model in ("popular", "trending", "trending-slow")),
    }
    groups = rows(trained, "SELECT * FROM dashboard_quality_by_activity")
    names = {"Light": "ndcg_under_20", "Medium": "ndcg_20_to_99", "Very": "ndcg_100_up"}
    assert len(groups) == sum(metric in names.values() for _, _, metric in metrics) > 0
    for row in quality + groups:
        name = names[row["activity"].split()[0]] if "activity" in row else "ndcg"
        own = metrics[row["split"], row["model"], name]
        assert (row["ndcg"], row["ndcg_error"], row["users"]) == (
            own["value"],
            own["error"],
            own["users"],
        )
    for row in quality:
        assert row["hit_rate"] == metrics[row["split"], row["model"], "hit_rate"]["value"]


def test_a_run_whose_job_was_killed_shows_as_failed(trained):
    trained.sql("UPDATE run_records SET status = 'running'")
    assert trained.one("SELECT status FROM dashboard_runs") == "failed"


def test_one_users_views_follow_the_present_and_forget(trained):
    trained.sql("DELETE FROM items WHERE item_id = ?", untitled := trained.list_of(1)[0])
    listed = rows(trained, "SELECT * FROM dashboard_user_list WHERE user_id = 1 ORDER BY rank")
    assert [row["item_id"] for row in listed] == trained.list_of(1)
    assert listed[0]["title"] == f"Item {untitled}"
    own = sample()[0].query("userId == 1")
    likes = trained.column("SELECT item_id FROM dashboard_user_likes WHERE user_id = 1")
    assert sorted(likes) == sorted(own.movieId[own.rating >= 4])
    query = "SELECT ratings, likes FROM dashboard_users WHERE user_id = 1"
    assert trained.sql(query) == [(len(own), len(likes))]
    trained.run("forget", 1)
    for view in ("users", "user_likes", "user_list"):
        assert trained.sql(f"SELECT * FROM dashboard_{view} WHERE user_id = 1") == []


@postgres_only
def test_every_view_and_column_has_a_comment_a_plain_type_and_a_grant_in_the_docs(trained):
    columns = trained.sql(
        "SELECT relname, obj_description(view.oid), col_description(view.oid, attnum), typcategory"
        " FROM pg_class AS view JOIN pg_attribute ON attrelid = view.oid"
        " JOIN pg_type ON pg_type.oid = atttypid WHERE starts_with(relname, 'dashboard_')"
    )
    assert [row for row in columns if not (row[1] and row[2] and row[3] in "BDNS")] == []
    analyst = Site(as_analyst(trained, f"analyst_{uuid.uuid4().hex[:8]}"), trained.folder)
    for view in {row[0] for row in columns} - {"dashboard_outcomes", "dashboard_experiments"}:
        assert analyst.sql(f"SELECT * FROM {view} LIMIT 1")
    assert analyst.sql(sql_blocks("dashboards.md")[1])
    analyst.run("report", "--user=1")
    analyst.run("superset")
