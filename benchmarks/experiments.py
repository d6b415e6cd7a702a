"""Simulates experiments that are looked at every day, and counts how often they mislead.

python -m benchmarks.experiments [--users 20000] [--experiments 1000] [--lift 0.1] ...
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.experiments.results import METRICS, RECENT_DAYS, Look, results_of
from recsys.settings.experiment import Variant

DAYS = 30
ORDERS_A_DAY = 1 / 30  # for the average user
NEWCOMERS = 0.1  # of all users: those who arrive during the experiment


@dataclass(frozen=True)
class Shop:
    """Users differ widely in how often they order and how much they spend. Orders have a Pareto
    tail with the index 2.2, and one in 20,000 is 200 times as large again."""

    users: int
    lift: float = 0
    by: str = "orders"  # the lift is of their number, or of their "size"
    control_share: float = 0.5
    past: bool = True  # whether what users did before the start is known

    def looks(self, seed: int) -> Iterator[Look]:
        random, count = np.random.default_rng(seed), self.users
        variants = [
            Variant("control", "", self.control_share),
            Variant("ours", "", 1 - self.control_share),
        ]
        places = (random.random(count) >= self.control_share).astype(np.int32)
        rates = ORDERS_A_DAY * random.gamma(0.5, 2, count)
        spending = 20 * random.lognormal(0, 0.6, count)
        arrivals = np.sort(random.integers(0, DAYS, count) * (random.random(count) < NEWCOMERS))

        def orders(expected: Any, size: Any = 1) -> dict[str, Any]:
            counts = random.poisson(expected)
            buyers = np.repeat(np.arange(count), counts)
            values = (spending * size)[buyers] * (1 + random.pareto(2.2, len(buyers)))
            values *= np.where(random.random(len(buyers)) < 1 / 20_000, 200, 1)
            totals = np.zeros(count), counts * 1.0, np.bincount(buyers, values, count)
            return dict(zip(METRICS, totals, strict=True))

        known = rates * (arrivals == 0) * self.past
        recent, earlier, since = orders(known * RECENT_DAYS), orders(known * 180), orders(0 * rates)
        gain = 1 + self.lift * places
        more, larger = (gain, 1) if self.by == "orders" else (1, gain)
        for day in range(DAYS):
            today = orders(rates * more * (arrivals <= day), larger)
            since = {metric: since[metric] + today[metric] for metric in METRICS}
            here = np.searchsorted(arrivals, day, "right")
            periods = ({m: v[:here] for m, v in some.items()} for some in (since, recent, earlier))
            yield Look(variants, places[:here], *periods, days=day + 1)


def simulate(shop: Shop, experiments: int) -> dict[str, float]:
    """Shares of the experiments, but for the last three."""
    outcomes = [_one(shop, seed) for seed in range(experiments)]
    claimed, covered, found, off, width, forecast = map(np.array, zip(*outcomes, strict=True))
    in_time = found[found <= DAYS]
    return {
        "ever claim a difference": claimed.mean(),
        "cover the lift in revenue at every look": covered.mean(),
        "find more revenue": len(in_time) / experiments,
        "ever call the shares off": off.mean(),
        "median day of finding it": np.median(found),
        "median day that day 7 foretold": np.median(forecast),
        "median width on the last day": np.median(width),
    }


def _one(shop: Shop, seed: int) -> tuple[bool, bool, float, bool, float, float]:
    rows: Any = [row for look in shop.looks(seed) for row in results_of(look) if row["position"]]
    revenue = [row for row in rows if row["metric"] == "revenue"]
    spans = [(r["lift_low"], r["lift_high"] or np.inf) for r in revenue if r["lift_low"]]
    found = [day for day, row in enumerate(revenue, 1) if row["finding"] == "better"]
    first = min(found, default=np.inf)
    return (
        any(row["finding"] in ("better", "worse") for row in rows),
        all(low <= shop.lift <= high for low, high in spans),
        first,
        any(row["finding"] == "shares_off" for row in rows),
        spans[-1][1] - spans[-1][0] if spans else np.inf,
        first if first <= 7 else 7 + (revenue[6]["days_needed"] or np.inf),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1000)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--lift", type=float, default=0)
    parser.add_argument("--by", choices=["orders", "size"], default="orders")
    parser.add_argument("--control-share", type=float, default=0.5)
    parser.add_argument("--no-past", dest="past", action="store_false")
    options = vars(parser.parse_args())
    experiments = options.pop("experiments")
    for name, figure in simulate(Shop(**options), experiments).items():
        print(f"{figure:8.3f}  {name}")


if __name__ == "__main__":
    main()
