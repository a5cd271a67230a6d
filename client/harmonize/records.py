"""A harmonized table, with a record of how each column got there."""

from dataclasses import dataclass, field

import pandas as pd

from wardround.client.cohort.building import SiteCohort
from wardround.client.harmonize.mapping import ColumnStatus
from wardround.client.harmonize.values.reading import Reading
from wardround.common.protocol.records import Words
from wardround.common.protocol.site_steps import DOUBT

FIRST_VALUE = f"{DOUBT}patients have it in several REDCap events or forms, and the first is used"
NOT_COMPUTED = f"{DOUBT}it was read from the table, and not computed by the study's formula"


@dataclass(frozen=True)
class ColumnRecord:
    """How one study column was filled. It holds no cell's text. No cell is in two of its counts."""

    source: str | None
    status: ColumnStatus
    suggestion: str | None = None
    conversion: str = ""
    missing: int = 0
    unreadable: int = 0
    impossible: int = 0
    reason: str = ""  # Why a misfit does not fit.


@dataclass(frozen=True)
class Harmonized:
    """`values` is what a model sees of the patients who meet the rules, coded as common/study/variables.py says."""

    values: pd.DataFrame
    columns: dict[str, ColumnRecord]  # Sources too.
    cohort: SiteCohort = field(repr=False)
    keys: Words | None  # Of the patient in each row of the site's main table.
    id_source: str | None
    id_guessed: bool  # Whether neither the study nor the site's settings named `id_source`.
    readings: dict[str, Reading] = field(repr=False)  # These quote cells.
    lost: dict[str, str]  # The columns that can have no value, each with the absent one that is the cause.

    @property
    def patients(self) -> Words | None:
        """For each row of `values`."""
        return None if self.keys is None else self.keys[self.cohort.rows[self.cohort.kept]]
