"""Drafting a study from tables."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from wardround.client.drafting import StudyDraft, Wishes, draft_study
from wardround.client.drafting.follow_up import FollowUpWishes
from wardround.client.reading import Entry, Source, find_site_tables, is_dictionary, open_table, read_entries
from wardround.client.reading.frames import cell_text
from wardround.client.reading.joining import first_cells
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing, write_text

Values = str | float | Iterable[str | float]


def init(
    tables: Source | Iterable[Source] | Mapping[str, Source],
    outcome: str,
    out: str | PathLike[str] | None = None,
    *,
    positive: Values = (),
    event: str | None = None,
    unit: str = "",
    horizon: float | Iterable[float] = (),
    competing: Values = (),
    entry: str | None = None,
    auxiliary: Values = (),
    id: str | None = None,
    include: Values = (),
    exclude: Values = (),
    missing: Mapping[str, Values] | None = None,
    sheet: str | None = None,
) -> StudyDraft:
    """Draft a study from tables or from a data dictionary.

    Read the draft before you run it. Remove each input that is not yet known when the prediction is made.

    Parameters
    ----------
    tables : path, DataFrame, list or dict
        One table, a folder of tables, a list of tables, or tables by site name. A data dictionary may be among
        them, or may be given alone.
    outcome : str
        The column to predict.
    out : path, optional
        A new study file to write.
    positive : value or list
        The values of the outcome that are an event.
    event : str, optional
        For a time to an event: the column that says how the follow-up ended. `outcome` is then the time, and
        `positive` are values of this column.
    unit : str, optional
        The unit of that time, such as "days".
    horizon : float or list
        The times by which the risk is wanted.
    competing : value or list
        The values of `event` that rule out the outcome's own event.
    entry : str, optional
        The column with the time from which each patient was followed, if that is later than 0.
    auxiliary : str or list
        Columns that are further targets. They are never inputs.
    id : str, optional
        The column that identifies the patient.
    include : str or list
        Columns to keep, although they would be left out.
    exclude : str or list
        Columns to leave out.
    missing : dict, optional
        Codes that mean missing, by column, as in `{"chol": 0}`. The key "*" means every column.
    sheet : str, optional
        The sheet to read in each workbook.

    Returns
    -------
    StudyDraft
        A `Study` that is ready to run. It also has `notes`, `left_out` and the file's `text`.

    Examples
    --------
    >>> import wardround
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
    >>> study = wardround.init(table, "target")
    >>> study.outcome.type, list(study.variables)
    ('binary', ['mean radius', 'mean texture'])
    """
    if out:
        refuse_existing(Path(out))
    horizons = [horizon] if isinstance(horizon, int | float) else list(horizon)
    if not event and (unit or horizons or _texts(competing) or entry):
        raise InputError(
            "--unit, --horizon, --competing and --entry are for a time to an event. Add --event."
        )
    sites, names, one_row = [], [], False
    dictionary: dict[str, Entry] = {}
    for name, source in _named(tables):
        site = open_table(source, name, sheet=sheet)
        one_row |= bool(site.table.linked)
        site = site._replace(table=first_cells(site.table))
        names.append(site.table.source)
        if is_dictionary(site.table) and outcome not in site.table.cells:
            dictionary |= read_entries(site.table)
        elif names.count(site.table.source) == 1:
            sites.append(site)
    if not names:
        raise InputError("No table was given. Name a file, a folder or a DataFrame.")
    for site in sites:
        site.table.describe({name: e for name, e in dictionary.items() if name not in site.table.entries})
    codes = {cell_text(name): _texts(values) for name, values in (missing or {}).items()}
    wishes = Wishes(
        cell_text(outcome),
        _texts(positive),
        _texts(auxiliary),
        id,
        _texts(include),
        _texts(exclude),
        codes,
        one_row,
        FollowUpWishes(event, unit, horizons, _texts(competing), entry) if event else None,
    )
    draft = draft_study(sites, dictionary, wishes, names[0] + (" or the other tables" if names[1:] else ""))
    if out:
        write_text(Path(out), draft.text)
    return draft


def _named(tables: Source | Iterable[Source] | Mapping[str, Source]) -> Iterable[tuple[str, Source]]:
    if isinstance(tables, Mapping):
        yield from ((str(name), source) for name, source in tables.items())
        return
    for at, source in enumerate([tables] if isinstance(tables, str | PathLike | pd.DataFrame) else tables, 1):
        if isinstance(source, str | PathLike) and Path(source).is_dir():
            yield from find_site_tables(Path(source)).items()
        else:
            yield f"table {at}", source


def _texts(values: Values) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [cell_text(value) for value in (values if several else [values])]  # type: ignore[union-attr]
