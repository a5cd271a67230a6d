"""What the report says, read from its HTML."""

import copy
import html
import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.common.wording import with_interval
from wardround.server.report import page, render_page
from wardround.server.report.svg import Axis, shorten, text_width


def source(result):
    return (result.folder / "report.html").read_text("utf-8")


def part(text, key):
    return re.search(rf'<(figure|section) id="{key}".*?</\1>', text, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", markup, flags=re.S)).split())


def rows(text, key):
    """A table's cells, by the first of each row."""
    found = [
        [words(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)]
        for row in re.findall(r"<tr.*?</tr>", part(text, key), re.S)
    ]
    return {cells[0]: cells[1:] for cells in found if cells}


def test_every_run_writes_the_report_that_its_results_give(each_result):
    text = source(each_result)
    assert text == render_page(json.loads((each_result.folder / "results.json").read_text()))
    assert not re.search(r"\b(None|nan|inf)\b", text)
    anchors = re.findall(r' id="([^"]+)"', text)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]+)"', text)) <= set(anchors)


def test_the_study_shown_is_the_study_that_ran(each_result):
    shown = tomllib.loads(html.unescape(re.search(r"<pre[^>]*>(.*)</pre>", source(each_result), re.S)[1]))
    assert wardround.Study.load(shown).model_dump(mode="json") == each_result.results["study"]
    assert list(shown["comparison"]["arms"]) == list(each_result.results["study"]["comparison"]["arms"])


@pytest.mark.parametrize(
    ("name", "says", "denies"),
    [
        ("binary", "hospitals that it never saw", "same hospitals"),
        ("holdout", "Held out of training: c.", "new hospital"),
        ("two sites", "says nothing about other hospitals", "never saw"),
        ("unvalidated", "none tested it", "AUC"),
        ("two test events", "Not known", "AUC 0"),
        ("comparison", "Did augmentation help?", "Not tested"),
        ("regression arms", "Did any arm beat “all”?", "augmentation"),
    ],
)
def test_the_first_screen_claims_only_what_was_tested(finished, name, says, denies):
    result = finished(name)
    summary = words(result._repr_html_())
    assert says in summary
    assert denies not in summary
    assert summary in words(source(result))
    assert all(note["text"] in summary for note in result.results["attention"])


def test_kfold_promises_nothing_for_a_new_hospital(finished):
    results = copy.deepcopy(finished("binary").results)
    assert "new hospital" in render_page(results)
    results["validation"]["scheme"] = "kfold"
    assert "new hospital" not in render_page(results)


@pytest.mark.parametrize(
    ("verdicts", "headline"),
    [
        (["better", "worse", "no detectable difference"], "1 arm of 3 did better"),
        (["worse", "worse", "no detectable difference"], "No detectable gain"),
        (["worse"] * 3, "Did augmentation help? No Worse"),
    ],
)
def test_the_verdict_follows_the_arms(finished, verdicts, headline):
    results = copy.deepcopy(finished("comparison").results)
    for arm, verdict in zip(results["comparison"]["arms"][1:], verdicts, strict=True):
        arm["verdict"] = verdict
    assert headline in words(page.render_summary(results))


def test_the_tables_hold_the_results(finished):
    result = finished("binary")
    text, results = source(result), result.results
    assert rows(text, "metrics")["AUC"][0] == with_interval(results["metrics"]["auc"])
    forest = rows(text, "forest")
    assert forest["b"][-1] == with_interval(results["sites"][1]["metrics"]["auc"])
    assert forest["A new hospital"][-1] == with_interval(results["heterogeneity"]["new_site"])


def test_characteristics_are_those_of_the_pooled_rows(finished, binary_study):
    table, shown = pd.concat(binary_study[1].values()), rows(source(finished("binary")), "characteristics")
    assert shown["sex"][1] == f"{(table.sex == 'f').sum()} ({(table.sex == 'f').mean():.0%})"
    assert shown["marker"][2] == "90 (20%)"
    assert shown["smoker"][1] == "0 (0 to 1)"  # Nothing in between, which interpolation would give.
    quartiles = [float(n) for n in re.findall(r"[\d.]+", shown["age (years)"][1])]
    assert quartiles == pytest.approx(table.age.quantile([0.5, 0.25, 0.75]).tolist(), abs=1)


def test_the_drawn_roc_curve_has_the_reported_area(finished):
    result = finished("binary")
    guide, curve = (
        np.array([point.split(",") for point in points.split()], float)
        for points in re.findall(r'<polyline points="([^"]+)"', part(source(result), "curves"))[:2]
    )
    x, y = ((curve - guide[0]) / (guide[1] - guide[0])).T
    assert np.trapezoid(y, x) == pytest.approx(result.metrics.value["auc"], abs=0.01)


def test_small_cells_stay_hidden(finished):
    text = source(finished("small cells"))
    sites, forest = rows(text, "sites"), rows(text, "forest")
    assert sites["tiny"][:3] == ["left out", "0", "<5"]
    assert sites["a"][1] == "<5"
    assert (sites["few"][-1], sites["none"][-1]) == ("hidden", "0")
    assert sum(sites[name][-1] == "hidden" for name in "abc") == 1  # Or the total would give back the two.
    assert (forest["few"][-1], forest["none"][-1]) == ("hidden", "undefined")
    assert "A few rows without an outcome" in part(text, "flow")
    assert "747 patients" in part(text, "flow")  # Without the three at the tiny site.


def test_a_rare_class_takes_another_into_hiding(finished):
    counts = [cells[0] for cells in rows(source(finished("multiclass")), "classes").values()]
    assert counts[3] == "hidden"
    assert counts.count("hidden") == 2


def test_rows_are_not_called_patients(finished):
    text = source(finished("repeated visits"))
    assert "225 patients, 450 rows" in part(text, "flow")
    assert "450 test rows" in words(text)


def test_tripod_claims_no_part_that_is_absent(finished):
    assert rows(source(finished("binary")), "tripod-items")["23a"][1].startswith("Table")
    for name in ("unvalidated", "two test events"):
        items = rows(source(finished(name)), "tripod-items")
        assert items["23a"][1:] == items["12d, 23b"][1:] == ["–", "All of it"]


def test_methods_tell_what_ran_and_not_what_was_asked(finished):
    methods = words(part(source(finished("two sites")), "methods"))
    assert "5-fold cross-validation within the sites" in methods
    assert "leaving out" not in methods
    assert "virtual" not in methods


def test_a_models_own_ranking_is_shown_in_order(finished):
    results = finished("binary").results | {"ranking": {"age": 0.2, "marker": 0.7, "sex": 0.1}}
    assert list(rows(render_page(results), "ranking")) == ["marker", "age", "sex"]


def test_a_large_study_stays_under_three_megabytes(finished):
    results = copy.deepcopy(finished("comparison").results)
    names = [f"variable {i}" for i in range(1000)]
    results["study"]["variables"] |= dict.fromkeys(names, results["study"]["variables"]["age"])
    results["variables"] += [results["variables"][0] | {"name": name} for name in names]
    site = results["sites"][0]
    site["columns"] |= dict.fromkeys(names, site["columns"]["age"] | {"status": "alias"})
    site["missing"] |= dict.fromkeys(names, 0.25)
    results["sites"] = [site | {"name": f"site {i}"} for i in range(120)]
    text = render_page(results)
    assert len(text.encode()) < 3e6
    assert "Of 120 sites, the 100 largest are shown" in text
    assert len(rows(text, "forest")) == 120 + 3


def test_a_fault_in_drawing_loses_nothing(binary_study, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(page, "render_page", lambda _: 1 / 0)
    wardround.run(*binary_study, tmp_path, overrides={"validation.scheme": "none"})
    assert {"model.json", "results.json"} <= {path.name for path in tmp_path.iterdir()}
    assert "could not be drawn" in caplog.text


def test_axes_hold_their_values_at_any_scale():
    rng = np.random.default_rng(0)
    for _ in range(500):
        values = (
            rng.normal(rng.choice([0, 100]), rng.choice([0, 1]), 3) * 10.0 ** rng.integers(-8, 12)
        ).tolist()
        for axis in (Axis.around("", values, 4), Axis.snug("", values)):
            assert all(-1e-6 <= axis.share(value) <= 1 + 1e-6 for value in values)
            assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 6


def test_long_names_keep_the_ends_that_tell_them_apart():
    short = [shorten(f"University Hospital of the Region, ward {ward}", 150) for ward in "AB"]
    assert short[0] != short[1]
    assert max(map(text_width, short)) <= 150


def test_doubtful_columns_are_listed_and_plain_renames_are_not(finished):
    results = copy.deepcopy(finished("binary").results)
    a, b, c = (site["columns"]["age"] for site in results["sites"])
    a |= {"status": "confirmed", "source": "Alter"}
    b |= {"status": "flexible", "source": "Leeftijd", "impossible": None}
    c |= {"status": "absent", "source": None, "suggestion": "Edad"}
    text = render_page(results)
    assert rows(text, "conversions") == {
        "b": ["age", "Leeftijd", "automatic, unconfirmed", "", "0", "<5"],
        "c": ["age", "", "not used; may be Edad", "", "0", "0"],
    }
    assert all(key in part(text, "map") for key in ("declared", "unconfirmed", "absent"))
