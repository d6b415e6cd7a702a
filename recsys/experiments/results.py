"""From what each user has done to the rows of `experiment_results`, with their verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import hypot

import numpy as np
from propcache import cached_property

from recsys.compute.arrays import Doubles, Ints
from recsys.experiments.statistics import Comparison, Gap, reach_of, shares_are_off
from recsys.settings.experiment import Variant

METRICS = "likes", "purchases", "revenue"
RECENT_DAYS = 28
RISK = 0.05  # of any false claim: in any variant, on any metric, at any look
SMALL = 0.05  # a lift below this is not waited for
HOPED_FOR = 0.1  # the lift that is planned for while nothing is known
FIRST_DAYS = 2  # after these, the experiment's own pace tells the wait
WEEK = 7
YEAR = 365


@dataclass(frozen=True)
class Look:
    """What is known of an experiment's users at one time. Each array has an entry for each."""

    variants: Sequence[Variant]
    places: Ints  # in `variants`
    since: Mapping[str, Doubles]  # by metric
    recent: Mapping[str, Doubles]  # in the RECENT_DAYS before the start
    earlier: Mapping[str, Doubles]
    days: float  # since the start


@dataclass(frozen=True)
class Judgement:
    finding: str
    verdict: str
    lift: float | None = None
    lift_low: float | None = None
    lift_high: float | None = None
    days_needed: int | None = None


def results_of(look: Look, finished: bool = False) -> list[dict[str, object]]:
    """The rows of `experiment_figures`."""
    before = np.vstack([*look.recent.values(), *look.earlier.values()])
    comparison = Comparison(look.places, len(look.variants), before)
    periods = look.since, look.recent, look.earlier
    recorded = [metric for metric in METRICS if any(some[metric].any() for some in periods)]
    risk = RISK / (len(look.variants) - 1) / max(len(recorded), 1)
    judge, sizes, rows = _Judge(look, comparison, recorded, risk, finished), comparison.sizes, []
    for metric in METRICS:
        values = look.since[metric]
        totals, active = (np.bincount(look.places, v, len(sizes)) for v in (values, values > 0))
        for place, judged in enumerate(judge.of(metric)):
            variant = look.variants[place]
            row = {"variant": variant.name, "shows": variant.shows, "share": variant.share}
            figures = {
                "position": place,
                "metric": metric,
                "recorded": metric in recorded or not recorded,
                "users": int(sizes[place]),
                "active_users": int(active[place]),
                "mean": float(totals[place] / max(sizes[place], 1)),
            }
            rows.append(row | figures | vars(judged))
    return rows


@dataclass(frozen=True)
class _Judge:
    look: Look
    comparison: Comparison
    recorded: Sequence[str]  # the metrics of which anyone has ever had any
    risk: float
    finished: bool

    def of(self, metric: str) -> list[Judgement]:
        """For each variant."""
        variants, sizes = self.look.variants, self.comparison.sizes
        if shares_are_off(sizes, np.array([variant.share for variant in variants])):
            found = ", ".join(
                f"{variant.name} has {size / sizes.sum():.1%} and not {variant.share:.1%}"
                for variant, size in zip(variants, sizes, strict=True)
            )
            verdict = f"Do not trust this: the shares of users are off, as {found}."
            return [Judgement("shares_off", verdict)] * len(variants)
        judged = [
            self._compared(metric, gap) if gap else self._early(metric, place)
            for place, gap in enumerate(self.comparison.gaps(self.look.since[metric]), 1)
        ]
        return [Judgement("control", "The control, with which the others are compared."), *judged]

    def _compared(self, metric: str, gap: Gap) -> Judgement:
        lift, low, high = gap.lifts(self.risk)
        assert low is not None
        control = self.look.variants[0].name
        span = f"at least {low:+.1%}" if high is None else f"between {low:+.1%} and {high:+.1%}"
        span = f"The change in {metric} for each user is {span}."
        days, close = None, high is not None and max(-low, high) < SMALL
        # At first most orders are newcomers' first ones, or were planned before the start.
        week_left = WEEK - round(self.look.days)
        if low > 0:
            finding, verdict = "better", f"Better than {control}. {span}"
        elif high is not None and high < 0:
            finding, verdict = "worse", f"Worse than {control}. {span}"
        elif close and week_left <= 0:
            finding, verdict = "same", f"About the same as {control}. {span}"
        elif self.finished:
            finding, verdict = "unclear", f"It ended with no clear difference. {span}"
        elif close:
            days = week_left
            wait = f"Users need time to come back, so wait for {days} more day{'s' * (days > 1)}."
            finding, verdict = "unclear", f"No clear difference yet. {span} {wait}"
        else:
            # The true gap's likely size, if gaps of about HOPED_FOR are usual.
            trust = 1 / (1 + (gap.error / HOPED_FOR) ** 2)
            likely = max(hypot(trust * gap.size, trust**0.5 * gap.error), SMALL)
            days, wait = self._wait(gap.error, self.look.days, likely)
            finding, verdict = "unclear", f"No clear difference yet. {span} {wait}"
        return Judgement(finding, verdict, lift, low, high, days)

    def _early(self, metric: str, place: int) -> Judgement:
        """The wait is told from the weeks before the start, then from the few active users."""
        look, pair = self.look, self.comparison.sizes[[0, place]]
        active = np.count_nonzero(look.since[metric])
        why = f"{active:,} of {len(look.places):,} users had any {metric} since the start."
        if metric not in self.recorded:
            return Judgement("early", f"Nothing to compare: no user has ever had any {metric}.")
        if self.finished:
            return Judgement("early", f"It ended too early to say: {why}")
        young = look.days < FIRST_DAYS
        if young and (rehearsed := self._rehearsal.gaps(look.recent[metric])[place - 1]):
            days, wait = self._wait(rehearsed.error, RECENT_DAYS, HOPED_FOR)
        elif pair.all() and active > 1:
            values = look.since[metric]
            spread = max(values.std() / values.mean(), 1)  # a few users may be alike by chance
            days, wait = self._wait(spread * np.sqrt((1 / pair).sum()), look.days, HOPED_FOR)
        elif not young and not active:
            days, wait = None, "Check that new rows arrive, with the right times."
        else:
            days, wait = None, "Nor can it be told yet how many days are needed."
        return Judgement("early", f"Too early to say: {why} {wait}", days_needed=days)

    @cached_property
    def _rehearsal(self) -> Comparison:
        """As if the experiment had started RECENT_DAYS sooner."""
        look = self.look
        return Comparison(look.places, len(look.variants), np.vstack([*look.earlier.values()]))

    def _wait(self, error: float, after_days: float, gap: float) -> tuple[int | None, str]:
        """Until the interval is as narrow as `gap`, if evidence keeps coming at the same pace."""
        more = np.arange(1, YEAR + 1)
        errors = error * np.sqrt(after_days / (self.look.days + more))
        enough = more[reach_of(errors, self.risk) <= gap]
        aim = f"likely to be needed to show a change of {gap:.0%}."
        if not len(enough):
            return None, f"Over {YEAR} more days are {aim}"
        days = int(enough[0])
        return days, f"About {days} more {'day is' if days == 1 else 'days are'} {aim}"
