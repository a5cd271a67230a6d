"""The formats that hold one table with typed columns: Parquet, SPSS, Stata and SAS."""

from pathlib import Path

import pandas as pd

from wardround.client.reading.cells import Cells, Entry
from wardround.client.reading.clocks import as_times, find_clock
from wardround.client.reading.frames import cell_text
from wardround.client.reading.limits import check_size, refusing_damage
from wardround.client.reading.table import Table
from wardround.client.reading.words import value_key
from wardround.client.settings import FileSettings
from wardround.common.errors import InputError


def read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    with refusing_damage(path), pyarrow.parquet.ParquetFile(path) as file:
        check_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
        content = file.read()
        content.validate(full=True)
        return Table.from_frame(content.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), str(path))


def read_labelled(path: Path, settings: FileSettings) -> Table:
    """Codes stay codes, with their labels beside them. The file's own missing values are missing."""
    import pyreadstat

    kind = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix.lower(), path.suffix.lower()[1:])
    read = getattr(pyreadstat, f"read_{kind}")
    with refusing_damage(path):
        try:
            _, about = read(path, metadataonly=True, encoding=settings.encoding)
            check_size(str(path), about.number_rows or 0, about.number_columns)
            # Its own conversion fails on a far date, and wraps a length of time round at 24 hours.
            frame, about = read(path, encoding=settings.encoding, disable_datetime_conversion=True)
        except UnicodeError:
            raise InputError(
                f'{path} is not in UTF-8. Give its `encoding`, such as "cp1252", in its settings (TOML).'
            ) from None
        # Stata's usual numbers have single precision, and 1.1 would come as 1.100000023841858.
        singles = [name for name, stored in about.readstat_variable_types.items() if stored == "float"]
        table = Table.from_frame(frame.astype(dict.fromkeys(singles, "float32")), str(path))
    for name, own in zip(frame, table.cells, strict=True):
        labels = about.variable_value_labels.get(name, {})
        table.entries[own] = Entry(
            description=(about.column_names_to_labels.get(name) or "").strip(),
            labels={value_key(cell_text(code)): str(label).strip() for code, label in labels.items()},
        )
        clock = find_clock(kind, about.original_variable_types.get(name) or "")
        if clock and frame[name].dtype.kind in "iuf":
            table.cells[own] = Cells(as_times(frame[name].to_numpy(float), clock))
    return table
