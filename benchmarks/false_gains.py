"""How often `compare` sees what is not there, on three stroke hospitals. The figures are in docs/experiments.md.

WARDROUND_DATA=... python benchmarks/false_gains.py
"""

import numpy as np
import pandas as pd
from federations import load
from scipy.stats import sem

import wardround

data = load("stroke by hospital")
tables = data.tables(data.site.isin(data.site.value_counts().index[:3]).to_numpy())


def arms(seed, sites, model, **comparison):
    overrides = {"model": model, "validation": {"scheme": "kfold", "folds": 3}, "comparison": comparison}
    return wardround.compare(data.study(seed), sites, overrides=overrides).results["comparison"]["arms"]


def shuffled(seed):
    """Across sites. Within each, its event rate would survive, and inputs can tell the sites apart."""
    everyone = pd.concat(tables)
    everyone["outcome"] = np.random.default_rng(seed).permutation(everyone.outcome)
    return {name: everyone.loc[name] for name in tables}


if __name__ == "__main__":
    for model, trials in [({"kind": "mart", "trees": 30, "balance": "downsample"}, 100), ({"rounds": 4}, 40)]:
        twins = [
            arms(seed, tables, model, arms={"a": {}, "b": {"seed": 1000 + seed}})[1] for seed in range(trials)
        ]
        different = sum(twin["verdict"] != "no detectable difference" for twin in twins)
        print(
            f"{model}: arms that differ only in seed were called different in {different} of {trials}",
            flush=True,
        )

        results = [arms(seed, shuffled(seed), model, repeats=2) for seed in range(100)]
        for own in zip(*results, strict=True):
            aucs = [arm["metrics"]["auc"]["value"] for arm in own]
            print(
                f"  shuffled outcome, {own[0]['name']}: AUC {np.mean(aucs):.3f} ± {sem(aucs):.3f}", flush=True
            )
