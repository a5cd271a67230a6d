"""Dates in the spellings that hospitals save, as seconds since 1970. What a column cannot settle is refused."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells
from wardround.common.formulas.operations import DAY, HOUR
from wardround.common.protocol.records import Flags, Floats

FIRST_YEAR, LAST_YEAR = 1850, 2300  # De-identified data may be shifted into the future.
# How each month's name starts in the commoner European languages.
MONTHS = (
    *("jan|jän|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[ckut]t", "nov", "d[eéi][cz]"),
)
# What a bare number may count: so many seconds, from which day.
COUNTS = {
    "excel": (DAY, "1899-12-30"),
    "stata": (DAY, "1960-01-01"),
    "sas": (DAY, "1960-01-01"),
    "r": (DAY, "1970-01-01"),
    "spss": (1, "1582-10-14"),
    "sas_seconds": (1, "1960-01-01"),
    "unix": (1, "1970-01-01"),
    "stata_milliseconds": (0.001, "1960-01-01"),
}
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # Where year, month and day stand.
_PARTS = (
    r"(?i)^(?:\pL{2,10}\.?, )?(?P<a>\d{1,4}|\pL{3,12})(?:st|nd|rd|th| de )?[-/., ]*"
    r"(?P<b>\d\d?|\pL{3,12})(?:st|nd|rd|th| de )?[-/., ]*(?P<c>\d{4}|\d\d?)"
    r"(?:(?:[T :_]|, )\s*(?P<hour>\d\d?)[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<east>[-+]\d\d):?(?P<east_minutes>\d\d)?)?)?$"
)
_COMPACT = r"^((?:18|19|2\d)\d\d)(\d\d)(\d\d)(\d{4}|\d{6})?$"
_MANGLED = 10  # So many dates of each kind show that a spreadsheet has turned the others round.


class UnsettledDates(ValueError):
    """A column's dates can be read in several ways. The caller adds the file and the setting's place."""

    def __init__(self, why: str, choices: list[str]) -> None:
        super().__init__(f"{why}. Write " + " or ".join(f'dates = "{choice}"' for choice in choices))


class Dates(NamedTuple):
    seconds: Floats  # NaN where a cell is missing or has one of the two faults.
    unreadable: Flags
    impossible: Flags
    remark: str = ""


def read_dates(cells: Cells, setting: str | None, missing: list[str]) -> Dates:
    """`setting` is the site's `dates`, and `missing` its codes for no date. A time with a zone becomes UTC."""
    if not missing and (seconds := _as_iso(cells)) is not None:
        return _in_range(seconds, np.zeros(len(cells), bool))
    texts = pc.replace_substring_regex(cells.distinct, _COMPACT, r"\1-\2-\3 \4")
    texts = pc.utf8_rtrim_whitespace(texts)
    given = ~cells.marks & ~np.asarray(pc.starts_with(texts, "0000-00-00"))  # MySQL's mark for none.
    if missing:
        given[cells.codes[cells.among(missing)]] = False
    is_number = np.asarray(pc.match_substring_regex(texts, r"^-?\d+([.,]\d+)?([eE]\+?\d\d?)?$")) & given
    seconds, remark = np.full(len(texts), np.nan), ""
    if (written := given & ~is_number).any():
        seconds[written], remark = _written(texts.filter(written), setting)
    if is_number.any() and (setting in COUNTS or is_number.sum() > written.sum()):
        numbers = pc.replace_substring(texts.filter(is_number), ",", ".").cast(pa.float64()).to_numpy()
        seconds[is_number], remark = _counted(numbers, setting)
    return _in_range(seconds[cells.codes], (given & np.isnan(seconds))[cells.codes], remark)


def _as_iso(cells: Cells) -> Floats | None:
    """The usual spelling, which Arrow reads ten times as fast as a pattern does."""
    try:
        stamps = cells.array.cast(pa.timestamp("s")) if cells.is_text else None
    except pa.ArrowInvalid:
        return None
    return (
        None if stamps is None else np.asarray(stamps.cast(pa.int64()).to_numpy(zero_copy_only=False), float)
    )


def _in_range(seconds: Floats, unreadable: Flags, remark: str = "") -> Dates:
    impossible = (seconds < _start_of(FIRST_YEAR)) | (seconds > _start_of(LAST_YEAR))
    return Dates(np.where(impossible, np.nan, seconds), unreadable, impossible, remark)


def _start_of(day: int | str) -> float:
    return float(np.datetime64(str(day), "s").astype(float))


def _counted(numbers: Floats, setting: str | None) -> tuple[Floats, str]:
    """Without a setting, just one program's count must put every date in a living patient's time."""
    readings = {name: np.round(numbers * step + _start_of(day)) for name, (step, day) in COUNTS.items()}
    if setting in readings:
        return readings[setting], ""
    low, high = _start_of(1900), _start_of(date.today().year + 1)
    possible = [
        name
        for name, seconds in readings.items()
        if low <= seconds.min()
        and seconds.max() < high
        and np.abs(numbers).max() * COUNTS[name][0] > 400 * DAY
    ]
    if len(possible) != 1:
        why = (
            f"it holds bare numbers, such as {numbers[0]:.15g}, and programs count dates from different days"
        )
        raise UnsettledDates(f"{why}. If they are not dates, name the right column", possible or list(COUNTS))
    return readings[possible[0]], f"its numbers were read as {possible[0]} dates"


def _written(texts: pa.Array, setting: str | None) -> tuple[Floats, str]:
    parts = pc.extract_regex(texts, _PARTS)
    fields = dict(zip((field.name for field in parts.type), parts.flatten(), strict=True))
    numbers = np.array([_numbers(fields[name]) for name in "abc"])
    named = [np.asarray(pc.utf8_is_alpha(fields[name]).fill_null(False)) for name in "ab"]
    long = [np.asarray(pc.utf8_length(fields[name]).fill_null(0)) == 4 for name in "ac"]
    year_first, short_year = long[0] & ~named[0], ~long[1] & ~(long[0] & ~named[0])
    days = {order: _days(numbers[list(places)], short_year) for order, places in _ORDERS.items()}
    chosen = np.select([year_first, named[0], named[1]], [days["ymd"], days["mdy"], days["dmy"]], np.nan)
    if setting == "ymd":
        chosen = np.where(named[1] & short_year, days["ymd"], chosen)
    if (bare := ~(year_first | named[0] | named[1] | np.isnan(numbers[0]))).any():
        order = setting if setting in _ORDERS else _settle(days, bare, short_year, texts)
        _refuse_mangled(numbers, year_first, bare, order, setting)
        chosen[bare] = days[order][bare]
    guessed = (short_year & ~np.isnan(chosen)).any()
    return chosen * DAY + _time_of_day(fields), "years of two digits were put in the last 100 years" * bool(
        guessed
    )


def _numbers(texts: pa.Array) -> Floats:
    """A month's name counts as its number."""
    encoded = texts.dictionary_encode()
    values = [_number(text) for text in encoded.dictionary.to_pylist()]
    return np.asarray(np.append(values, np.nan)[encoded.indices.fill_null(-1).to_numpy()])


def _number(text: str) -> float:
    if not text.isalpha():
        return float(text or "nan")
    return next((n for n, start in enumerate(MONTHS, 1) if re.match(start, text.lower())), np.nan)


def _days(numbers: Floats, short_year: Flags) -> Floats:
    """Since 1970, and NaN where the calendar has no such day."""
    year, month, day = numbers
    this_year = date.today().year
    year = np.where(short_year, this_year - (this_year - year) % 100, year)
    months = np.nan_to_num(12 * (year - 1970) + month - 1).astype("datetime64[M]")
    first, next_first = (each.astype("datetime64[D]").astype(float) for each in (months, months + 1))
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_first - first) & ~np.isnan(year)
    return np.where(real, first + day - 1, np.nan)


def _settle(days: dict[str, Floats], bare: Flags, short_year: Flags, texts: pa.Array) -> str:
    """The order of day and month that the column's own cells prove."""
    dmy, mdy, ymd = (days[order][bare] for order in _ORDERS)
    only = {"dmy": ~np.isnan(dmy) & np.isnan(mdy), "mdy": ~np.isnan(mdy) & np.isnan(dmy)}
    proven = [order for order, cells in only.items() if cells.any()]

    def example(cells: Flags) -> str:
        return str(texts.filter(bare)[int(cells.argmax())])

    if len(proven) == 2:
        why = f"{example(only['dmy'])} has the day first, and {example(only['mdy'])} the month"
        raise UnsettledDates(f"{why}. Correct the wrong ones, or let them count as missing", proven)
    if not proven and (differ := np.abs(dmy - mdy) > 0).any():
        raise UnsettledDates(f"{example(differ)} may have the day or the month first", list(only))
    order = proven[0] if proven else "dmy"
    # In 21/03/15 the year may come first. Read in the wrong order, a few years spread over thirty.
    if short_year[bare].all() and not np.ptp(ymd) > np.ptp(days[order][bare]) and not np.isnan(ymd).any():
        raise UnsettledDates(f"{example(~np.isnan(ymd))} may have the year first or last", [order, "ymd"])
    return order


def _refuse_mangled(numbers: Floats, year_first: Flags, bare: Flags, order: str, setting: str | None) -> None:
    """A spreadsheet of another country turns 03/04 round, and leaves 13/04 as text."""
    converted, left = numbers[2, year_first], numbers[_ORDERS[order][2], bare]
    if min(len(converted), len(left)) >= _MANGLED and converted.max() <= 12 < left.min() and not setting:
        why = (
            "a spreadsheet seems to have swapped day and month in all dates up to the 12th. Export them again"
        )
        raise UnsettledDates(f"{why}, or confirm that they are right", [order])


def _time_of_day(fields: dict[str, pa.Array]) -> Floats:
    hour, minute, second, east, east_minutes = (
        np.nan_to_num(_numbers(fields[name])) for name in ("hour", "minute", "second", "east", "east_minutes")
    )
    half = pc.utf8_lower(fields["half"])
    am, pm = (np.asarray(pc.equal(half, text).fill_null(False)) for text in ("am", "pm"))
    valid = (hour <= np.where(am | pm, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour) - east - np.copysign(east_minutes, east) / 60
    return np.where(valid, np.round(hour * HOUR) + minute * 60 + np.floor(second), np.nan)
