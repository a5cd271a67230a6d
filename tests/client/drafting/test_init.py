import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround import InputError, Study
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import Table, read_table
from wardround.client.settings import SiteSettings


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
        ([1, 1, 2], [2], {"positive": ["2"], "negative": ["1"]}),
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
        ({"outcome": "dead"}, "no such column.*Did you mean `died`"),
        ({"outcome": "xyz"}, "Choose one of mrn, admitted"),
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


def test_the_coding_of_most_patients_is_drafted_with_its_cure():
    coded = [hospital(seed).replace({"sex": {"F": 0, "M": 1}}) for seed in (1, 2)]
    draft = wardround.init({"words": hospital(0), "b": coded[0], "c": coded[1]}, "died")
    assert draft.variables["sex"].levels == ["0", "1"]
    for cure in ('level_aliases = { 0 = ["?"], 1 = ["?"] }', 'levels = { F = "?", M = "?" }'):
        assert cure in draft.text and cure in " ".join(draft.notes)
    assert [note for note in draft.notes if "counts as missing in words" in note]
    cured = draft.changed({"variables.sex.level_aliases": {"0": ["F"], "1": ["M"]}})
    values = harmonize(Table.from_frame(hospital(0)), cured, SiteSettings()).values
    assert values["sex"].tolist() == (hospital(0)["sex"] == "M").tolist()


def test_one_two_outvotes_zero_one_and_only_the_site_can_cure_it():
    tables = [hospital(n).replace({"sex": {"F": low, "M": low + 1}}) for n, low in enumerate([0, 1, 1])]
    draft = wardround.init(tables, "died")
    assert draft.variables["sex"].levels == ["1", "2"]
    assert 'levels = { 0 = "?", 1 = "?" }' in draft.text and "level_aliases" not in draft.text


def test_a_sites_levels_count_when_drafting_again(tmp_path):
    hospital(0).to_csv(tmp_path / "a.csv", index=False)
    hospital(1, 300).replace({"sex": {"F": 0, "M": 1}}).to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "b.toml").write_text('[columns.sex]\nlevels = { 0 = "F", 1 = "M" }')
    draft = wardround.init(tmp_path, "died")
    assert draft.variables["sex"].levels == ["F", "M"]
    assert [note.partition(":")[0] for note in draft.notes] == ["died"]  # Only that it has a follow-up time.


def test_positive_chooses_the_outcomes_coding():
    words = hospital(0).replace({"died": {0: "alive", 1: "dead"}})
    assert wardround.init([words, hospital(1, 300)], "died", positive="dead").outcome.negative == ["alive"]


@pytest.mark.parametrize(
    ("name", "counts", "kind", "levels"),
    [
        ("Q1", {1: 100, 2: 197, 7: 1, 9: 2}, "binary", "12"),
        ("Q2", {1: 40, 2: 50, 3: 90, 4: 60, 5: 57, 7: 1, 9: 2}, "category", "12345"),
        ("Arrival mode", {1: 40, 2: 50, 3: 90, 4: 60, 5: 2, 6: 30, 7: 28}, "category", "123467"),
        ("vessels", {0: 180, 1: 70, 2: 30, 3: 19, 9: 1}, "number", ""),
        ("visit", {1: 200, 2: 70, 3: 20, 4: 8, 5: 2}, "number", ""),
        ("motor", {1: 30, 2: 2, 3: 8, 4: 20, 5: 40, 6: 200}, "number", ""),
        ("days on ward", dict.fromkeys(range(1, 11), 30), "number", ""),
    ],
)
def test_codes_become_levels_and_counts_stay_numbers(name, counts, kind, levels):
    cells = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    frame = hospital(0, 300).assign(**{name: cells})
    for tables in (frame, [frame[:150], frame[150:]]):
        draft = wardround.init(tables, "died")
        assert (draft.variables[name].type, draft.variables[name].levels) == (kind, list(levels))
        assert counts.get(9, 5) >= 5 or f"# {name}: " in draft.text


def test_a_stray_table_shapes_nothing_and_is_to_be_moved_out():
    stray = pd.DataFrame({"mrn": range(40), "risk": np.linspace(0, 1, 40)})
    draft = wardround.init({"a": hospital(0), "scores": stray}, "died")
    assert draft.text == wardround.init(hospital(0), "died").text
    assert "move it out" in draft.notes[-1]
    with pytest.raises(InputError, match=r"none of the study's columns.*move it out"):
        harmonize(Table.from_frame(stray), draft, SiteSettings())


def test_nhanes_renames_are_suggested_and_no_label_is_rejected(data):
    cycles = sorted((data / "nhanes").glob("*.csv"))
    first, united = wardround.init(cycles[0], "LBXGH"), wardround.init(cycles, "LBXGH")
    for table in map(read_table, cycles[1:]):
        for study in (united, first):
            records = harmonize(table, study, SiteSettings()).columns
            assert "misfit" not in {record.status for record in records.values()}
        assert (records["LBDSAPSI"].suggestion, records["LBDSCR"].suggestion) == ("LBXSAPSI", "LBXSCR")
