"""Picks `lfm`'s weight and penalty on held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.dataset.interactions import Interactions
from recsys.evaluation.holdout import Cases
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import clearly_better, variety
from recsys.models.lfm import SAMPLED_LIKES, Factors, Lfm, sample_users
from recsys.models.popularity import Popular
from recsys.ranking.blend import Blend

MOST_TRIALS = 16
ERRORS = 1.5  # by which a step must be better
HEAVIEST = 300
LEAST_VARIETY = 1 / 3  # of the guess's lists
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
    variety: float


def tune(
    model: Lfm, past: Interactions, cases: Sequence[Cases], last: tuple[float, float] | None
) -> tuple[Lfm, Factors | None]:
    """Climb while a step is clearly better, from the last run's choice if it still beats a guess.

    Returns the model with both values set, and factors to start from. A set value stays.
    """
    weight, penalty = model.guess(past)
    moves = WEIGHT_MOVES if model.penalty else MOVES
    moves = [move for move in moves if move[0] == 1 or not model.weight]
    if not moves or sum(map(len, cases)) < 20:
        return model.model_copy(update={"weight": weight, "penalty": penalty}), None

    sample, cases = sample_users(past, SAMPLED_LIKES), [some for some in cases if len(some)]
    popular = Popular().fit(sample)

    def attempt(weight: float, penalty: float, start: Factors | None) -> Trial:
        scaled = model.for_sample(weight, penalty, sample, past)
        # A crushed factor is slow to come back, which would count against a lighter penalty.
        factors = scaled.fit(sample, start if start and start.all_alive else None)
        blend = Blend({"lfm": factors}, ("lfm",), popular)
        lists = [lists_for(blend, some, ["lfm"], DEPTH)["lfm"] for some in cases]
        scores = np.concatenate(list(map(scores_of, lists, cases)))
        return Trial(weight, penalty, factors, scores, variety(np.vstack(lists)))

    def beats(trial: Trial, best: Trial) -> bool:
        """A rush on a few items would reward a mere popularity model, which a run has already."""
        varied = trial.variety >= LEAST_VARIETY * guessed.variety
        return varied and clearly_better(trial.scores, best.scores, errors=ERRORS)

    best = guessed = attempt(weight, penalty, None)
    if last:
        trial = attempt(model.weight or min(last[0], HEAVIEST), model.penalty or last[1], None)
        best = trial if beats(trial, best) else best
    trials = 0
    for untried in (list(moves), [move for move in FINE_MOVES if not model.penalty]):
        steps = list(untried)
        while untried and trials < MOST_TRIALS:
            move, trials = untried.pop(0), trials + 1
            if move[0] != 1 and not 1 <= best.weight * move[0] <= HEAVIEST:
                continue
            trial = attempt(best.weight * move[0], best.penalty * move[1], best.factors)
            if beats(trial, best):
                back = 1 / move[0], 1 / move[1]
                best = trial
                untried[:] = [move, *(m for m in steps if m != move and not np.allclose(m, back))]
    chosen = {
        "weight": model.weight or round(best.weight, 3),
        "penalty": model.penalty or float(f"{best.penalty:.4g}"),
    }
    return model.model_copy(update=chosen), best.factors
