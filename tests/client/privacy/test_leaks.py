"""What an honest coordinator, or a reader of the run folder, might work out about single patients."""

import numpy as np
import pandas as pd
import pytest
from simulated import MART, notes, sites, study, table, watch, with_events

import wardround
from wardround.client.site import Site
from wardround.common.models.mart.hybrid import hybrid
from wardround.common.models.mart.settings import MartSettings
from wardround.common.models.mart.steps import _start

BAYES = {"kind": "naive_bayes"}


def results_of(seen, name):
    return [(move, result) for move, result in seen if move.step.name() == name]


def test_no_two_leaves_differ_by_exactly_one_patient(monkeypatch):
    """One patient's gradient g and curvature h satisfy h = |g|(1 - |g|), and g tells the outcome."""
    seen, proofs = watch(monkeypatch), 0
    wardround.run(study(model={"rounds": 12}), sites([90] * 4))
    for move, (sums, *_) in results_of(seen, "LeafSums"):
        leaves = np.unique(sums[move.step.candidates.has_leaf], axis=0)
        g, h = (leaves[:, None] - leaves).reshape(-1, 2).T
        proofs += ((h > 2e-3) & (np.abs(h - np.abs(g) * (1 - np.abs(g))) < 4e-7)).sum()
    assert len(results_of(seen, "LeafSums")) > 100
    assert proofs == 0


@pytest.mark.parametrize("kind", ["trees", "mart", "linear", "naive_bayes"])
def test_a_site_with_one_case_says_nothing_of_its_test_patients_in_the_open(kind, monkeypatch):
    """Its open part, taken from a total, would leave that patient's risk."""
    seen, quick = watch(monkeypatch), {"trees": {"rounds": 2}, "mart": {"trees": 9}}.get(kind, {})
    wardround.run(study(model={"kind": kind, **quick}), sites() | {"small": with_events(table(30, 9), 1)})
    scored = [
        (move.site, reply) for move, reply in seen if hasattr(move, "site") and hasattr(move.view, "runs")
    ]
    assert {site for site, reply in scored if reply} == {"s0", "s1", "s2"}


def test_a_total_less_a_fold_does_not_give_a_sites_deaths_among_a_few_patients(monkeypatch):
    seen, errors = watch(monkeypatch), []
    for seed in range(12):
        tables = sites([100] * 4, seed=seed)
        wardround.run(study(model=BAYES), tables)
        deaths = {
            frozenset(move.sites): counts.reshape(2, 5, -1)[1, 4, 3]  # At stage C.
            for move, (counts,) in results_of(seen, "ClassCounts")
        }
        for name, frame in tables.items():
            found = deaths[frozenset(tables)] - deaths[frozenset(tables) - {name}]
            errors.append(found - frame.y[frame.stage == "C"].sum())
    assert abs(np.mean(errors)) < 1
    assert np.mean(np.round(errors) == 0) < 0.4


def test_an_open_correlation_does_not_give_a_two_by_two_table(monkeypatch):
    seen, right = watch(monkeypatch), []
    tables = {
        name: frame.assign(smoker=np.where(frame.index < 16, "yes", "no"))
        for name, frame in sites([100] * 40, shift=0).items()
    }
    wardround.run(study(model=BAYES, scheme="none"), tables)
    for move, reply in results_of(seen, "Describe"):
        y, deaths = tables[move.site].y, np.arange(17)
        correlations = (100 * deaths - 16 * y.sum()) / np.sqrt(16 * 84 * y.sum() * (100 - y.sum()))
        right.append(np.abs(correlations - reply.associations[3]).argmin() == y[:16].sum())
    assert len(right) == 40
    assert np.mean(right) < 0.5


def test_folds_do_not_follow_from_ids_and_agree_between_sites(monkeypatch):
    tested, select = {}, Site._select

    def spy(site, step, view):
        if step.name() == "Survey" and view.without and view.without.index == 0:
            tested[site.name] = set(site._data.ids[site._data.in_part(view.without, key=site._common_key())])
        return select(site, step, view)

    def first_fold(tables):
        wardround.run(study(model=BAYES, scheme="kfold", id="id"), tables)
        return dict(tested)

    monkeypatch.setattr(Site, "_select", spy)
    tables = {name: frame.assign(id=range(300)) for name, frame in sites([300] * 2).items()}
    one, other = first_fold(tables), first_fold(tables | {"s1": tables["s1"][1:]})
    assert one["s0"] == one["s1"]
    assert len(one["s0"] & other["s0"]) < 0.4 * len(one["s0"])  # Though s0's ids and the seed are the same.


def test_a_hidden_count_of_events_is_guessed_right_in_at_most_half_of_the_trials():
    right = []
    for seed in range(32):
        events = 1 + seed % 4
        tables = sites((120, 90, 60), seed=seed) | {"small": with_events(table(30, seed), events)}
        found = wardround.run(study(model=BAYES), tables).results
        shown = {site["name"]: site["events"] for site in found["sites"]}
        assert shown.pop("small") is None
        assert max(abs(shown[name] - tables[name].y.sum()) for name in shown) <= 3
        right.append(found["tested"]["events"] - sum(shown.values()) == events)
    assert np.mean(right) <= 0.5


def test_a_hidden_count_of_a_level_or_of_a_site_does_not_follow_from_the_totals():
    left = set()
    for few in range(1, 5):
        tables = sites((120, 90, 60, few))
        for name, frame in tables.items():
            frame["stage"] = np.where(
                (frame.index < few) & (name == "s0"), "C", frame.stage.replace("C", "A")
            )
        found = wardround.run(study(model=BAYES, scheme="none"), tables).results
        levels, rows = found["variables"][4]["levels"], found["flow"]["analysed"]["rows"]
        assert (levels["C"], found["sites"][3]["rows"]) == (None, None)
        left.add((rows - levels["A"] - levels["B"], rows - sum(s["rows"] for s in found["sites"][:3])))
    assert len(left) == 1


def test_marts_first_loss_does_not_give_the_first_sites_hidden_events():
    right = []
    for seed in range(16):
        events = 1 + seed % 4
        result = wardround.run(
            study(model=MART, scheme="none"), sites(seed=seed) | {"a": with_events(table(60, seed), events)}
        )
        start = _start(MartSettings(), result.model.predictor.outcome)
        control, case = hybrid(start - np.array([0.0, 1.0]), 0.4)[0]
        first = result.results["model"]["progress"]["points"][0][1]
        right.append(round(60 * (first - control) / (case - control)) == events)
    assert np.mean(right) <= 0.5


def test_marts_leaves_do_not_give_their_patients_and_events():
    tables = sites() | {"a": with_events(table(60, 9), 12)}
    predictor = wardround.run(study(model=MART, scheme="none"), tables).model.predictor
    forest, grid = predictor.fitted.forest, predictor.fitted.grid
    rows = tables["a"].assign(smoker=lambda f: f.smoker == "yes", stage=lambda f: f.stage.map("ABC".index))
    leaf = forest.shapes.leaves(grid.encode(rows.drop(columns="y").to_numpy(float)))[0]
    _, gradient, curvature = hybrid(_start(MartSettings(), predictor.outcome) - rows.y.to_numpy(), 0.4)
    exact = -np.bincount(leaf, gradient) / (np.bincount(leaf, np.maximum(curvature, 0.02)) + 1)
    ratios = forest.values[0, : len(exact), 0] / exact
    assert np.ptp(ratios) > 0.1 * np.abs(ratios).mean()


@pytest.mark.parametrize("kind", ["linear", "gatan"])
def test_a_small_site_sends_no_weights_in_the_open(kind):
    """With few more patients than columns, an update can be solved for their outcomes."""
    model = {"kind": kind, "laps": 1} | ({"hidden": [6, 4]} if kind == "gatan" else {})
    result = wardround.run(study(model=model, scheme="none"), sites((300, 200, 16), shift=0.5))
    assert "on their turn: s2." in notes(result)


@pytest.mark.parametrize("seed", range(4))
def test_no_calibration_band_is_all_events_or_none(seed):
    tables = {
        name: frame.assign(y=(frame.age + 3 * frame.noise > 60).astype(int))
        for name, frame in sites((200, 150, 40, 30, 30), seed=seed).items()
    }
    result = wardround.run(
        study(model=BAYES, validation={"scheme": "holdout", "site": ["s2", "s3", "s4"]}), tables
    )
    bands = pd.DataFrame(result.results["curves"]["calibration"])
    assert bands.rows.sum() == 100
    events = bands.rows * bands.observed.str["value"]
    assert min(events.min(), (bands.rows - events).min()) > 1


def test_a_stray_value_is_in_no_open_summary(monkeypatch):
    seen, tables = watch(monkeypatch), sites()
    tables["s0"]["noise"] = np.where(tables["s0"].index == 7, 987.6, 0)
    wardround.run(study(model=BAYES, scheme="none"), tables)
    assert not results_of(seen, "Describe")[0][1].columns[2].means.any()
