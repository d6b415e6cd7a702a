"""The bundle in a real Superset and browser. Run by `sh tests/dashboard/check.sh superset`."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import Tab, open_browser
from tests.dashboard.nights import (
    EXPERIMENT,
    HOSTILE,
    Nights,
    add_new_items,
    as_analyst,
    get_rejected,
    hostile_items,
    load_for_replay,
    load_shop,
    replay,
    replay_experiment,
)
from tests.dashboard.scratch_superset import scratch_superset
from tests.sites import QUICK, postgres_only, recsys, sample

CHARTS = "[data-test=chart-grid-component]:visible"
FIRST_CHARTS = {"Overview": "In short", "Experiments": "Lift", "One user": "What they"}
# Null until each chart in sight has settled; then its name, and "data", "empty" or its complaint.
# A canvas has data once it has a pixel of real colour below its legend, as no axis or label has.
STATES = """() => {
    const coloured = canvas => canvas.getContext('2d')
        .getImageData(0, 40, canvas.width, canvas.height).data
        .some((red, k, all) => k % 4 == 0 && all[k + 3] > 200 && Math.abs(red - all[k + 2]) > 60)
    const state = chart => {
        const find = selector => chart.querySelector(selector), canvas = find('canvas')
        const complaint = find('[role=alert], [data-test=warning]')
        if (complaint) return complaint.innerText || (find('tbody td') ? 'cut short' : null)
        if (chart.textContent.includes('No results were returned')) return 'empty'
        const number = /^[\\d,.]+%?$/.test(find('.header-line')?.textContent)
        return number || find('tbody td') || (canvas && coloured(canvas)) ? 'data' : null
    }
    const states = [...document.querySelectorAll('[data-test=chart-grid-component]')]
        .filter(chart => chart.checkVisibility())
        .map(chart => [chart.dataset.testChartName, state(chart)])
    return states.every(([name, found]) => found) ? Object.fromEntries(states) : null
}"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def superset():
    with scratch_superset() as running:
        yield running


@pytest.fixture
def tab(superset):
    with open_browser() as browser:
        tab = Tab(browser, 1280, 5800)
        tab.page.set_default_timeout(120_000)
        superset.log_in(tab.page)
        yield tab


@pytest.fixture(scope="module")
def passwords(server):
    rules = server.home / "data/pg_hba.conf"
    rules.write_text("host all analyst,guest,boss 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    server.administer("SELECT pg_reload_conf()")


def import_bundle(superset, tab, site, url=None, again=False):
    """By the docs' command and the dialog, as an analyst does. Returns the dashboard's address."""
    recsys("superset", *(["--url", url] if url else ["--db", site.url]))
    page = tab.page
    if not again:
        superset.empty(page)
    page.goto(f"{superset.url}/dashboard/list/")
    page.click("[data-test=import-button]")
    page.set_input_files("input[type=file]", site.folder / "recsys-superset.zip")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Import").click()
    if again:
        page.fill("[data-test=overwrite-modal-input]", "OVERWRITE")
        dialog.get_by_role("button", name="Overwrite").click()
    elif url:
        page.fill("input[type=password]", "change-me")
        dialog.get_by_role("button", name="Import").click()
    expect(dialog).to_be_hidden()
    tab.errors.clear()  # the refusal by which Superset asks for a password, or to overwrite
    link = page.get_by_role("link", name=f"Recommendations ({site.url.rpartition('/')[2]})")
    return superset.url + link.get_attribute("href")


def drawn(tab, title, picture=None):
    """Opens a tab of the dashboard. Returns the state of each chart, by its name."""
    page = tab.page
    page.get_by_role("tab", name=title).click()
    expect(page.locator(CHARTS).first).to_contain_text(FIRST_CHARTS[title])
    states = page.wait_for_function(STATES, polling=1000).json_value()
    if picture:
        page.wait_for_timeout(1500)  # lines grow for a second
        tab.screenshot(picture)
    return states


def amiss(states):
    return {name: state for name, state in states.items() if state != "data"}


def assert_first_users_drawn(tab, picture=None):
    """With no user chosen, both tables stop at their limit of rows, and Superset marks that."""
    states = drawn(tab, "One user", picture)
    assert list(states.values()) == ["cut short"] * 2
    return states


def assert_answers_at_the_top(page, site):
    table = page.locator("[data-test-chart-name='In short']")
    assert table.bounding_box()["y"] < 400
    for question, answer in site.sql("SELECT question, answer FROM dashboard_answers"):
        expect(table.locator("tr", has_text=question)).to_contain_text(answer)


def choose_user(page, user):
    page.locator(".ant-select").click()
    page.keyboard.type(str(user), delay=50)
    page.locator(".ant-select-item-option").get_by_text(str(user), exact=True).click()
    page.get_by_role("button", name="Apply").click()


@postgres_only
def test_a_film_site_from_its_first_run_to_a_rejected_one(superset, tab, site, passwords):
    load_for_replay(site, 1500)
    add_new_items(site)
    nights = Nights(site, 4)
    site.train()
    address, page = import_bundle(superset, tab, site, as_analyst(site)), tab.page
    page.goto(address)
    assert set(amiss(drawn(tab, "Overview", "superset-first")).values()) == {"empty"}
    assert_answers_at_the_top(page, site)
    assert_first_users_drawn(tab)

    for _ in range(4):
        nights.advance()
        site.train("--force")
    page.goto(address)
    charts = drawn(tab, "Overview", "superset")
    assert amiss(charts) == {}
    charts |= assert_first_users_drawn(tab, "superset-no-user")
    charts |= drawn(tab, "Experiments", "superset-no-experiment")
    with zipfile.ZipFile(site.folder / "recsys-superset.zip") as bundle:
        assert len(charts) == sum("/charts/" in name for name in bundle.namelist())

    drawn(tab, "One user")
    user = site.one("SELECT max(user_id) FROM likes")  # one that the filter does not offer
    choose_user(page, user)
    query = "SELECT title FROM dashboard_user_list WHERE user_id = ? ORDER BY rank"
    shown = page.locator(CHARTS).last
    expect(shown.locator("tbody td:nth-child(3)")).to_have_text(site.column(query, user))
    expect(shown.locator("tbody td").first).to_have_text(str(user))
    assert amiss(drawn(tab, "One user", "superset-user")) == {}
    page.get_by_role("button", name="Clear all").click()
    if (apply := page.get_by_role("button", name="Apply")).is_enabled():
        apply.click()
    expect(shown.locator("tbody td").first).to_have_text(
        str(site.one("SELECT min(user_id) FROM ratings"))
    )
    assert_first_users_drawn(tab)

    get_rejected(site, *QUICK)
    site.sql("UPDATE run_metrics SET value = 0.3 WHERE metric = 'overlap'")
    page.goto(address)
    assert amiss(drawn(tab, "Overview", "superset-rejected")) == {}
    answers = page.locator("[data-test-chart-name='In short'] tbody td:nth-child(2)")
    colours = answers.evaluate_all("cells => cells.map(td => getComputedStyle(td).backgroundColor)")
    assert len(set(colours)) == 4  # bad, unknown, good and mixed
    assert_answers_at_the_top(page, site)
    assert tab.errors == []


@postgres_only
def test_a_shops_first_run_without_the_grant_on_single_users(superset, tab, site, passwords):
    load_shop(site, 1000)
    url = as_analyst(site, "guest", single_users=False)
    import_bundle(superset, tab, site, url)  # in the words for a film site, since no run is live
    site.train()
    tab.page.goto(import_bundle(superset, tab, site, url, again=True))
    assert amiss(drawn(tab, "Overview", "superset-shop-first")) == {
        "Later purchases that were in the top 10": "empty",
        "Later purchases, counted": "empty",
    }
    assert_answers_at_the_top(tab.page, site)
    assert tab.errors == []
    refusals = drawn(tab, "One user", "superset-no-grant").values()
    assert len(refusals) == 2 and all("error" in refusal.lower() for refusal in refusals)


@postgres_only
def test_a_shops_experiment_and_rejected_run_without_that_grant(superset, tab, site, passwords):
    load_shop(site, 1500)
    replay_experiment(site, 5, *QUICK)
    url, page = as_analyst(site, "boss", single_users=False), tab.page
    page.goto(address := import_bundle(superset, tab, site, url))
    assert amiss(drawn(tab, "Overview", "superset-shop")) == {}
    assert not re.search(r"\b(rat(ed|ings?)|like[ds])\b", page.inner_text("body"), re.IGNORECASE)
    assert amiss(drawn(tab, "Experiments", "superset-experiment")) == {}
    expect(page.locator(CHARTS).last.locator("tbody tr")).to_have_text([re.compile("^springrun")])

    get_rejected(site, *QUICK, *EXPERIMENT, table="events")
    page.goto(address)
    assert amiss(drawn(tab, "Overview", "superset-shop-rejected")) == {}
    assert_answers_at_the_top(page, site)
    assert tab.errors == []


def test_titles_stay_text_on_either_database(superset, tab, site):
    ratings, films = sample()
    spelled = ratings.userId.map("00000000-0000-0000-0000-{:012}".format)
    site.load(ratings.assign(userId=spelled), hostile_items(films), "--set=user_id_type=uuid")
    replay(site, 2, *QUICK)
    page = tab.page
    page.goto(import_bundle(superset, tab, site))
    drawn(tab, "Overview")
    text = page.locator("[data-test-chart-name='Most recommended']").text_content()
    assert all(title in text.replace("\N{SOFT HYPHEN}", "") for title in HOSTILE)
    page.locator("[data-test-chart-name^=Categories] canvas").hover()  # its tooltip is HTML
    assert_first_users_drawn(tab)
    assert page.locator("img[src=x]").count() == 0
    assert tab.errors == []
