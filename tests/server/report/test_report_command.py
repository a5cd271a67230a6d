"""`wardround report`, and its export."""

import csv
import json
import shutil
import sys
from xml.etree import ElementTree

import docx
import pandas as pd
import pytest

import wardround
from wardround.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wardround", "report", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def alone(result, folder):
    shutil.copy(result.folder / "results.json", folder)
    return folder


def test_it_redraws_from_the_results_alone(finished, command, tmp_path):
    (alone(finished("binary"), tmp_path) / "report.html").write_text("stale")
    assert command(tmp_path) == (0, f"Report: {tmp_path / 'report.html'}\n")
    assert (tmp_path / "report.html").read_bytes() == (finished("binary").folder / "report.html").read_bytes()


def test_an_export_goes_beside_the_run_and_overwrites_nothing(finished, command, tmp_path):
    assert command(alone(finished("binary"), tmp_path), "--export")[0] == 0
    edited = tmp_path / "export" / "roc.svg"
    assert "Simulated study" in edited.read_text("utf-8")
    edited.write_text("edited")
    status, output = command(tmp_path, "--export")
    assert (status, edited.read_text()) == (2, "edited")
    assert "already in use" in output
    assert command("--export", tmp_path / "other", tmp_path)[0] == 0
    assert (tmp_path / "other" / "forest.svg").exists()


def test_exported_files_are_well_formed_and_run_nothing(each_result, tmp_path):
    _, *files = wardround.report(alone(each_result, tmp_path), tmp_path / "out")
    assert sorted(files) == sorted((tmp_path / "out").iterdir())
    for path in files:
        if path.suffix == ".svg":
            tags = {node.tag.partition("}")[2] for node in ElementTree.parse(path).iter()}
            assert "text" in tags
            assert not tags & {"script", "b", "i"}
        elif path.suffix == ".docx":
            assert docx.Document(path).tables
        else:
            lines = list(csv.reader(path.read_text("utf-8").splitlines()))
            assert len(set(map(len, lines))) == 1
            assert not [cell for line in lines for cell in line if cell.startswith(("=", "@"))]


def test_exported_numbers_keep_every_digit(finished, tmp_path):
    result = finished("binary")
    wardround.report(alone(result, tmp_path), tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "metrics.csv")[["Value", "Value, low", "Value, high"]]
    assert table.to_numpy() == pytest.approx(result.metrics.to_numpy(), rel=1e-12)
    columns = pd.read_csv(tmp_path / "out" / "columns.csv").set_index(["Site", "Variable"])
    share = result.results["sites"][1]["missing"]["marker"]
    assert columns.loc[("b", "marker"), "Share missing"] == share
    assert share == pytest.approx(30 / 150, abs=3 / 150)  # It carries noise.


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Cannot read"),
        ('{"format": 1, ', "not valid JSON"),
        ("[]", "does not hold a study's results"),
        (json.dumps({"format": 3, "rounds": 1}), "Upgrade"),
        (json.dumps({"format": 2, "rounds": 1}), "incomplete"),
        (json.dumps({"format": 1, "rounds": 1}), "incomplete"),
    ],
)
def test_bad_results_are_refused_and_the_old_report_stays(command, tmp_path, content, cause):
    (tmp_path / "report.html").write_text("old")
    if content:
        (tmp_path / "results.json").write_text(content)
    status, output = command(tmp_path)
    assert status == 2
    assert cause in output
    assert "results.json" in output
    assert (tmp_path / "report.html").read_text() == "old"
