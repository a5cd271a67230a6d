"""Ids, row numbers, dates and bookkeeping stay out, and each reason given is true."""

import numpy as np
import pandas as pd
import pytest
from exports import patients

import wardround
from wardround.client.quality.patient_ids import patient_column
from wardround.client.reading import Entry, Table

FOUR_ROWS_EACH = np.repeat(np.random.default_rng(0).permutation(90_000)[:30] + 10_000, 4)


def found(frame, **labels):
    table = Table.from_frame(frame)
    table.describe({name: Entry(label) for name, label in labels.items()})
    return patient_column(table)


@pytest.mark.parametrize(
    "name", ["ptnum", "eid", "RID", "Pseudonym", "study_no", "USUBJID", "Pat.-Nr.", "id"]
)
def test_a_patient_id_under_any_usual_name_is_the_studys_id(name):
    draft = wardround.init(patients(**{name: FOUR_ROWS_EACH}), "died")
    assert (draft.id, list(draft.variables)) == (name, ["age"])


def test_ids_too_long_for_a_float_stay_apart(tmp_path):
    ids = [f"1234567890123456{row // 2:03}" for row in range(120)]
    patients(patient_id=ids, token=ids).to_csv(tmp_path / "a.csv", index=False)
    draft = wardround.init(tmp_path / "a.csv", "died")
    assert (draft.id, wardround.check(tmp_path / "a.csv").patients) == ("patient_id", 60)
    assert "identifier" in draft.left_out["token"]


@pytest.mark.parametrize(
    "name",
    ["hospid", "hospital_id", "pathologist_id", "record_type_id", "ward_no", "HOSPNUM", "study_id", "lipid"],
)
def test_a_hospital_or_a_doctor_is_no_patient(name):
    assert found(patients(240, **{name: np.arange(100, 106)})) is None
    assert found(patients(240, patid=np.arange(240), **{name: np.arange(100, 112)})) == "patid"


def test_a_label_overrules_a_vague_name():
    frame = patients(id=FOUR_ROWS_EACH, v1=FOUR_ROWS_EACH)
    assert found(frame, id="Hospital ID") is None
    assert found(frame, id="Hospital ID", v1="Patient number") == "v1"


@pytest.mark.parametrize("name", ["patient_id", "pid", "subject", "key"])
def test_two_patients_in_many_rows_are_found(name):
    frame = pd.DataFrame(
        {name: np.repeat([500, 501], 23), "age": np.repeat([65, 71], 23), "pulse": range(46)}
    )
    assert found(frame) == name


def test_an_unnamed_key_is_known_by_the_age_that_goes_with_it():
    frame = patients(zz=[f"A{key}" for key in FOUR_ROWS_EACH])
    assert found(frame) is None
    assert found(frame.assign(age=np.repeat(np.arange(30, 90, 2), 4))) == "zz"


def test_a_disease_is_no_id():
    assert found(patients(PID=[0, 0, 1]).drop(columns="age")) is None


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("doctor_id", [3, 4, 5], "an identifier"),
        ("Nr", np.arange(7, 1207, 10), "row number"),
        ("seen", 20240101 + np.arange(120) % 28, "a date"),
        ("d_admission", 43900 + np.arange(120) // 2, "a date"),
        (
            "month",
            [f"{month}-9{year}" for month in ("sty", "lut", "kwi", "maj", "cze", "lip") for year in "123"],
            "a date",
        ),
        ("redcap_data_access_group", ["a", "b"], "bookkeeping"),
        ("history_complete", [0, 2], "bookkeeping"),
        ("entered_by", ["ann", "bob"], "bookkeeping"),
        ("bp", [f"{100 + row}/{60 + row % 30}" for row in range(120)], "two numbers"),
    ],
)
def test_what_is_left_out_gets_its_true_reason(name, cells, reason):
    assert reason in wardround.init(patients(**{name: cells}), "died").left_out[name]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("ana_titre", ["1:20", "1:40", "1:80", "1:160"], "number"),
        ("weight", [f"{50 + row} kg" if row % 10 else f"{50 + row}" for row in range(60)], "number"),
        ("wait", pd.to_timedelta(np.arange(120) * 7, "h").astype(str), "number"),
        ("virus", ["HPV16", "HPV18", "HPV31"], "category"),
        ("admission_type_id", range(1, 9), "category"),
        ("treatment_complete", [0, 1], "binary"),
    ],
)
def test_useful_columns_stay(name, cells, kind):
    draft = wardround.init(patients(**{name: cells}), "died")
    assert (draft.variables[name].type, draft.notes) == (kind, [])
