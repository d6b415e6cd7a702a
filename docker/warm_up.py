"""Runs the jobs once on made-up data, so that their kernels are compiled and cached."""

import tempfile

import recsys
from recsys.data.sample import make_sample
from recsys.data.sample_shop import make_shop

with tempfile.TemporaryDirectory() as folder:
    settings = recsys.Settings(db=f"sqlite:///{folder}/recsys.db", models="lfm,lfm-sgd,user2vec")
    ratings, films = make_sample()
    recsys.load(settings, ratings=ratings[:-100], items=films)
    recsys.train(settings)
    recsys.load(settings, ratings=ratings)
    recsys.refresh(settings)

    settings, shop = recsys.Settings(db=f"sqlite:///{folder}/shop.db"), make_shop()
    recsys.load(settings, events=shop.events(), items=shop.products)
    recsys.train(settings)
