"""The default model against pooled LightGBM and Flower's tree schemes. Prints the table of docs/benchmarks.md.

WARDROUND_DATA=... python benchmarks/accuracy.py [--seeds 10] [SET ...]
"""

import argparse
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from federations import LOADERS, Federation, load
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

import wardround
from wardround.simulations.baselines import POOLED_LIGHTGBM

POOLED_SIZES = [(4, 150), (8, 150), (16, 300)]
PEER_SETTINGS = list(product([2, 3, 5], [0.5, 1, 2]))  # Depth, and a factor on the learning rate.
PEER_TREES = 150
ORDERS = 5


def score(data: Federation, test: np.ndarray, predicted: np.ndarray) -> float:
    return (roc_auc_score if data.task == "binary" else r2_score)(data.outcome[test], predicted)


def ours(data: Federation, test: np.ndarray, seed: int, order: list[str] | None = None) -> np.ndarray:
    result = wardround.run(data.study(seed), data.tables(~test), overrides={"sites.order": order or []})
    return result.predict(data.inputs[test]).prediction.to_numpy()


def pooled(data: Federation, test: np.ndarray, seed: int, leaves: int, trees: int) -> np.ndarray:
    options = POOLED_LIGHTGBM | {"objective": data.task, "num_leaves": leaves, "seed": seed}
    training = lightgbm.Dataset(data.inputs[~test], data.outcome[~test])
    return lightgbm.train(options, training, trees).predict(data.inputs[test])


def flower(
    data: Federation, test: np.ndarray, seed: int, bagging: bool, depth: int, pace: float
) -> np.ndarray:
    """What FedXgbCyclic and FedXgbBagging compute, without the transport: one XGBoost tree at each turn.

    In the cyclic scheme a site sees all earlier trees, and in bagging only those of earlier rounds. Both get
    the pooled starting score, which Flower's examples take from the first site.
    """
    x, y = pd.get_dummies(data.inputs).to_numpy(np.float32), data.outcome.to_numpy()
    everyone, mean = xgboost.DMatrix(x), y[~test].mean()
    sites = [np.flatnonzero(~test & (data.site == name)) for name in data.site[~test].unique()]
    matrices = [xgboost.QuantileDMatrix(x[rows], y[rows], max_bin=64) for rows in sites]
    margin = np.full(len(y), np.log(mean / (1 - mean)) if data.task == "binary" else mean)
    everyone.set_base_margin(np.zeros(len(y)))
    options = {
        "objective": "binary:logistic" if data.task == "binary" else "reg:squarederror",
        "eta": 0.05 * pace,
        "max_depth": depth,
        "colsample_bytree": 0.5,
        "lambda": 5,
        "max_bin": 64,
    }
    for turn in range(PEER_TREES):
        site = turn % len(sites)
        if site == 0 or not bagging:
            known = margin.copy()
        matrices[site].set_base_margin(known[sites[site]])
        tree = xgboost.train(options | {"seed": seed * PEER_TREES + turn}, matrices[site], 1)
        margin += tree.predict(everyone, output_margin=True)
    return margin[test]


def best(scores: list[list[float]]) -> np.ndarray:
    """By seed, at the setting that tests best on average. That favours the peer."""
    return np.array(scores)[:, np.mean(scores, axis=0).argmax()]


def paired(differences: np.ndarray) -> str:
    reach = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return (
        f"{differences.mean():+.4f} ({differences.mean() - reach:+.4f} to {differences.mean() + reach:+.4f})"
    )


def measure(name: str, seeds: int) -> dict[str, object]:
    data, own, slopes = load(name), [], []
    peers: dict[str, list[list[float]]] = {"pooled": [], "cyclic": [], "bagging": []}
    for seed in range(seeds):
        test = data.split(seed)
        predicted = ours(data, test, seed)
        own.append(score(data, test, predicted))
        if data.task == "binary" and data.outcome[test].sum() >= 500:
            odds = np.log(predicted / (1 - predicted))[:, None]
            slopes.append(LogisticRegression(C=np.inf).fit(odds, data.outcome[test]).coef_[0, 0])
        peers["pooled"].append([score(data, test, pooled(data, test, seed, *size)) for size in POOLED_SIZES])
        for scheme in ("cyclic", "bagging"):
            fits = (flower(data, test, seed, scheme == "bagging", *setting) for setting in PEER_SETTINGS)
            peers[scheme].append([score(data, test, fit) for fit in fits])
    test, rng = data.split(0), np.random.default_rng(0)
    orders = [rng.permutation(list(data.tables(~test))).tolist() for _ in range(ORDERS)]
    return {
        "Set": name,
        "AUC or R²": f"{np.mean(own):.3f}",
        **{f"Against {peer}": paired(np.array(own) - best(scores)) for peer, scores in peers.items()},
        "Slope": f"{np.mean(slopes):.2f}" if slopes else "",
        "SD over orders": f"{np.std([score(data, test, ours(data, test, 0, o)) for o in orders], ddof=1):.4f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(LOADERS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    for i, name in enumerate(arguments.sets):
        row = measure(name, arguments.seeds)
        if not i:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)
