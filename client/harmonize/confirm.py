"""Walking a steward through the open matches, and keeping the answers in the site's TOML."""

import re
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from wardround.client.harmonize.harmonize import harmonize_columns
from wardround.client.harmonize.mapping import closest_first, offered, open_names
from wardround.client.harmonize.records import Harmonized
from wardround.client.harmonize.values.numbers import analyte
from wardround.client.quality.columns import examples
from wardround.client.quality.matches import StudyColumn, span
from wardround.client.quality.profile import Profile
from wardround.client.quality.snippets import toml_key
from wardround.client.reading import Table
from wardround.client.reading.units import SAME, conversion
from wardround.client.reading.words import value_key
from wardround.client.settings import SiteSettings
from wardround.client.settings_files import is_study
from wardround.common.errors import InputError
from wardround.common.io.files import read_toml, write_text
from wardround.common.study.study import Study

# Puts a question to the steward. An empty answer skips it, and EOFError ends the walk.
Ask = Callable[[str], str]

_MAX_VALUES = 20
_MAX_LISTED = 8
_NEW_FILE = "# This site's own settings for wardround. No study can change them.\nformat = 1\n"


@dataclass
class Walk:
    """Each answer is saved as soon as it is given, with the file's other lines and comments as they were."""

    table: Table
    study: Study
    path: Path
    ask: Ask
    sheet: str | None = None
    saved: int = 0  # answers

    def __post_init__(self) -> None:
        if self.path.exists() and is_study(read_toml(self.path)):
            raise InputError(
                f"{self.path} is a study, but the table's settings need this name. Rename the study."
            )

    def run(self) -> None:
        try:
            self._suggestions()
            self._absent_columns()
            harmonized = self._harmonized()
            for name, record in harmonized.columns.items():
                if record.source and self.study.recipe.columns[name].labels:
                    self._levels(name, record.source, harmonized)
                elif record.source and (record.status == "misfit" or harmonized.readings[name].likelier_unit):
                    self._unit(name, record.source, harmonized)
        except EOFError:
            pass

    @property
    def _settings(self) -> SiteSettings:
        return SiteSettings.load(self.path) if self.path.exists() else SiteSettings()

    def _harmonized(self) -> Harmonized:
        return harmonize_columns(self.table, replace(self.study.recipe, matching="exact"), self._settings)

    def _suggestions(self) -> None:
        for name, record in self._harmonized().columns.items():
            if not (source := record.suggestion):
                continue
            answer = self.ask(
                f"{self._wanted(name)}\n{self._held(source)}\nIs it the same? y, n, or Enter to skip"
            )
            if _is_yes(answer):
                self._save(name, "source", source)
            elif answer.strip().lower() in ("n", "no"):
                self._save(name, "rejected", [*self._settings.column(name).rejected, source])

    def _absent_columns(self) -> None:
        harmonized = self._harmonized()
        taken = {harmonized.id_source, *(record.source for record in harmonized.columns.values())}
        spare = [source for source in offered(self.table, self._settings) if source not in taken]
        found = [name for name, record in harmonized.columns.items() if record.status != "absent"]
        found += self.study.recipe.formulas
        absent = open_names(self.study.recipe.columns, found, self._settings)
        for name in absent + ([self.study.id] if self.study.id and not harmonized.id_source else []):
            if not spare:
                return
            column = self.study.recipe.columns.get(name)
            shown = (closest_first(self.table, name, column, spare) if column else spare)[:_MAX_LISTED]
            listed = "".join(
                f"\n  {source}  {self.table.entry(source).description}".rstrip() for source in shown
            )
            answer = self.ask(
                f"{self._wanted(name)}\nYour most similar unused columns:{listed}\nType one, or Enter to skip"
            )
            if source := _chosen(answer, spare):
                self._save(name, "source", source)
                spare.remove(source)

    def _levels(self, name: str, source: str, harmonized: Harmonized) -> None:
        reading, labels = harmonized.readings[name], self.study.recipe.columns[name].labels
        unsure = {
            value_key(text): text for text, level in reading.levels.items() if reading.misfit or not level
        }
        answers = dict(self._settings.column(name).levels)
        for key, text in sorted(unsure.items()) if len(unsure) <= _MAX_VALUES else []:
            label = self.table.entry(source).labels.get(key)
            answer = self.ask(
                f"{self._wanted(name)}\nWhat is {text}{f' ({label})' if label else ''} in your column {source}? "
                f"{', '.join(labels)}, ? for missing, or Enter to skip"
            )
            if level := _chosen(answer, [*labels, "?"]):
                answers[text] = level if level in labels else ""
                self._save(name, "levels", answers)

    def _unit(self, name: str, source: str, harmonized: Harmonized) -> None:
        match = StudyColumn(name, self.table, self.study.recipe, harmonized, self._settings)
        if not match.unit:
            return
        hint = f" It would fit as {offers}." if (offers := match.offers()) else ""
        question = f"What is its unit?{hint} Type it, or Enter to skip"
        unit = self.ask(f"{self._wanted(name)}\n{self._held(source)}\n{question}").strip()
        about = analyte(self.table, source, name, self.study.recipe.columns[name])
        if not unit:
            return
        if not (change := conversion(unit, match.unit, about)):
            self.ask(f"No conversion from {unit} to {match.unit} is known. Nothing was saved. Press Enter")
            return
        fits = match.fits()
        if not fits or conversion(fits[0].unit, unit, about) != SAME:
            values = change.apply(match.numbers())
            gives = span(values.min(), values.max()) if len(values) else "no value in"
            best = f", but {fits[0].unit} fits better" if fits else ""
            if not _is_yes(self.ask(f"{unit} gives {gives} {match.unit}{best}. Is {unit} right? y or n")):
                return
        self._save(name, "unit", unit)

    def _wanted(self, name: str) -> str:
        if not (column := self.study.recipe.columns.get(name)):
            return f"The study asks for {name}: the patient's id"
        facts = [column.description, column.type, column.unit, "/".join(column.levels[:8])]
        return f"The study asks for {name}: {', '.join(filter(None, facts))}"

    def _held(self, source: str) -> str:
        profile = Profile(self.table, source, as_text=True)
        facts = [profile.entry.description, self.table.unit(source), examples(profile, ~profile.missing)]
        return f"Your table has {source}: {', '.join(filter(None, facts))}"

    def _save(self, name: str, key: str, value: Any) -> None:
        exists = self.path.exists()
        text = self.path.read_text("utf-8-sig") if exists else _NEW_FILE
        # After dotted keys such as `columns.age.unit`, tomlkit would put a new heading in the wrong place.
        if name not in self._settings.columns and not re.search(r"(?m)^\s*columns\s*=", text):
            text = f"{text.rstrip()}\n\n[columns.{toml_key(name)}]\n"
        document = tomlkit.parse(text)
        if self.sheet:
            document["sheet"] = self.sheet
        columns: Any = document["columns"]
        if isinstance(value, dict):
            entries = tomlkit.inline_table()
            entries.update(value)
            value = entries
        columns.setdefault(name, {})[key] = value
        mode = stat.S_IMODE(self.path.stat().st_mode) if exists else 0o666
        write_text(self.path, tomlkit.dumps(document), overwrite=True, mode=mode)
        self.saved += 1


def _is_yes(answer: str) -> bool:
    return answer.strip().lower() in ("y", "yes")


def _chosen(answer: str, choices: list[str]) -> str | None:
    if answer.strip() in choices:
        return answer.strip()
    return next((choice for choice in choices if value_key(choice) == value_key(answer)), None)
