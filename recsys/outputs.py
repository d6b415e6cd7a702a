"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.errors import CannotWrite


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `path`."""
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise CannotWrite(f"{path} cannot be written: {cause}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
