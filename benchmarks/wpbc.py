"""The GATAN paper's WPBC experiment: 134 patients to train, 30 to validate and 30 to test.

    OMP_NUM_THREADS=1 python benchmarks/wpbc.py [--splits 200]

The paper tunes its baselines by 3-fold cross-validation, and so does this. No model here uses the 30
validation patients: the networks make their choices inside the 134 too.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, MultiTaskLassoCV, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import wardround

STUDY = wardround.Study.load(Path(__file__).parents[1] / "examples/wpbc.toml")
INPUTS = list(STUDY.variables)
PAPER_MSE = 860.625
NETWORKS = {
    "GATAN": {},
    "MLP-4": {"model.omega": 0},
    "GATAN, plain gradient descent": {"model.optimizer": "gd", "model.link": False},
}


def tuned(model, **grid):
    return GridSearchCV(model, grid, cv=3, scoring="neg_mean_squared_error")


def baselines(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    """On standardized inputs and targets."""
    inputs, targets = StandardScaler().fit(train[INPUTS]), StandardScaler()
    x, new = inputs.transform(train[INPUTS]), inputs.transform(test[INPUTS])
    y = targets.fit_transform(np.column_stack([train.time, train.status == "R"]))
    forest, alphas = RandomForestRegressor(50, max_features=1 / 3, random_state=seed), np.logspace(-2, 0, 15)
    models = {
        "Mean": DummyRegressor(),
        "KNN": tuned(KNeighborsRegressor(), n_neighbors=[5, 10, 20, 40]),
        "Random forest": tuned(forest, min_samples_leaf=[5, 15]),
        "SVR": tuned(SVR(), C=[0.1, 0.3, 1, 3], gamma=[0.003, 0.01, 0.03]),
        "Ridge": tuned(Ridge(), alpha=np.logspace(-1, 4, 11)),
        "Lasso": LassoCV(alphas=alphas, cv=3),
    }
    found = {name: model.fit(x, y[:, 0]).predict(new) for name, model in models.items()}
    found["Multi-task Lasso"] = MultiTaskLassoCV(alphas=alphas, cv=3).fit(x, y).predict(new)[:, 0]
    return {name: targets.mean_[0] + targets.scale_[0] * scores for name, scores in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=200)
    splits = parser.parse_args().splits
    warnings.simplefilter("ignore", ConvergenceWarning)
    table = pd.read_csv(Path(os.environ["WARDROUND_DATA"]) / "wpbc/wpbc.csv", na_values="?").dropna()

    scores, rankings = [], []
    for seed in range(splits):
        shuffled = table.sample(frac=1, random_state=seed)
        train, test = shuffled[:134], shuffled[164:]
        predictions = baselines(train, test, seed)
        for name, settings in NETWORKS.items():
            overrides = {"seed": seed, "validation.scheme": "none", **settings}
            result = wardround.run(STUDY, {"wpbc": train}, overrides=overrides)
            predictions[name] = result.model.predictor.predict(test[INPUTS].to_numpy(float))[:, 0]
            if name == "GATAN":
                rankings.append(result.results["ranking"])
        scores += [
            {
                "split": seed,
                "model": name,
                "MSE": metrics.mean_squared_error(test.time, predicted),
                "explained variance": metrics.explained_variance_score(test.time, predicted),
                "median error": metrics.median_absolute_error(test.time, predicted),
            }
            for name, predicted in predictions.items()
        ]

    frame = pd.DataFrame(scores)
    mse = frame.pivot(index="split", columns="model", values="MSE")
    behind = mse.sub(mse.GATAN, axis=0)
    summary = frame.drop(columns="split").groupby("model").mean()
    summary = summary.assign(**{"MSE over GATAN's": behind.mean(), "its standard error": behind.sem()})
    print(summary.sort_values("MSE").round(3).to_string())

    fives = np.random.default_rng(0).choice(mse.GATAN, (100_000, 5)).mean(axis=1)
    print(
        f"\nGATAN's mean MSE over five splits, as in the paper, has a standard deviation of {fives.std():.0f}, "
        f"and is {PAPER_MSE:.1f} or less in {(fives <= PAPER_MSE).mean():.1%} of draws."
    )
    print(f"\nTop ten features\n{pd.DataFrame(rankings).mean().nlargest(10).round(3).to_string()}")


if __name__ == "__main__":
    main()
