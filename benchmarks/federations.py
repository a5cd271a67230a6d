"""The real federations that the benchmarks use, read from $WARDROUND_DATA (see docs/data.md)."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

STROKE_INPUTS = [
    *["RDELAY", "RCONSC", "SEX", "AGE", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3", "RSBP"],
    *[f"RDEF{i}" for i in range(1, 9)],
    "STYPE",
]


@dataclass
class Federation:
    inputs: pd.DataFrame  # Numbers, and pandas categories.
    outcome: pd.Series
    site: pd.Series
    task: str = "binary"
    patient: pd.Series | None = None
    training_sites: int | None = None  # Train on this many of the largest sites, and test on the others.

    def split(self, seed: int) -> np.ndarray:
        """Which rows are test rows: other sites, or else 30% of each site's patients."""
        if self.training_sites:
            largest = self.site.value_counts().index[: self.training_sites]
            return ~self.site.isin(largest).to_numpy()
        patient = self.inputs.index.to_series() if self.patient is None else self.patient
        home = self.site.groupby(patient).first()
        return patient.isin(home.groupby(home).sample(frac=0.3, random_state=seed).index).to_numpy()

    def study(self, seed: int = 0) -> dict:
        variables = {
            name: {"type": "category", "levels": list(column.cat.categories)}
            if column.dtype == "category"
            else {"type": "number"}
            for name, column in self.inputs.items()
        }
        return {
            "seed": seed,
            "outcome": {"name": "outcome", "type": self.task},
            "variables": variables,
            "validation": {"scheme": "none"},
            **({} if self.patient is None else {"id": "patient"}),
        }

    def tables(self, rows: np.ndarray) -> dict[str, pd.DataFrame]:
        table = self.inputs.assign(outcome=self.outcome, patient=self.patient)[rows]
        return {str(name): part for name, part in table.groupby(self.site[rows])}


def _make(table, inputs, outcome, site, categories=(), **options) -> Federation:
    known = outcome.notna()
    columns = {
        name: table[name].astype("str").str.strip().replace("", None).astype("category")
        if name in categories or not pd.api.types.is_numeric_dtype(table[name])
        else table[name]
        for name in inputs
    }
    options = {key: value[known] if key == "patient" else value for key, value in options.items()}
    return Federation(pd.DataFrame(columns)[known], outcome[known].astype(float), site[known], **options)


def data_file(path: str) -> Path:
    return Path(os.environ["WARDROUND_DATA"]) / path


def _stack(paths, read) -> pd.DataFrame:
    return pd.concat([read(path).assign(site=path.stem) for path in sorted(paths)], ignore_index=True)


def heart() -> Federation:
    table = _stack(data_file("heart").glob("*.csv"), lambda path: pd.read_csv(path, na_values="?"))
    table["chol"] = table.chol.replace(0, np.nan)
    return _make(table, table.columns[:13], table.num > 0, table.site, ["cp", "restecg", "slope", "thal"])


def stroke(by: str = "HOSPNUM") -> Federation:
    table = pd.read_csv(data_file("ist/ist.csv"), encoding="latin-1", low_memory=False)
    return _make(table, STROKE_INPUTS, table.ID14, table[by], training_sites=10)


def eicu() -> Federation:
    table = pd.read_csv(data_file("eicu/eicu_demo.csv"), na_values=[-1])
    table["age"] = table.age.replace("> 89", "90").astype(float)
    inputs = [*table.loc[:, "intubated":"readmit"], "age", "gender", "admissionweight"]
    return _make(table, inputs, table.hospital_death, table.region.fillna("Unknown"), patient=table.uniquepid)


def birthweight() -> Federation:
    table = pd.read_csv(data_file("opt/opt.csv"), na_values=".")
    inputs = [*table.loc[:, "Group":"N.living.kids"], *table.loc[:, "N.qualifying.teeth":"BL.Pl.I"]]
    return _make(table, inputs, table.Birthweight, table.Clinic, task="regression")


def nhanes() -> Federation:
    renames = {"LBDHDL": "HDL", "LBXHDD": "HDL", "LBDHDD": "HDL", "LBDSCR": "LBXSCR", "LBDSAPSI": "LBXSAPSI"}
    table = _stack(data_file("nhanes").glob("*.csv"), lambda path: pd.read_csv(path).rename(columns=renames))
    inputs = [
        *["RIAGENDR", "RIDAGEYR", "RIDRETH1", "DMDEDUC2", "INDFMPIR", "SMQ020", "BPXPLS", "BPXSY1", "BPXDI1"],
        *["BMXWT", "BMXHT", "BMXBMI", "BMXLEG", "BMXARMC", "BMXWAIST", "LBXTC", "HDL", "LBXSAL", "LBXSATSI"],
        *["LBXSAPSI", "LBXSBU", "LBXSGTSI", "LBXSTR", "LBXSUA", "LBXSCR", "URXUCR", "URXUMA"],
    ]
    table[["DMDEDUC2", "SMQ020"]] = table[["DMDEDUC2", "SMQ020"]].replace([7, 9], np.nan)
    return _make(table, inputs, table.LBXGH, table.site, ["RIDRETH1"], task="regression")


def ctg() -> Federation:
    table = pd.read_excel(data_file("files/CTG.xls"), "Raw Data", engine="calamine").dropna(subset="NSP")
    table = table.reset_index(drop=True)
    block = table.index.to_series() * 6 // len(table)
    return _make(table, table.loc[:, "LB":"Tendency"].columns, table.NSP > 1, block)


LOADERS = {
    "heart": heart,
    "stroke by hospital": stroke,
    "stroke by country": lambda: stroke("COUNTRY"),
    "eICU": eicu,
    "OPT birthweight": birthweight,
    "NHANES HbA1c": nhanes,
    "CTG": ctg,
}


@cache
def load(name: str) -> Federation:
    return LOADERS[name]()
