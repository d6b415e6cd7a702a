"""A MovieLens edition, as a folder or as the zip that it comes in."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow.compute as pc

from recsys.data.cells import listed
from recsys.data.delimited import delimited_input
from recsys.data.parts import Input, Part
from recsys.data.reading import Read, read_items, read_ratings
from recsys.data.roles import ITEMS
from recsys.data.unpacking import File, opened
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


def read_movielens(path: Path, settings: FileSettings) -> tuple[Read, Read | None]:
    """The ratings, and the movies if their file is there."""
    with ExitStack() as stack:
        if path.is_dir():
            found = [file for pattern in ("*", "*/*") for file in path.glob(pattern)]
            names = [file.relative_to(path).as_posix() for file in found]
            return _read(names, lambda n: stack.enter_context(opened(path / n, settings)), path)
        if not (file := stack.enter_context(opened(path, settings))).is_zip:
            raise BadData(f"{file.name} is not a folder or a zip. Load one file with --ratings.")
        return _read(file.members(), file.member, path)


def _read(
    names: list[str], open_file: Callable[[str], File], path: Path
) -> tuple[Read, Read | None]:
    found = sorted(name for name in names if PurePosixPath(name).name.lower() in _EDITIONS)
    found = [name for name in found if "/" not in name] or found
    if not found:
        raise BadData(
            f"{path} holds no ratings.csv, ratings.dat or u.data. "
            "Load files with other names with --ratings and --items."
        )
    if len(found) > 1:
        raise BadData(f"{path} holds several editions ({listed(found)}). Name one of them.")
    file = open_file(found[0])
    ratings = read_ratings(file, file.settings, coded=True)
    beside = PurePosixPath(found[0].lower())
    beside = beside.with_name(_EDITIONS[beside.name])
    if not (movies := next((name for name in names if name.lower() == str(beside)), None)):
        return ratings, None
    if beside.name == "u.item":
        return ratings, read_items(_movies_100k(open_file(movies)), FileSettings())
    return ratings, read_items(open_file(movies), file.settings)


def _movies_100k(file: File) -> Input:
    def with_genres(part: Part) -> Part:
        ids, titles, *others = part.columns.values()
        if len(flags := others[4:]) != len(_GENRES_100K):
            raise BadData(f"{file.name} lacks the genres' fields. Download the edition again.")
        named = (
            pc.if_else(pc.equal(f, "1"), g, "") for f, g in zip(flags, _GENRES_100K, strict=True)
        )
        genres = pc.binary_join_element_wise(*named, "|")
        return Part({"id": ids, "title": titles, "genres": genres}, part.numbers)

    layout = {"separator": "|", "quoted": False, "header": False}
    given = delimited_input(replace(file, settings=file.settings.model_copy(update=layout)), ITEMS)
    movies = [with_genres(read()) for read in given.parts()]
    return replace(given, parts=lambda: [partial(replace, part) for part in movies], named=True)
