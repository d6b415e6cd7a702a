"""A MovieLens edition, as a folder or as the zip that it comes in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

import pyarrow as pa

from recsys.data.cells import listed, quote
from recsys.data.columns import ITEMS, RATINGS
from recsys.data.files import read_cells
from recsys.data.rules import as_items, items_from, ratings_from
from recsys.data.text import blocks
from recsys.data.unpack import Source, member, members, open_zip, opened
from recsys.errors import BadData
from recsys.settings.files import FileSettings

# Each ratings file, with the movies file beside it.
_EDITIONS = {"ratings.csv": "movies.csv", "ratings.dat": "movies.dat", "u.data": "u.item"}
# The last 18 fields of u.item flag these, after a flag for "unknown".
_GENRES_100K = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary"),
    *("Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi"),
    *("Thriller", "War", "Western"),
)
_FIELDS_100K = 24


def read_movielens(path: Path, settings: FileSettings) -> tuple[pa.Table, pa.Table | None]:
    """The ratings, and the movies if their file is there."""
    if path.is_dir():
        found = [file for pattern in ("*", "*/*") for file in path.glob(pattern)]
        names = [file.relative_to(path).as_posix() for file in found]
        return _read(names, lambda name: opened(path / name, settings), str(path), settings)
    with opened(path, settings) as source:
        if not source.is_zip:
            raise BadData(f"{source.name} is not a folder or a zip. Load one file with --ratings.")
        archive = open_zip(source, settings)
        return _read(
            members(archive),
            lambda name: member(archive, name, source, settings),
            source.name,
            settings,
        )


def _read(
    names: list[str],
    open_file: Callable[[str], AbstractContextManager[Source]],
    origin: str,
    settings: FileSettings,
) -> tuple[pa.Table, pa.Table | None]:
    found = sorted(name for name in names if PurePosixPath(name).name.lower() in _EDITIONS)
    found = [name for name in found if "/" not in name] or found
    if not found:
        raise BadData(
            f"{origin} holds no ratings.csv, ratings.dat or u.data. "
            "Load files with other names with --ratings and --items."
        )
    if len(found) > 1:
        raise BadData(f"{origin} holds several editions ({listed(found)}). Name one of them.")
    with open_file(found[0]) as source:
        ratings = ratings_from(read_cells(source, RATINGS, settings), settings)

    beside = PurePosixPath(found[0].lower())
    beside = beside.with_name(_EDITIONS[beside.name])
    movies = next((name for name in names if name.lower() == str(beside)), None)
    if movies is None:
        return ratings, None
    with open_file(movies) as source:
        if beside.name == "u.item":
            return ratings, _movies_100k(source, settings)
        return ratings, items_from(read_cells(source, ITEMS, settings), settings)


def _movies_100k(source: Source, settings: FileSettings) -> pa.Table:
    movies: dict[str, list[str]] = {"item_id": [], "title": [], "genres": []}
    for block in blocks(source, settings):
        for number, line in zip(block.lines, block.utf8.decode().split("\n"), strict=False):
            if not line.strip():
                continue
            if len(fields := line.strip().split("|")) != _FIELDS_100K:
                raise BadData(
                    f"{source.name} line {number}: {quote(line)} has {len(fields)} of "
                    f"{_FIELDS_100K} fields. Download the edition again."
                )
            flags = zip(_GENRES_100K, fields[-len(_GENRES_100K) :], strict=True)
            movies["item_id"].append(fields[0])
            movies["title"].append(fields[1])
            movies["genres"].append("|".join(genre for genre, flag in flags if flag == "1"))
    return as_items(pa.table(movies), FileSettings(), source.name)
