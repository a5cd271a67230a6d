"""What the noise costs: tiny sites against large ones, and pooled metrics against scikit-learn's.

WARDROUND_DATA=... python benchmarks/noise.py [tiny] [metrics]

The figures are in docs/benchmarks.md and docs/methods.md.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from federations import Federation, data_file, load
from scipy.special import expit
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from timing import table

import wardround


def auc(data: Federation, test: np.ndarray, seed: int) -> float:
    result = wardround.run(data.study(seed), data.tables(~test))
    return roc_auc_score(data.outcome[test], result.predict(data.inputs[test]).prediction)


def in_fifteens(data: Federation, test: np.ndarray, seed: int) -> pd.Series:
    site = np.zeros(len(test), int)
    site[~test] = np.random.default_rng(seed).permutation((~test).sum()) // 15
    return pd.Series(site, data.site.index)


def by_hospital(data: Federation, test: np.ndarray, seed: int) -> pd.Series:
    return pd.read_csv(data_file("eicu/eicu_demo.csv")).hospitalid[data.site.index]


def tiny(seeds: int = 10) -> str:
    rows = []
    for name, deal in {"eICU": by_hospital, "stroke by hospital": in_fifteens, "CTG": in_fifteens}.items():
        data, aucs = load(name), []
        for seed in range(seeds):
            test = data.split(seed)
            dealt = replace(data, site=deal(data, test, seed))
            aucs.append([auc(each, test, seed) for each in (data, dealt)])
        counts = [each.site[~test].nunique() for each in (data, dealt)]
        cells = [f"{value:.3f} at {count}" for value, count in zip(np.mean(aucs, 0), counts, strict=True)]
        rows.append([name, *cells, f"{np.diff(aucs).mean():+.4f}"])
    return table(["Set", "AUC at its own sites", "At tiny sites", "Difference"], rows)


def errors(sizes: list[int], spread: float, seed: int) -> list[float]:
    """Of a study on simulated patients, a quarter of whom have the event, with held-out sites of these sizes."""
    rng, sites = np.random.default_rng(seed), {}
    for i, size in enumerate([1000, *sizes]):
        x = rng.normal(rng.normal(0, 0.2), 1, size)
        sites[f"s{i}"] = pd.DataFrame({"x": x, "y": 1 * (rng.random(size) < expit(spread * (x - 0.8) - 0.4))})
    study = {
        "outcome": {"name": "y", "type": "binary"},
        "variables": {"x": {"type": "number"}},
        "model": {"kind": "linear"},
        "validation": {"scheme": "holdout", "site": list(sites)[1:]},
    }
    result, test = wardround.run(study, sites), pd.concat(list(sites.values())[1:])
    found, risk, y = result.metrics.value, result.predict(test).prediction.to_numpy(), test.y.to_numpy()
    cuts = np.percentile(risk, range(1, 100))
    fpr, fnr = (risk[y == 0, None] >= cuts).mean(0), (risk[y == 1, None] < cuts).mean(0)
    both = fpr * fnr > 0
    return [
        roc_auc_score(y, risk),
        abs(found.auc - roc_auc_score(y, risk)),
        abs(found.average_precision - average_precision_score(y, risk)),
        abs(found.sensitivity - recall_score(y, risk >= result.results["model"]["threshold"])),
        abs(found.det_score / np.median(fpr[both] / fnr[both]) - 1),
    ]


def metrics(seeds: int = 20) -> str:
    rows = []
    for title, sizes, spread in [
        ("1 × 300", [300], 1.3),
        ("3 × 100", [100] * 3, 1.3),
        ("200, 80 and 20", [200, 80, 20], 1.3),
        ("20 × 15", [15] * 20, 1.3),
        ("100 × 15", [15] * 100, 1.3),
        ("3 × 1,000", [1000] * 3, 1.3),
        ("3 × 1,000", [1000] * 3, 2.3),
        ("3 × 1,000", [1000] * 3, 6),
    ]:
        true, *found, det = np.transpose([errors(sizes, spread, seed) for seed in range(seeds)])
        cells = [f"{np.median(each):.4f}, {each.max():.4f}" for each in found]
        rows.append([title, f"{true.mean():.2f}", *cells, f"{np.mean(det < 0.15):.0%}"])
    header = [
        "Test sites × rows",
        "AUC",
        "Its error",
        "Average precision's",
        "Sensitivity's",
        "DET within 15%",
    ]
    return table(header, rows)


if __name__ == "__main__":
    for part in (tiny, metrics):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(part(), end="\n\n", flush=True)
