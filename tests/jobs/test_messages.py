import os

import pytest

from tests.sites import recsys, sample, sqlite_only


@pytest.mark.parametrize(
    ("key", "suggested"),
    [
        ("top_m", "top_n"),
        ("encoding", "files.encoding"),
        ("lfm.factor", "lfm.factors"),
        ("mood", ""),
    ],
)
def test_a_setting_is_suggested_only_if_it_is_near(key, suggested):
    said = recsys("status", f"--set={key}=1", code=78).stderr
    assert f'Did you mean "{suggested}"' in said if suggested else "Did you mean" not in said


@pytest.mark.parametrize("before", [[], ["train"], ["load"], ["load", "--ratings"], ["forget"]])
def test_a_stray_url_is_not_repeated(before):
    said = recsys(*before, "postgresql://app:hunter2@127.0.0.1/shop", code=78).output
    assert "--db" in said
    assert "hunter2" not in said


@sqlite_only
def test_a_list_of_columns_is_whole(site):
    names = [f"field_{n}" for n in range(40)]
    file = site.file("r.csv", ",".join(names) + "\n" + ",".join("x" * 40))
    said = site.refuses("load", "--ratings", file, code=65)
    assert all(f'"{name}"' in said for name in names)


def test_similar_knows_titles_that_are_numbers_and_items_that_are_not_trained(site):
    ratings, films = sample(40)
    site.load(ratings, films.replace({"title": {films["title"][4]: "300 (2006)"}}))
    site.train("--models=lfm")
    assert "300 (2006) [5]" in site.run("similar", 300).stdout
    site.run("load", "--items", site.file("new.csv", "movieId,title\n7000,Zebra Crossing\n"))
    for name in (7000, "zebra"):
        assert "not yet trained" in site.refuses("similar", name, code=67)
    assert "No item" in site.refuses("similar", 7001, code=67)


def test_forget_names_an_id_that_nobody_has(site):
    site.load("user,item\n1,1\n")
    said = site.run("forget", 1, 2).stderr
    assert "No user '2'" in said
    assert "No user '1'" not in said


@sqlite_only
def test_a_summary_survives_a_locale_that_lacks_its_letters(site):
    file = site.folder / "m.csv"
    file.write_text("id,title\n1,Léon\n", "utf-8")
    process = site.spawn("load", "--items", file, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"L\xe9on" in process.communicate()[0]
    assert process.returncode == 0
