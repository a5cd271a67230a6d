"""Telling patients apart by their id, the same way at every site and in every file format."""

from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.table import Table
from wardround.common.protocol.records import Words

_WHOLE = r"^\+?0*(\d{1,18})(?:[.,]0{1,2})?$"


def patient_keys(table: Table, source: str) -> Words:
    """A hash of each row's id. Spreadsheets drop zeros and change case, so `007` is `7` and `a1` is `A1`.

    A row without an id is a patient of its own. The hashes are not secret, so they stay at the site.
    """
    cells = table.cells[source]
    if (
        cells.plain is not None
        and ((cells.plain == np.abs(np.round(cells.plain))) & (cells.plain < 1e15)).all()
    ):
        return pd.util.hash_array(cells.plain.astype(np.int64))
    whole = np.asarray(pc.match_substring_regex(cells.distinct, _WHOLE))
    digits = pc.replace_substring_regex(cells.distinct.filter(whole), _WHOLE, r"\1")
    keys = np.empty(len(whole), np.uint64)
    keys[whole] = pd.util.hash_array(np.asarray(digits.cast(pa.int64())))
    keys[~whole] = _hash_texts(pc.utf8_lower(cells.distinct.filter(~whole)).to_pylist())
    keys = keys[cells.codes]
    blank = np.flatnonzero(cells.marks[cells.codes])
    site = PurePath(table.source).stem
    keys[blank] = _hash_texts([f"\n{site}\n{row}" for row in blank])
    return keys


def _hash_texts(texts: list[str]) -> Words:
    return pd.util.hash_array(np.array(texts, object), categorize=False)
