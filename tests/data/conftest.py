import pytest

from recsys.data.reading import read_items, read_ratings
from recsys.settings.files import FileSettings


def _reader(read, folder):
    def from_content(content, **settings):
        path = folder / "given.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, FileSettings(**settings)).rows

    return from_content


@pytest.fixture(scope="module")
def ratings_of(tmp_path_factory):
    """Reads text or bytes as a ratings file, under the settings given as keywords."""
    return _reader(read_ratings, tmp_path_factory.mktemp("ratings"))


@pytest.fixture(scope="module")
def items_of(tmp_path_factory):
    return _reader(read_items, tmp_path_factory.mktemp("items"))
