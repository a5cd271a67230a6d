"""Times to an event on simulated patients, against scikit-survival, statsmodels and the simulation's truth."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pages import source, words
from simulated import VARIABLES, cli, followed, notes, on_disk, risks, timed_sites, timed_study, watch
from sksurv.metrics import (
    brier_score,
    concordance_index_censored,
    cumulative_dynamic_auc,
    integrated_brier_score,
)
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

import wardround
from wardround.common.survival.concordance import concordance, observed_risk
from wardround.common.survival.hazard import Hazard
from wardround.common.survival.hazard import risks as joined_risks
from wardround.common.survival.times import Span

KINDS = {
    "trees": {"rounds": 3},
    "glm": {},
    "linear": {},
    "mart": {"trees": 60},
    "gatan": {"hidden": [16, 8], "learning_rate": 0.005},
}
HOLDOUT = {"scheme": "holdout", "site": ["s2", "s3"]}


def c_index(rows, scores):
    return concordance_index_censored(rows.status == "dead", rows.days, scores)[0]


def observed(rows, horizon, entry=None):
    if (rows.status == "other").any():
        codes = rows.status.map(["alive", "dead", "other"].index).to_numpy()
        times, incidence = cumulative_incidence_competing_risks(codes, rows.days.to_numpy())
        return incidence[1][times <= horizon][-1]
    times, free = kaplan_meier_estimator(rows.status == "dead", rows.days, time_enter=entry)
    return 1 - free[times <= horizon][-1]


def terms(rows):
    flags = {"smoker": rows.smoker == "yes", "B": rows.stage == "B", "C": rows.stage == "C"}
    return rows[["age", "marker", "noise"]].assign(**flags).astype(float)


@cache
def held_out(kind):
    tables = timed_sites((700, 500, 400, 300))
    content = timed_study({"kind": kind, **KINDS[kind]}, validation=HOLDOUT, subgroups={"smoker": []})
    return wardround.run(content, tables), pd.concat([tables["s2"], tables["s3"]])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_ranks_and_gives_right_risks(kind):
    (result, _), new = held_out(kind), followed(4000, 99)
    predicted = result.predict(new)
    assert c_index(new, predicted.prediction) > c_index(new, new.truth) - 0.03
    assert predicted.prediction.equals(predicted.risk_365)
    trained = pd.concat(timed_sites((700, 500)))
    for horizon in (365, 730):
        assert result.predict(trained)[f"risk_{horizon}"].mean() == pytest.approx(
            observed(trained, horizon), abs=0.02
        )


def test_pooled_metrics_are_those_of_scikit_survival():
    result, test = held_out("glm")
    y, found, predicted = (
        Surv.from_arrays(test.status == "dead", test.days),
        result.metrics.value,
        result.predict(test),
    )
    assert found.c_index == pytest.approx(c_index(test, predicted.prediction), abs=0.004)
    assert found.brier == pytest.approx(brier_score(y, y, 1 - predicted.prediction, 365)[1][0], abs=0.002)
    assert found.auc == pytest.approx(
        cumulative_dynamic_auc(y, y, predicted.prediction, 365)[0][0], abs=0.004
    )
    assert found.event_rate == pytest.approx(observed(test, 365), abs=0.01)
    later = result.results["horizons"][1]["metrics"]
    assert later["brier"]["value"] == pytest.approx(
        brier_score(y, y, 1 - predicted.risk_730, 730)[1][0], abs=0.012
    )

    times = np.linspace(test.days.min(), 730, 60)
    values = test[list(VARIABLES)].assign(smoker=test.smoker == "yes", stage=test.stage.map("ABC".index))
    free = 1 - result.model.predictor.predict(values.to_numpy(float), list(times))
    assert found.integrated_brier == pytest.approx(integrated_brier_score(y, y, free, times), abs=0.005)
    for site in result.results["sites"][2:]:
        own = timed_sites((700, 500, 400, 300))[site["name"]]
        assert site["metrics"]["c_index"]["value"] == pytest.approx(
            c_index(own, risks(result, own)), abs=0.003
        )
    for group in result.results["subgroups"]:
        own = test[test.smoker == group["level"]]
        assert group["metrics"]["c_index"]["value"] == pytest.approx(
            c_index(own, risks(result, own)), abs=0.04
        )


def test_the_interval_of_c_is_as_wide_as_the_bootstraps():
    result, test = held_out("glm")
    test, rng = test.assign(risk=risks(result, test)), np.random.default_rng(0)
    draws = [test.iloc[rng.integers(len(test), size=len(test))] for _ in range(200)]
    spread = np.std([concordance(as_times(own), own.risk.to_numpy())[0] for own in draws])
    interval = result.metrics.loc["c_index"]
    assert (interval.high - interval.low) / 3.92 == pytest.approx(spread, rel=0.15)


def as_times(rows):
    values = np.column_stack([rows.status == "dead", rows.days, rows.status == "other"]).astype(float)
    return Span(label=0, time=1, competing=2).times(values)


@pytest.mark.parametrize("seed", range(3))
def test_a_sites_own_figures_are_exact_with_ties_and_zeros(seed):
    rows = followed(200, seed, competing=seed > 0)
    rows = rows.assign(days=rows.days // 100 * 100, risk=rows.truth.round())
    assert concordance(as_times(rows), rows.risk.to_numpy())[0] == pytest.approx(c_index(rows, rows.risk))
    assert observed_risk(as_times(rows), 450)[0] == pytest.approx(observed(rows, 450))


def test_two_constant_hazards_join_by_the_closed_formula():
    edges = np.array([0.0, 1, 4, 10])
    one, other = (
        Hazard(cause=1, edges=edges, increments=rate * np.diff(edges), ranks=edges[1:]) for rate in (0.1, 0.3)
    )
    found = joined_risks([(one, np.log([[2.0]])), (other, np.zeros((1, 1)))], [5, 0.5])
    assert found[0] == pytest.approx(0.4 * (1 - np.exp(-0.5 * np.array([5, 0.5]))))


@pytest.mark.parametrize("late", [False, True])
def test_hazard_ratios_are_coxs(late):
    tables = {
        name: rows.fillna({"marker": 0}) for name, rows in timed_sites((600, 400, 300), late=late).items()
    }
    content = timed_study(
        {"kind": "glm"}, validation={"scheme": "none"}, outcome={"entry": "since"} if late else {}
    )
    result, rows = wardround.run(content, tables), pd.concat(tables)
    cox = PHReg(
        rows.days, terms(rows), rows.status == "dead", rows.since if late else None, ties="efron"
    ).fit()
    assert np.abs((result.coefficients.estimate - cox.params) / cox.bse).max() < 0.3
    assert result.coefficients.se.to_numpy() == pytest.approx(cox.bse, rel=0.02)
    assert "not proportional" not in notes(result)
    by_hand = np.exp(
        result.results["hazards"]["log_baseline"][0] + terms(rows) @ result.coefficients.estimate.to_numpy()
    )
    assert risks(result, rows) == pytest.approx(1 - np.exp(-by_hand))
    curve = result.results["follow_up"]["curve"]
    assert np.interp(365, curve["time"], curve["value"]) == pytest.approx(
        observed(rows, 365, rows.since if late else None), abs=0.02
    )


def test_age_can_be_the_time():
    def by_age(rows):
        start = 60 + 5 * rows.noise
        return rows.assign(since=start, days=start + rows.days / 200)

    tables = {name: by_age(rows) for name, rows in timed_sites((1500, 1000, 800)).items()}
    outcome = {"entry": "since", "unit": "years", "horizons": [55]}
    result = wardround.run(timed_study({"kind": "glm"}, outcome), tables)
    start, rows = result.results["follow_up"]["curve"]["time"][0], pd.concat(tables)
    rows = rows[rows.days > start]
    assert 40 < start < 50
    assert result.metrics.value.event_rate == pytest.approx(observed(rows, 55, rows.since), abs=0.08)


def test_everyone_may_have_the_event():
    tables = {name: rows.assign(status="dead") for name, rows in timed_sites().items()}
    result, rows = wardround.run(timed_study({"kind": "glm"}), tables), pd.concat(tables)
    assert risks(result, rows).mean() == pytest.approx((rows.days <= 365).mean(), abs=0.025)


def test_coarse_times_are_refused_and_a_short_follow_up_is_named():
    yearly = {name: rows.assign(days=np.ceil(rows.days / 365) * 365) for name, rows in timed_sites().items()}
    with pytest.raises(wardround.InputError, match="too coarse"):
        wardround.run(timed_study({}), yearly)
    rows = followed(600, 3)
    short = rows.assign(days=rows.days.clip(upper=500), status=rows.status.where(rows.days < 500, "alive"))
    result = wardround.validate(held_out("glm")[0].model, {"new": short})
    assert "to judge the risks at: 730 days." in notes(result)
    assert result.results["follow_up"]["median"] == pytest.approx(500, abs=25)


def test_an_effect_that_fades_is_named():
    tables = timed_sites((900, 600, 500))
    for rows in tables.values():
        early = (rows.noise > 0.5) & (rows.status == "dead") & (rows.days < 400)
        rows.loc[early, "days"] /= 8
    result = wardround.run(timed_study({"kind": "glm"}, validation={"scheme": "none"}), tables)
    assert re.search(r"not proportional, for: noise\.", notes(result))


def test_competing_events_give_the_cumulative_incidence(tmp_path):
    tables = timed_sites((700, 500, 400), competing=True)
    content = timed_study({"kind": "linear"}, outcome={"competing": ["other"]})
    result, rows = wardround.run(content, tables, tmp_path / "run"), pd.concat(tables)
    truth = observed(rows, 730)
    assert observed(rows.replace({"status": {"other": "alive"}}), 730) > truth + 0.05
    assert wardround.predict(tmp_path / "run", rows).risk_730.mean() == pytest.approx(truth, abs=0.02)
    assert result.results["horizons"][1]["metrics"]["event_rate"]["value"] == pytest.approx(truth, abs=0.02)
    assert "Aalen-Johansen curves" in source(result)
    virtual = wardround.augment(tables["s0"], content).table
    assert set(virtual.status) == {"alive", "dead", "other"} and list(virtual)[-2:] == ["status", "days"]


def test_no_event_time_is_in_any_reply_or_total(tmp_path, monkeypatch):
    tables, planted = timed_sites(), 777.123456
    tables["lone"] = followed(40, 5).assign(status="alive")
    tables["lone"].loc[0, ["days", "status"]] = planted, "dead"
    seen = watch(monkeypatch)
    result = wardround.run(timed_study({"kind": "glm"}), tables, tmp_path, keep_journal=True)
    assert "777.12" not in (tmp_path / "journal.jsonl").read_text() + json.dumps(result.results)
    assert next(site for site in result.results["sites"] if site["name"] == "lone")["events"] is None
    rows = pd.concat(tables)
    counted = [
        (move, totals)
        for move, totals in seen
        if move.step.name() == "FollowUpCounts" and len(move.sites) == 4
    ]
    for move, (counts,) in counted:  # An exact time at risk would give a lone exit's time.
        exact = (
            np.interp(rows.days, move.step.edges, np.arange(len(move.step.edges)))[:, None]
            - np.arange(counts.shape[1])
        ).clip(0, 1)
        assert 0.7 < np.sqrt(np.mean((counts[0, :, 3] - exact.sum(axis=0)) ** 2)) < 2
    assert counted


def test_a_sites_events_after_the_horizon_cannot_be_had_by_subtraction():
    """Nobody is censored early, so an exact rate would give the events by the horizon, and the total the others."""
    tables = {
        name: rows.assign(days=rows.days.where(rows.status == "dead", 2000))
        for name, rows in timed_sites([120] * 14).items()
    }
    results = wardround.validate(held_out("glm")[0].model, tables).results
    errors = [
        120 * site["metrics"]["event_rate"]["value"] - (tables[site["name"]].days <= 365).sum()
        for site in results["sites"]
    ]
    assert np.sqrt(np.mean(np.square(errors))) > 0.7


def test_a_site_with_few_events_by_the_horizon_gives_no_figures_of_its_own():
    tables = timed_sites()
    late = tables["s2"].sort_values(["status", "days"], ascending=[False, True], ignore_index=True)
    tables["s2"] = late.assign(days=late.days + 365 * (late.index >= 2))
    sites = wardround.validate(held_out("glm")[0].model, tables).results["sites"]
    assert [site["metrics_hidden"] for site in sites] == [False, False, True]


def test_an_entry_after_the_exit_is_no_outcome():
    tables = {name: rows.assign(since=0.0) for name, rows in timed_sites().items()}
    tables["s0"].loc[:6, "since"] = 5000
    content = timed_study({"kind": "linear"}, {"entry": "since"}, validation={"scheme": "none"})
    assert wardround.run(content, tables).results["sites"][0]["without_outcome"] == 7


def test_time_comes_from_dates_or_in_another_unit(tmp_path, noiseless):
    tables = {name: rows.assign(days=rows.days.round()) for name, rows in timed_sites().items()}
    content = timed_study({"kind": "glm"}, validation={"scheme": "none"})
    plain = wardround.run(content, tables).coefficients.estimate

    start = pd.Timestamp("2020-01-01")
    ends = {name: start + pd.to_timedelta(rows.days, "D") for name, rows in tables.items()}
    dated = {
        name: rows.assign(start=start, end=ends[name], died=ends[name].where(rows.status == "dead")).drop(
            columns=["days", "status"]
        )
        for name, rows in tables.items()
    }
    sources = {name: {"type": "date"} for name in ("start", "end", "died")} | {
        "status": {"type": "binary", "formula": "known(died)"}
    }
    outcome = content["outcome"] | {"formula": "days(start, end)", "positive": [], "negative": []}
    by_dates = wardround.run(content | {"sources": sources, "outcome": outcome}, dated)
    assert by_dates.coefficients.estimate.to_numpy() == pytest.approx(plain, abs=0.002)

    path, folder = on_disk(
        tmp_path, content, tables | {"s2": tables["s2"].assign(days=tables["s2"].days / 30.4375)}
    )
    with pytest.raises(
        wardround.InputError, match=r"site s2, the times in `days` are about \d\d times shorter"
    ):
        wardround.run(path, folder)
    (folder / "s2.toml").write_text('[columns.days]\nunit = "months"\n')
    assert wardround.run(path, folder).coefficients.estimate.to_numpy() == pytest.approx(plain, abs=0.002)


def test_zero_times_stay_and_negative_ones_are_counted():
    tables = timed_sites()
    tables["s0"].loc[:9, ["days", "status"]] = 0, "dead"
    tables["s0"].loc[10:16, "days"] = -3
    tables["s0"].loc[17:22, "status"] = None
    results = wardround.run(timed_study({"kind": "linear"}, validation={"scheme": "none"}), tables).results
    site = results["sites"][0]
    assert (site["rows"], site["without_outcome"], site["columns"]["days"]["impossible"]) == (287, 13, 7)


def test_validation_comparators_baselines_and_the_report(tmp_path):
    comparators = {"old": {"scale": "score", "formula": "age"}}
    content, tables = timed_study({"kind": "glm"}, comparators=comparators), timed_sites()
    result, rows = wardround.run(content, tables, tmp_path / "run", baselines=True), pd.concat(tables)
    assert result.results["comparators"]["old"]["metrics"]["c_index"]["value"] == pytest.approx(
        c_index(rows, rows.age), abs=0.004
    )
    cox = next(each for each in result.results["baselines"] if "Cox" in each["name"])
    assert cox["metrics"]["c_index"] == pytest.approx(result.metrics.value.c_index, abs=0.01)
    text = words(source(result))
    assert all(
        part in text
        for part in ("Hazard ratios", "Numbers at risk", "Kaplan-Meier curves", "100 person-years")
    )
    assert not re.search(r"\b(None|nan|inf|Odds)\b", text)
    assert "hazard-ratios.docx" in {
        path.name for path in wardround.report(result.folder, tmp_path / "export")
    }

    new = followed(1500, 42).assign(days=lambda rows: rows.days / 1.5)
    checked = wardround.validate(result.folder, {"new": new}, tmp_path / "new", recalibrate=True)
    assert checked.results["rounds"] <= 6
    assert checked.metrics.value.c_index == pytest.approx(c_index(new, risks(result, new)), abs=0.004)
    assert "By the first horizon the model predicts" in notes(checked) and "Recalibration" in source(checked)
    assert risks(checked, new).mean() == pytest.approx(observed(new, 365), abs=0.025)


def test_compare_judges_virtual_patients_by_c(tmp_path):
    arms = {"real": {}, "virtual": {"augmentation.train_on": "virtual"}, "no age": {"without": ["age"]}}
    content = timed_study({"kind": "linear"}, validation=HOLDOUT, comparison={"repeats": 2, "arms": arms})
    result = wardround.compare(content, timed_sites((400, 300, 400, 300)), tmp_path)
    _, virtual, robbed = result.results["comparison"]["arms"]
    assert abs(virtual["differences"]["c_index"]["value"]) < 0.03
    assert robbed["verdict"] == "worse" and "C index" in source(result)


def test_it_can_be_gatans_auxiliary_task():
    """Few patients have the outcome's label, and the times of the others teach the same."""
    tables = {
        name: rows.assign(y=(rows.truth + rows.noise / 9 > 0.5).where(rows.index % 8 == 0) * 1)
        for name, rows in timed_sites((900, 700)).items()
    }
    auxiliary = {
        "days": {
            key: value for key, value in timed_study({})["outcome"].items() if key not in ("name", "horizons")
        }
    }
    content = timed_study(
        {"kind": "gatan", **KINDS["gatan"]}, validation={"scheme": "none"}, auxiliary=auxiliary
    )
    result = wardround.run(content | {"outcome": {"name": "y", "type": "binary"}}, tables)
    new, fitted = followed(2000, 9), result.model.predictor.fitted
    values = (
        new[list(VARIABLES)]
        .assign(smoker=new.smoker == "yes", stage=new.stage.map("ABC".index))
        .to_numpy(float)
    )
    from wardround.common.models.gatan.network import squash

    assert (
        c_index(new, fitted.network.forward(squash(fitted.encoding.encode(values)))[0][:, 1])
        > c_index(new, new.truth) - 0.04
    )


def test_init_drafts_it_and_never_guesses_the_event(tmp_path):
    rows = followed(400, 0).drop(columns="truth").replace({"status": {"alive": 1, "dead": 2}})
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(wardround.InputError, match="not clear which is the event"):
        wardround.init(path, "days", event="status")
    options = [
        "--outcome",
        "days",
        "--event",
        "status",
        "--positive",
        "2",
        "--unit",
        "days",
        "--horizon",
        "365",
    ]
    assert cli("init", path, *options, "--out", tmp_path / "study.toml").returncode == 0
    study = wardround.Study.load(tmp_path / "study.toml")
    assert (study.outcome.positive, study.outcome.negative, study.outcome.horizons) == (["2"], ["1"], [365])
    assert list(study.variables) == list(VARIABLES)
    assert not wardround.check(path, study).faults
    leaky = rows.assign(relapse=rows.days.clip(upper=900)).rename(columns={"days": "Survival (Months)"})
    draft = wardround.init(leaky, "Survival (Months)", event="status", positive=2)
    assert "follow-up time" in draft.left_out["relapse"] and draft.outcome.unit == "months"
    assert "a regression on them is wrong" in " ".join(wardround.init(path, "days").notes)
    renamed = rows.rename(columns={"days": "followup_days"})
    assert "--outcome followup_days --event status" in " ".join(
        wardround.init(renamed, "status", positive=2).notes
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.kind": "naive_bayes"}, "naive_bayes cannot learn a survival outcome"),
        ({"model": {"kind": "glm", "penalty": "firth"}}, "not for a survival outcome"),
        ({"model": {"kind": "mart", "balance": "weights"}}, "no classes to balance"),
        ({"validation.threshold": 0.2}, "has no `validation.threshold`"),
        ({"outcome.horizons": []}, "needs `horizons`"),
        ({"outcome.horizons": [365, 90000]}, "Hardly any patient is followed for 90000 days"),
        ({"outcome.event": "smoker"}, "`smoker` has two roles"),
        ({"outcome.formula": "years(a, b)"}, "the formula gives years, but `unit` is days"),
        ({"outcome.event": "ended"}, "has no outcome column `ended`"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(wardround.InputError, match=message):
        wardround.run(timed_study({}), timed_sites(), overrides=change)
