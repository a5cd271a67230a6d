"""The two moves, relay and sum, and plans made of them.

A plan is a generator. It yields the moves of one round and is sent their results, in the same order::

    def mean_outcome(view, sites):
        [(totals,)] = yield [Sum(AddOutcomes(), view, sites)]
        count, total = totals[0, 0]
        return total / count
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from wardround.common.records import Floats, Record
from wardround.common.rows import View

T = TypeVar("T")
Shape = tuple[int, int, int]


@dataclass
class Cells:
    """Sums on their way to the gate, which merges each cell under the floor into its table's largest."""

    sums: Floats  # (tables, cells, statistics)
    patients: Floats  # (tables, cells)

    @classmethod
    def single(cls, sums: Any, patients: float) -> "Cells":
        return cls(np.asarray(sums).reshape(1, 1, -1), np.array([[patients]]))


@dataclass
class Release:
    """A reply on its way to the gate, which withholds it if it rests on too few patients."""

    record: Record
    patients: float  # The fewest that stand behind any one number in it.


class Step(Record):
    """A request to a site. The first line of its docstring tells the steward what will leave."""

    sees: ClassVar[type[Record]] = View  # What says which rows it works on.

    @classmethod
    def name(cls) -> str:
        return cls.__name__

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0]


class SumStep(Step):
    # Whether the answer is floored and about one variable at a time. Only then may two folds both ask it.
    safe_unmasked: ClassVar[bool] = False

    def shapes(self, view: Any) -> list[Shape]:
        """The shape of each `Cells.sums` in the answer."""
        raise NotImplementedError

    def answer(self, rows: Any) -> list[Cells]:
        raise NotImplementedError


class RelayStep(Step):
    reply: ClassVar[type[Record]]

    def answer(self, rows: Any) -> Release:
        raise NotImplementedError

    @classmethod
    def answer_all(cls, work: Sequence[tuple[Any, Any]]) -> list[Release]:
        """Answer a message's (step, rows) pairs, each exactly as `answer` would. Override it to batch them."""
        return [step.answer(rows) for step, rows in work]

    def check(self, reply: Any, view: Any) -> None:
        """At the coordinator: raise ValueError if a well-typed reply cannot be an answer to this step."""


@dataclass(frozen=True)
class Sum:
    """Every site answers under masks. The result is a total for each of the step's shapes."""

    step: SumStep
    view: Record | Mapping[str, Record]  # One for all, or one for each site.
    sites: tuple[str, ...]

    def view_at(self, site: str) -> Record:
        return self.view if isinstance(self.view, Record) else self.view[site]


@dataclass(frozen=True)
class Relay:
    """One site answers in the open. The result is the step's reply, or None if the gate withheld it."""

    step: RelayStep
    view: Record
    site: str


Move = Sum | Relay
Plan = Generator[list[Move], list[Any], T]


def once(moves: Sequence[Move]) -> Plan[list[Any]]:
    return (yield list(moves))


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Run plans in step, so that they take as many rounds as the longest."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(plans)))
    while True:
        asked: dict[int, list[Move]] = {}
        for i, answer in answers.items():
            try:
                asked[i] = plans[i].send(answer)
            except StopIteration as finished:
                results[i] = finished.value
        if not asked:
            return [results[i] for i in range(len(plans))]
        replies = iter((yield [move for moves in asked.values() for move in moves]))
        answers = {i: [next(replies) for _ in moves] for i, moves in asked.items()}


def both(first: Plan[Any], second: Plan[T]) -> Plan[tuple[Any, T]]:
    one, two = yield from together([first, second])
    return one, two
