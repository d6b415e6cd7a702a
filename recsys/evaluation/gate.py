"""Keeps a bad run from going live. Each check returns why, or None."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from recsys.evaluation.metrics import Metric

RUNS_COMPARED = 5
FEWEST_USERS = 30  # below this, a standard error is itself mostly noise
ERRORS = 3
LEAST_RATINGS = 2 / 3  # each is a share of what recent runs had
LEAST_LIFT = 0.7
LEAST_VARIETY = 1 / 4
FEW_ITEMS = 30


@dataclass(frozen=True)
class Outcome:
    model: str  # the one served
    ratings: int
    variety: float
    metrics: Sequence[Metric]

    def ndcg(self, model: str, split: str) -> tuple[float, float] | None:
        """Its value and standard error, if enough users were tested."""
        for m in self.metrics:
            if (m.model, m.split, m.metric) == (model, split, "ndcg") and m.users >= FEWEST_USERS:
                return m.value, m.error or 0.0
        return None

    def lift(self, model: str, split: str, errors: float) -> float | None:
        """nDCG over that of popularity, both moved so many errors in the model's favour.

        Held-out periods differ in how hard they are, far more than this ratio does.
        """
        own, popular = self.ndcg(model, split), self.ndcg("popular", split)
        if own is None or popular is None or popular[0] <= errors * popular[1]:
            return None
        return (own[0] + errors * own[1]) / (popular[0] - errors * popular[1])


def shrank(ratings: int, recent: Sequence[Outcome]) -> str | None:
    if recent and ratings < LEAST_RATINGS * recent[0].ratings:
        return f"the ratings shrank from {recent[0].ratings:,} to {ratings:,}"
    return None


def objection(run: Outcome, recent: Sequence[Outcome]) -> str | None:
    """`recent` starts with the live run. A first run always passes."""
    if not recent:
        return None
    splits = sorted({metric.split for metric in run.metrics})
    live = recent[0]
    accepted = live.model == run.model and any(_below_popularity(live, s, 2) for s in splits)
    reasons = [
        # Once a run below popularity is live, its owner has accepted that of this model.
        *(_below_popularity(run, split) for split in splits if not accepted),
        *(_below_recent_runs(run, recent, split) for split in splits),
        _collapsed(run, recent),
    ]
    return next(filter(None, reasons), None)


def _below_popularity(run: Outcome, split: str, errors: float = ERRORS) -> str | None:
    own, popular = run.ndcg(run.model, split), run.ndcg("popular", split)
    if own and popular and popular[0] - own[0] > errors * (own[1] ** 2 + popular[1] ** 2) ** 0.5:
        return f"its {split} nDCG@10 is {own[0]:.3f}, clearly below popularity's {popular[0]:.3f}"
    return None


def _below_recent_runs(run: Outcome, recent: Sequence[Outcome], split: str) -> str | None:
    """Even at its best, it must fall well short of the same model at its worst."""
    best = run.lift(run.model, split, ERRORS / 2)
    usual = [lift for earlier in recent if (lift := earlier.lift(run.model, split, -1))]
    if best is None or not usual or best >= LEAST_LIFT * median(usual):
        return None
    now, before = (
        run.lift(run.model, split, 0),
        median(lift for earlier in recent if (lift := earlier.lift(run.model, split, 0))),
    )
    return (
        f"its {split} nDCG@10 is {now:.1f} times popularity's, against {before:.1f} in recent runs"
    )


def _collapsed(run: Outcome, recent: Sequence[Outcome]) -> str | None:
    usual = median(earlier.variety for earlier in recent)
    if run.variety < min(FEW_ITEMS, LEAST_VARIETY * usual):
        return f"its top 10s collapsed onto about {run.variety:.0f} items, from {usual:.0f}"
    return None
