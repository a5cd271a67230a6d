"""Pooled metrics against scikit-learn and statsmodels on the same rows' predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from simulated import QUICK_TREES, notes, risks, sites, study, table, with_events
from sklearn import metrics as sk
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint

import wardround
from wardround.common.evaluation.counts import RareBands
from wardround.common.evaluation.intervals import Estimate
from wardround.common.evaluation.terms import SummedMetric
from wardround.common.models import registry
from wardround.common.models.family import Fit, Fitted
from wardround.common.models.mart import FAMILY
from wardround.common.outcomes import outcome_type
from wardround.server.evaluation.bands import _joined
from wardround.server.evaluation.heterogeneity import summarize


class GivenScores(Fitted):
    def scores(self, values):
        return np.nan_to_num(values[:, :1])

    def contributions(self, values):
        return self.scores(values)[..., None]


def hand_on(settings, job):
    yield []
    return Fit(GivenScores(), "The scores were given.")


@pytest.fixture
def judge(monkeypatch):
    """Evaluate given risks, as {site: (risks, outcomes)}, in a real study whose model just hands them on."""
    given_model = replace(FAMILY, fitted=GivenScores, plan=hand_on)
    monkeypatch.setattr(f"{registry.__package__}.mart.FAMILY", given_model)

    def judge(given):
        tables = {name: pd.DataFrame({"score": logit(risk), "y": y}) for name, (risk, y) in given.items()}
        validation = {"scheme": "holdout", "site": list(tables), "threshold": 0.3}
        content = study(variables={"score": {"type": "number"}}, validation=validation)
        training = pd.concat(tables.values())
        return wardround.run(content, tables | {"training": training}, processes=1).results

    return judge


def random_sites(seed, sizes, rate=-1.5):
    rng, given = np.random.default_rng(seed), {}
    for i, size in enumerate(sizes):
        score = rng.normal(rate + rng.normal(0, 0.4), 1.3, size)
        given[f"s{i}"] = expit(score), (rng.random(size) < expit(0.8 * score)).astype(int)
    return given, *map(np.concatenate, zip(*given.values(), strict=True))


def test_auc_is_pooled_and_no_mean_of_sites(judge):
    y = np.repeat([0, 1], 200)
    found = judge({"a": (np.where(y, 0.2, 0.1), y), "b": (np.where(y, 0.9, 0.8), y)})
    assert found["metrics"]["auc"]["value"] == pytest.approx(0.75, abs=0.004)
    assert [site["metrics"]["auc"]["value"] for site in found["sites"][:2]] == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("sizes", "error"),
    [
        ((300, 300, 200, 120), 0.002),
        ((300,), 0.002),
        ((100, 110, 90), 0.002),
        ((2500, 40, 12), 0.002),
        # Sites under their floor count through noisy sums alone.
        ((20,) * 50, 0.008),
        ((7,) * 120, 0.008),
    ],
)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_auc_and_average_precision_match_scikit_learn_for_any_partition(judge, sizes, error, seed):
    given, risk, y = random_sites(seed, sizes)
    found = judge(given)["metrics"]
    assert found["auc"]["value"] == pytest.approx(sk.roc_auc_score(y, risk), abs=error)
    assert found["average_precision"]["value"] == pytest.approx(
        sk.average_precision_score(y, risk), abs=4 * error
    )


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_right_where_events_are_rare(judge, seed):
    given, risk, y = random_sites(seed, (3000,) * 3, rate=-6.5)
    assert y.mean() < 0.015
    assert judge(given)["metrics"]["average_precision"]["value"] == pytest.approx(
        sk.average_precision_score(y, risk), abs=0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_binary_metrics_match_references(judge, seed):
    given, risk, y = random_sites(seed, (900, 600, 400, 100, 15))
    results = judge(given)
    found, called = results["metrics"], risk >= 0.3
    line = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=0)
    offset = sm.GLM(y, np.ones(len(y)), family=sm.families.Binomial(), offset=logit(risk)).fit()
    cuts = np.percentile(risk, range(1, 100))
    fpr, fnr = (risk[y == 0, None] >= cuts).mean(0), (risk[y == 1, None] < cuts).mean(0)
    for name, expected, tolerance in [
        ("accuracy", sk.accuracy_score(y, called), 0.003),
        ("sensitivity", sk.recall_score(y, called), 0.008),
        ("specificity", sk.recall_score(y, called, pos_label=0), 0.003),
        ("brier", sk.brier_score_loss(y, risk), 0.001),
        ("log_loss", sk.log_loss(y, risk), 0.01),
        ("calibration_slope", line.params[1], 0.04),
        ("calibration_intercept", offset.params[0], 0.015),
        ("average_precision", sk.average_precision_score(y, risk), 0.01),
    ]:
        assert found[name]["value"] == pytest.approx(expected, abs=tolerance), name
        assert found[name]["low"] < expected < found[name]["high"]
    assert found["det_score"]["value"] == pytest.approx(
        np.median((fpr / np.maximum(fnr, 1e-9))[fpr * fnr > 0]), rel=0.15
    )

    def bounds(name):
        return found[name]["low"], found[name]["high"]

    assert bounds("calibration_slope") == pytest.approx(line.conf_int()[1], abs=0.045)
    assert bounds("sensitivity") == pytest.approx(
        proportion_confint(called[y == 1].sum(), y.sum(), method="wilson"), abs=0.008
    )
    wins = risk[y == 1, None] > risk[y == 0]
    delong = np.sqrt(wins.mean(1).var(ddof=1) / y.sum() + wins.mean(0).var(ddof=1) / (1 - y).sum())
    assert np.ptp(bounds("auc")) == pytest.approx(2 * 1.96 * delong, rel=0.08)

    drawn = results["curves"]
    exact_fpr, exact_tpr, _ = sk.roc_curve(y, risk)
    assert np.interp([0.1, 0.3, 0.6], drawn["roc"]["fpr"], drawn["roc"]["tpr"]) == pytest.approx(
        np.interp([0.1, 0.3, 0.6], exact_fpr, exact_tpr), abs=0.025
    )
    at = np.array(drawn["net_benefit"]["threshold"][:30])
    benefit = ((risk[:, None] >= at) * (y[:, None] - (1 - y[:, None]) * at / (1 - at))).mean(0)
    assert drawn["net_benefit"]["model"][:30] == pytest.approx(benefit, abs=0.006)


@pytest.mark.parametrize("steps", [3, 10])
@pytest.mark.parametrize("sizes", [(400, 300, 200), (150, 100, 100)])
def test_tied_scores(judge, sizes, steps):
    given, _, y = random_sites(0, sizes)
    given = {
        name: (np.clip((risk * steps).round() / steps, 0.05, 0.95), y) for name, (risk, y) in given.items()
    }
    risk, found = np.concatenate([risk for risk, _ in given.values()]), judge(given)["metrics"]
    assert found["auc"]["value"] == pytest.approx(sk.roc_auc_score(y, risk), abs=0.002)
    assert found["average_precision"]["value"] == pytest.approx(sk.average_precision_score(y, risk), abs=0.01)


def held_out(task, **more):
    tables = sites((400, 300, 500, 400), task)
    content = study(task, QUICK_TREES, validation={"scheme": "holdout", "site": ["s2", "s3"]}, **more)
    return wardround.run(content, tables), pd.concat([tables["s2"], tables["s3"]], ignore_index=True)


def test_regression_metrics_match_scikit_learn():
    result, test = held_out("regression")
    predicted, found = risks(result, test), result.metrics.value
    assert found.mse == pytest.approx(sk.mean_squared_error(test.y, predicted), rel=0.003)
    assert found.r2 == pytest.approx(sk.r2_score(test.y, predicted), rel=0.003)
    assert found.explained_variance == pytest.approx(
        sk.explained_variance_score(test.y, predicted), rel=0.003
    )
    assert found.median_absolute_error == pytest.approx(sk.median_absolute_error(test.y, predicted), rel=0.02)
    assert found.r2 > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_interval_of_r2_is_as_wide_as_the_bootstraps(seed):
    tables = sites((600, 500, 400), "regression", seed)
    result, rows = wardround.run(study("regression", {"kind": "glm"}), tables), pd.concat(tables)
    errors, y = (risks(result, rows) - rows.y).to_numpy(), rows.y.to_numpy()
    draws = np.random.default_rng(0).integers(len(y), size=(1000, len(y)))
    spread, r2 = np.std((errors[draws] ** 2).mean(axis=1) / y[draws].var(axis=1)), result.metrics.loc["r2"]
    assert (r2.high - r2.low) / 3.92 == pytest.approx(spread, rel=0.12)


def test_multiclass_metrics_match_scikit_learn():
    result, test = held_out("multiclass")
    scored, found = result.predict(test), result.metrics.value
    probabilities = scored[["p_high", "p_low", "p_mid"]]
    assert found.auc == pytest.approx(sk.roc_auc_score(test.y, probabilities, multi_class="ovr"), abs=0.002)
    assert found.accuracy == pytest.approx(sk.accuracy_score(test.y, scored.prediction), abs=0.001)
    assert found.balanced_accuracy == pytest.approx(
        sk.balanced_accuracy_score(test.y, scored.prediction), abs=0.01
    )
    assert found.log_loss == pytest.approx(sk.log_loss(test.y, probabilities), abs=0.015)
    assert found.auc > 0.68


def test_subgroups_bands_and_characteristics_match_pooled_rows(noiseless):
    result, test = held_out("binary", subgroups={"smoker": [], "age": [60]})
    risk = risks(result, test)
    masks = [test.smoker == "no", test.smoker == "yes", test.age < 60, test.age >= 60]
    for entry, rows in zip(result.results["subgroups"], masks, strict=True):
        assert (entry["rows"], entry["events"]) == pytest.approx((rows.sum(), test.y[rows].sum()), abs=3)
        assert entry["metrics"]["auc"]["value"] == pytest.approx(
            sk.roc_auc_score(test.y[rows], risk[rows]), abs=0.01
        )
        assert entry["metrics"]["brier"]["value"] == pytest.approx(
            sk.brier_score_loss(test.y[rows], risk[rows]), abs=0.006
        )
    bands = result.results["curves"]["calibration"]
    assert sum(band["rows"] * band["observed"]["value"] for band in bands) == pytest.approx(test.y.sum())
    ends = np.cumsum([band["rows"] for band in bands])
    assert ends[-1] == len(risk)
    assert [band["predicted"] for band in bands] == pytest.approx(
        [part.mean() for part in np.split(np.sort(risk), ends[:-1])], abs=0.01
    )

    everyone = pd.concat(sites((400, 300, 500, 400)).values())
    age, marker, _, _, stage = result.results["variables"]
    assert stage["levels"] == everyone.stage.value_counts().to_dict()
    assert marker["missing"] == everyone.marker.isna().sum()
    assert age["mean"] == pytest.approx(everyone.age.mean())
    assert age["quartiles"] == pytest.approx(everyone.age.quantile([0.25, 0.5, 0.75]).tolist(), abs=0.2)


def test_random_effects_match_statsmodels():
    aucs, variances = np.array([0.7, 0.85, 0.78, 0.9]), np.array([0.001, 0.0004, 0.002, 0.0003])
    expected = combine_effects(logit(aucs), variances / (aucs * (1 - aucs)) ** 2, method_re="dl")
    found = summarize("auc", list(map(Estimate, aucs, variances)))
    assert found["summary"]["value"] == pytest.approx(expit(expected.mean_effect_re))
    assert (found["tau2"], found["i2"]) == pytest.approx((expected.tau2, expected.i2))
    assert found["new_site"]["low"] < found["summary"]["low"]


def test_repeating_every_patient_does_not_narrow_an_interval():
    tables = {name: frame.assign(id=name + frame.index.astype(str)) for name, frame in sites().items()}
    content = study(id="id", validation={"scheme": "holdout", "site": "s2"})
    once = wardround.run(content, tables).metrics
    thrice = wardround.run(content, tables | {"s2": pd.concat([tables["s2"]] * 3)}).metrics
    for name in ("auc", "brier", "accuracy"):
        assert thrice.loc[name].tolist() == pytest.approx(once.loc[name].tolist(), abs=0.012)


def test_a_site_without_events_has_no_auc_and_the_pool_has_one():
    tables = sites()
    result = wardround.run(study(), tables | {"none": with_events(table(80, 9), 0)})
    assert np.isfinite(result.metrics.to_numpy()).all()
    site = result.results["sites"][0]
    assert (site["name"], site["events"], site["metrics_hidden"]) == (
        "none",
        None,
        True,
    )  # 0 would tell of all.
    assert site["metrics"] == {}


def test_a_site_with_three_events_trains_and_is_pooled_but_hidden():
    tables = sites() | {"few": with_events(table(80, 9), 3)}
    result = wardround.run(study(), tables)
    by_name = {site["name"]: site for site in result.results["sites"]}
    assert by_name["few"]["role"] == "trained"
    assert (by_name["few"]["events"], by_name["few"]["metrics"]) == (None, {})
    assert result.results["tested"]["events"] == sum(frame.y.sum() for frame in tables.values())
    assert by_name["s0"]["approximate"] == ["events"]  # Or the total would give it back.
    assert "few" in notes(result)


def test_a_holdout_with_three_events_shows_nothing():
    content = study(validation={"scheme": "holdout", "site": "few"})
    result = wardround.run(content, sites() | {"few": with_events(table(80, 9), 3)})
    assert result.metrics.isna().all(axis=None)
    assert result.results["tested"]["events"] is None
    assert "every metric is hidden" in notes(result)


def test_a_small_subgroup_costs_the_others_only_what_the_floor_needs():
    tables = sites((300, 200))
    tables["s1"] = tables["s1"].assign(noise=[-1] * 2 + [1] * 40 + [3] * 158)
    content = study(validation={"scheme": "holdout", "site": "s1"}, subgroups={"noise": [0, 2]})
    few, *others = (entry["rows"] for entry in wardround.run(content, tables).results["subgroups"])
    assert (few, others) == (None, pytest.approx([40, 158], abs=3))


def test_curves_stay_where_the_risks_are(judge):
    rng = np.random.default_rng(0)
    given = {f"s{i}": (rng.uniform(0.09, 0.13, 12), (rng.random(12) < 0.11).astype(int)) for i in range(15)}
    benefit = judge(given)["curves"]["net_benefit"]
    assert np.abs(benefit["model"])[np.array(benefit["threshold"]) > 0.2].max() < 0.002


def test_calibration_bands_are_as_many_as_the_rarer_class_allows_or_none(judge):
    given, _, y = random_sites(0, (400,), rate=-2.5)
    bands = judge(given)["curves"]["calibration"]
    assert y.sum() / 14 < len(bands) <= y.sum() / 5
    assert _joined(np.array([[True, False, True], [False, True, True]])).tolist() == [0, 0, 1]
    assert _joined(np.array([[True, True], [False, False]])) is None


def test_intervals_are_on_the_scale_that_suits_each_metric():
    def bounds(*estimate):
        found = Estimate(*estimate).interval()
        return found["low"], found["high"]

    signs = np.array([-1.959964, 1.959964])
    assert bounds(0.9, 0.0016, "auc") == pytest.approx(expit(logit(0.9) + signs * 0.04 / 0.09))
    assert bounds(2, 1, "positive") == pytest.approx(2 * np.exp(signs / 2))
    assert bounds(0.1, 0.09 / 20, "share") == pytest.approx(proportion_confint(2, 20, method="wilson"))
    assert bounds(1, 0, "share", 20) == pytest.approx(proportion_confint(20, 20, method="wilson"))


def test_no_band_is_drawn_if_the_joined_ones_do_not_meet_the_floor(judge, monkeypatch):
    monkeypatch.setattr(RareBands, "patients", lambda self, rows: np.zeros(self.size))
    assert judge(random_sites(0, (400,))[0])["curves"]["calibration"] == []


def test_a_calibration_slope_that_says_nothing_is_left_out():
    measures = dict.fromkeys(outcome_type("binary").summed, SummedMetric(0.5, 0.01, 0))
    for variance, shown in [(99, True), (101, False)]:
        measures["calibration_slope"] = SummedMetric(1, variance / 2, variance / 2)
        assert ("calibration_slope" in outcome_type("binary").derived(measures, np.array([50, 50]))) == shown
