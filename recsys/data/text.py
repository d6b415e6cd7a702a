"""A text file as blocks of whole lines, whatever its encoding and line ends."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import chardet
import numpy as np

from recsys.data.unpack import Source
from recsys.errors import BadData
from recsys.settings.files import FileSettings

MAX_LINE = 1_000_000  # Characters.
BLOCK = 1_000_000  # At most MAX_LINE, so that only a block's last line can be too long.

# One Windows code page for each script: a few accents cannot tell one Latin page from another.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030", "big5"),
)
_CHANCE = 0.05  # One accented word fits any code page with about this confidence.


@dataclass(frozen=True)
class Block:
    utf8: bytes
    """Whole lines, each ending in a line feed."""
    lines: range
    """Their numbers in the file."""


def blocks(source: Source, settings: FileSettings, quoted: bool = False) -> Iterator[Block]:
    """With `quoted`, a block goes on to the end of a quoted field that spans lines."""
    encoding = settings.encoding or _detect_encoding(source)
    source.file.seek(0)
    stream = io.TextIOWrapper(source.file, encoding, errors="surrogateescape")
    line = 1
    try:
        while text := stream.read(BLOCK):
            text += stream.readline(MAX_LINE + 1)
            if quoted and '"' in text and text.count('"') % 2:
                text += _up_to_a_quote(stream)
            if len(text) - text.rfind("\n", 0, -1) > MAX_LINE + 2:
                line += text.count("\n", 0, -1)
                raise BadData(
                    f"{source.name} line {line} is over {MAX_LINE:,} characters long. "
                    "Write one row on each line."
                )
            text = text.removeprefix("\ufeff") if line == 1 else text
            utf8 = (text if text.endswith("\n") else text + "\n").encode()
            count = int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))
            yield Block(utf8, range(line, line + count))
            line += count
    except UnicodeError as error:
        if isinstance(error, UnicodeEncodeError):  # It met a byte that the decoder had escaped.
            line += error.object.count("\n", 0, error.start)
        raise BadData(
            f"{source.name} is not {encoding} text from line {line} on. "
            "Save it as UTF-8, or name its encoding with files.encoding."
        ) from None
    finally:
        if not source.file.closed:
            stream.detach()


def _detect_encoding(source: Source) -> str:
    source.file.seek(0)
    parts = iter(lambda: source.file.read(BLOCK), b"")
    telling = next((part for part in parts if not part.isascii() or b"\0" in part), None)
    if telling is None:
        return "utf-8"
    telling += source.file.readline(MAX_LINE)
    if b"\0" not in telling:  # Rows of plain digits would drown the few words that tell.
        telling = b"".join(line for line in telling.splitlines(True) if not line.isascii())
    found = chardet.detect(
        telling, max_bytes=len(telling), include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return (found["encoding"] or "utf-8") if found["confidence"] > _CHANCE else "cp1252"


def _up_to_a_quote(stream: io.TextIOWrapper) -> str:
    lines, size = [], 0
    while size <= MAX_LINE and (line := stream.readline(MAX_LINE + 1)):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
