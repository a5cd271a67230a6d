"""Cutting one table into site tables."""

import shutil
import tempfile
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

from wardround.client.harmonize.mapping import find_column, own_id
from wardround.client.quality.patient_ids import patient_column
from wardround.client.quality.profile import Profile
from wardround.client.reading import SiteTable, Source, Table, open_table
from wardround.client.reading.patient_keys import patient_keys
from wardround.client.reading.saving import with_plain_numbers, write_dictionary, write_parts
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_used_folder
from wardround.common.protocol.records import Ints
from wardround.simulations.partition import MAX_SITES, deal, file_names, shared_patients

BLANK_SITE = "unknown"


class Split(dict[str, pd.DataFrame]):
    """Each site's rows by its name, and `notes` on what the user should know."""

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
    """Cut a table by the column `by`, or into so many `sites`, and write a CSV a site to the folder `out`.

    Sites are even and random unless a Dirichlet `label_skew` (on `outcome`) or `size_skew` is given, or
    `in_order` asks for blocks of rows. They keep each patient's rows together.
    """
    skewed = label_skew is not None or size_skew is not None
    if (by is None) == (sites is None):
        raise InputError("Give either --by COLUMN or --sites N.")
    if (by is not None) + skewed + in_order > 1:
        raise InputError("--by, --in-order and the skews exclude each other. Keep one.")
    if label_skew is not None and not outcome:
        raise InputError("--label-skew needs the column to skew. Name it with --outcome.")
    if seed < 0:
        raise InputError(f"--seed {seed}: give 0 or more.")
    if out:
        refuse_used_folder(Path(out))
    site = open_table(table, sheet=sheet)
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
                f"{shared} patient(s), by `{id}`, have rows at more than one site. A model that is tested on "
                "one such site has seen them at another."
            )
    else:
        classes = _classes(whole, find_column(whole, outcome, "--outcome")) if outcome else None
        site_of = deal(
            patients,
            sites,
            seed,
            classes=classes,
            label_skew=label_skew,
            size_skew=size_skew,
            in_order=in_order,
        )
        names = [f"site_{number:0{len(str(sites))}}" for number in range(1, sites + 1)]
        if patients.max() + 1 < len(patients):
            notes.append(f"The rows of each patient, by `{id}`, stay together.")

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
            f"{table.source}: `{column}` has over {MAX_SITES} values, the limit for sites. Name another."
        )
    if blank.any():
        notes.append(f"{blank.sum()} row(s) have no `{column}`. They form the site `{names[-1]}`.")
    return names, np.where(blank, len(levels.names), levels.rows)


def _classes(table: Table, column: str) -> Ints:
    """Each row's class. A measurement is cut into fifths."""
    profile = Profile(table, column)
    if profile.numbers and len(profile.distinct) > 10:
        return np.searchsorted(np.quantile(profile.ordered, [0.2, 0.4, 0.6, 0.8]), profile.numbers.values)
    return profile.levels.rows + 1


def _write_folder(out: Path, whole: SiteTable, rows: dict[str, Ints]) -> None:
    """Write every site's table, labels and settings, and put them in place only when all are whole."""
    own = whole.settings.model_dump(
        mode="json", include={"floor", "min_partners", "id", "missing", "columns"}, exclude_defaults=True
    )
    if not any(name.isidentifier() for name in whole.table.cells):
        own["header_row"] = 1
    try:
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
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None
