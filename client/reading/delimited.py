"""CSV and its kin."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from wardround.client.reading.header import HEAD, find_header
from wardround.client.reading.layout import assemble, from_rows
from wardround.client.reading.limits import MAX_ROWS, check_size
from wardround.client.reading.table import Table
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError

_SEPARATORS = "\t;,|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"]
_ENCODINGS += [f"cp{page}" for page in (*range(1250, 1257), 932, 949)]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_BLOCK = 1 << 22
_HEAD_BYTES = 1 << 21


def read_delimited(path: Path, settings: SiteSettings, keep_blank_rows: bool) -> Table:
    source = str(path)
    data = path.read_bytes()
    encoding = settings.encoding or (None if data.isascii() and b"\0" not in data[:100] else _encoding(data))
    data = _as_utf8(data, encoding, source).rstrip(b"\x1a")
    lines = [
        line.decode(errors="ignore") for line in data[:_HEAD_BYTES].splitlines(keepends=True)[: 5 * HEAD]
    ]
    separator = settings.separator or _find_separator(lines)
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        head, ends = [], []
        for row in islice(reader, max(HEAD, settings.header_row or 0)):
            head.append(row)
            ends.append(reader.line_num)
        at = find_header(head, source, settings.header_row)
        header, skipped = head[at], ends[at]
        check_size(source, data.count(b"\n") - skipped if len(data) > MAX_ROWS else 0, len(header))
        rest = memoryview(data)[len("".join(lines[:skipped]).encode()) :]
        # Arrow would take a quote that never closes for one long cell, and a quote after a space for text.
        regular = b'"' not in data or (data.count(b'"') % 2 == 0 and f'{separator} "' not in "".join(lines))
        body = _read_regular(rest, separator, len(header), keep_blank_rows) if regular else None
        short = 0
        if body is None:
            body, short = _read_ragged(rest, separator, len(header), source, skipped, keep_blank_rows)
    except csv.Error as error:
        raise InputError(f"{source} is no valid CSV ({error}). Look for a stray quotation mark.") from None
    table = assemble(source, header, body, at, keep_blank_rows)
    # Commas between cells promise decimal points, unless some cell says otherwise.
    decimal_commas = separator == "," and re.search(r'"-?[\d.]+,\d\d?"', "".join(lines))
    table.separator = "" if decimal_commas else separator
    if encoding and not settings.encoding and "utf" not in encoding.lower():
        table.notes.append(
            f"It was read as {encoding}, which is a guess. If letters look wrong, name its `encoding` "
            "in the TOML named after the table."
        )
    if short:
        table.notes.append(f"{short} row(s) end early; their last cells count as missing.")
    return table


def _as_utf8(data: bytes, encoding: str | None, source: str) -> bytes:
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode() if encoding else data
    except UnicodeError:
        if not _CONTROL.search(data[:4096]):
            raise InputError(
                f"{source} is not {encoding} text. Save it as UTF-8, or name its `encoding` "
                "in the TOML named after the table."
            ) from None
    if len(_CONTROL.findall(data[:4096])) > min(len(data), 4096) / 100:
        raise InputError(
            f"{source} is a binary file, not a text table. Save it as CSV, or give it its right ending."
        )
    return data


def _encoding(data: bytes) -> str:
    import chardet

    # It judges by letters' frequencies, which a table's numbers and repeated cells would drown.
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), 10_000)
    words = (word for word in re.findall(rb"[@-\xff]{2,}", b"".join(lines)) if not word.isascii())
    sample = data if b"\0" in data[:100] else b" ".join(dict.fromkeys(words))
    guesses = chardet.detect_all(sample, True, include_encodings=_ENCODINGS, empty_input_encoding="cp1252")
    # A few accents fit many code pages about as well, and the Western one is then by far the likeliest.
    best = max(guesses, key=lambda guess: guess["confidence"] + 0.05 * (guess["encoding"] == "Windows-1252"))
    return best["encoding"] or "utf-8"


def _find_separator(lines: list[str]) -> str:
    """The mark that cuts most lines into the same number of cells. Decimal commas spare the header."""
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return told[1]
    text = "".join(lines[:HEAD])

    def fit(separator: str) -> tuple[bool, int]:
        try:
            rows = [row for row in csv.reader(lines[:HEAD], delimiter=separator) if len(row) > 1]
        except csv.Error:
            return False, 0
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        named = any(len(row) >= width and all(not cell[:1].isdigit() for cell in row[1:2]) for row in rows)
        return named and 2 * len(rows) >= sum(bool(line.strip()) for line in lines[:HEAD]) / 2, count

    present = [separator for separator in _SEPARATORS if separator in text]
    if present == [","] and all(re.fullmatch(r"-?\d*,?\d*\s*", line) for line in lines[1:HEAD]):
        return "," if "," in lines[0] else ";"  # One column of decimal commas.
    return present[0] if len(present) == 1 and present[0] in lines[0] else max([*present, ","], key=fit)


def _read_regular(data: memoryview, separator: str, width: int, keep_blank_rows: bool) -> pa.Table | None:
    names = [str(at) for at in range(width)]
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=len(data) > _BLOCK, block_size=_BLOCK),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=keep_blank_rows and width > 1
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _read_ragged(
    data: memoryview, separator: str, width: int, source: str, skipped: int, keep_blank_rows: bool
) -> tuple[pa.Table, int]:
    """Rows of unequal length, which Arrow refuses, and how many of them end early."""
    text = io.StringIO(str(data, "utf-8"), newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    rows, short, line = [], 0, skipped + 1
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{source}: line {line} has {len(row)} cells, but the header has {width}. Put "
                    f"quotation marks around each cell that holds {separator!r}, or add the missing names."
                )
            short += 1 < len(row) < width
            if len(row) > 1 or "".join(row).strip() or not keep_blank_rows:
                rows.append(row)
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source}: a quotation mark in line {line} is not closed. Correct it there."
        ) from None
    return from_rows(rows, width), short
