"""Reading a report from its HTML."""

import html
import re


def source(result):
    return (result.folder / "report.html").read_text("utf-8")


def part(text, key):
    return re.search(rf'<(figure|section) id="{key}".*?</\1>', text, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", markup, flags=re.S)).split())


def rows(text, key):
    """A table's cells, by the first of each row."""
    found = [
        [words(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)]
        for row in re.findall(r"<tr.*?</tr>", part(text, key), re.S)
    ]
    return {cells[0]: cells[1:] for cells in found if cells}
