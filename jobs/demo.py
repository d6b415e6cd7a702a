import recsys
from recsys.errors import BadSettings

from .job import Job, command
from .show import tables_of
from .train import summary

FILE = "recsys-demo.db"
QUERY = (
    "SELECT rank, title, reason FROM recommendations JOIN items USING (item_id)"
    " WHERE user_id = 1 AND rank <= 10 ORDER BY rank;"
)


@command
def demo(job: Job) -> None:
    """Train on a made-up sample, in recsys-demo.db, and show one user's list."""
    from recsys.data.sample import make_sample

    if job.db or job.set_ or job.config:
        raise BadSettings(f"The demo takes no settings: it writes only to {FILE}.")
    # Built without reading RECSYS_* or recsys.toml, so that it cannot touch a real database.
    settings = recsys.Settings.model_construct(db=f"sqlite:///{FILE}", threads=job.threads)
    ratings, films = make_sample()
    recsys.load(settings, ratings=ratings, items=films)
    run = recsys.train(settings)
    shown = recsys.show(settings, 1)
    job.report(
        shown,
        *summary(run),
        "",
        *tables_of(shown),
        f"An application reads that list from {FILE} with:",
        f"  {QUERY}",
        "",
        f"Next: recsys similar dragon --db sqlite:///{FILE}",
    )
