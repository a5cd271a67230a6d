"""No row, site or setting is passed over, and no file ends in a traceback."""

import bz2
import errno
import gzip
import json
import lzma
import random
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from exports import patients

import wardround
from wardround import InputError, Model, Study, cli
from wardround.client.deployed.table import locate
from wardround.client.reading import find_site_tables, read_table
from wardround.client.settings import SiteSettings
from wardround.common.study.overrides import parse_overrides

STORED = Path(__file__).parents[2] / "stored/format1"
STUDY = '[outcome]\nname = "died"\ntype = "binary"\n[variables]\nage = { type = "number", unit = "years" }\n'
SETTINGS = 'floor = 20\nencoding = "utf-8"\n[columns.age]\nsource = ""\n'


def read(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text)
    return read_table(tmp_path / name)


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize(
    "notes", [{5: '"pain since', 150: "5' 10\""}, {5: '"pain since'}, {5: '"a" b', 6: '"cut', 7: 'off"'}]
)
def test_stray_quotation_marks_swallow_no_row(tmp_path, separator, notes):
    rows = [["age", "note", "died"], *([str(row), notes.get(row, "ok"), "1"] for row in range(200))]
    table = read(tmp_path, "".join(separator.join(row) + "\n" for row in rows))
    assert table.frame["age"].tolist() == list(range(200))
    assert table.frame["note"][5] == notes[5]


def test_strays_among_real_quotation_marks_are_named(tmp_path):
    with pytest.raises(InputError, match="quotation mark in line 3"):
        read(tmp_path, 'age,died,note\n1,0,"a, b"\n2,0,"pain\n3,1,ok\n4,1,10"\n5,0,ok\n')


def test_a_note_of_several_lines_is_one_cell_in_one_row(tmp_path):
    table = read(tmp_path, 'sep=,\nage,died,note\n1,0,"seen\nwell, calm, fed"\n\n2,1,ok\n3,1,ok\n')
    assert table.frame["note"][0] == "seen\nwell, calm, fed"
    assert table.row_numbers().tolist() == [2, 4, 5]


@pytest.mark.parametrize(
    "text",
    [
        '"age" "ward" "died"\n81 "A, east" 0\n68 "B" 1\n',
        '"age" "ward" "died"\n"1" 81 "A, east" 0\n"2" 68 "B" 1\n',
        '"age"\t"ward"\t"died"\n"x"\t81\t"A"\t0\n"y"\t68\t"B"\t1\n',
        "age\tward\tdied\n1\t81\tA\t0\n2\t68\tB\t1\n",
        "  age  ward  died\n   81     A     0\n   68     B     1\n",
    ],
)
def test_tables_as_r_writes_them(tmp_path, text):
    assert read(tmp_path, text, "a.txt").frame[["age", "died"]].to_numpy().tolist() == [[81, 0], [68, 1]]


def test_a_missing_last_name_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match="line 2 has 4 cells"):
        read(tmp_path, "id,sex,died\n1,0,0,x\n2,0,1,y\n3,1,1,z\n")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Complete?,a,Complete?,b", ["id", "Complete? (1)", "a", "Complete? (2)", "b"]),
        (
            ",Visit 1,,Visit 2,\nid,SBP,HR,SBP,HR",
            ["id", "Visit 1 SBP", "Visit 1 HR", "Visit 2 SBP", "Visit 2 HR"],
        ),
        (
            "id,Visit 1,,Visit 2,\n,SBP,HR,SBP,HR",
            ["id", "Visit 1 SBP", "Visit 1 HR", "Visit 2 SBP", "Visit 2 HR"],
        ),
    ],
)
def test_repeated_names_are_told_apart(tmp_path, header, names):
    table = read(tmp_path, header + "\n1,120,60,118,62" * 5)
    assert (list(table.cells), len(table)) == (names, 5)


def test_a_repeated_name_is_never_chosen_blindly_and_stays_withheld(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    read(tmp_path, "age,died,age\n50,0,50\n60,1,60\n")
    assert wardround.check(tmp_path / "a.csv", tmp_path / "study.toml").mapping[0]["source"] == "age (1)"
    read(tmp_path, "age,died,age\n50,0,51\n60,1,61\n")
    with pytest.raises(InputError, match=r"`age` twice.*source = "):
        wardround.check(tmp_path / "a.csv", tmp_path / "study.toml")
    (tmp_path / "a.toml").write_text(SETTINGS)
    sly = {"outcome": {"name": "died", "type": "binary"}, "variables": {"age (2)": {"type": "number"}}}
    assert wardround.check(tmp_path / "a.csv", sly).mapping[0]["source"] is None


def test_a_workbook_with_harmless_flaws_is_read(tmp_path):
    path = tmp_path / "a.xlsx"
    patients(30).to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            content[part.header_offset + 10] ^= 1  # The time in the part's own header.
    path.write_bytes(content)
    assert len(read_table(path)) == 30
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="cells, and the limit"):
        read_table(path)


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_packed_table_is_a_site_with_its_settings(tmp_path, suffix, packer):
    path = tmp_path / f"north.csv.{suffix}"
    path.write_bytes(packer.compress(patients(9).to_csv(index=False).encode()))
    (tmp_path / "north.toml").write_text(SETTINGS)
    assert find_site_tables(tmp_path) == {"north": path}
    assert (len(read_table(path)), SiteSettings.beside(path).floor) == (9, 20)


@pytest.mark.parametrize("name", ["b.zip", "b.rds", "b.json", "b", "b.csv.gpg", "b/export.csv"])
def test_what_may_be_a_site_is_never_passed_over(tmp_path, name):
    for harmless in (
        "a.csv",
        "a.csv.bak",
        "README",
        "protocol.pdf",
        "labels/a.csv",
        "run/results.json",
        name,
    ):
        if harmless == name:
            assert list(find_site_tables(tmp_path)) == ["a"]
        (tmp_path / harmless).parent.mkdir(exist_ok=True)
        (tmp_path / harmless).touch()
    with pytest.raises(InputError, match=Path(name).name):
        find_site_tables(tmp_path)


@pytest.mark.parametrize(
    "name", ["va.csv.toml", "VA.toml", "va.TOML", "va.toml.txt", "va.toml.toml", "any.toml"]
)
def test_settings_under_a_near_name_apply(tmp_path, name):
    patients(ward=["a", "b"]).to_csv(tmp_path / "va.csv", index=False)
    (tmp_path / name).write_text('data = "va.csv"\n' * (name == "any.toml") + SETTINGS)
    assert locate(tmp_path)[1].floor == 20
    assert list(wardround.init(tmp_path, "died").variables) == ["ward"]


@pytest.mark.parametrize(
    "files",
    [
        {"settings.toml": SETTINGS},
        {"old.toml": "floor = 20\nbroken"},
        {"va.ini": "floor = 20"},
        {"va.toml": "", "va.csv.toml": SETTINGS},
    ],
    ids=str,
)
def test_settings_that_would_not_apply_stop_the_command(tmp_path, files):
    patients().to_csv(tmp_path / "va.csv", index=False)
    harmless = {"study.toml": STUDY, "pyproject.toml": "[project]", "b.csv": "", "b.toml": SETTINGS}
    for name, text in (harmless | files).items():
        if name == next(iter(files)):
            assert wardround.check(tmp_path / "va.csv").rows == 120
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=next(iter(files))):
        wardround.check(tmp_path / "va.csv")


def test_a_named_toml_does_not_hide_the_one_beside_the_table(tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/va.csv").touch()
    (tmp_path / "export/va.toml").write_text(SETTINGS)
    (tmp_path / "site.toml").write_text('data = "export/va.csv"')
    with pytest.raises(InputError, match="both contain settings"):
        locate(tmp_path / "site.toml")


def test_the_order_of_a_models_keys_means_nothing(tmp_path):
    old = json.loads((STORED / "linear.json").read_text())
    new = json.loads(Model.load(STORED / "linear.json").to_json())
    for content in (old, new):
        content["variables"] = dict(reversed(content["variables"].items()))
    (tmp_path / "new.json").write_text(json.dumps(dict(sorted(new.items()))))
    scores = [
        wardround.predict(model, STORED / "patients.csv")
        for model in (tmp_path / "new.json", STORED / "linear.json")
    ]
    pd.testing.assert_frame_equal(*scores)
    (tmp_path / "old.json").write_text(json.dumps(old, sort_keys=True))
    with pytest.raises(InputError, match="order of its keys"):
        Model.load(tmp_path / "old.json")


def test_deep_nesting_gets_a_message(tmp_path):
    deep = "[" * 5000 + "]" * 5000
    (tmp_path / "deep.toml").write_text(f"x = {deep}")
    (tmp_path / "deep.json").write_text(deep)
    with pytest.raises(InputError, match="nested"):
        Study.load(tmp_path / "deep.toml")
    with pytest.raises(InputError, match="wardround model"):
        Model.load(tmp_path / "deep.json")
    assert parse_overrides([f"name={deep}"]) == {"name": deep}


@pytest.mark.parametrize(("method", "code"), [("write_text", errno.ENOSPC), ("exists", errno.EACCES)])
def test_a_full_or_closed_disk_gets_a_message_and_leaves_nothing(tmp_path, monkeypatch, capsys, method, code):
    def refuse(path, *_, **__):
        raise OSError(code, "The system refuses", str(path))

    patients().to_csv(tmp_path / "a.csv", index=False)
    arguments = ["init", tmp_path / "a.csv", "--outcome", "died", "--out", tmp_path / "s.toml"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(cli, "own_this_process", lambda: None)
        patch.setattr(sys, "argv", ["wardround", *map(str, arguments)])
        patch.setattr(Path, method, refuse)
        cli.main()
    assert stop.value.code == 2
    assert "s.toml: The system refuses" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    "name", ["a.csv", "a.csv.gz", "a.xlsx", "a.parquet", "a.sav", "a.dta", "a.toml", "study.toml"]
)
def test_damaged_files_are_read_or_refused(tmp_path, name):
    frame, chance = patients(12, ward=["Süd", "1,5"]), random.Random(name)
    table = tmp_path / ("a.csv" if name.endswith("toml") else name)
    writers = {
        ".xlsx": frame.to_excel,
        ".parquet": frame.to_parquet,
        ".sav": lambda path: pyreadstat.write_sav(frame, path),
        ".dta": lambda path: pyreadstat.write_dta(frame, path),
    }
    writers.get(table.suffix, frame.to_csv)(table)
    (tmp_path / "study.toml").write_text(STUDY)
    if name == "a.toml":
        (tmp_path / name).write_text(SETTINGS)
    sound, outcomes = (tmp_path / name).read_bytes(), set()
    for _ in range(50):
        content = bytearray(sound)
        at = chance.randrange(len(content))
        content[at : at + chance.choice([1, 1, 1, 30])] = chance.choice(
            [chance.randbytes(1), b'"', b"\n", b",", b" ", b"9"]
        )
        (tmp_path / name).write_bytes(content)
        try:
            wardround.check(table, tmp_path / "study.toml")
        except InputError as error:
            outcomes.add(str(tmp_path) in str(error))
    assert outcomes == {True}  # Some were refused, and each refusal names its file.
