import numpy as np
import pytest

import recsys
from recsys import LfmSgd
from recsys.errors import BadData
from recsys.models.lfm_sgd import balanced_samples, descend
from tests.histories import START, checkerboard, frame, interactions


def test_samples_are_balanced_and_the_dislikes_are_the_best_rated():
    rows = [(1, 0, 5), (1, 1, 4), (1, 2, 1), (1, 3, 1), (1, 4, 2), (2, 0, 5), (3, 2, 1)]
    ratings = interactions([(*row, START + k) for k, row in enumerate(rows)])
    samples = balanced_samples(ratings, averages=np.float32([5, 4, 4.5, 1, 3]))
    assert list(samples.indptr) == [0, 4, 4, 4]
    assert dict(zip(samples.indices, samples.data, strict=True)) == {0: 1, 1: 1, 2: 0, 4: 0}


def test_an_epoch_is_the_textbook_update():
    ratings = interactions(checkerboard(8, 12))
    samples = balanced_samples(ratings, np.ones(12, np.float32))
    users, items = (np.random.default_rng(n).standard_normal((n, 5), np.float32) for n in (8, 12))
    ps, qs = users.astype(float), items.astype(float)
    for user, item, label in zip(*samples.tocoo().coords, samples.data, strict=True):
        p, q = ps[user], qs[item]
        error = label - p @ q / np.linalg.norm(p) / np.linalg.norm(q)
        p += 0.1 * (error * q - 0.01 * p)
        q += 0.1 * (error * p - 0.01 * q)
    descend(samples, users, items, 0.1, 0.01, move_items=True)
    assert (users, items) == (pytest.approx(ps, abs=1e-5), pytest.approx(qs, abs=1e-5))


def test_the_rate_decays_after_each_epoch_and_scores_are_cosines():
    ratings = interactions(checkerboard())
    scorer = LfmSgd().fit(ratings)
    assert scorer.rates == pytest.approx(0.1 * 0.9 ** np.arange(50))
    p, q = scorer.embed(ratings), scorer.item_vectors
    cosines = p @ q.T / np.outer(np.linalg.norm(p, axis=1), np.linalg.norm(q, axis=1))
    assert scorer.score(p, None) == pytest.approx(cosines, abs=1e-5)


def test_a_user_without_samples_gets_the_popular_list():
    fitted = recsys.fit(checkerboard(), {"lfm-sgd": LfmSgd()})
    assert set(fitted.recommend_from(frame([(999, 1, 5)])).reason) == {"popular"}


def test_data_without_dislikes_is_refused():
    with pytest.raises(BadData, match="dislikes"):
        recsys.fit(checkerboard().query("rating == 5"), {"lfm-sgd": LfmSgd()})


def test_vectors_stay_finite_where_the_update_would_diverge():
    scorer = LfmSgd(factors=2, rate=1, decay=1, penalty=0).fit(interactions(checkerboard(300, 200)))
    assert np.isfinite(scorer.item_vectors).all() and np.isfinite(scorer.known_vectors).all()
