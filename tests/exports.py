"""Simulated hospital exports, for the tests of reading."""

import numpy as np
import pandas as pd

from wardround.client.harmonize.harmonize import harmonize_columns
from wardround.client.reading import Table
from wardround.client.settings import SiteSettings
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import Variable


def patients(rows=120, seed=0, **columns):
    """A sound table. A further column is a list that is repeated, or a function of the random generator."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.integers(30, 90, rows), "died": random.integers(0, 2, rows)})
    for name, cells in columns.items():
        frame[name] = cells(random) if callable(cells) else np.resize(np.array(cells, object), rows)
    return frame


def number(cells, name="x", source=None, own=None, **variable):
    """One column read as a study's number: its values and its record."""
    table = Table.from_frame(pd.DataFrame({source or name: cells}), "site")
    settings = SiteSettings(columns={name: {"source": source or name} | (own or {})})
    read = harmonize_columns(table, Recipe({name: Variable(type="number", **variable)}), settings)
    return read.values[name].to_numpy(), read.columns[name]


def column(report, name):
    return next(column for column in report.columns if column.name == name)
