import pandas as pd

import recsys
from recsys.db.store import open_store
from recsys.publish.run_data import read_run_data
from tests.sites import sample, sqlite_only

HEADER = "user,item,rating\n"


def likes(site):
    return sorted(site.sql("SELECT user_id, item_id FROM likes"))


def likes_in_training(site):
    with open_store(site.settings()) as store:
        ratings = read_run_data(store, {}).ratings
    users, items = ratings.likes.nonzero()
    return sorted(zip(ratings.users[users], ratings.items[items], strict=True))


def test_a_first_review_of_one_star_stops_no_later_load(site):
    assert site.load(HEADER + "1,1,1\n")["provisional"]
    loaded = site.load(HEADER + "".join(f"2,{n},{n % 5 + 1}\n" for n in range(30)))
    assert (loaded["scale"]["top"], loaded["provisional"]) == (5, False)
    assert likes(site) == likes_in_training(site)
    assert (1, 1) not in likes(site)


@sqlite_only
def test_stars_that_the_application_writes_move_a_provisional_scale(site):
    site.load(HEADER + "1,9999,1\n")
    rows = sample(40)[0][["userId", "movieId", "rating"]].itertuples(index=False)
    values = ", ".join(f"({user}, {item}, {rating})" for user, item, rating in rows)
    site.sql(f"INSERT INTO ratings (user_id, item_id, rating) VALUES {values}")
    site.train("--models=lfm")
    assert site.sql("SELECT scale, like_threshold FROM recsys_state") == [(5, 4)]


def test_likes_and_training_agree_on_orders_and_their_first_reviews(site):
    site.load("user,item\n1,1\n1,2\n2,1\n")
    orders = likes(site)
    assert orders == likes_in_training(site) == [(1, 1), (1, 2), (2, 1)]
    site.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (3, 1, 1)")
    assert likes(site) == likes_in_training(site) == orders
    site.load(HEADER + "4,1,1\n")
    assert likes(site) == likes_in_training(site) == orders
    site.sql("INSERT INTO ratings (user_id, item_id, rating) VALUES (5, 1, 5)")
    assert likes(site) == likes_in_training(site) == [*orders, (5, 1)]


def test_stars_never_turn_stored_thumbs_into_dislikes(site):
    assert not site.load(HEADER + "1,1,yes\n")["provisional"]
    stars = site.file("stars.csv", HEADER + "2,1,5\n2,2,4\n2,3,3\n")
    assert "setting scale" in site.refuses("load", "--ratings", stars, code=65)


def test_thumbs_among_stars_in_one_column_are_the_ends_of_the_scale(site):
    site.load(HEADER + "1,1,4\n1,2,yes\n1,3,no\n1,4,1\n")
    assert site.column("SELECT rating FROM ratings ORDER BY item_id") == [4, 5, 0, 1]


@sqlite_only
def test_thumbs_are_likes_to_a_recommender_fitted_on_stars(site):
    fitted = recsys.fit(sample(40)[0], settings=site.settings(models="lfm"))

    def lists(rating):
        history = pd.DataFrame({"user": 1, "item": [1, 2, 3], "rating": rating})
        return fitted.recommend_from(history)["item_id"].tolist()

    assert lists(True) == lists(5) != lists(1)
