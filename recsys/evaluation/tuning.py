"""Picks `lfm`'s weight and penalty on held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.arrays import Doubles
from recsys.evaluation.holdout import Cases
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import clearly_better
from recsys.interactions import Interactions
from recsys.models.lfm import SAMPLED_LIKES, Factors, Lfm, sample_users
from recsys.models.popularity import Popular
from recsys.ranking.blend import Blend

MOST_TRIALS = 16
ERRORS = 1.5  # by which a step must be better
FAR = 4  # times the guess
DEPTH = 30  # nDCG over a longer list is less noisy
# Factors for weight and penalty. A heavier weight wants a heavier penalty.
Move = tuple[float, float]
MOVES: list[Move] = [(2.5, 2.0), (1, 1.6), (1, 1 / 1.6), (1 / 2.5, 1 / 2.0)]
FINE_MOVES: list[Move] = [(1, 1 / 1.25), (1, 1.25)]
WEIGHT_MOVES: list[Move] = [(2.0, 1), (1 / 2.0, 1)]  # when the penalty is set


@dataclass(frozen=True)
class Trial:
    weight: float
    penalty: float
    factors: Factors
    scores: Doubles  # for each case


def tune(
    model: Lfm, past: Interactions, cases: Sequence[Cases], last: tuple[float, float] | None
) -> tuple[Lfm, Factors | None]:
    """Climb from the last run's choice, or a guess, while a step is clearly better.

    Returns the model with both values set, and factors to start from. A set value stays.
    """
    weight, penalty = model.guess(past)
    if last:  # unless the data has changed so much that its penalty would leave nothing
        weight, usual = model.model_copy(update={"weight": model.weight or last[0]}).guess(past)
        penalty = model.penalty or (last[1] if last[1] < FAR * usual else usual)
    moves = WEIGHT_MOVES if model.penalty else MOVES
    moves = [move for move in moves if move[0] == 1 or not model.weight]
    if not moves or sum(map(len, cases)) < 20:
        return model.model_copy(update={"weight": weight, "penalty": penalty}), None

    sample = sample_users(past, SAMPLED_LIKES)
    popular = Popular().fit(sample)

    def attempt(weight: float, penalty: float, start: Factors | None) -> Trial:
        scaled = model.for_sample(weight, penalty, sample, past)
        # A crushed factor is slow to come back, which would count against a lighter penalty.
        factors = scaled.fit(sample, start if start and start.all_alive else None)
        blend = Blend({"lfm": factors}, ("lfm",), popular)
        scores = [scores_of(lists_for(blend, c, ["lfm"], DEPTH)["lfm"], c) for c in cases if len(c)]
        return Trial(weight, penalty, factors, np.concatenate(scores))

    best, trials = attempt(weight, penalty, None), 1
    for untried in (list(moves), [move for move in FINE_MOVES if not model.penalty]):
        steps = list(untried)
        while untried and trials < MOST_TRIALS:
            move, trials = untried.pop(0), trials + 1
            weight = float(np.clip(best.weight * move[0], 1, 10_000))
            trial = attempt(weight, best.penalty * move[1], best.factors)
            if clearly_better(trial.scores, best.scores, errors=ERRORS):
                back = 1 / move[0], 1 / move[1]
                best = trial
                untried[:] = [move, *(m for m in steps if m != move and not np.allclose(m, back))]
    chosen = {
        "weight": model.weight or round(best.weight, 3),
        "penalty": model.penalty or float(f"{best.penalty:.4g}"),
    }
    return model.model_copy(update=chosen), best.factors
