"""The one CSV writer. Users' text stays text when a spreadsheet opens the file.

Lines are joined with Arrow's string functions. Arrow's own writer would quote every number that a table holds as
text, and pandas' is slow.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from wardround.common.errors import InputError
from wardround.common.io.files import atomic

_BATCH_ROWS = 50_000  # Turned into text at one time, to limit memory.
_FORMULA = r"^([\s\pZ]*(?:[=@]|[-+].*[A-DF-Za-df-z(=|]))"
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".tsv", ".sav", ".dta", ".json"}


def write_csv(frame: pd.DataFrame, path: Path, *, mode: int = 0o666) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would hold CSV text. Give it a name that ends in .csv.")
    with atomic(path, mode=mode) as draft, draft.open("wb") as file:
        file.writelines(_blocks(frame))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    return b"".join(_blocks(frame))


def _blocks(frame: pd.DataFrame) -> Iterator[bytes]:
    yield csv_header(map(str, frame))
    columns = [cells if is_numeric_dtype(cells) else cells.astype("str") for _, cells in frame.items()]
    for batch in pa.table(columns, names=[""] * len(columns)).to_batches(_BATCH_ROWS):
        yield joined(csv_lines(map(csv_fields, batch.columns)))


def csv_header(names: Iterable[str]) -> bytes:
    return ",".join(csv_fields(pa.array(names, pa.string())).to_pylist()).encode() + b"\n"


def csv_lines(fields: Iterable[pa.Array]) -> pa.Array:
    """One line of text for each row."""
    return pc.binary_join_element_wise(*fields, ",", null_handling="replace")


def joined(lines: pa.Array) -> bytes:
    ended = pc.binary_join_element_wise(lines, "", "\n")
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], ended), "")[0].as_buffer())


def csv_fields(cells: pa.Array) -> pa.Array:
    """Text is escaped and, where needed, quoted. That is done once for each distinct cell."""
    if pa.types.is_primitive(cells.type):
        return cells.cast(pa.string())
    encoded = cells.dictionary_encode()
    texts = as_text(encoded.dictionary)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, r'[",;|\t\r\n]'), quoted, texts).take(encoded.indices)


def as_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run. Our own reading takes it off again."""
    return pc.replace_substring_regex(cells.cast(pa.string()), _FORMULA, r"'\1")
