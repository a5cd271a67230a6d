"""One thing that is wrong with a table, and how a steward can correct it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from wardround.common.protocol.records import Flags

Weight = Literal["lost", "doubt", "note", "unused"]
WEIGHTS: tuple[Weight, ...] = ("lost", "doubt", "note", "unused")
ALLOWED_DATE = "A date, such as 2021-03-31 or 2021-03-31 14:30."
SAY_LEVELS = 'Answer with --confirm, or replace each ? below with an allowed value. Use "" for missing.'


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a table, or that may be.

    Attributes
    ----------
    weight : {"lost", "doubt", "note", "unused"}
        "lost": the study will not have some values. "doubt": it will use them, but they may be wrong.
        "note": nothing needs to be done. "unused": the column is not in the study.
    column : str
        The table's own name for the column, or "" for the whole table.
    wrong : str
        What is wrong.
    effect : str
        What a study does with these cells.
    cure : str
        What the steward can do.
    allowed : str
        The values that are allowed, where that is known.
    toml : str
        Lines to paste into the site's settings.
    cells : int
        How many cells it is about, or 0 if it is about a whole column or whole rows.
    """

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


def allowed_number(limits: tuple[float, float] | None, unit: str = "") -> str:
    """As in "0.1 to 15 mg/dL", or "A number in mg/dL." where there are no limits."""
    if limits:
        return f"{limits[0]:g} to {limits[1]:g} {unit}".strip()
    return f"A number in {unit}." if unit else "A number."
