import numpy as np
import pytest

from recsys import Lfm
from recsys.models import als, lfm
from tests.histories import interactions
from tests.sites import sample

WEIGHT, PENALTY = 4.0, 6.0


@pytest.fixture(scope="module")
def ratings():
    return interactions(sample()[0])


@pytest.fixture(scope="module")
def factors(ratings):
    return Lfm(factors=8, weight=WEIGHT, penalty=PENALTY).fit(ratings)


def solved(likes, fixed):
    """Each row's exact least-squares solution."""
    weights = 1 + (WEIGHT - 1) * likes
    systems = np.einsum("ui,if,ig->ufg", weights, fixed, fixed) + PENALTY * np.eye(fixed.shape[1])
    return np.linalg.solve(systems, (WEIGHT * likes @ fixed)[:, :, None])[:, :, 0]


def loss(likes, items):
    users = solved(likes, items)
    errors = (1 + (WEIGHT - 1) * likes) * (likes - users @ items.T) ** 2
    return errors.sum() + PENALTY * ((users**2).sum() + (items**2).sum())


def test_a_folded_in_user_solves_the_normal_equations(ratings, factors):
    expected = solved(ratings.likes.toarray(), factors.item_vectors)
    assert factors.embed(ratings) == pytest.approx(expected, abs=0.005 * abs(expected).max())


def test_it_reaches_the_loss_of_many_exact_sweeps(ratings, factors, monkeypatch):
    likes, items = ratings.likes.toarray(), np.random.default_rng(0).random((ratings.shape[1], 8))
    for _ in range(30):
        items = solved(likes.T, solved(likes, items))
    assert loss(likes, factors.item_vectors) < 1.02 * loss(likes, items)
    monkeypatch.setattr(als, "SETTLED_IF_SMALL", 0)
    longer = Lfm(factors=8, weight=WEIGHT, penalty=PENALTY, sweeps=60).fit(ratings)
    assert loss(likes, longer.item_vectors) < 1.002 * loss(likes, items)


def test_a_heavy_penalty_keeps_the_factors_that_outweigh_it(ratings):
    """With a weight of 1, the solution keeps each singular value less the penalty."""
    values = np.linalg.svd(ratings.likes.toarray(), compute_uv=False)
    q = Lfm(weight=1, penalty=0.8 * values[3]).fit(ratings).item_vectors
    assert (q**2).sum(axis=0)[:4] == pytest.approx(values[:4] - 0.8 * values[3], rel=0.25)


def test_a_start_from_a_sample_of_users_reaches_the_same_loss(ratings, factors, monkeypatch):
    monkeypatch.setattr(lfm, "SAMPLED_LIKES", ratings.likes.nnz // 3)
    started, likes = (
        Lfm(factors=8, weight=WEIGHT, penalty=PENALTY).fit(ratings),
        ratings.likes.toarray(),
    )
    assert loss(likes, started.item_vectors) < 1.01 * loss(likes, factors.item_vectors)


def test_a_score_splits_over_the_likes(ratings, factors):
    history, q = ratings.rows(slice(1)), factors.item_vectors
    (p,), likes = factors.embed(history), history.likes.indices
    pulls = np.linalg.solve(q.T @ q + PENALTY * np.eye(8), q[likes].T).T
    parts = (WEIGHT - (WEIGHT - 1) * q[likes] @ p)[:, None] * pulls @ q.T
    assert parts.sum(axis=0) == pytest.approx(q @ p, abs=2e-3)


def test_a_crushing_penalty_leaves_finite_vectors(ratings):
    assert np.isfinite(Lfm(penalty=1e9).fit(ratings).item_vectors).all()
