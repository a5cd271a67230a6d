"""Virtual patients (synthetic data) for one table, at the hospital."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wardround.client.augment import MAX_AUC, MIN_PATIENTS, Membership, Tested, make_tested
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.harmonize.records import Harmonized
from wardround.client.harmonize.values import read_column
from wardround.client.reading import Source, Table, open_table
from wardround.client.reading.numbers import parse
from wardround.client.reading.words import NO_YES, meaning, value_key
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, refuse_existing
from wardround.common.io.spreadsheet import write_csv
from wardround.common.protocol.records import Floats
from wardround.common.statistics.fidelity import Fidelity
from wardround.common.study.study import Study, StudySource
from wardround.common.study.variables import SecondReading, Target, Variable

NOT_ANONYMOUS = (
    "Virtual patients are not anonymous: a stronger test than ours may show who is in the real table. "
    "Protect them like patient data."
)


class Augmented(NamedTuple):
    """Virtual patients, with their fidelity. It unpacks as `table, fidelity, notes`.

    Attributes
    ----------
    table : DataFrame
        The virtual patients, in the study's variables and units.
    fidelity : Fidelity
        How closely they follow the real patients, and the results of the membership tests.
    notes : list of str
        What the user should know about them.
    """

    table: pd.DataFrame
    fidelity: Fidelity
    notes: list[str]


def augment(
    table: Source,
    study: StudySource,
    ratio: float | None = None,
    out: str | Path | None = None,
    seed: int | None = None,
) -> Augmented:
    """Make virtual patients (synthetic data) from one table, and measure their fidelity.

    Virtual patients are not anonymous. Protect them like patient data.

    Parameters
    ----------
    table : path or DataFrame
        The real patients. A TOML of settings beside the file is applied.
    study : Study, path or dict
        The study, which names the columns to generate.
    ratio : float, optional
        Virtual rows for each real row. By default the study's `augmentation.ratio`, or 2.
    out : path, optional
        A new CSV file to write.
    seed : int, optional
        The random seed. By default the study's, or 0.

    Returns
    -------
    Augmented
        The virtual patients, their fidelity, and notes.

    Raises
    ------
    InputError
        If the table is too small, or the virtual patients would show who is in it. Nothing is written then.

    Examples
    --------
    >>> import wardround
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
    >>> virtual, fidelity, notes = wardround.augment(table, wardround.init(table, "target"), ratio=2)
    >>> len(table), len(virtual)
    (569, 1138)
    """
    overrides = {"augmentation.ratio": ratio, "seed": seed}
    study = Study.load(study).changed({k: v for k, v in overrides.items() if v is not None}, "augment")
    if out is not None:
        if Path(out).suffix.lower() not in ("", ".csv", ".txt"):
            raise InputError(f"{out} would be written as CSV. Give it a name that ends in .csv.")
        refuse_existing(Path(out))
    source, settings = open_table(table)
    harmonized = harmonize(source, study, settings)
    values = harmonized.values.to_numpy(np.float64)
    floor = max(settings.floor, study.floor)
    needed = max(MIN_PATIENTS, floor)

    tested = make_tested(values, study, seed=study.seed, floor=floor, patients=harmonized.patients)
    virtual = tested.virtual
    if not len(virtual.values):
        raise InputError(
            f"{source.source} gives no virtual patients. At least {needed} patients must have the same class of "
            f"`{study.outcome.predicted}`, and the ratio must give at least one row. Use a larger table or ratio."
        )
    if tested.failure:
        raise InputError(_unsafe(source.source, tested.failure, study))
    spellings = {
        name: _own_spellings(source, harmonized, name, column)
        for name, column in study.columns.items()
        if column.labels
    }
    for target in study.targets.values():
        if target.competing:  # The commonest value without the event may be a competing one.
            spellings[target.event][0] = target.negative[0]
    frame = _in_words(virtual.values, study, spellings)
    if out is not None:
        write_csv(frame, Path(out), mode=PRIVATE)
    notes = [
        f"`{study.outcome.predicted}` = {spellings[study.outcome.predicted][code]} has fewer than {needed} patients, "
        "so no virtual patients have it."
        for code in virtual.skipped
    ]
    if empty := [f"`{name}`" for name, cells in harmonized.values.items() if cells.isna().all()]:
        notes.append(f"No usable values were found for {', '.join(empty)}. `wardround check` says why.")
    return Augmented(frame, tested.fidelity, [*notes, *_safety_notes(tested), NOT_ANONYMOUS])


def _unsafe(source: str, failure: Membership, study: Study) -> str:
    who = (
        "patients"
        if failure.code is None
        else f"patients with the rarest value of `{study.outcome.predicted}`"
    )
    return (
        f"No virtual patients were written, because they would show who is in {source}. Their membership AUC "
        f"is {failure.nearness():.2f}, and the limit is {MAX_AUC:.2f}. The table has too few {who} for "
        f"{len(study.columns):,} columns. Use a study with fewer variables, or a table with more patients."
    )


def _safety_notes(tested: Tested) -> list[str]:
    notes = []
    protection = tested.virtual.protection
    if protection.caution > 1 or protection.looseness > 1:
        notes.append(
            "The first virtual patients were too close to the real ones. These were made again with more "
            "protection, so they follow the real table less closely."
        )
    if any((part.membership_auc or 0) > MAX_AUC for part in (tested.fidelity, tested.fidelity.rare) if part):
        notes.append(
            f"A membership AUC is above {MAX_AUC:.2f}. The test is uncertain when there are few patients. With "
            "few columns, a combination of values that no virtual patient has can also show that a real one has it."
        )
    return notes


def _in_words(values: Floats, study: Study, spellings: Mapping[str, list[str]]) -> pd.DataFrame:
    """The inverse of harmonizing. Ids, if the study has them, are new."""
    columns: dict[str, Any] = {study.id: [f"virtual-{i + 1}" for i in range(len(values))]} if study.id else {}
    for cells, name in zip(values.T, study.columns, strict=True):
        if name in spellings:
            codes = np.nan_to_num(cells, nan=-1).astype(np.intp)
            columns[name] = pd.Series(spellings[name]).array.take(codes, allow_fill=True)
        else:
            columns[name] = cells
    for name, column in study.columns.items():
        if isinstance(column, SecondReading):  # Competing events go back into the event's own column.
            competing, ended = columns.pop(name) == spellings[name][1], columns[column.of]
            columns[column.of] = pd.Series(ended).mask(
                competing & (ended == spellings[column.of][0]), spellings[name][1]
            )
    return pd.DataFrame(columns)


def _own_spellings(table: Table, harmonized: Harmonized, name: str, column: Variable | Target) -> list[str]:
    """The table's most common spelling of each code, if the study reads them without the site's settings."""
    spellings = _spellings(column)
    if not (source := harmonized.columns[name].source) or name in harmonized.lost:
        return spellings
    cells = table.cells[source]
    codes = harmonized.readings[name].values
    own = list(spellings)
    for code in np.unique(codes[~np.isnan(codes)]).astype(int):
        own[code] = cells.texts[np.bincount(cells.codes[codes == code]).argmax()]
    back = read_column(Table.from_frame(pd.DataFrame({"own": own})), "own", name, column, SiteSettings())
    return own if not back.misfit and back.values.tolist() == list(range(len(own))) else spellings


def _spellings(column: Variable | Target) -> list[str]:
    """For each code, a value that the study reads as that code."""
    if not isinstance(column, Target) or not (column.positive or column.negative):
        return column.labels
    event = column.positive[0] if column.positive else "yes"
    if column.negative:
        return [column.negative[0], event]
    if parse(event):
        taken = {value_key(value) for value in (*column.positive, *column.missing)}
        return [next(str(number) for number in count() if value_key(str(number)) not in taken), event]
    return ["no" if meaning(event, NO_YES) == 1 else f"not {event}", event]
