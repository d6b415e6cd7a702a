from datetime import UTC, datetime

import pytest

from tests.mirroring.shops import Shop
from tests.sites import sample


@pytest.fixture
def shop(site):
    return Shop(site)


@pytest.fixture
def busy(shop):
    """A shop with enough reviews to train on."""
    frame = sample()[0].head(4000)
    times = (datetime.fromtimestamp(t, UTC).isoformat() for t in frame.iloc[:, 3])
    users, items, stars = (frame.iloc[:, at].tolist() for at in range(3))
    shop.add("reviews", *zip(users, (f"p{n}" for n in items), stars, times, strict=True))
    return shop
