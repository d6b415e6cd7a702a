"""The `[lfm]`, `[lfm-sgd]` and `[user2vec]` sections. Each model is its section plus `fit`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from recsys.settings.section import Section

Dimensions = Annotated[int, Field(ge=1, le=1024)]


class LfmSettings(Section):
    factors: Dimensions = 64
    """Length of a user or item vector."""
    weight: Annotated[float, Field(ge=1, le=10_000)] | None = None
    """Weight of a like, against 1 for any other pair. Unset, it is tuned."""
    penalty: PositiveFloat | None = None
    """The L2 penalty λ. Unset, it is tuned."""
    sweeps: PositiveInt = 20
    """Most sweeps of ALS; it stops sooner once the loss settles."""
    seed: NonNegativeInt = 0


class LfmSgdSettings(Section):
    factors: Dimensions = 50
    penalty: NonNegativeFloat = 0.01
    epochs: PositiveInt = 50
    rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The learning rate α of the first epoch."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Multiplies the rate after each epoch."""
    seed: NonNegativeInt = 0


class User2VecSettings(Section):
    dimensions: Dimensions = 100
    window: Annotated[int, Field(ge=1, le=10_000)] = 20
    epochs: PositiveInt = 5
    negatives: PositiveInt = 5
    neighbours: Annotated[int, Field(ge=1, le=1000)] = 80
    budget: PositiveInt = 120_000
    """Most ratings that gensim trains on. Past it, a sample of users is trained."""
    pool: PositiveInt = 10_000
    """Most users from whom neighbours are drawn."""
    seed: NonNegativeInt = 0
