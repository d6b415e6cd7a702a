from pathlib import Path
from typing import Annotated

import typer

import recsys
from recsys.errors import BadSettings

from .job import Job, command
from .show import tables_of
from .train import summary

FILE, SHOP_FILE = "recsys-demo.db", "recsys-demo-shop.db"
QUERY = (
    "SELECT rank, title, reason FROM recommendations JOIN items USING (item_id)"
    " WHERE user_id = 1 AND rank <= 10 ORDER BY rank;"
)


@command
def demo(
    job: Job,
    shop: Annotated[
        bool, typer.Option("--shop", help=f"A grocer's orders and views, in {SHOP_FILE}.")
    ] = False,
) -> None:
    """Train on a made-up sample, in recsys-demo.db, and show one user's list."""
    from recsys.data.sample import make_sample
    from recsys.data.sample_shop import make_shop

    file = SHOP_FILE if shop else FILE
    if job.db or job.set_ or job.config:
        raise BadSettings(f"The demo takes no settings: it writes only to {file}.")
    # Built without reading RECSYS_* or recsys.toml, so that it cannot touch a real database.
    settings = recsys.Settings.model_construct(db=f"sqlite:///{file}", threads=job.threads)
    if Path(file).exists():  # it may be an earlier version's
        recsys.migrate(settings)
    if shop:
        grocer = make_shop()
        recsys.load(settings, events=grocer.events(), items=grocer.products)
    else:
        ratings, films = make_sample()
        recsys.load(settings, ratings=ratings, items=films)
    run = recsys.train(settings)
    shown = recsys.show(settings, 1)
    job.report(
        shown,
        *summary(run),
        "",
        *tables_of(shown),
        f"An application reads that list from {file} with:",
        f"  {QUERY}",
        "",
        f"Next: recsys similar {'spaghetti' if shop else 'dragon'} --db sqlite:///{file}",
    )
