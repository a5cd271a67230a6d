"""What a check found. A report quotes cells, so it never leaves the site."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from wardround.client.quality.columns import ColumnQuality
from wardround.client.quality.findings import Finding
from wardround.common.io.formatting import brief, counted


@dataclass
class Report:
    """What `check` found in a table. It quotes cells, so keep it at the site.

    Attributes
    ----------
    source : str
        The table's path or name.
    rows : int
        The number of data rows.
    columns : list of ColumnQuality
        The quality of each of the table's columns.
    notes : list of str
        How the table was read.
    faults : list of str
        What must be corrected before the table can be used.
    duplicate_rows : int
        Rows that repeat an earlier row exactly.
    outlier_rows : int
        Rows that are statistical outliers.
    id : str or None
        The patient column, if one was named or found.
    patients, repeated_patients : int or None
        The number of patients, and of those with several rows. None without a patient column.
    correlated : list of dict
        Pairs of numbers that vary jointly, each with `first`, `second`, `pearson` and `spearman`.
    leaks : list of str
        The study's inputs that almost fully predict the outcome.
    mapping : list of dict
        For each of the study's columns: its name (`variable`), the table's column (`source`), the kind of
        match (`status`), the counts `missing`, `unreadable` and `impossible`, and `advice` in words.
    study : str or None
        The study's name, if a study was given.
    settings : str or None
        The site's TOML, in which the cures go. It may not exist yet.
    rows_without_outcome : int
        Rows in which the study's outcome is missing.
    problems : list of Finding
        All other findings, with their cures. The most serious come first.
    cohort : dict or None
        For a study with rules, formulas or one row a patient: the numbers of `patients` and of the `eligible`,
        what each of the `rules` `excluded`, and the values of each `derived` column.
    verdict : str
        Whether the table can take part, in one sentence.
    losses : list of str
        The rows, columns and cells that the study would lose, in sentences.
    frame : pandas.DataFrame
        `columns` as a table.
    """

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
    study: str | None = None
    settings: str | None = None
    rows_without_outcome: int = 0
    problems: list[Finding] = field(default_factory=list)
    cohort: dict[str, Any] | None = None

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each of the table's columns."""
        return pd.DataFrame(map(asdict, self.columns)).set_index("name")

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data.

        Returns
        -------
        dict
            What `wardround check --json` prints.
        """
        return {"format": 1, "verdict": self.verdict, "losses": self.losses} | asdict(self)

    @property
    def verdict(self) -> str:
        """Whether the table can take part, in one sentence."""
        if self.study is None:
            return "The table cannot be read." if self.faults else "The table can be read."
        if self.faults:
            return "The table cannot take part in the study."
        but = ", but some data will be lost" if self.losses else ""
        return f"The table can take part in the study{but}."

    @property
    def losses(self) -> list[str]:
        """What a study would lose, in sentences."""
        lines = []
        if self.rows_without_outcome:
            rows = "the cohort's" if self.cohort else f"{self.rows:,}"
            lines.append(f"{self.rows_without_outcome:,} of {rows} rows have no outcome.")
        unused = [match["variable"] for match in self.mapping if match["empty"]]
        if unused:
            share = f"{len(unused)} of the study's {len(self.mapping)} columns"
            lines.append(f"{share} will count as missing: {brief(unused)}.")
        lost = [problem for problem in self.problems if problem.weight == "lost" and problem.cells]
        if lost:
            cells = counted(sum(problem.cells for problem in lost), "cell")
            columns = brief(dict.fromkeys(problem.column for problem in lost))
            lines.append(f"{cells} will count as missing, in {columns}.")
        return lines

    def findings(self) -> list[str]:
        """What concerns the whole table, in sentences.

        Returns
        -------
        list of str
            What is wrong, for each of the `problems` that is not about one column.
        """
        return [problem.wrong for problem in self.problems if not problem.column]
