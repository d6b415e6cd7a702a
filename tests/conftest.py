import gc
import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, settings

from tests.scratch_postgres import CAREFREE, scratch_postgres
from tests.sites import Site, sample

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # each full collection goes through the libraries' million objects


@pytest.fixture(autouse=True, scope="session")
def no_settings_from_outside(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RECSYS_")]:
            patch.delenv(name)
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def server():
    with scratch_postgres(*CAREFREE) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    """Each database in turn. `postgres_only` and `sqlite_only` narrow it."""
    return request.param


@contextmanager
def new_site(request, kind, folder, original=None):
    if kind == "sqlite":
        if original:
            shutil.copy(original.folder / "recsys.db", folder)
        yield Site(f"sqlite:///{folder}/recsys.db", folder)
        return
    template = original.url.rpartition("/")[2] if original else "template1"
    with request.getfixturevalue("server").database(template) as url:
        yield Site(url, folder)


@pytest.fixture
def site(request, kind, tmp_path):
    """An empty database."""
    with new_site(request, kind, tmp_path) as empty:
        yield empty


@pytest.fixture(scope="session")
def originals(request, tmp_path_factory):
    """A trained database of each kind, made at first use."""
    made = {}

    def original(kind):
        if kind not in made:
            made[kind] = stack.enter_context(new_site(request, kind, tmp_path_factory.mktemp(kind)))
            made[kind].load(*sample())
            made[kind].train()
        return made[kind]

    request.getfixturevalue("server")  # so that it outlives these databases
    with ExitStack() as stack:
        yield original


@pytest.fixture
def trained(request, kind, originals, tmp_path):
    """A database of its own, with the sample loaded and run 1 live."""
    with new_site(request, kind, tmp_path, originals(kind)) as copy:
        yield copy
