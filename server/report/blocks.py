"""What a report is made of. Sections fill these, and know nothing of HTML or files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from wardround.common.io.formatting import number, with_interval
from wardround.server.report.drawing.row_plots import Mark
from wardround.server.report.drawing.svg import Axis, Drawing
from wardround.server.results.file import Json

IntervalJson = Mapping[str, float | None]
Cell = str | int | float | IntervalJson | Mark
Header = Sequence[str | Axis]


def cell_text(cell: Cell) -> str:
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
    minor: Sequence[int] = ()  # The columns that a phone leaves out.
    grouped: bool = False  # Whether a first cell that repeats the one above is left blank.
    most: int = 500  # Rows in the page. The export has all.

    @property
    def axis(self) -> Axis | None:
        return next((column for column in self.columns if isinstance(column, Axis)), None)

    @property
    def narrow(self) -> bool:
        """A few short columns are easier to read across when they stay close."""
        return len(self.columns) <= 5 and not self.axis and max(self.words) <= 1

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
    layout: Literal["plots", "small", "whole"] = (
        "plots"  # Three or four panels abreast, or each at full size.
    )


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never 0% or 100% for what is only close to it."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def under(floor: int, results: Json) -> str:
    """The floor counts patients. Where they have several rows, a hidden number of rows can be larger."""
    return f"<{floor}" + " patients" * (unit_of_count(results) == "row")


def floored(count: int | None, site: Json, results: Json) -> Cell:
    """A site's count of rows or cells."""
    return under(site["floor"], results) if count is None else count


def about(count: int, approximate: bool) -> Cell:
    """A count that carries noise, or that shields a hidden one."""
    return f"≈{count:,}" if approximate else count


def site_count(site: Json, name: str, results: Json) -> Cell:
    """Its `rows`, `patients` or `events`."""
    if site[name] is not None:
        return about(site[name], name in site["approximate"])
    if name == "rows":
        return under(site["floor"], results)
    return "hidden" if name == "events" else f"<{site['floor']}"


def split_is_approximate(results: Json) -> bool:
    """Whether the numbers of those who trained and those held out are known only roughly. Their total is exact."""
    held = [site for site in results["sites"] if site["role"] == "held out"]
    return any(site["rows"] is None or "rows" in site["approximate"] for site in held)


def tested_size(results: Json, adjective: str = "") -> str:
    """Such as "450 test patients"."""
    noun = f"{adjective} {unit_of_count(results)}".strip()
    return "≈" * split_is_approximate(results) + counted(results["tested"]["rows"], noun)


def tested_events(results: Json) -> str:
    """Empty if they are hidden, or the outcome has none."""
    tested = results["tested"]
    if tested["events"] is None:
        return ""
    rough = "≈" if tested["approximate"] else ""
    if unit_of_count(results) == "row":
        return f"{rough}{counted(tested['events'], 'row')} with the event"
    return rough + counted(tested["events"], "event")


def forest_axis(title: str, intervals: Sequence[IntervalJson], reference: float | None = None) -> Axis:
    ends = [interval.get(end) for interval in intervals for end in ("value", "low", "high")]
    return Axis.around(title, [*ends, reference], 4, reference)


def mark(interval: IntervalJson | None, shape: Literal["point", "diamond", "range"] = "point") -> Mark:
    return Mark(interval["value"], interval["low"], interval["high"], shape) if interval else Mark()


def described(name: str, column: Json) -> str:
    """A variable or outcome as a reader knows it."""
    return f"{name} ({column['unit']})" if column["unit"] else name


def unit_of_count(results: Json) -> str:
    """Rows are patients unless some patients have several."""
    return "patient" if all(part["rows"] == part["patients"] for part in results["flow"].values()) else "row"


def events_heading(results: Json) -> str:
    return "Events" if unit_of_count(results) == "patient" else "Rows with the event"


def count_heading(results: Json) -> str:
    return f"{unit_of_count(results).capitalize()}s"
