"""A text file as blocks of whole lines, whatever its encoding and line ends."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys.data.encodings import detect_encoding
from recsys.data.unpack import Source
from recsys.errors import BadData
from recsys.settings.files import FileSettings

MAX_LINE = 1_000_000  # Characters.
BLOCK = 1_000_000  # At most MAX_LINE, so that only a block's last line can be too long.


@dataclass(frozen=True)
class Block:
    utf8: bytes
    """Whole lines, each ending in a line feed."""
    lines: range
    """Their numbers in the file."""


def blocks(source: Source, settings: FileSettings, quoted: bool = False) -> Iterator[Block]:
    """With `quoted`, a block goes on to the end of a quoted field that spans lines."""
    encoding = settings.encoding or detect_encoding(source)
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


def _up_to_a_quote(stream: io.TextIOWrapper) -> str:
    lines, size = [], 0
    while size <= MAX_LINE and (line := stream.readline(MAX_LINE + 1)):
        lines.append(line)
        size += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
