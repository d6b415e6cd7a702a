"""A MovieLens edition, as a folder or as the zip that it comes in."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import listed
from recsys.data.delimited import delimited_input
from recsys.data.items import LONGEST_DESCRIPTION
from recsys.data.parts import Input, Part, gather
from recsys.data.reading import Read, read_items, read_ratings
from recsys.data.roles import DESCRIPTION, ITEM, ITEMS, USER
from recsys.data.unpacking import MAX_LINE, File, opened
from recsys.errors import BadData
from recsys.settings.files import FileSettings

# Each ratings file, with the movies file beside it.
_EDITIONS = {"ratings.csv": "movies.csv", "ratings.dat": "movies.dat", "u.data": "u.item"}
_TAGS = USER, ITEM, replace(DESCRIPTION, spellings=("tag",), required=True, placed=True)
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
    items = read_items(open_file(movies), file.settings)
    if tags := next(
        (name for name in names if name.lower() == str(beside.with_stem("tags"))), None
    ):
        items = _with_tags(items, open_file(tags))
    return ratings, items


def _with_tags(items: Read, file: File) -> Read:
    """Each film's tags become its description, those of the most users first. Who gave them is
    not kept."""
    if "description" in items.taken or file.settings.description_column == "":
        return items
    if len(file.head(MAX_LINE).split()) < 2:  # only a header
        return items
    file = replace(file, settings=FileSettings(quoted=file.name.lower().endswith("csv")))
    given = delimited_input(file.unpacked(), _TAGS)
    cells, _ = gather(given, _TAGS, file.settings)
    text = pc.utf8_trim_whitespace(pc.replace_substring(cells.text("description"), "\0", ""))
    films = pc.replace_substring_regex(cells.text("item_id"), r"^(\d+)\.0+$", r"\1")
    plain = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    tags = pa.table({"item": films, "tag": text, "plain": plain})
    tags = tags.filter(pc.field("tag") != "").group_by(["item", "plain"])
    counted = tags.aggregate([("tag", "min"), ([], "count_all")])
    ordered = counted.sort_by([("count_all", "descending"), ("plain", "ascending")])
    lists = ordered.group_by("item", use_threads=False).aggregate([("tag_min", "list")])
    texts = pc.binary_join(lists["tag_min_list"], ", ")
    places = pc.index_in(items.rows["item_id"].cast(pa.string()), lists["item"])
    descriptions = pc.utf8_slice_codeunits(texts, 0, LONGEST_DESCRIPTION).take(places)
    taken = items.taken | {"description": f"tag, in {PurePosixPath(file.name).name}"}
    return replace(items, rows=items.rows.append_column("description", descriptions), taken=taken)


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
