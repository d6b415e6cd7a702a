"""The report in a real browser. Run by `sh tests/dashboard/check.sh browser`."""

import re

import pytest

from tests.dashboard.browser import DESKTOP, PHONE, Tab, open_browser
from tests.dashboard.nights import (
    HOSTILE,
    add_new_items,
    as_analyst,
    get_rejected,
    hostile_items,
    load_for_replay,
    load_shop,
    replay,
    replay_experiment,
)
from tests.sites import QUICK, Site, postgres_only, sample, sqlite_only

OVERFLOWING = """[...document.querySelectorAll('html, figure, article, .answers a')]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText.slice(0, 40))"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as running:
        yield running


def looked_at(browser, site, name):
    """The page's text, once it has proved sound at each width."""
    site.run("report")
    address = (site.folder / "recsys-report.html").as_uri()
    for width in (320, PHONE, 768, DESKTOP):
        tab = Tab(browser, width)
        tab.page.goto(address, wait_until="networkidle")
        tab.screenshot(f"{name}-{width}", full_page=True)
        assert (tab.requests, tab.errors) == ([address], [])
        assert tab.page.evaluate(OVERFLOWING) == []
    return tab.page.inner_text("body")


@sqlite_only
def test_ten_runs(browser, site):
    load_for_replay(site, 2000)
    add_new_items(site)
    replay(site, 10, *QUICK)
    text = looked_at(browser, site, "report")
    assert (
        "Later likes in the top 10" in text
        and "Over time" in text
        and "New items that are in a list" in text
    )
    get_rejected(site, *QUICK)
    assert "No: the last run was rejected" in looked_at(browser, site, "report-rejected")


@sqlite_only
def test_a_shop_with_an_experiment(browser, site):
    load_shop(site, 1500)
    replay_experiment(site, 5, *QUICK)
    text = looked_at(browser, site, "report-shop")
    assert "Yes: ours does better" in text and "Events by kind" in text
    assert not re.search(r"\b(rat(ed|ings?)|like[ds])\b", text, re.IGNORECASE)


@postgres_only
def test_a_first_run_and_a_rejected_one_with_and_without_the_grant_on_single_users(browser, site):
    site.load(*sample())
    site.train()
    readers = {
        role: Site(as_analyst(site, role, single_users=role == "analyst"), site.folder)
        for role in ("analyst", "guest")
    }
    for role, reader in readers.items():
        text = looked_at(browser, reader, f"report-first-{role}")
        assert "Run 1 is live" in text and ("A few users" in text) == (role == "analyst")
    get_rejected(site, *QUICK)
    for role, reader in readers.items():
        text = looked_at(browser, reader, f"report-rejected-{role}")
        assert "No: the last run was rejected" in text
        assert ("A few users" in text) == (role == "analyst")


@sqlite_only
def test_titles_that_are_markup_or_very_long(browser, site):
    ratings, films = sample()
    site.load(ratings, hostile_items(films))
    replay(site, 2, *QUICK)
    get_rejected(site, *QUICK)
    text = looked_at(browser, site, "hostile")
    assert all(title in text for title in HOSTILE)


@sqlite_only
def test_one_run_without_items_or_times(browser, site):
    site.load(sample()[0].drop(columns="timestamp"))
    site.train()
    assert "Nothing to count yet" in looked_at(browser, site, "bare")
