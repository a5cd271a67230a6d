"""The formats that hold one table with typed columns: Parquet, SPSS, Stata and SAS."""

from pathlib import Path

import pandas as pd

from wardround.client.reading.cells import Entry
from wardround.client.reading.frames import cell_text
from wardround.client.reading.limits import check_size, damaged
from wardround.client.reading.table import Table
from wardround.client.reading.words import value_key
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError


def read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    except (pa.ArrowException, OSError) as error:
        raise damaged(path, error) from None
    return Table.from_frame(frame, str(path))


def read_labelled(path: Path, settings: SiteSettings) -> Table:
    """Codes stay codes, with their labels beside them. The file's own missing values are missing."""
    import pyreadstat

    kind = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix.lower(), path.suffix.lower()[1:])
    read = getattr(pyreadstat, f"read_{kind}")
    try:
        _, about = read(path, metadataonly=True, encoding=settings.encoding)
        check_size(str(path), about.number_rows or 0, about.number_columns)
        frame, about = read(path, encoding=settings.encoding)
    except UnicodeError:
        raise InputError(
            f'{path} is not in UTF-8. Give its `encoding`, such as "cp1252", in the TOML named after it.'
        ) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise damaged(path, error) from None
    table = Table.from_frame(frame, str(path))
    for name, description in about.column_names_to_labels.items():
        labels = about.variable_value_labels.get(name, {})
        table.entries[name] = Entry(
            description=(description or "").strip(),
            labels={value_key(cell_text(code)): str(label).strip() for code, label in labels.items()},
        )
    return table
