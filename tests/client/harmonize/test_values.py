"""No value is lost or changed on its way from the file."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from exports import column, number, patients
from numpy.testing import assert_array_equal

import wardround
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import read_table
from wardround.client.settings import SiteSettings

NAN = np.nan


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        (
            "hb",
            ["13.9", "10.9 L", "17.6 H", "8.1 LL", "9.5 (L)", "*18", "7↓", "H 19"],
            [13.9, 10.9, 17.6, 8.1, 9.5, 18, 7, 19],
        ),
        ("hb", ["13.9", "10.9 L", "9 L", "8 L"], [13.9, 10.9, 9, 8]),
        ("hb", ["13 g/dL", "10.9 g/dL L", "9 L"], [13, 10.9, 9]),
        ("urine", ["800 mL", "900 mL", "1.2 L"], [800, 900, 1200]),
        ("load", ["3438", "292", "not detected", "<LOD", "Undetectable"], [3438, 292, 0, 0, 0]),
        ("pcr_ct", ["21", "30", "not detected"], [21, 30, NAN]),
        ("ana", ["1:80", "1:160", "<1:40", "negative"], [80, 160, 40, 0]),
        ("wait", ["1 days 06:00:00", "02:30:00", "2 days"], [30, 2.5, 48]),
        ("wbc", ["5.5", "7.1", "8", "9", *["(1)"] * 5], [5.5, 7.1, 8, 9, *[-1] * 5]),
    ],
)
def test_what_laboratories_write_beside_a_number(name, cells, values):
    assert_array_equal(number(cells, name)[0], values)


def test_init_says_what_its_draft_would_lose_and_quotes_only_common_values():
    crp = [f"{value:.1f}" for value in np.linspace(1, 90, 110)] + ["haemolysed"] * 9 + ["ask Xavier"]
    draft = wardround.init(patients(crp=crp), "died")
    assert draft.notes[0].startswith("crp: 10 cells, such as haemolysed, are")
    assert "haemolysed" in draft.text
    assert "Xavier" not in draft.text


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("dx1", ["008.45", "250.00", "428.0", "486", "E849.0", "V58.61"]),
        ("first", ["410.71", "428.0", "486", "584.9", "V58.61"]),
        ("icd9_code", ["0389", "389", "486", "4280"]),
        ("second", ["0389", "389", "486", "4280"]),
        ("drg", ["291", "470", "871"]),
        ("cluster", ["1", "2", "3", "4ER+", "4ER-", "5", "6", "7", "8", "9", "10", "11", "12", "13"]),
    ],
)
def test_codes_are_categories_and_keep_their_zeros(tmp_path, name, codes):
    patients(140, **{name: codes}).to_csv(tmp_path / "a.csv", index=False)
    draft = wardround.init(tmp_path / "a.csv", "died")
    assert draft.variables[name].levels == codes
    values = harmonize(read_table(tmp_path / "a.csv"), draft, SiteSettings()).values[name]
    assert values[: len(codes)].tolist() == list(range(len(codes)))


def test_a_code_that_the_study_lacks_is_not_taken_for_its_look_alike():
    variables = {"dx": {"type": "category", "levels": ["0389", "486"]}}
    study = {"outcome": {"name": "died", "type": "binary"}, "variables": variables}
    assert wardround.check(patients(dx=["0389", "486", "486", "389"]), study).mapping[0]["unreadable"] == 30


def test_labelled_codes_among_measurements_are_missing(tmp_path):
    labels = {
        -5: "Missing: other",
        -4: "Not asked",
        -3: "Filter",
        999: "Not applicable",
        0: "None",
        90: "90 or more",
    }
    frame = patients(packs=[*labels, *range(1, 55)]).astype(float)
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels={"packs": labels})
    assert_array_equal(read_table(tmp_path / "a.dta").numbers("packs").values[:7], [*[NAN] * 4, 0, 90, 1])
    assert column(wardround.check(tmp_path / "a.dta"), "packs").missing == 8


def test_not_asked_is_no_level(tmp_path):
    labels = {"smoker": {1: "Yes", 2: "No", 3: "Not asked", 4: "Missing: other"}}
    pyreadstat.write_sav(
        patients(smoker=[1, 2, 3, 4]).astype(float), tmp_path / "a.sav", variable_value_labels=labels
    )
    draft = wardround.init(tmp_path / "a.sav", "died")
    assert (draft.variables["smoker"].type, draft.notes) == ("binary", [])


def test_redcaps_limits_only_warn(tmp_path):
    patients(lactate=np.linspace(1, 9, 120)).to_csv(tmp_path / "a.csv", index=False)
    header = "Variable / Field Name,Field Type,Text Validation Min,Text Validation Max"
    (tmp_path / "a_dictionary.csv").write_text(f"{header}\nlactate,text,0.5,4\n")
    draft = wardround.init(tmp_path / "a.csv", "died")
    report = wardround.check(tmp_path / "a.csv", draft)
    assert (draft.variables["lactate"].range, report.losses) == (None, [])
    assert [found.cells for found in report.problems if "dictionary expects" in found.wrong] == [75]


def test_a_stata_float_is_what_was_typed(tmp_path):
    pd.DataFrame({"f": np.float32([1.1, 7.35]), "g": [1, 2]}).to_stata(tmp_path / "a.dta", write_index=False)
    assert read_table(tmp_path / "a.dta").numbers("f").values.tolist() == [1.1, 7.35]


def test_a_length_of_time_does_not_wrap_round(tmp_path):
    frame = pd.DataFrame({"d": [3600.0, 108_000, NAN], "y": [0, 1, 0]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format={"d": "TIME8"})
    assert_array_equal(read_table(tmp_path / "a.sav").numbers("d").values, [1, 30, NAN])
    assert column(wardround.check(tmp_path / "a.sav"), "d").unit == "h"


@pytest.mark.parametrize(
    ("write", "suffix", "display"),
    [
        (pyreadstat.write_dta, "dta", "%td"),
        (pyreadstat.write_sav, "sav", "DATE11"),
        (pyreadstat.write_xport, "xpt", "DATE9."),
    ],
)
def test_dates_are_those_of_pyreadstat_and_a_far_one_is_read(tmp_path, write, suffix, display):
    path, days = tmp_path / f"a.{suffix}", [datetime.date(1950, 3, 1), datetime.date(2024, 2, 29)]
    write(pd.DataFrame({"day": days, "at": pd.to_datetime(["2020-01-02 03:04:05"] * 2)}), path)
    assert read_table(path).frame.to_numpy().tolist() == [[str(day), "2020-01-02 03:04:05"] for day in days]
    write(pd.DataFrame({"day": [21140.0, 9e11, 1e300], "y": 1}), path, variable_format={"day": display})
    assert len(read_table(path)) == 3


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_a_cell_shown_as_a_percentage_is_read_as_shown(tmp_path, suffix):
    formats = {"LVEF (%)": "0%", "share": "0.0%;[Red]-0.0%", "literal": '0.00"%"', "plain": "0.00"}
    rows = [list(formats), [0.57] * 4, [0.01234] * 4]
    book = openpyxl.Workbook() if suffix == "xlsx" else xlwt.Workbook()
    sheet = book.active if suffix == "xlsx" else book.add_sheet("a")
    for row, cells in enumerate(rows):
        for at, (cell, code) in enumerate(zip(cells, formats.values(), strict=True)):
            if suffix == "xlsx":
                sheet.cell(row + 1, at + 1, cell).number_format = code
            else:
                sheet.write(row, at, cell, xlwt.easyxf(num_format_str=code))
    book.save(tmp_path / f"a.{suffix}")
    table = read_table(tmp_path / f"a.{suffix}")
    assert [table.numbers(name).values.tolist() for name in formats] == [[57, 1.234]] * 2 + [
        [0.57, 0.01234]
    ] * 2


def test_a_percentage_in_an_open_document_sheet(tmp_path):
    def cell(kind, value):
        stored = "" if kind == "string" else f' office:value="{value}"'
        return f'<table:table-cell office:value-type="{kind}"{stored}><text:p>{value}</text:p></table:table-cell>'

    rows = [cell("string", "age") + cell("string", "lvef"), cell("float", 50) + cell("percentage", 0.57)]
    sheet = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<office:body><table:table table:name="a">{sheet}</table:table></office:body>'
        )
    assert read_table(tmp_path / "a.ods").numbers("lvef").values.tolist() == [57]
