"""A made-up shop, in which an order holds three items of one kit, and most hold a bag too."""

import numpy as np
import pandas as pd

KITS, KIT_SIZE, BAG = 20, 5, 999
START = pd.Timestamp("2024-01-01", tz="UTC")


def kit_of(item):
    return {item // KIT_SIZE * KIT_SIZE + k for k in range(KIT_SIZE)} - {item}


def events(sessions, kind="purchase", pause=0):
    """From `(user, day, items)` for each session. `pause` seconds pass between its items."""
    rows = [
        (user, item, kind, day * 86_400 + k * pause, f"{kind}-{number}")
        for number, (user, day, items) in enumerate(sessions)
        for k, item in enumerate(items)
    ]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "happened_at", "session_id"])
    times = START + pd.to_timedelta(frame.happened_at.astype(int), "s")
    return frame.astype({"user_id": "Int64"}).assign(happened_at=times)


def orders(count=900, users=300):
    """Over 30 days, as `(user, day, items)`."""
    random = np.random.default_rng(0)
    return [
        (
            int(random.integers(users)),
            30 * k / count,
            [
                *random.choice(KIT_SIZE, 3, replace=False) + KIT_SIZE * random.integers(KITS),
                *[BAG] * (random.random() < 0.8),
            ],
        )
        for k in range(count)
    ]
