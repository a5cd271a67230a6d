"""How a table becomes a cohort: the formulas in the order of their needs, the rules, and one row a patient."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from wardround.common.formulas import kinds
from wardround.common.formulas.kinds import apply, joined, nearest
from wardround.common.formulas.parsing import Parser
from wardround.common.formulas.terms import Term
from wardround.common.study.variables import Cohort, Column, Target, Variable
from wardround.common.survival.times import Span

MAX_FORMULAS = 200
_TAKEN = {
    "first": "the first known value",
    "last": "the last known value",
    "min": "the lowest value",
    "max": "the highest value",
    "mean": "the mean",
    "first_row": "the value in the first row",
    "last_row": "the value in the last row",
}


@dataclass(frozen=True)
class Recipe:
    """Training and `predict` each have one, and follow it the same way."""

    columns: Mapping[str, Variable | Target]  # What is sought in the table, or computed,
    seen: Sequence[str] = ()  # and of that, what the model sees, in order. By default, all of it.
    matching: str = "exact"  # Which suggested matches apply.
    id: str | None = None  # The patient column, which is read and never seen.
    cohort: Cohort = Cohort()  # noqa: RUF009  It is frozen.
    split: tuple[str, float | str] | None = (
        None  # Of a temporal validation: a column, and its first test value.
    )
    timed: Sequence[Span] = ()  # The survival targets, among the `seen` columns.

    def check(self) -> None:
        """Raise ValueError for the first mistake."""
        if sum(bool(column.formula) for column in self.columns.values()) > MAX_FORMULAS:
            raise ValueError(f"a study may have {MAX_FORMULAS} formulas. Remove some.")
        if time := self.cohort.time:
            clock = self._named(time, "cohort.time")
            if (clock.formula and clock.take) or clock.window or (clock.labels and not clock.has_order):
                raise ValueError("`cohort.time` must be a date or a number, with a value in each row.")
        for name, column in self.columns.items():
            if (column.take or column.window) and not self.cohort.one_row:
                raise ValueError(
                    f"`{name}` chooses among a patient's rows. Add one_row = true under [cohort]."
                )
            if column.window and not (time and self.columns[time].type == "date"):
                raise ValueError(f"`{name}` has a `window`. Name each row's date as `time` under [cohort].")
            if column.window and self._named(column.window.after, f"{name}.window.after").type != "date":
                raise ValueError(
                    f"the `window` of `{name}` must start `after` a date. Name one of [sources]."
                )
        _ = self.order, self.rules, self.later
        if time and any(self.columns[name].take for name in self.behind([time]) if name != time):
            raise ValueError(
                "`cohort.time` needs a value in each row, so its formula can read no column with a `take`."
            )

    def _named(self, name: str, key: str) -> Column:
        if not isinstance(self.columns.get(name), Variable):
            known = [other for other, column in self.columns.items() if isinstance(column, Variable)]
            raise ValueError(f"`{key}` names `{name}`, which is not in [sources]. {nearest(name, known)}")
        return self.columns[name]

    @cached_property
    def formulas(self) -> dict[str, Term]:
        return {
            name: self._parse(f"the formula of `{name}`", column.formula, column)
            for name, column in self.columns.items()
            if column.formula
        }

    @cached_property
    def rules(self) -> list[Term]:
        """The study's own, and then the one for complete cases."""
        rules = [
            self._parse(f"rule {n} of `cohort.include`", rule)
            for n, rule in enumerate(self.cohort.include, 1)
        ]
        inputs = [name for name in self.seen if isinstance(self.columns[name], Variable)]
        known = [
            apply("known", kinds.column(name, self.columns[name]))
            for name in inputs
            if self.cohort.complete_cases
        ]
        return [*rules, joined("and", known)] if known else rules

    @cached_property
    def later(self) -> Term | None:
        """Whether a row is of the test period."""
        if self.split is None:
            return None
        name, start = self.split
        if not name:
            raise ValueError("a temporal validation needs `validation.time`. Name a date of [sources].")
        try:
            return apply(
                ">=", kinds.column(name, self._named(name, "validation.time")), kinds.constant(start)
            )
        except kinds.Misfit as misfit:
            raise ValueError(f"`validation.split` does not fit `{name}`: {misfit}") from None

    @property
    def criteria(self) -> list[str]:
        """What the flow of patients calls each rule, and then the one of a temporal validation."""
        dated = [f"{self.split[0]} is known, and no test patient also trains"] if self.split else []
        return [*self.cohort.include, *["every input is known"] * self.cohort.complete_cases, *dated]

    @property
    def criteria_in_words(self) -> list[str]:
        return [rule.words for rule in self.rules[: len(self.cohort.include)]] + self.criteria[
            len(self.cohort.include) :
        ]

    def _parse(self, place: str, text: str, declared: Column | None = None) -> Term:
        targets = [name for name, column in self.columns.items() if isinstance(column, Target)]
        why = "which is not known when the prediction is made"
        # A rule may read the outcome, and one target another.
        own = [span.columns for span in self.timed if self.seen[span.label] == targets[0]]
        outcome = len(own[0]) if own else 1
        hidden = targets[outcome:] if declared is None else targets if isinstance(declared, Variable) else []
        forbidden = ChainMap(dict.fromkeys(hidden, why), {self.id or "": "which identifies the patient"})
        try:
            return Parser(text, self.columns, forbidden).parse(declared)
        except ValueError as error:
            raise ValueError(f"in {place}, {error}") from None

    def needs(self, name: str) -> list[str]:
        """The columns that one column is made from directly."""
        window = self.columns[name].window
        dates = [window.after, str(self.cohort.time)] if window else []
        return [*(self.formulas[name].columns if name in self.formulas else []), *dates]

    @cached_property
    def order(self) -> list[str]:
        """Each column after those that it needs."""
        try:
            return list(TopologicalSorter({name: self.needs(name) for name in self.columns}).static_order())
        except CycleError as error:
            circle = " needs ".join(f"`{name}`" for name in reversed(error.args[1]))
            raise ValueError(
                f"{circle}. Give the table's own column another name, under [sources]."
            ) from None

    def behind(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that they are made from."""
        found = set(names)
        for name in reversed(self.order):
            found.update(self.needs(name) if name in found else [])
        return [name for name in self.columns if name in found]

    def lost_with(self, absent: Collection[str], given: Collection[str] = ()) -> dict[str, str]:
        """The columns that have no value without the `absent` ones, each with one of those that it needs.

        The `given` ones are in the table as they are.
        """
        lost = {name: name for name in absent}
        for name in self.order:
            if name in self.formulas and name not in given:
                formula = self.formulas[name]
                blank = lost.keys() >= set(formula.columns)
                if causes := sorted(lost.keys() & (formula.columns if blank else formula.essential)):
                    lost.setdefault(name, lost[causes[0]])
        return lost

    def only(self, names: Iterable[str]) -> "Recipe":
        """Without the rules, and without any column that these do not need."""
        kept = self.behind([*names, self.cohort.time] if self.cohort.one_row and self.cohort.time else names)
        cohort = self.cohort.model_copy(update={"include": [], "complete_cases": False})
        return replace(self, columns={name: self.columns[name] for name in kept}, cohort=cohort)

    @property
    def is_plain(self) -> bool:
        """Whether the table's rows and columns are used as they are."""
        return not (self.formulas or self.criteria or self.cohort.one_row)

    @property
    def selects(self) -> bool:
        """Whether a rule or a condition picks patients, and so could be aimed at one."""
        return bool(self.criteria or self.conditions)

    @cached_property
    def conditions(self) -> list[str]:
        """For each condition in the formulas, the column that has it."""
        return [name for name, formula in self.formulas.items() for _ in range(formula.conditions)]

    def in_words(self, name: str) -> str:
        """How a column is made, or "" if it is simply read."""
        column = self.columns[name]
        formula = self.formulas[name].words if name in self.formulas else ""
        if not (column.take or column.window):
            return formula
        words = _TAKEN[column.take or self.cohort.take] + f" of ({formula})" * bool(formula)
        return f"{words}, {column.window.words}" if column.window else words

    def cohort_in_words(self) -> list[str]:
        """The whole recipe in sentences, for a steward and for a paper's methods."""
        lines = []
        if self.cohort.one_row:
            order = f"in the order of {self.cohort.time}" if self.cohort.time else "in the table's order"
            lines.append(f"Each patient has one row, by default with {_TAKEN[self.cohort.take]}, {order}.")
        for name, column in self.columns.items():
            if words := self.in_words(name):
                holds = name in self.formulas and self.formulas[name].kind == "condition" and not column.take
                lines.append(f"{name} is {'whether ' * holds}{words}.")
        lines += [f"Rule {n}: include only if {words}." for n, words in enumerate(self.criteria_in_words, 1)]
        return lines + ["A patient for whom a rule is unknown is excluded."] * bool(self.rules)
