"""Tables as Word documents, laid out as journals ask: a title, three rules and a note."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import docx
from docx.enum.section import WD_ORIENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Pt
from markupsafe import escape

from wardround.common.io.files import atomic
from wardround.server.report.blocks import ReportTable, cell_text
from wardround.server.report.drawing.svg import Axis, printable

WIDE = 6  # From so many columns, the page is turned.
_RULE = '<w:{} w:val="single" w:sz="6" w:color="000000"/>'


def write_word(tables: Sequence[ReportTable], numbers: Mapping[str, str], study: str, path: Path) -> None:
    """The study's name heads each page, so that a simulated table is never taken for real."""
    document = docx.Document()
    document.styles["Normal"].font.name, document.styles["Normal"].font.size = "Arial", Pt(9)
    document.core_properties.author = document.core_properties.comments = ""
    [page] = document.sections
    page.left_margin = page.right_margin = Cm(2)
    page.header.paragraphs[0].text = printable(study)
    if max(len(table.columns) for table in tables) >= WIDE:
        page.orientation, page.page_width, page.page_height = (
            WD_ORIENT.LANDSCAPE,
            page.page_height,
            page.page_width,
        )
    for table in tables:
        number = f"{numbers[table.key]}. " if table.key in numbers else ""
        title = document.add_paragraph()
        title.add_run(printable(number + table.title)).bold = True
        title.paragraph_format.keep_with_next = True
        # python-docx takes minutes to fill thousands of cells one by one.
        document.element.body.insert_element_before(parse_xml(_table(table)), "w:sectPr")
        document.add_paragraph(printable(table.note)).paragraph_format.space_before = Pt(4)
    with atomic(path) as draft:
        document.save(str(draft))


def _table(table: ReportTable) -> str:
    shown = [i for i, column in enumerate(table.columns) if not isinstance(column, Axis)]

    def row(texts: Sequence[str], is_head: bool = False, bold: bool = False) -> str:
        rule = f"<w:tcPr><w:tcBorders>{_RULE.format('bottom')}</w:tcBorders></w:tcPr>" * is_head
        weight = "<w:rPr><w:b/></w:rPr>" * (is_head or bold)
        cells = "".join(
            f'<w:tc>{rule}<w:p><w:pPr><w:spacing w:before="20" w:after="20"/>'
            f'<w:jc w:val="{"left" if i in table.words else "right"}"/></w:pPr>'
            f"<w:r>{weight}<w:t>{escape(printable(texts[i]))}</w:t></w:r></w:p></w:tc>"
            for i in shown
        )
        return f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * is_head}</w:trPr>{cells}</w:tr>"

    rows, above = [row(table.headings, is_head=True)], None
    for cells in table.rows:
        first, *others = map(cell_text, cells)
        rows.append(row(["" if table.grouped and first == above else first, *others]))
        above = first
    rows += [row(list(map(cell_text, cells)), bold=True) for cells in table.totals]
    borders = f"<w:tblBorders>{_RULE.format('top')}{_RULE.format('bottom')}</w:tblBorders>"
    style = f'<w:tblPr><w:tblW w:w="5000" w:type="pct"/>{borders}</w:tblPr>'
    grid = f"<w:tblGrid>{'<w:gridCol/>' * len(shown)}</w:tblGrid>"
    return f"<w:tbl {nsdecls('w')}>{style}{grid}{''.join(rows)}</w:tbl>"
