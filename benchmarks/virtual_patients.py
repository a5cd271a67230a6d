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
from scipy.stats import entropy, ks_2samp, rankdata
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score

from wardround import Study
from wardround.client.augment import fidelity, make_tested, make_virtual

WIDE_TRIALS = [(100, 300, 5), (100, 1_000, 5), (1_000, 200, 1), (1_000, 1_000, 1)]  # columns, patients, runs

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


def ours_tested(values, study, seed):
    """The rows that `augment` gives."""
    start = time.process_time()
    return make_tested(values, study, seed=seed, floor=5).virtual.values, time.process_time() - start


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


def attacks(seen, unseen, virtual, study):
    """The AUC of each attack on these patients, with these virtual rows."""
    people = np.vstack([seen, unseen])
    same, nearest, frequency, crowding = np.zeros((4, len(people)))
    for cells, made, declared in zip(people.T, virtual.T, study.columns.values(), strict=True):
        held, made = ~np.isnan(cells), made[~np.isnan(made)]
        if declared.labels or len(made) < 10 or not held.any():
            continue
        gaps = np.sort(np.abs(cells[held, None] - made), axis=1)
        widths = gaps[:, [len(made) // 7, len(made) // 70]] + 1e-3 * made.std() + 1e-12
        for total, score in [
            (same, gaps[:, 0] == 0),
            (nearest, -rankdata(gaps[:, 0]) / held.sum()),
            (frequency, np.log1p((gaps == 0).sum(axis=1))),
            (crowding, np.log(widths[:, 0] / widths[:, 1])),
        ]:
            total[held] += score - score.mean()
    real, made = (one_hot(table, study).iloc[:, :-1] for table in (people, virtual))
    probes, made = (
        np.hstack([((table - real.mean()) / real.std().replace(0, 1)).fillna(0), table.isna()]).astype(float)
        for table in (real, made)
    )
    whiten = np.linalg.cholesky(np.linalg.inv(np.cov(made.T) + 0.05 * np.eye(made.shape[1])))
    scores = {
        "same": same,
        "nearest": nearest,
        "distance": -pairwise_distances_argmin_min(probes, made)[1],
        "angle": -pairwise_distances_argmin_min(probes, made, metric="cosine")[1],
        "Mahalanobis": -pairwise_distances_argmin_min(probes @ whiten, made @ whiten)[1],
        "frequency": frequency,
        "crowding": crowding,
    }
    return {name: roc_auc_score(np.arange(len(people)) < len(seen), s) for name, s in scores.items()}


def normal_table(columns):
    """Simulated: independent normal numbers, of which the first predicts the outcome."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2_000, columns))
    variables = {f"x{i}": {"type": "number"} for i in range(columns)}
    study = Study.load({"outcome": {"name": "outcome", "type": "binary"}, "variables": variables})
    return np.column_stack([values, values[:, 0] + rng.normal(size=len(values)) > 0.7]), study


def privacy(samples):
    """Every attack, against patients who were really left out, beside the figure that `augment` shows."""
    real = ["heart", "stroke by hospital", "eICU", "NHANES HbA1c", "CTG"]
    trials = [(name, table_of(name), 300, 3 * samples) for name in real]
    trials += [(name, table_of(name), 1_000, samples) for name in real[1:]]
    trials += [(f"{width} normal", normal_table(width), n, runs) for width, n, runs in WIDE_TRIALS]
    results = []
    for name, (values, study), patients, runs in trials:
        print(name, patients, file=sys.stderr)
        for seed in range(runs):
            rows = np.random.default_rng(seed).permutation(values)
            seen, unseen = rows[:patients], rows[patients : patients + 1_000]
            tested = make_tested(seen, study, seed=seed, floor=5)
            tables = [seen, unseen, tested.virtual.values]
            about = {"data": name, "patients": patients, "refused": bool(tested.failure)}
            about["gof"] = margins(seen, tested.virtual.values, study)[0]
            for who, figures, own in [
                ("all", tested.fidelity, tables),
                ("cases", tested.fidelity.rare, [table[table[:, -1] == 1] for table in tables]),
            ]:
                if figures:
                    shown = {"who": who, "shown": figures.membership_auc, "density": figures.density_auc}
                    results.append(about | shown | attacks(*own, study))
    table = pd.DataFrame(results).groupby(["data", "patients", "who"], sort=False)
    print(table.mean().round(4).to_string(), flush=True)


def speed(generators):
    values, study = table_of("stroke by hospital")
    ours(values[:17_000], study, 0)  # The first call also pays the system for fresh memory.
    for name, generate in (generators | {"wardround": ours}).items():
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
    generators = {"wardround": ours_tested} | ({"arfpy": arfpy_in(options.arfpy)} if options.arfpy else {})
    results = []
    for name in ["stroke by hospital", "eICU", "NHANES HbA1c", "CTG"]:
        print(name, file=sys.stderr)
        values, study = table_of(name)
        ours_tested(values[:300], study, 0)  # Imports are not timed, for either generator.
        for generator, generate in generators.items():
            for seed in range(options.samples):
                results.append({"data": name, "generator": generator} | judge(generate, values, study, seed))
    table = pd.DataFrame(results).groupby(["data", "generator"], sort=False)
    print(table.mean().assign(its_se=table.less_real.sem()).round(4).to_string(), flush=True)
    privacy(options.samples)
    speed(generators)


if __name__ == "__main__":
    main()
