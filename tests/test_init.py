import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround import InputError, Study


def hospital(seed, rows=120):
    rng = np.random.default_rng(seed)
    died = rng.integers(0, 2, rows)
    return pd.DataFrame(
        {
            "mrn": rng.permutation(rows) + 7000 * (seed + 1),
            "admitted": pd.date_range("2020-01-01", periods=rows).strftime("%d.%m.%Y"),
            "remark": [f"Seen by doctor {n}" for n in range(rows)],
            "hospital": f"H{seed}",
            "age": rng.integers(20, 90, rows) + 8 * died,
            "sex": rng.choice(["F", "M"], rows),
            "smoker": rng.choice(["yes", "no"], rows),
            "ward": rng.choice(["A", "B"], rows),
            "days_to_death": np.where(died, rng.integers(1, 30, rows), np.nan),
            "died": died,
        }
    )


def test_what_is_left_out_is_said_and_the_file_is_the_study(tmp_path):
    draft = wardround.init([hospital(0), hospital(1)], "died", tmp_path / "study.toml")
    assert list(draft.variables) == ["age", "sex", "smoker", "ward"]
    assert set(draft.left_out) == {"mrn", "admitted", "remark", "hospital", "days_to_death"}
    assert all(name in draft.text for name in draft.left_out)
    assert Study.load(tmp_path / "study.toml").digest == draft.digest
    assert not any(variable.range for variable in draft.variables.values())
    with pytest.raises(InputError, match="already exists"):
        wardround.init(hospital(0), "died", tmp_path / "study.toml")


def test_columns_and_levels_are_united_across_tables():
    other = hospital(1).rename(columns=str.upper).assign(crp=np.linspace(1, 9, 120))
    other = other.replace(
        {"SEX": {"F": "female", "M": "male"}, "SMOKER": {"yes": 1, "no": 0}, "WARD": {"A": "C"}}
    )
    variables = wardround.init({"a": hospital(0), "b": other}, "died").variables
    assert list(variables) == ["age", "sex", "smoker", "ward", "crp"]
    assert variables["ward"].levels == ["A", "B", "C"]
    assert (variables["sex"].type, variables["smoker"].type, variables["smoker"].levels) == (
        "binary",
        "binary",
        [],
    )


def test_bare_codes_at_one_site_are_not_mixed_with_another_sites_words():
    draft = wardround.init([hospital(0), hospital(1).replace({"sex": {"F": 1, "M": 2}})], "died")
    assert draft.variables["sex"].levels == ["F", "M"]
    assert any(note.startswith("sex: It counts as missing in table 2") for note in draft.notes)


def test_nothing_of_one_patient_reaches_the_draft():
    frame = hospital(0).astype({"age": object})
    frame.loc[:7, ["mrn", "ward"]] = [7001, "Zanzibar"]  # Eight rows, but one patient.
    frame.loc[9, ["age", "smoker"]] = [99999, "Quill"]
    frame.loc[10, "age"] = "ask Xavier"
    draft = wardround.init(frame, "died")
    assert draft.id == "mrn"
    assert {"age", "smoker", "ward"} <= set(draft.variables)
    assert not [word for word in ("Zanzibar", "99999", "Quill", "Xavier", "doctor") if word in draft.text]


def test_any_name_or_level_survives_the_file():
    names = ['a "b"', "x.y", "#ü\\", "[model]", "\x1b[31m\x7f"]
    frame = pd.DataFrame(dict.fromkeys(names, names * 10)).assign(y=[0, 1] * 25)
    draft = wardround.init(frame, "y")
    assert list(draft.variables) == names
    assert set(draft.variables["x.y"].levels) == set(names)


@pytest.mark.parametrize(
    ("cells", "positive", "expected"),
    [
        (["Y", "N"], [], {"type": "binary", "positive": []}),
        (["Dead", "Dead", "Alive"], [], {"positive": ["Dead"], "negative": ["Alive"]}),
        ([1, 1, 2], [], {"positive": ["2"], "negative": ["1"]}),
        ([0, 1, 2], [], {"type": "multiclass", "levels": ["0", "1", "2"]}),
        ([0, 1, 2], [1, 2.0], {"positive": ["1", "2"], "negative": ["0"]}),
        ([0, 1, 2], "1,2", {"positive": ["1", "2"]}),
        (np.linspace(0, 9, 40), [], {"type": "regression"}),
        (range(120), [], {"type": "regression"}),
    ],
)
def test_outcomes(cells, positive, expected):
    frame = hospital(0).assign(y=np.resize(list(cells), 120))
    outcome = wardround.init(frame, "y", positive=positive).outcome
    assert outcome.model_dump(include=set(expected)) == expected


def test_a_strong_but_fair_input_stays():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.4, 1000)})
    assert list(wardround.init(frame.assign(copy=frame["y"] * 2.2), "y").variables) == ["x"]
    assert list(wardround.init(frame.assign(y=frame["y"] > 0, score=frame["y"]), "y").variables) == ["x"]


def test_options(tmp_path):
    hospital(0).to_csv(tmp_path / "a.csv", index=False)
    options = (
        "--outcome DIED --id mrn --include days_to_death --exclude ward --auxiliary smoker --missing age=-1"
    )
    command = [sys.executable, "-m", "wardround", "init", "a.csv", *options.split()]
    subprocess.run(command, check=True, cwd=tmp_path, capture_output=True)
    study = Study.load(tmp_path / "study.toml")
    assert (study.id, list(study.auxiliary), study.variables["age"].missing) == ("mrn", ["smoker"], ["-1"])
    assert list(study.variables) == ["age", "sex", "days_to_death"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "dead"}, "no such column.*died"),
        ({"outcome": "died", "positive": "7"}, "no such value"),
        ({"outcome": "died", "positive": [0, 1]}, "every value"),
        ({"outcome": "died", "exclude": "died"}, "one role"),
        ({"outcome": "remark"}, "--positive"),
        ({"outcome": "died", "include": "remark"}, "cannot be an input"),
    ],
)
def test_wrong_options_name_the_cure(options, message):
    with pytest.raises(InputError, match=message):
        wardround.init(hospital(0), **options)


def test_a_dictionary_alone_is_enough(tmp_path):
    (tmp_path / "plan.csv").write_text(
        "name,description,type,unit,values,min,max\nage,Age,number,years,,18,110\n"
        "stage,Stage,category,,1=early|2=late|9=unknown,,\nseen,Visit,date,,,,\ndied,Death,binary,,,,\n"
    )
    draft = wardround.init(tmp_path / "plan.csv", "died")
    assert (draft.variables["age"].range, draft.variables["stage"].levels) == ((18, 110), ["early", "late"])
    assert (draft.outcome.type, list(draft.left_out)) == ("binary", ["seen"])


def test_public_tables(data):
    heart = wardround.init(data / "heart", "num", positive=[1, 2, 3, 4], missing={"chol": 0})
    assert (len(heart.variables), heart.variables["thal"].levels) == (13, ["3", "6", "7"])
    eicu = wardround.init(data / "eicu" / "eicu_demo.csv", "hospital_death")
    assert (eicu.id, eicu.variables["age"].type) == ("uniquepid", "number")
    assert {"hospitaldischargestatus", "unitdischargestatus", "hospitalid"} <= set(eicu.left_out)
    stroke = wardround.init(data / "ist" / "ist.csv", "ID14")
    assert {"DDEAD", "DIED", "TD", "RDATE", "HOSPNUM"} <= set(stroke.left_out)
    assert {"AGE", "RCONSC", "RSBP", "STYPE"} <= set(stroke.variables)
