"""The steward's check of one table. A report quotes cells, so it never leaves the site."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from wardround.client.harmonize import Harmonized, blocking_faults, harmonize_columns
from wardround.client.mapping import own_id
from wardround.client.patients import patient_keys
from wardround.client.quality.columns import ColumnQuality, Faults, assess
from wardround.client.quality.leaks import leak_verdict
from wardround.client.quality.outliers import outlier_rows
from wardround.client.quality.pairs import correlations
from wardround.client.quality.profile import Profile, patient_column
from wardround.client.reading import AmbiguousNumber, Table
from wardround.client.reading.words import value_key
from wardround.client.settings import SiteSettings
from wardround.client.values.numbers import fitting_units
from wardround.common.records import Flags, Floats
from wardround.common.study import Study

_MAX_JOINT = 1000  # numbers that are compared with each other


@dataclass
class Report:
    """`faults` are what must be put right before the table can be used."""

    source: str
    rows: int
    columns: list[ColumnQuality]
    notes: list[str]
    faults: list[str]
    duplicate_rows: int = 0
    outlier_rows: int = 0
    id: str | None = None
    patients: int | None = None
    repeated_patients: int | None = None
    correlated: list[dict[str, Any]] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    mapping: list[dict[str, Any]] = field(default_factory=list)

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each of the table's columns."""
        return pd.DataFrame(map(asdict, self.columns)).set_index("name")

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1} | asdict(self)

    def findings(self) -> list[str]:
        """What concerns the whole table, in sentences."""
        lines = []
        if self.duplicate_rows:
            lines.append(f"{self.duplicate_rows:,} row(s) repeat an earlier row exactly.")
        if self.repeated_patients:
            lines.append(
                f"{self.repeated_patients:,} of {self.patients:,} patients ({self.id}) have several rows."
            )
        if self.outlier_rows:
            lines.append(
                f"{self.outlier_rows:,} row(s) are statistical outliers. They are often the sickest patients, "
                "and stay unless the study removes them."
            )
        if self.correlated:
            pairs = [
                f"{pair['first']} and {pair['second']} ({pair['spearman']:.2f})" for pair in self.correlated
            ]
            lines.append(
                f"Vary jointly: {'; '.join(pairs[:10])}{f'; {len(pairs) - 10} more' if pairs[10:] else ''}."
            )
        if self.leaks:
            lines.append(f"All but give away the outcome: {', '.join(self.leaks)}. Tell the study lead.")
        return lines


@dataclass(frozen=True)
class Marks:
    """Where the report's findings are, for the page."""

    cells: dict[str, Faults]
    outliers: Flags
    duplicates: Flags


def check_table(table: Table, study: Study | None, settings: SiteSettings) -> tuple[Report, Marks]:
    harmonized = None
    if study:
        harmonized = harmonize_columns(
            table, study.columns, settings, study.harmonization.matching, id=study.id
        )
    report = Report(table.source, len(table), [], list(table.notes), [])
    profiles, flags = _assess_columns(table, study, harmonized, settings, report)

    names = [column.name for column in report.columns if column.type == "number"][:_MAX_JOINT]
    numbers = np.full((len(names), len(table)), np.nan)
    for row, name in zip(numbers, names, strict=True):
        np.copyto(row, _comparable(profiles[name]), where=~flags[name].unusable)
    outliers = outlier_rows(numbers.T, study.seed if study else 0)
    duplicates = _duplicates(profiles.values(), len(table))
    report.outlier_rows, report.duplicate_rows = int(outliers.sum()), int(duplicates.sum())
    report.correlated = [
        {"first": names[i], "second": names[j], "pearson": round(pearson, 4), "spearman": round(spearman, 4)}
        for (i, j), (pearson, spearman) in correlations(numbers.T).items()
    ]
    report.id = (harmonized and harmonized.id_source) or own_id(table, settings) or patient_column(table)
    if report.id:
        _, visits = np.unique(patient_keys(table, report.id), return_counts=True)
        report.patients, report.repeated_patients = len(visits), int((visits > 1).sum())
    if study and harmonized:
        _add_study(report, table, study, harmonized, settings)
    return report, Marks(flags, outliers, duplicates)


def _assess_columns(
    table: Table, study: Study | None, harmonized: Harmonized | None, settings: SiteSettings, report: Report
) -> tuple[dict[str, Profile], dict[str, Faults]]:
    used = {record.source: name for name, record in harmonized.columns.items()} if harmonized else {}
    profiles, flags = {}, {}
    for source in table.cells:
        codes, reading = list(settings.missing), None
        if study and harmonized and (name := used.get(source)):
            codes += [
                *study.columns[name].missing,
                *(settings.columns[name].missing if name in settings.columns else []),
            ]
            reading = harmonized.readings[name]
        try:
            profiles[source] = Profile(table, source, codes)
        except AmbiguousNumber as fault:
            (report.notes if study else report.faults).append(str(fault))  # The study does not use it.
            profiles[source] = Profile(table, source, codes, as_text=True)
        quality, flags[source] = assess(profiles[source], reading)
        report.columns.append(quality)
    return profiles, flags


def _add_study(
    report: Report, table: Table, study: Study, harmonized: Harmonized, settings: SiteSettings
) -> None:
    report.faults += blocking_faults(table, study, harmonized, settings)
    outcome = harmonized.values[study.outcome.name].to_numpy()
    for name, record in harmonized.columns.items():
        reading = harmonized.readings.get(name)
        levels = reading.levels if reading and len(reading.levels) <= 50 else {}
        advice = _advice(table, name, study, harmonized, settings, levels)
        report.mapping.append({"variable": name} | asdict(record) | {"levels": levels, "advice": advice})
        if name in study.variables and record.source:
            values, coded = harmonized.values[name].to_numpy(), bool(study.columns[name].labels)
            if leak_verdict(values, outcome, levels=coded, classes=bool(study.outcome.labels)) == "leak":
                report.leaks.append(name)
    if strays := [name for name in settings.columns if name not in (*study.columns, study.id)]:
        report.notes.append(f"The site's settings name columns that this study lacks: {', '.join(strays)}.")
    if lacking := int(np.isnan(outcome).sum()) * (not report.faults):
        report.notes.append(f"{lacking:,} row(s) have no outcome.")


def _advice(
    table: Table,
    name: str,
    study: Study,
    harmonized: Harmonized,
    settings: SiteSettings,
    levels: Mapping[str, str],
) -> str:
    record, column = harmonized.columns[name], study.columns[name]
    if record.suggestion:
        return f"Is it {record.suggestion}? Answer with --confirm."
    if record.status == "misfit" and record.source:
        units = [] if column.labels else fitting_units(table, record.source, name, column, settings)
        cure = "Say what they mean with --confirm." if column.labels else ""
        cure = f"Is it in {' or '.join(units)}? Answer with --confirm." if units else cure
        return f"Not used: {record.reason}. {cure}".strip()
    changes = [f"converted {record.conversion}"] if record.conversion else []
    changes += [f"{text} = {level or '?'}" for text, level in levels.items() if _is_news(text, level)][:6]
    return ", ".join(changes)


def _is_news(text: str, level: str) -> bool:
    return value_key(text) != value_key(level) and (value_key(text), level) not in (("0", "no"), ("1", "yes"))


def _comparable(profile: Profile) -> Floats:
    return profile.numbers.values if profile.numbers else profile.levels.rows.astype(float)


def _duplicates(profiles: Iterable[Profile], rows: int) -> Flags:
    """The rows that repeat an earlier one. Each column narrows the candidates for the next."""
    candidates, groups = np.arange(rows), np.zeros(rows, np.int64)
    for profile in profiles:
        exact = profile.kind == "identifier" or (profile.numbers and profile.numbers.unreadable.any())
        values = (profile.cells.codes if exact else _comparable(profile))[candidates]
        groups = pd.factorize(groups * (rows + 1) + pd.factorize(values)[0] + 1)[0]
        shared = np.bincount(groups)[groups] > 1
        candidates, groups = candidates[shared], groups[shared]
        if not len(candidates):
            break
    duplicates = np.zeros(rows, bool)
    duplicates[candidates] = pd.Series(groups).duplicated()
    return duplicates
