"""Findings on the cells of one column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wardround.client.harmonize.values.numbers import study_unit
from wardround.client.harmonize.values.reading import Reading
from wardround.client.quality.columns import Faults, examples, possible_range
from wardround.client.quality.findings import SAY_LEVELS, Finding, Located, Weight, counted
from wardround.client.quality.profile import Profile
from wardround.client.quality.snippets import column_setting
from wardround.client.reading.units.scales import two_parts
from wardround.client.reading.words import number_text
from wardround.client.settings import ColumnSettings, SiteSettings
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Flags
from wardround.common.study.variables import Target, Variable

_MOST_IN_TOML = 20
_CORRECT = "Correct them in your table."
_AS_THEY_ARE = "They are used as they are."
_AS_MISSING = "They count as missing."


@dataclass(frozen=True)
class Use:
    """The study's column that a site's column fills."""

    name: str
    column: Variable | Target
    reading: Reading


@dataclass(frozen=True)
class CellFindings:
    """`use` is None if there is no study, or if the study does not use the column."""

    profile: Profile
    faults: Faults
    settings: SiteSettings
    use: Use | None

    def __iter__(self) -> Iterator[Located]:
        for find in (
            self._unreadable,
            self._impossible,
            self._suspected,
            self._other_unit,
            self._unusual,
            self._read_so,
        ):
            yield from find()

    def _unreadable(self) -> Iterator[Located]:
        rows = self.faults.unreadable
        if not rows.any():
            return
        if self.use and self.use.column.labels:
            found = self._found("lost", rows, "a value that the study does not know", _AS_MISSING)
            answers = self._own.levels | dict.fromkeys(self._texts(rows), "?")
            found = replace(
                found,
                allowed=brief(_allowed_levels(self.use.column), _MOST_IN_TOML),
                cure=SAY_LEVELS,
                toml=column_setting(self.use.name, "levels", answers),
            )
        else:
            found = replace(
                self._found("lost", rows, "no number that can be read", _AS_MISSING),
                allowed="A number, such as 5.3 or <0.5, and one unit for the whole column.",
                cure=f"{_CORRECT} If they mean that there is no value, say so:",
                toml=self._as_missing(rows),
            )
        yield Located(found, rows, "not understood")

    def _impossible(self) -> Iterator[Located]:
        lost = self.use.reading.impossible if self.use else np.zeros_like(self.faults.impossible)
        for rows, is_lost in ((lost, True), (self.faults.impossible & ~lost, False)):
            if not rows.any():
                continue
            limits, unit = possible_range(self.profile), self.profile.table.unit(self.profile.name)
            if is_lost and self.use:
                limits, unit = (
                    self.use.column.range or (-np.inf, np.inf),
                    study_unit(self.use.name, self.use.column),
                )
            effect = _AS_MISSING if is_lost else "They are used as they are, unless the study has a range."
            found = replace(
                self._found("lost" if is_lost else "doubt", rows, "an impossible value", effect),
                allowed=f"{_span(limits)} {unit}".strip()
                if np.isfinite(limits).all()
                else "A finite number.",
                cure=f"{_CORRECT} If they are codes for missing, say so:",
                toml=self._as_missing(rows),
            )
            yield Located(found, rows, "impossible")

    def _suspected(self) -> Iterator[Located]:
        if (rows := self.faults.suspected).any():
            found = replace(
                self._found("doubt", rows, "a value that may be a code for missing", _AS_THEY_ARE),
                cure="If they are real values, do nothing. If they mean missing, say so:",
                toml=self._as_missing(rows),
            )
            yield Located(found, rows, "may mean missing")

    def _other_unit(self) -> Iterator[Located]:
        profile = self.profile
        parts = self.use.reading.parts if self.use else None
        if not self.use and profile.kind == "number" and profile.numbers:
            about = f"{profile.name} {profile.entry.description}"
            parts = two_parts(profile.numbers.values, profile.table.unit(profile.name), about)
        if parts:
            effect = "They are converted to the unit of the others." if parts.change else _AS_THEY_ARE
            found = replace(
                self._found(
                    "doubt", parts.odd, f"a value that seems to be in {parts.unit or 'another unit'}", effect
                ),
                allowed="One unit for the whole column.",
                cure="If that is so, convert them in your table, or write the unit after each number.",
            )
            yield Located(found, parts.odd, "another unit")

    def _unusual(self) -> Iterator[Located]:
        expected, numbers = self.profile.entry.expected, self.profile.numbers
        cure = "Compare them with the patients' records, and correct any slip."
        if expected and numbers:
            outside = (
                (numbers.values < expected[0]) | (numbers.values > expected[1])
            ) & ~self.faults.unusable
            if outside.any():
                what = f"a value outside the {_span(expected)} that your dictionary expects"
                yield Located(
                    replace(self._found("note", outside, what, _AS_THEY_ARE), cure=cure),
                    outside,
                    "unexpected",
                )
        if (rows := self.faults.extreme).any():
            found = self._found("note", rows, "an extreme value", _AS_THEY_ARE)
            yield Located(replace(found, cure=cure), rows, "extreme")

    def _read_so(self) -> Iterator[Located]:
        """Cells that are read in a way that the steward may not expect."""
        profile, numbers = self.profile, self.profile.numbers
        if remark := profile.table.remarks.get(profile.name):
            cure = "If the form was filled in, set its status to Complete in REDCap and export again."
            yield Located(Finding("note", profile.name, "It is a box of a REDCap form.", remark, cure))
        if not numbers or not numbers.bounds + numbers.undetected + numbers.flagged:
            return
        spellings = profile.cells.spellings
        letters = [index for unit, cells in spellings.units.items() if unit in "LlHh" for index in cells]
        flagged = spellings.flagged | np.isin(np.arange(len(spellings.flagged)), letters)
        readings = [
            (numbers.bounds, spellings.bound, "a bound", "Each is read as its limit."),
            (numbers.undetected, spellings.undetected, "a result of nothing detected", "Each is read as 0."),
            (numbers.flagged, flagged, "a laboratory's flag", "Each is read as its number."),
        ]
        for count, distinct, what, effect in readings:
            if count:
                rows = distinct[profile.cells.codes]
                found = replace(self._found("note", rows, what, effect), cure="If that is right, do nothing.")
                yield Located(found, rows, what.removeprefix("a "))

    def _found(self, weight: Weight, rows: Flags, what: str, effect: str) -> Finding:
        count = int(np.count_nonzero(rows))
        wrong = f"{counted(count, 'cell has', 'cells have')} {what}: {examples(self.profile, rows)}"
        return Finding(weight, self.profile.name, wrong, effect, cells=count)

    @property
    def _own(self) -> ColumnSettings:
        return self.settings.columns.get(self.use.name if self.use else self.profile.name, ColumnSettings())

    def _texts(self, rows: Flags) -> list[str]:
        cells = self.profile.cells.array.take(np.flatnonzero(rows)).unique()[:_MOST_IN_TOML].to_pylist()
        return [number_text(cell) if isinstance(cell, float) else str(cell).strip() for cell in cells]

    def _as_missing(self, rows: Flags) -> str:
        name = self.use.name if self.use else self.profile.name
        return column_setting(name, "missing", [*self._own.missing, *self._texts(rows)])


def _allowed_levels(column: Variable | Target) -> list[str]:
    if isinstance(column, Target) and column.positive:
        return [
            f"yes (for {brief(column.positive)})",
            "no" + f" (for {brief(column.negative)})" * bool(column.negative),
        ]
    return column.labels


def _span(limits: tuple[float, float]) -> str:
    return f"{limits[0]:g} to {limits[1]:g}"
