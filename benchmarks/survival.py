"""Times to an event on five public federations, against pooled models. Run `python benchmarks/survival.py [PART]`.

The parts are `accuracy [SEEDS]`, `ratios`, `flamby` and `wpbc`. It needs scikit-survival and lifelines.
"""

import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost
from lifelines import CoxPHFitter, KaplanMeierFitter
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.metrics import brier_score, concordance_index_censored, integrated_brier_score
from sksurv.util import Surv

import wardround

DATA = Path(os.environ["WARDROUND_DATA"])
SUPPORT = "age sex dzgroup num.co scoma race diabetes dementia ca meanbp wblc hrt resp temp pafi alb bili crea sod hday"


class Cohort(NamedTuple):
    inputs: pd.DataFrame
    time: pd.Series
    event: pd.Series
    site: pd.Series
    horizon: float

    def study(self, kind="trees", **more):
        variables = {
            name: {"type": "number"}
            if pd.api.types.is_numeric_dtype(column)
            else {"type": "category", "levels": sorted(column.dropna().unique())}
            for name, column in self.inputs.items()
        }
        outcome = {"name": "time", "type": "survival", "event": "event", "horizons": [self.horizon]}
        trusted = {
            "trust_scale": [*variables, "time"],
            "trust_outcome": [*self.site.astype(str).unique(), "test"],
        }
        return {
            "outcome": outcome,
            "variables": variables,
            "model": {"kind": kind},
            "harmonization": trusted,
        } | more

    def tables(self, test=None):
        rows = self.inputs.assign(time=self.time, event=self.event.astype(int))
        site = self.site.astype(str) if test is None else self.site.astype(str).mask(test, "test")
        return dict(tuple(rows.groupby(site)))


def load(name):
    if name == "lung":
        d = pd.read_csv(DATA / "survival/lung.csv").fillna({"inst": 1})
        return Cohort(d.iloc[:, 3:], d.time, d.status == 2, d.inst, 365)
    if name == "tcga_brca":
        d = pd.read_csv(DATA / "survival/tcga_brca.csv")
        inputs = d.drop(columns=["pid", "E", "T", "region", "fold"])
        return Cohort(
            inputs.set_axis([f"x{j}" for j in range(inputs.shape[1])], axis=1),
            d["T"],
            d.E == 1,
            d.region,
            1825,
        )
    if name == "metabric":
        d = (
            pd.read_csv(DATA / "survival/metabric.csv")
            .dropna(subset="Overall Survival Status")
            .reset_index(drop=True)
        )
        inputs = d.filter(regex="^(?!Patient|Cohort|Overall|Relapse)")
        event = d["Overall Survival Status"].str.startswith("1")
        return Cohort(inputs, d["Overall Survival (Months)"], event, d.Cohort, 120)
    if name == "stroke":
        d = (
            pd.read_csv(DATA / "survival/ist_survival.csv.gz")
            .dropna(subset="TD")
            .query("TD >= 0")
            .reset_index(drop=True)
        )
        return Cohort(d.loc[:, "RDELAY":"RXHEP"], d.TD, d.DIED == 1, d.HOSPNUM % 10, 150)
    d = pd.read_csv(DATA / "survival/support2.csv.gz")
    return Cohort(d[SUPPORT.split()], d["d.time"], d.death == 1, d.sno % 5, 365)


def encoded(inputs, train):
    x = pd.get_dummies(inputs, drop_first=True).astype(float)
    x = x.fillna(x[train].median())
    x = x.loc[:, x[train].std() > 0]
    return ((x - x[train].mean()) / x[train].std()).to_numpy()


def peers(cohort, train, times, seed):
    """Each one's scores for the test rows, and their chances to be free of the event at the `times`."""
    x, y = encoded(cohort.inputs, train), Surv.from_arrays(cohort.event[train], cohort.time[train])
    cox = CoxPHSurvivalAnalysis(alpha=10).fit(x[train], y)
    trees = xgboost.XGBRegressor(
        objective="survival:cox",
        n_estimators=200,
        max_depth=3,
        learning_rate=0.03,
        subsample=0.7,
        min_child_weight=5,
    )
    trees.fit(x[train], np.maximum(y["time"], 0.01) * np.where(y["event"], 1, -1))
    for name, scores in {"Cox": cox.predict(x), "XGBoost": np.log(trees.predict(x))}.items():
        baseline = BreslowEstimator().fit(scores[train], y["event"], y["time"]).cum_baseline_hazard_(times)
        yield name, scores[~train], np.exp(-np.outer(np.exp(scores[~train]), baseline))
    forest = RandomSurvivalForest(
        60, min_samples_leaf=15, max_samples=min(train.sum(), 3000), random_state=seed
    ).fit(x[train], y)
    free = forest.predict_survival_function(x[~train], return_array=True)
    yield "forest", forest.predict(x[~train]), free[:, forest.unique_times_.searchsorted(times, "right") - 1]


def one_split(cohort, seed):
    test = np.random.default_rng(seed).random(len(cohort.time)) < 0.3
    y = Surv.from_arrays(cohort.event[test], cohort.time[test])
    times = np.linspace(max(cohort.horizon / 10, y["time"].min() + 1), cohort.horizon, 10)
    study = cohort.study(seed=seed, validation={"scheme": "holdout", "site": "test"})
    result = wardround.run(study, cohort.tables(test), processes=1)
    values = cohort.inputs[test].apply(
        lambda own: (
            own.map(study["variables"][own.name]["levels"].index, "ignore")
            if "levels" in study["variables"][own.name]
            else own
        )
    )
    risks, found = result.model.predictor.predict(values.to_numpy(float), list(times)), {}
    for name, scores, free in [("ours", risks[:, -1], 1 - risks), *peers(cohort, ~test, times, seed)]:
        found[f"C {name}"] = concordance_index_censored(y["event"], y["time"], scores)[0]
        found[f"IBS {name}"] = integrated_brier_score(y, y, free, times)
    everyone = wardround.predict(result.model, cohort.inputs[~test], trust_scale=True).prediction.mean()
    curve = KaplanMeierFitter().fit(cohort.time[~test], cohort.event[~test])
    return found | {
        "C error": abs(result.metrics.value["c_index"] - found["C ours"]),
        "Brier error": abs(
            result.metrics.value["brier"] - brier_score(y, y, 1 - risks[:, -1], times[-1])[1][0]
        ),
        "risk error": abs(everyone - 1 + curve.predict(cohort.horizon)),
    }


def accuracy(names, seeds):
    for name in names:
        found = pd.DataFrame([one_split(load(name), seed) for seed in range(seeds)])
        summary = found.mean().where(~found.columns.str.endswith("error"), found.max())
        print(name, summary.sort_index().round(4).to_dict(), flush=True)


def ratios(names):
    """`glm` against lifelines on up to 12 well-filled columns, and a study's time beside a binary one's."""
    for name in names:
        cohort = load(name)
        x = pd.get_dummies(cohort.inputs, drop_first=True).astype(float)
        x = x.fillna(x.median())
        x = x.loc[:, (x != x.mode().iloc[0])[cohort.event].mean() > 0.15].iloc[:, :12]
        plain = cohort._replace(inputs=x.set_axis([f"x{j}" for j in range(x.shape[1])], axis=1))
        ours = wardround.run(plain.study("glm", validation={"scheme": "none"}), plain.tables()).coefficients
        cox = (
            CoxPHFitter()
            .fit(plain.inputs.assign(time=plain.time, event=plain.event), "time", "event")
            .summary
        )
        gaps = (
            np.abs(ours.estimate - cox.coef.to_numpy()) / ours.se,
            np.abs(ours.se / cox["se(coef)"].to_numpy() - 1),
        )
        seconds, study = [], cohort.study(validation={"folds": 3})
        for outcome in ({"name": "event", "type": "binary"}, study["outcome"]):
            start = time.perf_counter()
            rounds = wardround.run(study | {"outcome": outcome}, cohort.tables(), processes=1).results[
                "rounds"
            ]
            seconds.append(time.perf_counter() - start)
        print(
            f"{name}: {gaps[0].max():.2f} SE, SE {gaps[1].max():.1%}, {rounds} rounds, {seconds[1] / seconds[0]:.2f}x",
            flush=True,
        )


def flamby():
    cohort, test = load("tcga_brca"), pd.read_csv(DATA / "survival/tcga_brca.csv").fold == "test"
    study = cohort.study(validation={"scheme": "holdout", "site": "test"})
    print(wardround.run(study, cohort.tables(test)).metrics.loc["c_index"].round(3).to_dict())


def wpbc(splits=30):
    """The GATAN paper's experiment, judged by Harrell's C on the 60 patients who do not train."""
    table = pd.read_csv(DATA / "wpbc/wpbc.csv", na_values="?").dropna()
    paper = wardround.Study.load(Path(__file__).parents[1] / "examples/wpbc.toml").model_dump(
        include={"variables", "outcome", "auxiliary"}
    )
    ended = {"type": "survival", "event": "status", "positive": ["R"], "negative": ["N"], "horizons": [36]}
    timed = paper | {"outcome": {"name": "time", "unit": "months"} | ended, "auxiliary": {}}
    ways = {
        "GATAN, the paper's way": (paper, "gatan", -1),
        "gatan": (timed, "gatan", 1),
        "trees": (timed, "trees", 1),
    }
    found = []
    for seed in range(splits):
        rows = table.sample(frac=1, random_state=seed)
        train, test, scores = rows[:134], rows[134:], {}
        for name, (study, kind, sign) in ways.items():
            study = study | {"seed": seed, "model": {"kind": kind}, "validation": {"scheme": "none"}}
            model = wardround.run(study, {"wpbc": train}).model
            scores[name] = sign * wardround.predict(model, test, trust_scale=True).prediction
        x = encoded(rows[list(paper["variables"])], np.arange(len(rows)) < 134)
        cox = CoxPHSurvivalAnalysis(alpha=10).fit(x[:134], Surv.from_arrays(train.status == "R", train.time))
        scores["pooled Cox"] = cox.predict(x[134:])
        found.append(
            {
                name: concordance_index_censored(test.status == "R", test.time, own)[0]
                for name, own in scores.items()
            }
        )
    print(pd.DataFrame(found).agg(["mean", "sem"]).round(3).to_string())


if __name__ == "__main__":
    part, names = sys.argv[1], os.environ.get("SETS", "lung tcga_brca metabric stroke support").split()
    if part == "accuracy":
        accuracy(names, int(sys.argv[2]) if sys.argv[2:] else 10)
    else:
        {"ratios": lambda: ratios(names), "flamby": flamby, "wpbc": wpbc}[part]()
