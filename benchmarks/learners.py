"""GATAN, linear and naive Bayes against pooled training, FedAvg, scikit-learn and a plain torch loop.

OMP_NUM_THREADS=1 python benchmarks/learners.py [gap] [auxiliary] [speed] [linear]
"""

import argparse
import os
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from federations import Federation, load
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import wardround
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.defaults import lap_schedule, starting_spread
from wardround.common.models.gatan.fitting import NetworkTraining
from wardround.common.models.gatan.steps import NetworkState, TrainNetwork
from wardround.common.models.gatan.training import Learner, train
from wardround.common.models.gatan.training_data import Schedule, TrainingData
from wardround.common.protocol.moves import Relay
from wardround.common.protocol.records import derive_seed

GATAN = {"model.kind": "gatan"}


def predictions(study: dict, tables: dict, overrides: dict, inputs: pd.DataFrame) -> np.ndarray:
    return wardround.run(study, tables, overrides=overrides).predict(inputs).prediction.to_numpy()


def improvement(data: Federation, seed: int, tables: dict, overrides: dict) -> float:
    """The share of a constant predictor's test loss that GATAN removes."""
    test, loss = data.split(seed), log_loss if data.task == "binary" else mean_squared_error
    y, predicted = (
        data.outcome[test],
        predictions(data.study(seed), tables, GATAN | overrides, data.inputs[test]),
    )
    return 1 - loss(y, predicted) / loss(y, np.full(len(y), data.outcome[~test].mean()))


def fedavg(boost: float):
    """In place of Algorithm 1: in each lap all sites start from the same weights, which are then averaged."""

    def by_turns(self):
        weights = self.architecture.start(self.view.seed, starting_spread(self.schedule))
        state = NetworkState(weights=weights, squares=np.empty(0), steps=0)
        for lap in range(self.settings.laps):
            schedule = lap_schedule(
                self.settings, self.schedule.replace(rate=boost * self.schedule.rate), lap
            )
            step = TrainNetwork(
                settings=self.settings, state=state, schedule=schedule, seed=derive_seed(self.view.seed, lap)
            )
            replies = list(filter(None, (yield [Relay(step, self.view, site) for site in self.sites])))
            sizes = [reply.steps - state.steps for reply in replies]
            means = {
                key: np.average([getattr(r, key) for r in replies], 0, sizes)
                for key in NetworkState.model_fields
            }
            state = NetworkState(
                weights=means["weights"], squares=means["squares"].round(), steps=round(means["steps"])
            )
        return self.architecture.network(state.weights)

    return patch.object(NetworkTraining, "by_turns", by_turns)


def gap() -> None:
    """Six site orders: by name, size and mean outcome, each both ways. FedAvg gets the best of three rates."""
    print("Share of pooled GATAN's improvement that is lost, %")
    for name, seeds in {"heart": 10, "stroke by hospital": 4, "NHANES HbA1c": 4}.items():
        data, pooled, orders, averaged = load(name), [], [], []
        for seed in range(seeds):
            tables = data.tables(~data.split(seed))
            pooled.append(improvement(data, seed, {"all": pd.concat(tables.values())}, {}))
            keys = [str, lambda site, t=tables: len(t[site]), lambda site, t=tables: t[site].outcome.mean()]
            ways = [sorted(tables, key=key, reverse=back) for key in keys for back in (False, True)]
            orders.append([improvement(data, seed, tables, {"sites.order": way}) for way in ways])
            averaged.append([])
            for boost in (1, 3, 10):
                with fedavg(boost):
                    averaged[-1].append(improvement(data, seed, tables, {}))
        lost, lost_by_fedavg = (
            100 * (1 - np.mean(each, axis=0) / np.mean(pooled)) for each in (orders, averaged)
        )
        single = 100 * (1 - np.array(orders) / np.array(pooled)[:, None])
        print(
            f"{name:20} pooled improvement {np.mean(pooled):.3f}  mean {lost.mean():5.1f}  worst order "
            f"{lost.max():5.1f}  worst single run {single.max():5.1f}  FedAvg {lost_by_fedavg.min():5.1f}",
            flush=True,
        )


def auxiliary(draws: int = 30) -> None:
    """300 stroke patients with the outcome and 2,000 with only death by six months; tested on all others."""
    data = load("stroke by hospital")
    died = pd.read_csv(
        Path(os.environ["WARDROUND_DATA"]) / "ist/ist.csv", encoding="latin-1", usecols=["DIED"]
    )
    table = data.inputs.assign(outcome=data.outcome, died=died.DIED)
    for sites in (1, 4):
        aucs = []
        for seed in range(100, 100 + draws):
            shuffled = table.sample(frac=1, random_state=seed)
            known, test = shuffled[:2300].copy(), shuffled[2300:]
            known.loc[known.index[300:], "outcome"] = np.nan
            scrambled = known.assign(died=np.random.default_rng(seed).permutation(known.died))
            study = data.study(seed) | {"auxiliary": {"died": {"type": "binary"}}}
            aucs.append([])
            for rows, omega in [(known, 0), (known, 1), (scrambled, 1)]:
                tables = {f"site {i}": rows[i::sites] for i in range(sites)}
                risks = predictions(study, tables, GATAN | {"model.omega": omega}, test)
                aucs[-1].append(roc_auc_score(test.outcome, risks))
        found = pd.DataFrame(aucs)
        gains = found.sub(found[0], axis=0)
        print(
            f"{sites} site(s): MLP-4 AUC {found[0].mean():.4f}, auxiliary task {gains[1].mean():+.4f} ± "
            f"{gains[1].sem():.4f}, shuffled {gains[2].mean():+.4f} ± {gains[2].sem():.4f}",
            flush=True,
        )


class PlainGatan(nn.Module):
    def __init__(self, columns: int) -> None:
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(columns, 80), nn.Sigmoid(), nn.Linear(80, 40), nn.Sigmoid())
            for _ in range(3)
        )
        self.heads = nn.ModuleList(nn.Linear(40, 1) for _ in range(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shared, *own = (tower(x) for tower in self.towers)
        shares = [torch.cosine_similarity(h, shared)[:, None] / 2 for h in own]
        parts = zip(self.heads, shares, own, strict=True)
        return torch.cat([head(a * h + (1 - a) * shared) for head, a, h in parts], dim=1)


def speed(models: int = 24, rows: int = 640, columns: int = 32) -> None:
    """The same networks, batches, input noise and AdamW steps, on one thread. The best of five turns each."""
    torch.set_num_threads(1)
    rng, architecture = np.random.default_rng(0), Architecture(columns, (80, 40), (("logistic", 1),) * 2)
    x, y = rng.normal(size=(rows, columns)).astype("f"), rng.integers(2, size=(rows, 2)).astype("f")
    schedule = Schedule(epochs=10, batch=64, rate=0.003, decay=1, noise=0.3, auxiliary_noise=0.3)

    def together() -> None:
        data, zeros = (
            TrainingData(x, y, np.ones_like(y), np.zeros(2, "f"), np.ones(2), [rows] * 2),
            np.zeros(architecture.size, "f"),
        )
        train(
            [
                Learner(architecture, True, data, schedule, rng, architecture.start(i, 1), zeros, 0)
                for i in range(models)
            ]
        )

    def loop() -> None:
        inputs, labels = torch.from_numpy(x), torch.from_numpy(y)
        for _ in range(models):
            model = PlainGatan(columns)
            optimizer = torch.optim.AdamW(model.parameters(), schedule.rate, weight_decay=schedule.decay)
            for _ in range(schedule.epochs):
                for batch in torch.randperm(rows).view(-1, schedule.batch):
                    scores = model(inputs[batch] + schedule.noise * torch.randn(schedule.batch, columns))
                    optimizer.zero_grad()
                    nn.functional.binary_cross_entropy_with_logits(scores, labels[batch]).backward()
                    optimizer.step()

    def seconds(work) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    ours, plain = np.min([[seconds(together), seconds(loop)] for _ in range(5)], axis=0)
    print(
        f"{models} networks: together {ours:.2f} s, module loop {plain:.2f} s, {plain / ours:.1f} times faster"
    )


def linear(seeds: int = 5) -> None:
    """Test AUC, beside scikit-learn's default logistic regression on the pooled rows."""
    kinds = {
        "linear": {"model.kind": "linear"},
        "laps only": {"model.kind": "linear", "model.closing_rounds": 0},
        "hinge": {"model.kind": "linear", "model.loss": "hinge"},
        "squared": {"model.kind": "linear", "model.loss": "squared"},
        "L1": {"model.kind": "linear", "model.penalty": "l1"},
        "naive_bayes": {"model.kind": "naive_bayes"},
    }
    table = {}
    for name in ("heart", "stroke by hospital", "stroke by country", "eICU", "CTG"):
        data, aucs = load(name), []
        categories = list(data.inputs.select_dtypes("category"))
        numbers = make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler())
        encode = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), categories), remainder=numbers
        )
        for seed in range(seeds):
            test = data.split(seed)
            model = make_pipeline(encode, LogisticRegression(max_iter=2000))
            model.fit(data.inputs[~test], data.outcome[~test])
            risks = {"scikit-learn": model.decision_function(data.inputs[test])} | {
                label: predictions(data.study(seed), data.tables(~test), overrides, data.inputs[test])
                for label, overrides in kinds.items()
            }
            aucs.append({label: roc_auc_score(data.outcome[test], each) for label, each in risks.items()})
        table[name] = pd.DataFrame(aucs).mean()
    print(pd.DataFrame(table).T.round(4).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gap, auxiliary, speed, linear)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
