import numpy as np
import pytest
from simulated import MART, QUICK_TREES, notes, risks, sites, study, table, with_events
from sklearn.metrics import roc_auc_score

import wardround

SMALL = MART | {"trees": 12, "balance": "downsample"}


def test_the_default_arms_share_rounds_and_test_rows():
    tables, content = (
        sites() | {"few": with_events(table(90, 3), 7)},
        study(model=QUICK_TREES, comparison={"repeats": 2}),
    )
    single, compared = wardround.run(content, tables), wardround.compare(content, tables)
    arms = compared.results["comparison"]["arms"]
    assert [arm["name"] for arm in arms] == ["real", "real+virtual", "virtual", "real+bootstrap"]
    assert compared.results["rounds"] == single.results["rounds"]
    assert compared.results["tested"] == single.results["tested"]
    assert compared.model.to_json() == single.model.to_json()
    assert {"auc", "accuracy", "sensitivity", "specificity", "brier", "det_score"} <= set(
        arms[1]["differences"]
    )
    assert arms[2]["differences"]["auc"]["value"] == pytest.approx(
        arms[2]["metrics"]["auc"]["value"] - arms[0]["metrics"]["auc"]["value"]
    )
    assert "could have seen" in arms[1]["sentence"]
    assert compared.results["fidelity"]["gof"] < 0.05
    assert "fewer than ten patients at: few" in notes(compared)


@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "auc"), ("multiclass", "auc"), ("regression", "mse")]
)
def test_an_arm_robbed_of_the_strongest_variable_is_worse(task, metric):
    arms = {"all": {}, "robbed": {"without": ["age"]}, "same": {}, "other kind": {"model": QUICK_TREES}}
    result = wardround.compare(study(task, comparison={"arms": arms}), sites((400, 400, 400), task))
    assert result.differences.verdict["robbed", metric] == "worse"
    assert result.differences.loc[("same", metric), ["value", "verdict"]].tolist() == [
        0,
        "no detectable difference",
    ]


@pytest.mark.slow
def test_arms_that_differ_only_in_seed_are_rarely_called_different():
    verdicts = []
    for seed in range(30):
        content = study(model=SMALL, seed=seed, comparison={"arms": {"a": {}, "b": {"seed": 1000 + seed}}})
        verdicts.append(
            wardround.compare(content, sites((250,) * 3, seed=seed)).differences.verdict["b", "auc"]
        )
    assert verdicts.count("no detectable difference") >= 27


@pytest.mark.slow
def test_no_arm_finds_signal_in_a_shuffled_outcome():
    aucs = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        tables = {
            name: frame.assign(y=rng.permutation(frame.y))
            for name, frame in sites((300, 300), seed=seed).items()
        }
        content = study(model=SMALL, validation={"scheme": "kfold", "folds": 3}, comparison={"repeats": 2})
        arms = wardround.compare(content, tables).results["comparison"]["arms"]
        aucs.append([arm["metrics"]["auc"]["value"] for arm in arms])
    assert (np.mean(aucs, axis=0) < 0.5 + 2 * np.std(aucs, axis=0, ddof=1) / np.sqrt(6)).all()


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ({"comparison": {"arms": {"a": {}}}}, "two arms"),
        ({"comparison": {"arms": {"a": {}, "b": {"validation.scheme": "kfold"}}}}, "Arms may set"),
        ({"comparison": {"arms": {"a": {}, "b": {"model.dropoutt": 0}}}}, "unknown key `model.dropoutt`"),
        ({"comparison": {"arms": {"a": {}, "b": {"without": ["nothing"]}}}}, "must list"),
        ({"scheme": "none"}, "needs test patients"),
    ],
)
def test_a_comparison_that_cannot_be_fair_is_refused(more, complaint):
    with pytest.raises(wardround.InputError, match=complaint):
        wardround.compare(study(**more), sites())


@pytest.mark.slow
def test_a_gain_that_plain_copies_match_is_not_credited_to_the_generator():
    starved = {
        "kind": "mart",
        "loss": "logistic",
        "dropout": 0,
        "trees": 30,
        "min_leaf": 70,
    }  # Too few rows to split.
    result = wardround.compare(study(model=starved), sites([120] * 5))
    _, virtual, _, control = result.results["comparison"]["arms"]
    assert virtual["verdict"] == control["verdict"] == "better"
    assert "Plain copies" in virtual["sentence"]


@pytest.mark.parametrize("seed", range(3))
def test_each_arms_auc_is_scikit_learns_even_with_few_events(seed):
    tables = sites((400, 300, 200), seed=seed, shift=-2.2)
    arms = {"all": {}, "robbed": {"without": ["age"]}}
    content = study(model={"kind": "naive_bayes"}, validation={"scheme": "holdout", "site": "s2"})
    found = []
    for order in (arms, dict(reversed(arms.items()))):  # The first arm's model is the one that is saved.
        result = wardround.compare(content | {"comparison": {"repeats": 2, "arms": order}}, tables)
        found.append((roc_auc_score(tables["s2"].y, risks(result, tables["s2"])), result))
    (full, result), (robbed, _) = found
    assert tables["s2"].y.sum() < 40
    # The difference is also of each arm's second seed, whose model has other noise.
    assert result.differences.value["robbed", "auc"] == pytest.approx(robbed - full, abs=0.02)
