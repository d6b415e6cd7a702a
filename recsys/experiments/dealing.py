"""Which variant a user is in. It depends on the id, the experiment's name and the shares alone."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from recsys.compute.arrays import Ints


def deal(experiment: str, shares: Iterable[float], users: Iterable[object]) -> Ints:
    """Each user's place among the variants.

    The first four bytes of the SHA-256 of `name:id` are a point between 0 and 1, and the shares
    divide that line in their order.
    """
    digests = b"".join(sha256(f"{experiment}:{user}".encode()).digest()[:4] for user in users)
    edges = np.cumsum([*shares])[:-1]
    return np.asarray(np.digitize(np.frombuffer(digests, ">u4") / 2**32, edges), np.int32)
