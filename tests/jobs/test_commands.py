import json
import subprocess
import sys

import pandas as pd
import pytest
from gensim.models import KeyedVectors

from tests.histories import frame
from tests.scratch_postgres import free_port
from tests.sites import RECSYS, Site, postgres_only, recsys, sample, sqlite_only


def test_the_demo_keeps_to_its_own_file_and_its_query_returns_its_list(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_DB", "sqlite:///precious.db")
    (tmp_path / "recsys.toml").write_text("top_n = 3")
    printed = recsys("demo").stdout
    query = next(line for line in printed.splitlines() if "SELECT" in line)
    rows = Site("sqlite:///recsys-demo.db", tmp_path).sql(query)
    assert len(rows) == 10 and all(title in printed for _, title, _ in rows)
    assert not (tmp_path / "precious.db").exists()


@sqlite_only
@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["status"], ["refresh"]])
def test_a_light_command_imports_no_heavy_library(trained, words):
    command = [sys.executable, "-X", "importtime", RECSYS, *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "gensim", "numba", "pandas"}


def test_show_gives_likes_beside_the_list_with_its_reasons(trained):
    shown, printed = trained.json("show", 1, "-n", 5), trained.run("show", 1).stdout
    assert [row["item_id"] for row in shown["recommendations"]] == trained.list_of(1)[:5]
    assert all(row["rating"] >= 4 for row in shown["likes"]) and len(shown["likes"]) == 5
    for row in shown["recommendations"]:
        assert all(
            word in printed for word in (row["title"], row["reason"], row["because_title"] or "")
        )


@pytest.mark.parametrize("user", ["99999", "abc", "01", "1" * 30])
def test_an_unknown_user_is_one_clear_line(trained, user):
    assert f"No user '{user}'" in trained.refuses("show", user, code=67)


def test_similar_finds_an_item_by_id_or_by_words_of_its_title(trained):
    trained.sql("UPDATE items SET title = 'Misérables, Les (1995)' WHERE item_id = 2")
    trained.sql("UPDATE items SET title = 'Les Misérables II' WHERE item_id = 1")
    near = trained.column(
        "SELECT similar_item_id FROM similar_items WHERE item_id = 2 ORDER BY rank"
    )
    for words in ([2], ["les", "MISERABLES"], ["rables 1995"]):
        assert [row["item_id"] for row in trained.json("similar", *words)["similar"]] == near[:10]
    assert "No item" in trained.refuses("similar", "zzz%", code=67)


def test_a_title_stays_text_on_the_terminal(trained):
    trained.sql("UPDATE items SET title = ?", "[bold]=1+1 <script>[/x] :smile: \x1b[2J")
    for printed in (trained.run("show", 1).stdout, trained.run("similar", 1).stdout):
        assert "[bold]=1+1 <script>[/x] :smile:" in printed and "\x1b" not in printed


def test_exports_hold_the_published_vectors(trained):
    trained.run("export", "lfm", "items", "items.txt")
    trained.run("export", "user2vec", "users", "users.parquet")
    stored = [
        trained.one("SELECT vector FROM item_vectors WHERE model = 'lfm' AND item_id = 3"),
        trained.one("SELECT vector FROM user_vectors WHERE model = 'user2vec' AND user_id = 3"),
    ]
    item, user = stored if trained.postgres else map(json.loads, stored)
    items, users = KeyedVectors.load_word2vec_format("items.txt"), pd.read_parquet("users.parquet")
    assert (len(items), len(users)) == (640, 150)
    assert items["3"] == pytest.approx(item)
    assert users.set_index("user_id").vector[3] == pytest.approx(user)
    assert "lfm" in trained.refuses("export", "user2vec", "items", "x.txt", code=67)
    assert ".parquet" in trained.refuses("export", "lfm", "items", "x.csv", code=78)
    assert "cannot be written" in trained.refuses("export", "lfm", "items", "no/x.txt", code=74)


def test_an_id_with_a_space_survives_word2vec_text(site):
    site.load(frame([(user, 1, 5) for user in ("a b", "a%20b", "=1+1")]))
    site.train("--models=lfm")
    site.run("export", "lfm", "users", "users.txt")
    keys = KeyedVectors.load_word2vec_format("users.txt").index_to_key
    assert set(keys) == {"a%20b", "a%2520b", "%3D1+1"}


@pytest.mark.parametrize(
    "split, moments", [("time", {"nightly", "fresh", "taste"}), ("random", {"random"})]
)
def test_evaluate_compares_every_model_with_the_baselines_and_publishes_nothing(
    trained, split, moments
):
    rows = pd.DataFrame(trained.json("evaluate", "--split", split, "--set=user2vec.epochs=1"))
    assert set(rows.split) == moments
    assert {"blend", "lfm", "user2vec", "lfm-sgd", "popular"} <= set(rows.model)
    assert {"precision", "recall", "ndcg", "hit_rate", "map", "coverage", "novelty"} <= set(
        rows.metric
    )
    ndcg = rows.query("metric == 'ndcg'").groupby("model").value.mean()
    assert ndcg["lfm"] > ndcg["popular"]
    assert trained.one("SELECT count(*) FROM runs") == 1
    assert "hit_rate" in trained.run("evaluate", "--models=lfm", "--split", split).stdout


def test_an_empty_table_is_one_clear_line(site):
    site.run("migrate")
    for job in ("train", "evaluate"):
        assert "are empty" in site.refuses(job, code=65)
    assert "recsys train" in site.refuses("similar", 1, code=4)


def test_an_unreachable_database_is_one_line_without_its_password():
    url = f"postgres://me:hunter%402@127.0.0.1:{free_port()}/db?password=sesame"
    (line,) = recsys("train", "--db", url, "--set=retry_seconds=0", code=69).stderr.splitlines()
    assert "127.0.0.1" in line and "hunter" not in line and "sesame" not in line


@pytest.mark.parametrize("models", ["lfm-sgd", "user2vec", "tests.own_models:LikedTogether"])
def test_with_one_model_recommendations_is_its_list_and_refresh_can_use_it(site, models):
    site.load(*sample())
    site.train("--models", models, "--top-n=7")
    site.sql(
        "INSERT INTO ratings SELECT 999, item_id, rating, rated_at FROM ratings WHERE user_id = 1"
    )
    site.run("refresh", f"--set=models={models}")
    for user in (1, 999):
        query = "SELECT model, item_id FROM model_recommendations WHERE user_id = ? ORDER BY rank"
        assert site.sql(query, user) == [(models, item) for item in site.list_of(user)]
        assert len(site.list_of(user)) == 7


@pytest.mark.parametrize(
    "model, code, cause",
    [
        ("tests.own_models:Broken", 70, "NaN"),
        ("tests.own_models:Unstorable", 70, "frozen dataclass"),
        ("no.such:Model", 78, "No module"),
        ("lmf", 78, '"lfm"'),
    ],
)
def test_a_bad_model_leaves_the_last_run_live(trained, model, code, cause):
    before = trained.list_of(1)
    assert cause in trained.refuses("train", "--models", model, "--force", code=code)
    assert trained.list_of(1) == before


@postgres_only
def test_the_textbook_settings_of_user2vec_work_through_set(trained):
    textbook = "--set=user2vec.window=1000", "--set=user2vec.epochs=20"
    trained.train("--models=user2vec", *textbook, "--force")
    recorded = trained.one("SELECT settings FROM runs WHERE is_live")
    assert (recorded["user2vec"]["window"], recorded["user2vec"]["epochs"]) == (1000, 20)
    assert "db" not in recorded


def test_show_takes_any_time_that_the_table_does(trained):
    trained.sql("UPDATE ratings SET rated_at = ?", "infinity" if trained.postgres else "2460000.5")
    assert {row["rated_at"] for row in trained.json("show", 1)["likes"]} == {None}
