"""From a path, a pipe or an archive to a plain file of bounded size that can be read twice."""

import io
import re
import stat
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from recsys.data.cells import listed, quote
from recsys.errors import BadData, CannotWrite, MissingInput, RecsysError
from recsys.settings.files import FileSettings

# Ratings pack to between a third and a thirtieth of their size. Small files may pack better.
MAX_EXPANSION = 200
ANY_EXPANSION_BELOW = 50_000_000

_CODECS = {b"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class Source:
    file: IO[bytes]
    name: str

    def head(self, size: int) -> bytes:
        self.file.seek(0)
        head = self.file.read(size)
        self.file.seek(0)
        return head

    @property
    def size(self) -> int:
        size = self.file.seek(0, io.SEEK_END)
        self.file.seek(0)
        return size

    @property
    def is_zip(self) -> bool:
        return self.head(4) in (b"PK\x03\x04", b"PK\x05\x06")


@contextmanager
def opened(path: Path, settings: FileSettings) -> Iterator[Source]:
    """The file as it is. `-` is standard input."""
    with ExitStack() as stack:
        try:
            piped = str(path) == "-"
            file = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            piped = piped or not stat.S_ISREG(path.stat().st_mode)
        except OSError as error:
            raise MissingInput(f"Cannot open {path}: {error.strerror}. Check the path.") from None
        source = Source(file, "standard input" if str(path) == "-" else str(path))
        if piped:
            source = stack.enter_context(_copied(file, source.name, None, settings))
        check_size(source.name, source.size, None, settings)
        yield source


@contextmanager
def unpacked(source: Source, settings: FileSettings) -> Iterator[Source]:
    """What a compressed file, or a zip of one file, holds. A workbook stays as it is."""
    packed = source.size
    with ExitStack() as stack:
        if source.is_zip:
            archive = open_zip(source, settings)
            if "[Content_Types].xml" not in archive.namelist():
                names = members(archive)
                if len(names) != 1:
                    raise BadData(
                        f"{source.name} holds {len(names)} files ({listed(names)}), not one. "
                        "Unpack it and name the file; save a spreadsheet as .xlsx or CSV."
                    )
                source = stack.enter_context(member(archive, names[0], source, settings))
        for magic, codec in _CODECS.items():
            if re.match(magic, source.head(8)):
                stream = pa.CompressedInputStream(pa.PythonFile(source.file, "r"), codec)
                source = stack.enter_context(_copied(stream, source.name, packed, settings))
                break
        yield source


def open_zip(source: Source, settings: FileSettings) -> zipfile.ZipFile:
    with refusing_damage(source.name):
        archive = zipfile.ZipFile(source.file)
    # zipfile never returns more of a member than the size that it declares.
    declared = sum(entry.file_size for entry in archive.infolist())
    check_size(source.name, declared, source.size, settings)
    return archive


def members(archive: zipfile.ZipFile) -> list[str]:
    """The files in a zip, without the hidden ones that macOS adds."""
    files = [name for name in archive.namelist() if not name.endswith("/")]
    return [name for name in files if not PurePosixPath(name).name.startswith(".")]


@contextmanager
def member(
    archive: zipfile.ZipFile, name: str, source: Source, settings: FileSettings
) -> Iterator[Source]:
    with refusing_damage(source.name):
        stream = archive.open(name)
    with stream, _copied(stream, f"{source.name}/{quote(name)[1:-1]}", None, settings) as copy:
        yield copy


def check_size(name: str, size: int, packed: int | None, settings: FileSettings) -> None:
    if size > settings.max_bytes:
        raise BadData(
            f"{name} holds over {settings.max_gigabytes:g} GB of data. "
            "Split it, or raise files.max_gigabytes."
        )
    if packed is not None and size > max(ANY_EXPANSION_BELOW, MAX_EXPANSION * packed):
        raise BadData(
            f"{name} unpacks to over {MAX_EXPANSION} times its size. "
            "If you trust it, load it as uncompressed CSV."
        )


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """For calls into decoders, which answer damage with every kind of exception."""
    try:
        yield
    except RecsysError:
        raise
    except Exception as error:
        why = quote(str(error) or type(error).__name__)
        raise BadData(f"{name} is damaged or locked ({why}). Export or copy it again.") from None


@contextmanager
def _copied(
    stream: IO[bytes], name: str, packed: int | None, settings: FileSettings
) -> Iterator[Source]:
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())
            while True:
                with refusing_damage(name):
                    block = stream.read(1 << 20)
                if not block:
                    break
                check_size(name, copy.tell() + len(block), packed, settings)
                copy.write(block)
                copy.flush()
        except OSError as error:
            raise CannotWrite(
                f"Cannot unpack {name}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        copy.seek(0)
        yield Source(copy, name)
