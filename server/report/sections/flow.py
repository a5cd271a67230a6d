"""The flow of patients: from all that the sites hold, through each exclusion, to training and testing."""

import textwrap
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from wardround.common.io.formatting import counted
from wardround.server.report.blocks import Block, Cell, Figure, Panel, ReportTable
from wardround.server.report.drawing.svg import GUIDE, INK, Drawing, element, label
from wardround.server.results import wording
from wardround.server.results.file import Json

WIDTH, SIDE_WIDTH, GAP, LINE, PADDING = 212, 300, 22, 17, 12  # In pixels.
LETTERS, MOST_LINES = 40, 3  # Of a rule in its box.
NOISY = "Counts of exclusions include noise of about one patient, and < marks one below the floor, or none."
_RIGHT, _DOWN = "m-5 -4l5 4l-5 4", "m-4 -5l4 5l4 -5"

Box = Sequence[str]  # Its title and its lines.


def flow(results: Json) -> Iterator[Block]:
    parts, criteria = results["flow"], results["flow"]["criteria"]
    assessed = parts["assessed"]
    count = "≈" * assessed["approximate"] + counted(assessed["count"], assessed["unit"])
    start = (
        "Assessed for eligibility" if criteria else "In the sites' tables",
        counted(len(results["sites"]), "site"),
        count,
    )
    exclusions = [_rule(number, each, results) for number, each in enumerate(criteria, 1)] + _others(results)
    analysed = "Analysed", counted(parts["analysed"]["sites"], "site"), _size(parts["analysed"], results)
    rough = "≈" * wording.split_is_approximate(results)
    trained = (
        "Trained the saved model",
        counted(parts["trained"]["sites"], "site"),
        _size(parts["trained"], results, rough),
    )
    tested = _tested(results)
    ends = [trained, tested] if results["model"]["sites"] else [tested]
    note = wording.APPROXIMATE if any("≈" in line for line in (count, *ends[0], *tested)) else ""
    drawing = _chart(start, exclusions, analysed, ends)
    yield Figure(
        "flow",
        "Flow of sites and patients",
        [Panel("flow", "", drawing)],
        NOISY if criteria else note,
        "whole",
    )
    if criteria:
        yield _criteria(results)


def _size(part: Json, results: Json, rough: str = "") -> str:
    rows = f", {rough}{counted(part['rows'], 'row')}" if wording.unit_of_count(results) == "row" else ""
    return rough + counted(part["patients"], "patient") + rows


def _noisy(count: int | None, results: Json) -> str:
    return f"<{results['privacy']['pooled_floor']}" if count is None else f"≈{count:,}"


def _rule(number: int, rule: Json, results: Json) -> Box:
    unknown = f", {_noisy(rule['unknown'], results)} of them unknown" if rule["unknown"] else ""
    text = textwrap.wrap(f"Not met: {rule['rule']}", LETTERS, max_lines=MOST_LINES, placeholder=" …")
    return f"Excluded by rule {number}", *text, f"{_noisy(rule['excluded'], results)} patients{unknown}"


def _others(results: Json) -> list[Box]:
    excluded = results["flow"]["excluded"]
    lines = [f"{counted(excluded['sites'], 'site')} too small to join"] if excluded["sites"] else []
    unknown = counted(excluded["without_outcome"], "row")
    if excluded["sites_with_few"]:
        unknown = f"At least {unknown}" if excluded["without_outcome"] else "Few or no rows"
    return [("Excluded", *lines, f"{unknown} without an outcome")]


def _tested(results: Json) -> Box:
    if not (tested := results["tested"]):
        return "Tested", "Nobody"
    title, sites = f"Tested ({results['validation']['scheme']})", counted(tested["sites"], "site")
    rows, events = wording.tested_size(results), wording.tested_events(results)
    if events and wording.unit_of_count(results) == "row":  # Too long for one line.
        return title, f"{sites}, {rows}", events
    return title, sites, f"{rows}, {events}" if events else rows


def _chart(start: Box, exclusions: list[Box], analysed: Box, ends: list[Box]) -> Drawing:
    """Those who stay go down the left side, and each exclusion branches to the right."""
    centre, side = 1 + WIDTH / 2, 1 + WIDTH + GAP
    shapes = _box(start, 1, 1, WIDTH)
    y = top = 1 + _height(start)
    arrows = ""
    for box in exclusions:
        shapes += _box(box, side, y + GAP / 2, SIDE_WIDTH, "#fff")
        arrows += f"M{centre} {y + (GAP + _height(box)) / 2}H{side - 2}{_RIGHT}"
        y += _height(box) + GAP // 2
    y += GAP // 2
    last = y + _height(analysed) + GAP
    arrows += f"M{centre} {top}V{y - 2}{_DOWN}M{centre} {last - GAP}V{last - 2}{_DOWN}"
    shapes += _box(analysed, 1, y, WIDTH) + _box(ends[0], 1, last, WIDTH)
    for box in ends[1:]:
        arrows += f"M{1 + WIDTH} {y + _height(analysed) / 2}H{side + WIDTH / 2}V{last - 2}{_DOWN}"
        shapes += _box(box, side, last, WIDTH)
    path = element("path", d=arrows, stroke=GUIDE, fill="none")
    return Drawing(side + SIDE_WIDTH + 1, last + _height(ends[0]) + 1, [path, *shapes])


def _height(box: Box) -> int:
    return LINE * len(box) + 19


def _box(box: Box, x: float, y: float, width: int, fill: str = "#eef5fa") -> list[Markup]:
    title, *lines = box
    return [
        element("rect", x=x, y=y, width=width, height=_height(box), rx=6, fill=fill, stroke="#c5d0db"),
        label(title, x + PADDING, y + 18, fill=INK, font_weight="600"),
        *(
            label(line, x + PADDING, y + 37 + LINE * i, room=width - PADDING, fill=INK)
            for i, line in enumerate(lines)
        ),
    ]


def _criteria(results: Json) -> ReportTable:
    keys = {"excluded": "Patients excluded", "unknown": "Of those, with the rule unknown"}
    if any(each["partly"] for each in results["flow"]["criteria"]):
        keys["partly"] = "Patients who lost only some rows"
    rows: list[list[Cell]] = [
        [f"{number}. {each['rule']}", *(_noisy(each[key], results) for key in keys)]
        for number, each in enumerate(results["flow"]["criteria"], 1)
    ]
    note = f"The rules were applied in this order, so each counts only those who were still in. {NOISY}"
    return ReportTable("criteria", "Eligibility", ["Included if", *keys.values()], rows, note)
