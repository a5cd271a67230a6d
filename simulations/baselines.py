"""What federating gained and cost: pooled models, and each site alone, on the study's own folds.

Only a simulation can do this, since it needs every site's rows in one place.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from wardround.client.answering.prepared import Prepared
from wardround.client.privacy.site_secrets import key_part
from wardround.common.protocol.records import Flags, Floats
from wardround.common.study.study import Study
from wardround.common.survival.concordance import concordance
from wardround.common.survival.times import Times
from wardround.server.study.folds import design
from wardround.simulations.survival_baselines import cox, cox_objective
from wardround.simulations.tables import members

POOLED_LIGHTGBM = {
    "learning_rate": 0.05,
    "feature_fraction": 0.5,
    "lambda_l2": 5,
    "min_data_in_leaf": 10,
    "max_bin": 63,
    "num_leaves": 8,
    "verbose": -1,
}
TREES = 150
MOST_SITES_ALONE = 20  # The largest ones.

Baseline = Callable[[Study, Floats, Floats], Callable[[Floats], Floats]]


def baselines(study: Study, sites: Sequence[Prepared], results: dict[str, Any]) -> list[dict[str, Any]]:
    """A site alone is scored on the test rows of every fold in which it trains."""
    chosen = design(study, members(sites))
    if not chosen.tested:
        return []
    sites = [site for site in sites if site.name in chosen.sites]
    names = sorted(chosen.sites)
    key = np.sum(
        [key_part(site.secret, names) for site in sites], axis=0
    ).tobytes()  # As the sites agree on it.
    used = [variable["used"] for variable in results["variables"]]
    x = np.concatenate([site.take(site.labelled)[:, : len(used)] for site in sites])
    x[:, ~np.array(used)] = np.nan
    y = labels = np.concatenate([site.y[site.labelled] for site in sites])
    if study.outcome.event:  # Then `y` has the columns of `Times`.
        y = np.column_stack(
            study.places.spans[0].times(np.concatenate([site.take(site.labelled) for site in sites]))
        )
    home = pd.Series(np.concatenate([[site.name] * int(site.labelled.sum()) for site in sites]))

    published = {site["name"]: site["rows"] for site in results["sites"]}

    def folds() -> Iterator[tuple[Flags, Flags]]:
        for fold in chosen.folds:
            if fold.test:
                part = np.concatenate([site.in_part(fold.part, key=key)[site.labelled] for site in sites])
                test = home.isin(fold.test).to_numpy() & (part if fold.part else True)
                yield home.isin(fold.train).to_numpy() & ~part, test

    def score(name: str, group: str, learner: Baseline, allowed: Flags | bool = True) -> dict[str, Any]:
        predicted, fitted = np.full((len(y), study.outcome.outputs), np.nan), {}
        for train, test in folds():
            if len(np.unique(labels[train := train & allowed])) > 1:
                if (rows := train.tobytes()) not in fitted:
                    fitted[rows] = learner(study, x[train], y[train])
                predicted[test] = fitted[rows](x[test]).reshape(test.sum(), -1)
        tested = ~np.isnan(predicted[:, 0])
        found = _metrics(study, y[tested], predicted[tested])
        # By the published counts, since exact ones could give back those that are hidden.
        untested = sum(published[site] or 0 for site in set(chosen.tested) - set(home[tested]))
        return {"name": name, "group": group, "rows": results["tested"]["rows"] - untested, "metrics": found}

    linear = "logistic regression" if study.outcome.labels else "ridge regression"
    linear = "Cox regression" if study.outcome.event else linear
    entries = [score("Pooled LightGBM", "pooled", _lightgbm), score(f"Pooled {linear}", "pooled", _linear)]
    large = [site.name for site in sites if not site.under_floor]
    for name in sorted(home[home.isin(large)].value_counts().index[:MOST_SITES_ALONE]):
        entries.append(score(f"{name} alone", "alone", _lightgbm, (home == name).to_numpy()))
    return [entry for entry in entries if entry["metrics"]]


def _categories(study: Study) -> list[int]:
    return [
        j
        for j, variable in enumerate(study.variables.values())
        if variable.type == "category" and not variable.ordered
    ]


def _lightgbm(study: Study, x: Floats, y: Floats) -> Callable[[Floats], Floats]:
    options = {
        "objective": study.outcome.outcome_type.lightgbm_objective,
        "num_class": study.outcome.outputs,
        "seed": study.seed,
    }
    if study.outcome.event:
        options["objective"], y = cox_objective(Times(*y.T)), y[:, -1]
    data = lightgbm.Dataset(x, y, categorical_feature=_categories(study))
    booster = lightgbm.train(POOLED_LIGHTGBM | options, data, TREES)
    return lambda rows: np.asarray(booster.predict(rows))


def _linear(study: Study, x: Floats, y: Floats) -> Callable[[Floats], Floats]:
    numbers = make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler())
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), _categories(study)), remainder=numbers
    )
    if study.outcome.event:
        weights = cox(encode.set_params(sparse_threshold=0).fit_transform(x), Times(*y.T))
        return lambda rows: np.asarray(encode.transform(rows) @ weights)
    if not study.outcome.labels:
        ridge = make_pipeline(encode, RidgeCV(np.logspace(-1, 4, 11))).fit(x, y)
        return lambda rows: np.asarray(ridge.predict(rows))
    model = make_pipeline(encode, LogisticRegression(max_iter=1000)).fit(x, y.astype(int))

    def risks(rows: Floats) -> Floats:
        found = np.zeros((len(rows), len(study.outcome.labels)))
        found[:, model.classes_] = model.predict_proba(rows)
        return found[:, -study.outcome.outputs :]

    return risks


def _metrics(study: Study, y: Floats, predicted: Floats) -> dict[str, float]:
    if study.outcome.event:
        found = concordance(Times(*y.T), predicted[:, 0]) if (y[:, -1] == 1).sum() >= study.floor else None
        return {"c_index": found[0]} if found else {}
    classes, counts = np.unique(y, return_counts=True)
    if len(classes) < 2 or (study.outcome.outcome_type.has_events and counts.min() < study.floor):
        return {}
    if not study.outcome.labels:
        return {"mse": metrics.mean_squared_error(y, predicted), "r2": metrics.r2_score(y, predicted)}
    if study.outcome.outcome_type.has_events:
        return {"auc": metrics.roc_auc_score(y, predicted), "brier": metrics.brier_score_loss(y, predicted)}
    aucs = [metrics.roc_auc_score(y == k, predicted[:, int(k)]) for k in classes[counts >= study.floor]]
    return {"auc": float(np.mean(aucs)), "accuracy": metrics.accuracy_score(y, predicted.argmax(axis=1))}
