import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.search.approximate import Cells
from recsys.search.dots import Dots
from recsys.search.shortlist import Excluded


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([2, 40, 3000]), st.sampled_from([1, 6]))
def test_visiting_every_cell_finds_what_the_exact_search_does(seed, items, factors):
    random = np.random.default_rng(seed)
    vectors = random.integers(-9, 10, (items, factors)).astype("f4")
    vectors[:2], vectors[2::7] = 1, 0
    exact, own = Dots(vectors), np.arange(min(items, 50), dtype=np.int32)
    cells = Cells(exact, vectors[vectors.any(axis=1)], 10)
    cells.visits = len(cells.centres)
    excluded = Excluded(np.arange(len(own) + 1, dtype=np.int32), own, np.zeros(items, bool))
    found, truth = (index.best(vectors[own], excluded, 10) for index in (cells, exact))
    assert np.array_equal(found.items, truth.items)
    assert found.scores == pytest.approx(truth.scores)
