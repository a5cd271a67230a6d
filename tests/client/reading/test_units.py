"""A stated unit is converted or refused, and an unstated one is named."""

import tomllib

import numpy as np
import pandas as pd
import pint
import pytest
from exports import number, patients
from numpy.testing import assert_allclose

import wardround
from wardround.client.reading.units import conversion, converting, is_unit, split_unit


@pytest.mark.parametrize(
    ("have", "want", "analyte", "factor"),
    [
        *((unit, "mg/L", "crp", 10) for unit in ("mg/100mL", "mg%", "mg per dl", "mg.dL-1", "mg dl⁻¹")),
        *((unit, "mg/dL", "creatinine", 1 / 88.4) for unit in ("micromol/L", "µM", "uM", "umol/l")),
        *((unit, "10^9/L", "wbc", 0.001) for unit in ("/cumm", "cells/mm³", "{cells}/uL", "10*6/L")),
        *((unit, "10*9/L", "wbc", 1) for unit in ("10*3/uL", "x10³/µL", "thou/uL", "10E9/L", "G/L")),
        ("gm/dL", "g/L", "", 10),
        ("mM", "mmol/L", "glucose", 1),
        ("mm", "cm", "", 0.1),
        ("10^6/µL", "T/L", "", 1),
        ("[lb_av]", "kg", "", 0.4536),
        ("[in_i]", "cm", "", 2.54),
        ("mm[Hg]", "kPa", "", 0.1333),
        ("m[IU]/L", "uIU/mL", "", 1),
        ("a", "mo", "", 12),
        ("kg/m**2", "kg.m-2", "", 1),
        ("mL/min/{1.73_m2}", "ml/min/1.73 m²", "", 1),
        ("points", "score", "", 1),
    ],
)
def test_a_stated_unit_is_converted_however_it_is_spelled(have, want, analyte, factor):
    assert conversion(have, want, analyte) == pytest.approx((factor, 0), rel=1e-3)


def test_our_definitions_agree_with_pints_own():
    ours, theirs = converting._registry(), pint.UnitRegistry()
    pairs = "pound:gram ounce:gram stone:gram foot:meter femtoliter:meter**3 month:second week:hour"
    pairs += " millimeter_Hg:pascal centimeter_H2O:pascal degree_Fahrenheit:degree_Celsius katal:enzyme_unit"
    for source, target in (pair.split(":") for pair in f"{pairs} permille:percent".split()):
        assert ours.convert(7.0, source, target) == pytest.approx(theirs.convert(7.0, source, target))


@pytest.mark.parametrize(
    ("have", "want"), [("mg/g", "umol/mmol"), ("mmol/mol", "%"), ("ml/min", "ml/min/1.73m2")]
)
def test_units_that_only_look_alike_are_not_converted(have, want):
    assert conversion(have, want, "marker") is None


@pytest.mark.parametrize("text", ["F", "pm", "m/d/y", "n/a", "10 mg/dL", "y/n", "foot"])
def test_what_is_no_unit(text):
    assert not is_unit(text)
    assert split_unit(f"Side ({text})")[1] == ""


@pytest.mark.parametrize(
    ("source", "unit", "value"),
    [
        ("Glucose (mM)", "mmol/L", 100),
        ("Weight, lb", "kg", 45.36),
        ("Weight in lbs", "kg", 45.36),
        ("weight_lb", "kg", 45.36),
        ("creatinine_umol_l", "mg/dL", 1.131),
        ("Temp (F)", "Cel", 37.78),
        ("Temp [[degF]]", "°C", 37.78),
        ("age_6_months", "years", 100),
    ],
)
def test_a_unit_in_the_header_counts(source, unit, value):
    assert number([100], source=source, unit=unit)[0] == pytest.approx([value], rel=1e-3)


def test_an_unknown_unit_is_refused_and_never_passed_over(tmp_path):
    assert number([5], source="dimer (ng FEU/mL)", unit="mg/L")[1].status == "misfit"
    patients(crp=[1.5, 2]).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a_dictionary.csv").write_text("name,unit\ncrp,grains a pint\n")
    study = wardround.init(patients(crp=[1.5, 2]), "died").changed({"variables.crp": {"unit": "mg/L"}})
    [finding] = [
        found for found in wardround.check(tmp_path / "a.csv", study).problems if found.column == "crp"
    ]
    assert "cannot be converted to mg/L" in finding.wrong
    assert "factor" in finding.toml


def test_a_stated_unit_reaches_the_results_where_the_study_has_none():
    assert number([5], source="crp (mg/dL)")[1].conversion.startswith("left in mg/dL")


@pytest.mark.parametrize(
    ("cells", "unit", "values"),
    [
        (["70 kg", "80 kg", "90 kg", "75"], "", [70, 80, 90, 75]),
        (["70 kg", "80 kg", "154 lb"], "", [70, 80, 69.85]),
        (["70", "80", "90", "120 lb"], "kg", [70, 80, 90, 54.43]),
        (["70", "80", "90", "120 lb"], "", [70, 80, 90, np.nan]),
        (["45%", "55%", "65%", "0.5"], "%", [45, 55, 65, np.nan]),
        (["37.0 C", "98.6 F", "36.0 C"], "°C", [37, 37, 36]),
    ],
)
def test_cells_that_name_their_own_units(cells, unit, values):
    assert_allclose(number(cells, unit=unit)[0], values, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "unit", "usual", "factor", "offset"),
    [("temp", "°C", 37, 1.8, 32), ("creatinine", "", 1, 88.4, 0), ("lvef", "%", 50, 0.01, 0)],
)
def test_an_impossible_part_of_a_known_measurement_is_converted(name, unit, usual, factor, offset):
    true = usual * np.random.default_rng(0).lognormal(0, 0.02 if offset else 0.15, 100)
    values, record = number(np.r_[true[:70], true[70:] * factor + offset], name, unit=unit)
    assert_allclose(values, true, rtol=1e-3)
    assert record.conversion.startswith("Check: part of it is in")


@pytest.mark.parametrize(("name", "factor", "spread"), [("weight", 2.2046, 0.17), ("marker", 100, 0.3)])
def test_a_part_that_may_be_real_is_named_and_left(name, factor, spread):
    cells = 75 * np.random.default_rng(0).lognormal(0, spread, 200) * np.resize([1, 1, factor], 200)
    values, record = number(cells, name)
    assert_allclose(values, cells)
    assert "part of it seems to be in" in record.conversion


def test_sound_columns_raise_no_doubt():
    random = np.random.default_rng(0)
    worst_pulse = np.r_[random.normal(48, 5, 60), random.normal(118, 14, 140)].round()
    sound = {"pulse": worst_pulse, "creatinine": random.lognormal(0, 0.7, 200), "dose": [5, 50] * 100}
    assert [number(cells, name)[1].conversion for name, cells in sound.items()] == [""] * 3


def test_a_whole_column_in_another_unit_is_named_at_its_site():
    record = number(np.linspace(97, 103, 30), "temp", unit="°C")[1]
    assert record.conversion == "Check: its values seem to be in °F, not °C"


@pytest.mark.parametrize(
    ("name", "usual", "factor", "offset", "says"),
    [("temp", 37, 1.8, 32, "°F"), ("weight", 75, 2.2, 0, "lb"), ("marker", 3, 10, 0, "10 times higher")],
)
def test_init_names_the_site_in_another_unit(name, usual, factor, offset, says):
    def measured(random):
        return usual * random.lognormal(0, 0.02 if offset else 0.2, 120)

    sites = {site: patients(seed=seed, **{name: measured}) for seed, site in enumerate("abcd")}
    assert wardround.init(sites, "died").notes == []
    sites["c"][name] = sites["c"][name] * factor + offset
    [note] = wardround.init(sites, "died").notes
    assert note.startswith(f"{name}: In c it seems to be in another unit")
    assert says in note


def test_one_sites_unit_is_not_assumed_for_the_others():
    north, south = (patients(seed=seed, crp=lambda random: random.lognormal(2, 1, 120)) for seed in (0, 1))
    draft = wardround.init({"north": north.rename(columns={"crp": "crp (mg/L)"}), "south": south}, "died")
    assert any("No unit is stated in south" in note for note in draft.notes)


def test_the_best_unit_is_offered_first_and_a_worse_one_is_questioned(tmp_path):
    patients(creatinine=np.linspace(44, 265, 120)).to_csv(tmp_path / "a.csv", index=False)
    frame = pd.read_csv(tmp_path / "a.csv")
    for name, limits in {"creatinine": [0.1, 30], "serum creatinine change": [0.1, 30]}.items():
        variables = {name: {"type": "number", "unit": "mg/dL", "range": limits, "aliases": ["creatinine"]}}
        study = {"outcome": {"name": "died", "type": "binary"}, "variables": variables}
        assert (
            "would fit as µmol/L, which gives 0.4977 to 2.998 mg/dL"
            in wardround.check(frame, study).mapping[0]["advice"]
        )
    questions, answers = [], iter(["mg/L", "n"])
    wardround.check(
        tmp_path / "a.csv", study, confirm=lambda question: questions.append(question) or next(answers)
    )
    assert questions[1].startswith("mg/L gives 4.4 to 26.5 mg/dL, but µmol/L fits better")
    assert not (tmp_path / "a.toml").exists()


@pytest.mark.parametrize(
    "columns",
    [
        'columns.age.unit = "years"\nfloor = 10\ncolumns.died.missing = [9]',
        'columns.age.unit = "years"\nfloor = 10\ncolumns.creatinine.missing = [9]',
        'columns = { age = { unit = "years" } }\nfloor = 10',
        'floor = 10\n[columns]\nage.unit = "years"',
    ],
)
def test_an_answer_is_saved_however_the_settings_are_written(tmp_path, columns):
    patients(creatinine=np.linspace(44, 265, 120)).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.toml").write_text(columns)
    expected = tomllib.loads(columns)
    expected["columns"].setdefault("creatinine", {})["unit"] = "µmol/L"
    variables = {"creatinine": {"type": "number", "unit": "mg/dL", "range": [0.1, 30]}}
    study = {"outcome": {"name": "died", "type": "binary"}, "variables": variables}
    wardround.check(tmp_path / "a.csv", study, confirm=lambda question: "µmol/L")
    assert tomllib.loads((tmp_path / "a.toml").read_text("utf-8")) == expected
