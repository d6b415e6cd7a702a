import numpy as np
import pyarrow as pa
import pytest

from recsys.data.values import count_ratings
from recsys.errors import BadData
from recsys.pipelines.intake.settling import infer_scale


def scale_of(ratings):
    return infer_scale(count_ratings(pa.chunked_array([np.array(ratings, np.float32)])))


@pytest.mark.parametrize(
    ("ratings", "top"),
    [
        ([], None),
        ([np.nan], None),
        ([1], 1),
        ([-1, 1], 1),
        ([4, np.nan], 5),
        ([1, 1, 5], 5),
        ([2, 3, 5, 9], 10),
        ([80], 100),
        ([4, 5, 45], 5),
    ],
)
def test_a_tiny_file_gets_the_scale_that_a_person_would_see(ratings, top):
    assert scale_of(ratings) == top


@pytest.mark.parametrize("top", [1, 5, 10, 100])
@pytest.mark.parametrize("size", [12, 300_000])
def test_one_stray_value_never_moves_the_scale(top, size):
    ratings = np.linspace(0, top, size).round()
    for stray in (top, top + 1, top * 9, 1e9, -99):
        assert scale_of(np.append(ratings, stray)) == top


def test_a_few_ratings_among_many_purchases_settle_the_scale():
    assert scale_of(np.append(np.full(1_000_000, np.nan), [8, 9])) == 10


@pytest.mark.parametrize(
    "ratings",
    [
        np.random.default_rng(0).zipf(1.5, 5000),
        np.random.default_rng(0).geometric(0.1, 5000),
        np.random.default_rng(0).geometric(0.6, 5000),
        np.random.default_rng(0).geometric(0.75, 5000).clip(max=5),
        [1.997, 6.091, 2.707],
        np.arange(1, 21),
        np.arange(-10, 11),
        [250, 3, 1200],
    ],
)
def test_counts_and_unusual_scales_ask_for_the_setting(ratings):
    with pytest.raises(BadData, match="setting scale"):
        scale_of(ratings)
