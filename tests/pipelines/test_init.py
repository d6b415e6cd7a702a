import re
import shlex
import tomllib
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest

from recsys import Settings
from tests.sites import Site, postgres_only, recsys, sample

PAGE = (Path(__file__).parents[2] / "docs/your-tables.md").read_text()
CUSTOMER = uuid.UUID(int=7)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def fill_shop(site):
    ratings, films = sample()
    with site.connect() as connection, connection.cursor() as cursor:
        with cursor.copy("COPY app.products FROM STDIN") as copy:
            for film, title, genres in films.iloc[:, :3].itertuples(index=False):
                copy.write_row((f"p{film}", title, genres, film % 10 > 0))
        with cursor.copy("COPY app.reviews FROM STDIN") as copy:
            for user, film, stars, time in ratings.head(4000).itertuples(index=False):
                row = uuid.UUID(int=user), f"p{film}", stars, datetime.fromtimestamp(time, UTC)
                copy.write_row(row)
    site.sql("INSERT INTO app.orders VALUES (1, ?, 'p1', now())", CUSTOMER)


@postgres_only
def test_the_page_leads_from_a_shops_tables_to_a_join(site, monkeypatch):
    tables, roles, grants, join, anti_join, compression = blocks("sql")
    site.sql(tables)
    fill_shop(site)
    site.sql(roles)
    job = site.url.replace("postgres@", "recsys_job@")
    monkeypatch.setenv("RECSYS_MODELS", "lfm")
    for line in blocks("sh")[0].splitlines():
        recsys(*shlex.split(re.sub(r"postgresql://\S+", job, line))[1:])
    site.sql(grants)
    site.sql("CREATE ROLE shop LOGIN IN ROLE recsys_reader")
    site.sql("GRANT USAGE ON SCHEMA app TO shop; GRANT ALL ON ALL TABLES IN SCHEMA app TO shop")
    application = Site(site.url.replace("postgres@", "shop@"), site.folder)
    shown = application.column(join)
    assert shown == site.list_of(CUSTOMER)[:10] == application.column(anti_join)
    assert len(shown) == 10
    with pytest.raises(Exception, match="permission denied"):
        application.sql("TABLE recsys.ratings")

    application.sql("INSERT INTO app.reviews VALUES (?, ?, 5, now())", CUSTOMER, shown[0])
    assert application.column(anti_join)[:9] == shown[1:]
    recsys("refresh")
    assert shown[0] not in application.column(join)

    if site.one("SELECT current_setting('server_version_num')::int") >= 150_000:
        site.sql(compression)
    Path("recsys.toml").write_text(blocks("toml")[0])
    site.sql("ALTER TABLE app.reviews ALTER stars TYPE integer, ADD body text")
    assert Site(job, site.folder).json("load")["blocked"]["added"] > 0
    site.sql("DROP SCHEMA app CASCADE")
    assert site.list_of(CUSTOMER)


@postgres_only
def test_a_missing_grant_or_row_security_is_an_error(site):
    site.sql(
        "CREATE TABLE public.seen AS SELECT 1 AS user_id, 2 AS item_id;"
        "CREATE ROLE narrow LOGIN; CREATE SCHEMA recsys AUTHORIZATION narrow"
    )
    Path("recsys.toml").write_text('[source.ratings]\ntable = "seen"')
    job = Site(site.url.replace("postgres@", "narrow@"), site.folder)
    assert "SELECT on the table" in job.refuses("load", code=77)
    site.sql("GRANT SELECT (user_id, item_id) ON seen TO narrow")
    assert job.json("load")["ratings"]["added"] == 1
    site.sql("ALTER TABLE seen ENABLE ROW LEVEL SECURITY")
    assert "BYPASSRLS" in job.refuses("load", "--force", code=77)
    assert site.one("SELECT count(*) FROM ratings") == 1


def test_without_a_table_it_writes_examples_that_change_nothing_and_are_valid():
    recsys("init")
    text = Path("recsys.toml").read_text()
    assert tomllib.loads(text) == {}
    assert not Path("recsys.db").exists()
    Path("recsys.toml").write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", text))
    assert Settings().source.blocked.where == "NOT in_stock"


def test_it_never_overwrites_a_file():
    Path("recsys.toml").write_text("top_n = 7")
    assert "exists" in recsys("init", code=74).stderr
    recsys("init", "--config", "other.toml", "--db", "sqlite:///lists.db")
    assert Settings().top_n == 7
    assert Settings(config="other.toml").db == f"sqlite:///{Path.cwd()}/lists.db"


def test_its_file_names_the_same_databases_from_any_folder(tmp_path, monkeypatch):
    Site("sqlite:///app.db", tmp_path).sql("CREATE TABLE seen AS SELECT 1 AS user_id, 2 AS item_id")
    recsys("init", "seen", "--source", "sqlite:///app.db")
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    recsys("load", "--config", tmp_path / "recsys.toml")
    assert not list(Path().iterdir())
    lists = Site(f"sqlite:///{tmp_path}/recsys.db", tmp_path)
    assert lists.sql("SELECT user_id, item_id FROM ratings") == [(1, 2)]


def test_a_column_that_it_cannot_tell_is_left_to_fill_in(site):
    where = "public." if site.postgres else ""
    site.sql(f'CREATE TABLE {where}"Seen" ("Kunde\n""#" text, "itemId" integer, "updatedAt" date)')
    assert "fill in: user_column of Seen" in site.run("init", "Seen").stdout
    assert "source.ratings.user_column" in site.refuses("load", code=78)
    (table,) = tomllib.loads(Path("recsys.toml").read_text())["source"]["ratings"]
    assert (table["item_column"], table["updated_column"]) == ("itemId", "updatedAt")


@postgres_only
def test_it_writes_the_types_of_ids_and_no_password(site):
    site.sql("CREATE TABLE public.seen (user_id uuid, item_id integer)")
    url = site.url.replace("postgres@", "postgres:hunter22@") + "?password=hunter22&sslmode=prefer"
    said = recsys("init", "seen", "--source", url).stdout
    assert "hunter22" not in said + Path("recsys.toml").read_text()
    settings = Settings()
    assert settings.source.db == f"{site.url}?sslmode=prefer"
    assert (settings.user_id_type, settings.item_id_type) == ("uuid", "integer")
