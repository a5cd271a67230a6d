"""Plots with two axes, and bars for a variable's levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from wardround.server.report.drawing import svg
from wardround.server.report.drawing.svg import GRID, GUIDE, INK, Axis, Drawing, element, label, text_width

TOP, RIGHT, BELOW = 10, 16, 42  # The margins around the axes.
LEGEND_LINE = 18
NAME_SHARE = 0.42  # The most of a bar chart's width that its levels' names may take.
BAR_SHARE, THICKEST_BAR = 0.6, 14  # A bar fills this share of its row, up to this thickness.


@dataclass
class Series:
    name: str  # For the legend, if it is to have an entry.
    x: Sequence[float]
    y: Sequence[float]
    index: int | None = 0  # Picks the colour and dashes. None draws a grey guide.
    dots: bool = False
    spans: Sequence[tuple[float, float]] = ()  # A vertical interval at each point.
    dashes: str = ""

    @property
    def colour(self) -> str:
        return GUIDE if self.index is None else svg.COLOURS[self.index % len(svg.COLOURS)]

    @property
    def stroke(self) -> dict[str, str | float]:
        dashes = self.dashes or ("4 4" if self.index is None else svg.DASHES[self.index % len(svg.DASHES)])
        width = 1 if self.index is None else 1.8
        return {"stroke": self.colour, "stroke_width": width, "stroke_dasharray": dashes, "fill": "none"}


def plot(x: Axis, y: Axis, series: Sequence[Series], width: float = 300, height: float = 240) -> Drawing:
    """`height` is that of the area inside the axes."""
    left = max(text_width(text) for _, text in y.ticks) + (28 if y.title else 10)
    span = width - left - RIGHT
    bottom = TOP + height

    def across(value: float) -> float:
        return left + span * x.share(value)

    def up(value: float) -> float:
        return bottom - height * y.share(value)

    shapes = list(_across(x, left, span, bottom))
    for value, text in y.ticks:
        shapes.append(element("path", d=f"M{left:.1f} {up(value):.1f}h{span:.1f}", stroke=GRID))
        shapes.append(label(text, left - 6, up(value), "end"))
    turn = f"translate(8 {TOP + height / 2}) rotate(-90)"
    shapes.append(label(y.title, 0, 0, "middle", height + 2 * TOP, transform=turn, fill=INK))

    lines, dots = [], []
    for each in sorted(series, key=lambda each: each.index is not None):  # Guides lie underneath.
        points = [(across(a), up(b)) for a, b in zip(each.x, each.y, strict=True)]
        path = " ".join(dict.fromkeys(f"{a:.1f},{b:.1f}" for a, b in points))
        lines.append(element("polyline", points=path, stroke_linejoin="round", **each.stroke))
        for (a, _), (low, high) in zip(points, each.spans, strict=False):
            bar = f"M{a:.1f} {up(low):.1f}V{up(high):.1f}"
            lines.append(element("path", d=bar, stroke=each.colour, stroke_width=1.5, opacity=0.4))
        dots += [element("circle", cx=a, cy=b, r=2.8, fill=each.colour) for a, b in points if each.dots]
    # An inner svg element cuts off what leaves the axes.
    box = {"x": round(left) - 1, "y": TOP - 1, "width": round(span) + 2, "height": height + 2}
    shapes += [element("svg", *lines, viewBox=" ".join(map(str, box.values())), **box), *dots]

    at, line = left, bottom + BELOW - LEGEND_LINE + 10
    for i, each in enumerate(each for each in series if each.name):
        needs = 36 + text_width(each.name)
        if not i or at + needs > width + 10:
            at, line = left, line + LEGEND_LINE
        sample = element("path", d=f"M{at:.1f} {line}h20", **each.stroke)
        shapes.append(
            sample if len(each.x) != 1 else element("circle", cx=at + 16, cy=line, r=2.8, fill=each.colour)
        )
        shapes.append(label(each.name, at + 25, line, room=width - left - 25, fill=INK))
        at += needs
    return Drawing(width, line + 10, shapes)


def bars(x: Axis, levels: Sequence[tuple[str, float]], width: float, height: float) -> Drawing:
    """Each level's value as a bar from zero."""
    left = min(max(text_width(name) for name, _ in levels), width * NAME_SHARE) + 12
    span = width - left - RIGHT
    pitch = height / len(levels)
    zero = left + span * x.share(0)
    shapes = list(_across(x, left, span, TOP + height))
    for i, (name, value) in enumerate(levels):
        middle = TOP + pitch * (i + 0.5)
        end = left + span * x.share(value)
        shapes.append(label(name, left - 6, middle, "end", left - 8, fill=INK))
        bar = f"M{zero:.1f} {middle:.1f}H{end:.1f}"
        shapes.append(
            element("path", d=bar, stroke=svg.BLUE, stroke_width=min(pitch * BAR_SHARE, THICKEST_BAR))
        )
    shapes.append(element("path", d=f"M{zero:.1f} {TOP}v{height}", stroke=GUIDE))
    return Drawing(width, TOP + height + BELOW + 2, shapes)


def _across(x: Axis, left: float, span: float, bottom: float) -> Iterator[Markup]:
    """The horizontal axis. Where labels would touch, every other one is left out, but never 0."""
    pitch = span * (x.share(x.ticks[1][0]) - x.share(x.ticks[0][0]))
    every = 1 if max(text_width(text) for _, text in x.ticks) + 4 < pitch else 2
    zero = next((i for i, (value, _) in enumerate(x.ticks) if value == 0), 0)
    for i, (value, text) in enumerate(x.ticks):
        at = left + span * x.share(value)
        yield element("path", d=f"M{at:.1f} {TOP}V{bottom}", stroke=GRID)
        if (i - zero) % every == 0:
            overhang = at + text_width(text) / 2 - (left + span + RIGHT)
            yield label(text, at - max(overhang, 0), bottom + 12, "middle")
    yield element("path", d=f"M{left:.1f} {bottom}h{span:.1f}", stroke=GUIDE)
    yield label(x.title, left + span / 2, bottom + 30, "middle", span + 2 * RIGHT, fill=INK)
