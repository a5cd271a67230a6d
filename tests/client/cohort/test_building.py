import json

import numpy as np
import pandas as pd
import pytest
from cohorts import STUDY, as_files, as_sqlite, built, by_pandas, hospital, one_file, write_toml
from simulated import cli

import wardround
from wardround.client.settings import SiteSettings
from wardround.common.errors import InputError

NUMBER, DATE = {"type": "number"}, {"type": "date"}
OUTCOME = {"name": "y", "type": "binary"}


def small(variables, sources=None, **cohort):
    return {
        "id": "id",
        "variables": variables,
        "sources": sources or {},
        "cohort": cohort,
        "outcome": OUTCOME,
    }


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("form", ["one file", "tables", "sqlite"])
def test_the_cohort_is_that_of_pandas(tmp_path, form, seed):
    tables = hospital(150, seed)
    source = {"tables": as_files, "sqlite": as_sqlite}.get(form, lambda *each: one_file(*each[2:]))
    found = built(source(tmp_path, "north", *tables))
    expected, counts = by_pandas(*tables)
    expected["stage"] = expected.stage.map({"I": 0, "II": 1, "III": 2})
    np.testing.assert_array_equal(
        found.values.drop(columns="age").round(9), expected.drop(columns="age").round(9)
    )
    np.testing.assert_allclose(found.values.age, expected.age, atol=0.006)
    assert [each[:2] for each in found.cohort.exclusions] == counts


@pytest.mark.parametrize("how", ["first", "last", "min", "max", "mean", "first_row", "last_row"])
def test_takes_are_those_of_pandas(how):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": rng.integers(60, size=300), "x": rng.normal(size=300), "t": rng.integers(4, size=300)}
    )
    frame = frame.assign(y=1, x=frame.x.mask(rng.random(300) < 0.4), t=frame.t.mask(rng.random(300) < 0.4))
    found = built(frame, small({"x": NUMBER | {"take": how}}, {"t": NUMBER}, one_row=True, time="t"))
    groups = frame.sort_values("t", kind="stable").groupby("id").x
    expected = getattr(groups, how.removesuffix("_row"))(skipna=not how.endswith("_row"))
    np.testing.assert_allclose(found.values.x, expected[frame.id.unique()])


def test_a_formula_reads_the_patients_values_unless_it_has_a_take():
    frame = pd.DataFrame({"id": 1, "a": [2, 8, 6], "b": [None, 4, 1], "y": 1})
    variables = {
        "top": NUMBER | {"formula": "a", "take": "max"},
        "of_firsts": NUMBER | {"formula": "a / b"},
        "by_row": NUMBER | {"formula": "a / b", "take": "max"},
        "mixed": NUMBER | {"formula": "top - a", "take": "mean"},
    }
    found = built(frame, small(variables, {"a": NUMBER, "b": NUMBER}, one_row=True))
    assert found.values.iloc[0, :4].tolist() == [8, 0.5, 6, pytest.approx(8 / 3)]


def test_formulas_see_harmonized_values_and_results_keep_to_their_range():
    frame = pd.DataFrame({"id": range(4), "Weight (lb)": 220.462, "height": [2, 0, 1, None], "y": 1})
    bmi = NUMBER | {"formula": "weight / height ** 2", "range": [10, 80]}
    found = built(frame, small({"bmi": bmi}, {"weight": NUMBER | {"unit": "kg"}, "height": NUMBER}))
    np.testing.assert_allclose(found.values.bmi, [25, np.nan, np.nan, np.nan], rtol=1e-5)
    assert (found.columns["bmi"].impossible, found.columns["bmi"].missing) == (2, 1)


def test_without_one_row_rules_judge_rows_and_count_patients():
    frame = pd.DataFrame({"id": [1, 1, 2, 2, 3, 4], "x": [1, 5, 1, None, None, 7], "y": 1})
    found = built(frame, small({"x": NUMBER}, include=["x > 2", "x < 6"]))
    assert found.values.x.tolist() == [5]
    assert found.cohort.exclusions == [(2, 1, 1), (1, 0, 0)]


@pytest.mark.parametrize(
    ("change", "settings", "says"),
    [
        (lambda f: f.drop(columns="born"), {}, "no column `born`, which the rule `age >= 18` needs"),
        (lambda f: f.drop(columns="status"), {}, "no column `status`, which the outcome `died` needs"),
        (lambda f: f.drop(columns="measured"), {}, "does not say when each value of"),
        (lambda f: f.assign(born="long ago"), {}, "most values are not dates"),
        (
            lambda f: f,
            {"columns": {"born": {"source": ""}}},
            "without `born`, which the site's TOML withholds",
        ),
    ],
)
def test_a_site_that_cannot_build_the_cohort_says_why(change, settings, says):
    with pytest.raises(InputError, match=says):
        built(change(one_file(*hospital(30, 1))), settings=SiteSettings(**settings))


def test_a_formula_reaches_neither_a_withheld_column_nor_the_id():
    frame = pd.DataFrame({"patient_id": range(100, 130), "hiv": 1, "x": 2, "y": 1})
    content = small(
        {"x": NUMBER, "z": NUMBER | {"formula": "s + 1"}}, {"s": NUMBER | {"aliases": ["hiv"]}}
    ) | {"id": None}
    assert built(frame, content).values.z.eq(2).all()
    assert built(frame, content, SiteSettings(columns={"hiv": {"source": ""}})).values.z.isna().all()
    content["sources"]["s"]["aliases"] = ["patient_id"]
    assert built(frame, content, SiteSettings(id="patient_id")).values.z.isna().all()
    with pytest.raises(InputError, match="seems to identify the patient"):
        built(frame, content)


def test_one_row_needs_to_know_the_patient():
    frame, content = pd.DataFrame({"x": [1, 2], "y": 1}), small({"x": NUMBER}, one_row=True) | {"id": None}
    with pytest.raises(InputError, match='write id = ""'):
        built(frame, content)
    assert len(built(frame, content, SiteSettings(id="")).values) == 2


def test_redcaps_events_give_an_outcome_by_formula():
    events = ["baseline", "follow_up"] * 3
    frame = pd.DataFrame(
        {"record_id": [1, 1, 2, 2, 3, 3], "redcap_event_name": events, "x": [4, 5, 6, 7, 8, 9]}
    )
    frame = frame.assign(start=["2020-01-01", ""] * 3, death=["", "2020-01-20", "", "", "", "2020-09-20"])
    content = small({"x": NUMBER}, {"start": DATE, "death": DATE}) | {"id": None}
    content["outcome"] = OUTCOME | {"formula": "known(death) and days(start, death) <= 30"}
    assert built(frame, content).values.to_numpy().tolist() == [[4, 1], [6, 0], [8, 0]]


@pytest.fixture(scope="module")
def hospitals():
    return {f"s{seed}": hospital(250, seed) for seed in (1, 2, 3)}


@pytest.fixture(scope="module")
def result(hospitals, tmp_path_factory):
    files = {name: one_file(*tables) for name, tables in hospitals.items()}
    return wardround.run(STUDY | {"validation": {}}, files, tmp_path_factory.mktemp("run") / "run")


def test_one_file_several_tables_and_a_database_give_one_model(hospitals, result, tmp_path):
    as_files(tmp_path, "s1", *hospitals["s1"])
    as_sqlite(tmp_path, "s2", *hospitals["s2"])
    as_sqlite(tmp_path / "s3", "site", *hospitals["s3"])
    assert wardround.run(STUDY | {"validation": {}}, tmp_path).model.to_json() == result.model.to_json()


def test_the_results_have_the_flow_and_the_derived_values(hospitals, result):
    cohorts, counts = zip(*(by_pandas(*tables) for tables in hospitals.values()), strict=True)
    pooled, flow = pd.concat(cohorts), result.results["flow"]
    assert flow["analysed"]["patients"] == len(pooled) and abs(flow["assessed"]["count"] - 750) <= 5
    assert [each["rule"] for each in flow["criteria"]] == STUDY["cohort"]["include"]
    found = [[each["excluded"], each["unknown"]] for each in flow["criteria"]]
    np.testing.assert_allclose(found, np.sum(counts, axis=0), atol=4)
    assert result.results["variables"][1]["mean"] == pytest.approx(pooled.bmi.mean(), rel=1e-7)
    page = (result.folder / "report.html").read_text()
    assert (
        "Excluded by rule 2" in page
        and f"≈{found[0][0]} patients" in page
        and "age is the years from born" in page
    )


def test_predict_takes_raw_columns_and_excludes_nobody(hospitals, result, tmp_path):
    patients, labs = hospitals["s1"]
    scores = wardround.predict(result.folder, one_file(patients, labs).drop(columns="status"))
    assert scores.patient.tolist() == patients.patient.tolist() and scores.prediction.notna().all()
    expected = by_pandas(patients, labs)[0].assign(stage=lambda t: t.stage.map({"I": 0, "II": 1, "III": 2}))
    direct = result.model.predictor.predict(expected.to_numpy(float)[:, :-1])[:, 0]
    assert (
        np.mean(scores.set_index("patient").prediction[expected.index] == direct) > 0.98
    )  # Ages differ by hours.
    joined = wardround.predict(result.folder, as_files(tmp_path, "s1", patients, labs))
    assert joined.prediction.tolist() == scores.prediction.tolist()
    with pytest.raises(InputError, match="no column `height`"):
        wardround.predict(result.folder, one_file(patients, labs).drop(columns="height"))
    assert json.loads(result.model.to_json())["format"] == 2


def test_a_column_that_is_already_derived_is_used_and_said_so(hospitals, result):
    table = one_file(*hospitals["s1"])
    ready = table.assign(bmi=table.weight / (table.height / 100) ** 2).drop(columns=["weight", "height"])
    scores = wardround.predict(result.model, ready)
    assert scores.equals(wardround.predict(result.model, table.assign(bmi=1)))
    assert any("not computed" in note for note in scores.attrs["notes"])


def test_check_shows_the_rules_and_the_derived_values(hospitals, tmp_path):
    patients, labs = hospitals["s1"]
    site = as_files(
        tmp_path, "s1", patients, labs.assign(result=labs.result.astype(object).mask(labs.index == 7, "oops"))
    )
    study = write_toml(tmp_path / "study.toml", STUDY)
    done = cli(
        "check", site, "--study", study, "--html", tmp_path / "page.html", "--cells", tmp_path / "cells.csv"
    )
    cohort, counts = by_pandas(patients, labs.drop(7))
    assert done.returncode == 0 and f"{len(cohort)} of 250 patients are in the cohort" in done.stdout
    assert "the highest value, from 0 to 24 hours after admitted" in (tmp_path / "page.html").read_text()
    assert pd.read_csv(tmp_path / "cells.csv").query("value == 'oops'").row.tolist() == [9]
    rules = wardround.check(site, study).cohort["rules"]
    assert [(rule["excluded"], rule["unknown"]) for rule in rules] == counts


def test_init_and_augment_read_several_tables(hospitals, tmp_path):
    site = as_files(tmp_path, "s1", *hospitals["s1"])
    draft = wardround.init(tmp_path, "status")
    assert (
        draft.cohort.one_row
        and draft.variables["stage"].ordered
        and draft.variables["lactate"].unit == "mmol/L"
    )
    assert len(built(site, draft).values) == 250
    virtual = wardround.augment(site, STUDY).table
    assert list(virtual) == ["patient", *STUDY["variables"], "died"] and virtual.age.min() > 17
    with pytest.raises(InputError, match="`split` divides only one"):
        wardround.split(site, sites=2)
