"""What can be checked of the bundle without a Superset. check_superset.py does the rest."""

import zipfile

import pytest
import yaml

from tests.sites import Site, postgres_only, recsys, sqlite_only


def exported(site, *flags):
    site.run("superset", *flags)
    return unpacked(site.folder / "recsys-superset.zip")


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return {name: yaml.safe_load(archive.read(name)) for name in archive.namelist()}


def of_kind(bundle, kind):
    return [config for name, config in bundle.items() if name.split("/")[1] == kind]


def test_every_chart_is_placed_and_names_only_columns_of_its_view(site):
    site.run("migrate")
    bundle = exported(site)
    datasets = {dataset["uuid"]: dataset for dataset in of_kind(bundle, "datasets")}
    charts, (dashboard,) = of_kind(bundle, "charts"), of_kind(bundle, "dashboards")
    for chart in charts:
        params, dataset = chart["params"], datasets[chart["dataset_uuid"]]
        used = {
            *params.get("all_columns", ()),
            *params.get("groupby", ()),
            *filter(None, [params.get("x_axis")]),
            *(only["subject"] for only in params["adhoc_filters"]),
            *(m["column"]["column_name"] for m in params.get("metrics", [params.get("metric")])),
        }
        columns = {
            c["column_name"]: c["expression"] or c["column_name"] for c in dataset["columns"]
        }
        used = [columns[name] for name in used]
        site.sql(f"SELECT {', '.join(used)} FROM {dataset['schema']}.{dataset['table_name']}")
        assert chart["viz_type"] != "table" or params["allow_render_html"] is False
    placed = [part for name, part in dashboard["position"].items() if name.startswith("CHART")]
    assert sorted(part["meta"]["uuid"] for part in placed) == sorted(c["uuid"] for c in charts)
    assert exported(site) == bundle


@postgres_only
@pytest.mark.parametrize("place", ["user", "option", "variable", "flag"])
def test_the_bundle_holds_no_password_and_superset_asks_for_it(site, place, monkeypatch):
    site.run("migrate")
    url, flags = site.url, []
    if place == "user":
        url = url.replace("postgres@", "postgres:s3cret@")
    elif place == "option":
        url += "?password=s3cret&sslpassword=s3cret&sslmode=prefer"
    elif place == "variable":
        monkeypatch.setenv("PGPASSWORD", "s3cret")
    else:
        flags = ["--url", url.replace("postgres@", "postgres:s3cret@")]
    bundle = exported(Site(url, site.folder), *flags)
    assert "s3cret" not in str(bundle)
    address = site.url.replace("://postgres@", "+psycopg2://postgres:XXXXXXXXXX@")
    (database,) = of_kind(bundle, "databases")
    assert database["sqlalchemy_uri"] == address + ("?sslmode=prefer" if place == "option" else "")


@postgres_only
def test_two_schemas_share_a_connection_but_no_chart(site):
    site.run("migrate")
    site.run("migrate", "--set=db_schema=other")
    one, other = exported(site), exported(site, "--set=db_schema=other")
    assert [name for name in one if one[name] == other[name]] == [
        "recsys/metadata.yaml",
        "recsys/databases/recsys.yaml",
    ]
    assert {dataset["schema"] for dataset in of_kind(other, "datasets")} == {"other"}


@postgres_only
def test_one_users_likes_need_no_sort_of_everybodys(trained):
    (query,) = filter(None, (dataset["sql"] for dataset in of_kind(exported(trained), "datasets")))
    own = "SELECT * FROM {} WHERE user_id = 7 ORDER BY item_id"
    assert trained.sql(own.format(f"({query}) AS q")) == trained.sql(
        own.format("dashboard_user_likes")
    )
    first = f"SELECT * FROM ({query}) AS q ORDER BY user_id, rated_at DESC LIMIT 100"
    assert "Incremental Sort" in "".join(trained.column(f"EXPLAIN {first}"))


def test_the_url_alone_names_the_database(site):
    site.run("migrate")
    expected = exported(site)
    recsys("superset", "--url", site.url, "--out=alone.zip")
    assert unpacked(site.folder / "alone.zip") == expected


@sqlite_only
def test_a_sqlite_file_is_named_by_its_whole_path(site):
    relative = Site("sqlite:///recsys.db", site.folder)
    relative.run("migrate")
    assert of_kind(exported(relative), "databases")[0]["sqlalchemy_uri"] == site.url


@postgres_only
def test_what_stops_a_bundle_is_said_in_a_line(site):
    assert "recsys load" in site.refuses("superset", code=5)
    site.run("migrate")
    assert ".zip" in site.refuses("superset", "--out=a.txt", code=78)
    assert "same kind" in site.refuses("superset", "--url=sqlite:///a.db", code=78)
    assert "s3cret" not in site.refuses("superset", "--url=analyst:s3cret", code=78)
