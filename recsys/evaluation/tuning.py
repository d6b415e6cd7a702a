"""Picks a model's values on held-out ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.compute.arrays import Doubles
from recsys.compute.blocks import map_blocks, thread_count
from recsys.dataset.interactions import Interactions
from recsys.evaluation.holdout import Cases
from recsys.evaluation.judging import lists_for, scores_of
from recsys.evaluation.metrics import clearly_better, variety
from recsys.models.contract import Scorer, Tunable, Values
from recsys.models.popular import Popular
from recsys.ranking.blend import alone

MOST_TRIALS = 16
LARGE = 1_000_000  # ratings, from which trials take a noticeable part of a night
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

    def attempts(values: Sequence[Values], start: Scorer | None) -> list[Trial]:
        """Side by side, since much of a trial runs on one thread."""
        return list(map_blocks(lambda own: attempt(own, start), values))

    kept = [model.with_values(last).guess(past)] if last else []
    guessed, *others = attempts([guess, *filter(model.allows, kept)], None)
    best = next((trial for trial in others if beats(trial, guessed)), guessed)
    if others and len(past) > LARGE and not beats(guessed, others[0]):
        # The last run took every step that paid. Two are tried again, and others on later nights.
        every = [_moved(best.values, move) for moves in model.moves(past) for move in moves]
        drawn = np.random.default_rng(len(past)).permutation(len(every))[:2]
        probes = attempts([every[k] for k in drawn if model.allows(every[k])], best.scorer)
        if not any(beats(trial, best) for trial in probes):
            return model.with_values(best.values), best.scorer
    settled, trials = bool(kept), 0  # where a step is likely to be taken, the next would be wasted
    for moves in model.moves(past):
        untried = list(moves)
        while untried and trials < MOST_TRIALS:
            count = min(thread_count() if settled else 1, MOST_TRIALS - trials)
            steps = [(move, _moved(best.values, move)) for move in untried[:count]]
            allowed = [values for _, values in steps if model.allows(values)]
            results = iter(attempts(allowed, best.scorer))
            for move, values in steps:
                untried, trials, settled = untried[1:], trials + 1, True
                if model.allows(values) and beats(trial := next(results), best):
                    best, untried = trial, [move, *(m for m in moves if _is_new_direction(m, move))]
                    settled = False
                    break
    return model.with_values(best.values), best.scorer


def _moved(values: Values, move: Values) -> Values:
    return {name: value * move.get(name, 1) for name, value in values.items()}


def _is_new_direction(move: Values, taken: Values) -> bool:
    undoes = all(np.isclose(move.get(n, 1) * taken.get(n, 1), 1) for n in {*move, *taken})
    return move != taken and not undoes
