"""Saving an export in the file format that its hospital uses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wardround.common.io.files import atomic, write_text
from wardround.simulations.demo.hospitals import Hospital


@dataclass(frozen=True)
class Export:
    """A table, and by header the descriptions and code labels that some formats keep."""

    table: pd.DataFrame
    descriptions: dict[str, str]
    labels: dict[str, dict[Any, str]]


def write_export(folder: Path, hospital: Hospital, export: Export) -> None:
    with atomic(folder / f"{hospital.name}{hospital.suffix}") as draft:
        if hospital.suffix == ".parquet":
            export.table.to_parquet(draft, index=False)
        elif hospital.suffix == ".xlsx":
            _write_workbook(draft, hospital, export.table)
        elif hospital.suffix in (".sav", ".dta"):
            _write_labelled(draft, export)
        else:
            _write_text(draft, hospital, export.table)
    if hospital.headers == "redcap":
        write_text(folder / f"{hospital.name}_dictionary.csv", _redcap_dictionary(export))


def _write_text(path: Path, hospital: Hospital, table: pd.DataFrame) -> None:
    def cell(value: object) -> object:  # Also in a column that holds text beside its numbers.
        return f"{value:.10g}".replace(".", hospital.decimal) if isinstance(value, float) else value

    cells = table.astype(object).map(cell, na_action="ignore")
    cells.to_csv(path, sep=hospital.separator, na_rep=hospital.blank, encoding=hospital.encoding, index=False)


def _write_workbook(path: Path, hospital: Hospital, table: pd.DataFrame) -> None:
    """A sheet as people keep one, with a title above and a count below."""
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Patients")
    rows = table.astype(object).fillna(hospital.blank).to_numpy().tolist()
    for row in [["Cohorte Sjögren : patients simulés"], [], list(table), *rows, [], ["Total", len(table)]]:
        sheet.append(row)
    book.save(path)


def _write_labelled(path: Path, export: Export) -> None:
    import pyreadstat

    write = pyreadstat.write_sav if path.suffix == ".sav" else pyreadstat.write_dta
    write(
        export.table,
        path,
        file_label="Simulated patients",
        column_labels=list(export.descriptions.values()),
        variable_value_labels=export.labels,
    )


def _redcap_dictionary(export: Export) -> str:
    rows = [
        {
            "Variable / Field Name": header,
            "Form Name": "simulated_registry",
            "Field Type": "radio" if header in export.labels else "text",
            "Field Label": description,
            "Choices, Calculations, OR Slider Labels": " | ".join(
                f"{code}, {label.capitalize()}" for code, label in export.labels.get(header, {}).items()
            ),
            "Text Validation Type OR Show Slider Number": ""
            if header in export.labels or not place
            else "number",
        }
        for place, (header, description) in enumerate(export.descriptions.items())
    ]
    return pd.DataFrame(rows).to_csv(index=False, lineterminator="\n")
