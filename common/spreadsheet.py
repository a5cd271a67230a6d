"""CSV files in which users' text stays text when a spreadsheet opens them."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from wardround.common.errors import InputError
from wardround.common.files import atomic

# What a spreadsheet would run. It gets an apostrophe in front, which our own reading takes off again.
FORMULA = r"^(\s*(?:[=@]|[-+].*[A-DF-Za-df-z(=|]))"
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".tsv", ".sav", ".dta", ".json"}


def as_text(cell: object) -> object:
    return re.sub(FORMULA, r"'\1", cell) if isinstance(cell, str) else cell


def write_csv(frame: pd.DataFrame, path: Path, *, overwrite: bool = False, mode: int = 0o666) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would hold CSV text. Give it a name that ends in .csv.")
    columns = []
    for _, cells in frame.items():
        if not pd.api.types.is_numeric_dtype(cells):
            cells = cells.map({cell: str(as_text(cell)) for cell in cells.dropna().unique()}).astype("str")
        columns.append(pa.array(cells))
    header = pd.DataFrame(columns=[as_text(str(name)) for name in frame]).to_csv(
        index=False, lineterminator="\n"
    )
    with atomic(path, overwrite=overwrite, mode=mode) as draft, draft.open("wb") as file:
        file.write(header.encode())
        table = pa.table(columns, names=[str(i) for i in range(len(columns))])
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
