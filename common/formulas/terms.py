"""A parsed formula: a tree of terms, which computes on arrays and can say what it does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from wardround.common.formulas.operations import OPERATIONS, Kind
from wardround.common.protocol.records import Floats


@dataclass(frozen=True, eq=False)
class Term:
    """`operation` is one of OPERATIONS, or "column", "constant" or "recode"."""

    operation: str
    kind: Kind
    parts: tuple["Term", ...] = ()
    text: str = ""  # A column's name, or a constant as it was written.
    values: tuple[float, ...] = ()  # A constant's one value, or what each code becomes in a recode.
    levels: tuple[str, ...] = ()  # What its codes stand for.
    ordered: bool = False

    def compute(self, columns: Mapping[str, Floats], seen: list[Floats] | None = None) -> Floats:
        """Its value in each row. `seen` collects those of its `conditions`, in their order."""
        if self.operation == "column":
            return columns[self.text]
        if self.operation == "constant":
            return np.array(self.values)
        parts = [part.compute(columns, seen) for part in self.parts]
        if self.operation == "recode":
            return np.asarray(np.append(self.values, np.nan)[np.nan_to_num(parts[0], nan=-1).astype(int)])
        operation = OPERATIONS[self.operation]
        with np.errstate(all="ignore"):
            values = np.asarray(operation.compute(*parts), float)
        undefined = np.isinf(values)  # As after a division by zero.
        for part in parts if operation.strict else ():
            undefined |= np.isnan(part)
        values = np.where(undefined, np.nan, values)
        if seen is not None and self._is_condition:
            seen.append(values)
        return values

    def walk(self) -> Iterator["Term"]:
        for part in self.parts:
            yield from part.walk()
        yield self

    @property
    def columns(self) -> list[str]:
        """Those that it reads."""
        return list(dict.fromkeys(term.text for term in self.walk() if term.operation == "column"))

    @property
    def conditions(self) -> int:
        """How many of its terms divide the patients in two."""
        return sum(term._is_condition for term in self.walk())

    @property
    def _is_condition(self) -> bool:
        return self.kind == "condition" and self.operation in OPERATIONS and bool(self.columns)

    @property
    def may_be_missing(self) -> bool:
        """Whether it says `missing` anywhere."""
        return any(np.isnan(term.values).any() for term in self.walk())

    @property
    def essential(self) -> set[str]:
        """The columns without any one of which it has no value."""
        if self.operation == "column":
            return {self.text}
        needs = [part.essential for part in self.parts]
        if self.operation == "known":
            return set()
        if self.operation in ("and", "or"):
            return needs[0] & needs[1]
        if self.operation == "if":
            return needs[0] | needs[1] & needs[2]
        return set().union(*needs)

    @property
    def essential_to_hold(self) -> set[str]:
        """The columns without any one of which a condition is true of nobody."""
        if self.operation == "and":
            return self.parts[0].essential_to_hold | self.parts[1].essential_to_hold
        if self.operation == "or":
            return self.parts[0].essential_to_hold & self.parts[1].essential_to_hold
        return self.parts[0].essential if self.operation == "known" else self.essential

    @property
    def words(self) -> str:
        """As in "weight divided by (height to the power 2)"."""
        if self.operation == "recode":
            return self.parts[0].words
        if not self.parts:
            return self.text
        parts = [f"({part.words})" if self._brackets(part) else part.words for part in self.parts]
        return OPERATIONS[self.operation].words.format(
            *parts, all=", ".join(parts), rest=", ".join(parts[1:])
        )

    def _brackets(self, part: "Term") -> bool:
        """They are left out only where a reader cannot be misled."""
        if part.operation == "recode":
            return self._brackets(part.parts[0])
        if self.operation in ("and", "or"):
            return part.operation in ("and", "or", "not", "if", "in") and part.operation != self.operation
        return bool(part.parts) and not (self.operation == part.operation and self.operation in ("+", "*"))
