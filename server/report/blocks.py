"""What a report is made of. Sections fill these, and know nothing of HTML or files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from wardround.common.io.formatting import number, with_interval
from wardround.server.report.drawing.row_plots import Mark
from wardround.server.report.drawing.svg import Axis, Drawing

IntervalJson = Mapping[str, float | None]
Cell = str | int | float | IntervalJson | Mark
Header = Sequence[str | Axis]


class Precise(float):
    """Written with five digits, so that a reader can compute with it."""


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Precise):
        return f"{cell:.5g}".replace("-", "−")
    if isinstance(cell, Mark):
        return ""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int):
        return f"{cell:,}"
    text = number(round(cell, 12)) if isinstance(cell, float) else with_interval(cell)  # Not 1e-16 for 0.
    return text.replace("-", "−")


@dataclass
class ReportTable:
    """With an axis among its columns, and marks in that column, it is a forest plot or a bar chart."""

    kind: ClassVar = "table"
    key: str  # Its anchor in the page, and its name as a file.
    title: str
    columns: Header
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    totals: Sequence[Sequence[Cell]] = ()
    words: Sequence[int] = (0,)  # The columns that hold words, not numbers.
    grouped: bool = False  # Whether a first cell that repeats the one above is left blank.
    most: int = 500  # Rows in the page. The export has all.

    @property
    def axis(self) -> Axis | None:
        return next((column for column in self.columns if isinstance(column, Axis)), None)

    @property
    def narrow(self) -> bool:
        """A few short columns are easier to read across when they stay close."""
        intervals = sum(isinstance(cell, Mapping) for row in self.rows[:1] for cell in row)
        return len(self.columns) <= 5 and intervals < 3 and not self.axis and max(self.words) <= 1

    @property
    def headings(self) -> list[str]:
        return [column.title if isinstance(column, Axis) else column for column in self.columns]


class Panel(NamedTuple):
    key: str
    title: str
    drawing: Drawing


@dataclass
class Figure:
    kind: ClassVar = "figure"
    key: str
    title: str
    panels: Sequence[Panel]
    note: str = ""
    # Three panels in a row, four in a row, or each at full size.
    layout: Literal["plots", "small", "whole"] = "plots"


@dataclass
class Text:
    kind: ClassVar = "text"
    paragraphs: Sequence[str]
    title: str = ""
    code: bool = False


Block = ReportTable | Figure | Text


@dataclass
class Section:
    key: str
    title: str
    blocks: list[Block] = field(default_factory=list)


def forest_axis(title: str, intervals: Sequence[IntervalJson], reference: float | None = None) -> Axis:
    ends = [interval.get(end) for interval in intervals for end in ("value", "low", "high")]
    return Axis.around(title, [*ends, reference], 4, reference)


def mark(interval: IntervalJson | None, shape: Literal["point", "diamond", "range"] = "point") -> Mark:
    return Mark(interval["value"], interval["low"], interval["high"], shape) if interval else Mark()
