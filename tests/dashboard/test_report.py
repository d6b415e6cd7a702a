import re
import uuid
from html.parser import HTMLParser

import pytest

from tests.dashboard.nights import (
    EXPERIMENT,
    HOSTILE,
    as_analyst,
    hostile_items,
    load_shop,
    replay,
    sell_more_to,
)
from tests.sites import Site, postgres_only, sample

LFM = ("--models=lfm", "--set=lfm.weight=3", "--set=lfm.penalty=10")
TWO_VARIANTS = (*EXPERIMENT, "--set=experiment.variants.ours=lfm")


class Page(HTMLParser):
    """The report of a site: its words by section, and its tags and links."""

    def __init__(self, site, *flags):
        super().__init__()
        self.tags, self.links, self._words, self._section = set(), [], {}, "head"
        site.run("report", *flags)
        self.feed((site.folder / "recsys-report.html").read_text("utf-8"))
        self.sections = {name: " ".join(" ".join(w).split()) for name, w in self._words.items()}
        del self.sections["head"]
        self.text = " ".join(self.sections.values())
        assert not re.search(r"\b(None|nan|inf)\b", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        if tag in ("header", "section"):
            self._section = dict(attributes).get("id", tag)

    def handle_data(self, data):
        self._words.setdefault(self._section, []).append(data)


def test_the_page_gives_the_figures_of_the_views(site):
    site.load(*sample())
    replay(site, 3, *LFM)
    page = Page(site)

    def shows(section, form, query):
        found = site.sql(query)
        assert found
        for row in found:
            assert form.format(*row) in page.sections[section]

    outcomes, live = "FROM dashboard_outcomes", "WHERE is_live"
    shows("header", "{} {} {}", "SELECT question, answer, detail FROM dashboard_answers")
    counts = "run_id, users, likes, hits, popular_hits"
    shows("worked", "{} {} {} {} {}", f"SELECT {counts} {outcomes}")
    shows("worked", "What users see, run {}: {:.1%}", f"SELECT run_id, hit_share {outcomes}")
    shows("good", "{} {:.3f}", f"SELECT series, ndcg FROM dashboard_quality {live} AND enough")
    shows("shown", "{:.1%} of the catalogue", f"SELECT coverage FROM dashboard_lists {live}")
    shows("shown", "{:.1%} of the average", f"SELECT changed FROM dashboard_lists {live}")
    shows("shown", "{} {:.1%}", f"SELECT label, recommended_share FROM dashboard_reasons {live}")
    for name, view in (("label", "popularity"), ("category", "categories")):
        shares = f"SELECT {name}, recommended_share, liked_share FROM dashboard_{view} {live}"
        shows("shown", "{} {:.1%} {:.1%}", shares)
    shows("personal", "run {}: {:.1%}", "SELECT run_id, overlap FROM dashboard_lists")
    top = "SELECT title, user_share FROM dashboard_top_items WHERE rank <= 10"
    shows("personal", "{} {:.1%}", top)
    shows("topics", "{}", "SELECT title FROM dashboard_topics WHERE rank <= 4")
    shows("healthy", "{}", f"SELECT stage FROM dashboard_stages {live}")


def test_a_score_of_too_few_users_is_left_out_of_the_trend(site):
    site.load(*sample(60))
    replay(site, 3, *LFM)
    site.sql("UPDATE run_metrics SET users = CASE run_id WHEN 2 THEN 1 ELSE 50 END")
    section = Page(site).sections["good"]
    assert "run 1:" in section and "run 2:" not in section
    assert "Left out for too few: 1 run." in section


def test_a_shop_is_told_of_purchases_and_orders_and_never_of_ratings(site):
    load_shop(site, 60)
    site.train(*LFM)
    page = Page(site)
    assert not re.search(r"\b(rat(ed|ings?)|like[ds])\b", page.text, re.IGNORECASE)
    assert "The rest of an order or a visit" in page.sections["good"]
    kinds = site.sql("SELECT kind, count(*) FROM events GROUP BY kind")
    assert sorted(site.sql("SELECT kind, events FROM dashboard_events")) == sorted(kinds)
    assert f"Purchases {dict(kinds)['purchase']:,}" in page.sections["healthy"]


@postgres_only
def test_without_the_grant_on_single_users_only_they_are_left_out(trained):
    url = as_analyst(trained, f"analyst_{uuid.uuid4().hex[:8]}", single_users=False)
    analyst = Site(url, trained.folder)
    assert set(Page(trained).sections) - set(Page(analyst).sections) == {"users"}
    assert "dashboard_user" in analyst.refuses("report", "--user=1", code=77)


def test_titles_stay_text_and_the_page_needs_nothing_else(trained):
    trained.run("load", "--items", trained.file("items.csv", hostile_items(sample()[1])))
    page = Page(trained)
    assert all(title in page.text for title in HOSTILE)
    assert not page.tags & {"script", "img"}
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_users_are_named_only_on_request(site):
    ratings, films = sample(60)
    site.load(ratings.assign(userId=ratings.userId.map("{}@example.com".format)), films)
    site.train(*LFM)
    assert Page(site).sections["users"].count("A user with") == 3
    assert "example.com" not in (site.folder / "recsys-report.html").read_text("utf-8")

    section = Page(site, "--user=7@example.com").sections["users"]
    assert "User 7@example.com" in section and "A user with" not in section
    shown = site.json("show", "7@example.com")
    assert all(row["title"] in section for row in shown["likes"])
    assert all(f"{row['rank']} {row['title']}" in section for row in shown["recommendations"])
    assert "No user 'nobody'" in site.refuses("report", "--user=nobody", code=67)


def test_one_run_without_items_times_or_ratings_gives_a_sensible_page(site):
    site.load(sample(60)[0][["userId", "movieId"]])
    site.train(*LFM)
    page = Page(site)
    assert "Nothing to count yet" in page.sections["worked"]
    assert "hidden at random" in page.sections["good"]
    assert "largest categories" not in page.text
    assert site.one("SELECT label FROM topics WHERE topic_id = 1") in page.sections["topics"]
    top = site.one("SELECT item_id FROM dashboard_top_items WHERE rank = 1")
    assert f"Item {top} " in page.sections["personal"]


@pytest.mark.parametrize("pairs", ["1,1", "1,1\n1,2\n2,1"])
def test_a_handful_of_ratings_gives_a_page(site, pairs):
    site.load(f"userId,movieId\n{pairs}\n")
    site.train(*LFM)
    site.train(*LFM)
    assert "too few ratings" in Page(site).sections["good"]


def test_a_rejected_run_and_a_rollback_show_at_the_top(trained):
    trained.train(*LFM, "--force")
    trained.run("rollback")
    assert "Run 2 was rolled back" in Page(trained).sections["header"]
    trained.sql("DELETE FROM ratings WHERE user_id > 20")
    trained.train(*LFM, code=3)
    page = Page(trained)
    assert "Is it healthy? No: the last run was rejected Run 1 is live" in page.sections["header"]
    assert trained.one("SELECT error FROM runs WHERE run_id = 3")[:80] in page.sections["healthy"]


def test_what_stops_a_report_is_said_in_a_line(site):
    site.run("migrate")
    assert "recsys train" in site.refuses("report", code=4)
    assert ".html" in site.refuses("report", "--out=recsys.db", code=78)
    assert not list(site.folder.glob("*.html"))


def test_a_folder_that_is_missing_is_named(trained):
    assert "nowhere" in trained.refuses("report", "--out=nowhere/a.html", code=74)


def test_an_experiment_is_drawn_and_answers_its_question(site):
    load_shop(site, 400)
    site.train(*LFM, *TWO_VARIANTS)
    assert "Does it make a difference? Too early to tell" in Page(site).sections["header"]
    sell_more_to(site, "ours")
    site.train(*LFM, *TWO_VARIANTS, "--force")
    page = Page(site)
    assert "Does it make a difference? Yes: ours does better" in page.sections["header"]
    query = (
        "SELECT lift, lift_low, lift_high, verdict FROM dashboard_experiments WHERE position = 1"
    )
    for row in site.sql(query):
        assert "{:+.1%} , from {:+.1%} to {:+.1%} {}".format(*row) in page.sections["experiment"]
