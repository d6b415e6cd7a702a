import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Lfm
from recsys.models.newness import Newness
from recsys.models.next_item import NextItem
from recsys.models.popular import Popular
from recsys.models.rated_together import PENALTY, RatedTogether
from recsys.models.recent_taste import RecentTaste
from recsys.models.trending import Trending
from tests.histories import START, checkerboard, frame, interactions


def old_hit_and_new_hit():
    """Item 0 had 300 likes long ago, and item 1 has had 100 lately."""
    return frame([(user, int(user >= 300), 5, START + 60 * user) for user in range(400)])


def test_popular_counts_likes_and_trending_counts_the_late_ones():
    ratings = interactions(old_hit_and_new_hit())
    assert list(Popular().fit(ratings).scores) == [300, 100]
    weights = 0.5 ** (np.arange(400)[::-1] / 400 / 0.1)
    expected = [weights[:300].sum(), weights[300:].sum()]
    assert Trending(0.1).fit(ratings).scores == pytest.approx(expected, rel=0.02)
    assert Newness(0.25).fit(ratings).scores == pytest.approx([1 / 16, 1 / 2], rel=0.02)


@pytest.mark.parametrize("stray", ["1970-01-01", "2099-01-01"])
def test_one_stray_date_changes_neither_trending_nor_recency(stray):
    clean = old_hit_and_new_hit()
    odd = frame([(399, 2, 5, int(pd.Timestamp(stray).timestamp()))])
    without, including = interactions(clean), interactions(pd.concat([clean, odd]))
    expected = [*Trending(0.1).fit(without).scores, 0]
    assert Trending(0.1).fit(including).scores == pytest.approx(expected)
    assert list(including.newest(1).columns) == list(without.newest(1).columns)


def test_the_chain_knows_what_comes_next_and_a_dislike_draws_nothing():
    episodes = [(u, i, 5, START + 100 * u + i) for u in range(50) for i in range(u % 7, u % 7 + 5)]
    ratings = interactions(episodes)
    chain = NextItem(half_life=1).fit(ratings)
    watched = [(1, 3, 5, START), (1, 4, 5, START + 1), (2, 4, 1, START)]
    history = interactions(watched).over(ratings.items)
    users = chain.embed(history)
    scores = chain.score(users, None) * (history.ratings.toarray() == 0)
    assert scores[0].argmax() == 5 and not scores[1].any()
    assert chain.because(history, users, np.int32([[5], [5]])).tolist() == [[4], [-1]]


def test_recent_taste_follows_a_user_who_changed_sides():
    ratings = interactions(checkerboard())
    factors = Lfm(factors=4).fit(ratings)
    likes = [*range(0, 50, 2), *range(1, 21, 2)]
    history = interactions([(1, i, 5, START + k) for k, i in enumerate(likes)]).over(ratings.items)
    for scorer, side in ((factors, 0), (RecentTaste(factors), 1)):
        assert scorer.score(scorer.embed(history), None)[0, 50:].argmax() % 2 == side


def test_without_times_the_models_that_need_them_stand_aside():
    fitted = recsys.fit(checkerboard().drop(columns="timestamp"), {"a": Lfm(), "b": Lfm(seed=1)})
    assert [*fitted.fitted.blend.inputs] == [
        "a",
        "b",
        "popular",
        "like-share",
        "disliked",
        "together",
    ]


def test_rated_together_is_a_ridge_regression_of_each_item_on_the_others():
    ratings = interactions(checkerboard())
    interest = ratings.likes.toarray()  # its other ratings are plain dislikes
    others, first = interest[:, 1:], interest[:, 0]
    expected = np.linalg.solve(others.T @ others + PENALTY * np.eye(59), others.T @ first)
    weights = RatedTogether().fit(ratings).weights.toarray()
    assert weights[:, 0] == pytest.approx([0, *expected], abs=1e-5)
