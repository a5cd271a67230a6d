import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.client.quality import correlated_pairs, outlier_rows
from wardround.client.quality.missing_codes import suspected_codes
from wardround.client.quality.pairs import correlations
from wardround.client.settings import SiteSettings

STUDY = """
[outcome]
name = "died"
type = "binary"
[variables]
age = { type = "number", range = [18, 110] }
sex = { type = "binary", levels = ["female", "male"] }
creatinine = { type = "number", unit = "mg/dL", range = [0.1, 15] }
sbp = { type = "number", description = "Systolic blood pressure" }
discharged = { type = "binary" }
"""


@pytest.fixture
def export(tmp_path):
    rng, rows = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {
            "patient_id": np.r_[np.arange(rows - 3), 0, 1, 2] + 1000,
            "age": np.r_[400, rng.integers(30, 90, rows - 1)],
            "sex": rng.integers(1, 3, rows),
            "creatinine": rng.normal(90, 12, rows).round(),
            "systolic_blood_pressure": rng.normal(130, 15, rows).round(),
            "chol": np.r_[[0] * 30, rng.normal(220, 30, rows - 30).round()],
            "crp": ["<script>alert(1)</script>", *[""] * 120, *rng.lognormal(2, 1, rows - 121).round(1)],
            "country": "NL",
            "died": rng.integers(0, 2, rows),
        }
    )
    frame = frame.assign(discharged=1 - frame["died"], age_months=frame["age"] * 12)
    pd.concat([frame, frame[-1:]]).to_csv(tmp_path / "site.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "site.csv", tmp_path / "study.toml"


def cli(*arguments, answers="", env=None):
    command = [sys.executable, "-m", "wardround", "check", *map(str, arguments)]
    return subprocess.run(command, input=answers, capture_output=True, text=True, env=env)


def test_each_planted_fault_is_found(export):
    report = wardround.check(*export)
    columns = {column.name: column for column in report.columns}
    assert (report.rows, report.duplicate_rows, report.repeated_patients) == (201, 1, 3)
    assert columns["age"].impossible == 1
    assert (columns["chol"].suspected_codes, columns["chol"].rank) == ({"0": 30}, "fair")
    assert (columns["crp"].missing, columns["crp"].unreadable, columns["crp"].rank) == (120, 1, "poor")
    assert columns["country"].constant
    assert (columns["patient_id"].type, columns["died"].rank) == ("identifier", "good")
    assert [(pair["first"], pair["second"]) for pair in report.correlated] == [("age", "age_months")]
    assert report.leaks == ["discharged"]
    statuses = {match["variable"]: match["status"] for match in report.mapping}
    assert [statuses[name] for name in ("age", "sex", "creatinine", "sbp")] == [
        "exact",
        "misfit",
        "misfit",
        "absent",
    ]


def test_json_and_page(export, tmp_path):
    done = cli(export[0], "--json", "--html", tmp_path / "page.html")
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["rows"]) == (0, 201)
    assert {c["name"]: c["missing"] for c in printed["columns"]} == pd.read_csv(
        export[0]
    ).isna().sum().to_dict()
    page = (tmp_path / "page.html").read_text()
    assert "must not leave your site" in page
    assert 'title="impossible">400<' in page
    assert "<script" not in page


def test_confirming_saves_the_answers_and_keeps_the_rest_of_the_file(export):
    toml = export[0].with_suffix(".toml")
    toml.write_text("floor = 11  # Agreed with the privacy officer.\n")
    done = cli(export[0], "--study", export[1], "--confirm", answers="y\nmale\nFemale\numol/L\n")
    assert done.returncode == 0, done.stderr
    assert "It would fit as µmol/L, which gives" in done.stderr
    assert "privacy officer" in toml.read_text()
    assert SiteSettings.load(toml).columns["sex"].levels == {"1": "male", "2": "female"}
    mapping = {match["variable"]: match for match in wardround.check(*export).mapping}
    assert {match["status"] for match in mapping.values()} == {"exact", "confirmed"}
    assert mapping["creatinine"]["conversion"] == "umol/L to mg/dL"


def test_a_refused_suggestion_does_not_return_and_no_answer_saves_nothing(export):
    wardround.check(*export, confirm=lambda question: "")
    assert not export[0].with_suffix(".toml").exists()
    report = wardround.check(*export, confirm=lambda question: "n")
    assert not any(match["suggestion"] == "systolic_blood_pressure" for match in report.mapping)


def test_a_table_that_cannot_take_part_is_reported_with_status_2(export):
    export[1].write_text(STUDY.replace("died", "relapse"))
    done = cli(export[0], "--study", export[1])
    assert done.returncode == 2
    assert "201 rows" in done.stdout
    assert "no outcome column `relapse`" in done.stderr


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(120, 300, 3), 0, 0], {0}),
        ([*range(40), -1, 999], {-1, 999}),
        ([1, 2, 3] * 5 + [7, 9], {7, 9}),
        (range(-5, 100), set()),
        ([0] * 50 + list(range(1, 40)), set()),
        ([3, 6, 7] * 5, set()),
        ([-1, 1] * 9, set()),
    ],
)
def test_suspected_codes(values, codes):
    assert set(suspected_codes(np.sort(np.array(values, float)))) == codes


def test_scikit_learn_is_imported_only_for_outliers():
    code = (
        "import sys, pandas, wardround; "
        "wardround.check(pandas.DataFrame({'sex': ['f', 'm'] * 20})); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.filterwarnings("error")
def test_a_copied_column_and_a_huge_value_do_not_break_the_envelope():
    numbers = np.random.default_rng(0).normal(size=(300, 2)).round()[:, [0, 0, 1]]
    numbers[0] = 1e300
    mask = outlier_rows(numbers, 0)
    assert mask[0]
    assert mask.sum() < 4


@pytest.mark.parametrize(("rows", "columns"), [(100, 1), (300, 5), (3000, 40), (200, 150)])
def test_planted_outliers_are_found_and_clean_rows_spared(rows, columns):
    rng = np.random.default_rng(rows)
    numbers = np.where(rng.random((rows, columns)) < 0.05, np.nan, rng.normal(size=(rows, columns)))
    numbers[:3] = 12
    mask = outlier_rows(numbers, 1)
    assert mask[:3].all()
    assert mask[3:].mean() < 0.02
    assert (mask == outlier_rows(numbers, 1)).all()


@pytest.mark.parametrize(
    "numbers", [np.empty((0, 3)), np.empty((50, 0)), np.ones((50, 2)), np.full((50, 2), np.nan)]
)
def test_degenerate_numbers_have_no_outliers_and_no_pairs(numbers):
    assert outlier_rows(numbers, 0).tolist() == [False] * len(numbers)
    assert correlated_pairs(numbers) == []


def test_correlations_match_pandas_on_the_rows_that_a_pair_shares():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(400, 1))
    numbers = np.hstack([base, np.exp(-base), base + rng.normal(0, [0.2, 0.4, 0.6, 5], (400, 4))])
    numbers[rng.random(numbers.shape) < 0.3] = np.nan
    pearson, spearman = (pd.DataFrame(numbers).corr(method).to_numpy() for method in ("pearson", "spearman"))
    found = correlations(numbers)
    assert list(found) == [tuple(pair) for pair in np.argwhere(np.triu(abs(spearman) >= 0.9, 1))]
    assert np.allclose(list(found.values()), [(pearson[pair], spearman[pair]) for pair in found])


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_an_output_that_lacks_a_tables_letters_gets_them_spelled_out(tmp_path, encoding):
    (tmp_path / "site.csv").write_text("age,φ\n" + "50,1\n60,2\n" * 5, encoding="utf-8")
    done = cli(tmp_path / "site.csv", env=os.environ | {"PYTHONIOENCODING": encoding})
    assert done.returncode == 0, done.stderr
    assert r"\u03c6" in done.stdout
