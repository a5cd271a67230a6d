"""The two moves, relay and sum, and plans made of them.

A plan is a generator. It yields the moves of one round and is sent their results, in the same order::

    def mean_outcome(view, sites):
        [(totals,)] = yield [Sum(AddOutcomes(), view, sites)]
        count, total = totals[0, 0]
        return total / count
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from wardround.common.protocol.records import Floats, Record
from wardround.common.protocol.rows import View

T = TypeVar("T")

# Adds a site's noise to figures that leave in the open, given how far one patient can move each.
Blur = Callable[[Floats, Floats | float], Floats]


class SumTable(NamedTuple):
    """One table of a sum, as its step declares it to the gate.

    The first axis holds variants of one question, such as several trees or candidate weights. They share a part
    of their noise, which therefore survives their average. So do tables with one `label`, in whichever request.
    """

    shape: tuple[int, int, int]
    bound: Floats | float  # The most that one patient adds to a cell. It sets the size of the noise.
    label: str = ""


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
    exact: ClassVar[bool] = False  # Whether a cell may go without noise, which takes the whole federation.
    modular: ClassVar[bool] = False  # Whether it adds up 64-bit words that the gate makes, and no amounts.

    def cells(self, view: Any) -> list[SumTable]:
        """The tables of the answer."""
        raise NotImplementedError

    def answer(self, rows: Any) -> list[Floats]:
        """The site's own sums, to which no patient adds more than `cells` declares."""
        raise NotImplementedError

    @cached_property
    def memo(self) -> dict[object, Any]:
        """For what does not depend on a site's rows, since simulated sites share their steps."""
        return {}


class RelayStep(Step):
    reply: ClassVar[type[Record]]

    def answer(self, rows: Any, blur: Blur) -> Release:
        raise NotImplementedError

    @classmethod
    def answer_all(cls, work: Sequence[tuple[Any, Any, Blur]]) -> list[Release]:
        """Answer a message's steps, each exactly as `answer` would. Override it to batch them."""
        return [step.answer(rows, blur) for step, rows, blur in work]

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
