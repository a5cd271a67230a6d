"""How each of a study's columns is filled at a site, and what the steward can do where it is not."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from wardround.client.harmonize.columns import OTHER_LABEL
from wardround.client.harmonize.mapping import withheld
from wardround.client.harmonize.records import FIRST_VALUE, NOT_COMPUTED, ColumnRecord, Harmonized
from wardround.client.harmonize.values.numbers import OTHER_UNIT, analyte, study_unit
from wardround.client.quality.findings import ALLOWED_DATE, SAY_LEVELS, Finding, allowed_number
from wardround.client.quality.snippets import column_setting
from wardround.client.reading import Table
from wardround.client.reading.units.scales import UnitFit, fitting_units
from wardround.client.reading.words import value_key
from wardround.client.settings import SiteSettings
from wardround.common.io.formatting import brief
from wardround.common.protocol.records import Floats
from wardround.common.protocol.site_steps import DOUBT
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import Target, Variable

_MOST_LEVELS = 50
_FOR_EVERY_ROW = "It counts as missing for every patient."


@dataclass(frozen=True)
class StudyColumn:
    """One of the study's columns, as a table fills it."""

    name: str
    table: Table
    recipe: Recipe
    harmonized: Harmonized
    settings: SiteSettings

    @property
    def column(self) -> Variable | Target:
        return self.recipe.columns[self.name]

    @property
    def record(self) -> ColumnRecord:
        return self.harmonized.columns[self.name]

    def as_row(self) -> dict[str, Any]:
        """Its row in the report's `mapping`."""
        status = "withheld" if self.name in withheld(self.settings) else self.record.status
        facts: dict[str, Any] = {"status": status, "levels": self._levels, "advice": self._advice(status)}
        facts["empty"] = bool(np.isnan(self.harmonized.cohort.values[self.name]).all())
        return {"variable": self.name} | asdict(self.record) | facts

    def fits(self) -> list[UnitFit]:
        """The other units in which its values would fit the study, the best first."""
        if self.column.labels or not self.record.source or not self.unit:
            return []
        about = analyte(self.table, self.record.source, self.name, self.column)
        return fitting_units(self.numbers(), self.unit, about, self.column.range)

    def numbers(self) -> Floats:
        """Its finite numbers, as the site wrote them."""
        codes = [*self.column.missing, *self.settings.missing_codes(self.name)]
        values = self.table.numbers(self.record.source or "", codes).values
        return values[np.isfinite(values)]

    def offers(self) -> str:
        """As in "µmol/L, which gives 0.5 to 3 mg/dL"."""
        return "; or ".join(
            f"{fit.unit}, which gives {span(fit.low, fit.high)} {self.unit}" for fit in self.fits()[:3]
        )

    @property
    def unit(self) -> str:
        return study_unit(self.name, self.column)

    def findings(self) -> Iterator[Finding]:
        """What concerns the column as a whole."""
        name = self.name
        record = self.record
        if name in withheld(self.settings):
            cure = f'To share it, remove source = "" under [columns.{name}] in your settings.'
            yield Finding("note", "", f"You withhold {name}.", _FOR_EVERY_ROW, cure)
        elif record.status == "derived":
            return
        elif not record.source and self.column.formula:
            wrong = f"The formula of {name} needs {self.harmonized.lost[name]}."
            yield Finding("lost", "", wrong, _FOR_EVERY_ROW, "Add that column, or match it.")
        elif not record.source:
            hint = f" Is it your column {record.suggestion}?" if record.suggestion else ""
            cure = "If you have it under another name, answer with --confirm, or name it:"
            toml = column_setting(name, "source", record.suggestion or "YOUR COLUMN")
            yield Finding("lost", "", f"No column is named {name}.{hint}", _FOR_EVERY_ROW, cure, toml=toml)
        elif record.status == "misfit":
            yield self._misfit(record.source, record.reason)
        elif record.missing == len(self.table.home(record.source)):
            cure = "Export the table again with its values, if you have them."
            yield Finding("lost", record.source, "It has no value in any row.", _FOR_EVERY_ROW, cure)
        else:
            yield from self._doubts(record.source, record.conversion)

    def _misfit(self, source: str, reason: str) -> Finding:
        if reason == OTHER_LABEL:
            cure = "If it is the right column, add this to your settings:"
            toml = column_setting(self.name, "source", source)
        elif self.column.labels:
            cure = SAY_LEVELS
            answers = dict.fromkeys(sorted(self._levels) or ["YOUR VALUE"], "?")
            toml = column_setting(self.name, "levels", answers)
        elif self.column.type == "date":
            cure = "Correct it in your table, or name the column that has the dates:"
            toml = column_setting(self.name, "source", "YOUR COLUMN")
        elif fits := self.fits():
            cure = f"It would fit as {self.offers()}. If you know its unit, use --confirm, or name it:"
            toml = column_setting(self.name, "unit", fits[0].unit)
        elif reason.startswith(OTHER_UNIT):
            cure = f"Replace the ? below with the factor that converts your values to {self.unit}:"
            toml = column_setting(self.name, "factor", "?")
        else:
            cure = "Correct it in your table. If it is another variable, name the right column:"
            toml = column_setting(self.name, "source", "YOUR COLUMN")
        wrong = f"It does not fit the study's {self.name}: {reason}."
        allowed = brief(self.column.labels, 20) or allowed_number(self.column.range, self.unit)
        allowed = ALLOWED_DATE if self.column.type == "date" else allowed
        return Finding("lost", source, wrong, _FOR_EVERY_ROW, cure, allowed, toml)

    def _doubts(self, source: str, conversion: str) -> Iterator[Finding]:
        reading = self.harmonized.readings[self.name]
        effect = "The values are used as they are."
        if likelier := reading.likelier_unit:
            fit = next((fit for fit in self.fits() if fit.unit == likelier), None)
            gives = f" That gives {span(fit.low, fit.high)} {self.unit}." if fit else ""
            wrong = f"Its values seem to be in {likelier}, not {reading.unit or self.unit}.{gives}"
            cure = "If that is right, answer with --confirm, or name the unit:"
            toml = column_setting(self.name, "unit", likelier)
            yield Finding(
                "doubt", source, wrong, effect, cure, allowed_number(self.column.range, self.unit), toml
            )
        elif self.unit == "%" and 0 < np.nanmax(reading.values, initial=0) <= 1:
            wrong = "It should be a percentage, but no value is over 1."
            toml = column_setting(self.name, "unit", "fraction")
            yield Finding("doubt", source, wrong, effect, "If 0.5 means 50%, name the unit:", toml=toml)
        if NOT_COMPUTED in conversion:
            wrong = f"The study computes {self.name} by a formula, but it is read from this column instead."
            cure = f"Make sure that it is {self.recipe.in_words(self.name)}."
            yield Finding("doubt", source, wrong, effect, cure)
        if FIRST_VALUE in conversion:
            wrong = "Patients have it in several REDCap events or forms."
            cure = "To use another value, export only the event that the study needs."
            yield Finding("doubt", source, wrong, "Each patient's first value is used.", cure)

    @property
    def _levels(self) -> dict[str, str]:
        reading = self.harmonized.readings.get(self.name)
        return reading.levels if reading and len(reading.levels) <= _MOST_LEVELS else {}

    def _advice(self, status: str) -> str:
        record = self.record
        if status == "withheld":
            return "Your settings keep it at your site."
        if record.suggestion:
            return f"Is it {record.suggestion}? Answer with --confirm."
        if status == "misfit":
            hint = f" It would fit as {offers}." if (offers := self.offers()) else ""
            return f"Not used: {record.reason}.{hint}"
        if not record.source:
            return (
                "Each table's own time."
                if status == "derived" and not self.column.formula
                else self.column.formula
            )
        remarks = [part.removeprefix(DOUBT) for part in record.conversion.split("; ") if part]
        remarks += [
            f"{text} = {level}" for text, level in self._levels.items() if level and _is_renamed(text, level)
        ][:6]
        if lost := record.unreadable + record.impossible:
            remarks.append(f"{lost:,} lost")
        if self.column.value_type == "number":
            remarks += self._number_remarks()
        return "; ".join(remarks)

    def _number_remarks(self) -> list[str]:
        reading = self.harmonized.readings[self.name]
        low, high = np.fmin.reduce(reading.values), np.fmax.reduce(reading.values)
        remarks = [] if np.isnan(low) else [f"values {span(low, high)} {self.unit}".strip()]
        if self.unit and not reading.unit and not reading.conversion:
            remarks.append("you give no unit, so the study's unit is assumed")
        if lacks := [
            what for what, given in (("unit", self.unit), ("range", self.column.range)) if not given
        ]:
            remarks.append(f"the study has no {' or '.join(lacks)} to check against")
        return remarks


def span(low: float, high: float) -> str:
    """A range with four digits at most, as in "0.4977 to 2.998"."""
    return " to ".join(f"{float(f'{value:.4g}'):g}" for value in (low, high))


def _is_renamed(text: str, level: str) -> bool:
    return value_key(text) != value_key(level) and (value_key(text), level) not in (("0", "no"), ("1", "yes"))
