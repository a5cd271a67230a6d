"""What a check found. A report quotes cells, so it never leaves the site."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from wardround.client.quality.columns import ColumnQuality
from wardround.client.quality.findings import Finding, counted
from wardround.common.io.formatting import brief


@dataclass
class Report:
    """`faults` are what must be put right before the table can be used, and `problems` all else, with cures."""

    source: str
    rows: int
    columns: list[ColumnQuality]
    notes: list[str]
    faults: list[str]
    duplicate_rows: int = 0
    outlier_rows: int = 0
    id: str | None = None
    patients: int | None = None
    repeated_patients: int | None = None
    correlated: list[dict[str, Any]] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    mapping: list[dict[str, Any]] = field(default_factory=list)
    study: str | None = None  # Its name.
    settings: str | None = None  # The site's TOML, in which the cures go. It need not exist yet.
    rows_without_outcome: int = 0
    problems: list[Finding] = field(default_factory=list)

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each of the table's columns."""
        return pd.DataFrame(map(asdict, self.columns)).set_index("name")

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, "verdict": self.verdict, "losses": self.losses} | asdict(self)

    @property
    def verdict(self) -> str:
        """Whether the table can take part, in one sentence."""
        if self.study is None:
            return "The table cannot be read." if self.faults else "The table can be read."
        if self.faults:
            return "The table cannot take part in the study."
        return f"The table can take part in the study{', but some data will be lost' * bool(self.losses)}."

    @property
    def losses(self) -> list[str]:
        """What a study would go without, in sentences."""
        lines = []
        if self.rows_without_outcome:
            lines.append(f"{self.rows_without_outcome:,} of {self.rows:,} rows have no outcome.")
        unused = [
            match["variable"]
            for match in self.mapping
            if match["status"] in ("absent", "misfit", "withheld") or match["missing"] == self.rows
        ]
        if unused:
            lines.append(
                f"{len(unused)} of the study's {len(self.mapping)} columns will count as missing: {brief(unused)}."
            )
        lost = [problem for problem in self.problems if problem.weight == "lost" and problem.cells]
        if lost:
            cells = counted(sum(problem.cells for problem in lost), "cell")
            columns = brief(dict.fromkeys(problem.column for problem in lost))
            lines.append(f"{cells} will count as missing, in {columns}.")
        return lines

    def findings(self) -> list[str]:
        """What concerns the whole table, in sentences."""
        return [problem.wrong for problem in self.problems if not problem.column]
