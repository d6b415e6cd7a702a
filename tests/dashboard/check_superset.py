"""The bundle in a real Superset and browser. Run by `sh tests/dashboard/check.sh superset`."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import Tab, open_browser
from tests.dashboard.nights import HOSTILE, as_analyst, hostile_items, load_for_replay, replay
from tests.dashboard.scratch_superset import scratch_superset
from tests.sites import QUICK, postgres_only, sample

CHARTS = "[data-test=chart-grid-component]:visible"
# Whether a canvas has a pixel of real colour below its legend, as no axis or label has.
COLOURED = """canvas => canvas.getContext('2d')
    .getImageData(0, 40, canvas.width, canvas.height).data
    .some((red, k, all) => k % 4 == 0 && all[k + 3] > 200 && Math.abs(red - all[k + 2]) > 60)"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def superset():
    with scratch_superset() as running:
        yield running


@pytest.fixture
def tab(superset):
    with open_browser() as browser:
        tab = Tab(browser, 1280, 3500)
        tab.page.set_default_timeout(60_000)
        superset.log_in(tab.page)
        yield tab


def open_dashboard(superset, tab, site, url=None):
    """Import by the dialog, as an analyst does. Returns the answers to the charts' queries."""
    site.run("superset", *(["--url", url] if url else []))
    page = tab.page
    superset.empty(page)
    page.goto(f"{superset.url}/dashboard/list/")
    page.click("[data-test=import-button]")
    page.set_input_files("input[type=file]", site.folder / "recsys-superset.zip")
    confirm = page.get_by_role("dialog").get_by_role("button", name="Import")
    confirm.click()
    if url:
        page.fill("input[type=password]", "change-me")
        tab.errors.clear()  # the refusal by which Superset asks for the password
        confirm.click()
    link = page.get_by_role("link", name=f"Recommendations ({site.url.rpartition('/')[2]})")
    address = link.get_attribute("href")
    answers = []
    page.on("response", lambda answer: "/chart/data" in answer.url and answers.append(answer))
    page.goto(superset.url + address)
    return answers


def drawn(page):
    """The names of the charts in sight, once each has drawn data."""
    expect(page.locator(CHARTS).first).to_be_visible()
    names = []
    for chart in page.locator(CHARTS).all():
        names.append(chart.get_attribute("data-test-chart-name"))
        kind = chart.get_attribute("data-test-viz-type")
        if kind == "table":
            expect(chart.locator("tbody td").last).to_be_attached()
        elif kind == "big_number_total":
            expect(chart.locator(".header-line")).to_have_text(re.compile(r"^[\d,.]+%?$"))
        else:
            page.wait_for_function(COLOURED, arg=chart.locator("canvas").first.element_handle())
        expect(chart.locator("[role=alert], [data-test=warning]")).to_have_count(0)
    return names


def choose_user(page, user):
    page.locator(".ant-select").click()
    page.keyboard.type(str(user), delay=50)
    page.locator(".ant-select-item-option").get_by_text(str(user), exact=True).click()
    page.get_by_role("button", name="Apply").click()


def assert_all_answered(tab, answers):
    for answer in answers:
        assert answer.ok and all(result["rowcount"] for result in answer.json()["result"])
    assert tab.errors == []


@postgres_only
def test_every_chart_draws_over_ten_runs_for_a_read_only_role(superset, tab, site, server):
    load_for_replay(site, 2000)
    replay(site, 10, *QUICK)
    rules = server.home / "data/pg_hba.conf"
    rules.write_text("host all analyst 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    server.administer("SELECT pg_reload_conf()")
    answers, page = open_dashboard(superset, tab, site, as_analyst(site)), tab.page

    names = drawn(page)
    page.wait_for_timeout(1500)  # lines grow for a second
    tab.screenshot("superset")
    page.get_by_role("tab", name="One user").click()
    expect(page.locator(CHARTS)).to_have_count(2)
    names += drawn(page)
    with zipfile.ZipFile(site.folder / "recsys-superset.zip") as bundle:
        assert len(set(names)) == sum("/charts/" in name for name in bundle.namelist())

    user = site.one("SELECT max(user_id) FROM likes")  # one that the filter does not offer
    choose_user(page, user)
    query = "SELECT title FROM dashboard_user_list WHERE user_id = ? ORDER BY rank"
    cells = page.locator(CHARTS).last.locator("tbody td:nth-child(2)")
    expect(cells).to_have_text(site.column(query, user))
    tab.screenshot("superset-user")
    assert_all_answered(tab, answers)


def test_titles_stay_text_on_either_database(superset, tab, site):
    ratings, films = sample()
    spelled = ratings.userId.map("00000000-0000-0000-0000-{:012}".format)
    site.load(ratings.assign(userId=spelled), hostile_items(films), "--set=user_id_type=uuid")
    replay(site, 3, *QUICK)
    answers, page = open_dashboard(superset, tab, site), tab.page
    drawn(page)
    text = page.locator("[data-test-chart-name='Most recommended']").text_content()
    assert all(title in text.replace("\N{SOFT HYPHEN}", "") for title in HOSTILE)
    page.locator("[data-test-chart-name=Categories] canvas").hover()  # its tooltip is HTML
    page.get_by_role("tab", name="One user").click()
    expect(page.locator(CHARTS)).to_have_count(2)
    drawn(page)
    assert page.locator("img[src=x]").count() == 0
    assert_all_answered(tab, answers)
