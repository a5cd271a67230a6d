"""Whole processes, ours and the peers', timed in one run. Prints the tables of docs/benchmarks.md.

WARDROUND_DATA=... python benchmarks/speed.py [stroke] [large] [scaling] [predict] [start] [repeated]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
import tomlkit
from federations import load
from sklearn.metrics import roc_auc_score

import wardround
from wardround.simulations.ray_engine import offline_environment

WARDROUND = [sys.executable, "-m", "wardround"]
POOLED = """
import glob, sys, lightgbm, pandas as pd
table = pd.concat(map(pd.read_csv, glob.glob(sys.argv[1] + "/*.csv")))
options = dict(objective="binary", num_leaves=8, max_bin=63, learning_rate=0.05, verbose=-1)
lightgbm.train(options, lightgbm.Dataset(table.drop(columns="y"), table.y), 150).save_model(sys.argv[2])
"""
POOLED_PREDICT = """
import sys, lightgbm, pandas as pd
scores = lightgbm.Booster(model_file=sys.argv[1]).predict(pd.read_csv(sys.argv[2]).drop(columns="y"))
pd.DataFrame({"prediction": scores}).to_csv(sys.argv[3], index=False)
"""


@dataclass
class Cost:
    seconds: float
    megabytes: float  # The peak, over the process and its children, counting shared pages once.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s | {self.megabytes:.0f} MB"


def timed(*command: object, env: dict[str, str] | None = None) -> Cost:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        while True:
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)]))
        log.seek(0)
        if process.returncode:
            sys.exit(log.read().decode()[-3000:])
    return Cost(time.perf_counter() - start, peak / 1e6)


def study_run(folder: Path, *options: str) -> tuple[Cost, dict]:
    shutil.rmtree(folder / "run", ignore_errors=True)
    cost = timed(
        *WARDROUND,
        "run",
        folder / "study.toml",
        "--sites",
        folder / "sites",
        "--out",
        folder / "run",
        *options,
    )
    return cost, json.loads((folder / "run/results.json").read_text())


def write(folder: Path, study: dict, tables) -> Path:
    (folder / "sites").mkdir(parents=True)
    (folder / "study.toml").write_text(tomlkit.dumps(study))
    for name, table in tables:
        pyarrow.csv.write_csv(
            pyarrow.Table.from_pandas(table, preserve_index=False), folder / "sites" / f"{name}.csv"
        )
    return folder


def simulated(folder: Path, sites: int, rows: int, columns: int) -> Path:
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(columns)]

    def table() -> pd.DataFrame:
        x = rng.normal(size=(rows, columns)).round(3)
        score = x[:, :8] @ np.linspace(0.8, 0.1, 8) + x[:, 0] * x[:, 1] / 2 + np.abs(x[:, 2]) - 2.5
        x[rng.random(x.shape) < 0.05] = np.nan
        return pd.DataFrame(x, columns=names).assign(y=(score + rng.logistic(size=rows) > 0).astype(int))

    study = {
        "outcome": {"name": "y", "type": "binary"},
        "validation": {"scheme": "none"},
        "variables": {name: {"type": "number"} for name in names},
    }
    return write(folder, study, ((f"site{i:03}", table()) for i in range(sites)))


def header(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def stroke(folder: Path) -> None:
    data = load("stroke by hospital")
    test = data.split(0)
    ten = write(folder / "ten", data.study(), data.tables(~test).items())
    x, y = pd.get_dummies(data.inputs).to_numpy(np.float32), data.outcome.to_numpy()
    (folder / "sites").mkdir()
    np.savez(folder / "test.npz", x=x[test])
    for name in data.site[~test].unique():
        np.savez(folder / "sites" / f"{name}.npz", x=x[data.site == name], y=y[data.site == name])

    header("Stroke, 10 hospitals", "Time", "Memory", "Rounds", "Sent", "AUC elsewhere")
    for name, options in {
        "`FedXgbCyclic`": ["cyclic"],
        "`FedXgbCyclic`, evaluating nothing": ["cyclic", "--no-evaluation"],
        "`FedXgbBagging`": ["bagging"],
    }.items():
        with tempfile.TemporaryDirectory(prefix="wr", dir="/tmp", ignore_cleanup_errors=True) as home:
            script = Path(__file__).with_name("flower_trees.py")
            cost = timed(sys.executable, script, folder, *options, env=offline_environment(Path(home)))
        counts, auc = (
            json.loads((folder / "peer.json").read_text()),
            roc_auc_score(y[test], np.load(folder / "peer.npy")),
        )
        row(name, cost, counts["rounds"], f"{counts['bytes'] / 1e6:.1f} MB", f"{auc:.3f}")
    validated = ["--set", "validation.scheme=leave-site-out"]
    for name, options in {
        "wardround, one fit": [],
        "wardround, 11 fits": validated,
        "wardround on Ray, one fit": ["--engine", "ray"],
        **{
            f"`{kind}`, 11 fits": [*validated, "--set", f"model.kind={kind}"]
            for kind in ("mart", "gatan", "linear", "naive_bayes")
        },
    }.items():
        cost, results = study_run(ten, *options)
        sent = sum(
            site["traffic"]["sent_bytes"] + site["traffic"]["received_bytes"] for site in results["sites"]
        )
        auc = roc_auc_score(y[test], wardround.predict(ten / "run", data.inputs[test]).prediction)
        row(name, cost, results["rounds"], f"{sent / 1e6:.1f} MB", f"{auc:.3f}")

    header("Stroke, all hospitals", "Time", "Memory", "Rounds", "Sites that train")
    everyone = write(folder / "all", data.study(), data.tables(np.ones(len(y), bool)).items())
    for name, options in {"One fit": [], "11 fits": validated}.items():
        cost, results = study_run(everyone, *options)
        row(name, cost, results["rounds"], f"{len(results['model']['sites'])} of {len(results['sites'])}")


def large(folder: Path) -> None:
    simulated(folder, 100, 10_000, 40)
    header("Simulated, 100 sites × 10,000 rows × 40 columns", "Time", "Memory")
    row(
        "pandas and pooled LightGBM",
        timed(sys.executable, "-c", POOLED, folder / "sites", folder / "pooled.txt"),
    )
    row("wardround, one fit", study_run(folder)[0])


def scaling(folder: Path) -> None:
    header("Simulated sites × rows × columns", "Time", "Memory")
    for shape in [(10, 1000, 100), (10, 10_000, 100), (10, 1000, 1000), (100, 1000, 100)]:
        row(" × ".join(f"{n:,}" for n in shape), study_run(simulated(folder / str(shape), *shape))[0])


def predict(folder: Path) -> None:
    training, million = (
        simulated(folder / "a", 10, 500, 20),
        simulated(folder / "b", 1, 1_000_000, 20) / "sites/site000.csv",
    )
    study_run(training)
    timed(sys.executable, "-c", POOLED, training / "sites", folder / "pooled.txt")
    header("Scoring a million simulated rows × 20 columns", "Time", "Memory")
    row(
        "pandas and LightGBM",
        timed(sys.executable, "-c", POOLED_PREDICT, folder / "pooled.txt", million, folder / "1.csv"),
    )
    row(
        "`wardround predict`",
        timed(*WARDROUND, "predict", training / "run", million, "--out", folder / "2.csv"),
    )


def start(folder: Path) -> None:
    header("Starting", "Best of 9")
    for name, command in {
        "`import typer`": [sys.executable, "-c", "import typer"],
        "`wardround --help`": [*WARDROUND, "--help"],
    }.items():
        times = []
        for _ in range(9):
            begun = time.perf_counter()
            subprocess.run(command, capture_output=True, check=True)
            times.append(time.perf_counter() - begun)
        row(name, f"{min(times):.3f} s")


def repeated(folder: Path) -> None:
    simulated(folder, 5, 400, 20)
    header("Studies in one process", "Resident memory")
    for seed in range(1, 21):
        wardround.run(folder / "study.toml", folder / "sites", overrides={"seed": seed})
        if seed in (2, 10, 20):
            row(seed, f"{psutil.Process().memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stroke, large, scaling, predict, start, repeated)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
