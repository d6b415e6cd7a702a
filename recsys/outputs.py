"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys.errors import CannotWrite


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `path`."""
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout: it must not be replaced
            yield path
            return
        yield draft
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise CannotWrite(f"{path} cannot be written: {cause}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
