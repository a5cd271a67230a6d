"""Fidelity, privacy and speed of virtual patients, beside arfpy in the same run.

    python -m venv arf && arf/bin/pip install arfpy "numpy<2.3" "pandas<2.3"
    OMP_NUM_THREADS=1 python benchmarks/virtual_patients.py --arfpy arf/bin/python

Both generators are judged by the code below, which shares nothing with wardround's own measures.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from federations import load
from scipy.stats import entropy, ks_2samp
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score

from wardround import Study
from wardround.client.augment import fidelity, make_virtual

# arfpy needs an older NumPy, so it runs in its own interpreter. It takes no missing values: a missing
# level becomes a level, and a missing number becomes the median with a flag beside it.
ARFPY = """
import sys, time, warnings
import numpy as np, pandas as pd
from arfpy.arf import arf
warnings.simplefilter("ignore")
job = np.load(sys.argv[1])
real, is_category = pd.DataFrame(job["values"]).add_prefix("c"), job["is_category"]
np.random.seed(int(job["seed"]))
table = {}
for name, category in zip(real, is_category):
    if category or real[name].nunique() < 2:
        table[name] = real[name].fillna(-1).astype(str)
    else:
        table[name] = real[name].fillna(real[name].median())
        if real[name].isna().any():
            table[name + "?"] = real[name].isna().astype(str)
start = time.process_time()
forest = arf(pd.DataFrame(table), verbose=False)
forest.forde()
made = forest.forge(2 * len(real))
seconds = time.process_time() - start
for name in real:
    cells = made[name].astype(float)
    if table[name].dtype == object:
        cells = cells.replace(-1, np.nan)
    elif (real[name].dropna() % 1 == 0).all():
        cells = cells.round()
    made[name] = cells.mask(made[name + "?"] == "True") if name + "?" in made else cells
np.savez(sys.argv[1], values=made[list(real)].to_numpy(float), seconds=seconds)
"""


def table_of(name):
    """One row a patient, harmonized, with a binary outcome last."""
    federation = load(name)
    inputs, outcome = federation.inputs, federation.outcome
    if federation.task == "regression":
        outcome = outcome >= 6.5  # HbA1c in the diabetic range
    codes = inputs.apply(lambda c: c.cat.codes.replace(-1, np.nan) if c.dtype == "category" else c)
    values = codes.assign(outcome=outcome).to_numpy(float)
    if federation.patient is not None:
        values = values[~federation.patient.duplicated()]
    return values, Study.load(federation.study() | {"outcome": {"name": "outcome", "type": "binary"}})


def ours(values, study, seed):
    start = time.process_time()
    return make_virtual(values, study, seed=seed, floor=5).values, time.process_time() - start


def arfpy_in(python):
    def generate(values, study, seed):
        with tempfile.TemporaryDirectory() as folder:
            job = Path(folder) / "job.npz"
            np.savez(
                job, values=values, seed=seed, is_category=[bool(c.labels) for c in study.columns.values()]
            )
            subprocess.run([python, "-c", ARFPY, job], check=True)
            with np.load(job) as done:
                return done["values"], float(done["seconds"])

    return generate


def one_hot(values, study):
    columns = []
    for cells, declared in zip(values.T, study.columns.values(), strict=True):
        levels = range(len(declared.labels)) if len(declared.labels) > 2 else []
        columns += [np.where(np.isnan(cells), np.nan, cells == level) for level in levels] or [cells]
    return pd.DataFrame(np.column_stack(columns))


def margins(real, virtual, study):
    gof, kl = [], []
    for a, b, declared in zip(real.T, virtual.T, study.columns.values(), strict=True):
        if np.isnan(a).all():
            continue
        edges = (
            np.arange(len(declared.labels)) if declared.labels else np.nanquantile(a, np.arange(1, 10) / 10)
        )
        p, q = (
            np.bincount(np.where(np.isnan(x), 0, 1 + edges.searchsorted(x)), minlength=len(edges) + 2)
            / len(x)
            for x in (a, b)
        )
        gof.append(
            abs(p - q).sum() / 2 if declared.labels else ks_2samp(a, b, nan_policy="omit", method="asymp")[0]
        )
        kl.append(entropy(p, np.maximum(q, 1e-6)))
    return np.nanmean(gof), np.mean(kl)


def correlation_difference(real, virtual, study):
    difference = (one_hot(real, study).corr() - one_hot(virtual, study).corr()).abs().to_numpy()
    return np.nanmean(difference[np.triu_indices(len(difference), 1)])


def membership(seen, unseen, virtual, study):
    real = one_hot(np.vstack([seen, unseen]), study)
    probes, made = (
        np.hstack([((table - real.mean()) / real.std().replace(0, 1)).fillna(0), table.isna()])
        for table in (real, one_hot(virtual, study))
    )
    closeness = -pairwise_distances_argmin_min(probes, made)[1]
    is_seen, is_case = np.arange(len(real)) < len(seen), real.iloc[:, -1] == 1
    return roc_auc_score(is_seen, closeness), roc_auc_score(is_seen[is_case], closeness[is_case])


def held_out_auc(training, test, study):
    settings = {
        "objective": "binary",
        "num_leaves": 8,
        "learning_rate": 0.05,
        "num_threads": 1,
        "verbose": -1,
    }
    settings["min_data_in_leaf"] = len(training) // 15  # More rows alone must buy no finer trees.
    inputs = one_hot(training, study).iloc[:, :-1]
    model = lightgbm.train(settings, lightgbm.Dataset(inputs, training[:, -1]), 100)
    return roc_auc_score(test[:, -1], model.predict(one_hot(test, study).iloc[:, :-1]))


def judge(generate, values, study, seed):
    rows = np.random.default_rng(seed).permutation(values)
    small, medium, unseen = rows[:300], rows[:500], rows[500:3500]
    virtual, seconds = generate(small, study, seed)
    return dict(
        zip(["gof", "KL"], margins(small, virtual, study), strict=True),
        **dict(zip(["membership", "of cases"], membership(small, unseen, virtual, study), strict=True)),
        correlation=correlation_difference(medium, generate(medium, study, seed)[0], study),
        AUC=(auc := held_out_auc(virtual, unseen, study)),
        less_real=auc - held_out_auc(small, unseen, study),
        seconds=seconds,
    )


def speed(generators):
    values, study = table_of("stroke by hospital")
    for name, generate in generators.items():
        print(f"17,000 stroke rows, {name}: {generate(values[:17_000], study, 0)[1]:.2f} CPU s", flush=True)
    tracemalloc.start()
    ours(values[:17_000], study, 0)
    print(
        f"17,000 stroke rows, wardround's peak allocation: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()
    for name in ["stroke by hospital", "eICU", "NHANES HbA1c"]:
        values, study = table_of(name)
        rows = np.random.default_rng(0).permutation(values)
        times = [
            f"{1e3 * np.median([ours(rows[:n], study, s)[1] for s in range(9)]):.0f}"
            for n in (100, 500, 1000)
        ]
        fidelity(rows[:500], study, seed=0, floor=5)
        start = time.process_time()
        fidelity(rows[:500], study, seed=1, floor=5)
        print(f"{name}: {', '.join(times)} ms for 100, 500, 1,000 rows;", end=" ")
        print(f"fidelity of 500 rows {1e3 * (time.process_time() - start):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--arfpy", help="a Python that has arfpy; without it, wardround runs alone")
    parser.add_argument("--samples", type=int, default=10)
    options = parser.parse_args()
    generators = {"wardround": ours} | ({"arfpy": arfpy_in(options.arfpy)} if options.arfpy else {})
    results = []
    for name in ["stroke by hospital", "eICU", "NHANES HbA1c", "CTG"]:
        print(name, file=sys.stderr)
        values, study = table_of(name)
        ours(values[:300], study, 0)  # Imports are not timed, for either generator.
        for generator, generate in generators.items():
            for seed in range(options.samples):
                results.append({"data": name, "generator": generator} | judge(generate, values, study, seed))
    table = pd.DataFrame(results).groupby(["data", "generator"], sort=False)
    print(table.mean().assign(its_se=table.less_real.sem()).round(4).to_string(), flush=True)
    speed(generators)


if __name__ == "__main__":
    main()
