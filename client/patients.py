"""Telling patients apart by their id, the same way at every site and in every file format."""

from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardround.client.reading import Table
from wardround.client.reading.words import is_missing

_WHOLE = r"^\+?0*(\d{1,18})(?:[.,]0{1,2})?$"


def patient_keys(table: Table, source: str) -> NDArray[np.uint64]:
    """A hash of each row's id. Spreadsheets drop zeros and change case, so `007` is `7` and `a1` is `A1`.

    A row without an id is a patient of its own. The hashes are not secret, so they stay at the site.
    """
    cells = table.cells[source]
    if pc.ascii_is_decimal(cells.distinct).false_count == 0 and _longest(cells.distinct) <= 18:
        return pd.util.hash_array(np.asarray(cells.distinct.cast(pa.int64())))[cells.codes]
    whole = np.asarray(pc.match_substring_regex(cells.distinct, _WHOLE))
    digits = pc.replace_substring_regex(cells.distinct.filter(whole), _WHOLE, r"\1")
    keys = np.empty(len(whole), np.uint64)
    keys[whole] = pd.util.hash_array(np.asarray(digits.cast(pa.int64())))
    keys[~whole] = _hash_texts(pc.utf8_lower(cells.distinct.filter(~whole)).to_pylist())
    keys = keys[cells.codes]
    blank = np.flatnonzero(without_id(table, source))
    site = PurePath(table.source).stem
    keys[blank] = _hash_texts([f"\n{site}\n{row}" for row in blank])
    return keys


def without_id(table: Table, source: str) -> NDArray[np.bool_]:
    cells = table.cells[source]
    blank = np.zeros(len(cells.distinct), bool)
    wordy = np.flatnonzero(pc.invert(pc.match_substring_regex(cells.distinct, r"^[^#]*\d")))
    blank[wordy] = [is_missing(text) for text in cells.distinct.take(wordy).to_pylist()]
    return blank[cells.codes]


def _longest(texts: pa.Array) -> int:
    return int(pc.max(pc.binary_length(texts)).as_py())


def _hash_texts(texts: list[str]) -> NDArray[np.uint64]:
    return pd.util.hash_array(np.array(texts, object), categorize=False)
