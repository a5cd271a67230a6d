"""The steward's check of one table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wardround.client.harmonize.faults import blocking_faults
from wardround.client.harmonize.harmonize import harmonize_columns
from wardround.client.harmonize.mapping import own_id
from wardround.client.harmonize.records import Harmonized
from wardround.client.quality.cell_findings import CellFindings, Use
from wardround.client.quality.cohort import cohort_counts, cohort_findings
from wardround.client.quality.columns import Faults, assess
from wardround.client.quality.findings import WEIGHTS, Finding, Located
from wardround.client.quality.leaks import leak_verdict
from wardround.client.quality.matches import StudyColumn
from wardround.client.quality.outliers import outlier_rows
from wardround.client.quality.pairs import correlations
from wardround.client.quality.patient_ids import patient_column
from wardround.client.quality.profile import Profile
from wardround.client.quality.report import Report
from wardround.client.quality.snippets import toml_value
from wardround.client.reading import AmbiguousNumber, Table
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.redcap import find_visits
from wardround.client.settings import SiteSettings
from wardround.common.io.formatting import brief, counted
from wardround.common.protocol.records import Flags, Floats
from wardround.common.study.study import Study

_MAX_JOINT = 1000  # numbers that are compared with each other


@dataclass(frozen=True)
class Marks:
    """Where the report's findings are, for the page. `located` follows the report's `problems`."""

    cells: dict[str, Faults]
    outliers: Flags
    duplicates: Flags
    located: list[Located]


def check_table(table: Table, study: Study | None, settings: SiteSettings) -> tuple[Report, Marks]:
    """Judge a `table` by itself and, given a `study`, by how the site's `settings` map it to that."""
    report = Report(table.source, len(table), [], list(table.notes), [], study=study.name if study else None)
    harmonized = None
    uses = {}
    located = []
    if study:
        harmonized = harmonize_columns(table, study.recipe, settings)
        columns = study.recipe.columns
        uses = {
            record.source: Use(name, columns[name], harmonized.readings[name])
            for name, record in harmonized.columns.items()
            if record.source
        }
        located += _against_study(report, table, study, harmonized, settings)

    profiles, flags = {}, {}
    for source in table.cells:
        use = uses.get(source)
        if study and not use and source in table.linked and table.linked[source].is_measurement:
            continue  # A laboratory has thousands.
        profiles[source] = _profile(table, source, use, settings, report)
        quality, flags[source] = assess(profiles[source], use.reading if use else None)
        report.columns.append(quality)
        found = CellFindings(profiles[source], flags[source], settings, use)
        if study and not use:
            located += map(_as_unused, found)
        elif not use or not use.reading.misfit:
            located += found

    profiles = {name: profile for name, profile in profiles.items() if name not in table.linked}
    outliers, duplicates = _compare_rows(report, profiles, flags, study.seed if study else 0)
    report.id = (harmonized and harmonized.id_source) or own_id(table, settings)
    if not report.id and settings.id is None:
        report.id = patient_column(table)
    if report.id:
        _, visits = np.unique(patient_keys(table, report.id), return_counts=True)
        report.patients = len(visits)
        report.repeated_patients = int((visits > 1).sum())
    located += _on_whole_table(report, outliers, duplicates, settings)
    located.sort(key=lambda one: WEIGHTS.index(one.finding.weight))
    report.problems = [one.finding for one in located]
    return report, Marks(flags, outliers, duplicates, located)


def _profile(table: Table, source: str, use: Use | None, settings: SiteSettings, report: Report) -> Profile:
    codes = [*settings.missing_codes(use.name if use else source), *(use.column.missing if use else [])]
    try:
        return Profile(table, source, codes)
    except AmbiguousNumber as fault:
        # With a study, this column is one that it does not use.
        (report.faults if report.study is None else report.notes).append(str(fault))
        return Profile(table, source, codes, as_text=True)


def _as_unused(located: Located) -> Located:
    effect = "None. The study does not use this column."
    finding = replace(located.finding, weight="unused", effect=effect, cure="", toml="")
    return located._replace(finding=finding)


def _against_study(
    report: Report, table: Table, study: Study, harmonized: Harmonized, settings: SiteSettings
) -> list[Located]:
    faults = blocking_faults(table, study, harmonized, settings)
    report.faults += faults or _nothing_to_learn(table, study, harmonized)
    if study.sites.floor and study.sites.floor < settings.floor:
        report.faults.append(
            f"The study asks for a floor of {study.sites.floor}, and yours is {settings.floor}. "
            "Ask the study lead to raise or remove `sites.floor`."
        )
    located: list[Located] = []
    recipe = study.recipe
    outcome = harmonized.values[study.outcome.predicted].to_numpy()
    for name, record in harmonized.columns.items():
        match = StudyColumn(name, table, recipe, harmonized, settings)
        report.mapping.append(match.as_row())
        located += map(Located, match.findings())
        if record.status == "misfit" and record.unreadable + record.impossible:
            reading = harmonized.readings[name]
            rows = reading.unreadable | reading.impossible
            located[-1] = Located(located[-1].finding, rows, "does not fit")
        is_input = name in study.variables and name not in harmonized.lost and len(outcome)
        if is_input and leak_verdict(harmonized.values[name].to_numpy(), outcome, name, study) == "leak":
            report.leaks.append(name)
    if strays := [name for name in settings.columns if name not in (*recipe.columns, study.id)]:
        report.notes.append(
            f"The site's settings name columns that are not in this study: {', '.join(strays)}."
        )
    if not recipe.is_plain:
        report.cohort = cohort_counts(study, harmonized)
        located += cohort_findings(study, harmonized, report.cohort)
    if not report.faults and len(outcome):
        located += _on_outcome(report, table, study, harmonized)
    return located


def _nothing_to_learn(table: Table, study: Study, harmonized: Harmonized) -> list[str]:
    filled = pd.Series({name: ~np.isnan(harmonized.cohort.values[name]).all() for name in study.columns})
    if not filled[[study.outcome.predicted, *study.auxiliary]].any():
        source = harmonized.columns[study.outcome.predicted].source or study.outcome.predicted
        return [f"{table.source}: the outcome column `{source}` has no value. Export it with its values."]
    if not filled[list(study.variables)].any():
        return [
            f"{table.source} has none of the study's inputs, such as `{next(iter(study.variables))}`, or no value "
            "in them. Add them, or match your columns with --confirm."
        ]
    return []


def _on_outcome(report: Report, table: Table, study: Study, harmonized: Harmonized) -> Iterator[Located]:
    outcome = harmonized.values[study.outcome.predicted].to_numpy()
    source = harmonized.columns[study.outcome.predicted].source or ""
    rows, lacking = harmonized.cohort.rows[harmonized.cohort.kept], np.isnan(outcome)
    if visits := find_visits(table):  # A patient's other events need no outcome.
        lacking &= ~np.isin(visits.patients[rows], visits.patients[rows[~lacking]])
    report.rows_without_outcome = int(lacking.sum())
    if lacking.any():
        wrong = f"{counted(report.rows_without_outcome, 'row has', 'rows have')} no outcome."
        effect = "Such rows are not used to learn this outcome, or to test the model."
        finding = Finding(
            "lost",
            source * (source not in table.linked),
            wrong,
            effect,
            "Fill in the outcome where it is known.",
        )
        yield Located(finding, np.isin(np.arange(len(table)), rows[lacking]), "no outcome")
    if np.fmin.reduce(outcome) == np.fmax.reduce(outcome):
        wrong = "Every patient has the same outcome."
        cure = "If that is wrong, correct the table, or explain its values with `levels` in your settings."
        yield Located(Finding("doubt", source, wrong, "The model cannot be tested at your site alone.", cure))


def _compare_rows(
    report: Report, profiles: dict[str, Profile], flags: dict[str, Faults], seed: int
) -> tuple[Flags, Flags]:
    """Fill in the report's pairs of columns, and return the outlying rows and the duplicates."""
    names = [column.name for column in report.columns if column.type == "number" and column.name in profiles]
    del names[_MAX_JOINT:]
    numbers = np.full((len(names), report.rows), np.nan)
    for row, name in zip(numbers, names, strict=True):
        np.copyto(row, _comparable(profiles[name]), where=~flags[name].unusable)
    outliers = outlier_rows(numbers.T, seed)
    duplicates = _duplicates(profiles.values(), report.rows)
    report.outlier_rows = int(outliers.sum())
    report.duplicate_rows = int(duplicates.sum())
    report.correlated = [
        {"first": names[i], "second": names[j], "pearson": round(pearson, 4), "spearman": round(spearman, 4)}
        for (i, j), (pearson, spearman) in correlations(numbers.T).items()
    ]
    return outliers, duplicates


def _on_whole_table(
    report: Report, outliers: Flags, duplicates: Flags, settings: SiteSettings
) -> Iterator[Located]:
    if len(report.columns) == 1:
        wrong = "The table has one column only."
        cure = "If it should have more, name the character that separates its cells:"
        yield Located(Finding("doubt", "", wrong, "It is read as one column.", cure, toml='separator = ";"'))
    if (patients := report.patients or report.rows) < settings.floor:
        wrong = f"The table has {counted(patients, 'patient')}, fewer than your floor of {settings.floor}."
        effect = "The floor is the minimum cell size, so no result for your site alone will be shared."
        yield Located(Finding("doubt", "", wrong, effect, "Add patients if you can."))
    if leaks := ", ".join(report.leaks):
        wrong = f"These columns almost fully predict the outcome (possible leakage): {leaks}."
        effect = "If they are recorded after the outcome, the model will seem better than it is."
        yield Located(Finding("doubt", "", wrong, effect, "Tell the study lead."))
    if count := report.duplicate_rows:
        wrong = f"{counted(count, 'row repeats', 'rows repeat')} an earlier row exactly."
        cure = "If a row was exported twice, remove the copy from your table."
        yield Located(Finding("doubt", "", wrong, "Repeated rows are kept.", cure), duplicates, "duplicate")
    if count := report.repeated_patients or 0:
        wrong = f"{count:,} of {report.patients:,} patients ({report.id}) have several rows."
        kept = "The study says which rows count." if report.cohort else "All rows are kept."
        effect = f"{kept} Each patient counts once for the floor (the minimum cell size)."
        cure = 'If another column is the patient id, name it at the top of your settings. Use "" for none.'
        yield Located(Finding("note", "", wrong, effect, cure, toml=f"id = {toml_value(report.id)}"))
    if count := report.outlier_rows:
        wrong = f"{counted(count, 'row is a statistical outlier', 'rows are statistical outliers')}."
        effect = "Outliers are kept, unless the study removes them."
        cure = "They are often the sickest patients. Correct only real mistakes."
        yield Located(Finding("note", "", wrong, effect, cure), outliers, "outlier")
    if pairs := [f"{one['first']} and {one['second']} ({one['spearman']:.2f})" for one in report.correlated]:
        wrong = f"These columns vary jointly (Spearman correlation): {brief(pairs, 10)}."
        effect = "Both columns of a pair are kept, unless the study drops one."
        yield Located(Finding("note", "", wrong, effect, "Make sure that one is not a copy of the other."))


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
