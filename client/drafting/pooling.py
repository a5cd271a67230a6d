"""One column as all the tables hold it: their names, kinds and levels united."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa

from wardround.client.harmonize.mapping import offered
from wardround.client.matching import name_key
from wardround.client.quality.profile import NO_MEASUREMENT, ColumnKind, Profile
from wardround.client.reading import Cells, Entry, SiteTable, Table
from wardround.client.reading.numbers import parse
from wardround.client.reading.units import split_unit
from wardround.client.reading.words import NO_YES, SEXES, labels_a_gap, meaning, value_key
from wardround.common.protocol.records import Flags, Floats, Words

_NO_ANSWER = frozenset("789")


@dataclass
class Pooled:
    """A column across tables. One that only a dictionary describes has an entry and no sources."""

    name: str
    entry: Entry
    sources: list[tuple[SiteTable, str]] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    positive: list[str] = field(default_factory=list)  # the values that the author names as events
    patients: dict[str, Words] = field(default_factory=dict)  # by each table's source

    @cached_property
    def profiles(self) -> list[Profile]:
        """One for each table in which the column has a value."""
        profiles = (self._profile(site, source) for site, source in self.sources)
        return [profile for profile in profiles if not profile.missing.all()]

    def _profile(self, site: SiteTable, source: str) -> Profile:
        """The `levels` in a site's settings count as the labels of its codes."""
        levels = site.settings.column(self.name).levels
        gaps = [text for text, level in levels.items() if not level]
        profile = Profile(site.table, source, [*self.missing, *site.settings.missing, *gaps])
        if levels:
            labels = {value_key(text): level for text, level in levels.items()}
            profile.entry = replace(profile.entry, labels=profile.entry.labels | labels)
        return profile

    @cached_property
    def ordered(self) -> Floats:
        values = np.concatenate([np.empty(0), *(p.numbers.values for p in self.profiles if p.numbers)])
        return np.sort(values[np.isfinite(values)])

    @cached_property
    def unit(self) -> str:
        """The first unit that a site's settings, its cells, a dictionary or a header states."""
        own = (site.settings.column(self.name).unit for site, _ in self.sources)
        written = (profile.numbers.unit for profile in self.profiles if profile.numbers)
        return self.entry.unit or next(filter(None, [*written, *own]), "")

    @property
    def range(self) -> tuple[float, float] | None:
        """A dictionary's range, unless it is in another unit than the draft's."""
        ranges = (
            site.table.entry(name).range for site, name in self.sources if site.table.unit(name) == self.unit
        )
        return next(filter(None, ranges), None) if self.sources else self.entry.range

    @cached_property
    def kind(self) -> ColumnKind:
        if not self.sources:
            return _stated_kind(self.entry)
        if not self.profiles:
            return "empty"
        # Each site may number its own patients from 1.
        return "identifier" if all(p.kind == "identifier" for p in self.profiles) else self.stacked.kind

    @cached_property
    def stacked(self) -> Profile:
        """A small site says little about a column, so the tables are judged as one."""
        if len(self.profiles) == 1:
            return self.profiles[0]
        if all(p.numbers for p in self.profiles):
            cells = pa.array(np.concatenate([p.numbers.values for p in self.profiles if p.numbers]))
        else:
            texts = [np.array([*p.levels.names, ""], object)[p.levels.rows] for p in self.profiles]
            cells = pa.array(np.concatenate(texts), pa.string())
        return Profile(Table("", {self.name: Cells(cells)}, {self.name: self.entry}, decimal="."), self.name)

    @cached_property
    def coded(self) -> list[Profile]:
        """The tables whose levels count: those in the coding that the author names, or most patients have.

        Nothing says what a bare code means beside another table's words, or what 1/2 means beside 0/1.
        """
        words = [p for p in self.profiles if not all(map(parse, p.levels.names))]
        codes = [p for p in self.profiles if all(map(parse, p.levels.names))]
        if any(parse(name) for name in _names(words)):
            return self.profiles
        if _names(codes) <= {"0", "1"} and _spell_no_yes(_names(words)):
            return words
        codings = [words, codes]
        sets = [frozenset(profile.levels.names) - _NO_ANSWER for profile in codes]
        if {frozenset("01"), frozenset("12")} <= set(sets) and max(map(len, sets)) == 2:
            codings[1:] = [[p for p in codes if other not in p.levels.names] for other in "20"]
        named = {value_key(part) for value in self.positive for part in (value, *value.split(","))}

        def claim(coding: list[Profile]) -> tuple[bool, int]:
            holds = not named.isdisjoint(map(value_key, _names(coding)))
            return holds, sum(
                count_patients(self.patients.get(p.table.source), p.levels.rows >= 0) for p in coding
            )

        return max(codings, key=claim)

    @property
    def coded_otherwise(self) -> list[Profile]:
        """The tables that the drafted levels cannot read."""
        kept = set(self.coded)
        no_yes = _spell_no_yes(self.levels)
        return [p for p in self.profiles if p not in kept and not (no_yes and _names([p]) <= {"0", "1"})]

    @cached_property
    def levels(self) -> dict[str, int]:
        """How many patients have each level, under its commonest spelling, in natural order."""
        if not self.sources:
            labels = [
                text for text in self.entry.labels.values() if not labels_a_gap(text, among_levels=True)
            ]
            return dict.fromkeys(filter(None, labels), np.iinfo(int).max)
        return self.count_levels(self.coded)

    def count_levels(self, profiles: Sequence[Profile]) -> dict[str, int]:
        spellings: Counter[str] = Counter()
        holders: dict[str, list[Words]] = {}
        for profile in profiles:
            patients = self.patients.get(profile.table.source)
            for at, (name, count) in enumerate(zip(profile.levels.names, profile.levels.counts, strict=True)):
                spellings[name] += int(count)
                if patients is not None and len(profile.levels.names) <= 1000:
                    holders.setdefault(name, []).append(patients[profile.levels.rows == at])
        merged: dict[str, list[str]] = {}
        sexes = {meaning(name, SEXES) for name in spellings} >= {0, 1} and len(spellings) <= 8
        # Codes that one table writes in two ways, as 0389 and 389, are two codes.
        keys = (Counter(map(value_key, profile.levels.names)) for profile in profiles if profile.is_code)
        twofold = {key for counted in keys for key, count in counted.items() if count > 1}
        for name, _ in spellings.most_common():
            sex = meaning(name, SEXES) if sexes else None
            key = name if value_key(name) in twofold else value_key(name)
            merged.setdefault(key if sex is None else SEXES[sex], []).append(name)
        counts = {}
        for names in merged.values():
            ids = [part for name in names for part in holders.get(name, [])]
            counts[names[0]] = (
                len(np.unique(np.concatenate(ids))) if ids else sum(map(spellings.__getitem__, names))
            )
        return dict(sorted(counts.items(), key=lambda level: _natural(level[0])))

    def common(self, floor: int) -> list[str]:
        return [name for name, count in self.levels.items() if count >= floor]

    def is_no_yes(self, floor: int) -> bool:
        """Whether the levels spell no and yes, a few stray values aside."""
        if not self.sources and not self.levels:
            return self.kind == "binary"
        sides = {name: meaning(name, NO_YES) for name in self.levels}
        strays = [name for name, side in sides.items() if side is None]
        rare = all(self.levels[name] < floor and not parse(name) for name in strays)
        return set(sides.values()) >= {0, 1} and rare

    @property
    def tells_the_site(self) -> bool:
        """Whether each of several tables has one value throughout."""
        sizes = (len(p.distinct) if p.numbers else len(p.levels.names) for p in self.profiles)
        return len(self.profiles) > 1 and all(size == 1 for size in sizes)


def unite(sites: Sequence[SiteTable]) -> dict[str, Pooled]:
    """Each column once, under the name that the first table gives it, or that a site's settings confirm."""
    columns: dict[str, Pooled] = {}
    for site in sites:
        confirmed = {own.source: name for name, own in site.settings.columns.items() if own.source}
        with_id = site.settings.model_copy(update={"id": None})
        names = {source: confirmed.get(source, source) for source in offered(site.table, with_id)}
        keys = {source: name_key(split_unit(name)[0]) for source, name in names.items()}
        repeats = Counter(keys.values())
        for source, name in names.items():
            key = keys[source] if repeats[keys[source]] == 1 else f"\n{name}"
            column = columns.get(key) or columns.setdefault(key, Pooled(name, Entry()))
            column.entry = column.entry.over(site.table.entry(source))
            if not column.entry.unit and (unit := site.table.unit(source)):
                column.entry = replace(column.entry, unit=unit)
            column.sources.append((site, source))
    united: dict[str, Pooled] = {}
    for column in columns.values():
        if united.setdefault(column.name, column) is not column:
            united[column.name].sources += column.sources
    return united


def join_renamed(columns: dict[str, Pooled]) -> None:
    """Join measurements that no table has both of, and whose labels and units are the same to the letter."""
    first: dict[tuple[str, str], Pooled] = {}
    for column in list(columns.values()):
        if column.entry.unit and column.entry.description and column.sources:
            kept = first.setdefault((name_key(column.entry.description), column.entry.unit), column)
            if apart(kept, column):
                kept.sources += columns.pop(column.name).sources
                kept.aliases.append(column.name)


def count_patients(patients: Words | None, rows: Flags) -> int:
    """Without `patients`, each row is one."""
    return int(rows.sum()) if patients is None else len(np.unique(patients[rows]))


def apart(one: Pooled, other: Pooled) -> bool:
    return not {id(site) for site, _ in one.sources} & {id(site) for site, _ in other.sources}


def _names(profiles: Sequence[Profile]) -> set[str]:
    return {name for profile in profiles for name in profile.levels.names}


def _spell_no_yes(names: Collection[str]) -> bool:
    """Whether these levels also serve a table that writes 0/1. F alone may be female."""
    return any(meaning(name, NO_YES) is not None and not parse(name) for name in names) and all(
        meaning(name, SEXES) is None for name in names if value_key(name) != "f" or len(names) == 1
    )


def _stated_kind(entry: Entry) -> ColumnKind:
    if entry.type in NO_MEASUREMENT:
        return cast(ColumnKind, entry.type)
    if entry.type == "number" or (not entry.type and not entry.labels and (entry.unit or entry.range)):
        return "number"
    return "binary" if entry.type == "binary" else "category" if entry.labels else "text"


def _natural(name: str) -> tuple[float, str]:
    number = re.match(r"[<>=≤≥ ]*(-?\d+(\.\d+)?)", name)
    return float(number[1]) if number else np.inf, name.casefold()
