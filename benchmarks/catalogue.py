"""What a large catalogue costs, and new items: python -m benchmarks.catalogue RATINGS [options]

RATINGS is a MovieLens folder, or a shape of benchmarks.synthetic. Made-up products that nobody has
touched are loaded beside its films. They serve for time and memory only.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.synthetic import SHAPES, write_ratings
from benchmarks.timing import apart, timed

WORDS, CATEGORIES, BRANDS = 200_000, 1_500, 20_000
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
FIRST_ID = 10_000_000


def zipf(random, values, count):
    """`count` numbers below `values`, where k is drawn in proportion to about 1 / (k + 1)."""
    return ((values + 1) ** random.random(count)).astype(int) - 1


def spelled(count):
    """Distinct words, the first ones shortest."""
    words = SYLLABLES
    while len(words) < count:
        words = SYLLABLES + [word + syllable for word in words for syllable in SYLLABLES]
    return pa.array(words[:count])


def make_products(count, first_id=FIRST_ID, seed=0):
    """Half of a text's words are the language's, and half are those of the product's category."""
    random, words = np.random.default_rng(seed), spelled(WORDS)
    category = zipf(random, CATEGORIES, count)

    def texts(lengths):
        owners = np.repeat(category, lengths)
        own = (1000 + 131 * owners + zipf(random, 400, len(owners))) % WORDS
        chosen = np.where(random.random(len(owners)) < 0.5, own, zipf(random, WORDS, len(owners)))
        starts = np.append(0, np.cumsum(lengths))
        return pc.binary_join(pa.ListArray.from_arrays(starts, words.take(chosen)), " ").to_pandas()

    def names(numbers):
        return pc.utf8_capitalize(words.take(numbers + 5000)).to_pandas()

    columns = {
        "item_id": first_id + np.arange(count),
        "title": texts(random.integers(3, 11, count)).str.title(),
        "description": texts(random.lognormal(3.8, 0.6, count).astype(int) + 1),
        "category": names(category % 30 + CATEGORIES) + "|" + names(category),
        "brand": names((13 * category + zipf(random, 200, count)) % BRANDS),
        "price": np.round(random.lognormal(2 + category % 7 / 3, 0.6), 2),
    }
    return pd.DataFrame(columns)


def write_products(path, count):
    make_products(count).to_parquet(path)


def write_new_items(path, count, folder):
    """Each has the genres of one film and the title of two, so that it suits somebody."""
    films = pd.read_csv(Path(folder) / "movies.csv")
    one, other = (
        films.sample(count, replace=True, random_state=k, ignore_index=True) for k in (1, 2)
    )
    new = make_products(count, 2 * FIRST_ID, seed=1)
    titles = other.title.str.rpartition(" (")[0] + " " + one.title
    new.assign(title=titles, category=one.genres).to_parquet(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--products", type=int, default=400_000)
    parser.add_argument("--new", type=int, default=1000)
    parser.add_argument("--db", help="an empty database; else a SQLite file")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        db = "--db", given.db or f"sqlite:///{scratch}/recsys.db"
        folder, items = given.ratings, Path(scratch, "items.parquet")

        def report(name, *command):
            seconds, gigabytes = timed(*command, *db)
            print(f"{name:<40}{seconds:6.1f} s {gigabytes:5.2f} GB", flush=True)

        if folder in SHAPES:
            folder = apart(write_ratings, folder, scratch)
        timed("load", folder, *db)
        if given.products:
            apart(write_products, items, given.products)
            report(f"load of {given.products:,} products", "load", "--items", items)
        report("train", "train")
        report("refresh, with no change", "refresh")
        apart(write_new_items, items, given.new, folder)
        timed("load", "--items", items, *db)
        report(f"refresh, with {given.new:,} new items", "refresh")


if __name__ == "__main__":
    main()
