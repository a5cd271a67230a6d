import numpy as np
import pandas as pd
import pytest
from cohorts import STUDY, as_files, built, hospital, write_toml

from wardround.client.answering.prepared import Prepared
from wardround.client.reading import find_site_tables, open_table
from wardround.common.errors import InputError
from wardround.common.study.study import Study

NUMBER = {"type": "number"}
PATIENTS, LABS = hospital(40, 1)
FLAT = {"variables": {"weight": NUMBER, "lactate": NUMBER}, "outcome": {"name": "y", "type": "binary"}}


@pytest.mark.parametrize(
    ("patients", "labs", "says"),
    [
        (pd.concat([PATIENTS, PATIENTS[:3]]), LABS, "43 rows for 40 patients, so a join would multiply them"),
        (
            PATIENTS[2:],
            LABS,
            rf"2 of its \d+ patients, with {LABS.patient.lt(10_002).sum()} rows, are not among the 38",
        ),
        (PATIENTS, LABS.assign(patient=LABS.patient.mask(LABS.index < 2)), "2 of 200 rows have no `patient`"),
        (PATIENTS, LABS.rename(columns={"result": "results"}), "Did you mean `results`"),
        (PATIENTS.assign(lactate=1), LABS, 'write, for example, source = "patients.lactate"'),
        (PATIENTS, LABS.assign(measured="03/04/2020"), r'dates = "mdy" under \[tables.labs\]'),
        (PATIENTS, LABS.assign(measured="noon"), "200 cells of `measured` cannot be read as a date"),
    ],
)
def test_a_bad_join_is_refused(tmp_path, patients, labs, says):
    with pytest.raises(InputError, match=says):
        built(as_files(tmp_path, "north", patients, labs))


def test_measurements_multiply_no_patient(tmp_path):
    lactates = LABS[LABS.test == "lactate"]
    says = f"{len(lactates)} rows of `lactate` for {lactates.patient.nunique()} patients"
    with pytest.raises(InputError, match=says):
        built(as_files(tmp_path, "north", PATIENTS.assign(y=1), LABS), FLAT)
    found = built(
        as_files(tmp_path, "south", PATIENTS.assign(y=1), lactates.drop_duplicates("patient")), FLAT
    )
    assert len(found.values) == 40 and found.values.lactate.count() == lactates.patient.nunique()


def test_visits_with_the_outcome_stay_rows(tmp_path):
    pd.DataFrame({"id": ["a", "b", "c"], "weight": [1, 2, 3]}).to_excel(tmp_path / "people.xlsx", index=False)
    (tmp_path / "visits.csv").write_text("Export\n\nPID;lactate;y\nB;1,5;no\nA;2,5;yes\n\nb;3,5;yes\n")
    tables = {"visits": {"data": "visits.csv", "id": "pid"}}
    site = write_toml(tmp_path / "north.toml", {"id": "id", "data": "people.xlsx", "tables": tables})
    found = built(site, FLAT)
    np.testing.assert_array_equal(found.values, [[2, 1.5, 0], [1, 2.5, 1], [2, 3.5, 1], [3, np.nan, np.nan]])
    assert len(set(found.patients)) == 3 and find_site_tables(tmp_path) == {"north": site}


def test_names_and_units_may_vary_by_row(tmp_path):
    labs = pd.DataFrame({"patient": 10_000 + np.arange(5), "measured": "2020-01-31"})
    labs["test"] = ["Glucose", "GLUCOSE ", "2345-7", "glucose", "glucose"]
    labs = labs.assign(
        result=["90", "5", "<180", "7", ""], unit=["mg/dL", "mmol/L", "mg/dl", "parrots", "g/L"]
    )
    site = as_files(tmp_path, "north", PATIENTS.assign(y=1), labs, names={"glucose": ["2345-7"]})
    found = built(site, FLAT | {"variables": {"glucose": NUMBER | {"unit": "mmol/L"}}})
    np.testing.assert_allclose(found.values.glucose[:5], [5, 5, 10, np.nan, np.nan], rtol=0.002)
    assert found.columns["glucose"].unreadable == 1


def test_a_formula_pairs_measurements_of_one_time(tmp_path):
    rows = [("2020-01-13", "lactate", 2), ("2020-01-14", "lactate", 9), ("2020-01-15", "lactate", 6)]
    rows += [("2020-01-15", "sodium", 2), ("2020-01-13", "sodium", 1)]
    labs = pd.DataFrame(rows, columns=["measured", "test", "result"]).assign(patient=10_000, unit="")
    content = FLAT | {
        "sources": {"lactate": NUMBER, "sodium": NUMBER, "weight": NUMBER},
        "cohort": {"one_row": True},
    }
    content["variables"] = {"ratio": NUMBER | {"formula": "weight * lactate / sodium", "take": "max"}}
    assert (
        built(as_files(tmp_path, "north", PATIENTS.assign(y=1, weight=10), labs), content).values.ratio[0]
        == 30
    )


def test_a_greeting_does_not_name_a_measurement_that_few_patients_have(tmp_path):
    def prepared(name, patients):
        labs = LABS[
            (LABS.test == "lactate")
            | LABS.patient.isin(LABS[LABS.test == "sodium"].patient.unique()[:patients])
        ]
        table, settings = open_table(as_files(tmp_path, name, PATIENTS, labs))
        return Prepared.of(
            name, table, Study.load(STUDY | {"cohort": STUDY["cohort"] | {"include": []}}), settings
        )

    none, few, enough = prepared("a", 0), prepared("b", 4), prepared("c", 5)
    assert none.facts.columns == few.facts.columns != enough.facts.columns
    assert np.isfinite(few.values[:, 3]).sum() == 4
