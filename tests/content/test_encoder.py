"""`content.encoder`, with a real model. The first run downloads it, about 90 MB."""

import sys

import pandas as pd
import pytest

from tests.histories import checkerboard
from tests.sites import sqlite_only

FLAGS = "--models=lfm", "--set=content.encoder=sentence-transformers/all-MiniLM-L6-v2"
ANIMALS = ["dog", "cat", "horse", "rabbit", "hamster", "sheep"]
MUSIC = ["guitar", "piano", "violin", "trumpet", "drums", "flute"]
KITTEN, CELLO = 60, 61  # words that no liked item has


@pytest.fixture
def shop(site):
    titles = [(MUSIC if item % 2 else ANIMALS)[item // 2 % 6] for item in range(60)]
    items = pd.DataFrame({"movieId": range(62), "title": [*titles, "kitten", "cello"]})
    site.load(checkerboard(), items, "--set=max_per_group=0")
    return site


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach the model."""
    from sentence_transformers import SentenceTransformer

    texts, encode = [], SentenceTransformer.encode

    def counting(model, given, **options):
        texts.extend(given)
        return encode(model, given, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", counting)
    return texts


def neighbours(site, item):
    return site.column(
        "SELECT similar_item_id FROM similar_items WHERE item_id = ? AND rank <= 5", item
    )


def test_meaning_places_an_item_and_only_changed_texts_are_encoded(shop, encoded, monkeypatch):
    shop.train(*FLAGS)
    assert [{item % 2 for item in neighbours(shop, own)} for own in (KITTEN, CELLO)] == [{0}, {1}]
    stored = shop.one("SELECT count(*) FROM item_encodings")

    encoded.clear()
    shop.sql("UPDATE items SET title = 'saxophone' WHERE item_id = ?", KITTEN)
    shop.train(*FLAGS)
    assert encoded[1:] == ["saxophone"]  # after the text that checks the model
    assert {item % 2 for item in neighbours(shop, KITTEN)} == {1}
    assert shop.one("SELECT count(*) FROM item_encodings") == stored

    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    shop.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (999, 2, 5)")
    shop.run("refresh", FLAGS[1])
    assert {item % 2 for item in shop.list_of(999)[:5]} == {0}
    shop.sql("INSERT INTO items (item_id, title) VALUES (70, 'puppy')")
    assert '".[encoder]"' in shop.refuses("train", *FLAGS, code=78)


@sqlite_only
def test_the_default_blend_trains_with_it_on_ratings_with_times(trained):
    trained.train(FLAGS[1])
    assert trained.sql("SELECT run_id, served_model FROM runs WHERE is_live") == [(2, "blend")]
    assert trained.one("SELECT count(*) FROM item_encodings") > 600


@sqlite_only
def test_a_folder_that_holds_no_model_is_named(shop):
    (folder := shop.folder / "model").mkdir()
    assert f'"{folder}" cannot be loaded' in shop.refuses(
        "train", f"--set=content.encoder={folder}", code=78
    )
