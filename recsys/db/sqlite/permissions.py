"""Explains a refusal that comes from the file's Unix permissions."""

import os
from contextlib import suppress
from pathlib import Path

SHARING = (
    "Every program that opens the database, even to read, must be able to write to the file, its"
    " folder, and its -wal and -shm files. Give them one group, as docs/operations.md shows."
)


def unwritable(database: Path) -> str | None:
    """Names the first of the database's files, or its folder, that this user may not write."""
    file = database.resolve()
    for path in (file, Path(f"{file}-wal"), Path(f"{file}-shm"), file.parent):
        if os.access(path, os.F_OK) and not os.access(path, os.R_OK | os.W_OK):
            owner = f"user {path.stat().st_uid}"
            with suppress(KeyError):  # a container may have no name for it
                owner = path.owner()
            return f"This user may not write to {path}, which belongs to {owner}. {SHARING}"
    return None
