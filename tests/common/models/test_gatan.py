"""GATAN against the paper's equations, a plain torch module, and its own promises."""

import math
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from simulated import notes, sites, study, table, with_events
from sklearn.metrics import roc_auc_score

import wardround
from wardround.common.errors import InputError
from wardround.common.models.gatan import training
from wardround.common.models.gatan.architecture import Architecture
from wardround.common.models.gatan.network import Network
from wardround.common.models.gatan.steps import TrainNetwork
from wardround.common.models.gatan.training_data import Schedule, TrainingData
from wardround.common.outcomes import outcome_type

MIXED = Architecture(4, (6, 3), (("logistic", 1), ("softmax", 3), ("squared", 1)))
BINARY = {"type": "binary"}


def gatan(task="binary", scheme="none", auxiliary=None, **settings):
    return study(task, {"kind": "gatan", **settings}, scheme, auxiliary=auxiliary or {})


def random_weights(architecture, seed=0):
    return np.random.default_rng(seed).normal(0, 0.5, architecture.size).astype(np.float32)


def tiny_network():
    """Two inputs, towers of three and two units, a primary and an auxiliary output."""
    rng = np.random.default_rng(1)
    return Network(
        weights=[rng.normal(size=(3, 2, 3)), rng.normal(size=(3, 3, 2))],
        biases=[rng.normal(size=(3, 1, 3)), rng.normal(size=(3, 1, 2))],
        head=rng.normal(size=(2, 2)),
        head_bias=rng.normal(size=2),
        tower=[1, 2],
    )


def dot(u, v):
    return sum(float(a) * float(b) for a, b in zip(u, v, strict=True))


def test_the_forward_pass_is_equations_1_to_6():
    network, x = tiny_network(), [0.7, -1.3]

    def tower(t):
        h = x
        for weight, bias in zip(network.weights, network.biases, strict=True):
            h = [
                1 / (1 + math.exp(-dot(h, w) - float(b)))
                for w, b in zip(weight[t].T, bias[t, 0], strict=True)
            ]
        return h

    scores, shares = network.forward(np.array([x]))
    for task in (0, 1):
        shared, own = tower(0), tower(task + 1)
        a1 = dot(own, shared) / math.sqrt(dot(own, own) * dot(shared, shared)) / 2
        final = [a1 * c + (1 - a1) * s for c, s in zip(own, shared, strict=True)]
        assert shares[0, task] == pytest.approx(a1)
        assert scores[0, task] == pytest.approx(
            dot(network.head[task], final) + float(network.head_bias[task])
        )


def test_the_ranking_adds_up_every_path():
    network, a1 = tiny_network(), 0.3

    def share(weights, i):
        return abs(weights[i]) / sum(abs(w) for w in weights)

    def through(t, k):
        first, second = (weight[t] for weight in network.weights)
        paths = [(j, m) for j in range(3) for m in range(2)]
        return sum(
            share(first[:, j], k) * share(second[:, m], j) * share(network.head[0], m) for j, m in paths
        )

    ranking = network.ranking(np.array([a1, 0.4]), np.ones(2))
    assert ranking[0] == pytest.approx([a1 * through(1, k) + (1 - a1) * through(0, k) for k in range(2)])
    assert ranking.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("architecture", [MIXED, Architecture(4, (5,), (("softmax", 3),))])
def test_the_saved_network_is_the_one_that_trained(architecture):
    flat, x = random_weights(architecture), np.random.default_rng(0).normal(size=(32, 4)).astype(np.float32)
    in_torch = training.forward(architecture, torch.tensor(flat)[None], torch.tensor(x)[None])[0].T
    assert architecture.network(flat).forward(x)[0] == pytest.approx(in_torch.numpy(), abs=1e-5)


def test_contributions_add_up_through_the_cosine_and_tend_to_the_gradient():
    network, rng = MIXED.network(random_weights(MIXED)), np.random.default_rng(0)
    x, mix = rng.normal(0, 2, (50, 4)), rng.normal(size=5)

    def score(rows):
        return (network.forward(rows)[0] - network.forward(0 * rows)[0]) @ mix

    assert network.contributions(x, mix).sum(axis=1) == pytest.approx(score(x), abs=1e-9)
    assert network.contributions(np.full((1, 4), 1e-4), mix)[0] == pytest.approx(
        score(1e-4 * np.eye(4)), rel=0.01
    )


def test_the_gradient_is_that_of_equation_7_with_missing_labels():
    rng, omega = np.random.default_rng(0), 0.7
    x, flat = rng.normal(size=(45, 4)).astype(np.float32), random_weights(MIXED)
    ys, known = (
        [rng.integers(2, size=45), rng.integers(3, size=45), rng.normal(size=45)],
        rng.random((3, 45)) < 0.7,
    )
    start = rng.normal(size=5).astype(np.float32)
    y = np.column_stack([ys[0], np.eye(3)[ys[1]], ys[2]]).astype(np.float32)
    weight = (known[[0, 1, 1, 1, 2]].T * [1, *[omega] * 4]).astype(np.float32)

    def objective(weights):
        scores = start + MIXED.network(weights).forward(x.astype(float))[0]
        binary, classes = (
            outcome_type("binary").loss(scores[:, :1], ys[0]),
            outcome_type("multiclass").loss(scores[:, 1:4], ys[1]),
        )
        return binary @ known[0] + omega * (classes @ known[1] + (scores[:, 4] - ys[2]) ** 2 @ known[2])

    schedule = Schedule(epochs=1, batch=None, rate=1, decay=0, noise=0, auxiliary_noise=0)
    data = TrainingData(x, y, weight, start, np.array([1, *[omega] * 4]), [45] * 3)
    found = training.total_gradient(MIXED, flat, data, schedule, rng, residuals=np.full(5, 1e3))
    nudges = 0.01 * np.eye(MIXED.size, dtype=np.float32)
    assert found == pytest.approx(
        [(objective(flat + d) - objective(flat - d)) / 0.02 for d in nudges], abs=0.05, rel=0.01
    )


def learner(architecture, seed, rows=100, adam=True, **changes):
    rng, outputs = np.random.default_rng(seed), len(architecture.tower)
    x, y = rng.normal(size=(rows, architecture.columns)), rng.random((rows, outputs))
    data = TrainingData(
        *(a.astype(np.float32) for a in (x, y, np.ones_like(y), np.zeros(outputs), np.ones(outputs))), [rows]
    )
    schedule = Schedule(epochs=2, batch=64, rate=0.01, decay=0.5, noise=0.3, auxiliary_noise=0.3).replace(
        **changes
    )
    weights = random_weights(architecture, seed) / 4
    return training.Learner(architecture, adam, data, schedule, rng, weights, np.zeros_like(weights), 0)


@pytest.mark.parametrize("adam", [True, False])
def test_the_steps_are_torchs_own(adam):
    architecture = Architecture(4, (6, 3), (("squared", 1),) * 2)
    ours = learner(architecture, 0, 45, adam, epochs=20, batch=None, noise=0, decay=0.5 * adam)
    flat = torch.tensor(ours.weights[None], requires_grad=True)
    optimizer = torch.optim.AdamW([flat], 0.01, weight_decay=0.5) if adam else torch.optim.SGD([flat], 0.01)
    for _ in range(20):
        optimizer.zero_grad()
        scores = training.forward(architecture, flat, torch.tensor(ours.data.x)[None])[0]
        ((scores.T - torch.tensor(ours.data.y)) ** 2).sum(1).mean().backward()
        optimizer.step()
    training.train([ours])
    assert ours.weights == pytest.approx(flat[0].detach().numpy(), abs=5e-4)


@pytest.mark.parametrize("hidden", [(80, 40), (33, 126), (31,), (1,)])
@pytest.mark.parametrize("tasks", [(("logistic", 1),), MIXED.tasks])
def test_a_network_is_the_same_in_any_company_and_on_any_number_of_threads(hidden, tasks):
    architecture, threads = Architecture(30, hidden, tasks), torch.get_num_threads()
    together, alone = ([learner(architecture, i, 60 + 40 * i) for i in range(5)] for _ in range(2))
    training.train(together)
    torch.set_num_threads(3)
    for each in alone:
        training.train([each])
    assert torch.get_num_threads() == 3
    torch.set_num_threads(threads)
    assert all(np.array_equal(a.weights, b.weights) for a, b in zip(together, alone, strict=True))


def test_a_site_trains_all_folds_in_one_batch(monkeypatch):
    sizes, train = [], training.train
    monkeypatch.setattr(training, "train", lambda learners: (sizes.append(len(learners)), train(learners)))
    wardround.run(gatan(scheme="kfold", laps=1, epochs=1), sites())
    assert sizes == [(1 + 5) * 4] * 3  # The saved fit and five folds, each with three judges.


def wide(rows, seed, strength=1.0):
    """Twenty inputs, an outcome, and a less noisy measure of the same score, which points the other way."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    score = strength * x.to_numpy() @ np.linspace(-0.5, 0.5, 20)
    return x.assign(y=1.0 * (score + rng.logistic(size=rows) > 0), measure=rng.normal(size=rows) - score)


def wide_study(**settings):
    content = gatan(auxiliary={"measure": {"type": "regression"}}, **settings)
    return content | {"variables": {f"x{j}": {"type": "number"} for j in range(20)}}


def wide_auc(result):
    new = wide(4000, 99)
    return roc_auc_score(new.y, result.predict(new).prediction)


def test_a_site_with_auxiliary_labels_only_teaches_through_the_link():
    tables = {"labelled": wide(120, 0).drop(columns="measure"), "other": wide(1500, 1).assign(y=np.nan)}
    control, helped = (wardround.run(wide_study(omega=omega), tables) for omega in (0, 1))
    assert wide_auc(helped) > wide_auc(control) + 0.03
    assert helped.model.predictor.fitted.mix[1, 0] < 0
    assert "showed a gain" in helped.results["model"]["method"]
    assert control.model.predictor.fitted.network.weights[0].shape[::2] == (1, 80)  # One tower.
    assert not wardround.run(wide_study(link=False), tables).model.predictor.fitted.mix[1, 0]

    tables["other"]["measure"] = np.random.default_rng(0).permutation(tables["other"].measure)
    shuffled = wardround.run(wide_study(), tables)
    assert "were left out" in shuffled.results["model"]["method"]
    assert len(shuffled.model.predictor.fitted.network.weights[0]) == 1
    assert wide_auc(shuffled) == pytest.approx(wide_auc(control), abs=0.03)


def test_the_link_stays_off_for_an_auxiliary_target_that_is_noise():
    rows = wide(600, 0).assign(measure=np.random.default_rng(1).normal(size=600))
    result = wardround.run(wide_study(), {"a": rows[:300], "b": rows[300:]})
    assert "showed no gain" in result.results["model"]["method"]
    assert result.model.predictor.fitted.mix[1, 0] == 0


def test_compare_says_whether_the_auxiliary_task_helped():
    tables = {"a": wide(100, 0), "b": wide(1200, 1).assign(y=np.nan), "test": wide(2000, 2)}
    arms = {"MLP-4": {"model.omega": 0}, "GATAN": {"model.omega": 1}}
    more = {"comparison": {"repeats": 4, "arms": arms}, "validation": {"scheme": "holdout", "site": "test"}}
    assert wardround.compare(wide_study() | more, tables).differences.low["GATAN", "auc"] > 0


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_auxiliary_targets_of_every_type_may_be_partly_or_wholly_missing(task):
    tables = sites(task=task)
    for i, frame in enumerate(tables.values()):
        frame["old"] = np.where(frame.marker.isna(), None, np.where(frame.age > 60, "yes", "no"))
        frame["band"] = np.array(["x", "y", "z"])[np.digitize(frame.age, [55, 65])]
        if i:
            frame["decade"] = frame.age / 10 + frame.noise
    auxiliary = {
        "old": BINARY,
        "band": {"type": "multiclass", "levels": ["x", "y", "z"]},
        "decade": {"type": "regression"},
        "nowhere": BINARY,
    }
    result = wardround.run(gatan(task, auxiliary=auxiliary, hidden=[16, 8]), tables)
    assert len(result.model.predictor.fitted.network.weights[0]) == 6
    ranking = pd.Series(result.results["ranking"])
    assert ranking.idxmax() == "age"
    assert ranking.sum() == pytest.approx(1)


def test_a_planted_variable_ranks_first_even_beside_a_category_of_many_levels():
    rng, frame = np.random.default_rng(0), wide(600, 0, strength=0)
    frame["y"], frame["ward"] = 1 * (2 * frame.x7 + rng.logistic(size=600) > 0), rng.integers(12, size=600)
    content = wide_study()
    content["variables"]["ward"] = {"type": "category", "levels": list(range(12))}
    ranking = pd.Series(wardround.run(content, {"a": frame[:300], "b": frame[300:]}).results["ranking"])
    assert ranking.idxmax() == "x7"
    assert ranking.sum() == pytest.approx(1)


def test_the_last_site_sets_neither_the_risks_nor_the_ranking_of_patients():
    shifts = {"a": -2, "b": -1, "c": 1}  # From a fifth of the patients with the event to two thirds.
    tables = {name: table(400, seed, shift=shift) for seed, (name, shift) in enumerate(shifts.items())}
    new = pd.concat([table(2000, 9, shift=shift) for shift in shifts.values()])
    pooled = wardround.run(gatan(), {"all": pd.concat(tables.values())}).predict(new).prediction
    for order in (["a", "b"], ["c", "b"]):
        risks = wardround.run(gatan() | {"sites": {"order": order}}, tables).predict(new).prediction
        assert risks.mean() == pytest.approx(pooled.mean(), abs=0.015)
        assert roc_auc_score(new.y, risks) == pytest.approx(roc_auc_score(new.y, pooled), abs=0.005)


def spy_on_updates(monkeypatch):
    """The events behind each update, by site."""
    seen, answer_all = {}, TrainNetwork.answer_all

    def spy(work):
        for step, rows, _ in work:
            data = TrainingData.of(step.settings, rows, masked=False)
            seen.setdefault("large" if len(rows.y) == 400 else "small", []).append(
                int((data.y * data.weight)[:, 0].sum())
            )
        return answer_all(work)

    monkeypatch.setattr(TrainNetwork, "answer_all", spy)
    return seen


def test_a_site_whose_update_would_span_its_rows_does_not_train():
    tables = {"large": wide(400, 0), "small": wide(44, 1), "just enough": wide(45, 2)}
    result = wardround.run(wide_study(laps=1), tables)
    assert "turn: small." in notes(result)


def test_a_class_under_the_floor_stays_out_of_a_sites_update(monkeypatch):
    tables, events = sites((400, 200)), spy_on_updates(monkeypatch)
    tables["s1"] = with_events(tables["s1"], 4)
    wardround.run(gatan(laps=1, epochs=1), tables)
    assert set(events["small"]) == {0}
    assert min(events["large"]) > 50


def test_sites_that_are_all_too_small_teach_by_masked_gradients():
    rows = wide(320, 0)
    result = wardround.run(wide_study(hidden=[16, 8], omega=0), {f"s{i}": rows[i::16] for i in range(16)})
    assert "TrainNetwork" not in result.results["privacy"]["replies"]
    assert wide_auc(result) > wide_auc(wardround.run(wide_study(omega=0), {"all": rows})) - 0.015
    with pytest.raises(InputError, match="could reveal a patient's row"):
        wardround.run(wide_study(), {"a": rows[:24]})


def test_plain_gradient_descent_learns():
    result, new = wardround.run(gatan(optimizer="gd", hidden=[16, 8]), sites()), table(2000, 9)
    assert roc_auc_score(new.y, result.predict(new).prediction) > 0.75


@pytest.mark.parametrize(("optimizer", "rate"), [("gd", 5), ("gd", 1e30), ("adam", 30), ("adam", 1e30)])
def test_a_diverging_run_stops_and_saves_nothing(tmp_path, optimizer, rate):
    content = gatan("regression", optimizer=optimizer, learning_rate=rate, epochs=5)
    with pytest.raises(InputError, match=r"diverged. Lower `model.learning_rate`"):
        wardround.run(content, sites(task="regression"), tmp_path / "run")
    assert not (tmp_path / "run/model.json").exists()


def test_without_torch_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'pip install ".\[torch\]"'):
        wardround.run(gatan(), sites())


def test_a_network_too_large_is_refused():
    with pytest.raises(InputError, match=r"smaller `model.hidden`"):
        wardround.run(gatan(auxiliary={"other": BINARY}, hidden=[1024] * 3), sites())


def test_the_wpbc_example_beats_the_mean(data, request):
    result = wardround.run(request.config.rootpath / "examples/wpbc.toml", data / "wpbc")
    assert 0.08 < result.metrics.value["r2"] < 0.25
