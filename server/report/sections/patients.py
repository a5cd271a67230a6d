"""Who took part: the flow of patients, the sites, and the patients' characteristics."""

import math
from collections.abc import Iterator, Sequence

from wardround.common.io.formatting import counted, percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, Figure, Panel, ReportTable
from wardround.server.report.drawing.svg import GUIDE, INK, Drawing, element, label
from wardround.server.results import wording
from wardround.server.results.file import Json

BOX_WIDTH, BOX_HEIGHT, GAP = 212, 70, 22  # Of the flow chart, in pixels.


def patients(results: Json) -> Iterator[Block]:
    yield _flow(results)
    yield _sites(results)
    if "classes" in results["curves"]:
        yield _classes(results)
    yield _characteristics(results)


def _flow(results: Json) -> Figure:
    flow = results["flow"]
    unit = wording.unit_of_count(results)

    def size(part: Json, rough: str = "") -> str:
        rows = f", {rough}{counted(part['rows'], 'row')}" if unit == "row" else ""
        return rough + counted(part["patients"], "patient") + rows

    excluded = flow["excluded"]
    unknown = counted(excluded["without_outcome"], "row")
    if excluded["sites_with_few"]:
        unknown = f"Over {unknown}" if excluded["without_outcome"] else "A few rows"
    rough = "≈" * wording.split_is_approximate(results)
    lines = ["Nobody"]
    if tested := results["tested"]:
        sites = counted(tested["sites"], "site")
        rows = wording.tested_size(results)
        events = wording.tested_events(results)
        lines = [sites, f"{rows}, {events}" if events else rows]
        if events and unit == "row":  # Too long for one line.
            lines = [f"{sites}, {rows}", events]
    too_small = counted(excluded["sites"], "site")
    boxes = [
        ("Answered the study", counted(len(results["sites"]), "site")),
        ("Excluded", f"{too_small} too small to join", f"{unknown} without an outcome"),
        ("Analysed", counted(flow["analysed"]["sites"], "site"), size(flow["analysed"])),
        ("Trained the saved model", counted(flow["trained"]["sites"], "site"), size(flow["trained"], rough)),
        (f"Tested ({results['validation']['scheme']})" if tested else "Tested", *lines),
    ]
    note = wording.APPROXIMATE if any("≈" in line for box in boxes for line in box) else ""
    return Figure(
        "flow", "Flow of sites and patients", [Panel("flow", "", _flow_chart(boxes))], note, "whole"
    )


def _flow_chart(boxes: Sequence[Sequence[str]]) -> Drawing:
    """Five boxes, each a title and its lines."""
    step, row = BOX_WIDTH + GAP, BOX_HEIGHT + GAP
    places = [(1 + step * i, 1 + row * j) for i, j in ((0, 0), (1, 0), (0, 1), (0, 2), (1, 2))]
    middle, centre = 1 + BOX_HEIGHT / 2, 1 + BOX_WIDTH / 2
    right, down = "m-5 -4l5 4l-5 4", "m-4 -5l4 5l4 -5"
    arrows = (
        f"M{1 + BOX_WIDTH} {middle}h{GAP - 2}{right}"
        f"M{centre} {1 + BOX_HEIGHT}v{GAP - 2}{down}M{centre} {1 + row + BOX_HEIGHT}v{GAP - 2}{down}"
        f"M{1 + BOX_WIDTH} {middle + row}H{centre + step}V{2 * row - 1}{down}"
    )
    shapes = [element("path", d=arrows, stroke=GUIDE, fill="none")]
    for (x, y), (title, *lines) in zip(places, boxes, strict=True):
        fill = "#fff" if title == "Excluded" else "#eef5fa"
        shapes.append(
            element("rect", x=x, y=y, width=BOX_WIDTH, height=BOX_HEIGHT, rx=6, fill=fill, stroke="#c5d0db")
        )
        shapes.append(label(title, x + 12, y + 18, fill=INK, font_weight="600"))
        shapes += [label(line, x + 12, y + 37 + 17 * i, fill=INK) for i, line in enumerate(lines)]
    return Drawing(step + BOX_WIDTH + 2, 2 * row + BOX_HEIGHT + 2, shapes)


def _sites(results: Json) -> ReportTable:
    sites = results["sites"]
    columns: dict[str, list[Cell]] = {
        "Site": [site["name"] for site in sites],
        "Role": [site["role"] for site in sites],
        "Rows without an outcome": [
            wording.floored(site["without_outcome"], site, results) for site in sites
        ],
        "Rows": [wording.site_count(site, "rows", results) for site in sites],
        "Patients": [wording.site_count(site, "patients", results) for site in sites],
    }
    if wording.unit_of_count(results) == "patient":
        del columns["Rows"]
    note = (
        "Sites are in the order of training. < marks a count below the site's floor (its minimum cell size)."
    )
    if report_parts(results["task"]).has_events:
        columns[wording.events_heading(results)] = [
            wording.site_count(site, "events", results) for site in sites
        ]
        note += " Events are hidden if fewer patients than the floor have the event, or do not have it."
    if any(site["patients"] is None and site["role"] != "left out" for site in sites):
        note += " The patients of a site below its floor still count in every total."
    if any(site["approximate"] for site in sites):
        note += f" {wording.APPROXIMATE}"
    elif not results["privacy"]["noise"]:
        note += " One more site's count is hidden if a small count could be found by subtraction."
    rows = list(zip(*columns.values(), strict=True))
    return ReportTable("sites", "Patients and exclusions by site", list(columns), rows, note, words=(0, 1))


def _classes(results: Json) -> ReportTable:
    tested = results["tested"]
    aucs = {each["class"]: each["auc"] for each in results["curves"]["classes"]}
    rows: list[list[Cell]] = []
    for name, count in tested["classes"].items():
        size = "hidden" if count is None else wording.about(count, tested["approximate"])
        share = "" if count is None else percent(count / tested["rows"])
        rows.append([name, size, share, aucs.get(name, "–")])
    note = "A class with fewer patients than the floor is hidden."
    note += " Counts with ≈ include noise." * tested["approximate"]
    header = ["Class", wording.count_heading(results), "Share", "AUC against the rest"]
    return ReportTable("classes", "Outcome classes in the test data", header, rows, note)


def _characteristics(results: Json) -> ReportTable:
    rows: list[list[Cell]] = []
    noise = results["privacy"]["noise"]
    total = results["flow"]["analysed"]["rows"]
    few = wording.under(results["privacy"]["pooled_floor"], results)
    for variable in results["variables"]:
        name = variable["name"]
        declared = results["study"]["variables"][name]
        if declared["description"].lower() not in ("", name.lower().replace("_", " ")):
            name += f": {declared['description']}"
        name = wording.described(name, declared)
        name += "" if variable["used"] else " (not used)"
        known, missing = variable["rows"], variable["missing"]
        rough = variable["approximate"]
        unknown = few
        if missing is not None:
            unknown = _share(missing, total if known is None else missing + known, "missing" in rough)
        if not known:
            rows.append([name, "", few if known is None else "no values", unknown])
        elif "levels" in variable:
            for i, (level, count) in enumerate(variable["levels"].items()):
                value = few if count is None else _share(count, known, level in rough)
                value = value if noise or count else "none, or merged"
                rows.append([name, level, value, "" if i else unknown])
        else:
            quartiles = _quartiles(variable["quartiles"]) if variable["quartiles"] else "too few values"
            rows.append([name, "median (quartiles)", quartiles, unknown])
    unit = wording.unit_of_count(results)
    note = f"For the {counted(total, unit)} analysed."
    note += f" Each level shows its number of {unit}s, and their share of the known values."
    if unit == "patient" and not results["study"]["id"]:
        note += " Each row counts as one patient."
    if noise:
        protected = any(
            set(variable["approximate"]) & {"missing", *variable.get("levels", ())}
            for variable in results["variables"]
        )
        note += " Quartiles include noise, and may be off by a few ranks."
        note += f" {wording.APPROXIMATE} The other counts are exact." if protected else " Counts are exact."
    else:
        note += " Each site merged its rare values before counting, so counts and quartiles are approximate."
    header = ["Variable", "Level", "Value", "Missing"]
    title = "Patient characteristics"
    return ReportTable("characteristics", title, header, rows, note, words=(0, 1), grouped=True)


def _share(count: int, total: int, approximate: bool) -> str:
    return f"{'≈' * approximate}{count:,} ({percent(count / total)})" if count else "0"


def _quartiles(values: list[float]) -> str:
    low, median, high = map(_three_digits, values)
    return f"{median} ({low} to {high})"


def _three_digits(value: float) -> str:
    """Without trailing zeros. Each value has its own, or a skewed column's median would read as 0."""
    decimals = max(2 - math.floor(math.log10(abs(value) or 1)), 0)
    return f"{round(value, decimals) + 0.0:,.12g}".replace("-", "−")
