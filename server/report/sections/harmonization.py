"""The site-by-variable map: how each column was matched, and how much of it is missing."""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from typing import TypeVar

from markupsafe import Markup

from wardround.common.io.formatting import percent
from wardround.server.report.blocks import Block, Cell, Figure, Panel, ReportTable
from wardround.server.report.drawing.svg import INK, MUTED, ORANGE, Drawing, element, label, text_width
from wardround.server.results.file import Json
from wardround.server.results.wording import floored, unit_of_count

MOST_SITES, MOST_VARIABLES, MOST_TILES = 100, 100, 2500  # These keep the page small enough to mail.
DOWN, ACROSS = 34, 25  # Sites and variables in one panel, which fits a printed page.
ROW, WIDTH, NAME_ROOM, WIDEST_TILE, LEGEND_WIDTH = 21, 930, 150, 76, 620  # In pixels.
SLANT, SINE, COSINE = 50, 0.77, 0.65  # Long names are turned by this many degrees.
SHADES = [(0, "#f1f4f7", "few or none"), (0.1, "#d3e6f4", "to 10%"), (0.3, "#9cc8e6", "to 30%")]
SHADES += [(0.6, "#5aa5d4", "to 60%"), (1, "#0a65a0", "more")]
GAPS = {"absent": "–", "misfit": "×"}
MATCHES = {
    "exact": "same name",
    "alias": "the study's alias",
    "confirmed": "confirmed by the steward",
    "stringent": "automatic, unconfirmed",
    "flexible": "automatic, unconfirmed",
    "derived": "by the study's formula",
    "absent": "absent",
    "misfit": "values do not fit",
}
HEADER = ["Site", "Variable", "Site's column", "Match", "Conversion", "Unreadable", "Out of range"]
CORNERS = {"alias": MUTED, "confirmed": MUTED, "stringent": ORANGE, "flexible": ORANGE}

T = TypeVar("T")


def harmonization(results: Json) -> Iterator[Block]:
    sites = [site for site in results["sites"] if site["missing"]]
    if sites:
        yield _map(results, sites)
    notable = [
        _row(results, site, name, note)
        for site in sites
        for name, note in site["columns"].items()
        if note["status"] in ("stringent", "flexible", "misfit")
        or note["suggestion"]
        or note["conversion"]
        or (note["unreadable"], note["impossible"]) != (0, 0)
    ]
    if notable:
        title = "Columns that are unconfirmed, converted or cleaned"
        note = "The numbers count cells. Unreadable values and values out of range were treated as missing."
        yield ReportTable("conversions", title, HEADER, notable, note, words=range(5), grouped=True)


def every_column(results: Json) -> ReportTable:
    """The whole map as a table, which only the export has room for."""
    rows = [
        [*_row(results, site, name, note), "" if (share := site["missing"].get(name)) is None else share]
        for site in results["sites"]
        for name, note in site["columns"].items()
    ]
    return ReportTable("columns", "Every column", [*HEADER, "Share missing"], rows)


def _row(results: Json, site: Json, name: str, note: Json) -> list[Cell]:
    match = f"not used; may be {note['suggestion']}" if note["suggestion"] else MATCHES[note["status"]]
    counts = [floored(note[fault], site, results) for fault in ("unreadable", "impossible")]
    return [site["name"], name, note["source"] or "", match, note["conversion"], *counts]


def _map(results: Json, sites: list[Json]) -> Figure:
    note = (
        f"Numbers are the percentage of {unit_of_count(results)}s without a value. A cell is blank where fewer"
        " patients than the floor have no value. It shows 100 where fewer than the floor have a value."
    )
    if results["privacy"]["noise"]:
        note += " The other percentages include noise."
    if len(sites) < len(results["sites"]):
        note += " Sites with fewer patients than their floor are not shown."
    if len(sites) > MOST_SITES:
        note += f" Of {len(sites):,} sites, the {MOST_SITES} largest are shown."
        sites = sorted(sites, key=lambda site: -(site["rows"] or 0))[:MOST_SITES]
    variables = results["variables"]
    most = min(MOST_VARIABLES, MOST_TILES // len(sites))
    if len(variables) > most:
        note += f" Of {len(variables):,} variables, the {most} with the most missing values are shown."
        variables = sorted(variables, key=lambda variable: -(variable["missing"] or 0))[:most]
    groups = _pieces([variable["name"] for variable in variables], ACROSS)
    left = round(min(max(text_width(site["name"]) for site in sites), NAME_ROOM)) + 12
    parts = [(some, names) for names in groups for some in _pieces(sites, DOWN)]
    panels = []
    for i, (some, names) in enumerate(parts, 1):
        width, height, shapes = _draw(some, names, left, len(groups[0]))
        legend = _legend(height + 16, {site["columns"][name]["status"] for site in some for name in names})
        drawing = Drawing(max(width, LEGEND_WIDTH), height + 46, [*shapes, *legend])
        panels.append(Panel(f"map-{i}", "", drawing))
    return Figure("map", "Matching and missing values, by site and variable", panels, note, "whole")


def _pieces(items: list[T], most: int) -> list[list[T]]:
    """As few as can be, and of about one size."""
    size = ceil(len(items) / ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _draw(sites: list[Json], names: list[str], left: int, columns: int) -> Drawing:
    longest = min(max(map(text_width, names)), NAME_ROOM)
    width = min((WIDTH - left) // columns, WIDEST_TILE)
    turn = f" rotate(-{SLANT})" if longest > width - 4 else ""
    top = round(SINE * longest) + 16 if turn else 22
    overhang = round(COSINE * longest) if turn else 0
    width = min(width, (WIDTH - left - overhang) // columns)
    texts = []
    for j, name in enumerate(names):
        place = f"translate({left + width * (j + 0.5):.0f} {top - 10}){turn}"
        texts.append(label(name, 0, 0, "start" if turn else "middle", NAME_ROOM, transform=place, fill=INK))
    fills = defaultdict[str, str](str)  # One path for each shade keeps a large map small.
    for i, site in enumerate(sites):
        y = top + ROW * i
        texts.append(label(site["name"], left - 8, y + ROW / 2 - 1, "end", NAME_ROOM, fill=INK))
        for j, name in enumerate(names):
            status = site["columns"][name]["status"]
            missing = site["missing"][name]
            x = left + width * j
            middle = x + width / 2 - 1, y + ROW / 2 - 1
            if status in GAPS or missing is None:
                texts.append(label(GAPS.get(status, ""), *middle, "middle"))
                continue
            shade = next(shade for limit, shade, _ in SHADES if missing <= limit)
            fills[shade] += f"M{x} {y}h{width - 2}v{ROW - 2}h{2 - width}z"
            if missing:
                text = percent(missing).removesuffix("%")
                texts.append(label(text, *middle, "middle", fill="#fff" if shade == SHADES[-1][1] else INK))
            if status in CORNERS:
                texts.append(_corner(x + width - 2, y, status))
    shapes = [*(element("path", d=path, fill=shade) for shade, path in fills.items()), *texts]
    return Drawing(left + width * len(names) + overhang, top + ROW * len(sites), shapes)


def _corner(x: float, y: float, status: str) -> Markup:
    """An unconfirmed match differs in shape as well as in colour."""
    shape = "h-5l5 5z" if CORNERS[status] == MUTED else "h-7v7h7z"
    return element("path", d=f"M{x} {y}{shape}", fill=CORNERS[status])


def _legend(y: float, statuses: set[str]) -> Iterator[Markup]:
    yield label("Missing:", 0, y)
    for i, (_, shade, text) in enumerate(SHADES):
        yield element("rect", x=56 + 108 * i, y=y - 7, width=18, height=14, fill=shade)
        yield label(text, 79 + 108 * i, y)
    keys = {"absent": "absent", "misfit": "values do not fit"}
    keys |= dict.fromkeys(["alias", "confirmed"], "other name, declared")
    keys |= dict.fromkeys(["stringent", "flexible"], "other name, unconfirmed")
    x = 56.0
    for text, status in {text: status for status, text in keys.items() if status in statuses}.items():
        if status in GAPS:
            yield label(GAPS[status], x + 9, y + 20, "middle", fill=MUTED)
        else:
            yield element("rect", x=x, y=y + 13, width=18, height=14, fill=SHADES[0][1])
            yield _corner(x + 18, y + 13, status)
        yield label(text, x + 23, y + 20)
        x += text_width(text) + 34
