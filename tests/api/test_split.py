import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import wardround
from wardround import InputError
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import Table, find_site_tables, read_table
from wardround.client.settings import SiteSettings


@pytest.fixture
def stays():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"patient_id": rng.integers(0, 800, 2000), "y": rng.integers(0, 2, 2000)})


def assert_parts_read_like_the_whole(path, study, parts, folder):
    whole = harmonize(read_table(path), study, SiteSettings.beside(path))
    assert list(find_site_tables(folder)) == list(parts)
    assert sorted(np.concatenate([part.index for part in parts.values()])) == list(range(len(whole.values)))
    for name, file in find_site_tables(folder).items():
        settings = SiteSettings.beside(file)
        for table in (read_table(file), Table.from_frame(parts[name], name)):
            part = harmonize(table, study, settings)
            assert_array_equal(part.values, whole.values.loc[parts[name].index])
            if study.id:
                assert_array_equal(part.patients, whole.patients[parts[name].index])


def test_an_untidy_table_reads_the_same_after_the_cut(tmp_path):
    rows = "A;007;1;1,234;=1+1;0\nB;8;2;5,5;-x;1\nA;9;2;-1;=1+1;1\n;12345678901234567890;1;n/a;-x;0\n" * 6
    (tmp_path / "all.csv").write_text("Export\n\nsite;id;sex;crp;=code;y\n" + rows)
    (tmp_path / "all_dictionary.csv").write_text("name,values\nsex,1=male|2=female\n")
    (tmp_path / "all.toml").write_text("missing = [-1]\nheader_row = 3\n")
    variables = {
        "sex": {"type": "binary", "levels": ["female", "male"]},
        "crp": {"type": "number"},
        "=code": {"type": "category", "levels": ["=1+1", "-x"]},
    }
    study = wardround.Study.load(
        {"id": "id", "outcome": {"name": "y", "type": "binary"}, "variables": variables}
    )
    parts = wardround.split(tmp_path / "all.csv", by="site", out=tmp_path / "sites")
    assert {name: len(part) for name, part in parts.items()} == {"A": 12, "B": 6, "unknown": 6}
    assert_parts_read_like_the_whole(tmp_path / "all.csv", study, parts, tmp_path / "sites")
    assert ",=" not in (tmp_path / "sites" / "A.csv").read_text()


def test_site_names_are_safe_and_distinct(tmp_path):
    values = ["../up", "a/b", "a\\b", "CON", ".hidden", "dictionary", "x" * 300, "Zürich", "-rf"]
    parts = wardround.split(pd.DataFrame({"site": values, "x": 1}), by="site", out=tmp_path / "out")
    assert list(find_site_tables(tmp_path / "out")) == list(parts)
    assert len(parts) == len(values) == len(list(tmp_path.rglob("*.csv")))


def test_a_row_of_gaps_is_still_a_row(tmp_path):
    wardround.split(pd.DataFrame({"a": [1, None, 3], "b": [1, None, 3]}), sites=1, out=tmp_path / "out")
    assert len(read_table(tmp_path / "out" / "site_1.csv")) == 3


@pytest.mark.parametrize(
    "how", [{}, {"in_order": True}, {"size_skew": 0.01}, {"label_skew": 0.01, "outcome": "y"}]
)
def test_every_row_lands_once_and_no_patient_is_cut(stays, how):
    parts = wardround.split(stays, sites=7, **how)
    pd.testing.assert_frame_equal(pd.concat(parts.values()).sort_index(), stays)
    assert sum(part["patient_id"].nunique() for part in parts.values()) == stays["patient_id"].nunique()
    assert min(map(len, parts.values())) >= 10
    assert all(
        a.equals(b)
        for a, b in zip(parts.values(), wardround.split(stays, sites=7, **how).values(), strict=True)
    )


def test_skews_skew(stays):
    def spread(measure, **how):
        return np.std([measure(part) for part in wardround.split(stays[["y"]], sites=8, **how).values()])

    assert spread(len) == 0
    assert spread(len, size_skew=0.3) > 5 * spread(len, size_skew=100)
    rate = np.mean
    assert spread(rate, label_skew=0.3, outcome="y") > 3 * spread(rate, label_skew=100, outcome="y")


def test_patients_at_two_sites_are_reported(stays):
    shared = (stays.groupby("patient_id")["y"].nunique() > 1).sum()
    assert wardround.split(stays, by="y").notes[0].startswith(f"{shared} patient(s)")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "y", "sites": 2},
        {"by": "nope"},
        {"by": "patient_id"},
        {"sites": 0},
        {"sites": 2, "size_skew": 0},
    ],
)
def test_wrong_options_write_nothing(stays, tmp_path, options):
    with pytest.raises(InputError):
        wardround.split(stays, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_the_command_leaves_a_used_folder_alone(stays, tmp_path):
    stays.to_csv(tmp_path / "all.csv", index=False)
    command = [sys.executable, "-m", "wardround", "split", "all.csv", "--out", "sites", "--sites"]
    codes = [subprocess.run([*command, n], cwd=tmp_path, capture_output=True).returncode for n in "23"]
    assert codes == [0, 2]
    assert list(find_site_tables(tmp_path / "sites")) == ["site_1", "site_2"]


@pytest.mark.parametrize(
    ("file", "outcome", "how"),
    [
        ("files/indo_rct_subclasses.dta", "outcome", {"sites": 2}),
        ("files/ktas_triage_semicolon.csv", "mistriage", {"by": "Group"}),
        ("files/redcap_covican_DATA.csv", "copd", {"sites": 2}),
        ("files/CTG.xls", "NSP", {"sites": 6, "in_order": True}),
        ("eicu/eicu_demo.csv", "hospital_death", {"by": "region"}),
        ("opt/opt.csv", "Birthweight", {"by": "Clinic"}),
    ],
)
def test_public_tables_read_the_same_after_the_cut(data, tmp_path, file, outcome, how):
    parts = wardround.split(data / file, out=tmp_path / "sites", **how)
    assert_parts_read_like_the_whole(
        data / file, wardround.init(data / file, outcome), parts, tmp_path / "sites"
    )
