"""Picks a model's values on held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.dataset.interactions import Interactions
from recsys.evaluation.holdout import Cases
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import clearly_better, variety
from recsys.models.contract import Scorer, Tunable, Values
from recsys.models.popular import Popular
from recsys.ranking.blend import alone

MOST_TRIALS = 16
ERRORS = 1.5  # by which a step must be better
LEAST_VARIETY = 1 / 3  # of the guess's lists
DEPTH = 30  # nDCG over a longer list is less noisy


@dataclass(frozen=True)
class Trial:
    values: Values
    scorer: Scorer
    scores: Doubles  # for each case
    variety: float


def tune(
    model: Tunable, past: Interactions, cases: Sequence[Cases], last: Values | None
) -> tuple[Tunable, Scorer | None]:
    """Climb while a step is clearly better, from the last run's choice if it still beats a guess.

    Returns the model with all its values set, and a scorer to start from.
    """
    guess, cases = model.guess(past), [some for some in cases if len(some)]
    if not any(model.moves(past)) or sum(map(len, cases)) < 20:
        return model.with_values(guess), None
    fit, popular = model.trials(past), Popular().fit(past)

    def attempt(values: Values, start: Scorer | None) -> Trial:
        scorer = fit(values, start)
        blend = alone("trial", scorer, popular)
        lists = [lists_for(blend, some, ["trial"], DEPTH)["trial"] for some in cases]
        scores = np.concatenate(list(map(scores_of, lists, cases)))
        return Trial(values, scorer, scores, variety(np.vstack(lists)))

    def beats(trial: Trial, best: Trial) -> bool:
        """A rush on a few items would reward a mere popularity model, which a run has already."""
        varied = trial.variety >= LEAST_VARIETY * guessed.variety
        return varied and clearly_better(trial.scores, best.scores, errors=ERRORS)

    best = guessed = attempt(guess, None)
    if last and model.allows(values := model.with_values(last).guess(past)):
        trial = attempt(values, None)
        best = trial if beats(trial, best) else best
    trials = 0
    for moves in model.moves(past):
        untried = list(moves)
        while untried and trials < MOST_TRIALS:
            move, trials = untried.pop(0), trials + 1
            values = {name: value * move.get(name, 1) for name, value in best.values.items()}
            if model.allows(values) and beats(trial := attempt(values, best.scorer), best):
                best, untried = trial, [move, *(m for m in moves if _is_new_direction(m, move))]
    return model.with_values(best.values), best.scorer


def _is_new_direction(move: Values, taken: Values) -> bool:
    undoes = all(np.isclose(move.get(n, 1) * taken.get(n, 1), 1) for n in {*move, *taken})
    return move != taken and not undoes
