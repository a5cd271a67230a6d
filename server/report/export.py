"""Figures as SVG files and tables as CSV and Word files, for a manuscript."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from wardround.common.io.files import write_text
from wardround.common.io.spreadsheet import write_csv
from wardround.server.report.blocks import Figure, ReportTable, cell_text
from wardround.server.report.contents import outline
from wardround.server.report.drawing import svg
from wardround.server.report.drawing.row_plots import HEIGHT, Mark, ruler, strip
from wardround.server.report.drawing.svg import Axis, Drawing, element, label, printable, text_width
from wardround.server.report.sections.harmonization import every_column
from wardround.server.report.word import write_word
from wardround.server.results.file import Json

# In pixels.
STRIP_WIDTH, WIDEST_COLUMN, COLUMN_GAP = 300, 260, 16
MARGIN, HEAD = 12, 40
BOLD = 1.08  # How much wider bold text is.


def export(results: Json, folder: Path) -> list[Path]:
    """Each file is named for its key, never for a user's text."""
    written = []
    contents, study = outline(results), results["study"]["name"]
    blocks = [block for section in contents.sections for block in section.blocks]
    for block in (*blocks, every_column(results)):
        drawings = []
        if isinstance(block, Figure):
            drawings = [(panel.key, panel.title or block.title, panel.drawing) for panel in block.panels]
        elif isinstance(block, ReportTable):
            written.append(folder / f"{block.key}.csv")
            write_csv(pd.concat(_columns(block), axis=1), written[-1])
            written.append(folder / f"{block.key}.docx")
            write_word([block], contents.numbers, study, written[-1])
            drawings = [(block.key, block.title, _forest(block, block.axis))] if block.axis else []
        for key, title, drawing in drawings:
            written.append(folder / f"{key}.svg")
            write_text(written[-1], _document(drawing, title, study))
    written.append(folder / "tables.docx")
    write_word(
        [block for block in blocks if isinstance(block, ReportTable)], contents.numbers, study, written[-1]
    )
    return written


def _columns(table: ReportTable) -> Iterator["pd.Series[str]"]:
    """Numbers in full, with an interval's ends in columns of their own."""
    for i, title in enumerate(table.columns):
        if isinstance(title, Axis):
            continue
        cells = [row[i] for row in (*table.rows, *table.totals)]
        name = title.removesuffix(" (95% interval)")
        ends = {"value": name}
        if any(isinstance(cell, Mapping) and cell["low"] is not None for cell in cells):
            ends |= {"low": f"{name}, low", "high": f"{name}, high"}
        for end, heading in ends.items():
            values = [c[end] if isinstance(c, Mapping) else c if end == "value" else None for c in cells]
            texts = [None if value in (None, "") else printable(str(value)) for value in values]
            yield pd.Series(texts, name=heading, dtype="str")


def _forest(table: ReportTable, axis: Axis) -> Drawing:
    """The table as the page shows it, in one drawing."""
    rows = [*table.rows[: table.most], *table.totals]
    shapes = []
    left = 0.0
    for i, title in enumerate(table.headings):
        if table.columns[i] is axis:
            strips = [ruler(axis), *(strip(axis, cell) for row in rows if isinstance(cell := row[i], Mark))]
            for line, own in enumerate(strips):
                shapes.append(element("svg", *own, x=left, y=line * HEIGHT, width=STRIP_WIDTH, height=HEIGHT))
            left += STRIP_WIDTH + COLUMN_GAP
            continue
        texts = [title, *(cell_text(row[i]) for row in rows)]
        width = min(BOLD * max(map(text_width, texts)), WIDEST_COLUMN)
        x, anchor = (left, "start") if i in table.words else (left + width, "end")
        for line, text in enumerate(texts):
            weight = "normal" if line else "600"
            shapes.append(
                label(text, x, (line + 0.5) * HEIGHT, anchor, width, fill=svg.INK, font_weight=weight)
            )
        left += width + COLUMN_GAP
    for line in {1, 1 + len(rows) - len(table.totals)}:
        shapes.append(element("path", d=f"M0 {line * HEIGHT}H{left - COLUMN_GAP:.0f}", stroke=svg.GUIDE))
    return Drawing(left - COLUMN_GAP, (len(rows) + 1) * HEIGHT + 1, shapes)


def _document(drawing: Drawing, title: str, study: str) -> str:
    """The study's name travels with each figure, so that a simulated one is never taken for real."""
    shapes = [
        element("rect", width="100%", height="100%", fill="#fff"),
        label(title, MARGIN, MARGIN + 4, room=drawing.width / BOLD, fill=svg.INK, font_weight="600"),
        label(study, MARGIN, MARGIN + 20, room=drawing.width),
        element("g", *drawing.shapes, transform=f"translate({MARGIN} {MARGIN + HEAD})"),
    ]
    framed = Drawing(drawing.width + 2 * MARGIN, drawing.height + HEAD + 2 * MARGIN, shapes)
    return printable(str(framed.svg(title, xmlns="http://www.w3.org/2000/svg"))) + "\n"
