"""Forest plots and bar charts, as one strip of drawing in each row of a table.

A strip is laid out in percent, so on a phone it narrows while its table's text keeps its size.
"""

from typing import Literal, NamedTuple

from markupsafe import Markup

from wardround.server.report.drawing.svg import BLUE, GRID, GUIDE, INK, ORANGE, Axis, element, label

HEIGHT = 26
MARGIN = 0.07  # The share of a strip that is kept free at each end, for the labels of the outer ticks.


class Mark(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    shape: Literal["point", "diamond", "range", "bar"] = "point"


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _place(axis: Axis, value: float) -> float:
    return MARGIN + (1 - 2 * MARGIN) * min(max(axis.share(value), 0), 1)


def ruler(axis: Axis) -> list[Markup]:
    return [label(text, _percent(_place(axis, value)), HEIGHT / 2, "middle") for value, text in axis.ticks]


def strip(axis: Axis, mark: Mark) -> list[Markup]:
    def upright(value: float, **style: str) -> Markup:
        at = _percent(_place(axis, value))
        return element("line", x1=at, x2=at, y2="100%", **style)

    shapes = [upright(value, stroke=GRID) for value, _ in axis.ticks]
    if axis.reference is not None and axis.low <= axis.reference <= axis.high:
        shapes.append(upright(axis.reference, stroke=GUIDE))
    if mark.value is None:
        return shapes
    at = _place(axis, mark.value)
    low, high = (at if end is None else _place(axis, end) for end in (mark.low, mark.high))
    if mark.shape == "diamond":
        tip = 10 * (at - low) / (high - low or 1)
        diamond = element("polygon", points=f"0,5 {tip:.1f},0 10,5 {tip:.1f},10", fill=INK)
        box = {"x": _percent(low), "y": "50%", "width": _percent(max(high - low, 0.01)), "height": "12"}
        stretched = element("svg", diamond, viewBox="0 0 10 10", preserveAspectRatio="none", **box)
        return [*shapes, element("g", stretched, transform="translate(0 -6)")]
    if mark.shape == "bar":
        low = _place(axis, 0)
    colour, thickness = {"point": (BLUE, 2), "range": (ORANGE, 5), "bar": (BLUE, 12)}[mark.shape]
    ends = {"x1": _percent(low), "x2": _percent(high), "y1": "50%", "y2": "50%"}
    shapes.append(element("line", stroke=colour, stroke_width=thickness, **ends))
    if mark.shape == "point":
        shapes.append(element("circle", cx=_percent(at), cy="50%", r=4, fill=BLUE))
    return shapes
