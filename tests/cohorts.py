"""Simulated hospitals with several tables, and their cohort as pandas makes it."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import tomlkit

from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import open_table
from wardround.common.study.study import Study

DAY = {"after": "admitted", "hours": 24}
STUDY = {
    "id": "patient",
    "sources": {
        "born": {"type": "date"},
        "admitted": {"type": "date"},
        "measured": {"type": "date"},
        "weight": {"type": "number", "unit": "kg"},
        "height": {"type": "number", "unit": "cm"},
        "status": {"type": "category", "levels": ["alive", "dead"]},
    },
    "variables": {
        "age": {"type": "number", "formula": "years(born, admitted)"},
        "bmi": {"type": "number", "formula": "weight / (height / 100) ** 2"},
        "lactate": {"type": "number", "unit": "mmol/L", "take": "max", "window": DAY},
        "sodium": {"type": "number", "take": "last"},
        "stage": {"type": "category", "levels": ["I", "II", "III"], "ordered": True},
    },
    "cohort": {
        "include": ["age >= 18", "stage != 'III' or known(lactate)"],
        "one_row": True,
        "time": "measured",
    },
    "outcome": {"name": "died", "type": "binary", "formula": "status == 'dead'"},
    "model": {"kind": "trees", "rounds": 3},
    "validation": {"scheme": "none"},
}
LABS = {"time": "measured", "name": "test", "value": "result", "unit": "unit"}


def hospital(size, seed):
    """Its patients, and their measurements in no order."""
    rng = np.random.default_rng(seed)

    def gaps(values, share=0.06):
        return pd.Series(values).mask(rng.random(len(values)) < share)

    admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**6, size=size), "min")
    age, stage = rng.uniform(8, 90, size), rng.integers(3, size=size)
    patients = pd.DataFrame(
        {
            "patient": 10_000 * seed + np.arange(size),
            "born": gaps((admitted - pd.to_timedelta(age * 365.25, "D")).normalize()),
            "admitted": admitted,
            "weight": gaps(rng.normal(78, 14, size).round(1)),
            "height": gaps(rng.normal(170, 9, size).round()),
            "stage": gaps(np.array(["I", "II", "III"])[stage]),
            "status": np.where(age / 25 + stage - 4 + rng.logistic(size=size) > 0, "dead", "alive"),
        }
    )
    owner = rng.integers(size, size=5 * size)
    is_lactate = rng.random(len(owner)) < 0.5
    labs = pd.DataFrame(
        {
            "patient": patients.patient.to_numpy()[owner],
            "measured": gaps(admitted[owner] + pd.to_timedelta(rng.integers(-4, 40, len(owner)), "h")),
            "test": np.where(is_lactate, "lactate", "sodium"),
            "result": np.where(
                is_lactate, rng.gamma(3, 0.7, len(owner)), rng.normal(140, 4, len(owner))
            ).round(1),
            "unit": "mmol/L",
        }
    )
    return patients, labs


def one_file(patients, labs):
    wide = labs.assign(**{name: labs.result.where(labs.test == name) for name in ("lactate", "sodium")})
    return patients.merge(wide.drop(columns=["test", "result", "unit"]), how="left")


def by_pandas(patients, labs):
    """The cohort, and how many each rule excludes in all and for being unknown."""
    table = patients.set_index("patient")
    labs = labs.sort_values("measured", kind="stable")
    hours = (labs.measured - labs.patient.map(table.admitted)) / pd.Timedelta(hours=1)
    table["lactate"] = labs[(labs.test == "lactate") & hours.between(0, 24)].groupby("patient").result.max()
    table["sodium"] = labs[labs.test == "sodium"].groupby("patient").result.last()
    table["age"] = (table.admitted - table.born) / pd.Timedelta(days=365.2425)
    table["bmi"] = table.weight / (table.height / 100) ** 2
    table["died"] = (table.status == "dead").astype(float)
    rules = [
        (table.born + pd.DateOffset(years=18) <= table.admitted).astype("boolean").mask(table.born.isna()),
        (table.stage.astype("string") != "III").astype("boolean").mask(table.stage.isna())
        | table.lactate.notna(),
    ]
    counts = []
    for rule in rules:
        holds = rule[table.index]
        counts.append((int((~holds.fillna(False)).sum()), int(holds.isna().sum())))
        table = table[holds.fillna(False)]
    return table[[*STUDY["variables"], "died"]], counts


def as_files(folder, name, patients, labs, **labs_settings):
    (folder / name).mkdir(parents=True)
    patients.to_csv(folder / name / "patients.csv", index=False)
    labs.to_csv(folder / name / "labs.csv", index=False)
    tables = {"labs": {"data": f"{name}/labs.csv"} | LABS | labs_settings}
    return write_toml(
        folder / f"{name}.toml", {"id": "patient", "data": f"{name}/patients.csv", "tables": tables}
    )


def as_sqlite(folder, name, patients, labs):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / f"{name}.db")) as connection:
        patients.to_sql("patients", connection, index=False)
        labs.to_sql("labs", connection, index=False)
    return from_database(folder / f"{name}.toml", f"sqlite:///{name}.db")


def from_database(path, url, labs="SELECT * FROM labs", **more):
    database = {"url": url, "query": "SELECT * FROM patients"} | more
    return write_toml(
        path, {"id": "patient", "database": database, "tables": {"labs": {"query": labs} | LABS}}
    )


def write_toml(path, content):
    path.write_text(tomlkit.dumps(content))
    return path


def built(source, content=STUDY, settings=None):
    table, own = open_table(source, settings=settings)
    return harmonize(table, Study.load(content), own)
