import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wardround
from wardround import InputError, Study
from wardround.client.harmonize.harmonize import harmonize, harmonize_columns
from wardround.client.reading import Table, find_site_tables, read_table
from wardround.client.reading.units import conversion
from wardround.client.settings import SiteSettings
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import Variable

NAN = np.nan
SEX = {"type": "binary", "levels": ["female", "male"]}


def one(cells, variable, name="x", source=None, matching="exact", **own):
    table = Table.from_frame(pd.DataFrame({source or name: cells}), "site")
    result = harmonize_columns(
        table, Recipe({name: Variable(**variable)}, matching=matching), SiteSettings(columns={name: own})
    )
    return result.values[name].to_numpy(), result.columns[name]


def with_outcome(cells, id=None, **outcome):
    study = Study.load({"id": id, "outcome": {"name": "y"} | outcome, "variables": {"x": {"type": "number"}}})
    return harmonize(Table.from_frame(pd.DataFrame(cells), "site"), study, SiteSettings())


@pytest.mark.parametrize(
    ("cells", "variable", "values"),
    [
        (["B", "c ", None], {"type": "category", "levels": ["A", "B", "C"]}, [1, 2, NAN]),
        (["1.0", "02", "?"], {"type": "category", "levels": [1, 2]}, [0, 1, NAN]),
        (["None", "NA", "n/a"], {"type": "category", "levels": ["none", "NA"]}, [0, 1, NAN]),
        (["Aa", "aa", "AA"], {"type": "category", "levels": ["AA", "Aa", "aa"]}, [1, 2, 0]),
        (["Y", "no ", "TRUE", "0", "Ja", "1_yes", "None"], {"type": "binary"}, [1, 0, 1, 0, 1, 1, NAN]),
        (["+", "-"], {"type": "binary"}, [1, 0]),
        (["yes", "no"], {"type": "binary", "levels": [1, 0]}, [0, 1]),
        (["M", "f", "weiblich", "Male."], SEX, [1, 0, 0, 1]),
        (["1", "2"], SEX | {"level_aliases": {"male": [1], "female": [2]}}, [1, 0]),
        ([0, 200, "0.0"], {"type": "number", "missing": [0]}, [NAN, 200, NAN]),
    ],
)
def test_values_mean_the_same_at_every_site(cells, variable, values):
    result, record = one(cells, variable)
    assert_array_equal(result, values)
    assert (record.status, record.unreadable) == ("exact", 0)


@pytest.mark.parametrize(
    ("cells", "variable"),
    [
        ([1, 2] * 10, SEX),
        ([0, 1] * 10, SEX),
        (["M", "M", "H"] * 10, {"type": "binary", "levels": ["F", "M"]}),
        ([1, 1, 1, 2] * 10, {"type": "binary"}),
        (["F", "F", "M"] * 10, {"type": "binary"}),
        ([1, 2, 3, 4] * 10, {"type": "category", "levels": [0, 1, 2, 3]}),
        ([0, 1, 2, 3] * 10, {"type": "category", "levels": [1, 2, 3, 4]}),
        ([88, 97, 120, 15] * 10, {"type": "number", "range": [0.1, 20]}),
        (["low", "high", "3"] * 10, {"type": "number"}),
    ],
)
def test_a_column_whose_values_do_not_fit_is_not_used(cells, variable):
    values, record = one(cells, variable)
    assert record.status == "misfit"
    assert np.isnan(values).all()


def test_a_steward_says_what_bare_codes_mean():
    assert_array_equal(one([1, 2, 9], SEX, levels={"1": "male", "2": "female", "9": ""})[0], [1, 0, NAN])
    assert_array_equal(one([1, 2], {"type": "binary"}, levels={"1": "yes", "2": "no"})[0], [1, 0])
    assert one([1, 2], {"type": "binary"}, levels={"2": "yes"})[1].status == "misfit"  # 1 is still open.
    with pytest.raises(InputError, match="female, male"):
        one([1, 2], SEX, levels={"1": "mail"})


def test_bad_cells_are_missing_and_counted_and_their_text_stays_behind():
    values, record = one(
        [50, 60, 70, "see Dr Quill", 250, "1e999", ""], {"type": "number", "range": [0, 120]}
    )
    assert_array_equal(values, [50, 60, 70, NAN, NAN, NAN, NAN])
    assert (record.missing, record.unreadable, record.impossible) == (1, 1, 2)
    assert "Quill" not in repr(record)


@pytest.mark.parametrize(
    ("analyte", "have", "value", "want", "expected"),
    [
        ("creatinine", "µmol/L", 88.4, "mg/dL", 1.0),
        ("serum glucose", "mmol/l", 5.55, "mg/dl", 100),
        ("HDL cholesterol", "mg/dL", 38.67, "mmol/L", 1.0),
        ("HbA1c", "%", 6.5, "mmol/mol", 47.5),
        ("haemoglobin", "g/L", 135, "g/dL", 13.5),
        ("platelets", "G/L", 250, "K/uL", 250),
        ("wbc", "/µL", 4500, "x10^9/L", 4.5),
        ("temperature", "°F", 98.6, "°C", 37),
        ("calcium", "mEq/L", 5, "mmol/L", 2.5),
        ("blood urea nitrogen", "mg/dL", 28, "mmol/L", 10),
    ],
)
def test_units_convert_as_laboratory_tables_say(analyte, have, value, want, expected):
    values, record = one([value], {"type": "number", "unit": want}, analyte, f"{analyte} ({have})")
    assert_allclose(values, [expected], rtol=2e-3)
    assert record.status == "exact"
    back = conversion(want, have, analyte)
    assert values[0] * back.factor + back.offset == pytest.approx(value)


def test_an_unknown_conversion_is_never_guessed():
    variable = {"type": "number", "unit": "mg/dL"}
    assert conversion("mmol/L", "mg/dL", "albumin-corrected calcium") is None
    assert one([5], variable, "marker", "marker (mmol/L)")[1].status == "misfit"
    with pytest.raises(InputError, match="factor"):
        one([5], variable, unit="mmol/L")
    assert one([5], variable, unit="mmol/L", factor=3)[0] == [15]


def test_only_exact_names_aliases_and_confirmed_matches_apply_unasked():
    number, cells = {"type": "number", "description": "Systolic blood pressure"}, list(range(100, 140))
    assert one(cells, number, "systolic_bp", "Systolic BP")[1].status == "exact"
    assert one(cells, number | {"aliases": ["rr_sys"]}, "sbp", "RR_SYS")[1].status == "alias"
    _, record = one(cells, number, "sbp", "systolic_blood_pressure")
    assert (record.status, record.suggestion) == ("absent", "systolic_blood_pressure")
    assert one(cells, number, "sbp", "systolic_blood_pressure", "flexible")[1].status in (
        "stringent",
        "flexible",
    )
    assert one(cells, number, "sbp", "diastolic_blood_pressure", "flexible")[1].status == "absent"


def test_a_site_overrules_the_study():
    table = Table.from_frame(pd.DataFrame({"age": [1], "years": [2], "hiv": [1], "bmi": [3]}), "site")
    own = {"age": {"source": "years"}, "hiv": {"source": ""}, "bmi": {"rejected": ["bmi"]}}
    columns = {name: Variable(type="number") for name in own}
    result = harmonize_columns(table, Recipe(columns, matching="flexible"), SiteSettings(columns=own))
    assert_array_equal(result.values, [[2, NAN, NAN]])


def test_a_withheld_column_cannot_be_reached_under_another_name():
    table = Table.from_frame(pd.DataFrame({"hiv": [1]}), "site")
    columns = {"other": Variable(type="number", aliases=["hiv"]), "HIV": Variable(type="number")}
    result = harmonize_columns(
        table, Recipe(columns, matching="flexible"), SiteSettings(columns={"hiv": {"source": ""}})
    )
    assert result.values.isna().all(axis=None)


@pytest.mark.parametrize(
    ("cells", "outcome", "values"),
    [
        ([0, 3, "?", "lost"], {"positive": [1, 2, 3]}, [0, 1, NAN, NAN]),
        ([0, 0], {"positive": [1]}, [0, 0]),
        (["No", "Yes"], {"positive": [1]}, [0, 1]),
        (["Dead", "home", "ward"], {"positive": ["dead"]}, [1, 0, 0]),
        ([1, 2, 3], {"positive": [3], "negative": [1]}, [0, NAN, 1]),
    ],
)
def test_binary_outcomes(cells, outcome, values):
    assert_array_equal(with_outcome({"y": cells}, type="binary", **outcome).values["y"], values)


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ([1] * 50 + [2] * 3, {}),
        (["no"] * 50 + ["died"] * 3, {}),
        ([0] * 30 + [1] * 10 + [2, 3, 4] * 3, {}),
        (["alive", "dead"], {"positive": [1]}),
        (["Alive", "Expired"], {"positive": ["dead"]}),
        ([1] * 50 + [2] * 3, {"positive": [1], "negative": [0]}),
    ],
)
def test_an_outcome_in_another_coding_stops_the_site(cells, outcome):
    with pytest.raises(InputError, match="outcome column `y` cannot be understood"):
        with_outcome({"y": cells}, type="binary", **outcome)


def test_the_outcome_and_the_id_must_be_there():
    with pytest.raises(InputError, match="no outcome column `y`"):
        with_outcome({"x": [1]}, type="binary")
    with pytest.raises(InputError, match="no id column `mrn`"):
        with_outcome({"y": [1]}, id="mrn", type="binary")


def test_a_patient_has_one_key_in_every_spelling():
    def keys(ids):
        return with_outcome({"y": 1, "id": ids}, id="id", type="binary").patients

    assert keys([7])[0] == keys([7.0, NAN])[0] == keys(["007", "x"])[0] == keys([" 7"])[0]
    assert keys(["ab-1"])[0] == keys(["AB-1", 3])[0]
    assert len(set(keys(["", None, "NA", "NA", "12345678901234567", "12345678901234568"]))) == 6


def test_harmonizing_imports_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("y,age,other\n1,50,2\n")
    script = f"""
import sys, wardround
report = wardround.check({str(tmp_path / "a.csv")!r}, dict(outcome=dict(name="y", type="binary"),
    variables=dict(age=dict(type="number"))))
assert not {{"sklearn", "scipy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_nhanes_cycles_harmonize_across_their_renames(data, tmp_path):
    first, *later = find_site_tables(data / "nhanes").values()
    study = wardround.init(first, "LBXGH")
    medians = {"LBDHDL": (45, 56), "LBDHDLSI": (1.1, 1.5), "LBDSCR": (0.7, 1), "LBDSAPSI": (55, 85)}

    def take_the_first_offer(question):
        if question.split()[4].rstrip(":") not in medians:
            return ""
        return "y" if "The same?" in question else question.splitlines()[2].split()[0]

    for path in later:
        answers = tmp_path / f"{path.stem}.toml"
        wardround.check(path, study, settings=answers, confirm=take_the_first_offer)
        values = harmonize(read_table(path), study, SiteSettings.load(answers)).values
        for name, (low, high) in medians.items():
            assert low < values[name].median() < high, (path.stem, name)


@pytest.mark.parametrize(
    ("label", "confirmed", "status"),
    [
        ("Diastolic pressure", False, "misfit"),
        ("Diastolic pressure", True, "confirmed"),
        ("BP, systolic", False, "exact"),
    ],
)
def test_the_same_name_does_not_apply_against_its_label(tmp_path, label, confirmed, status):
    (tmp_path / "site.csv").write_text("bp,age\n80,50\n90,60\n")
    (tmp_path / "dictionary.csv").write_text(f'name,description\nbp,"{label}"\n')
    settings = SiteSettings(
        dictionary=tmp_path / "dictionary.csv", columns={"bp": {"source": "bp"}} if confirmed else {}
    )
    wanted = {"bp": Variable(type="number", description="Systolic pressure")}
    assert (
        harmonize_columns(read_table(tmp_path / "site.csv", settings), Recipe(wanted), settings)
        .columns["bp"]
        .status
        == status
    )


@pytest.mark.parametrize(("name", "cells"), [("x", ["F"] * 40 + ["M"]), ("sex", ["F"] * 40)])
def test_female_is_not_read_as_false(name, cells):
    assert one(cells, {"type": "binary", "levels": [0, 1]}, name)[1].status == "misfit"
    assert_array_equal(one(["F", "T"], {"type": "binary"}, name)[0], [0, 1])


def test_a_column_may_be_read_and_not_seen():
    read = {name: Variable(type="number", range=(0, 300)) for name in ("weight", "height", "age")}
    table = Table.from_frame(pd.DataFrame({"age": [50, 60], "height": [170, 1700], "weight": [70, 80]}))
    found = harmonize_columns(table, Recipe(read, seen=["age", "weight"]), SiteSettings())
    assert found.values.to_numpy().tolist() == [[50, 70], [60, 80]]
    assert found.columns["height"].impossible == 1
