"""One thing that is wrong with a table, told so that a steward can put it right."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from wardround.common.protocol.records import Flags

# "lost": the study will go without some values. "doubt": it will use them, but they may be wrong.
# "note": nothing need be done. "unused": the column is not in the study.
Weight = Literal["lost", "doubt", "note", "unused"]
WEIGHTS: tuple[Weight, ...] = ("lost", "doubt", "note", "unused")
SAY_LEVELS = 'Answer with --confirm, or put an allowed value for each ? here. Put "" for missing.'


@dataclass(frozen=True)
class Finding:
    """`column` is the table's own name for it, or "" for the whole table. `toml` goes in the site's settings."""

    weight: Weight
    column: str
    wrong: str
    effect: str
    cure: str = ""
    allowed: str = ""
    toml: str = ""
    cells: int = 0


class Located(NamedTuple):
    """A finding with its rows, if it is about single cells or rows. `label` names it in a list of cells."""

    finding: Finding
    rows: Flags | None = None
    label: str = ""


def counted(count: int, one: str, several: str = "") -> str:
    """As in "1 cell is" and "2,000 cells are"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"
