import lightgbm
import numpy as np
import pandas as pd
import pytest
from simulated import (
    MART,
    QUICK_TREES,
    drive,
    fitted_view,
    risks,
    sites,
    study,
    table,
    unblurred,
    with_events,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import wardround
from wardround.common.models.boosting.forest import Forest
from wardround.common.models.boosting.shapes import Shapes
from wardround.common.models.mart.hybrid import hybrid
from wardround.common.models.mart.settings import MartSettings
from wardround.common.models.mart.steps import Boost, DropoutTrees
from wardround.common.models.trees import additive, steps
from wardround.common.outcomes import outcome_type
from wardround.common.protocol.moves import Sum, once
from wardround.common.statistics.layout import Grid

EMPTY = DropoutTrees(batches=[], weights=[])


@pytest.mark.parametrize("delta", [0.1, 0.4, 3])
def test_hybrid_derivatives_match_finite_differences(delta):
    d, h = np.linspace(-3, 3, 61), 1e-5
    (_, gradient, curvature), above, below = (hybrid(d + step, delta) for step in (0, h, -h))
    assert gradient == pytest.approx((above[0] - below[0]) / (2 * h), abs=1e-7)
    assert curvature == pytest.approx((above[1] - below[1]) / (2 * h), abs=1e-7)


@pytest.mark.parametrize(("task", "outputs"), [("binary", 1), ("regression", 1), ("multiclass", 3)])
def test_loss_derivatives_match_finite_differences(task, outputs):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(40, outputs)), rng.integers(max(outputs, 2), size=40).astype(float)
    gradient, curvature = outcome_type(task).derivatives(scores, y)
    for k, h in enumerate(np.eye(outputs) * 1e-4):
        above, here, below = (outcome_type(task).loss(scores + step, y) for step in (h, 0, -h))
        assert gradient[:, k] == pytest.approx((above - below) / 2e-4, abs=1e-6)
        assert curvature[:, k] == pytest.approx((above - 2 * here + below) / 1e-8, abs=1e-5)


def test_delta_passes_through_the_papers_two_points():
    assert [MartSettings(dropout=r).huber_delta for r in (0.3, 0.4)] == pytest.approx([0.4, 0.6])
    assert MartSettings(delta=2).huber_delta == 2


def test_one_site_without_dropout_or_noise_is_lightgbm_on_the_same_bins(noiseless, monkeypatch):
    monkeypatch.setattr("wardround.common.models.mart.steps._against_noise", lambda *_: 0)
    numbers = {name: {"type": "number"} for name in ("age", "marker", "noise")}
    view, [rows] = fitted_view(study(variables=numbers, scheme="none"), sites([1500]))
    settings = MartSettings(loss="logistic", dropout=0, feature_fraction=1, min_leaf=30)
    update = Boost(settings=settings, draft=EMPTY, count=25, seed=0).answer(rows, unblurred).record
    ours = update.batch.scaled(update.weights).add_up(update.batch.shapes.leaves(rows.codes))

    bins = np.where(rows.codes == 0, np.nan, rows.codes - 1.0).T
    options = {"objective": "binary", "num_leaves": 6, "lambda_l2": 1, "min_data_in_leaf": 30, "verbose": -1}
    theirs = lightgbm.train(options | {"min_data_in_bin": 1}, lightgbm.Dataset(bins, rows.y), 25)
    assert view.layout.outcome.start + ours[:, 0] == pytest.approx(
        theirs.predict(bins, raw_score=True), abs=1e-5
    )


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_dropout_reaches_the_trees_of_earlier_sites(dropout):
    _, (first, second) = fitted_view(study(scheme="none"), sites((300, 300)))
    settings = MartSettings(dropout=dropout)
    before = Boost(settings=settings, draft=EMPTY, count=10, seed=0).answer(first, unblurred).record
    draft = DropoutTrees(batches=[before.batch], weights=before.weights)
    after = Boost(settings=settings, draft=draft, count=10, seed=0).answer(second, unblurred).record
    assert len(after.weights) == 20
    assert (after.weights[:10] < before.weights).tolist() == [bool(dropout)] * 10


@pytest.mark.parametrize("train_on", ["real", "real+virtual", "virtual", "real+bootstrap"])
@pytest.mark.parametrize("balance", ["none", "downsample"])
def test_every_leaf_holds_the_floor_of_distinct_real_patients(train_on, balance):
    frame = table(60, 0).assign(id=range(60))
    tables = {"a": pd.concat([frame] * 3).assign(noise=np.arange(180.0))}
    view, [rows] = fitted_view(study(id="id", scheme="none"), tables, augmentation={"train_on": train_on})
    assert rows.patients.count == 60
    settings = MartSettings(leaves=30, min_leaf=1, balance=balance, loss="logistic", l2=0.01)
    start = steps.Additive(table=np.zeros((5, view.layout.grid.width, 1)))
    growing = steps.GrowShapes(
        draft=steps.PartialModel(additive=start, batches=[]), count=8, leaves=40, output=0, seed=1
    )
    for shapes in (
        Boost(settings=settings, draft=EMPTY, count=8, seed=0).answer(rows, unblurred).record.batch.shapes,
        growing.answer(rows, unblurred).record,
    ):
        assert len(shapes) > 0
        for leaves, exists in zip(shapes.leaves(rows.codes[:, rows.real]), shapes.has_leaf, strict=True):
            patients = pd.Series(rows.patients.index[rows.real]).groupby(leaves).nunique()
            assert len(patients) == exists.sum()
            assert patients.min() >= 5


@pytest.mark.parametrize("seed", range(5))
def test_leaves_match_walking_each_row_down_each_tree(seed):
    rng = np.random.default_rng(seed)
    trees = [
        [
            (rng.integers(s + 1), rng.integers(4), *sorted(rng.integers(12, size=2)))
            for s in range(rng.integers(1, 20))
        ]
        for _ in range(11)
    ]
    codes = rng.integers(12, size=(4, 50), dtype=np.uint8)

    def walk(tree, row):
        leaf = 0
        for s, (parent, variable, low, high) in enumerate(tree):
            if leaf == parent and not low <= row[variable] <= high:
                leaf = s + 1
        return leaf

    shapes = Shapes.of(trees)
    assert shapes.leaves(codes).tolist() == [[walk(tree, row) for row in codes.T] for tree in trees]
    forest = Forest(shapes=shapes, values=rng.normal(size=(11, shapes.width, 2)))
    forest = forest.with_means(rng.random((11, shapes.width)))
    explained = forest.contributions(codes).sum(axis=1) + forest.means[:, 0].sum(axis=0)
    assert explained == pytest.approx(forest.add_up(shapes.leaves(codes)))


@pytest.mark.parametrize("seed", range(3))
def test_leaf_sums_equal_the_pooled_rows_for_any_partition(seed, noiseless):
    everyone = table(2400, seed)
    cuts = np.sort([2, *np.random.default_rng(seed).choice(range(200, 2300, 200), 4, replace=False)])
    tables = {f"s{i}": part for i, part in everyone.groupby(np.digitize(everyone.index, cuts))}
    view, _ = fitted_view(study(), tables)
    candidates = Shapes.of([[(0, 3, 1, 1), (1, 4, 2, 2)]])
    start = steps.Additive(table=np.zeros((5, view.layout.grid.width, 1)))
    step = steps.LeafSums(
        draft=steps.PartialModel(additive=start, batches=[]), candidates=candidates, most_change=4
    )
    [(sums, _)] = drive(study(model={}), tables, lambda _: once([Sum(step, view, tuple(tables))]))
    leaf = np.where(everyone.smoker == "no", 0, np.where(everyone.stage == "B", 1, 2))
    assert sums[0, :, 0] == pytest.approx(
        (everyone.y.mean() - everyone.y).groupby(leaf).sum().tolist(), abs=1e-5
    )


def test_the_additive_start_nears_scikit_learns_pooled_fit(noiseless, monkeypatch):
    tables, categories = sites((900, 700, 400)), {"stage": {"type": "category", "levels": list("ABC")}}
    content = study(
        model={}, variables=categories | {"smoker": {"type": "category", "levels": ["no", "yes", "ex"]}}
    )
    view, rows = fitted_view(content, tables)
    monkeypatch.setattr(additive, "PENALTIES", np.full(len(additive.PENALTIES), additive.PENALTIES[1]))
    [effects] = drive(content, tables, lambda _: additive.fit_additive([view], tuple(tables), 2000))
    codes, y = np.hstack([own.codes for own in rows]), np.concatenate([own.y for own in rows])
    design = pd.get_dummies(pd.DataFrame(codes.T).astype(str))
    pooled = LogisticRegression(C=1 / additive.PENALTIES[1], tol=1e-10).fit(design, y)
    ours = view.layout.outcome.start + effects[0, codes[0], 0] + effects[1, codes[1], 0]
    assert ours == pytest.approx(pooled.decision_function(design), abs=0.002)


def test_trees_find_an_interaction_that_no_additive_model_can():
    def crossed(rows, seed):
        frame = table(rows, seed)
        return frame.assign(y=((frame.age > 60) ^ (frame.smoker == "yes")).astype(int))

    result = wardround.run(
        study(model={"rounds": 12}, scheme="none"), {"a": crossed(400, 1), "b": crossed(300, 2)}
    )
    test = crossed(1000, 3)
    assert roc_auc_score(test.y, risks(result, test)) > 0.98


def test_trees_invent_no_signal():
    tables = {
        name: frame.assign(y=np.random.default_rng(i).normal(size=len(frame)))
        for i, (name, frame) in enumerate(sites().items())
    }
    result = wardround.run(study("regression", {}, "none"), tables)
    assert risks(result, table(1000, 5)).std() < 0.12


@pytest.mark.parametrize("model", [MART | {"trees_per_site": 20}, QUICK_TREES])
def test_a_first_site_without_events_does_no_harm(model):
    tables = {"a": with_events(table(50, 1), 0), **sites((500, 400))}
    result, test = wardround.run(study(model=model, scheme="none"), tables), table(2000, 7)
    everyone = pd.concat(tables.values())
    assert result.results["model"]["sites"][0] == "a"
    assert roc_auc_score(test.y, risks(result, test)) > 0.74
    assert risks(result, everyone).mean() == pytest.approx(everyone.y.mean(), abs=0.02)


@pytest.mark.parametrize("balance", ["none", "weights", "downsample"])
@pytest.mark.parametrize("name", ["hybrid", "logistic", "squared"])
def test_a_risk_is_a_risk_with_two_percent_events(name, balance):
    tables = sites((1500, 1200, 1000), shift=-4.6)
    result = wardround.run(study(model=MART | {"loss": name, "balance": balance}, scheme="none"), tables)
    everyone = pd.concat(tables.values())
    assert 0.015 < everyone.y.mean() < 0.03
    assert risks(result, everyone).mean() == pytest.approx(everyone.y.mean(), abs=0.001)


@pytest.mark.parametrize("model", [MART, QUICK_TREES])
def test_a_level_means_the_same_at_a_site_that_lacks_another(model):
    full, lacking = table(300, 1), table(400, 2).query("stage != 'A'")
    tables = {
        name: frame.assign(y=(frame.stage == "B").astype(int))
        for name, frame in {"a": full, "b": lacking}.items()
    }
    result = wardround.run(study(model=model, scheme="none"), tables)
    assert ((risks(result, full) > 0.5) == (full.stage == "B")).all()


def test_many_tiny_sites_still_give_calibrated_risks():
    result, test = wardround.run(study(model=QUICK_TREES, scheme="none"), sites([14] * 100)), table(5000, 1)
    risk = risks(result, test)
    assert LogisticRegression().fit(np.log(risk / (1 - risk))[:, None], test.y).coef_[0, 0] == pytest.approx(
        1, abs=0.2
    )
    assert risk.mean() == pytest.approx(test.y.mean(), abs=0.03)


@pytest.mark.parametrize("rows", [0, 7, 40_000])
def test_codes_are_numpys_bins_with_an_edge_in_the_lower(rows):
    rng = np.random.default_rng(rows)
    edges = np.arange(62) - 30.0
    values = np.where(rng.random((rows, 1)) < 0.1, np.nan, rng.integers(-80, 80, (rows, 1)) / 2)
    expected = np.where(np.isnan(values), 0, np.digitize(values, edges, right=True) + 1)
    assert np.array_equal(Grid(levels=[0], edges=[edges]).encode(values), expected.T)


@pytest.mark.parametrize("rows", [3, 9000])
def test_leaves_are_those_of_a_walk_through_each_tree(rows):
    rng = np.random.default_rng(rows)
    trees = [
        [(rng.integers(s + 1), rng.integers(4), *np.sort(rng.integers(9, size=2))) for s in range(size)]
        for size in rng.integers(1, 12, 140)
    ]
    codes = rng.integers(9, size=(4, rows)).astype(np.uint8)
    expected = np.zeros((len(trees), rows), int)
    for leaf, splits in zip(expected, trees, strict=True):
        for s, (parent, variable, low, high) in enumerate(splits):
            leaf[(leaf == parent) & ((codes[variable] < low) | (codes[variable] > high))] = s + 1
    assert np.array_equal(Shapes.of(trees).leaves(codes), expected)
