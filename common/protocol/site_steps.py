"""What the coordinator asks about a site's table, whatever the model. client/answering/describe.py answers them."""

from typing import ClassVar

from wardround.common.protocol.moves import RelayStep
from wardround.common.protocol.records import Record, added
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.fidelity import Fidelity
from wardround.common.statistics.groups import Groups
from wardround.common.study.variables import Augmentation

Count = int | None  # None stands for "some, but fewer than the floor".

# These start some parts of a `conversion`: one that the study lead should look into, and a unit that stays as it is.
DOUBT, LEFT_IN = "Check: ", "left in "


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
    min_partners: int
    key: str  # The public half of the site's masking key.
    signature: str = added("")  # Of that key, at a real site.
    fingerprint: str  # Changes with the site's data or mapping, and tells nothing about either.
    empty: bool  # Whether no row has an outcome or an auxiliary label.
    rows: Count  # With an outcome. It carries noise, as does the next.
    patients: Count
    rare_class: int | None  # The smaller class of a binary outcome, if it has fewer patients than the floor.
    without_outcome: Count
    id: str | None  # The column that tells patients apart, if the site chose it unasked.
    twins: bool  # Whether many rows are copies of others.
    columns: dict[str, ColumnNote]


class Greet(RelayStep):
    """The site's name, limits and public key, its rough numbers of rows and patients, and which columns it matched."""

    sees: ClassVar = Whole
    reply: ClassVar = Greeting


class Description(Record):
    rows: int | None  # With an outcome. None where it was not asked for, like the next.
    patients: int | None
    events: int | None
    event_rate: float  # Rough, and 0 where a class is under the floor.
    missing: list[float]  # Each input's share of missing values.
    columns: list[Groups]  # For each of the study's columns; empty but for a number.
    shares: list[float | None]  # Of the second level, for each binary input.
    associations: list[float | None]  # Each input's rank correlation with the outcome,
    evidence: list[int]  # and about how many patients it rests on.


class Describe(RelayStep):
    """Its rows, patients and outcomes. With noise: each variable's rough distribution and link to the outcome."""

    sees: ClassVar = Whole
    reply: ClassVar = Description
    inputs: int
    columns: int
    # One site gives no exact count, where the pooled total would otherwise give back one that is hidden.
    sizes: bool
    exact_events: bool

    def check(self, reply: Description, view: Whole) -> None:
        by_input = {len(reply.missing), len(reply.shares), len(reply.associations), len(reply.evidence)}
        if len(reply.columns) != self.columns or by_input != {self.inputs}:
            raise ValueError("it describes other columns than the study's")


class Pairs(Record):
    pairs: list[tuple[int, int]]


class CorrelatedPairs(RelayStep):
    """Which pairs of variables vary together closely at the site."""

    sees: ClassVar = Whole
    reply: ClassVar = Pairs
    inputs: int

    def check(self, reply: Pairs, view: Whole) -> None:
        if not all(0 <= j < self.inputs for pair in reply.pairs for j in pair):
            raise ValueError("it names other variables than the study's")


class SiteFidelity(Record):
    fidelity: Fidelity


class MeasureFidelity(RelayStep):
    """A few figures on how closely virtual patients follow real ones. No virtual row leaves."""

    sees: ClassVar = Whole
    reply: ClassVar = SiteFidelity
    augmentation: Augmentation
    seed: int
