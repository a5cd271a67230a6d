import sys

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.cli import main
from wardround.client.augment import make_virtual
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import Table, read_table
from wardround.client.settings import SiteSettings

STUDY = """
id = "patient"
[outcome]
name = "died"
type = "binary"
{outcome}
[variables]
age = {{ type = "number", range = [18, 110] }}
creatinine = {{ type = "number" }}
smoker = {{ type = "binary" }}
ward = {{ type = "category", levels = ["=1+1", "None", "b, c", "-1"] }}
unrecorded = {{ type = "number" }}
"""


@pytest.fixture
def site(tmp_path):
    """Writes a simulated table and its study, and gives their paths."""

    def write(outcome="", spellings=("no", "yes"), cases=40, rows=200):
        rng = np.random.default_rng(0)
        table = {
            "patient": np.arange(rows) // 2,
            "age": np.r_[999, rng.integers(18, 95, rows - 1)],
            "creatinine": np.where(rng.random(rows) < 0.2, np.nan, rng.lognormal(size=rows).round(2)),
            "smoker": rng.choice(["Y", "N", ""], rows),
            "ward": rng.choice(["=1+1", "None", "b, c", "-1"], rows),
            "died": np.where(np.arange(rows) < cases, spellings[1], spellings[0]),
        }
        pd.DataFrame(table).to_csv(tmp_path / "site.csv", index=False)
        (tmp_path / "study.toml").write_text(STUDY.format(outcome=outcome))
        return tmp_path / "site.csv", tmp_path / "study.toml"

    return write


@pytest.fixture
def command(monkeypatch, capsys):
    def run(table, study, *options):
        monkeypatch.setattr(
            sys, "argv", ["wardround", "augment", *map(str, [table, "--study", study, *options])]
        )
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("outcome", "spellings"),
    [
        ("", ("0", "1")),
        ('positive = ["Y"]', ("N", "Y")),
        ('positive = ["N"]', ("Y", "N")),
        ('positive = ["dead"]', ("alive", "dead")),
        ("positive = [2, 3]", ("1", "3")),
        ("positive = [0]", ("1", "0")),
        ('positive = ["dead"]\nnegative = ["home"]', ("home", "dead")),
    ],
)
def test_the_file_and_the_frame_harmonize_back_to_the_virtual_rows(site, tmp_path, outcome, spellings):
    path, study = site(outcome, spellings)
    study, settings = wardround.Study.load(study), SiteSettings()
    real = harmonize(read_table(path), study, settings)
    expected = make_virtual(real.values.to_numpy(), study, seed=3, floor=5, patients=real.patients).values
    result = wardround.augment(path, study, out=tmp_path / "virtual.csv", seed=3)
    assert len(expected) == result.fidelity.virtual_rows == 400
    assert result.table.age.max() <= 110
    for table in (read_table(tmp_path / "virtual.csv"), Table.from_frame(result.table)):
        np.testing.assert_array_equal(harmonize(table, study, settings).values, expected)
    assert ",=1+1" not in (tmp_path / "virtual.csv").read_text()


def test_a_frame_gives_what_its_file_gives_at_the_studys_ratio(site):
    path, study = site()
    study = wardround.Study.load(study).changed({"augmentation.ratio": 3})
    from_frame = wardround.augment(pd.read_csv(path, keep_default_na=False), study)
    pd.testing.assert_frame_equal(from_frame.table, wardround.augment(path, study).table)
    assert len(from_frame.table) == 600


def test_the_command_says_what_a_steward_must_know(site, command, tmp_path):
    status, shown, _ = command(*site(cases=18), "--out", tmp_path / "virtual.csv", "--ratio", 1)
    assert status == 0
    assert len(pd.read_csv(tmp_path / "virtual.csv")) == 182
    for words in (
        "Membership AUC",
        "by density",
        "not anonymous",
        "`died` = yes has fewer than 10 patients",
        "`unrecorded`",
    ):
        assert words in shown


def test_the_sites_own_floor_applies(site, tmp_path):
    paths = site()
    (tmp_path / "site.toml").write_text("floor = 21")
    assert wardround.augment(*paths).fidelity.skipped == [1]


@pytest.mark.parametrize(
    ("rows", "out", "ratio", "message"),
    [
        (200, "site.csv", 2, "already exists"),
        (200, "virtual.xlsx", 2, "ends in .csv"),
        (200, "virtual.csv", 0, "augmentation.ratio"),
        (12, "virtual.csv", 2, "gives no virtual patients"),
    ],
)
def test_bad_input_changes_no_file(site, command, tmp_path, rows, out, ratio, message):
    paths = site(rows=rows, cases=rows // 2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, said = command(*paths, "--out", tmp_path / out, "--ratio", ratio)
    assert status == 2 and message in said
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_tables_own_spellings_are_kept_where_the_study_reads_them(site, tmp_path):
    paths = site(spellings=("0", "1"))
    table = wardround.augment(*paths).table
    assert (set(table.died), set(table.smoker.dropna())) == ({"0", "1"}, {"N", "Y"})
    (tmp_path / "site.toml").write_text('[columns.died]\nlevels = { 0 = "yes", 1 = "no" }')
    assert set(wardround.augment(*paths).table.died) == {"no", "yes"}
