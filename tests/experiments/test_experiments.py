"""Experiments as their users meet them: settings and commands in, SQL out."""

import re
from collections import Counter
from pathlib import Path

import pytest

import recsys
from recsys.experiments.dealing import deal
from tests.pipelines.test_new_items import add, takers
from tests.sites import postgres_only, sample, sqlite_only
from tests.test_docs import blocks

SPRING = """
[experiment]
name = "spring"
shares = { control = 0.3, ours = 0.3, own = 0.2, no-fashion = 0.2 }
[experiment.variants]
control = "popular"
ours = "blend"
own = "lfm"
no-fashion = { "blend.trending" = 0 }
"""
SHARES = {"control": 0.3, "ours": 0.3, "own": 0.2, "no-fashion": 0.2}
PLAIN = '[experiment]\nname = "plain"\nvariants = { control = "popular", ours = "lfm" }\n'
LISTS = "SELECT user_id, item_id FROM recommendations WHERE rank <= 20 ORDER BY user_id, rank"


def train(site, settings="", code=0):
    """With one model, which is quick."""
    Path("recsys.toml").write_text(settings)
    return site.train("--models=lfm", "--set=lfm.factors=8", "--force", code=code)


def lists(site):
    found = {}
    for user, item in site.sql(LISTS):
        found.setdefault(user, []).append(item)
    return found


def variants(site, name):
    return dict(
        site.sql("SELECT user_id, variant FROM experiment_users WHERE experiment = ?", name)
    )


def by_hash(name, shares, users):
    places = deal(name, shares.values(), users)
    return {user: [*shares][place] for user, place in zip(users, places, strict=True)}


def totals(site, name="plain"):
    query = "SELECT metric, sum(users * mean) FROM experiment_results WHERE experiment = ?"
    return {m: round(total, 6) for m, total in site.sql(f"{query} GROUP BY metric", name)}


def results(site):
    return site.sql("SELECT * FROM experiment_results ORDER BY experiment, variant, metric")


def happen(site, *events, columns="user_id, item_id, kind, quantity, value"):
    rows = ", ".join(f"({', '.join('?' * len(event))})" for event in events)
    site.sql(f"INSERT INTO events ({columns}) VALUES {rows}", *(v for e in events for v in e))


def popular_for(site, user):
    return site.column(
        "SELECT item_id FROM popular_items WHERE item_id NOT IN"
        " (SELECT item_id FROM recsys_withheld WHERE user_id = ?) ORDER BY rank LIMIT 20",
        user,
    )


@sqlite_only
def test_each_user_gets_the_list_of_their_variant_from_train_and_from_refresh(site):
    site.load(*sample())
    site.train("--threads=1")
    usual = lists(site)
    site.train("--threads=1", "--set=blend.trending=0")
    calm = lists(site)
    Path("recsys.toml").write_text(SPRING)
    site.train("--threads=1")
    dealt, served = variants(site, "spring"), lists(site)
    assert dealt == by_hash("spring", SHARES, usual)

    def own(user):
        query = "SELECT item_id FROM model_recommendations WHERE model = 'lfm' AND user_id = ?"
        return site.column(f"{query} ORDER BY rank LIMIT 20", user)

    for user, variant in dealt.items():
        if variant == "control":
            popular = popular_for(site, user)
            assert served[user][: len(popular)] == popular
        elif variant == "own":
            assert served[user] == own(user)
    for variant, meant, other in ("ours", usual, calm), ("no-fashion", calm, usual):
        users = [user for user in dealt if dealt[user] == variant]
        assert sum(served[u] == meant[u] for u in users) > sum(served[u] == other[u] for u in users)
        assert all(len({*served[user]} & {*meant[user]}) >= 19 for user in users)

    Path("recsys.toml").unlink()  # the run knows its experiment
    newcomers = range(1000, 1030)
    happen(site, *((user, item, "purchase", 1, 5) for user in newcomers for item in (1, 2, 3)))
    site.run("refresh")
    dealt, served = variants(site, "spring"), lists(site)
    for user, variant in by_hash("spring", SHARES, newcomers).items():
        assert dealt[user] == variant
        assert (served[user] == popular_for(site, user)) == (dealt[user] == "control")
        assert (served[user] == own(user)) == (dealt[user] == "own")


@sqlite_only
def test_variants_differ_in_groups_and_a_popular_one_gets_no_new_items(trained):
    trained.sql("UPDATE items SET group_id = 'g' || (item_id % 30)")
    train(trained, PLAIN.replace('"lfm"', '"lfm", single = { max_per_group = 1 }'))
    dealt = variants(trained, "plain")
    repeating = trained.column(
        "SELECT user_id FROM recommendations JOIN items USING (item_id) WHERE rank <= 10"
        " GROUP BY user_id, group_id HAVING count(*) > 1"
    )
    assert {dealt[user] for user in repeating} - {"control"} == {"ours"}

    add(trained)
    trained.run("refresh")
    assert {dealt[user] for user in takers(trained)} == {"ours", "single"}
    train(trained, Path("recsys.toml").read_text())
    assert {dealt[user] for user in takers(trained)} == {"ours", "single"}


@postgres_only
def test_the_variant_decides_the_order_of_a_category_and_of_given_items(trained):
    train(trained, "max_per_group = 0\n" + PLAIN)  # or what a user has had would move others
    happen(trained, *((user, item, "like", 1, 0) for user in range(900, 910) for item in (1, 2)))
    trained.run("refresh")
    dealt = variants(trained, "plain")
    unseen = "item_id NOT IN (SELECT item_id FROM recsys_withheld WHERE user_id = users.id)"
    for call in "recommend({}, 1000, 'Comedy')", "rank_items({}, ARRAY(SELECT item_id FROM items))":
        own, popular = (
            f"ARRAY(SELECT item_id FROM {call.format(whose)} WHERE {unseen} ORDER BY rank)"
            for whose in ("users.id", "NULL")
        )
        users = [*range(1, 21), *range(900, 910)]
        query = f"SELECT id, {own} = {popular} FROM unnest(?::bigint[]) AS users (id)"
        assert trained.sql(query, users) == [(user, dealt[user] == "control") for user in users]


def test_results_count_what_everyone_has_done_since_the_start(trained):
    happen(trained, (1, 9, "purchase", 1, 500), (2, 9, "like", None, None))
    trained.sql("INSERT INTO ratings VALUES (900, 1, 5, NULL), (900, 2, 5, NULL)")
    train(trained, PLAIN)
    assert totals(trained) == {"likes": 0, "purchases": 0, "revenue": 0}

    happen(
        trained,
        (1, 9, "return", 1, 500),  # of an order from before the start
        (2, 5, "purchase", 4, 40),
        (2, 5, "purchase", 1, 10),
        (2, 5, "return", 1, None),  # at the price that was paid
        (3, 5, "purchase", 1, 7),
        (3, 5, "return", 1, 7),
        (4, 5, "like", None, None),
        (4, 6, "dislike", None, None),
        (4, 7, "cart", 1, 99),
        (901, 5, "purchase", None, 3),  # a newcomer
    )
    sessions = (
        (None, 5, "purchase", 100, "a"),
        (5, 6, "view", None, "a"),
        (None, 5, "purchase", 9, "b"),
    )
    happen(trained, *sessions, columns="user_id, item_id, kind, value, session_id")
    dated = (6, 5, "purchase", 1000, "2020-01-01T00:00:00Z"), (6, 6, "purchase", 20, None)
    happen(trained, *dated, columns="user_id, item_id, kind, value, happened_at")
    now = "now()" if trained.postgres else "strftime('%Y-%m-%d %H:%M:%f', 'now')"
    trained.sql(
        f"INSERT INTO ratings VALUES (900, 3, 5, NULL), (902, 1, 4, {now}), (902, 2, 3, {now})"
    )
    train(trained, PLAIN)
    assert totals(trained) == {"likes": 3, "purchases": 4, "revenue": 163}
    sizes = trained.sql("SELECT DISTINCT variant, users FROM experiment_results")
    assert dict(sizes) == Counter(variants(trained, "plain").values())
    assert sum(dict(sizes).values()) == 153

    trained.run("forget", 5)
    assert 5 not in variants(trained, "plain")
    train(trained, PLAIN)
    assert totals(trained) == {"likes": 3, "purchases": 3, "revenue": 63}


@postgres_only
def test_a_clear_gain_is_put_in_words_and_stays_when_the_experiment_ends(trained):
    assert "docs/experiments.md" in trained.refuses("experiment", code=67)
    train(trained, PLAIN)
    assert "ours: Too early to say" in trained.run("experiment").stdout
    dealt = variants(trained, "plain")
    orders = {user: 1 + user % 2 + 2 * (variant == "ours") for user, variant in dealt.items()}
    happen(trained, *((user, 1, "purchase", 1, 10) for user in dealt for _ in range(orders[user])))
    happen(trained, (min(u for u in dealt if dealt[u] == "control"), 2, "purchase", 1, 1e7))
    train(trained, PLAIN)
    printed = trained.run("experiment").stdout
    assert "is running" in printed
    assert re.search(r"ours: Better than control\. The change in revenue .* between \+\d", printed)
    for query in blocks("docs/experiments.md", "sql"):
        if "Postgres only" not in query and not query.startswith("GRANT"):
            assert trained.sql(query.replace("'spring'", "'plain'"))

    train(trained)
    final = results(trained)
    assert lists(trained)[user := next(u for u in dealt if dealt[u] == "control")] != popular_for(
        trained, user
    )
    happen(trained, (1, 3, "purchase", 1, 10), (999, 3, "purchase", 1, 10))
    trained.run("refresh")
    train(trained, PLAIN.replace("plain", "second"))
    assert [row for row in results(trained) if row[0] == "plain"] == final
    assert variants(trained, "plain") == dealt != variants(trained, "second")
    assert recsys.experiment(trained.settings()).name == "second"
    found = trained.json("experiment", "plain")
    assert found["status"] == "finished" and found["results"][-1]["finding"] == "better"
    assert "plain, second" in trained.refuses("experiment", "third", code=67)


@sqlite_only
def test_a_name_keeps_its_meaning_through_changes_rollbacks_and_its_end(trained):
    def state(*name):
        found = trained.json("experiment", *name)
        return found["status"], found["started_at"]

    assert '"plain" is running' in train(trained, PLAIN).stderr
    _, start = state()
    changed = PLAIN + "shares = { control = 0.1, ours = 0.9 }"
    assert "control shows popular to 50%" in train(trained, changed, code=78).stderr
    trained.run("rollback")
    assert state() == ("paused", start)
    train(trained, PLAIN)
    assert state() == ("running", start)
    assert '"plain" has ended' in train(trained, PLAIN.replace("plain", "slip")).stderr
    assert "`recsys rollback 4`" in train(trained, PLAIN, code=78).stderr
    assert state("plain") == ("finished", start)
    trained.run("rollback", 4)
    train(trained, PLAIN)
    assert state() == ("running", start)


@postgres_only
def test_a_run_that_is_not_published_starts_nothing(trained):
    Path("recsys.toml").write_text(PLAIN.replace('"lfm"', '"blend"'))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("recsys.pipelines.train.fit_blend", lambda *_: 1 / 0)
        trained.train()
    assert variants(trained, "plain") == {} and results(trained) == []
    train(trained, PLAIN.replace("ours", "theirs"))
    assert {*variants(trained, "plain").values()} == {"control", "theirs"}


@sqlite_only
def test_old_events_are_deleted_or_left_out_only_as_far_as_results_do_not_need_them(trained):
    train(trained, PLAIN)
    trained.sql("UPDATE experiment_records SET started_at = datetime('now', '-9 days')")
    trained.sql("CREATE TABLE sales (customer integer, product integer, created text)")
    for days in 20, 8, 0:
        time = f"datetime('now', '-{days} days')"
        trained.sql(f"INSERT INTO sales VALUES (2, 1, {time})")
        trained.sql(
            "INSERT INTO events (user_id, item_id, kind, happened_at)"
            f" VALUES (1, 1, 'purchase', {time})"
        )
    train(trained, PLAIN + '[events]\nkeep_days = 2\n[[source.events]]\ntable = "sales"')
    assert trained.one("SELECT count(*) FROM events") == totals(trained)["purchases"] == 4


@sqlite_only
def test_shares_that_are_off_void_the_results(trained):
    dealt = by_hash("plain", {"control": 0.5, "ours": 0.5}, range(1000, 1300))
    one_sided = [user for user in dealt if dealt[user] == "ours"]
    happen(trained, *((user, 1, "purchase", 1, 10) for user in one_sided))
    assert "shares of users are off" in train(trained, PLAIN).stderr
    assert all(row[5] is None and "Do not trust" in row[8] for row in results(trained))


@postgres_only
@pytest.mark.parametrize("spelling", ["é {}", "00000000-0000-4000-a000-{:012x}"])
def test_any_type_of_id_is_dealt_as_the_manual_says(site, spelling):
    ratings = sample(60)[0]
    site.load(ratings.assign(userId=ratings["userId"].map(spelling.format)))
    train(site, PLAIN.replace("plain", "spring"))
    site.sql("INSERT INTO ratings VALUES (?, 1, 5, now())", spelling.format(999))
    site.run("refresh")
    train(site, PLAIN.replace("plain", "spring"))
    (query,) = (q for q in blocks("docs/experiments.md", "sql") if "sha256" in q)
    assert len(points := site.sql(query)) == 61 and totals(site, "spring")["likes"] == 1
    assert all(variant == ("control" if point < 0.5 else "ours") for _, variant, point in points)


@sqlite_only
@pytest.mark.parametrize(
    "lines, words",
    [
        ('variants = { a = "blend" }', "2 to 10 variants"),
        ('variants = { a = "blend", b = "user2vec" }', '"user2vec", which this run does not train'),
        ('variants = { a = "blend", b = { top_n = 5 } }', "top_n, which cannot differ"),
        ('variants = { a = "blend", b = { "lfm.factors" = 5 } }', "may set blend.trending"),
        ('variants = { a = "blend", b = { blend.trending = -1 } }', 'in "b", blend.trending'),
        ('variants = { a = "blend", b = 3 }', '"b" must be "popular"'),
        ('variants = { a = "blend", "v1.2" = "lfm" }', "may hold no dot"),
        ('variants = { a = "blend", b = "lfm" }\nshares = { a = 1 }', "just the variants: a, b"),
        ('variants = { a = "lfm", b = "lfm" }\nshares = { a = 0.2, b = 0.4 }', "add up to 0.6"),
        ('variants = { a = "lfm", b = "lfm" }\nshares = { a = 1, b = 0 }', "experiment.shares.b"),
        ("", "experiment.variants"),
    ],
)
def test_a_faulty_experiment_is_refused_before_any_work(site, lines, words):
    assert words in train(site, f'[experiment]\nname = "x"\n{lines}', code=78).stderr
