import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tests.histories import START, interactions

PAIRS = st.dictionaries(
    st.tuples(st.integers(-3, 2**62), st.integers(0, 12)),
    st.tuples(st.sampled_from([1, 3.5, 4, 5]), st.integers(START, START + 5)),
    min_size=1,
)


@given(PAIRS)
def test_every_rating_is_kept_with_its_ids_and_rows_run_oldest_first(pairs):
    ratings = interactions([(*pair, *facts) for pair, facts in pairs.items()])
    ids = zip(ratings.per_entry(ratings.users), ratings.items[ratings.columns], strict=True)
    assert dict(zip(ids, zip(ratings.values, ratings.times, strict=True), strict=True)) == pairs
    for row in np.split(ratings.times, ratings.starts[1:-1]):
        assert list(row) == sorted(row)
    assert ratings.likes.sum() == sum(rating >= 4 for rating, _ in pairs.values())


@given(PAIRS, st.randoms())
def test_the_order_of_the_rows_makes_no_difference(pairs, random):
    rows = [(*pair, *facts) for pair, facts in pairs.items()]
    shuffled = random.sample(rows, len(rows))
    assert np.array_equal(interactions(rows).columns, interactions(shuffled).columns)


def test_a_row_without_a_rating_counts_as_the_top_and_a_stray_one_as_no_more():
    ratings = interactions([(1, 1, None), (1, 2, 50), (1, 3, 2)])
    assert ratings.ratings.toarray().tolist() == [[5, 5, 2]]
    assert ratings.likes.toarray().tolist() == [[1, 1, 0]]


def test_a_history_moves_to_another_item_map_without_the_items_that_it_lacks():
    moved = interactions([(1, 10, 5), (1, 20, 5), (2, 30, 5)]).over(pd.Index([5, 20]))
    assert moved.likes.toarray().tolist() == [[0, 1], [0, 0]]
