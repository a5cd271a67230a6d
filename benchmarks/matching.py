"""Accuracy of column matching on cohorts that were left out of tuning, and speed beside Valentine's Coma.

python -m venv valentine && valentine/bin/pip install valentine
OMP_NUM_THREADS=1 WARDROUND_DATA=... python benchmarks/matching.py --valentine valentine/bin/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import wardround

# Chosen before any mapping was read. The laboratory set has one file, so its first rows serve for tuning.
TUNING = {"ADNI", "DOD-ADNI", "A4", "BRACE", "PPMI", "DATATOP", "PINE", "eicu"}
LAB_TUNING_ROWS = 366

COMA = """
import sys, time
import pandas as pd
from valentine import valentine_match
from valentine.algorithms import Coma
tables = [pd.DataFrame(columns=pd.read_csv(path, keep_default_na=False)["name"]) for path in sys.argv[1:]]
start = time.perf_counter()
assert valentine_match(tables, Coma(use_instances=False))
print(time.perf_counter() - start)
"""
OURS = """
import sys, time
from wardround.api.matching import match
start = time.perf_counter()
assert len(match(*sys.argv[1:]))
print(time.perf_counter() - start)
"""


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def tidy(name):
    return " ".join(name.split())


def judge(cohort_path):
    """A row for each column of a cohort: the rank of its first right candidate, and its status."""
    cohort = read(cohort_path)
    ranked = wardround.match(cohort.drop(columns="gold"), cohort_path.with_name("reference.csv"))
    by_name = {tidy(name): rows for name, rows in ranked.groupby("name")}
    for row, (name, gold) in enumerate(zip(cohort["name"], cohort["gold"], strict=True)):
        found, right = by_name[tidy(name)], set(map(tidy, filter(None, gold.split("|"))))
        places = found.loc[found["variable"].map(tidy).isin(right), "rank"]
        lab = cohort_path.parent.name == "lab"
        yield {
            "set": cohort_path.parent.name,
            "cohort": cohort_path.stem,
            "tuning": row < LAB_TUNING_ROWS if lab else cohort_path.stem in TUNING,
            "mapped": bool(right),
            "place": places.min() if len(places) else float("inf"),
            "status": found["status"].iloc[0],
        }


def accuracy(folder):
    paths = [path for path in sorted(folder.glob("*/*.csv")) if path.stem != "reference"]
    rows = pd.DataFrame([row for path in paths for row in judge(path)])
    rows = rows.assign(top1=rows["place"] == 1, top5=rows["place"] <= 5, mrr=1 / rows["place"])
    measures = ["top1", "top5", "mrr"]
    for title, part in {
        "Held-out": rows[~rows["tuning"]],
        "Tuning": rows[rows["tuning"]],
        "All": rows,
    }.items():
        mapped = part[part["mapped"]]
        cohorts = mapped.groupby(["set", "cohort"])[measures].mean()
        sets = cohorts.groupby("set").mean()
        sets.loc["mean"] = sets.mean()
        print(f"\n{title} cohorts", cohorts.round(3), sets.round(3), sep="\n")
        pooled = mapped.groupby("set")[measures].mean().mean()
        print("Columns pooled within each set:", pooled.round(3).to_dict())
        print(part.groupby("status")["top1"].agg(given="size", right="sum"))


def speed(folder, valentine):
    """300 laboratory names to 1,000, each matcher in a new process. Coma reads no descriptions."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "names.csv"), Path(scratch, "reference.csv")]
        for path, source, size in zip(paths, ["Hematology", "reference"], [300, 1000], strict=True):
            read(folder / "lab" / f"{source}.csv")[["name"]].drop_duplicates()[:size].to_csv(
                path, index=False
            )
        seconds = {}
        for name, python, script in [("wardround", sys.executable, OURS), ("Coma", valentine, COMA)]:
            start = time.perf_counter()
            inside = float(subprocess.check_output([python, "-c", script, *paths]))
            seconds[name] = {"matching": inside, "whole process": time.perf_counter() - start}
    table = pd.DataFrame(seconds)
    print("\nSeconds", table.assign(ratio=table["Coma"] / table["wardround"]).round(2), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--valentine", help="a Python that has Valentine installed")
    arguments = parser.parse_args()
    data = Path(os.environ["WARDROUND_DATA"], "matching")
    accuracy(data)
    if arguments.valentine:
        speed(data, arguments.valentine)
