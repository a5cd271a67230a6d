"""Between pandas' columns, of any dtype, and cells."""

import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.cells import Cells
from wardround.client.reading.numbers import beyond_doubt
from wardround.client.reading.words import number_text


def cell_text(value: Any) -> str:
    """A Python value as a cell: 3.0 is "3", and a date at midnight has no time."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else number_text(float(str(value)))
    return str(value).removesuffix(" 00:00:00")


def stored_text(value: Any) -> str:
    """A cell of a format that knows its numbers from its text."""
    if type(value) is float and math.isfinite(value):  # Nearly every cell of a workbook.
        return beyond_doubt(number_text(value))
    return value if isinstance(value, str) else beyond_doubt(cell_text(value))


def stamps_as_text(stamps: pa.Array) -> pa.Array:
    """Arrow's dates and times, to the second. One with a zone becomes UTC."""
    texts = stamps.cast(pa.timestamp("s"), safe=False).cast(pa.string())
    return pc.replace_substring(texts, " 00:00:00", "")


def as_arrow(series: "pd.Series[Any]") -> pa.Array:
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    kind = series.dtype.kind
    if isinstance(series.dtype, pd.StringDtype):
        return pa.array(series).cast(pa.string())
    if kind == "f" and str(series.dtype).lower().startswith(("float32", "float[")):
        return pa.array(series).cast(pa.string()).cast(pa.float64())  # So that 0.1 stays 0.1.
    if kind in "iuf":
        return pa.array(series.astype(float) if series.dtype == np.float16 else series)
    if kind == "M" and isinstance(series.dtype, np.dtype) and not series.dt.microsecond.any():
        return stamps_as_text(pa.array(series))
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):  # Cells such as lists.
        codes, distinct = pd.factorize(series.map(str))
    return pa.array([*map(stored_text, distinct), ""], pa.string()).take(
        np.where(codes < 0, len(distinct), codes)
    )


def as_series(cells: Cells) -> "pd.Series[Any]":
    array = cells.array
    if cells.is_text and (numbers := cells.plain) is not None:
        whole = (numbers == np.floor(numbers))[np.isfinite(numbers)].all()
        # Identifiers and codes with leading zeros or very many digits would not survive as numbers.
        if not pc.match_substring_regex(
            cells.distinct, r"^(0\d|-?\d{16}|.*[eE])" if whole else r"^0\d"
        ).true_count:
            return pd.Series(
                numbers.astype(np.int64) if whole and np.isfinite(numbers).all() else numbers.copy()
            )
    if cells.is_text:
        array = pc.if_else(pc.equal(cells.distinct, ""), None, cells.distinct).take(cells.codes)
    wide = pa.types.is_integer(array.type) and array.null_count
    series: pd.Series[Any] = array.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if wide else None)
    return series
