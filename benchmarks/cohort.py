"""From ten million simulated measurements to one row for each of 200,000 patients, beside hand-written pandas.

Run `python benchmarks/cohort.py`. Each contender is a whole process, which reads the same two CSV files.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PATIENTS, MEASUREMENTS = 200_000, 10_000_000
TAKES = dict(zip([f"lab{n}" for n in range(20)], ["max", "min", "mean", "first", "last"] * 4, strict=True))
SITE = """id = "patient"
data = "patients.csv"
[tables.labs]
data = "labs.csv"
time = "measured"
name = "test"
value = "result"
unit = "unit"
"""


def write_tables(folder):
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    admitted = np.datetime64("2015-01-01", "s") + 60 * rng.integers(3e6, size=PATIENTS)
    born = (admitted - rng.integers(3e8, 3e9, PATIENTS)).astype("datetime64[D]")
    owner = rng.integers(PATIENTS, size=MEASUREMENTS)
    tables = {
        "patients": {"patient": np.arange(PATIENTS), "born": born, "admitted": admitted},
        "labs": {
            "patient": owner,
            "measured": admitted[owner] + 60 * rng.integers(-300, 4000, MEASUREMENTS),
            "test": pa.array(list(TAKES)).take(rng.integers(len(TAKES), size=MEASUREMENTS)),
            "result": rng.gamma(5, 2, MEASUREMENTS).round(2),
            "unit": pa.repeat("mmol/L", MEASUREMENTS),
        },
    }
    tables["patients"]["died"] = rng.integers(2, size=PATIENTS)
    for name, columns in tables.items():
        pyarrow.csv.write_csv(
            pa.table(columns), folder / f"{name}.csv", pyarrow.csv.WriteOptions(quoting_style="none")
        )
    (folder / "site.toml").write_text(SITE)


def by_pandas(folder):
    patients = pd.read_csv(folder / "patients.csv", index_col="patient", parse_dates=["born", "admitted"])
    labs = pd.read_csv(
        folder / "labs.csv", parse_dates=["measured"], dtype={"test": "category", "unit": "category"}
    )
    since = labs.measured - labs.patient.map(patients.admitted)
    labs = labs[since.between(pd.Timedelta(0), pd.Timedelta(hours=24))].sort_values("measured", kind="stable")
    for name, rows in labs.groupby("test"):
        patients[name] = rows.groupby("patient").result.agg(TAKES[name])
    return patients[patients.born + pd.DateOffset(years=18) <= patients.admitted][list(TAKES)]


def by_wardround(folder):
    from wardround import Study
    from wardround.client.harmonize.harmonize import harmonize
    from wardround.client.reading import open_table

    first_day = {"type": "number", "unit": "mmol/L", "window": {"after": "admitted", "hours": 24}}
    study = {
        "sources": {name: {"type": "date"} for name in ("born", "admitted", "measured")},
        "variables": {name: first_day | {"take": take} for name, take in TAKES.items()},
        "cohort": {"include": ["years(born, admitted) >= 18"], "one_row": True, "time": "measured"},
        "outcome": {"name": "died", "type": "binary"},
    }
    table, settings = open_table(folder / "site.toml")
    return harmonize(table, Study.load(study), settings).values[list(TAKES)]


def in_a_process(function, folder):
    """Its seconds, and its peak memory in GB."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, __file__, function, folder]).pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    if sys.argv[1:]:
        function, folder = sys.argv[1:]
        if (cohort := globals()[function](Path(folder))) is not None:
            np.save(Path(folder, function), cohort.to_numpy())
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        in_a_process("write_tables", scratch)
        for contender in ("by_pandas", "by_wardround") * 2:
            print("{}: {:.1f} s, {:.2f} GB".format(contender, *in_a_process(contender, scratch)))
        ours, theirs = (np.load(Path(scratch, f"by_{name}.npy")) for name in ("wardround", "pandas"))
        print(f"{len(ours):,} patients. Equal: {np.allclose(ours, theirs, equal_nan=True)}")
