"""What comes of reading one column in a study's terms."""

from dataclasses import dataclass, field

from wardround.client.reading.units.scales import TwoParts
from wardround.common.protocol.records import Flags, Floats

FEW_STRAYS = 4  # So few bad cells beside good ones are typing errors, even in a very short table.


@dataclass(frozen=True)
class Reading:
    """One column in the study's terms. `misfit` says why it may not be used, and quotes no cell."""

    values: Floats
    unreadable: Flags
    impossible: Flags
    conversion: str = ""
    misfit: str = ""
    levels: dict[str, str] = field(default_factory=dict)  # The level of each cell text; "" is unknown.
    unit: str = ""  # that the site states
    likelier_unit: str = ""  # in which the values seem to be instead
    parts: TwoParts | None = None
