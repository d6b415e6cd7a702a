"""Keeps a bad run from going live. Each check returns why, or None."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from recsys.evaluation.metrics import PUBLISHED, Metric

RUNS_COMPARED = 5
FEWEST_USERS = 30  # below this, a standard error is itself mostly noise
ERRORS = 3
LEAST_RATINGS = 2 / 3  # each is a share of what recent runs had
LEAST_QUALITY = 0.7
LEAST_OWN = 0.65  # of a top 10's entries, those that another user's lacks
LEAST_LISTED = 0.5  # of the users, those whose list is not empty


@dataclass(frozen=True)
class Outcome:
    model: str  # the one served
    ratings: int
    metrics: Sequence[Metric]

    def ndcg(self, model: str, split: str, errors: float = 0) -> float | None:
        """Moved by so many standard errors; None unless enough users were tested."""
        found = self._find(model, split, "ndcg")
        enough = found and found.users >= FEWEST_USERS
        return found.value + errors * (found.error or 0) if found and enough else None

    def lift(self, model: str, split: str, errors: float = 0) -> float | None:
        """nDCG over that of popularity, both moved so many errors in the model's favour."""
        own, popular = self.ndcg(model, split, errors), self.ndcg("popular", split, -errors)
        return own / popular if own is not None and popular and popular > 0 else None

    def published(self, metric: str, fewest_users: int = 1) -> float | None:
        found = self._find(self.model, PUBLISHED, metric)
        return found.value if found and found.users >= fewest_users else None

    @property
    def splits(self) -> list[str]:
        """Those in which enough users were tested."""
        tested = sorted({metric.split for metric in self.metrics})
        return [split for split in tested if self.ndcg(self.model, split) is not None]

    def _find(self, *key: str) -> Metric | None:
        return next((m for m in self.metrics if (m.model, m.split, m.metric) == key), None)


def shrank(ratings: int, recent: Sequence[Outcome]) -> str | None:
    if recent and ratings < LEAST_RATINGS * recent[0].ratings:
        return f"the data shrank from {recent[0].ratings:,} to {ratings:,} rows"
    return None


def objection(
    run: Outcome, recent: Sequence[Outcome], refused: Outcome | None = None
) -> str | None:
    """`recent` starts with the live run, and `refused` is the last that was rejected since.

    A first run always passes.
    """
    if not recent:
        return None
    live = recent[0]
    stayed_alike = refused and refused.ratings != run.ratings and _alike(refused, recent)
    reasons = [
        _emptied(run, live),
        _unjudged(run, live),
        # Once a run below popularity is live, its owner has accepted that of this model.
        None if live.model == run.model and _below_popularity(live, 2) else _below_popularity(run),
        *(_below_recent_runs(run, recent, split) for split in run.splits),
        # Lists that stay alike, and still predict, show what people are doing.
        None if stayed_alike else _alike(run, recent),
    ]
    return next(filter(None, reasons), None)


def _emptied(run: Outcome, live: Outcome) -> str | None:
    empty, before = run.published("empty") or 0, live.published("empty") or 0
    if 1 - empty < LEAST_LISTED * (1 - before):
        return f"{empty:.0%} of its lists are empty, since every item is rated, hidden or blocked"
    return None


def _unjudged(run: Outcome, live: Outcome) -> str | None:
    had = max((m.users for m in live.metrics if m.metric == "ndcg"), default=0)
    if had >= 2 * FEWEST_USERS and not run.splits:
        return f"it has too few held-out likes to be judged, where the live run had {had:,} users'"
    return None


def _below_popularity(run: Outcome, errors: float = ERRORS) -> str | None:
    """A rush on the popular items can beat any list for a while, and old likes can be more famous
    than today's. So the split `taste` and one by time must agree, if there are both."""
    below = {}
    for split in run.splits:
        own, popular = run.ndcg(run.model, split), run.ndcg("popular", split)
        lift = run.lift(run.model, split, errors / 2**0.5)
        if lift is not None and lift < 1:
            below[split] = (
                f"its {split} nDCG@10 is {own:.3f}, clearly below popularity's {popular:.3f}"
            )
    if {split == "taste" for split in below} == {split == "taste" for split in run.splits}:
        return next(iter(below.values()), None)
    return None


def _below_recent_runs(run: Outcome, recent: Sequence[Outcome], split: str) -> str | None:
    """Even at its best, it must fall well short of the same model at its worst. A hard night lowers
    nDCG but not the lift, and a rush lowers the lift but not nDCG, so both must fall."""
    for figure in (Outcome.ndcg, Outcome.lift):
        best = figure(run, run.model, split, ERRORS / 2)
        usual = [value for earlier in recent if (value := figure(earlier, run.model, split, -1))]
        if best is None or not usual or best >= LEAST_QUALITY * median(usual):
            return None
    now = run.lift(run.model, split) or 0
    before = median(
        earlier.lift(run.model, split) or 0
        for earlier in recent
        if earlier.lift(run.model, split, -1)
    )
    return (
        f"its {split} nDCG@10 is {now:.1f} times popularity's, against {before:.1f} in recent runs"
    )


def _alike(run: Outcome, recent: Sequence[Outcome]) -> str | None:
    now = run.published("overlap", FEWEST_USERS)
    earlier = [v for each in recent if (v := each.published("overlap", FEWEST_USERS)) is not None]
    if now is None or not earlier:
        return None
    usual = max(median(earlier), earlier[0])
    if 1 - now < LEAST_OWN * (1 - usual):
        return (
            f"its lists have become alike: two users share {now:.0%} of a top 10, from {usual:.0%}"
        )
    return None
