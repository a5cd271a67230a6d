"""`glm` against statsmodels, scikit-learn and SciPy on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pages import part, source, words
from scipy.optimize import minimize
from scipy.special import expit
from simulated import VARIABLES, notes, risks, sites, study, visits, watch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import wardround
from wardround.common.models.glm.design import bend


def whole(task="binary", sizes=(300, 200, 150), **options):
    tables = sites(sizes, task, **options)
    return {name: frame.fillna({"marker": 0.3}) for name, frame in tables.items()}


def fit(tables, task="binary", more=None, **settings):
    return wardround.run(study(task, {"kind": "glm", **settings}, "none", **more or {}), tables)


def pooled(tables):
    rows = pd.concat(tables, names=["site"]).reset_index(level=0).reset_index(drop=True)
    flags = {"smoker": rows.smoker == "yes", "B": rows.stage == "B", "C": rows.stage == "C"}
    return rows, sm.add_constant(rows[["age", "marker", "noise"]].assign(**flags).astype(float))


def assert_same(ours, estimates, errors, tolerance=0.01):
    assert np.abs((ours.estimate.to_numpy() - np.ravel(estimates)) / np.ravel(errors)).max() < 0.02
    assert ours.se.to_numpy() == pytest.approx(np.ravel(errors), rel=tolerance)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_estimates_intervals_and_predictions_are_those_of_the_pooled_rows(task):
    tables = whole(task)
    result, (rows, x) = fit(tables, task), pooled(tables)
    theirs = (sm.GLM(rows.y, x, sm.families.Binomial()) if task == "binary" else sm.OLS(rows.y, x)).fit()
    assert_same(result.coefficients, theirs.params, theirs.bse, 1e-4)
    assert result.coefficients[["low", "high"]].to_numpy() == pytest.approx(theirs.conf_int(), abs=1e-3)
    assert result.coefficients.p.to_numpy() == pytest.approx(theirs.pvalues, abs=1e-4)
    assert risks(result, rows) == pytest.approx(theirs.predict(x), abs=1e-4)


def test_multinomial():
    tables = whole("multiclass")
    rows, x = pooled(tables)
    theirs = sm.MNLogit(rows.y.map(["low", "mid", "high"].index), x).fit(disp=0)
    ours = fit(tables, "multiclass").coefficients
    assert list(ours.outcome.unique()) == ["mid", "high"]
    assert_same(ours, theirs.params.T, theirs.bse.T)


def test_a_spline_is_cubic_between_its_knots_and_straight_outside():
    knots, x = np.array([1.0, 2, 4, 7]), np.linspace(-3, 12, 61)
    cube = np.maximum(x[:, None] - knots, 0) ** 3
    for j in (0, 1):
        harrell = cube[:, j] - cube[:, 2] * (7 - knots[j]) / 3 + cube[:, 3] * (4 - knots[j]) / 3
        assert bend(x, knots, j) == pytest.approx(harrell / 36)


def test_splines_span_the_natural_cubic_splines_of_patsy():
    from patsy import dmatrix

    tables = whole()
    rows, x = pooled(tables)
    result = fit(tables, splines={"marker": [-1.5, -0.4, 0.5, 1.5]})
    curves = dmatrix("cr(marker, knots=[-0.4, 0.5], lower_bound=-1.5, upper_bound=1.5) - 1", rows)
    x = np.column_stack([x.drop(columns=["const", "marker"]), curves])
    theirs = sm.GLM(rows.y, x, sm.families.Binomial()).fit()
    assert risks(result, rows) == pytest.approx(theirs.predict(x), abs=1e-4)


def test_interactions():
    tables = whole()
    rows, x = pooled(tables)
    x = x.assign(both=x.age * x.smoker, with_b=x.marker * x.B, with_c=x.marker * x.C)
    theirs = sm.GLM(rows.y, x, sm.families.Binomial()).fit()
    ours = fit(tables, interactions=["age:smoker", ["marker", "stage"]]).coefficients
    assert_same(ours, theirs.params, theirs.bse)


def test_an_intercept_for_each_site():
    tables = whole() | {"s3": whole(sizes=[250], seed=1, shift=1)["s0"]}
    rows, x = pooled(tables)
    ours = fit(tables, site_intercepts=True).coefficients
    own = {site: (rows.site == site) * 1.0 for site in ours.level[ours.term == "site"]}
    theirs = sm.GLM(rows.y, x.assign(**own), sm.families.Binomial()).fit()
    assert len(own) == 3
    assert_same(ours[1:], theirs.params[1:], theirs.bse[1:])


def test_standard_errors_respect_repeated_patients_by_default():
    tables = {name: visits(frame, i) for i, (name, frame) in enumerate(whole().items())}
    rows, x = pooled(tables)
    clusters = {"groups": rows.id, "use_correction": False}
    theirs = sm.GLM(rows.y, x, sm.families.Binomial()).fit(cov_type="cluster", cov_kwds=clusters)
    assert_same(fit(tables, more={"id": "id"}).coefficients, theirs.params, theirs.bse)
    assert "take each row as another patient" in notes(
        fit(tables, more={"id": "id"}, standard_errors="model")
    )


def test_ridge():
    variables = {name: VARIABLES[name] for name in ("smoker", "stage")}
    tables = whole()
    rows, x = pooled(tables)
    theirs = LogisticRegression(C=1 / 20, tol=1e-10).fit(x[["smoker", "B", "C"]], rows.y)
    ours = fit(tables, more={"variables": variables}, penalty="ridge", strength=20).coefficients
    assert ours.estimate.to_numpy() == pytest.approx([*theirs.intercept_, *theirs.coef_[0]], abs=1e-4)


def separated():
    return {name: frame.assign(y=frame.y * (frame.stage != "C")) for name, frame in whole().items()}


def test_firth_maximizes_the_penalized_likelihood_under_separation():
    rows, x = pooled(separated())
    x = x.assign(age=x.age - 60).to_numpy()

    def loss(weights):
        p = expit(x @ weights)
        information = np.linalg.slogdet(x.T @ (x * (p * (1 - p))[:, None]))[1]
        return -np.log(np.where(rows.y, p, 1 - p)).sum() - information / 2

    theirs = minimize(
        loss, np.zeros(7), method="SLSQP", tol=1e-12, bounds=[(-8, 8), (-1, 1), *[(-8, 8)] * 5]
    ).x
    ours = fit(separated(), penalty="firth").coefficients
    assert np.abs((ours.estimate - theirs) / ours.se)[1:].max() < 0.02


def test_separation_names_the_variable():
    with pytest.raises(wardround.InputError, match=r"separation by `stage`.*firth"):
        fit(separated())
    by_number = {name: frame.assign(y=(frame.age > 62) * 1) for name, frame in whole().items()}
    with pytest.raises(wardround.InputError, match=r"separation by `age`"):
        fit(by_number)


def test_collinearity_names_the_variables():
    tables = {name: frame.assign(noise=frame.age / 10 - frame.marker) for name, frame in whole().items()}
    with pytest.raises(wardround.InputError, match=r"collinear: `age`, `marker`(,| and) `noise`\."):
        fit(tables)
    assert len(fit(tables, penalty="ridge").coefficients) == 7


def test_missing_values_get_a_term_or_are_left_out():
    tables = sites()
    rows, x = pooled(tables)
    filled = fit(tables)
    flagged = x.fillna(0).assign(missing=x.marker.isna() * 1.0)
    theirs = sm.GLM(rows.y, flagged, sm.families.Binomial()).fit()
    assert_same(filled.coefficients[:7], theirs.params[:7], theirs.bse[:7])
    assert "filled in missing values of marker" in notes(filled)

    complete = fit(tables, more={"cohort": {"complete_cases": True}})
    theirs = sm.GLM(rows.y, x, sm.families.Binomial(), missing="drop").fit()
    assert_same(complete.coefficients, theirs.params, theirs.bse)
    assert complete.results["flow"]["criteria"][0]["excluded"] == pytest.approx(x.marker.isna().sum(), abs=5)


def test_only_the_final_fit_is_exact_and_folds_are_near_the_pooled_ones(monkeypatch):
    seen, tables = watch(monkeypatch), whole(sizes=(400, 300, 300))
    result = wardround.run(study(model={"kind": "glm"}), tables)
    asked = [(type(move.step).__name__, len(move.sites)) for move, _ in seen if hasattr(move, "sites")]
    assert {size for name, size in asked if name in ("ExactNewton", "CrossProducts")} == {3}
    assert {size for name, size in asked if name == "NoisyNewton"} == {2}
    assert result.results["rounds"] <= 30

    (rows, x), predicted = pooled(tables), np.zeros(1000)
    for site in tables:
        test = rows.site == site
        predicted[test] = sm.GLM(rows.y[~test], x[~test], sm.families.Binomial()).fit().predict(x[test])
    assert result.metrics.value["auc"] == pytest.approx(roc_auc_score(rows.y, predicted), abs=0.01)


def test_a_cell_of_few_patients_carries_noise(monkeypatch):
    """Two smokers have stage C. Their number could be read from an exact cell."""
    tables = whole()
    for frame in tables.values():
        frame.loc[frame.stage == "C", "smoker"] = "no"
    tables["s0"].loc[tables["s0"].index[tables["s0"].stage == "C"][:2], "smoker"] = "yes"
    seen = watch(monkeypatch)
    ours = fit(tables).coefficients
    [(move, totals)] = [
        each for each in seen if type(getattr(each[0], "step", 0)).__name__ == "CrossProducts"
    ]
    at = list(zip(*np.triu_indices(7), strict=True))
    cells = dict(zip(at, np.ravel(totals[1]), strict=True))
    assert move.step.noisy.cells[4, 6]
    assert abs(cells[4, 6] - round(cells[4, 6])) > 1e-5
    assert cells[4, 5] == pytest.approx(round(cells[4, 5]), abs=1e-5)
    rows, x = pooled(tables)
    theirs = sm.GLM(rows.y, x, sm.families.Binomial()).fit()
    assert_same(ours, theirs.params, theirs.bse)


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("regression", {"penalty": "firth"}, "Firth's penalty is for classes"),
        ("binary", {"splines": {"agee": 3}}, "`agee`, which is not a variable.*age"),
        ("binary", {"splines": {"stage": 3}}, "`stage` is not a number"),
        ("binary", {"splines": {"age": [70, 60, 50]}}, "3 to 7 knots"),
        ("binary", {"interactions": ["age*stage"]}, "with a colon"),
        ("binary", {"strength": 5}, "that of a ridge"),
        ("binary", {"interactions": ["age:age"]}, "two different variables"),
        ("binary", {"splines": {"age": [60, 200, 210, 220]}}, "Too few patients for the spline.*`age`"),
    ],
)
def test_refusals(task, settings, message):
    with pytest.raises(wardround.InputError, match=message):
        fit(whole(task), task, **settings)


def test_a_variable_that_only_tells_the_site_is_collinear_with_its_intercept():
    tables = {name: rows.assign(noise=1.0 * (name == "s1")) for name, rows in whole().items()}
    with pytest.raises(wardround.InputError, match=r"collinear: .*`noise`.*the sites"):
        fit(tables, site_intercepts=True)


def test_a_spline_of_a_variable_that_a_fold_lacks():
    tables = {name: rows if name == "s0" else rows.drop(columns="marker") for name, rows in whole().items()}
    result = wardround.run(study(model={"kind": "glm", "splines": {"marker": 3}}), tables)
    assert "spline" in set(result.coefficients.term) and result.metrics.value["auc"] > 0.7


def test_a_wide_numbers_odds_ratio_is_for_a_step_that_shows(tmp_path):
    tables = {name: rows.assign(age=rows.age * 50) for name, rows in whole().items()}
    result = wardround.run(study(model={"kind": "glm"}, scheme="none"), tables, tmp_path)
    ratio = np.exp(100 * result.coefficients.estimate[1])
    assert f"per 100 {ratio:.3f}" in words(part(source(result), "odds-ratios"))


def test_noise_makes_up_no_missing_values():
    for seed in range(12):
        content = study(model={"kind": "glm"}, validation={"scheme": "holdout", "site": "s0"})
        assert "missing" not in set(
            wardround.run(content, whole(sizes=(30, 90, 90), seed=seed)).coefficients.term
        )


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_flags_as_numbers_that_exclude_each_other(task):
    """As in a table that was one-hot encoded beforehand, where most patients have one of the flags."""
    tables = {
        name: rows.assign(marker=1.0 * (rows.noise > 1), noise=1.0 * (rows.noise < 0.5))
        for name, rows in whole(task).items()
    }
    rows, x = pooled(tables)
    theirs = (sm.GLM(rows.y, x, sm.families.Binomial()) if task == "binary" else sm.OLS(rows.y, x)).fit()
    assert_same(fit(tables, task).coefficients, theirs.params, theirs.bse, 0.02)
