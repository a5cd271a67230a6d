"""Each of a recipe's columns on the cohort's rows, before any rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wardround.client.cohort.taking import BY_ORDER, Series, Visits, side_by_side, take
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import Target


@dataclass
class Derivation:
    """`read` has the columns that come from the site's tables, and `main` the rows of its main table."""

    recipe: Recipe
    read: Mapping[str, Series]
    main: Visits
    values: dict[str, Floats] = field(default_factory=dict)
    impossible: dict[str, int] = field(
        default_factory=dict
    )  # Results out of range, or as of a division by zero.
    # For each condition of each formula: the rows of whom it is true, and of whom it is false.
    conditions: dict[str, list[tuple[Flags, Flags]]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._count = int(self.main.patient.max()) + 1
        self._by_row = dict(self.read)
        self._base = self._rows_of_the_cohort()
        self.patient: Ints = np.arange(self._count) if self._base is None else self._base.patient
        if self._base not in (None, self.main):  # Patients without a visit keep a row.
            self.patient = np.append(self.patient, np.setdiff1d(self.main.patient, self.patient))
        for name in self.recipe.order:
            if name in self.read or self._chooses(name):
                self.values[name] = self._placed(name, self._series(name))
            else:
                self.values[name], seen = self._compute(name, self.values)
                self.conditions[name] = [(each == 1, each == 0) for each in seen]

    def _rows_of_the_cohort(self) -> Visits | None:
        """None for one row a patient. Otherwise the one table in which patients repeat."""
        if self.recipe.cohort.one_row:
            return None
        homes = {name: series.visits for name, series in self.read.items() if series.visits is not self.main}
        if not (repeating := [visits for visits in dict.fromkeys(homes.values()) if visits.repeat]):
            return self.main
        targets = [name for name, column in self.recipe.columns.items() if isinstance(column, Target)]
        with_outcome = [homes.get(name) for name in self.recipe.behind(targets[:1])] if targets else repeating
        base = next((visits for visits in repeating if visits in with_outcome and not visits.measured), None)
        for visits in [other for other in repeating if other is not base][:1]:
            name = next(name for name in homes if homes[name] is visits)
            self.faults.append(
                f"{visits.source} has {len(visits.patient):,} rows of `{name}` for {visits.patients:,} patients, "
                "so a join would multiply them. The study needs one_row = true under [cohort], and a `take` that "
                "says which value counts. Or export one row for each patient."
            )
        return base or self.main

    def _chooses(self, name: str) -> bool:
        column = self.recipe.columns[name]
        return bool(column.take or column.window)

    def _placed(self, name: str, series: Series) -> Floats:
        """A column on the cohort's rows."""
        values, visits = series
        if visits is self._base:
            lacking = len(self.patient) - len(values)
            return np.append(values, np.full(lacking, np.nan)) if lacking else values
        column, cohort = self.recipe.columns[name], self.recipe.cohort
        how, inside = column.take or cohort.take, None
        in_order = cohort.time and how in BY_ORDER and visits.repeat
        if visits.time is None and (column.window or in_order) and not np.isnan(values).all():
            self._lacks_time(visits, name)
        elif column.window and visits.time is not None:
            since = visits.time - self.values[column.window.after][visits.patient]
            inside = (since >= column.window.seconds[0]) & (since <= column.window.seconds[1])
        return take(series, how, self._count, inside)[self.patient]

    def _lacks_time(self, visits: Visits, name: str) -> None:
        time = self.recipe.cohort.time
        cure = f"Name its column of dates as `time` under [tables.{visits.table}]"
        if not visits.table:
            cure = f"Add `{time}`, or give your name for it as `source` under [columns.{time}]"
        if not any(cure in fault for fault in self.faults):
            self.faults.append(
                f"{visits.source} does not say when each value of `{name}` was recorded. {cure} in the site's TOML."
            )

    def _series(self, name: str) -> Series:
        """A column on the rows of its own table. In its formula, a column with a `take` is the patient's one value."""
        if name in self._by_row:
            return self._by_row[name]
        columns = self.recipe.formulas[name].columns
        parts = {other: self._series(other) for other in columns if not self._chooses(other)}
        time = str(self.recipe.cohort.time)
        homes = [part.visits for other, part in parts.items() if other != time or len(parts) == 1]
        visits, places = self._common_rows(name, list(dict.fromkeys(homes)))
        arrays = {other: self.values[other][visits.patient] for other in columns if other not in parts}
        for other, part in parts.items():
            if part.visits in places:
                arrays[other] = np.full(len(visits.patient), np.nan)
                arrays[other][places[part.visits]] = part.values
            elif other == time and visits.time is not None:
                arrays[other] = visits.time
            else:
                arrays[other] = take(part, "first", self._count)[visits.patient]
        values, seen = self._compute(name, arrays)
        if self._chooses(name):
            self.conditions[name] = [
                (self._anywhere(x == 1, visits), self._anywhere(x == 0, visits)) for x in seen
            ]
        self._by_row[name] = Series(values, visits)
        return self._by_row[name]

    def _common_rows(self, name: str, homes: list[Visits]) -> tuple[Visits, dict[Visits, Ints | slice]]:
        """The rows on which a formula is computed, and where its tables' rows stand among them."""
        leading = [own for own in homes if own is not self.main and (own.repeat or own.time is not None)]
        if len(leading) > 1 and (undated := [own for own in leading if own.time is None]):
            self._lacks_time(undated[0], name)
        elif len(leading) > 1:
            visits, places = side_by_side(leading)
            return visits, dict(zip(leading, places, strict=True))
        visits = leading[0] if leading else self.main
        return visits, {visits: slice(None)}

    def _anywhere(self, rows: Flags, visits: Visits) -> Flags:
        return np.bincount(visits.patient[rows], minlength=self._count) > 0

    def _compute(self, name: str, arrays: Mapping[str, Floats]) -> tuple[Floats, list[Floats]]:
        formula, column = self.recipe.formulas[name], self.recipe.columns[name]
        seen: list[Floats] = []
        values = formula.compute(arrays, seen)
        expected = ~np.isnan(values)
        if not formula.may_be_missing:
            expected |= np.all([~np.isnan(arrays[other]) for other in formula.columns], axis=0)
        if formula.kind == "number" and formula.levels:
            hits = [values == float(level) for level in formula.levels]
            values = np.select(hits, np.arange(len(hits), dtype=float), np.nan)
        if column.range:
            values = np.where((values < column.range[0]) | (values > column.range[1]), np.nan, values)
        self.impossible[name] = int(np.count_nonzero(expected & np.isnan(values)))
        return values, seen
