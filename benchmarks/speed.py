"""Whole processes, ours and the peers', timed in one run. Rewrites the tables under Speed in docs/benchmarks.md.

WARDROUND_DATA=... python benchmarks/speed.py [PART ...]

The parts are stroke, everyone, large, scaling, commands, predict, start and repeated.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import tomlkit
from federations import load
from sklearn.metrics import roc_auc_score
from timing import Cost, in_turns, publish, table, timed

import wardround
from wardround.common.models.registry import KINDS
from wardround.common.study.overrides import parse_overrides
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
REPEATED = """
import sys, psutil, wardround
for seed in range(20):
    wardround.run(sys.argv[1] + "/study.toml", sys.argv[1] + "/sites", overrides={"seed": seed})
    print(psutil.Process().memory_info().rss)
"""
VALIDATED = ["--set", "validation.scheme=leave-site-out"]
PEERS = {
    "`FedXgbCyclic`": ["cyclic"],
    "`FedXgbCyclic`, evaluating nothing": ["cyclic", "--no-evaluation"],
    "`FedXgbBagging`": ["bagging"],
}
SHAPES = [(10, 1000, 100), (10, 10_000, 100), (10, 1000, 1000), (100, 1000, 100)]  # Sites, rows and columns.


def command(*arguments: object, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    out.unlink(missing_ok=True)
    return timed(*WARDROUND, *arguments, "--out", out)


def study_run(folder: Path, *options: str) -> Cost:
    return command("run", folder / "study.toml", "--sites", folder / "sites", *options, out=folder / "run")


def results(folder: Path) -> dict:
    return json.loads((folder / "run/results.json").read_text())


def write(folder: Path, study: dict, tables) -> Path:
    (folder / "sites").mkdir(parents=True)
    (folder / "study.toml").write_text(tomlkit.dumps(study))
    for name, frame in tables:
        cells = pyarrow.Table.from_pandas(frame, preserve_index=False)
        pyarrow.csv.write_csv(cells, folder / "sites" / f"{name}.csv")
    return folder


def simulated(folder: Path, sites: int, rows: int, columns: int) -> Path:
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(columns)]

    def patients() -> pd.DataFrame:
        x = rng.normal(size=(rows, columns)).round(3)
        score = x[:, :8] @ np.linspace(0.8, 0.1, 8) + x[:, 0] * x[:, 1] / 2 + np.abs(x[:, 2]) - 2.5
        x[rng.random(x.shape) < 0.05] = np.nan
        return pd.DataFrame(x, columns=names).assign(y=(score + rng.logistic(size=rows) > 0).astype(int))

    study = {
        "outcome": {"name": "y", "type": "binary"},
        "validation": {"scheme": "none"},
        "variables": {name: {"type": "number"} for name in names},
    }
    return write(folder, study, ((f"site{i:03}", patients()) for i in range(sites)))


def stroke(folder: Path) -> Iterator[str]:
    data, facts = load("stroke by hospital"), {}
    test = data.split(0)
    ten = write(folder / "ten", data.study(), data.tables(~test).items())
    x, y = pd.get_dummies(data.inputs).to_numpy(np.float32), data.outcome.to_numpy()
    (folder / "sites").mkdir()
    np.savez(folder / "test.npz", x=x[test])
    for name in data.site[~test].unique():
        np.savez(folder / "sites" / f"{name}.npz", x=x[data.site == name], y=y[data.site == name])

    def record(name: str, rounds: int, sent: int, risks: np.ndarray) -> None:
        facts[name] = rounds, f"{sent / 1e6:.1f} MB", f"{roc_auc_score(y[test], risks):.3f}"

    def theirs(name: str) -> Cost:
        with tempfile.TemporaryDirectory(prefix="wr", dir="/tmp", ignore_cleanup_errors=True) as home:
            script = Path(__file__).with_name("flower_trees.py")
            cost = timed(sys.executable, script, folder, *PEERS[name], env=offline_environment(Path(home)))
        counts = json.loads((folder / "peer.json").read_text())
        record(name, counts["rounds"], counts["bytes"], np.load(folder / "peer.npy"))
        return cost

    def ours(name: str) -> Cost:
        cost, found = study_run(ten, *runs[name]), results(ten)
        sent = sum(
            site["traffic"][way] for site in found["sites"] for way in ("sent_bytes", "received_bytes")
        )
        record(name, found["rounds"], sent, wardround.predict(ten / "run", data.inputs[test]).prediction)
        return cost

    runs = {
        "wardround, one fit": [],
        "wardround, 11 fits": VALIDATED,
        "wardround, 11 fits in one process": [*VALIDATED, "--processes", "1"],
        "wardround on Ray, one fit": ["--engine", "ray"],
        **{f"`{kind}`, 11 fits": [*VALIDATED, "--set", f"model.kind={kind}"] for kind in KINDS[1:]},
    }
    costs = in_turns({name: partial(theirs if name in PEERS else ours, name) for name in (*PEERS, *runs)})
    yield table(
        ["Stroke, 10 hospitals", "Time", "Memory", "Rounds", "Sent", "AUC elsewhere"],
        [(name, cost, *facts[name]) for name, cost in costs.items()],
    )
    yield table(
        ["Times as fast as", *PEERS],
        [
            (name, *(f"{costs[peer].seconds / costs[name].seconds:.1f}" for peer in PEERS))
            for name in [*runs][:4]
        ],
    )


def everyone(folder: Path) -> Iterator[str]:
    data, rows = load("stroke by hospital"), []
    write(folder, data.study(), data.tables(np.ones(len(data.site), bool)).items())
    runs = {"One fit": [], "11 fits": VALIDATED}
    runs |= {f"`{kind}`, one fit": ["--set", f"model.kind={kind}"] for kind in KINDS[1:]}
    for name, options in runs.items():
        cost, found = study_run(folder, "--keep-journal", *options), results(folder)
        journal = f"{(folder / 'run/journal.jsonl').stat().st_size / 1e6:.0f} MB"
        rows.append((name, cost, found["rounds"], journal))
    title = f"Stroke, {len(found['model']['sites'])} hospitals"
    yield table([title, "Time", "Memory", "Rounds", "Journal"], rows)


def large(folder: Path) -> Iterator[str]:
    simulated(folder, 100, 10_000, 40)
    pooled = partial(timed, sys.executable, "-c", POOLED, folder / "sites", folder / "pooled.txt")
    costs = in_turns({"pandas and pooled LightGBM": pooled, "wardround, one fit": partial(study_run, folder)})
    yield table(["Simulated, 100 sites × 10,000 rows × 40 columns", "Time", "Memory"], costs.items())


def scaling(folder: Path) -> Iterator[str]:
    rows = []
    for shape in SHAPES:
        own = simulated(folder / str(shape), *shape)
        costs = [study_run(own, "--set", f"model.kind={kind}") for kind in KINDS]
        rows.append([_named(shape), *(str(cost).replace(" |", ",") for cost in costs)])
    yield table(["One fit: simulated sites × rows × columns", *(f"`{kind}`" for kind in KINDS)], rows)


def commands(folder: Path) -> Iterator[str]:
    shapes = [(4, 200, 15), (10, 1000, 1000), (100, 1000, 100)]
    columns = [dict(_every_command(simulated(folder / str(shape), *shape), shape[0])) for shape in shapes]
    rows = [(f"`{name}`", *(column[name] for column in columns)) for name in columns[0]]
    yield table(["Seconds as a command, and from Python", *map(_named, shapes)], rows)


def _every_command(folder: Path, sites: int) -> Iterator[tuple[str, str]]:
    study, tables, run = folder / "study.toml", folder / "sites", folder / "run"
    first, pooled, names = tables / "site000.csv", folder / "pooled.csv", folder / "names.csv"
    pd.concat(map(pd.read_csv, tables.iterdir())).to_csv(pooled, index=False)
    pd.DataFrame({"name": pd.read_csv(first).columns + "_baseline"}).to_csv(names, index=False)
    held = {"validation.scheme": "holdout", "validation.site": "site000", "comparison.repeats": 2}
    held["comparison.arms"] = "{ trees = {}, linear = { model.kind = 'linear' } }"
    settings = [f"--set={key}={value}" for key, value in held.items()]
    arms = parse_overrides(setting.removeprefix("--set=") for setting in settings)
    calls = {
        "split": ([pooled, "--sites", sites], lambda: wardround.split(pooled, sites=sites)),
        "init": ([tables, "--outcome", "y"], lambda: wardround.init(tables, "y")),
        "check": ([first, "--study", study], lambda: wardround.check(first, study)),
        "match": ([names, "--to", study], lambda: wardround.match(names, study)),
        "augment": ([first, "--study", study], lambda: wardround.augment(first, study)),
        "run": ([study, "--sites", tables], lambda: wardround.run(study, tables)),
        "compare": (
            [study, "--sites", tables, *settings],
            lambda: wardround.compare(study, tables, overrides=arms),
        ),
        "predict": ([run, pooled, "--explain"], lambda: wardround.predict(run, pooled, explain=True)),
        "report": ([run], lambda: wardround.report(run)),
    }
    for name, (arguments, call) in calls.items():
        out = [] if name in ("check", "report") else ["--out", folder / name]
        whole, start = timed(*WARDROUND, name, *arguments, *out), time.perf_counter()
        call()
        yield name, f"{whole.seconds:.1f}, {time.perf_counter() - start:.1f}"


def predict(folder: Path) -> Iterator[str]:
    training, pooled = simulated(folder / "training", 10, 500, 20), folder / "pooled.txt"
    million, out = simulated(folder, 1, 1_000_000, 20) / "sites/site000.csv", folder / "scores.csv"
    study_run(training)
    timed(sys.executable, "-c", POOLED, training / "sites", pooled)
    jobs = {
        "pandas and LightGBM": partial(timed, sys.executable, "-c", POOLED_PREDICT, pooled, million, out),
        "`wardround predict`": partial(command, "predict", training / "run", million, out=out),
        "The same with `--explain`": partial(
            command, "predict", training / "run", million, "--explain", out=out
        ),
    }
    yield table(["Scoring a million simulated rows × 20 columns", "Time", "Memory"], in_turns(jobs).items())


def start(folder: Path) -> Iterator[str]:
    jobs = {
        "`import typer`": partial(timed, sys.executable, "-c", "import typer"),
        "`wardround --help`": partial(timed, *WARDROUND, "--help"),
    }
    yield table(
        ["Starting", "Time"], [(name, f"{c.seconds:.3f} s") for name, c in in_turns(jobs, 15).items()]
    )


def repeated(folder: Path) -> Iterator[str]:
    simulated(folder, 5, 400, 20)
    script = [sys.executable, "-c", REPEATED, folder]
    sizes = subprocess.run(script, capture_output=True, text=True, check=True).stdout.split()
    rows = [(count, f"{int(sizes[count - 1]) / 1e6:.0f} MB") for count in (2, 10, 20)]
    yield table(["Studies in one process", "Resident memory"], rows)


def _named(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{n:,}" for n in shape)


if __name__ == "__main__":
    parts = stroke, everyone, large, scaling, commands, predict, start, repeated
    for name in sys.argv[1:] or [part.__name__ for part in parts]:
        [part] = (part for part in parts if part.__name__ == name)
        with tempfile.TemporaryDirectory() as scratch:
            publish(name, part(Path(scratch)))
