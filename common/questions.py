"""What the coordinator asks about a site's table, whatever the model. client/describe.py answers them."""

from typing import ClassVar

from wardround.common.fidelity import Fidelity
from wardround.common.floor import Groups
from wardround.common.moves import RelayStep
from wardround.common.records import Record
from wardround.common.rows import Whole
from wardround.common.variables import Augmentation

Count = int | None  # None stands for "some, but fewer than the floor".


class ColumnNote(Record):
    source: str | None  # The site's name for the column.
    status: str
    suggestion: str | None
    conversion: str
    unreadable: Count
    impossible: Count


class Greeting(Record):
    name: str
    version: str
    floor: int
    key: str  # The public half of the site's masking key.
    fingerprint: str  # Changes with the site's data or mapping, and tells nothing about either.
    takes_part: bool  # Whether it has enough labelled patients.
    rows: Count  # With an outcome.
    patients: Count
    without_outcome: Count
    columns: dict[str, ColumnNote]


class Greet(RelayStep):
    """The site's name, floor and public key, its numbers of rows, and which columns it matched."""

    sees: ClassVar = Whole
    reply: ClassVar = Greeting


class Description(Record):
    rows: int
    patients: int  # With an outcome.
    # For each of the study's columns. A class under the floor is given as half the floor.
    columns: list[Groups]
    associations: list[float | None]  # Each input's rank correlation with the outcome.
    correlated: list[tuple[int, int]]


class Describe(RelayStep):
    """Each variable's distribution in groups of at least the floor, and its correlation with the outcome."""

    sees: ClassVar = Whole
    reply: ClassVar = Description
    columns: int
    correlated: bool

    def check(self, reply: Description, view: Whole) -> None:
        pairs = [j for pair in reply.correlated for j in pair]
        if len(reply.columns) != self.columns or not all(0 <= j < len(reply.associations) for j in pairs):
            raise ValueError("it describes other columns than the study's")


class SiteFidelity(Record):
    fidelity: Fidelity


class MeasureFidelity(RelayStep):
    """A few figures on how closely virtual patients follow real ones. No virtual row leaves."""

    sees: ClassVar = Whole
    reply: ClassVar = SiteFidelity
    augmentation: Augmentation
    seed: int
