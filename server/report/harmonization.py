"""The site-by-variable map: how each column was matched, and how much of it is missing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from wardround.server.report.blocks import Block, Cell, Figure, Json, Panel, Table, floored
from wardround.server.report.svg import INK, MUTED, ORANGE, Drawing, element, label, text_width

MOST_ACROSS, MOST_DOWN = 30, 100
ROWS_A_PAGE, ROW, WIDTH, NAME_ROOM = 34, 21, 900, 150
SHADES = [(0, "#f1f4f7", "none"), (0.1, "#d3e6f4", "to 10%"), (0.3, "#9cc8e6", "to 30%")]
SHADES += [(0.6, "#5aa5d4", "to 60%"), (1, "#0a65a0", "more")]
GAPS = {"absent": "–", "misfit": "×"}
MATCHES = {
    "exact": "same name",
    "alias": "the study's alias",
    "confirmed": "confirmed by the steward",
    "stringent": "automatic, unconfirmed",
    "flexible": "automatic, unconfirmed",
    "absent": "absent",
    "misfit": "values do not fit",
}
CORNERS = {"alias": INK, "confirmed": INK, "stringent": ORANGE, "flexible": ORANGE}


class Tile(NamedTuple):
    status: str
    missing: float | None


def harmonization(results: Json) -> Iterator[Block]:
    sites = [site for site in results["sites"] if site["missing"]]
    yield _map(results, sites)
    header = ["Site", "Variable", "Site's column", "Match", "Conversion", "Unreadable", "Out of range"]
    notes = [(site, name, note) for site in sites for name, note in site["columns"].items()]
    notable = [
        _row(site, name, note)
        for site, name, note in notes
        if note["status"] not in ("exact", "absent")
        or note["suggestion"]
        or note["conversion"]
        or (note["unreadable"], note["impossible"]) != (0, 0)
    ]
    if notable:
        title = "Columns that were renamed, converted or cleaned"
        note = "Unreadable cells and values out of range were treated as missing."
        yield Table("conversions", title, header, notable, note, words=range(5), grouped=True)
    every = [
        [*_row(site, name, note), site["missing"].get(name) or 0.0]
        for site, name, note in notes
        if name in site["missing"]
    ]
    yield Table("columns", "Every column", [*header, "Share missing"], every, in_page=False)


def _row(site: Json, name: str, note: Json) -> list[Cell]:
    match = f"not used; may be {note['suggestion']}" if note["suggestion"] else MATCHES[note["status"]]
    counts = [floored(note[fault], site) for fault in ("unreadable", "impossible")]
    return [site["name"], name, note["source"] or "", match, note["conversion"], *counts]


def _map(results: Json, sites: list[Json]) -> Figure:
    variables = results["variables"]
    turned = len(variables) > max(MOST_ACROSS, len(sites))  # The variables then run down the page.
    most_variables, most_sites = (MOST_DOWN, MOST_ACROSS) if turned else (MOST_ACROSS, MOST_DOWN)
    note = "Numbers are the percentage missing. Missing values under the floor at a site count as none."
    if len(variables) > most_variables:
        note += f" Of {len(variables):,} variables, the {most_variables} with most missing values are shown."
        variables = sorted(variables, key=lambda variable: -variable["missing"])[:most_variables]
    if len(sites) > most_sites:
        note += f" Of {len(sites):,} sites, the {most_sites} largest are shown."
        sites = sorted(sites, key=lambda site: -(site["rows"] or 0))[:most_sites]
    across, down = [variable["name"] for variable in variables], [site["name"] for site in sites]
    tiles = [[Tile(site["columns"][v]["status"], site["missing"][v]) for v in across] for site in sites]
    if turned:
        across, down, tiles = down, across, [list(row) for row in zip(*tiles, strict=True)]
    left = min(max(map(text_width, down)), NAME_ROOM) + 12
    panels = []
    for page, start in enumerate(range(0, len(down), ROWS_A_PAGE), 1):
        part = slice(start, start + ROWS_A_PAGE)
        panels.append(Panel(f"map-{page}", "", _draw(across, down[part], tiles[part], left)))
    return Figure("map", "Matching and missing values, by site and variable", panels, note, "whole")


def _draw(
    across: Sequence[str], down: Sequence[str], tiles: Sequence[Sequence[Tile]], left: float
) -> Drawing:
    longest = min(max(map(text_width, across)), NAME_ROOM)
    width = int(min((WIDTH - left) / len(across), 76))
    slanted = longest > width - 4
    overhang = 0.65 * longest if slanted else 0
    width = int(min(width, (WIDTH - left - overhang) / len(across)))
    top = round(0.77 * longest) + 16 if slanted else 22
    shapes = [
        label(name, left - 8, top + ROW * (i + 0.45), "end", NAME_ROOM, fill=INK)
        for i, name in enumerate(down)
    ]
    for j, name in enumerate(across):
        place = f"translate({left + width * (j + 0.5):.0f} {top - 10})" + (" rotate(-50)" if slanted else "")
        shapes.append(
            label(name, 0, 0, "start" if slanted else "middle", NAME_ROOM, transform=place, fill=INK)
        )

    fills, marks = defaultdict[str, str](str), []  # One path for each shade keeps a large map small.
    for i, row in enumerate(tiles):
        for j, (status, missing) in enumerate(row):
            x, y = round(left) + width * j, top + ROW * i
            middle = x + width / 2 - 1, y + ROW / 2 - 1
            if status in GAPS or missing is None:
                marks.append(label(GAPS.get(status, ""), *middle, "middle"))
                continue
            shade = next(shade for limit, shade, _ in SHADES if missing <= limit)
            fills[shade] += f"M{x} {y}h{width - 2}v{ROW - 2}h{2 - width}z"
            if missing:
                text = "<1" if missing < 0.005 else f"{100 * missing:.0f}"
                marks.append(label(text, *middle, "middle", fill="#fff" if missing > 0.6 else INK))
            if status in CORNERS:
                marks.append(_corner(x + width - 2, y, status))
    shapes += [*(element("path", d=path, fill=shade) for shade, path in fills.items()), *marks]
    bottom = top + ROW * len(down)
    shapes += _legend(bottom + 18, {tile.status for row in tiles for tile in row})
    return Drawing(max(left + width * len(across) + overhang, 600), bottom + 50, shapes)


def _corner(x: float, y: float, status: str) -> Markup:
    """An unconfirmed match differs in shape as well as in colour."""
    shape = "h-6l6 6z" if CORNERS[status] == INK else "h-7v7h7z"
    return element("path", d=f"M{x} {y}{shape}", fill=CORNERS[status])


def _legend(y: float, statuses: set[str]) -> Iterator[Markup]:
    yield label("Missing:", 0, y)
    for i, (_, shade, text) in enumerate(SHADES):
        yield element("rect", x=56 + 76 * i, y=y - 7, width=18, height=14, fill=shade)
        yield label(text, 79 + 76 * i, y)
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
