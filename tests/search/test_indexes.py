"""Each search is held to a plain sort of all scores. Small integers make exact ties."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.compute.arrays import unit
from recsys.compute.simd import WIDTH
from recsys.search import neighbours
from recsys.search.closeness import Closeness
from recsys.search.dots import Dots
from recsys.search.neighbours import Neighbours
from recsys.search.products import multiply, panels_of
from recsys.search.shared import Shared
from recsys.search.shortlist import Excluded, best_of
from recsys.search.sums import Sums

USERS = 7
CASES = st.tuples(st.integers(0, 999), st.sampled_from([1, 6, 40, 300, 1500]), st.integers(1, 200))


def dots(random, items):
    query, vectors = (random.integers(-9, 10, (n, 5)).astype("f4") for n in (USERS, items))
    vectors *= random.choice(np.float32([0, 1, 1, 8]), (items, 1))
    return Dots(vectors), query, query @ vectors.T


def sums(random, items):
    density = random.choice([0.005, 0.5])
    query, table = (
        sp.csr_array((random.integers(1, 9, shape) * (random.random(shape) < share)).astype("f4"))
        for shape, share in (((USERS, 20), 0.3), ((20, items), density))
    )
    return Sums(table), query, (query @ table).toarray()


def shared(random, items):
    scores = random.integers(0, 9, items).astype("f4")
    return Shared(scores), None, np.tile(scores, (USERS, 1))


def by_sorting(scores, n, floor):
    orders = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return [[i for i in order if row[i] > floor] for row, order in zip(scores, orders, strict=True)]


def listed(best):
    return [[item for item in row if item >= 0] for row in best.items]


@pytest.mark.parametrize("make", [dots, sums, shared])
@settings(max_examples=60)
@given(CASES)
def test_the_best_items_are_those_that_a_full_sort_finds(make, case):
    random, items, n = np.random.default_rng(case[0]), *case[1:]
    index, query, scores = make(random, items)
    seen, blocked = sp.csr_array(random.random((USERS, items)) < 0.2), random.random(items) < 0.1
    best = index.best(query, Excluded(seen.indptr, seen.indices, blocked), n)
    assert listed(best) == by_sorting(np.where(seen.toarray() | blocked, 0, scores), n, 0)
    some = random.integers(items, size=(USERS, 9), dtype=np.int32)
    assert np.array_equal(index.at(query, some), np.take_along_axis(scores, some, 1))


@pytest.mark.parametrize("make", [dots, sums])
def test_a_process_that_flushes_denormals_gets_the_same_lists(make):
    index, query, _ = make(np.random.default_rng(1), 300)
    seen = sp.csr_array(np.tile(np.arange(300) % 3 > 0, (USERS, 1)))
    excluded = Excluded(seen.indptr, seen.indices, np.zeros(300, bool))
    usual = index.best(query, excluded, 150)
    torch.set_flush_denormal(True)
    try:
        assert listed(index.best(query, excluded, 150)) == listed(usual)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("features", ["", "+avx"])
def test_narrower_registers_give_the_same_product(features, tmp_path):
    if features and WIDTH <= 8:
        pytest.skip("This processor's own width is no greater.")
    numba = {"CPU_NAME": "generic", "CPU_FEATURES": features, "CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "tiled_product or any_sign"]
    environment = os.environ | {f"NUMBA_{name}": value for name, value in numba.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout


@given(CASES, st.sampled_from([-50, 0, 50]))
def test_scores_of_any_sign_are_ordered(case, shift):
    random, items, n = np.random.default_rng(case[0]), *case[1:]
    scores = random.integers(-20, 20, (USERS, items)).astype("f4") + shift
    scores[random.random(scores.shape) < 0.2] = -np.inf
    labels = np.tile(np.arange(items, dtype=np.int32), (USERS, 1))
    assert listed(best_of(scores, labels, n)) == by_sorting(scores, n, -np.inf)


@pytest.mark.parametrize("pool", [1, 16, 90, 3000, 20_000])
@pytest.mark.parametrize("device", [None, "cpu"])  # torch runs the same code on a GPU
def test_neighbours_are_the_nearest_by_cosine_and_never_the_user(pool, device, monkeypatch):
    monkeypatch.setattr(neighbours, "gpu", lambda: device)
    vectors = unit(np.random.default_rng(0).standard_normal((pool, 8), np.float32))
    vectors[-1] = vectors[0]
    own = np.arange(min(pool, 50), dtype=np.int32)
    found = Neighbours(vectors).nearest(vectors[own], own, 80)
    cosines = vectors[own] @ vectors.T
    cosines[own, own] = 0
    expected = -np.sort(-np.pad(cosines.clip(0), ((0, 0), (0, 80))), axis=1)[:, :80]
    assert found.scores == pytest.approx(expected, abs=1e-5)
    assert not (found.items == own[:, None]).any()
    real = found.items >= 0
    assert np.take_along_axis(cosines, found.items, 1)[real] == pytest.approx(
        expected[real], abs=1e-5
    )


@given(st.integers(1, 20), st.integers(1, 100), st.integers(1, 70))
def test_the_tiled_product_is_the_plain_one(users, items, factors):
    random = np.random.default_rng(0)
    left, right = (random.integers(-9, 10, (n, factors)).astype("f4") for n in (30, 200))
    rows = random.integers(30, size=users, dtype=np.int32)
    columns = random.integers(200, size=items, dtype=np.int32)
    out = np.empty((24, 128), np.float32)
    multiply(left, rows, panels_of(right, columns), out)
    assert np.array_equal(out[:users, :items], left[rows] @ right[columns].T)


def test_the_closest_like_is_the_items_twin_and_not_itself_or_a_stranger():
    random = np.random.default_rng(0)
    vectors = np.repeat(random.standard_normal((450, 200), np.float32), 2, axis=0)
    likes = sp.csr_array((random.random((3, 900)) < [[0], [0.3], [0.9]]).astype("f4"))
    items = random.permutation(900)[:120].reshape(3, 40).astype(np.int32)
    found = Closeness(vectors, np.full(900, 50, np.float32)).closest(likes, items)
    twins = items ^ 1
    assert np.array_equal(found, np.where(np.take_along_axis(likes.toarray(), twins, 1), twins, -1))
