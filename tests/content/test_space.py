"""Items are placed by what they are, in any language."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys import Lfm, User2Vec
from recsys.compute.regression import sparse_ridge
from recsys.content.company import FAR, NEAR, Company
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.blend import SERVED
from tests.histories import START, checkerboard, frame, interactions

NO_CATEGORIES = pd.DataFrame(columns=["item_id", "category"])
WORDS = {  # two subjects, and a colour that says nothing
    "English": ("garden hose", "kitchen knife", "red ", "blue "),
    "Chinese": ("花园水管", "厨房菜刀", "红色", "蓝色"),
    "Thai": ("สายยางสวน", "มีดทำครัว", "สีแดง", "สีฟ้า"),
    "Hindi": ("बगीचे की नली", "रसोई चाकू", "लाल ", "नीला "),
}


def shop(**columns):
    """Even users like even items. Those from 60 on are untouched."""
    ids = np.arange(80)
    items = pd.DataFrame({"item_id": ids, **{name: of(ids) for name, of in columns.items()}})
    return recsys.fit(checkerboard(), {"lfm": Lfm(factors=4)}, items=items)


def own_kind(fitted):
    near = fitted.similar_items(range(60, 80))
    assert set(near.reason) == {"content"}
    return (near.item_id % 2 == near.similar_item_id % 2).mean()


@pytest.mark.parametrize("language", WORDS)
def test_an_untouched_item_is_placed_by_the_words_that_matter(language):
    words = np.array(WORDS[language], object)
    assert own_kind(shop(title=lambda ids: words[2 + ids // 2 % 2] + words[ids % 2])) == 1


@pytest.mark.parametrize(
    "column, values",
    [
        ("description", ["<p>Waters the lawn</p>", "<p>Slices the bread</p>"]),
        ("brand", ["Acme", "Zenith"]),
        ("price", [4.5, 300.0]),
        ("year", [1950, 2020]),
        ("category", ["Home > Garden", "Home > Kitchen"]),
    ],
)
def test_or_by_any_attribute(column, values):
    assert own_kind(shop(**{column: lambda ids: np.array(values)[ids % 2]})) == 1


def test_words_that_draw_the_same_people_end_up_close():
    names = np.array(["hose", "knife", "rake", "whisk"])
    content = shop(title=lambda ids: names[ids % 4]).fitted.blend.content
    hose, knife, rake, _ = content.vectors[60:64]
    assert hose @ rake > 0.5 > hose @ knife


def catalogue_of(*titles):
    described = pd.DataFrame({"item_id": range(len(titles)), "title": titles})
    return Catalogue.of(pd.RangeIndex(len(titles)), described, NO_CATEGORIES)


def test_a_new_line_finds_itself_by_words_that_nobody_has_met():
    content = shop(title=lambda ids: np.array(["hose", "knife"])[ids % 2]).fitted.blend.content
    one, same, other = content.place(catalogue_of("Zorblax", "ZÖRBLAX", "Quintor"))
    assert one @ same == pytest.approx(1) and abs(one @ other) < 0.5


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=30), min_size=1, max_size=5))
def test_an_items_terms_do_not_depend_on_the_other_items(titles):
    together, alone = catalogue_of(*titles).terms, catalogue_of(titles[-1]).terms
    last = together.held[[-1]]
    assert dict(zip(together.hashes[last.indices], last.data, strict=True)) == dict(
        zip(alone.hashes[alone.held.indices], alone.held.data, strict=True)
    )


def test_text_lifts_the_lists_where_items_have_too_few_likes_to_tell():
    """Each user keeps to one of 40 brands, and an item has a like or two."""
    random = np.random.default_rng(0)
    rows = [
        (user, user % 40 + 40 * int(k), 5, START + int(random.integers(10**7)))
        for user in range(900)
        for k in random.choice(60, 4, replace=False)
    ]
    items = pd.DataFrame({"item_id": range(2400), "brand": [f"b{i % 40}" for i in range(2400)]})
    models = {"lfm": Lfm(factors=8), "user2vec": User2Vec(dimensions=8, epochs=1)}
    fitted = recsys.fit(frame(rows), models, items=items)
    lists = fitted.recommend()
    assert (lists.user_id % 40 == lists.item_id % 40).mean() > 0.95
    explained = lists[lists.reason == "content"].dropna()
    assert len(explained) > 100
    assert (explained.because_item_id % 40 == explained.item_id % 40).all()
    assert fitted.fitted.blend.lists[SERVED].weights["content"] > 0.15


def test_a_model_of_ones_own_may_still_be_called_content():
    items = pd.DataFrame({"item_id": range(60), "title": "a film"})
    fitted = recsys.fit(checkerboard(), {"content": Lfm(factors=4), "lfm": Lfm()}, items=items)
    assert fitted.item_vectors("content").shape == (60, 4)


def test_an_items_company_is_the_fading_sum_of_its_neighbours_in_histories():
    rows = [
        (user, (3 * user + k) % 7, 5, START + 9 * user + k) for user in range(5) for k in range(4)
    ]
    company = Company.of(interactions(frame(rows)), 100)
    vectors = np.random.default_rng(0).random((7, 3), np.float32)
    expected = np.zeros_like(vectors)
    for own, weights in zip(company.rows.reshape(5, 4), company.weights.reshape(5, 4), strict=True):
        steps = np.abs(np.arange(4) - np.arange(4)[:, None]) - 1.0
        links = (NEAR**steps + FAR**steps) * (steps >= 0) * np.outer(weights, weights)
        expected[own] += links @ vectors[own]
    assert company.sums(vectors) == pytest.approx(expected, rel=1e-4)


def test_the_sparse_ridge_solves_its_equations():
    random = np.random.default_rng(0)
    inputs = sp.csr_array(sp.random_array((40, 6), density=0.5, rng=0, dtype=np.float32))
    targets, weights = random.random((40, 3), np.float32), random.random(40, np.float32)
    left = inputs.toarray().T * weights
    exact = np.linalg.solve(left @ inputs.toarray() + np.eye(6), left @ targets)
    assert sparse_ridge(inputs, targets, weights, 1) == pytest.approx(exact, abs=1e-3)
