"""The tables of a paper: that they are right, and that they agree with each other."""

import re

import docx
import numpy as np
import pandas as pd
import pytest
from pages import part, rows, source, words
from simulated import notes, sites, study

import wardround
from wardround.common.io.formatting import METRICS
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import cell_text

VALIDATED = [
    "binary",
    "multiclass",
    "regression",
    "glm",
    "glm multiclass",
    "glm regression",
    "temporal",
    "external",
]


@pytest.mark.parametrize("name", [*VALIDATED, "comparison", "regression arms", "repeated visits"])
def test_a_number_that_is_shown_twice_is_the_same(finished, name):
    result = finished(name)
    results, text = result.results, source(result)
    parts, table = report_parts(results["task"]), rows(text, "metrics")
    for metric, interval in results["metrics"].items():
        assert table[METRICS[metric]][0] == cell_text(interval)

    value, low, high = re.match(r"(\S+) \((\S+) to (\S+)\)", table[METRICS[parts.headline]][0]).groups()
    summary = words(result._repr_html_())
    assert f"{METRICS[parts.headline]} {value} " in summary
    assert f"{low} to {high} " in summary
    assert rows(text, "forest")["All patients pooled"][-1] == table[METRICS[parts.headline]][0]
    for comparator, found in results["comparators"].items():
        beside = rows(text, f"comparator-{list(results['comparators']).index(comparator) + 1}")
        assert beside[METRICS[parts.headline]][1].split()[0] in found["sentence"]
        assert beside[METRICS[parts.headline]][2] in found["sentence"]
        assert not found["complete"] or all(cells[0] == table[metric][0] for metric, cells in beside.items())

    prose = words(" ".join(re.findall(r"<(?:p|li)\b.*?</(?:p|li)>", text, re.S)))
    for metric in set(results["metrics"]) - {"event_rate"}:
        said = re.findall(rf"(?:the|The|an?) {METRICS[metric]} (?:is|was|of) ([−-]?[\d.]*\d)", prose, re.I)
        assert {each.replace("-", "−") for each in said} <= {table[METRICS[metric]][0].split()[0]}
    assert len(set(re.findall(r"threshold (?:is |was |of )?(0\.\d+)", words(text)))) <= 1

    patients = f"{results['flow']['analysed']['patients']:,} patients"
    assert patients in summary
    assert patients in words(part(text, "flow"))


@pytest.mark.parametrize("name", [name for name in VALIDATED if "multi" in name or "regr" in name])
def test_other_outcomes_have_no_cases_controls_or_thresholds(finished, name):
    text = words(source(finished(name)).partition('<section id="study"')[0])
    assert not re.findall(r"(?i).{30}\b(?:(?<!complete_)cases|controls|thresholds?|events?)\b.{30}", text)


def test_no_text_has_a_plural_in_brackets(each_result):
    assert "(s)" not in words(source(each_result))


@pytest.mark.parametrize("threshold", [None, 0.4])
def test_sensitivity_and_specificity_lie_on_the_curve(threshold):
    validation = {"threshold": threshold} if threshold else {}
    result = wardround.run(study(model={"kind": "naive_bayes"}, validation=validation), sites())
    curve, metrics = pd.DataFrame(result.results["curves"]["roc"]), result.metrics.value
    gaps = np.hypot(
        curve.iloc[:, 0] - (1 - metrics["specificity"]), curve.iloc[:, 1] - metrics["sensitivity"]
    )
    assert gaps.min() < 1e-3
    assert result.results["model"]["threshold"] == (
        threshold or pytest.approx(pd.concat(sites()).y.mean(), abs=0.01)
    )


def test_table_one_by_outcome_is_that_of_the_pooled_rows():
    tables = sites()
    table = wardround.run(study(model={"kind": "naive_bayes"}), tables).results["table_one"]["by_outcome"]
    classes = pd.concat(tables).groupby("y")
    for group, (_, own) in zip(table["groups"], classes, strict=True):
        marker = group["variables"]["marker"]
        assert (group["rows"], marker["missing"]) == (len(own), own.marker.isna().sum())
        assert (marker["mean"], marker["sd"]) == pytest.approx(
            (own.marker.mean(), own.marker.std()), abs=0.01
        )
        assert group["variables"]["stage"]["levels"] == own.stage.value_counts().to_dict()
    ages, shares = classes.age, classes.smoker.agg(lambda own: (own == "yes").mean())
    assert table["smd"]["age"] == pytest.approx(np.ptp(ages.mean()) / ages.var().mean() ** 0.5, abs=0.005)
    assert table["smd"]["smoker"] == pytest.approx(
        np.ptp(shares) / (shares * (1 - shares)).mean() ** 0.5, abs=0.002
    )


def test_a_small_cell_by_outcome_cannot_be_found_by_subtraction():
    """Two patients with the event have stage C. Neither the level's total nor the class's gives them away."""
    tables = {name: frame.assign(y=frame.y * (frame.stage != "C")) for name, frame in sites().items()}
    tables["s0"].loc[tables["s0"].index[tables["s0"].stage == "C"][:2], "y"] = 1
    results = wardround.run(study(model={"kind": "naive_bayes"}), tables).results
    without, with_event = (
        group["variables"]["stage"] for group in results["table_one"]["by_outcome"]["groups"]
    )
    assert with_event["levels"]["C"] is None
    assert "C" in without["approximate"]
    assert {"A", "B"} & set(with_event["approximate"])


def test_risks_that_err_in_both_directions_are_named_by_site():
    tables = {"low": sites([500], shift=-2.2)["s0"], "usual": sites([500], seed=1)["s0"]}
    tables["high"] = sites([500], seed=2, shift=0.4)["s0"]
    result = wardround.run(study(model={"kind": "glm"}), tables)
    assert re.search(r"too high at low \(.*too low at high \(", notes(result))
    assert "calibration intercept" not in notes(result)
    for site in result.results["calibration_by_site"]["sites"]:
        assert site["observed"] == pytest.approx(tables[site["name"]].y.mean(), abs=0.01)
        assert site["ratio"]["value"] == pytest.approx(site["observed"] / site["expected"])


def test_every_note_says_what_to_do(each_result):
    assert all(
        note["action"] and note["text"].endswith(note["action"]) for note in each_result.results["attention"]
    )


@pytest.mark.parametrize("name", ["glm", "hostile"])
def test_each_table_in_word_has_the_cells_of_the_page(finished, name, tmp_path):
    result = finished(name)
    written = wardround.report(result.folder, export=tmp_path / "export")
    by_kind = {kind: {path.stem for path in written if path.suffix == kind} for kind in (".csv", ".docx")}
    assert by_kind[".docx"] == by_kind[".csv"] | {"tables"}
    [table] = docx.Document(tmp_path / "export" / "metrics.docx").tables
    cells = [[cell.text for cell in row.cells] for row in table.rows]
    assert {first: others for first, *others in cells[1:]} == rows(source(result), "metrics")
