"""From a path, a pipe or an archive to a plain file of bounded size, and to its lines."""

import io
import os
import re
import stat
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

import chardet
import numpy as np
import pyarrow as pa
from propcache import cached_property

from recsys.data.cells import listed, quote
from recsys.errors import BadData, CannotWrite, MissingInput, RecsysError
from recsys.settings.files import FileSettings

# Ratings pack to between a third and a thirtieth of their size. Small files may pack better.
MAX_EXPANSION = 200
ANY_EXPANSION_BELOW = 50_000_000
MAX_LINE = 1_000_000  # characters
BLOCK = 1_000_000  # at most MAX_LINE, so that only a block's last line can be too long
ENCODING_BYTES = 4_000_000

_CODECS = {b"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
# Offered the Baltic or the Turkish page too, chardet takes many Western catalogues for them.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"),
    *("cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"),
)


@dataclass(frozen=True)
class Block:
    utf8: bytes  # whole lines, each ending in a line feed
    lines: range  # their numbers in the file


@dataclass
class File:
    stream: IO[bytes]
    name: str
    settings: FileSettings
    closing: ExitStack

    def head(self, size: int) -> bytes:
        self.stream.seek(0)
        return self.stream.read(size)

    @property
    def size(self) -> int:
        return os.fstat(self.stream.fileno()).st_size

    @property
    def is_zip(self) -> bool:
        return self.head(4) in (b"PK\x03\x04", b"PK\x05\x06")

    @cached_property
    def encoding(self) -> str:
        """chardet's answer for the file's start. UTF-8 reads what it calls ASCII, or binary."""
        head = self.head(ENCODING_BYTES)
        found = chardet.detect(head, max_bytes=ENCODING_BYTES, include_encodings=_ENCODINGS)
        return self.settings.encoding or (found["encoding"] or "ascii").replace("ascii", "utf-8")

    def blocks(self, quoted: bool = False, longest: int = MAX_LINE) -> Iterator[Block]:
        """Yields blocks of whole lines. With `quoted`, no block ends within a quoted field."""
        encoding, line = self.encoding, 1
        self.stream.seek(0)
        lines = io.TextIOWrapper(self.stream, encoding, errors="surrogateescape")
        try:
            while text := lines.read(BLOCK) + lines.readline(longest + 1):
                if quoted and '"' in text and text.count('"') % 2:
                    text += _up_to_a_quote(lines)
                if len(text) - text.rfind("\n", 0, -1) > longest + 2:
                    line += text.count("\n", 0, -1)
                    raise BadData(
                        f"{self.name} line {line} is over {longest:,} characters long. "
                        "Write one row on each line."
                    )
                text = text.removeprefix("\ufeff")
                utf8 = (text if text.endswith("\n") else text + "\n").encode()
                count = int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))
                yield Block(utf8, range(line, line + count))
                line += count
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):  # It met a byte that the decoder escaped.
                line += error.object.count("\n", 0, error.start)
            raise BadData(
                f"{self.name} is not {encoding} text from line {line} on. "
                "Save it as UTF-8, or name its encoding with files.encoding."
            ) from None
        finally:
            if not self.stream.closed:
                lines.detach()

    def unpacked(self) -> "File":
        """What a compressed file, or a zip of one file, holds. A workbook stays as it is."""
        file = self
        if self.is_zip and "[Content_Types].xml" not in self.archive.namelist():
            if len(names := self.members()) != 1:
                raise BadData(
                    f"{self.name} holds {len(names)} files ({listed(names[:12])}), not one. "
                    "Unpack it and name the file; save a spreadsheet as .xlsx or CSV."
                )
            file = self.member(names[0])
        for magic, codec in _CODECS.items():
            if re.match(magic, file.head(8)):
                file.stream.seek(0)
                stream = pa.CompressedInputStream(pa.PythonFile(file.stream, "r"), codec)
                return file.copy_of(stream, self.size)
        return file

    @cached_property
    def archive(self) -> zipfile.ZipFile:
        with refusing_damage(self.name):
            archive = zipfile.ZipFile(self.stream)
        # zipfile never returns more of a member than the size that it declares.
        self.check_size(sum(entry.file_size for entry in archive.infolist()), self.size)
        return archive

    def members(self) -> list[str]:
        """The files in a zip, without the hidden ones that macOS adds."""
        files = [name for name in self.archive.namelist() if not name.endswith("/")]
        return [name for name in files if not PurePosixPath(name).name.startswith(".")]

    def member(self, name: str) -> "File":
        with refusing_damage(self.name), self.archive.open(name) as stream:
            return replace(self, name=f"{self.name}/{quote(name)[1:-1]}").copy_of(stream)

    def copy_of(self, stream: IO[bytes], packed: int | None = None) -> "File":
        """The stream as a temporary file, which can be read twice."""
        try:
            copy = self.closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            while True:
                with refusing_damage(self.name):
                    if not (block := stream.read(1 << 20)):
                        return replace(self, stream=copy)
                self.check_size(copy.tell() + len(block), packed)
                copy.write(block)
                copy.flush()
        except OSError as error:
            raise CannotWrite(
                f"Cannot unpack {self.name}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None

    def check_size(self, size: int, packed: int | None = None) -> None:
        if size > self.settings.max_bytes:
            raise BadData(
                f"{self.name} holds over {self.settings.max_gigabytes:g} GB of data. "
                "Split it, or raise files.max_gigabytes."
            )
        if packed is not None and size > max(ANY_EXPANSION_BELOW, MAX_EXPANSION * packed):
            raise BadData(
                f"{self.name} unpacks to over {MAX_EXPANSION} times its size. "
                "If you trust it, load it as uncompressed CSV."
            )


@contextmanager
def opened(path: Path, settings: FileSettings) -> Iterator[File]:
    """The file as it is. `-` is standard input."""
    with ExitStack() as closing:
        try:
            piped = str(path) == "-"
            stream = sys.stdin.buffer if piped else closing.enter_context(path.open("rb"))
            file = File(stream, "standard input" if piped else str(path), settings, closing)
            if piped or not stat.S_ISREG(path.stat().st_mode):
                file = file.copy_of(stream)
        except OSError as error:
            raise MissingInput(f"Cannot open {path}: {error.strerror}. Check the path.") from None
        file.check_size(file.size)
        yield file


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """For calls into decoders, which answer damage with every kind of exception."""
    try:
        yield
    except (RecsysError, MemoryError):
        raise
    except Exception as error:
        why = quote(str(error) or type(error).__name__)
        raise BadData(f"{name} is damaged or locked ({why}). Export or copy it again.") from None


def _up_to_a_quote(stream: io.TextIOWrapper) -> str:
    lines, size = [], 0
    while size <= MAX_LINE and (line := stream.readline(MAX_LINE + 1)):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
