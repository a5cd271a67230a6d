"""One column's cells, as the file holds them, and the two ways to read them: as numbers or as values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardround.client.reading.numbers import plain_numbers
from wardround.client.reading.words import is_missing, number_text, value_key
from wardround.client.reading.written import Spellings
from wardround.common.protocol.records import Flags, Floats, Ints

ESCAPED = r"^'\s*([-+=@])"
# pandas reads a zero in a SAS transport file as 16 ** -65, and tables that it then saves keep that.
_SAS_ZERO = (5.39e-79, 5.41e-79)
_SAS_ZERO_TEXT = r"^5[.,](39\d*|40*)[eE]-0?79$"


@dataclass(frozen=True)
class Entry:
    """What a dictionary, or the file itself, says about a column."""

    description: str = ""
    unit: str = ""
    type: str = ""  # "number", "binary", "category", "date", "text", "identifier", or "" if unstated
    labels: dict[str, str] = field(default_factory=dict)  # by the `value_key` of each code
    range: tuple[float, float] | None = None
    missing: tuple[str, ...] = ()
    expected: tuple[float, float] | None = None  # Limits that only warn, as REDCap's do.

    def over(self, other: "Entry") -> "Entry":
        """This entry, with its gaps filled from another."""
        if other is self or other == NO_ENTRY:
            return self
        return Entry(**{key: value or getattr(other, key) for key, value in vars(self).items()})


NO_ENTRY = Entry()


def unpadded(texts: pa.Array) -> pa.Array:
    """Take off spaces, and the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    texts = pc.utf8_trim_whitespace(texts)
    if pc.starts_with(texts, "'").true_count:
        return pc.replace_substring_regex(texts, ESCAPED, r"\1")
    return texts


class Cells:
    """Text or numbers, with null for an empty cell. Each reading is made once, when first asked for."""

    def __init__(self, raw: pa.Array | pa.ChunkedArray) -> None:
        self._raw = raw

    def __len__(self) -> int:
        return len(self._raw)

    @cached_property
    def array(self) -> pa.Array:
        if isinstance(self._raw, pa.ChunkedArray):
            self._raw = self._raw.chunk(0) if self._raw.num_chunks == 1 else self._raw.combine_chunks()
        return self._raw

    @property
    def is_text(self) -> bool:
        return bool(self._raw.type == pa.string())

    @property
    def first(self) -> str:
        """The first cell, for a look at a column that costs nothing."""
        return str(self._raw[0].as_py() or "").strip().removesuffix(".0")

    @cached_property
    def plain(self) -> Floats | None:
        """The numbers, if every cell is a plain one or missing."""
        numbers = plain_numbers(self._raw)
        if numbers is not None and (zeros := (numbers > _SAS_ZERO[0]) & (numbers < _SAS_ZERO[1])).any():
            return np.where(zeros, 0.0, numbers)
        return numbers

    @cached_property
    def _encoded(self) -> tuple[Ints, pa.Array]:
        encoded = self.array.dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary
        if pa.types.is_floating(distinct.type):
            distinct = pa.array([None if x is None else number_text(x) for x in distinct.to_pylist()])
        distinct = unpadded(distinct if distinct.type == pa.string() else distinct.cast(pa.string()))
        distinct = distinct.fill_null("") if distinct.null_count else distinct
        if pc.ends_with(distinct, "79").true_count:
            distinct = pc.replace_substring_regex(distinct, _SAS_ZERO_TEXT, "0")
        return encoded.indices.to_numpy().astype(np.intp), distinct

    @property
    def codes(self) -> Ints:
        """Each row's position in `texts`."""
        return self._encoded[0]

    @property
    def distinct(self) -> pa.Array:
        return self._encoded[1]

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells without their padding; "" is the empty cell."""
        return list(self.distinct.to_pylist())

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def marks(self) -> Flags:
        """Which of the distinct cells mean missing."""
        marks = np.zeros(len(self.distinct), bool)
        wordy = np.flatnonzero(pc.match_substring_regex(self.distinct, r"^(\D{0,20}$|#|Err:)"))
        marks[wordy] = [is_missing(text) for text in self.distinct.take(wordy).to_pylist()]
        return marks

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.distinct, self.counts)

    def among(self, values: Iterable[str]) -> Flags:
        """The rows that hold one of these values, however it is spelled."""
        keys = {value_key(value) for value in values}
        return np.array([value_key(text) in keys for text in self.texts], bool)[self.codes]
