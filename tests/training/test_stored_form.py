"""Whoever can write the database can write a run's stored models, so reading trusts none of it."""

import io
import json
import random
import sys
import zlib

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Lfm, LfmSgd, Settings, User2Vec
from recsys.errors import BadModel
from recsys.publish.user_rows import user_rows
from recsys.ranking.request import Exclusions, Request
from recsys.training import classes
from recsys.training.trained import Trained, from_bytes, to_bytes, without_users
from tests.histories import checkerboard
from tests.own_models import LikedTogether

OWN = "tests.own_models:LikedTogether"
MODELS = {
    "lfm": Lfm(factors=4),
    "sgd": LfmSgd(factors=4, epochs=2),
    "words": User2Vec(dimensions=4, epochs=1),
}


@pytest.fixture(autouse=True)
def no_model_was_given_before(monkeypatch):
    monkeypatch.setattr(classes, "_given", set())


@pytest.fixture(scope="module", params=["timed", "untimed"])
def run(request):
    ratings = checkerboard(users=40, items=20)
    films = pd.DataFrame({"movieId": range(20), "genres": ["even", "odd"] * 10})
    fitted = recsys.fit(
        ratings if request.param == "timed" else ratings.iloc[:, :3], MODELS, items=films
    )
    known = fitted.ratings
    trained = Trained(known.items, 5, 4, fitted.fitted.blend, np.zeros(20, bool), 5, 5, False)
    return to_bytes(trained, Settings()), known


def opened(data):
    stream = io.BytesIO(data)
    nodes = json.loads(np.load(stream).tobytes())
    return nodes, [np.load(stream) for node in nodes if node[0] == "array"]


def sealed(nodes, arrays):
    """With the right checksum, as someone would write them on purpose."""
    stream = io.BytesIO()
    for array in (np.frombuffer(json.dumps(nodes).encode(), np.uint8), *arrays):
        np.save(stream, array)
    return stream.getvalue() + zlib.crc32(stream.getvalue()).to_bytes(4)


def use(data, ratings):
    trained = from_bytes(data, Settings())
    history = ratings.over(trained.items)
    assert list(user_rows(trained, Request(history, Exclusions.of(trained.items))))
    without_users(Settings(), data, [1])


def test_our_classes_are_stored_by_tag_and_not_by_module(run):
    assert b"recsys" not in run[0]
    use(sealed(*opened(run[0])), run[1])


@pytest.mark.parametrize(
    "name",
    ["planted:Evil", "os:system", "pstats:StatsProfile", "tests.own_models:Together", "lfm/2"],
)
def test_a_foreign_name_is_refused_and_nothing_is_imported(run, name, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('It ran.')")
    monkeypatch.syspath_prepend(tmp_path)
    nodes, arrays = opened(run[0])
    next(node for node in nodes if node[:2] == ["dataclass", "lfm/1"])[1] = name
    before = set(sys.modules)
    with pytest.raises(BadModel, match=name):
        from_bytes(sealed(nodes, arrays), Settings())
    assert set(sys.modules) == before


@pytest.mark.parametrize("index", [-1, 20, 2**31 - 1])
def test_an_index_out_of_range_is_refused(run, index):
    nodes, arrays = opened(run[0])
    matrices = [nodes[node[1]][1] for node in nodes if node[0] == "sparse" and node[2][1] == 20]
    assert len(matrices) >= 2
    for _, columns, _ in matrices:
        changed = [array.copy() for array in arrays]
        changed[nodes[columns][1]][3] = index
        with pytest.raises(BadModel, match=r"damaged: an index is out of range.*recsys train"):
            from_bytes(sealed(nodes, changed), Settings())


def test_bytes_that_are_cut_short_or_altered_are_refused(run):
    data, settings = run[0], Settings()
    for at in [0, 1, *random.Random(0).sample(range(len(data)), 100)]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(BadModel, match="damaged"):
                from_bytes(damaged, settings)


def test_any_change_behind_the_checksum_gives_lists_or_a_clear_error(run):
    chance, refused = random.Random(0), 0
    odd = [None, True, -1, 0, 1, 10**12, 1e300, float("nan"), "", "lfm", [], [0], {}]
    changes = [
        lambda a: a[:-1], lambda a: a[..., :0], lambda a: a.T, np.ravel, lambda a: a[::-1],
        lambda a: a.astype("f8"), lambda a: a.astype("i4"), lambda a: a.astype("i8"),
        lambda a: a.astype(a.dtype.newbyteorder()), lambda a: np.full_like(a, 10**9),
        lambda a: a * np.float32("nan"), np.zeros_like,
    ]  # fmt: skip
    for _ in range(300):
        nodes, arrays = opened(run[0])
        if chance.random() < 0.4:
            at = chance.randrange(len(arrays))
            arrays[at] = chance.choice(changes)(arrays[at])
        else:
            holder, key = nodes, chance.randrange(len(nodes))
            while isinstance(part := holder[key], list | dict) and part and chance.random() < 0.95:
                holder = part
                key = (
                    chance.choice([*part])
                    if isinstance(part, dict)
                    else chance.randrange(len(part))
                )
            holder[key] = (
                chance.choice(odd) if chance.random() < 0.5 else chance.randrange(len(nodes))
            )
        try:
            use(sealed(nodes, arrays), run[1])
        except BadModel:
            refused += 1
    assert 150 < refused < 300


def test_refresh_needs_a_users_class_to_be_named_in_the_settings(trained):
    trained.train(f"--models=lfm,{OWN}")
    trained.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (9999, 1, 5)")
    assert "the setting models" in trained.refuses("refresh", code=70)
    trained.run("refresh", f"--set=models=lfm,{OWN}")
    assert len(trained.list_of(9999)) == 50


def test_a_caller_names_a_model_by_passing_it(trained):
    models = {"mine": LikedTogether()}
    recsys.train(trained.settings(), models, force=True)
    for user in (9998, 9999):
        trained.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (?, 1, 5)", user)
        assert recsys.refresh(trained.settings(), models if user == 9999 else None).users == 1
        classes._given.clear()  # as in another process


def test_a_run_that_cannot_be_read_back_is_not_published(trained):
    assert "cannot be stored" in trained.refuses(
        "train", "--models=lfm,tests.own_models:Borrowing", code=70
    )
    assert trained.one("SELECT run_id FROM runs WHERE is_live") == 1


def test_damaged_models_stop_refresh_with_a_clear_error_and_do_not_stop_forget(trained):
    trained.sql("UPDATE run_models SET data = substr(data, 1, 5000)")
    trained.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (9999, 1, 5)")
    assert "damaged" in trained.refuses("refresh", code=70)
    trained.run("forget", 1)
    for table in ("ratings", "recommendations", "user_vectors"):
        assert not trained.sql(f"SELECT * FROM {table} WHERE user_id = 1")
    assert not trained.sql("SELECT * FROM run_models")


def test_making_lists_changes_no_scorer_since_threads_share_them(run):
    trained = from_bytes(run[0], Settings())
    history = run[1].over(trained.items)
    list(user_rows(trained, Request(history, Exclusions.of(trained.items))))
    for each in trained.blend.inputs.values():
        if hasattr(each.scorer, "because"):
            each.scorer.because(history, each.scorer.embed(history), np.zeros((40, 1), np.int32))
    assert to_bytes(trained, Settings()) == to_bytes(from_bytes(run[0], Settings()), Settings())
