"""Times in any usual spelling, as instants in UTC."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import NO_VALUE, Cells, by_chunk, quote
from recsys.errors import BadData
from recsys.settings.files import FileSettings

TIME = pa.timestamp("us", "UTC")

_NO_TIME = (*NO_VALUE, "0000-00-00", "0000-00-00 00:00:00")
_SETTINGS = {"rated_at": "files.time_format or files.time_column", "added_at": "files.added_column"}
_FIRST, _LAST = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6  # The years 1 and 9999.
_NUMBER = r"^-?\d{1,19}([.,]\d+)?$"
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-]|\. | )(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_CLOCK = r"([ T]\d\d?):[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?([^\d:.]|$)"
_PAST_THE_HOUR = r"[ T]\d\d?:(?P<min>[0-5]\d)(?::(?P<sec>[0-5]\d(?:[.,]\d+)?))?(?:[^\d:.]|$)"
_HOURS = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d([.,]\d+)?)?[\s\x{202f}]?([ap]\.?m?\.?)?$"
_DAY = 86_400 * 10**6


def read_times(cells: Cells, settings: FileSettings, role: str = "rated_at") -> pa.ChunkedArray:
    """Reads the times, and adds the column with the time of day if they are all dates."""
    if role != "rated_at" and settings.time_format:  # which may be meant for the ratings alone
        with suppress(BadData):
            return _instants(cells, role, settings)
        settings = settings.model_copy(update={"time_format": None})
    if "clock" in cells.headers:
        days = _instants(cells, role, settings.model_copy(update={"time_zone": "UTC"}))
        if not (days.cast(pa.int64()).fill_null(0).to_numpy() % _DAY).any():
            clocks = by_chunk(_without_blanks, cells.text("clock")).fill_null("00:00")
            problem = 'is not a time of day. Correct it, or ignore it with files.clock_column="".'
            cells.refuse_any("clock", pc.invert(pc.match_substring_regex(clocks, _HOURS)), problem)
            dates = days.cast(pa.date32()).cast(pa.string())
            return _from_spellings(
                cells, role, pc.binary_join_element_wise(dates, clocks, " "), settings
            )
    return _instants(cells, role, settings)


def _not_a_time(role: str) -> str:
    return f"is not a time. Correct it, or set {_SETTINGS[role]}."


def _instants(cells: Cells, role: str, settings: FileSettings) -> pa.ChunkedArray:
    given = cells.table[role]
    if given.null_count == len(given):
        return pa.chunked_array([pa.nulls(len(given), TIME)])
    if pa.types.is_timestamp(given.type) or pa.types.is_date(given.type):
        times = _from_timestamps(given, settings)
    elif settings.time_format:
        times = _by_format(cells, role, settings)
    elif pa.types.is_signed_integer(given.type) or pa.types.is_floating(given.type):
        times = _from_numbers(cells, role, given, settings)
    else:
        times = _from_text(cells, role, settings)
    ticks = times.cast(pa.int64())
    cells.refuse_any(
        role, pc.or_(pc.less(ticks, _FIRST), pc.greater(ticks, _LAST)), _not_a_time(role)
    )
    return times


def _from_timestamps(times: pa.ChunkedArray, settings: FileSettings) -> pa.ChunkedArray:
    has_zone = getattr(times.type, "tz", None) is not None
    times = times.cast(TIME if has_zone else pa.timestamp("us"), safe=False)
    if not has_zone and settings.time_zone != "UTC":
        times = pc.assume_timezone(
            times, settings.time_zone, ambiguous="earliest", nonexistent="latest"
        )
    return times.cast(TIME)


def _from_numbers(
    cells: Cells, role: str, numbers: pa.ChunkedArray, settings: FileSettings
) -> pa.ChunkedArray:
    """Reads counts from 1970, unless all are years, digits such as 20240314, or Excel's days."""
    if pa.types.is_floating(numbers.type):
        numbers = pc.if_else(pc.is_nan(numbers), None, numbers.cast(pa.float64()))
        cells.refuse_any(role, pc.greater(pc.abs(numbers), 9e18), _not_a_time(role))
    else:
        numbers = numbers.cast(pa.int64())
    low, high = pc.min_max(numbers).as_py().values()
    if high is None:
        return pa.chunked_array([pa.nulls(len(numbers), TIME)])
    if low == 0 < high:  # Zero stands for "unknown", and says nothing of the spelling.
        low = pc.min(numbers.filter(pc.greater(numbers, 0))).as_py()

    if 1900 <= low <= high < 2100:  # A year stands for its first day.
        days = pc.add(pc.multiply(numbers.cast(pa.int64(), safe=False), 10**4), 101)
        return _from_numbers(cells, role, pc.if_else(pc.equal(numbers, 0), None, days), settings)
    for zeros in (1, 10**4, 10**6):  # 20240314, with or without a clock.
        if 1900_01_01 * zeros <= low <= high < 2100_01_01 * zeros:
            digits = pc.if_else(pc.equal(numbers, 0), None, numbers.cast(pa.int64(), safe=False))
            iso = pc.replace_substring_regex(
                pc.utf8_rpad(digits.cast(pa.string()), 14, "0"),
                r"^(....)(..)(..)(..)(..)(..)$",
                r"\1-\2-\3 \4:\5:\6",
            )
            return _from_spellings(cells, role, iso, settings)
    if 25_569 <= low <= high < 73_051:  # A spreadsheet's count of days, from 1970 to 2099.
        days = pc.if_else(pc.equal(numbers, 0), None, numbers.cast(pa.float64()))
        seconds = pc.round(pc.multiply(pc.subtract(days, 25_569), 86_400)).cast(pa.int64())
        return _from_timestamps(seconds.cast(pa.timestamp("s")), settings)
    if pa.types.is_integer(numbers.type) and max(-low, high) < 10**10:
        return by_chunk(lambda seconds: pc.multiply(seconds, 10**6).cast(TIME), numbers)
    return by_chunk(_from_epoch, numbers)


def _from_epoch(numbers: pa.Array) -> pa.Array:
    """Seconds, milliseconds, microseconds or nanoseconds: the first that ends before 2286."""
    values = numbers.fill_null(0).to_numpy()
    unit = np.searchsorted([1e10, 1e13, 1e16], np.abs(values.astype(float)), side="right")
    ticks = values * np.array([10**6, 10**3, 1, 1])[unit]
    ticks = np.where(unit == 3, ticks // 1000, ticks).round().astype(np.int64)
    return pa.array(ticks, TIME, mask=np.asarray(numbers.is_null()))


def _from_text(cells: Cells, role: str, settings: FileSettings) -> pa.ChunkedArray:
    text = cells.text(role)
    if (times := _from_iso(text, settings)) is not None:
        return times
    text = by_chunk(_without_blanks, text)
    is_number = pc.match_substring_regex(text, _NUMBER)
    if not pc.any(is_number).as_py():
        return _from_spellings(cells, role, text, settings)
    times = _from_spellings(cells, role, pc.if_else(is_number, None, text), settings)
    digits = pc.replace_substring(pc.if_else(is_number, text, None), ",", ".")
    if times.null_count < len(times):  # Among dates, 2024 or 5 is a slip, not a day in 1970.
        slip = pc.match_substring_regex(digits, r"^-?[1-9]\d{0,3}(\.|$)")
        cells.refuse_any(role, slip, _not_a_time(role))
    return pc.coalesce(times, _from_numbers(cells, role, digits.cast(pa.float64()), settings))


def _from_iso(text: pa.ChunkedArray, settings: FileSettings) -> pa.ChunkedArray | None:
    """Arrow reads ISO 8601 if every value has a zone, or none has."""
    for kind in (TIME, pa.timestamp("us")):
        try:
            text[:8].cast(kind)  # A cast that fails still goes through every value.
            return _from_timestamps(text.cast(kind), settings)
        except pa.ArrowInvalid:
            continue
    return None


def _from_spellings(
    cells: Cells, role: str, text: pa.ChunkedArray, settings: FileSettings
) -> pa.ChunkedArray:
    if (times := _from_iso(text, settings)) is not None:
        return times
    # dateutil reads 20,000 times a second. So it gets each distinct hour, and the rest is added.
    hours = by_chunk(_on_the_hour, text)
    distinct = pc.unique(hours).drop_null()
    spellings, zone = distinct.to_pylist(), ZoneInfo(settings.time_zone)
    try:
        day_first = _day_comes_first(spellings, settings)
        parsed = [_parse(spelling, day_first, zone) for spelling in spellings]
    except _Unclear as unclear:
        spelling, problem = unclear.args
        row = pc.index(hours, spelling).as_py()
        raise cells.refusal(role, row, problem or _not_a_time(role)) from None
    ticks = pc.take(pa.array(parsed, pa.int64()), pc.index_in(hours, distinct))
    del hours
    return pc.add(ticks, by_chunk(_past_the_hour, text)).cast(TIME)


def _without_blanks(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text)
    cleaned = pc.if_else(pc.is_in(pc.ascii_lower(trimmed), pa.array(_NO_TIME)), None, trimmed)
    return text if cleaned.equals(text) else cleaned


def _on_the_hour(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _CLOCK, r"\1:00\2", max_replacements=1)


def _past_the_hour(text: pa.Array) -> pa.Array:
    """The minutes and seconds, in microseconds; 0 for a value with no clock."""
    minutes, seconds = (
        pc.replace_substring(pc.utf8_lpad(part.fill_null(""), 1, "0"), ",", ".").cast(pa.float64())
        for part in pc.extract_regex(text, _PAST_THE_HOUR).flatten()
    )
    return pc.round(pc.multiply(pc.add(pc.multiply(minutes, 60), seconds), 1e6)).cast(pa.int64())


class _Unclear(Exception):
    """Carries a spelling, and what is wrong with it: None if it is no time at all."""


def _day_comes_first(spellings: list[str], settings: FileSettings) -> bool:
    """One order holds for the whole column: the setting's, or the one that some date shows."""
    day_first, shown_by, undecided = settings.day_first, "files.day_first says", None
    for spelling in spellings:
        if not (date := _DAY_AND_MONTH.search(spelling)):
            continue
        first, second = int(date[1]), int(date[3])
        if min(first, second) > 12:
            raise _Unclear(spelling, None)
        # 24/03/14 shows nothing, since it may start with its year.
        if second > 12 or (first > 12 and (len(date[4]) == 4 or day_first is not None)):
            if day_first is None:
                day_first, shown_by = first > 12, f"in {quote(date[0])}"
            elif day_first != (first > 12):
                part = "month" if day_first else "day"
                raise _Unclear(
                    spelling, f"has the {part} first, other than {shown_by}. Correct it."
                )
        elif first != second:
            undecided = undecided or spelling
    if day_first is None and undecided:
        raise _Unclear(
            undecided,
            "can be read as more than one date. Set files.day_first to true (day, month, year) "
            "or false (month, day, year), or give files.time_format.",
        )
    return bool(day_first)


def _parse(spelling: str, day_first: bool, zone: ZoneInfo) -> int:
    """Microseconds since 1970."""
    from dateutil import parser

    def stated_zone(name: str | None, offset: int | None) -> tzinfo:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name is None:
            return zone
        for month in (1, 7):  # CST is three zones, so only the setting can say which.
            if (local := datetime(2025, month, 1, tzinfo=zone)).tzname() == name:
                return timezone(local.utcoffset() or timedelta())
        raise _Unclear(spelling, f"is in the zone {name}. Name its region with files.time_zone.")

    # dateutil reads GMT+1 as POSIX does, an hour behind; JavaScript and people mean ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])| \([\w ]+\)$", "", " ".join(spelling[:200].split()))
    try:
        time = parser.parse(
            text,
            default=datetime(1, 1, 1),
            dayfirst=day_first and bool(_DAY_AND_MONTH.search(text)),  # Never 2024-03-04.
            tzinfos=stated_zone,
        )
        if time.year >= 1000:  # Otherwise it had none, and the default shows.
            return round(time.timestamp() * 10**6)
    except (ValueError, ArithmeticError):
        pass
    raise _Unclear(spelling, None)


def _by_format(cells: Cells, role: str, settings: FileSettings) -> pa.ChunkedArray:
    import pandas as pd

    text, pattern = by_chunk(_without_blanks, cells.text(role)), settings.time_format or ""
    problem = f"does not match files.time_format, {quote(pattern)}. Correct one of them."
    try:
        has_zone = "%z" in pattern.lower()
        parsed = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=has_zone)
    except (ValueError, re.error):
        raise cells.refusal(role, 0, problem) from None
    times = pa.chunked_array([pa.array(parsed)])
    cells.refuse_any(role, pc.and_(times.is_null(), text.is_valid()), problem)
    return _from_timestamps(times, settings)
