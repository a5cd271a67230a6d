"""Scoring a table with a saved model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardround.client.harmonize.harmonize import harmonize_columns
from wardround.client.harmonize.records import Harmonized
from wardround.client.reading import Source, open_table
from wardround.client.reading.frames import as_series
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing
from wardround.common.io.spreadsheet import write_csv
from wardround.common.models.model_file import Model
from wardround.common.protocol.records import Floats
from wardround.common.protocol.site_steps import DOUBT
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.unit_check import doubt_about

MOST_COMPARED = 10_000  # The rows that the check of units reads. More would only take longer.


def predict(
    model: Model | str | Path,
    table: Source,
    out: str | Path | None = None,
    *,
    explain: bool = False,
    allow_absent: bool = False,
    trust_scale: bool = False,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Score a table with a trained model.

    The table is read as at a site. Unknown levels and impossible values are treated as missing.

    Parameters
    ----------
    model : Model or path
        The model, its `model.json`, or the folder of a run.
    table : path or DataFrame
        The patients to score, with the raw columns that the study's formulas read. A TOML of settings beside the
        file is applied. A site's TOML stands for its tables. The study's rules exclude nobody here.
    out : path, optional
        A new CSV file to write.
    explain : bool
        Also return `score`, `baseline` and a column `contribution_<variable>` for each variable. The baseline and
        the contributions add up to the score: the log odds or log hazard, the value, or the predicted class's score.
    allow_absent : bool
        Treat an absent column as missing, even if every training site had it.
    trust_scale : bool
        Accept numbers that seem to be in another unit than the training data.
    sheet : str, optional
        The sheet to read, if the table is a workbook.

    Returns
    -------
    DataFrame
        One row for each row of `table`, in the same order. `prediction` is the risk, the value or the most likely
        class. A multiclass model adds `p_<class>` for each class. A survival model adds `risk_<T>` for each horizon,
        and its `prediction` is the first of them. `attrs["notes"]` says what could not be used.
        If the study made one row a patient, so does this, with the patient's id in the first column.

    Raises
    ------
    InputError
        If a column is absent, does not fit its variable, or is clearly in another unit.

    Examples
    --------
    >>> import wardround
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer(as_frame=True).frame[["mean radius", "mean texture", "target"]]
    >>> study = wardround.init(table, "target").changed({"model.kind": "linear"})
    >>> model = wardround.run(study, wardround.split(table, sites=3)).model
    >>> scores = wardround.predict(model, table, explain=True)
    >>> list(scores.columns)
    ['prediction', 'score', 'baseline', 'contribution_mean radius', 'contribution_mean texture']
    """
    model = model if isinstance(model, Model) else Model.load(model)
    if out is not None:
        refuse_existing(Path(out))
    source, settings = open_table(table, sheet=sheet, keep_blank_rows=not model.cohort.one_row)
    harmonized = harmonize_columns(source, model.recipe.only(model.inputs), settings)
    notes = _notes(model, harmonized, source.source, settings, allow_absent)
    if faults := harmonized.cohort.faults:
        raise InputError(faults[0])
    if not trust_scale:
        notes += _check_scales(model, harmonized, source.source)

    values = harmonized.values.to_numpy()
    scores = model.predictor.scores(values)
    horizons = model.outcome.horizons
    predicted = (
        model.predictor.predict(values, horizons) if horizons else model.outcome.outcome_type.mean(scores)
    )
    columns: dict[str, object] = {"prediction": predicted[:, 0]}
    columns |= {f"risk_{horizon:.12g}": risk for horizon, risk in zip(horizons, predicted.T, strict=False)}
    if labels := model.outcome.levels:
        columns["prediction"] = _as_written(labels)[predicted.argmax(axis=1)]
        columns |= {f"p_{label}": risk for label, risk in zip(labels, predicted.T, strict=True)}
    if explain:
        columns |= _explanation(model, values, scores)
    rows = harmonized.cohort.rows
    frame = pd.DataFrame(columns, index=table.index[rows] if isinstance(table, pd.DataFrame) else None)
    if (model.cohort.one_row or source.linked) and (id := harmonized.id_source):
        frame.insert(0, id, as_series(source.cells[id]).to_numpy()[rows], allow_duplicates=True)
    elif model.cohort.one_row:
        notes.append("No column identifies the patient, so each row was scored as a patient of its own.")
    frame.attrs["notes"] = notes
    if out is not None:
        write_csv(frame, Path(out))
    return frame


def _notes(
    model: Model, harmonized: Harmonized, source: str, settings: SiteSettings, allow_absent: bool
) -> list[str]:
    if all(record.status == "absent" for record in harmonized.columns.values()):
        first = next(iter(harmonized.columns))
        raise InputError(f"{source} has none of the model's variables, such as `{first}`. Check the file.")
    notes = []
    for name in _needed(model, harmonized):
        record = harmonized.columns[name]
        if record.status == "misfit":
            raise InputError(
                f"{source}: the column `{record.source}` does not fit `{name}`: {record.reason}. "
                f"Correct it, or give its `unit` or `levels` {_in_settings(name)}."
            )
        if record.status == "absent":
            if not (allow_absent or name in model.optional or name in settings.columns):
                hint = f" Is it `{record.suggestion}`?" if record.suggestion else ""
                raise InputError(
                    f"{source} has no column `{name}`, which every training site had.{hint} Add it, name its "
                    f"`source` {_in_settings(name)}, or add --allow-absent to score without it."
                )
            notes.append(f"`{name}` is absent, and was treated as missing.")
        elif unusable := record.unreadable + record.impossible:
            notes.append(f"`{name}`: {unusable} unknown or impossible value(s) were treated as missing.")
        elif len(harmonized.values) > 1 and np.isnan(harmonized.cohort.values[name]).all():
            notes.append(f"`{name}` is empty in every row.")
        if DOUBT in record.conversion:
            notes.append(f"`{name}`: {record.conversion.replace(DOUBT, '')}.")
    return notes


def _needed(model: Model, harmonized: Harmonized) -> list[str]:
    """The columns behind the inputs that the model uses. One that was read as it is needs no others."""
    recipe, records = model.recipe, harmonized.columns
    needed = {name for j, name in enumerate(model.inputs) if j not in model.predictor.unused}
    for name in reversed(recipe.order):
        if name in needed and not (name in recipe.formulas and records[name].source):
            needed.update(recipe.needs(name))
    # What a formula lacks is told of its sources.
    return [name for name in records if name in needed and harmonized.lost.get(name, name) == name]


def _check_scales(model: Model, harmonized: Harmonized, source: str) -> Iterator[str]:
    """Refuses a number that is surely in another unit, and gives a note for one that may be."""
    for name, usual in model.usual.items():
        values = harmonized.values[name].iloc[:MOST_COMPARED].dropna().to_numpy()
        if not (doubt := doubt_about(Groups.exact(values), usual, "the training sites had")):
            continue
        cure = f"If its unit differs, convert it, or give its `unit` or `factor` {_in_settings(name)}."
        note = f"`{name}` {doubt.text}. {cure}"
        if doubt.sure:
            raise InputError(f"{source}: {note} If the values are right, add --trust-scale.")
        yield note


def _in_settings(name: str) -> str:
    return f"under [columns.{name}] in a TOML with the same name as the table"


def _as_written(labels: list[str]) -> NDArray[Any]:
    """Classes that are whole numbers come back as numbers, so that they compare equal to the table's."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", label, re.ASCII) for label in labels)
    return np.array(labels, dtype=int if whole else object)


def _explanation(model: Model, values: Floats, scores: Floats) -> dict[str, Floats]:
    rows = np.arange(len(values))
    output = scores.argmax(axis=1)
    score = scores[rows, output]
    parts = model.predictor.contributions(values)[rows, :, output]
    named = {f"contribution_{name}": part for name, part in zip(model.variables, parts.T, strict=True)}
    return {"score": score, "baseline": score - parts.sum(axis=1), **named}
