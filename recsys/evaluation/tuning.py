"""Picks `lfm`'s weight and penalty on held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.arrays import Doubles
from recsys.evaluation.holdout import Cases
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import clearly_better
from recsys.interactions import Interactions
from recsys.models.lfm import Factors, Lfm, sample_users
from recsys.models.popularity import Popular
from recsys.ranking.blend import Blend

MOST_LIKES = 2_000_000  # past this, trials fit a sample of users
MOST_TRIALS = 14
ERRORS = 1.5  # by which a step must be better
FAR = 4
DEPTH = 30  # nDCG over a longer list is less noisy
# Factors for weight and penalty. A heavier weight wants a heavier penalty.
MOVES = [(2.5, 2.0), (1, 1.6), (1, 1 / 1.6), (1 / 2.5, 1 / 2.0)]
WEIGHT_MOVES = [(2.0, 1), (1 / 2.0, 1)]  # when the penalty is set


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

    sample = sample_users(past, MOST_LIKES)
    popular = Popular().fit(sample)

    def attempt(weight: float, penalty: float, start: Factors | None) -> Trial:
        scaled = model.for_sample(weight, penalty, sample, past)
        # A crushed factor is slow to come back, which would count against a lighter penalty.
        factors = scaled.fit(sample, start if start and start.all_alive else None)
        blend = Blend({"lfm": factors}, ("lfm",), popular)
        scores = [scores_of(lists_for(blend, c, ["lfm"], DEPTH)["lfm"], c) for c in cases if len(c)]
        return Trial(weight, penalty, factors, np.concatenate(scores))

    best = attempt(weight, penalty, None)
    untried = list(moves)
    for _ in range(MOST_TRIALS):
        if not untried:
            break
        move = untried.pop(0)
        weight = float(np.clip(best.weight * move[0], 1, 10_000))
        trial = attempt(weight, best.penalty * move[1], best.factors)
        if clearly_better(trial.scores, best.scores, errors=ERRORS):
            back = 1 / move[0], 1 / move[1]
            others = [m for m in moves if m != move and not np.allclose(m, back)]
            best, untried = trial, [move, *others]
    chosen = {"weight": round(best.weight, 3), "penalty": float(f"{best.penalty:.4g}")}
    return model.model_copy(
        update={k: getattr(model, k) or v for k, v in chosen.items()}
    ), best.factors
