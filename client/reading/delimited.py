"""CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wardround.client.reading.decoding import read_text
from wardround.client.reading.header import HEAD, Row, find_header, is_word, numeric_columns, pick
from wardround.client.reading.layout import assemble, from_rows
from wardround.client.reading.limits import MAX_ROWS, check_size
from wardround.client.reading.separators import TOLD, find_separator
from wardround.client.reading.table import Table
from wardround.client.settings import FileSettings
from wardround.common.errors import InputError

_BLOCK = 1 << 22
_HEAD_BYTES = 1 << 21
_UNPAIRED_QUOTES = "Some quotation marks are not closed, so they were all read as text."
_COUNTER = re.compile(r"(?i)(.*[\W_])?(id|no|nr|n|num|number|row|index|patient|case)|.*(?-i:ID|Id)|#")


def read_delimited(path: Path, settings: FileSettings, keep_blank_rows: bool) -> Table:
    source = str(path)
    data, encoding = read_text(path, settings.encoding)
    first_lines = data[:_HEAD_BYTES].splitlines(keepends=True)[: max(5 * HEAD, settings.header_row or 0)]
    lines = [line.decode(errors="ignore") for line in first_lines]
    separator = settings.separator or find_separator(lines)
    head, ends = _read_head(lines, separator, max(HEAD, settings.header_row or 0), source)
    named_rows = not settings.header_row and _has_row_names(head, lines)
    if named_rows:
        head[0] = ["row name", *head[0]]
    at = find_header(head, source, settings.header_row)
    width = len(head[at])
    skipped = ends[at]
    check_size(source, data.count(b"\n") - skipped if len(data) > MAX_ROWS else 0, width)

    start = sum(map(len, first_lines[:skipped]))
    rest = memoryview(data)[start:]
    body = _Body(source, rest, separator, width, skipped, keep_blank_rows)
    # Arrow would take a quote that never closes for one long cell, and a quote after a space for text.
    quotes = data.count(b'"', start) if data.find(b'"', start) >= 0 else 0
    regular = not quotes or (quotes % 2 == 0 and f'{separator} "' not in "".join(lines))
    cells, notes = body.read(regular, bool(quotes), head[at + 1 :])
    table = assemble(source, head[: at + 1], cells, keep_blank_rows)
    if TOLD.fullmatch(lines[0]):
        table.lines = table.row_numbers() - 1
    # Commas between cells promise decimal points, unless some cell says otherwise.
    decimal_commas = separator == "," and re.search(r'"-?[\d.]+,\d\d?"', "".join(lines))
    table.separator = "" if decimal_commas else separator
    if not settings.encoding and "utf" not in encoding.lower():
        notes.append(
            f"It was read as {encoding}, which is a guess. If letters look wrong, name its `encoding` "
            "in the table's settings (TOML)."
        )
    if named_rows:
        notes.append("The first column has no name in the header. It was read as row names.")
    table.notes += notes
    return table


def _read_head(lines: list[str], separator: str, rows: int, source: str) -> tuple[list[Row], list[int]]:
    """The first rows, and the line in which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head: list[Row] = []
    ends = []
    try:
        for row in islice(reader, rows):
            head.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{source} is not valid CSV ({error}). Look for an extra quotation mark.") from None
    return head, ends


def _has_row_names(head: Sequence[Row], lines: list[str]) -> bool:
    """R's write.table starts each row with a name of its own, for which the header has no cell."""
    header = head[0] if head else []
    rows = [row for row in head[1:] if row]
    if len(header) < 2 or len(rows) < 2 or any(len(row) != len(header) + 1 for row in rows):
        return False
    firsts, seconds, lasts = ({row[at] for row in rows} for at in (0, 1, -1))
    if len(firsts) < len(rows) or lasts == {""} or not all(map(is_word, header)):
        return False
    if any(is_word(cell) for cell in pick(rows[0], numeric_columns(rows[1:]))):
        return False  # The first line is a title, and the second the header.
    if lines[1].startswith('"') and lines[1].count('"') < 2 * len(rows[0]):
        return True  # R quotes names, and no numbers.
    # Otherwise the first cells may be what the header's first name says, and the last name is the missing one.
    counts = all(first.isdigit() for first in firsts) and int(rows[0][0][:9]) == 1
    return counts and (not _COUNTER.fullmatch(header[0]) or len(seconds) == len(rows))


@dataclass(frozen=True)
class _Body:
    """The text under the header."""

    source: str
    data: memoryview
    separator: str
    width: int
    lines_above: int
    keep_blank_rows: bool

    def read(self, regular: bool, has_quotes: bool, first_rows: list[Row]) -> tuple[pa.Table, list[str]]:
        """Its cells, and notes on how they were read. `first_rows` show which columns hold numbers."""
        cells = self._by_arrow('"') if regular else None
        if cells is not None and not (has_quotes and self._may_hide_rows(cells)):
            return cells, []
        try:
            cells, short = self._row_by_row(numeric_columns(first_rows) if has_quotes else [])
        except InputError:
            if has_quotes and (cells := self._with_quotes_as_text()) is not None:
                return cells, [_UNPAIRED_QUOTES]
            raise
        if short and has_quotes and (literal := self._with_quotes_as_text()) is not None:
            return literal, [_UNPAIRED_QUOTES]
        return cells, [f"{short} row(s) end early. Their last cells count as missing."] if short else []

    def _by_arrow(self, quote: str | bool) -> pa.Table | None:
        names = [str(at) for at in range(self.width)]
        threads = len(self.data) > _BLOCK
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(self.data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=threads, block_size=_BLOCK),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=quote,
                    newlines_in_values=True,
                    ignore_empty_lines=self.keep_blank_rows and self.width > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except ValueError:
            return None

    def _with_quotes_as_text(self) -> pa.Table | None:
        """The cells, if every line is a whole row once quotation marks mean nothing. Two columns prove too little."""
        cells = self._by_arrow(False) if self.width > 2 else None
        if cells is None:
            return None
        bare = [pc.replace_substring_regex(column, '^"([^"]*)"$', r"\1") for column in cells.columns]
        return pa.table(bare, cells.column_names)

    def _may_hide_rows(self, cells: pa.Table) -> bool:
        """Whether some cell has a line break, and enough separators to hold a row."""
        text = self.data.tobytes()
        if cells.num_rows >= (text.count(b"\n") or text.count(b"\r")) + (text[-1:] not in b"\r\n"):
            return False
        broken = (column.filter(pc.match_substring_regex(column, "[\r\n]")) for column in cells.columns)
        return any(
            (pc.max(pc.count_substring(c, self.separator)).as_py() or 0) >= self.width - 1 for c in broken
        )

    def _row_by_row(self, numeric: list[int]) -> tuple[pa.Table, int]:
        """Rows of unequal length, which Arrow refuses, and how many of them end early."""
        lines = io.StringIO(str(self.data, "utf-8"), newline="").readlines()
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        rows = []
        short = start = 0
        try:
            for row in reader:
                if reader.line_num > start + 1 and self._are_rows(lines[start : reader.line_num], numeric):
                    raise csv.Error
                if "".join(row[self.width :]).strip():
                    raise InputError(
                        f"{self.source}: line {self.lines_above + start + 1} has {len(row)} cells, but the header "
                        f"has {self.width}. Put quotation marks around each cell that contains {self.separator!r}, "
                        "or add the missing names."
                    )
                short += 1 < len(row) < self.width
                if len(row) > 1 or "".join(row).strip() or not self.keep_blank_rows:
                    rows.append(row)
                start = reader.line_num
        except csv.Error:
            raise InputError(
                f"{self.source}: a quotation mark in line {self.lines_above + start + 1} is not closed at the end "
                "of its cell. Correct it there."
            ) from None
        return from_rows(rows, self.width), short

    def _are_rows(self, lines: list[str], numeric: list[int]) -> bool:
        """Whether the lines that quotation marks join to the first are rows in their own right."""
        rows = [line.split(self.separator) for line in lines[1:] if line.strip()]
        whole = [row for row in rows if len(row) >= self.width > 1]
        if not numeric:
            return len(whole) == len(rows) and lines[0].count(self.separator) >= self.width - 1 > 0
        alike = [
            row for row in whole if 2 * sum(is_word(c.strip()) for c in pick(row, numeric)) < len(numeric)
        ]
        return 2 * len(alike) > len(rows)
