import hashlib
import http.server
import shutil
import threading
from functools import partial
from pathlib import Path

import pytest

from recsys.data import downloads
from recsys.data.movielens import read_movielens
from recsys.errors import BadData, BadSettings, MissingInput, Unreachable
from recsys.settings.files import FileSettings

TITLE = '"Été": Rêves, Les (1995)'
QUOTED = '"""Été"": Rêves, Les (1995)"'
DAT = f"20::{TITLE}::Action|Western\n"
EDITIONS = {
    "100K": {
        "u.data": b"1\t20\t4\t881250949\n",
        "u.item": f"20|{TITLE}|01-Jan-1995||x|0|1|{'0|' * 16}1\n".encode("latin-1"),
    },
    "1M": {"ratings.dat": b"1::20::4::881250949\n", "movies.dat": DAT.encode("latin-1")},
    "10M": {"ratings.dat": b"1::20::4.0::881250949\n", "movies.dat": DAT.encode()},
    "latest": {
        "ratings.csv": b"userId,movieId,rating,timestamp\r\n1,20,4.0,881250949\r\n",
        "movies.csv": f"movieId,title,genres\n20,{QUOTED},Action|Western".encode(),
    },
}


def written(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_reads_alike_from_a_folder_and_a_zip(tmp_path, edition):
    folder = written(tmp_path / "outer" / "ml", EDITIONS[edition] | {"README": b"About"})
    archive = Path(shutil.make_archive(tmp_path / "ml", "zip", folder.parent))
    for path in (folder, folder.parent, archive):
        ratings, items = (read.rows for read in read_movielens(path, FileSettings()))
        [(*rating, time)] = [row.values() for row in ratings.to_pylist()]
        assert (*rating, time.timestamp()) == (1, 20, 4.0, 881250949)
        assert items.to_pylist() == [
            {"item_id": 20, "title": TITLE, "year": 1995, "categories": ["Action", "Western"]}
        ]


@pytest.mark.parametrize(
    "edition, name, header, mark",
    [("latest", "tags.csv", "userId,movieId,tag,timestamp\n", ","), ("10M", "tags.dat", "", "::")],
)
def test_tags_become_the_description_with_the_commonest_first(
    tmp_path, edition, name, header, mark
):
    rows = [(7, 20, "aliens"), (7, 20, "Time travel"), (8, 20.0, "time travel "), (8, 99, "lost")]
    tags = header + "".join(mark.join(map(str, [*row, 1139045764])) + "\n" for row in rows)
    folder = written(tmp_path / "ml", EDITIONS[edition] | {name: tags.encode()})
    items = read_movielens(folder, FileSettings())[1].rows
    assert items["description"].to_pylist() == ["Time travel, aliens"]
    (folder / name).write_text(header)
    assert "description" not in read_movielens(folder, FileSettings())[1].rows.column_names


def test_movies_are_optional_and_padded_ids_are_text(tmp_path):
    folder = written(tmp_path / "tweets", {"ratings.dat": b"1::0104257::8::1364690142\n"})
    ratings, items = read_movielens(folder, FileSettings())
    assert (ratings.rows["item_id"].to_pylist(), items) == (["0104257"], None)


def test_anything_but_one_edition_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(MissingInput):
        read_movielens(tmp_path / "nothing", FileSettings())
    with pytest.raises(BadData, match="--ratings"):
        read_movielens(tmp_path, FileSettings())
    with pytest.raises(BadData, match="--ratings"):
        read_movielens(written(tmp_path / "a", EDITIONS["1M"]) / "ratings.dat", FileSettings())
    written(tmp_path / "b", EDITIONS["100K"])
    with pytest.raises(BadData, match="several editions"):
        read_movielens(tmp_path, FileSettings())


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file on a server of our own, which stands in for the real host."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = written(tmp_path / "host", {"ml-1m.zip": b"zip"})
    with http.server.HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(downloads.pooch, "os_cache", lambda name: tmp_path / name)
        monkeypatch.setitem(downloads.CHECKSUMS, "ml-1m", hashlib.sha256(b"zip").hexdigest())
        yield folder / "ml-1m.zip"
        server.shutdown()


@pytest.mark.parametrize("progress", [False, True])
def test_a_download_is_kept_and_silent_unless_asked(served, capfd, progress):
    path = downloads.download("ml-1m", progress)
    served.unlink()
    assert downloads.download("ml-1m", progress).read_bytes() == path.read_bytes() == b"zip"
    assert any(capfd.readouterr()) == progress


def test_a_download_that_fails_its_checksum_is_not_kept(served, tmp_path):
    served.write_bytes(b"other")
    with pytest.raises(BadData, match="checksum"):
        downloads.download("ml-1m", progress=False)
    assert not list((tmp_path / "recsys").iterdir())


def test_a_failed_download_says_what_to_do(served):
    with pytest.raises(Unreachable, match=r"404.*recsys load PATH"):
        downloads.download("ml-100k", progress=False)
    with pytest.raises(BadSettings, match="ml-latest-small"):
        downloads.download("ml-2m", progress=False)
