"""Scoring a table with a saved model."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardround.client.harmonize.harmonize import Harmonized, harmonize_columns
from wardround.client.reading import Source, open_table
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing
from wardround.common.io.spreadsheet import write_csv
from wardround.common.models.model_file import Model
from wardround.common.protocol.records import Floats
from wardround.common.protocol.site_steps import DOUBT
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.unit_check import doubt_about

# These fill in between a model's three percentiles.
NORMAL_SCORES = [NormalDist().inv_cdf(i / 100) for i in range(1, 100)]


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
    """One row for each of the table's, in order. `attrs["notes"]` says which cells could not be used.

    With `explain`, `baseline` and the `contribution_<variable>` columns add up to `score`: the log odds, the
    value, or the predicted class's score.
    """
    model = model if isinstance(model, Model) else Model.load(model)
    if out is not None:
        refuse_existing(Path(out))
    source, settings = open_table(table, sheet=sheet, keep_blank_rows=True)
    harmonized = harmonize_columns(source, model.variables, settings, model.matching)
    notes = _notes(model, harmonized, source.source, settings, allow_absent)
    if not trust_scale:
        notes += _check_scales(model, harmonized, source.source)

    values = harmonized.values.to_numpy()
    scores = model.predictor.scores(values)
    predicted, labels = model.outcome.outcome_type.mean(scores), model.outcome.levels
    columns: dict[str, object] = {"prediction": predicted[:, 0]}
    if labels:
        columns["prediction"] = _as_written(labels)[predicted.argmax(axis=1)]
        columns |= {f"p_{label}": risk for label, risk in zip(labels, predicted.T, strict=True)}
    if explain:
        columns |= _explanation(model, values, scores)
    frame = pd.DataFrame(columns, index=table.index if isinstance(table, pd.DataFrame) else None)
    frame.attrs["notes"] = notes
    if out is not None:
        write_csv(frame, Path(out))
    return frame


def _notes(
    model: Model, harmonized: Harmonized, source: str, settings: SiteSettings, allow_absent: bool
) -> list[str]:
    notes, records = [], harmonized.columns
    if all(record.status == "absent" for record in records.values()):
        raise InputError(
            f"{source} has none of the model's variables, such as `{next(iter(records))}`. Check the file."
        )
    for j, (name, record) in enumerate(records.items()):
        if j in model.predictor.unused:
            continue
        cure = f"under [columns.{name}] in a TOML of the table's name"
        if record.status == "misfit":
            raise InputError(
                f"{source}: the column `{record.source}` does not fit `{name}`: {record.reason}. "
                f"Correct it, or give its `unit` or `levels` {cure}."
            )
        if record.status == "absent":
            if not (allow_absent or name in model.optional or name in settings.columns):
                hint = f" Is it `{record.suggestion}`?" if record.suggestion else ""
                raise InputError(
                    f"{source} has no column `{name}`, which every training site had.{hint} Add it, name its "
                    f"`source` {cure}, or score without it by --allow-absent."
                )
            notes.append(f"`{name}` is absent, and was treated as missing.")
        elif record.missing == len(harmonized.values) > 1:
            notes.append(f"`{name}` is empty in every row.")
        elif unusable := record.unreadable + record.impossible:
            notes.append(f"`{name}`: {unusable} unknown or impossible value(s) were treated as missing.")
        if DOUBT in record.conversion:
            notes.append(f"`{name}`: {record.conversion.replace(DOUBT, '')}.")
    return notes


def _check_scales(model: Model, harmonized: Harmonized, source: str) -> Iterator[str]:
    """Refuses a number that is surely in another unit, and gives a note for one that may be."""
    for name, percentiles in model.typical.items():
        values = harmonized.values[name].iloc[:10_000].dropna().to_numpy()
        usual = Groups(means=np.interp(NORMAL_SCORES, [-2.33, 0, 2.33], percentiles), rows=np.full(99, 100))
        if not (doubt := doubt_about(Groups.exact(values), usual, "the training sites had")):
            continue
        cure = (
            f"If its unit differs, convert it, or give its `unit` or `factor` under [columns.{name}] in a TOML of "
            "the table's name."
        )
        if doubt.sure:
            raise InputError(
                f"{source}: `{name}` {doubt.text}. {cure} If the values are right, add --trust-scale."
            )
        yield f"`{name}` {doubt.text}. {cure}"


def _as_written(labels: list[str]) -> NDArray[Any]:
    """Classes that are whole numbers come back as numbers, so that they compare equal to the table's."""
    return np.array(
        labels, dtype=int if all(re.fullmatch(r"0|-?[1-9]\d{0,14}", x, re.ASCII) for x in labels) else object
    )


def _explanation(model: Model, values: Floats, scores: Floats) -> dict[str, Floats]:
    rows, output = np.arange(len(values)), scores.argmax(axis=1)
    contributions, score = model.predictor.contributions(values)[rows, :, output], scores[rows, output]
    return {
        "score": score,
        "baseline": score - contributions.sum(axis=1),
        **{
            f"contribution_{name}": column
            for name, column in zip(model.variables, contributions.T, strict=True)
        },
    }
