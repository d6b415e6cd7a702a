"""How closely `rank_items` and `recommend` in a category follow the blend.

python -m benchmarks.pages [--ratings FILE | --events FILE] --items FILE
"""

import argparse

import numpy as np
import pandas as pd

import recsys

USERS, GIVEN = 300, 200


def overlap(ours, theirs):
    return np.isin(ours[:10], theirs[:10]).mean()


def compare(model, user, random):
    """Popular items are drawn more often, as searches find them; so are large categories."""
    ratings = model.ratings
    odds = np.sqrt(ratings.pairs.like_counts + 0.1)
    given = random.choice(ratings.items, GIVEN, replace=False, p=odds / odds.sum())
    theirs = model.recommend([user], GIVEN, among=given).item_id
    ours = model.rank_items(user, theirs.sort_values()).item_id
    figures = {
        "rank_items, Spearman": np.corrcoef(np.argsort(ours), np.argsort(theirs))[0, 1],
        "rank_items, top 10": overlap(ours, theirs),
    }
    if not (categories := ratings.catalogue.categories).nnz:
        return figures
    category = random.choice(categories.indices)
    members = ratings.items[categories[:, [category]].nonzero()[0]]
    best = model.recommend([user], category=ratings.catalogue.category_names[category]).item_id
    return figures | {
        "category, top 10": overlap(best, model.recommend([user], among=members).item_id),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("ratings", "events", "items"):
        parser.add_argument(f"--{name}")
    model = recsys.fit(**vars(parser.parse_args()), settings=recsys.Settings(max_per_group=0))
    random = np.random.default_rng(0)
    users = random.permutation(model.ratings.users)[:USERS]
    print(pd.DataFrame(compare(model, user, random) for user in users).mean().round(3).to_string())


if __name__ == "__main__":
    main()
