import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from wardround import InputError
from wardround.client.reading import Table, find_site_tables, limits, read_table
from wardround.client.settings import SiteSettings

NAN = np.nan
CLEAN = "id,ward,age,crp,died\n1,Süd,61,5.5,0\n2,Nord,47,,1\n3,Süd,80,12.25,0\n4,Côte,35,0.5,1\n"
HEADER, BODY = CLEAN.split("\n", 1)


def read(tmp_path, content, name="site.csv", **settings):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, SiteSettings(**settings))


def assert_is_clean(table):
    assert list(table.cells) == ["id", "ward", "age", "crp", "died"]
    assert table.frame["ward"].tolist() == ["Süd", "Nord", "Süd", "Côte"]
    assert_array_equal(table.numbers("age").values, [61, 47, 80, 35])
    assert_array_equal(table.numbers("crp").values, [5.5, NAN, 12.25, 0.5])


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after separators": CLEAN.replace(",", ", ").replace("Nord", '"Nord"'),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Export, ward 3\n\n" + CLEAN,
    "padded title": "Export,,,,\nBy:,me,,,\n,,,,\n" + CLEAN,
    "group names": "Patient,Patient,Patient,Lab,Lab\n" + CLEAN,
    "units row": f"{HEADER}\n,,years,mg/L,\n{BODY}",
    "dashes row": f"{HEADER}\n-,,-,-,-\n{BODY}",
    "blank rows": f"{HEADER}\n,,,,\n\n{BODY}   \n,,,,\n",
    "total": CLEAN + "Total,,223,18.25,2\n",
    "several summaries": CLEAN + "\nMean,,55.75,6.1,0.5\nSD,,19.3,5.9,0.6\n",
    "footnote": CLEAN + "Exported on 3 May\n",
    "repeated header": CLEAN.replace("3,Süd", f"{HEADER}\n3,Süd"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    assert_is_clean(read(tmp_path, SAVED_AS[form]))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta"])
def test_every_format_reads_like_the_csv(tmp_path, suffix):
    frame, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / f"site.{suffix}"
    {
        "xlsx": lambda: frame.to_excel(path, index=False, startrow=2, startcol=1),
        "parquet": lambda: frame.to_parquet(path),
        "sav": lambda: pyreadstat.write_sav(frame, path),
        "dta": lambda: pyreadstat.write_dta(frame, path),
    }[suffix]()
    assert_is_clean(read_table(path))


def test_a_cell_merged_down_a_column_holds_for_each_row(tmp_path):
    index = pd.MultiIndex.from_product([["A", "B"], [1, 2]], names=["patient", "visit"])
    pd.DataFrame({"crp": [1, 2, 3, 4]}, index).to_excel(tmp_path / "a.xlsx", merge_cells=True)
    assert read_table(tmp_path / "a.xlsx").frame["patient"].tolist() == ["A", "A", "B", "B"]


def test_labels_of_a_statistics_file_are_kept(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "kg": {999: "Refused"}}
    frame = pd.DataFrame({"sex": [1, 2], "kg": [70, 999]})
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", column_labels=["Sex", "Weight (kg)"], variable_value_labels=labels
    )
    table = read_table(tmp_path / "a.sav")
    assert table.entry("sex").labels == {"1": "male", "2": "female"}
    assert table.unit("kg") == "kg"
    assert_array_equal(table.numbers("kg").values, [70, NAN])


def test_a_redcap_dictionary_beside_the_export_is_found(tmp_path):
    (tmp_path / "Trial_DataDictionary_2024-01-05.csv").write_text(
        'Variable / Field Name,Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels"\n'
        'sex,base,radio,<b>Sex</b>,"1, Male | 2, Female"\ndrug,base,checkbox,Drugs,"1, Aspirin | 2, Statin"\n'
    )
    table = read(tmp_path, "sex,drug___1,drug___2\n1,0,1\n", "Trial_DATA_2024-01-06_1200.csv")
    assert (table.entry("sex").description, table.entry("sex").labels) == (
        "Sex",
        {"1": "Male", "2": "Female"},
    )
    assert table.entry("drug___2").description == "Drugs: Statin"
    assert list(find_site_tables(tmp_path)) == ["Trial_DATA_2024-01-06_1200"]


def test_the_only_sheet_of_patients_is_chosen_and_two_need_a_name(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    for name, sheets in {"one": ["Data"], "two": ["2023", "2024"]}.items():
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            pd.DataFrame({"Notes": [f"Remark {n} on the export" for n in range(9)]}).to_excel(
                book, index=False
            )
            for sheet in sheets:
                frame.to_excel(book, sheet_name=sheet, index=False)
    assert_is_clean(read_table(tmp_path / "one.xlsx"))
    assert_is_clean(read_table(tmp_path / "two.xlsx", SiteSettings(sheet=2024)))
    with pytest.raises(InputError, match=r"--sheet.*2023, 2024"):
        read_table(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["> 89", "<0.5", "≥3", "90+"], [89, 0.5, 3, 90]),
        (["1,234", "5,5"], [1.234, 5.5]),
        (["1,234", "5.5"], [1234, 5.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234,5", "−2,5", "1e3"], [1234.5, -2.5, 1000]),
        (["(1.5)", "(2)", "3-", "4"], [-1.5, -2, -3, 4]),
        (["5 mg/dL", "7.5 mg/dL"], [5, 7.5]),
        (["1", "NA", "(missing)", "[n/a]", "??", ".", "--", "#DIV/0!", "#N/A", "not done"], [1] + [NAN] * 9),
    ],
)
def test_numbers_as_people_write_them(tmp_path, cells, values):
    numbers = read(tmp_path, "a;x\n" + "".join(f"1;{cell}\n" for cell in cells)).numbers("x")
    assert_array_equal(numbers.values, values)
    assert not numbers.unreadable.any()


def test_doubtful_numbers_are_unreadable_rather_than_guessed(tmp_path):
    cells = ["0.4", "45%", "1-2", "12.5.1", "about 3", "10³", "(5.2)"]
    numbers = read(tmp_path, "a;x\n" + "".join(f"1;{cell}\n" for cell in cells)).numbers("x")
    assert numbers.unreadable.tolist() == [False] + [True] * 6


@pytest.mark.parametrize(("cell", "mark", "other"), [("1,234", ",", "."), ("1.234", ".", ",")])
def test_an_ambiguous_number_names_the_setting_that_decides_it(tmp_path, cell, mark, other):
    text = f"a;x\n1;{cell}\n2;987\n"
    with pytest.raises(InputError, match=r"site.csv.*`x`.*decimal"):
        read(tmp_path, text).numbers("x")
    assert read(tmp_path, text, decimal=mark).numbers("x").values[0] == 1.234
    assert read(tmp_path, text, decimal=other).numbers("x").values[0] == 1234


def test_a_number_stored_as_a_number_is_never_ambiguous(tmp_path):
    pd.DataFrame({"density": [1.025, 1.015, 1], "crp": ["5,5", "7,1", "3"]}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    assert_array_equal(read_table(tmp_path / "a.xlsx").numbers("density").values, [1.025, 1.015, 1])


@pytest.mark.parametrize("seed", range(5))
def test_long_columns_survive_either_decimal_mark(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(900) < 0.1, NAN, rng.normal(0, 10.0**seed, 900).round(rng.integers(1, 5)))
    text = pd.DataFrame({"n": 1, "x": values}).to_csv(
        index=False, sep=";", decimal=".,"[seed % 2], na_rep="k.A."
    )
    assert_array_equal(read(tmp_path, text).numbers("x").values, values)


def test_patients_who_resemble_other_rows_are_kept(tmp_path):
    assert len(read(tmp_path, CLEAN + "?,?,?,?,?\n5,,,,\n")) == 6
    assert len(read(tmp_path, "hip,age\nPartial,70\nTotal,64\nPartial,81\nTotal,77\n")) == 4
    assert len(read(tmp_path, "ward,crp\nA,haemolysed\nB,4\nA,5\nB,6\n")) == 4
    assert len(read(tmp_path, "crp,age\n1,50\n2,60\n3,70\nhaemolysed,\n")) == 4


def test_blank_rows_between_patients_are_kept_for_scoring(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n,\n\n3,4\n,\n")
    assert_array_equal(read_table(tmp_path / "a.csv", keep_blank_rows=True).numbers("a").values, [1, NAN, 3])
    (tmp_path / "a.csv").write_text("a\n1\n\n3\n\n")
    assert len(read_table(tmp_path / "a.csv", keep_blank_rows=True)) == 3


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.csv", "is empty"),
        ("a,b\n", "a.csv", "no rows"),
        ("a,b", "a.csv", "no rows"),
        ("1,2\n3,4\n5,6\n", "a.csv", "no header"),
        ("61,M,5\n47,F,6\n50,M,7\n", "a.csv", "no header"),
        ("a,b\n1,2\n3,4,5\n", "a.csv", "line 3 has 3 cells"),
        ('a,b\n1,"x\n3,y\n', "a.csv", "line 2 is not closed"),
        (np.random.default_rng(0).bytes(5000), "a.csv", "binary"),
        *(
            (b"junk" * 99, f"a.{kind}", "cannot be read")
            for kind in ("xlsx", "xls", "parquet", "sav", "dta", "xpt")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_no_table_gets_a_message(tmp_path, content, name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, content, name)


def test_size_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="20,001 columns, and the limit is 20,000"):
        read(tmp_path, ",".join(f"c{n}" for n in range(20_001)) + "\n1\n")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit is 2 GB"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="4 rows"):
        read(tmp_path, CLEAN)


def test_a_frame_of_any_dtypes():
    frame = pd.DataFrame(
        {
            "nullable": pd.array([1, None], "Int64"),
            "single": np.float32([0.1, NAN]),
            "category": pd.Categorical([1, None]),
            "mixed": [1.025, "n/a"],
            7: pd.array(["2", None], "string"),
            "flag": [True, False],
            "day": pd.to_datetime(["2020-01-02", None]),
            "list": [[1], [2]],
        },
        index=pd.Index(["a", "b"], name="patient"),
    )
    table = Table.from_frame(frame, "frame")
    for name, first in {"nullable": 1, "single": 0.1, "category": 1, "mixed": 1.025, "7": 2}.items():
        assert_array_equal(table.numbers(name).values, [first, NAN])
    assert table.frame.loc[0, ["patient", "flag", "day"]].tolist() == ["a", "True", "2020-01-02"]


def test_site_tables_are_told_from_other_files(tmp_path):
    with pytest.raises(InputError, match="no table"):
        find_site_tables(tmp_path)
    for name in "b.CSV a.xlsx a.toml ~$a.xlsx .a.csv a_variables.csv dictionary.csv README.txt".split():  # noqa: SIM905
        (tmp_path / name).touch()
    assert find_site_tables(tmp_path) == {"a": tmp_path / "a.xlsx", "b": tmp_path / "b.CSV"}
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match="both the site `a`"):
        find_site_tables(tmp_path)


def test_settings_beside_a_table(tmp_path):
    (tmp_path / "a.toml").write_text('floor = 11\ndata = "export/a.csv"')
    assert SiteSettings.beside(tmp_path / "a.csv") == SiteSettings(floor=11, data=tmp_path / "export/a.csv")
    (tmp_path / "b.toml").write_text("[outcome]\n[variables]")  # A study named after its table.
    assert (
        SiteSettings.beside(tmp_path / "b.csv") == SiteSettings.beside(tmp_path / "c.csv") == SiteSettings()
    )
    (tmp_path / "a.toml").write_text("flor = 11")
    with pytest.raises(InputError, match="unknown key `flor`"):
        SiteSettings.beside(tmp_path / "a.csv")


def test_public_files_as_people_saved_them(data):
    shapes = {
        "ktas_triage_semicolon.csv": (1267, 24),
        "CTG.xls": (2126, 40),
        "indo_rct_subclasses.dta": (602, 35),
        "nhanes_DIQ_D.xpt": (9822, 36),
        "redcap_covican_DATA.csv": (342, 32),
    }
    tables = [read_table(data / "files" / name) for name in shapes]
    assert [table.frame.shape for table in tables] == list(shapes.values())
    ktas, _, indo, nhanes, redcap = tables
    truth = pd.read_csv(ktas.source, sep=";", encoding="cp1254", na_values=["#BOŞ!", "??"])
    for name in ("NRS_pain", "SBP", "BT", "KTAS duration_min"):
        assert_array_equal(
            ktas.numbers(name).values, truth[name].astype(str).str.replace(",", ".").astype(float)
        )
        assert not ktas.numbers(name).unreadable.any()
    assert not indo.numbers("inj").unreadable.any()
    assert indo.entry("gender").labels
    assert "diabetes" in nhanes.entry("DIQ010").description
    assert redcap.entry("leuk_lymph").labels == {"0": "No", "2": "Yes"}


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", [word]) for word in ("Sí", "°C", "×10³/µL", "Größe", "Não", "âge", "€", "patient’s")),
        *(("utf-8", [word]) for word in ("Sí", "m²", "€", "女性")),
        ("cp1252", ["décédé", "10³"]),
        ("cp1252", ["ÅLDER", "KÖN", "LÄNGD"]),
        ("cp1250", ["žena", "muž", "věk"]),
        ("cp1251", ["мужской", "женский"]),
        ("cp1253", ["ναι", "όχι"]),
        ("cp1254", ["kadın", "hayır"]),
        ("cp932", ["男性", "女性", "年齢"]),
        ("utf-16-le", ["Größe"]),
    ],
)
def test_a_few_words_among_many_numbers_keep_their_letters(tmp_path, encoding, words, rows):
    cells = ["x"] * rows + words
    lines = [f"{row},{row / 4},{cell},1\n" for row, cell in enumerate(cells)]
    (tmp_path / "site.csv").write_bytes("".join(["a,b,c,d\n", *lines]).encode(encoding))
    table = read_table(tmp_path / "site.csv")
    assert table.frame.c.tolist() == cells
    assert ("which is a guess" in "".join(table.notes)) == ("utf" not in encoding)


def test_the_sites_encoding_overrules_the_guess(tmp_path):
    # These three words alone fit the Central European code page better.
    content = "ÅLDER,KÖN,naïve\n50,1,0\n".encode("cp1252")
    assert list(read(tmp_path, content, encoding="cp1252").cells) == ["ÅLDER", "KÖN", "naïve"]
    assert list(read(tmp_path, content, encoding="cp1250").cells) == ["ĹLDER", "KÖN", "naďve"]
