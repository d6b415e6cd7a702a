from contextlib import ExitStack
from random import Random

import pytest

from tests.conftest import new_site
from tests.faults.tiny import fill


@pytest.fixture(scope="session")
def tiny_originals(request, server, tmp_path_factory):
    made = {}

    def original(kind):
        if kind not in made:
            folder = tmp_path_factory.mktemp(f"tiny-{kind}")
            made[kind] = fill(stack.enter_context(new_site(request, kind, folder)))
        return made[kind]

    with ExitStack() as stack:
        yield original


@pytest.fixture
def tiny(request, kind, tiny_originals, tmp_path):
    """A database of its own, with the ratings of `tiny.py` loaded and run 1 live."""
    with new_site(request, kind, tmp_path, tiny_originals(kind)) as copy:
        yield copy


@pytest.fixture
def random():
    return Random(0)
