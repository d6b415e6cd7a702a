"""The manual's examples run, and it leaves nothing out."""

import re
from pathlib import Path

import pytest
import typer
from recsys.jobs.main import app

import recsys
from recsys import errors
from recsys.settings import keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_every_query_of_the_sql_page_and_the_readme_returns_rows(trained):
    trained.sql("CREATE TABLE subscribers AS SELECT DISTINCT user_id AS id FROM ratings")
    for query in blocks("README.md", "sql") + blocks("docs/sql.md", "sql"):
        if query.startswith("CREATE"):
            trained.sql(query)
        elif "SQLite only" in query or "With events" in query:  # other tests run these
            continue
        elif trained.postgres or "Postgres only" not in query:
            assert len(trained.sql(query)) >= 5, query


def test_the_weekly_mail_never_repeats_an_item_and_takes_none_off_the_page(trained):
    trained.sql("CREATE TABLE subscribers AS SELECT 1 AS id UNION SELECT 2")
    table, mail = (query for query in blocks("docs/sql.md", "sql") if "mailed" in query)
    trained.sql(table)
    page = trained.list_of(1)
    expected = {(user, item) for user in (1, 2) for item in trained.list_of(user)[:10]}
    first, second = trained.sql(mail), trained.sql(mail)
    assert len(first) == 10 and {*first, *second} == expected
    assert trained.list_of(1) == page


def test_the_python_page_runs_from_top_to_bottom():
    names = {"__name__": __name__}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["run"].is_live and len(names["model"].recommend([42], n=10)) == 10


def test_every_command_and_flag_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"recsys {name}" in page
        for flag in (option.opts[0] for option in command.params if option.opts[0][0] == "-"):
            assert flag in page, f"{name} {flag}"


def test_every_setting_function_and_exit_code_is_documented():
    for key in keys():
        if key.startswith(("source.", "files.")):  # their pages name them within the section
            assert key.rpartition(".")[2] in MANUAL
        else:
            assert f"`{key.replace('lfm_sgd', 'lfm-sgd')}`" in MANUAL
    for name in dir(recsys):
        assert getattr(recsys, name) and name in (ROOT / "docs/python.md").read_text()
    for kind in errors.RecsysError.__subclasses__():
        assert re.search(rf"^\| {kind.exit_code} \|", MANUAL, re.MULTILINE), kind


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
