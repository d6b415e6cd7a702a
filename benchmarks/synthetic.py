"""Large made-up rating sets, for timing and memory only. They say nothing about quality."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

SHAPES = {  # users, items, ratings
    "100k": (1_000, 2_000, 100_000),
    "2m": (14_000, 9_000, 2_000_000),
    "20m": (138_000, 27_000, 20_000_000),
    "wide": (1_000_000, 100_000, 20_000_000),
}
NICHES = 60
GENRES = ["Action", "Comedy", "Crime", "Drama", "Horror", "Romance", "Sci-Fi", "Western"]
DAY = 86_400


def make_ratings(shape, seed=0):
    """Item i is in niche i % NICHES, and low ids are famous. A user draws mostly from three."""
    users, items, wanted = SHAPES[shape]
    random = np.random.default_rng(seed)
    activity = random.lognormal(0, 1, users)
    draws = np.minimum(activity / activity.sum() * wanted * 1.7 + 2, items).astype(int)
    user = np.repeat(np.arange(users), draws)
    at_home = random.random(len(user)) < 0.6
    favourite = random.integers(NICHES, size=(users, 3))[user, random.integers(3, size=len(user))]
    niche = np.where(at_home, favourite, random.integers(NICHES, size=len(user)))
    depth = (items // NICHES + 1) ** random.random(len(user)) ** 1.2 - 1
    pairs, first = np.unique(user * items + depth.astype(int) * NICHES + niche, return_index=True)
    kept = random.random(len(pairs)) < wanted / len(pairs)
    (user, item), at_home = np.divmod(pairs[kept], items), at_home[first[kept]]
    stars = (
        3 + 0.9 * at_home + random.normal(0, 0.4, items)[item] + random.normal(0, 0.7, len(user))
    )
    days = (random.uniform(0, 3000, users)[user] + random.exponential(250, len(user))) % 3000
    columns = {
        "userId": user + 1,
        "movieId": item + 1,
        "rating": np.clip(np.round(2 * stars) / 2, 0.5, 5),
        "timestamp": 1_400_000_000 + (days * DAY).astype(int),
    }
    return pd.DataFrame(columns)


def make_movies(shape):
    ids = np.arange(1, SHAPES[shape][1] + 1)
    titles = [f"Picture {n} ({1960 + n % NICHES})" for n in ids]
    genres = np.array(GENRES)[ids % NICHES % len(GENRES)]
    return pd.DataFrame({"movieId": ids, "title": titles, "genres": genres})


def write_csv(frame, path):
    options = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path, options)


def write_ratings(shape, folder):
    """Write a folder that `recsys load` reads, and return it."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(make_ratings(shape), folder / "ratings.csv")
    write_csv(make_movies(shape), folder / "movies.csv")
    return folder


if __name__ == "__main__":
    print(write_ratings(*sys.argv[1:]))
