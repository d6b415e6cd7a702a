"""The cache of compiled kernels, seen from new processes on a small package."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

FILES = {
    "__init__": "",
    "sizes": "STEP = 1\n",
    "vector": """
from numba.extending import intrinsic

@intrinsic
def doubled(_, x):
    return x(x), lambda context, builder, signature, given: builder.add(given[0], given[0])
""",
    "parts": """
from recsys.compute.kernels import inlined
from . import vector

@inlined
def part(x):
    return vector.doubled(x) + 100
""",
    "main": """
from recsys.compute.kernels import kernel
from .parts import part
from .sizes import STEP

@kernel
def calling(x):
    return _later(x)

@kernel
def _later(x):
    return part(x)

@kernel
def stepping(x):
    return x + STEP
""",
}
PROGRAM = """
import os, sys
from small.main import calling, stepping
if sys.argv[1:]:  # Python may lie where that user cannot read, so all of numba is imported first.
    import numba
    numba.njit(lambda x: x + 1)(1)
    os.setuid(int(sys.argv[1]))
print(*(f"{k(3)}:{'cold' if k.stats.cache_misses else 'warm'}" for k in (calling, stepping)))
"""


@pytest.fixture
def package():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        Path(folder).chmod(0o755)
        (package := Path(folder, "small")).mkdir()
        for name, text in FILES.items():
            (package / f"{name}.py").write_text(text)
        yield package


def run(package, *user):
    plain = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM, *user]
    return subprocess.check_output(command, cwd=package.parent, env=plain, text=True).split()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_kernel_is_compiled_anew_when_anything_that_it_uses_changes_and_only_then(package):
    assert run(package) == ["106:cold", "4:cold"]
    edit(package / "vector.py", "builder.add", "builder.mul")
    assert run(package) == ["109:cold", "4:warm"]
    edit(package / "sizes.py", "1", "2")
    assert run(package) == ["109:warm", "5:cold"]
    edit(package / "parts.py", "100", "200")
    (damaged,) = package.glob("__pycache__/main.stepping.*")
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert run(package) == ["209:cold", "5:cold"]
    assert len(list(package.glob("__pycache__/*.kernel"))) == 3


@pytest.mark.skipif(os.getuid() != 0, reason="Only root can become another user.")
def test_a_user_who_cannot_write_the_cache_starts_warm(package):
    run(package)
    assert run(package, "54321") == ["106:warm", "4:warm"]
