"""`validate` and a comparator on simulated patients, against scikit-learn and the truth.

Run `python benchmarks/validation.py [RUNS]`.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import wardround

STUDY = {
    "outcome": {"name": "y", "type": "binary"},
    "variables": {name: {"type": "number"} for name in "abc"},
    "comparators": {"old": {"scale": "risk"}},
    "model": {"kind": "glm"},
    "validation": {"scheme": "none"},
}
SCORES = {"auc": roc_auc_score, "brier": brier_score_loss}


def patients(rows, rng):
    a, b, c, unseen = rng.normal(size=(4, rows))
    y = rng.random(rows) < expit(a + 0.7 * b + 0.4 * c + 0.5 * unseen - 1.5)
    return pd.DataFrame({"a": a, "b": b, "c": c, "old": expit(a + 0.5 * unseen - 1.2), "y": y * 1})


def thirds(table):
    return {f"site {i}": table[i::3] for i in range(3)}


def one_run(model, truth, rows, rng):
    table = patients(rows, rng)
    result = wardround.validate(model, thirds(table))
    old, risks = result.results["comparators"]["old"], wardround.predict(model, table).prediction
    return {
        "model's AUC, error": abs(result.metrics.value["auc"] - roc_auc_score(table.y, risks)),
        "comparator's AUC, error": abs(old["metrics"]["auc"]["value"] - roc_auc_score(table.y, table.old)),
        **{
            f"{name} covered": old["differences"][name]["low"] <= true <= old["differences"][name]["high"]
            for name, true in truth.items()
        },
    }


if __name__ == "__main__":
    rng, runs = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 400
    model, everyone = wardround.run(STUDY, thirds(patients(1500, rng))).model, patients(2_000_000, rng)
    risks = wardround.predict(model, everyone).prediction
    truth = {
        name: score(everyone.y, risks) - score(everyone.y, everyone.old) for name, score in SCORES.items()
    }
    for rows in (300, 5000):
        found = pd.DataFrame([one_run(model, truth, rows, rng) for _ in range(runs)]).astype(float)
        print(f"\n{rows} patients, {runs} runs\n{found.agg(['mean', 'max']).round(4).to_string()}")
