"""Cutting one table into site tables."""

import shutil
import tempfile
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

from wardround.client.harmonize.mapping import own_id
from wardround.client.quality.patient_ids import patient_column
from wardround.client.quality.profile import Profile
from wardround.client.reading import SiteTable, Source, Table, open_table
from wardround.client.reading.lookup import find_column
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.saving import with_plain_numbers, write_dictionary, write_parts
from wardround.common.errors import InputError
from wardround.common.io.files import explained, refuse_used_folder
from wardround.common.protocol.records import Ints
from wardround.simulations.partition import MAX_SITES, deal, file_names, shared_patients

BLANK_SITE = "unknown"
MOST_CLASSES = 10  # For a label skew, a number with more distinct values is a measurement.


class Split(dict[str, pd.DataFrame]):
    """A dict with each site's rows as a DataFrame, by the site's name. `run` takes it as `sites`.

    Attributes
    ----------
    notes : list of str
        What the user should know about the split.
    """

    notes: list[str]


def split(
    table: Source,
    *,
    by: str | None = None,
    sites: int | None = None,
    out: str | PathLike[str] | None = None,
    id: str | None = None,
    outcome: str | None = None,
    label_skew: float | None = None,
    size_skew: float | None = None,
    in_order: bool = False,
    seed: int = 0,
    sheet: str | None = None,
) -> Split:
    """Split one table into site tables, to simulate a federation.

    Give either `by` or `sites`. With `sites`, the rows of each patient stay together.

    Parameters
    ----------
    table : path or DataFrame
        The table to split.
    by : str, optional
        Make one site for each value of this column.
    sites : int, optional
        Make this number of sites. By default they are random and of equal size.
    out : path, optional
        A new or empty folder. It gets one CSV file for each site.
    id : str, optional
        The column that identifies the patient. By default it is taken from the table's settings, or detected.
    outcome : str, optional
        The column for `label_skew`.
    label_skew : float, optional
        Make `outcome` differ between sites. This is a Dirichlet parameter: 0.1 is very uneven, and 100 is even.
    size_skew : float, optional
        Make the sizes of the sites differ, in the same way.
    in_order : bool
        Make each site a block of rows, in the order of the table.
    seed : int
        The random seed.
    sheet : str, optional
        The sheet to read, if the table is a workbook.

    Returns
    -------
    Split
        A dict of DataFrames by site name, with `notes`.

    Examples
    --------
    >>> import pandas as pd
    >>> import wardround
    >>> table = pd.DataFrame({"hospital": ["north", "south", "north"], "age": [61, 47, 80]})
    >>> {name: len(rows) for name, rows in wardround.split(table, by="hospital").items()}
    {'north': 2, 'south': 1}
    """
    skewed = label_skew is not None or size_skew is not None
    if (by is None) == (sites is None):
        raise InputError("Give either --by COLUMN or --sites N.")
    if (by is not None) + skewed + in_order > 1:
        raise InputError("--by, --in-order and the skew options cannot be used together. Keep one.")
    if label_skew is not None and not outcome:
        raise InputError("--label-skew needs the column to skew. Name it with --outcome.")
    if seed < 0:
        raise InputError(f"--seed {seed}: give 0 or more.")
    if out:
        refuse_used_folder(Path(out))
    site = open_table(table, sheet=sheet)
    if site.table.linked:
        raise InputError(
            f"{site.table.source} is joined with other tables, and `split` divides only one. Give one table."
        )
    whole = with_plain_numbers(site.table)
    notes = list(whole.notes)
    id = find_column(whole, id, "--id") if id else own_id(whole, site.settings)
    if not id and site.settings.id is None:
        id = patient_column(whole)
    patients = pd.factorize(patient_keys(whole, id))[0] if id else np.arange(len(whole))

    if sites is None:
        names, site_of = _by_column(whole, find_column(whole, str(by), "--by"), site.settings.missing, notes)
        if shared := shared_patients(patients, site_of):
            notes.append(
                f"{shared} patient(s), identified by `{id}`, have rows at more than one site. So a model may be "
                "trained and tested on the same patient."
            )
    else:
        classes = _classes(whole, find_column(whole, outcome, "--outcome")) if outcome else None
        skews = {"label_skew": label_skew, "size_skew": size_skew}
        site_of = deal(patients, sites, seed, classes=classes, in_order=in_order, **skews)
        names = [f"site_{number:0{len(str(sites))}}" for number in range(1, sites + 1)]
        if patients.max() + 1 < len(patients):
            notes.append(f"The rows of each patient, identified by `{id}`, stay together.")

    groups = np.split(np.argsort(site_of, kind="stable"), np.bincount(site_of).cumsum()[:-1])
    rows = dict(sorted(zip(names, groups, strict=True), key=lambda pair: pair[0]))
    if out:
        _write_folder(Path(out), SiteTable(whole, site.settings), rows)
    as_given = isinstance(table, pd.DataFrame) and whole.cells == site.table.cells
    frame = table if as_given and isinstance(table, pd.DataFrame) else whole.labelled_frame()
    parts = Split({name: frame.iloc[positions] for name, positions in rows.items()})
    parts.notes = notes
    return parts


def _by_column(table: Table, column: str, missing: list[str], notes: list[str]) -> tuple[list[str], Ints]:
    levels = Profile(table, column, missing).levels
    blank = levels.rows < 0
    names = file_names([*levels.names[: MAX_SITES + 1], *[BLANK_SITE] * bool(blank.any())])
    if len(names) > MAX_SITES:
        raise InputError(
            f"{table.source}: `{column}` has over {MAX_SITES} values, which is too many sites. Name another column."
        )
    if blank.any():
        notes.append(f"{blank.sum()} row(s) have no `{column}`. They form the site `{names[-1]}`.")
    return names, np.where(blank, len(levels.names), levels.rows)


def _classes(table: Table, column: str) -> Ints:
    """Each row's class. A measurement is cut into fifths."""
    profile = Profile(table, column)
    if profile.numbers and len(profile.distinct) > MOST_CLASSES:
        return np.searchsorted(np.quantile(profile.ordered, [0.2, 0.4, 0.6, 0.8]), profile.numbers.values)
    return profile.levels.rows + 1


def _write_folder(out: Path, whole: SiteTable, rows: dict[str, Ints]) -> None:
    """Write every site's table, labels and settings, and put them in place only when all are complete."""
    own = whole.settings.model_dump(
        mode="json", include={"floor", "min_partners", "id", "missing", "columns"}, exclude_defaults=True
    )
    if not any(name.isidentifier() for name in whole.table.cells):
        own["header_row"] = 1
    with explained(f"write {out}", "Choose another place."):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
            draft = Path(scratch)
            write_parts(whole.table, {draft / f"{name}.csv": positions for name, positions in rows.items()})
            for name in rows:
                if whole.table.entries:
                    write_dictionary(whole.table, draft / "labels" / f"{name}.csv")
                if own:
                    (draft / f"{name}.toml").write_text(tomlkit.dumps({"format": 1} | own), encoding="utf-8")
            for path in list(draft.iterdir()):
                shutil.move(path, out)
