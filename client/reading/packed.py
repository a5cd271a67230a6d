"""The zip archive of a workbook, made ready for the library that reads it."""

import io
import re
import zipfile
from decimal import Decimal, InvalidOperation
from pathlib import Path

from wardround.client.reading.limits import MAX_CELLS, check_bytes, check_size
from wardround.client.reading.numbers import beyond_doubt

_BUILT_IN_PERCENT = {b"9", b"10"}  # The formats 0% and 0.00% of ECMA-376, part 1, 18.8.30.
_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].')  # A % among these is only shown, and multiplies nothing.
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
_ODS_PERCENT = re.compile(rb'<table:table-cell [^>]*office:value-type="percentage"[^>]*>')


def repacked(path: Path) -> io.BytesIO:
    """A sound archive of the same sheets, in which a cell that is shown as 52% holds that text.

    The library sees no cell formats, and refuses archives with harmless flaws, such as time stamps that disagree.
    """
    packed = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(packed, "w") as copy:
        check_bytes(path, sum(part.file_size for part in archive.infolist()))
        names = dict.fromkeys(archive.namelist())
        styles = _percent_styles(archive.read("xl/styles.xml")) if "xl/styles.xml" in names else []
        for name in names:
            content = archive.read(name)
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                _check_extent(path, content)
                content = _with_percent_signs(content, styles) if styles else content
            elif name == "content.xml":
                content = _ODS_PERCENT.sub(_ods_percent, content)
            copy.writestr(name, content)
    packed.seek(0)
    return packed


def is_percent_format(code: str) -> bool:
    return "%" in _LITERAL.sub("", code)


def as_percent(fraction: str) -> str:
    """0.52 as 52%, without the error that multiplying floats would add."""
    try:
        return beyond_doubt(f"{Decimal(f'{float(fraction):.15g}').scaleb(2):f}") + "%"
    except (ValueError, InvalidOperation):
        return ""


def _percent_styles(styles: bytes) -> list[bytes]:
    """The numbers of the cell styles that show a percentage."""
    import html

    formats = set(_BUILT_IN_PERCENT)
    for tag in re.findall(rb"<(?:\w+:)?numFmt [^>]*>", styles):
        if is_percent_format(html.unescape(_attribute(tag, b"formatCode").decode(errors="replace"))):
            formats.add(_attribute(tag, b"numFmtId"))
    section = re.search(rb"<(?:\w+:)?cellXfs.*?cellXfs>", styles, re.DOTALL)
    tags = re.findall(rb"<(?:\w+:)?xf\b[^>]*>", section[0]) if section else []
    return [b"%d" % at for at, tag in enumerate(tags) if _attribute(tag, b"numFmtId") in formats]


def _with_percent_signs(sheet: bytes, styles: list[bytes]) -> bytes:
    def rewrite(cell: re.Match[bytes]) -> bytes:
        prefix, attributes, value = cell.groups(b"")
        if _attribute(attributes, b"t") not in (b"", b"n"):
            return cell[0]
        text = as_percent(value.decode(errors="replace")).encode()
        kept = attributes.replace(b' t="n"', b"")
        return b'<%bc%b t="str"><%bv>%b<' % (prefix, kept, prefix, text)

    formula = rb"(?:<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>))?"
    styled = rb'<(\w+:)?c((?: [^>]*)? s="(?:%b)"[^>/]*)>\s*%b\s*<(?:\w+:)?v>([^<]+)<' % (
        b"|".join(styles),
        formula,
    )
    return re.sub(styled, rewrite, sheet)


def _ods_percent(cell: re.Match[bytes]) -> bytes:
    text = as_percent(_attribute(cell[0], b"office:value").decode(errors="replace")).encode()
    tag = re.sub(rb' office:value="[^"]*"', b"", cell[0])
    return tag.replace(
        b'office:value-type="percentage"', b'office:value-type="string" office:string-value="%b"' % text
    )


def _attribute(tag: bytes, name: bytes) -> bytes:
    found = re.search(rb'\s%b="([^"]*)"' % name, tag)
    return found[1] if found else b""


def _check_extent(path: Path, sheet: bytes) -> None:
    """One far-off value makes a sheet that fills the memory. A far-off cell that is only formatted does not."""
    stated = _DIMENSION.search(sheet[:4096])
    if stated and _column_number(stated[1]) * int(stated[2]) <= MAX_CELLS:
        return
    cells = _FILLED_CELL.findall(sheet)
    columns = max(map(_column_number, {letters for letters, _ in cells}), default=0)
    check_size(str(path), max((int(row) for _, row in cells), default=0), columns)


def _column_number(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters))))
