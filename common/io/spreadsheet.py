"""CSV files in which users' text stays text when a spreadsheet opens them."""

import io
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wardround.common.errors import InputError
from wardround.common.io.files import atomic

_FORMULA = r"^([\s\pZ]*(?:[=@]|[-+].*[A-DF-Za-df-z(=|]))"
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".tsv", ".sav", ".dta", ".json"}


def write_csv(frame: pd.DataFrame, path: Path, *, mode: int = 0o666) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would hold CSV text. Give it a name that ends in .csv.")
    with atomic(path, mode=mode) as draft, draft.open("wb") as file:
        _write(frame, file)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    _write(frame, file)
    return file.getvalue()


def _write(frame: pd.DataFrame, file: BinaryIO) -> None:
    columns = [
        pa.array(cells) if pd.api.types.is_numeric_dtype(cells) else as_text(pa.array(cells.astype("str")))
        for _, cells in frame.items()
    ]
    header = pd.DataFrame(columns=as_text(pa.array(map(str, frame))).to_pylist())
    header.to_csv(file, index=False, lineterminator="\n")
    table = pa.table(columns, names=[str(i) for i in range(len(columns))])
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def as_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run. Our own reading takes it off again."""
    return pc.replace_substring_regex(cells.cast(pa.string()), _FORMULA, r"'\1")
