"""What the report says, read from its HTML."""

import copy
import html
import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from pages import part, rows, source, words
from simulated import on_disk

import wardround
from wardround.cli.summary import show_result
from wardround.common.io.formatting import with_interval
from wardround.server.report import page, render_page
from wardround.server.report.drawing.svg import Axis, shorten, text_width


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
        ("unvalidated", "No patient was used to test it", "AUC"),
        ("two test events", "Not known", "AUC 0"),
        ("comparison", "Did virtual patients help?", "Not tested"),
        ("regression arms", "Was any arm better than “all”?", "augmentation"),
    ],
)
def test_the_first_screen_claims_only_what_was_tested(finished, name, says, denies):
    result = finished(name)
    summary = words(result._repr_html_())
    assert says in summary
    assert denies not in summary
    assert summary in words(source(result))
    plain = summary.replace(" .", ".").replace(" ,", ",")
    assert all(
        note["text"].replace("`", "") in plain.replace("`", "") for note in result.results["attention"]
    )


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
        (["worse"] * 3, "Did virtual patients help? No Virtual"),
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


def test_a_skewed_columns_quartiles_keep_their_digits(finished):
    results = copy.deepcopy(finished("binary").results)
    results["variables"][0]["quartiles"] = [0.012, 0.0456, 1520.0]
    assert rows(render_page(results), "characteristics")["age (years)"][1] == "0.0456 (0.012 to 1,520)"


def test_the_drawn_roc_curve_has_the_reported_area(finished):
    result = finished("binary")
    guide, curve = (
        np.array([point.split(",") for point in points.split()], float)
        for points in re.findall(r'<polyline points="([^"]+)"', part(source(result), "curves"))[:2]
    )
    x, y = ((curve - guide[0]) / (guide[1] - guide[0])).T
    assert np.trapezoid(y, x) == pytest.approx(result.metrics.value["auc"], abs=0.01)


def count(cell):
    return int(re.match(r"≈?([\d,]+)", cell)[1].replace(",", ""))


def test_small_cells_stay_hidden_and_count_in_the_totals(finished, pooled):
    text, table = source(finished("small cells")), pooled("small cells").dropna(subset="y")
    sites, forest = rows(text, "sites"), rows(text, "forest")
    assert sites["tiny"] == ["trained and tested", "0", "<5", "hidden"]
    assert sites["a"][1] == "<5"
    assert sites["few"][-1] == sites["none"][-1] == forest["few"][-1] == forest["none"][-1] == "hidden"
    for column, truth in ((-2, table.y.groupby(level=0).size()), (-1, table.y.groupby(level=0).sum())):
        shown = {
            name: cells[column] for name, cells in sites.items() if cells[column] not in ("<5", "hidden")
        }
        # One is approximate, or the total would give back those that are hidden.
        assert sum("≈" in cell for cell in shown.values()) == 1
        assert all(abs(count(cell) - truth[name]) <= 3 * ("≈" in cell) for name, cell in shown.items())
    assert "A count with ≈ may be off" in part(text, "sites")
    assert "Few or no rows without an outcome" in part(text, "flow")
    assert f">750 patients, {table.y.sum():.0f} events" in part(text, "flow")  # With the tiny site's three.


def test_a_small_site_without_partners_is_left_out(finished):
    text = source(finished("left out"))
    assert rows(text, "sites")["tiny"] == ["left out", "0", "<5", "hidden"]
    assert "1 site too small to join" in part(text, "flow") and "153" not in words(part(text, "flow"))
    assert "secure aggregation" not in part(text, "methods")
    assert "Some sums came from only one site" in part(text, "privacy")


def test_a_rare_class_is_hidden_and_the_others_are_approximate(finished, pooled):
    text, truth = source(finished("multiclass")), pooled("multiclass").y.value_counts()
    *shown, rare = (cells[0] for cells in rows(text, "classes").values())
    assert rare == "hidden"
    assert all(cell[0] == "≈" and abs(count(cell) - truth[k]) <= 3 for k, cell in enumerate(shown))
    assert "≈" not in part(text, "flow")  # Their total is exact.


def test_a_rare_level_is_hidden_and_one_count_shields_it(finished, pooled):
    text, truth = part(source(finished("rare values")), "characteristics"), pooled("rare values").sex
    shown = dict(re.findall(r" (f|m|x|nobody) ([<≈]?\d+)", words(text)))
    assert (shown["x"], shown["nobody"], rows(text, "characteristics")["age (years)"][-1]) == (
        "<5",
        "0",
        "<5",
    )
    assert sorted("≈" in shown[level] for level in "fm") == [False, True]
    assert all(abs(count(shown[k]) - (truth == k).sum()) <= 3 * ("≈" in shown[k]) for k in "fm")
    assert "A count with ≈ may be off" in text
    assert "≈" not in source(finished("binary")).partition('id="characteristics-by-site"')[0]


def test_a_hidden_site_among_those_held_out_makes_both_parts_approximate(finished):
    text = source(finished("small held out"))
    _, analysed, trained, tested = re.findall(r"(≈?\d+) patients", words(part(text, "flow")))
    assert (analysed, trained[0], tested[0]) == ("754", "≈", "≈")
    assert count(trained) + count(tested) == 754 and abs(count(tested) - 304) <= 3
    assert rows(text, "forest")["All patients pooled"][0] == tested
    assert f"{tested} test patients" in words(text)


def test_no_count_is_negative_and_the_sites_add_up(each_result):
    results, text = each_result.results, source(each_result)
    for key in ("flow", "sites", "classes"):
        assert f'id="{key}"' not in text or not re.search(r"[-−]\d", words(part(text, key)))
    hidden = [site for site in results["sites"] if site["patients"] is None and site["role"] != "left out"]
    rest = results["flow"]["analysed"]["patients"] - sum(site["patients"] or 0 for site in results["sites"])
    assert len(hidden) <= rest <= 4 * len(hidden)


def test_rows_are_not_called_patients(finished):
    text = source(finished("repeated visits"))
    assert "225 patients, 450 rows" in part(text, "flow") and "151 rows with the event" in part(text, "flow")
    for said in ("225 patients (450 rows)", "450 test rows, among them 151 rows", "a row with the outcome"):
        assert said in words(text)
    assert not re.search(r"450 (\w+ )?patients|\d events", words(text))


def test_hidden_rows_are_not_said_to_be_under_the_floor(finished):
    """The floor counts patients, and this site has twelve rows."""
    text = source(finished("long and small"))
    assert rows(text, "sites")["tiny"][2:] == ["<5 patients", "<5", "hidden"]
    assert rows(text, "forest")["tiny"][0] == "<5 patients"


def test_the_terminal_marks_counts_as_the_report_does(finished, capsys):
    show_result(finished("long and small"))
    shown = capsys.readouterr().out
    assert "on 462 rows" in shown and "A count with ≈ may be off" in shown
    assert re.search(r"tiny +trained and tested +<5 +<5 patients +hidden", shown)


@pytest.mark.parametrize("name", ["binary", "multiclass", "regression", "comparison", "regression arms"])
def test_without_calibration_bands_no_empty_plot_is_drawn(finished, name):
    results = copy.deepcopy(finished(name).results)
    assert "not drawn" not in render_page(results)
    first, *others = results["comparison"]["arms"] if results["comparison"] else [results]
    results["curves"]["calibration"] = first["curves"]["calibration"] = []
    if others:
        text = render_page(results)
        assert f"Calibration is not drawn for {first['name']}:" in text and "<h3>Calibration" in text
    for arm in others:
        arm["curves"]["calibration"] = []
    text = render_page(results)
    assert "Calibration is not drawn:" in text
    assert not re.search(r"<h\d>(Calibration|Mean residual)|Bars are", text)
    assert ("<h3>ROC" in text) == (results["task"] != "regression")


def test_every_membership_test_is_shown(finished):
    result = finished("comparison")
    pooled, text = result.results["fidelity"], source(result)
    figures = [each[test] for test in ("membership_auc", "density_auc") for each in (pooled, pooled["rare"])]
    assert rows(text, "virtual-privacy")["All sites"][1:] == [f"{figure:.3f}" for figure in figures]


def test_a_floor_of_one_is_not_called_safe(binary_study, tmp_path):
    content, tables = binary_study
    study, sites = on_disk(tmp_path, content, tables)
    (sites / "a.toml").write_text("floor = 1")
    text = source(wardround.run(study, sites, tmp_path / "run"))
    privacy = words(part(text, "privacy"))
    assert "a (floor 1)" in privacy and "exact values can leave" in privacy
    assert "No patient's row left" not in privacy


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
    for table in filter(None, results["table_one"].values()):
        table["smd"] |= dict.fromkeys(names, 0.1)
        for group in table["groups"]:
            group["variables"] |= dict.fromkeys(names, group["variables"]["age"])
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
