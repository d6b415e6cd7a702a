"""Which encoding a text file is in. chardet weighs them; this decides when that is proof."""

import re
from collections.abc import Iterator

import chardet

from recsys.data.cells import quote
from recsys.data.unpack import Source
from recsys.errors import BadData

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
_LATIN = (_WESTERN, "cp1250", "cp1254", "cp1257")
_OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")
_CHANCE = 0.05  # One accented word fits any code page with about this confidence.
# How many times better than the Western page another Latin one must fit: to be in doubt, to win.
_DOUBT, _PROOF = 1.5, 2
_BYTES_AT_ONCE = 1_000_000
_SAMPLE = 200_000
_ADVICE = "Save it as UTF-8, or name its encoding with files.encoding."


def detect_encoding(source: Source) -> str:
    parts = _telling_parts(source)
    if (first := next(parts, None)) is None:
        return "utf-8"
    if b"\0" in first or first.startswith((b"\xff\xfe", b"\xfe\xff")):
        found = chardet.detect(first, include_encodings=_UNICODE, no_match_encoding="utf-8")
        return found["encoding"] or "utf-8"
    if _is_utf8(first):  # Decoding will find any later line that is not.
        return "utf-8"

    sample, in_utf8 = bytearray(), ""
    for part in _telling_parts(source):
        # Rows of plain digits would drown the few words that tell.
        for line in (line for line in part.splitlines(True) if not line.isascii()):
            if _is_utf8(line):
                in_utf8 = max(in_utf8, line.decode().strip(), key=_special_letters)
            elif len(sample) < _SAMPLE:
                sample += line
    encoding = _code_page(bytes(sample), source.name)
    # In other scripts, a short word is now and then valid UTF-8 by chance.
    if _special_letters(in_utf8) >= (1 if encoding in _LATIN else 5):
        raise BadData(f"{source.name} is UTF-8 only in part, as in {quote(in_utf8)}. {_ADVICE}")
    return encoding


def _code_page(sample: bytes, origin: str) -> str:
    # Words in another script are runs of such bytes, which Latin letters seldom form.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample)))
    latin = in_runs < 0.2 * len(re.findall(rb"[\x80-\xff]", sample))
    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        include_encodings=_LATIN if latin else (_WESTERN, *_OTHER_SCRIPTS),
        compat_names=False,
    )
    fits = {guess["encoding"].lower(): guess["confidence"] for guess in found if guess["encoding"]}
    best, western = max(fits, key=lambda name: fits[name], default=_WESTERN), fits.get(_WESTERN, 0)
    ours, theirs = (sample.decode(name, "replace") for name in (_WESTERN, best))
    differing = sum(a != b for a, b in zip(ours, theirs, strict=False))
    if latin and (not differing or fits[best] <= _DOUBT * western):
        return _WESTERN
    if differing > 1 and fits[best] > max(_PROOF * western, _CHANCE):
        return best
    for one, other in zip(ours.split("\n"), theirs.split("\n"), strict=False):
        if one != other:
            both = f"{quote(one)} ({_WESTERN}) or {quote(other)} ({best})"
            raise BadData(f"{origin} may say {both}. {_ADVICE}")
    if western <= _CHANCE:
        raise BadData(f"{origin} is in an encoding that cannot be told. {_ADVICE}")
    return _WESTERN


def _telling_parts(source: Source) -> Iterator[bytes]:
    source.file.seek(0)
    while part := source.file.read(_BYTES_AT_ONCE):
        part += source.file.readline(4 * _BYTES_AT_ONCE)
        if not part.isascii() or b"\0" in part:
            yield part


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _special_letters(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
