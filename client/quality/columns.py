"""The quality of one column."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from wardround.client.harmonize.values.reading import Reading
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.quality.profile import Profile
from wardround.client.reading.words import number_text
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Flags, Floats, Ints

Rank = Literal["good", "fair", "poor"]

GOOD = 0.05  # the largest share of unusable cells in a good column
FAIR = 0.5  # and in a fair one
_AGE = re.compile(r"(age|alter|edad|âge)([ _(]+(years?|yrs?)\)?)?", re.IGNORECASE)
_OLDEST = 125
_FAR_OUT = 3  # interquartile ranges beyond a quartile, as Tukey defines it
_FEWEST_FOR_QUARTILES = 20  # values


@dataclass
class ColumnQuality:
    """The quality of one of the table's own columns.

    Attributes
    ----------
    name : str
        The column's name in the table.
    type : str
        "number", "binary", "category", "date", "text", "identifier" or "empty".
    missing : int
        Rows without a value.
    rank : {"good", "fair", "poor"}
        At most 5%, at most half, or more of the cells are unusable. A constant column is poor.
    description, unit : str
        From the dictionary, the header or the cells.
    unreadable : int
        Rows whose value is not understood.
    impossible : int
        Rows whose value is infinite or out of range.
    extreme : int
        Rows more than three interquartile ranges beyond a quartile.
    bounds : int
        Rows such as `<0.5`, which are read as 0.5.
    constant : bool
        Whether the column has only one value.
    suspected_codes : dict of str to int
        Values such as 999 that may mean missing, with the rows of each.
    summary : str
        The range and median, or the commonest levels.
    findings : list of str
        The counts above as short phrases, with examples.
    rows : int
        The rows of the table that holds it.
    """

    name: str
    type: str
    missing: int
    rank: Rank
    description: str = ""
    unit: str = ""
    unreadable: int = 0
    impossible: int = 0
    extreme: int = 0
    bounds: int = 0
    constant: bool = False
    suspected_codes: dict[str, int] = field(default_factory=dict)
    summary: str = ""
    findings: list[str] = field(default_factory=list)
    rows: int = 0


@dataclass(frozen=True)
class Faults:
    """Which of a column's cells have each fault."""

    missing: Flags
    unreadable: Flags
    impossible: Flags
    suspected: Flags
    extreme: Flags

    @property
    def unusable(self) -> Flags:
        return self.missing | self.unreadable | self.impossible | self.suspected


def assess(profile: Profile, reading: Reading | None = None) -> tuple[ColumnQuality, Faults]:
    """Judge a column by itself and, if a study uses it, by that study's `reading` of it."""
    measured = profile.numbers if profile.kind in ("number", "binary", "category") else None
    values = measured.values if measured else np.full(len(profile.table), np.nan)
    codes = suspected_codes(profile.ordered) if measured else {}
    codes = {code: rows for code, rows in codes.items() if number_text(code) not in profile.entry.labels}
    low, high = possible_range(profile) or (-np.inf, np.inf)
    impossible = np.isinf(values) | (values < low) | (values > high)
    unreadable = measured.unreadable if measured else np.zeros(len(values), bool)
    missing = profile.missing
    if reading:
        unreadable = reading.unreadable
        impossible |= reading.impossible
        missing = np.isnan(reading.values) & ~unreadable & ~reading.impossible
    suspected = np.isin(values, list(codes)) & ~impossible & ~unreadable
    extreme = _extreme(values, profile) & ~suspected & ~impossible
    if reading and reading.parts and reading.parts.change:
        extreme &= ~reading.parts.odd  # They are extreme only before they are converted.
    flags = Faults(missing, unreadable, impossible, suspected, extreme)

    constant = len(profile.distinct if profile.numbers else profile.levels.names) == 1
    lacking = np.count_nonzero(flags.unusable) / len(values)
    quality = ColumnQuality(
        profile.name,
        profile.kind,
        int(missing.sum()),
        "poor" if constant or lacking > FAIR else "fair" if lacking > GOOD else "good",
        profile.entry.description,
        profile.table.unit(profile.name) or (measured.unit if measured else ""),
        int(unreadable.sum()),
        int(impossible.sum()),
        int(extreme.sum()),
        measured.bounds if measured else 0,
        constant,
        {number_text(code): rows for code, rows in codes.items()},
        _summary(profile),
        rows=len(values),
    )
    quality.findings = _findings(quality, profile, flags)
    return quality, flags


def texts_in(profile: Profile, rows: Ints, most: int) -> list[str]:
    """The first `most` distinct cells in these rows."""
    cells = profile.cells.array.take(rows).unique()[:most].to_pylist()
    return [number_text(cell) if isinstance(cell, float) else str(cell).strip() for cell in cells]


def examples(profile: Profile, rows: Flags) -> str:
    texts = [text[:30] for text in texts_in(profile, np.flatnonzero(rows)[:100], 4)]
    return ", ".join(texts[:3]) + (", ..." if texts[3:] else "")


def _findings(quality: ColumnQuality, profile: Profile, flags: Faults) -> list[str]:
    findings = ["constant"] if quality.constant else []
    if quality.unreadable:
        findings.append(f"{quality.unreadable:,} not understood ({examples(profile, flags.unreadable)})")
    if quality.impossible:
        findings.append(f"{quality.impossible:,} impossible ({examples(profile, flags.impossible)})")
    findings += [f"{rows:,} may mean missing ({code})" for code, rows in quality.suspected_codes.items()]
    if quality.bounds:
        findings.append(f"{quality.bounds:,} bounds, each read without its < or >")
    if profile.numbers and profile.numbers.undetected:
        findings.append(f"{profile.numbers.undetected:,} not detected, each read as 0")
    if quality.extreme:
        findings.append(f"{quality.extreme:,} extreme")
    return findings


def possible_range(profile: Profile) -> tuple[float, float] | None:
    """The dictionary's range, or the one limit that holds without a study: an age in years."""
    if profile.entry.range:
        return profile.entry.range
    in_years = _AGE.fullmatch(profile.name) and len(profile.ordered) and _quantile(profile, 0.9) <= _OLDEST
    # A median of 10 or less is more likely a code for an age band, or a standardized age.
    return (0, _OLDEST) if in_years and _quantile(profile, 0.5) > 10 else None


def _extreme(values: Floats, profile: Profile) -> Flags:
    """Tukey's far-out values."""
    if profile.kind != "number" or len(profile.ordered) < _FEWEST_FOR_QUARTILES:
        return np.zeros(len(values), bool)
    low, high = _quantile(profile, 0.25), _quantile(profile, 0.75)
    reach = _FAR_OUT * (high - low) or np.inf
    return (values < low - reach) | (values > high + reach)


def _summary(profile: Profile) -> str:
    if profile.kind == "number" and len(profile.ordered):
        low, middle, high = (_quantile(profile, share) for share in (0, 0.5, 1))
        return f"{low:.6g} to {high:.6g}, median {middle:.6g}"
    if profile.kind in ("binary", "category"):
        return brief((name[:24] for name in profile.levels.names), 5)
    return ""


def _quantile(profile: Profile, share: float) -> float:
    at = share * (len(profile.ordered) - 1)
    return float(profile.ordered[int(at)] / 2 + profile.ordered[int(np.ceil(at))] / 2)
