"""How long checking and harmonizing take, against `pandas.read_csv` on the same simulated files.

Run: python benchmarks/checking.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import wardround
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import read_table
from wardround.client.settings import SiteSettings


def simulated(rows, columns):
    """An id, an outcome, and inputs: seven in ten are measurements with gaps, the rest flags and words."""
    rng = np.random.default_rng(0)
    table = {"patient_id": np.arange(rows), "outcome": rng.integers(0, 2, rows)}
    for at in range(columns - 2):
        if at % 10 < 7:
            table[f"x{at}"] = np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(3, 0.4, rows).round(2))
        else:
            table[f"x{at}"] = rng.choice(
                [[0, 1], ["no", "yes"], ["mild", "moderate", "severe"]][at % 10 - 7], rows
            )
    return pd.DataFrame(table)


def best_seconds(*jobs, repeats=3):
    """Each job's best time. They take turns, so that a busy machine slows them alike."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, at in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jobs[at]()
        seconds[repeat, at] = time.perf_counter() - start
    return seconds.min(axis=0)


def process(*arguments):
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )


def time_check(folder):
    path, study, frame = folder / "wide.csv", folder / "study.toml", simulated(100_000, 100)
    frame.to_csv(path, index=False)
    wardround.init(frame[:2000], "outcome", study, id="patient_id")
    call, whole, alone, with_study = best_seconds(
        lambda: pd.read_csv(path),
        process("-c", f"import pandas; pandas.read_csv({str(path)!r})"),
        process("-m", "wardround", "check", path),
        process("-m", "wardround", "check", path, "--study", study),
    )
    print(f"pandas on 100,000 x 100: {whole:.2f} s as a process, {call:.2f} s for the call alone")
    for name, seconds in (("check", alone), ("check --study", with_study)):
        print(
            f"{name}: {seconds:.2f} s; {seconds / whole:.1f} x the process, {seconds / call:.1f} x the call"
        )


def time_harmonize(folder, rows):
    path, settings = folder / f"{rows}.csv", SiteSettings()
    simulated(rows, 40).to_csv(path, index=False)
    study = wardround.init(simulated(2000, 40), "outcome", id="patient_id")
    theirs, ours = best_seconds(
        lambda: pd.read_csv(path),
        lambda: harmonize(read_table(path, settings), study, settings),
        repeats=2 if rows > 100_000 else 20,
    )
    print(f"read and harmonize {rows:,} x 40: {ours * 1000:.1f} ms; {ours / theirs:.1f} x pandas")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_check(Path(scratch))
        for size in (40, 10_000, 1_000_000):
            time_harmonize(Path(scratch), size)
