"""How well the model predicts: pooled, at each site, in subgroups, and beside baselines."""

from collections.abc import Iterator

from wardround.common.io.formatting import METRICS, counted, number, percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import (
    Block,
    Cell,
    Header,
    IntervalJson,
    Precise,
    ReportTable,
    Text,
    forest_axis,
    mark,
)
from wardround.server.report.drawing.svg import Axis
from wardround.server.report.sections.curves import curves, missing_bands
from wardround.server.report.sections.survival import horizons
from wardround.server.results import wording
from wardround.server.results.file import Json

FEW_SITES = 15  # With more, those without an estimate are counted and not listed.
CHANCE = {"auc": 0.5, "c_index": 0.5, "r2": 0}
WIDEST_RATIO = 10
MEANINGS = {
    "c_index": "Ranking of patients by who has the event first: 0.5 is chance and 1 is perfect",
    "integrated_brier": "The mean Brier score up to the last horizon; lower is better",
    "auc": "Ranking of patients: 0.5 is chance and 1 is perfect",
    "average_precision": "Area under the precision-recall curve; chance is the event rate",
    "accuracy": "Share classified correctly",
    "balanced_accuracy": "Mean of the classes' sensitivities",
    "sensitivity": "Share of events with a risk at or above the threshold",
    "specificity": "Share of non-events with a risk below the threshold",
    "brier": "Mean squared error of the probabilities; lower is better",
    "log_loss": "Penalizes confident mistakes; lower is better",
    "calibration_slope": "1 is ideal; below 1, risks are too extreme",
    "calibration_intercept": "0 is ideal; below 0, risks are too high",
    "det_score": "Median ratio of the false positive to the false negative rate",
    "mean_risk": "Should equal the event rate",
    "event_rate": "Share with the outcome",
    "mse": "Mean squared error; lower is better",
    "r2": "Share of variance explained: 0 is no better than the mean",
    "explained_variance": "The same, but it ignores a constant error",
    "median_absolute_error": "Half of the errors are smaller than this",
    "bias": "Predicted minus observed; 0 is ideal",
}


def performance(results: Json) -> Iterator[Block]:
    if not results["tested"]:
        return
    if figure := curves(results):
        yield figure
    if reason := missing_bands(results):
        yield Text([reason])
    rows: list[list[Cell]] = [
        [METRICS[name], metric if results["curves"] else "hidden", MEANINGS.get(name, "")]
        for name, metric in results["metrics"].items()
    ]
    note = f"On {wording.tested_size(results)}. Each was scored by a model that was not trained on it."
    if results["horizons"]:
        first = wording.duration(results["horizons"][0]["horizon"], results)
        note += f" The AUC, Brier score, mean risk and event rate are at {first}, allowing for censoring."
    elif results["model"]["threshold"]:
        is_one = (
            results["table_one"] or results["study"]["validation"]["threshold"]
        )  # Earlier versions had several.
        threshold = (
            number(results["model"]["threshold"])
            if is_one
            else "the event rate in each model's training data"
        )
        note += f" The threshold is {threshold}. To choose another, set validation.threshold."
    if results["privacy"]["noise"] and results["curves"]:
        note += " The metrics include a little noise, and so do their intervals."
    if comparison := results["comparison"]:
        note += f" They are from the arm “{comparison['reference']}” with its first seed."
    header = ["Metric", "Value (95% interval)", "How to read it"]
    yield ReportTable("metrics", "Pooled metrics", header, rows, note, words=(0, 2))
    yield from horizons(results)
    if results["baselines"]:
        yield _baselines(results)
    if line := results["recalibration"]:
        yield _recalibration(line, results)


def _recalibration(line: Json, results: Json) -> ReportTable:
    labels = results["study"]["outcome"]["levels"]
    intercepts = (
        zip((f"Intercept, {label}" for label in labels), line["intercept"], strict=True)
        if labels
        else [("Intercept", line["intercept"])]
    )
    rows: list[list[Cell]] = [
        [name, Precise(value)] for name, value in (*intercepts, ("Slope", line["slope"]))
    ]
    note = (
        "The updated score is the intercept plus the slope times the old one. "
        "This run's model.json is the updated model."
        " Both include noise. It was fitted on these patients, so it has not been validated. "
        "All other results are of the model as it was given."
    )
    return ReportTable("recalibration", "Recalibration", ["Term", "Value"], rows, note)


def _baselines(results: Json) -> ReportTable:
    names = list(results["baselines"][0]["metrics"])
    own = {name: results["metrics"][name]["value"] for name in names}
    size = wording.about(results["tested"]["rows"], wording.split_is_approximate(results))
    entries: list[Json] = [{"name": "This study's model", "rows": size, "metrics": own}]
    entries += results["baselines"]
    values = [[{"value": entry["metrics"][n], "low": None, "high": None} for n in names] for entry in entries]
    axis = forest_axis(METRICS[names[0]], [each[0] for each in values], own[names[0]])
    rows = [[e["name"], e["rows"], mark(each[0]), *each] for e, each in zip(entries, values, strict=True)]
    note = (
        "On the study's own folds. Pooled models use all training rows in one place, which needs a simulation."
        " A site alone is scored on the folds in which it trains, so its test rows can differ."
    )
    header: Header = ["Model", "Test rows", axis, *(METRICS[name] for name in names)]
    return ReportTable("baselines", "Baselines", header, rows, note)


def new_site_name(results: Json) -> str:
    """In k-fold every tested site also trained, so its interval says nothing about a new hospital."""
    return (
        "A further site that trains"
        if results["validation"]["scheme"] in ("kfold", "temporal")
        else "A new hospital"
    )


def _too_few(results: Json) -> str:
    where = " in an outcome class" if report_parts(results["task"]).has_classes else ""
    return f"fewer patients than the floor{where}"


def by_site(results: Json) -> Iterator[Block]:
    yield from _forest(results)
    if results["calibration_by_site"]:
        yield _site_calibration(results, results["calibration_by_site"])


def _site_calibration(results: Json, found: Json) -> ReportTable:
    measure = found["measure"]
    is_ratio = measure == "ratio"
    name, write = ("Observed / expected", percent) if is_ratio else ("Predicted − observed", number)
    rows: list[list[Cell]] = [
        [site["name"], write(site["observed"]), write(site["expected"]), mark(site[measure]), site[measure]]
        for site in found["sites"]
    ]
    note = "Over 1, a site had more events than predicted." if is_ratio else "The mean error at each site."
    totals: list[list[Cell]] = []
    if spread := found["summary"]:
        totals.append(
            ["Random-effects summary", "", "", mark(spread["summary"], "diamond"), spread["summary"]]
        )
        note += f" The summary combines {spread['sites']} sites, with an I² of {percent(spread['i2'])}."
        if (new := spread["new_site"])["value"] is not None:
            totals.append([new_site_name(results), "", "", mark(new, "range"), new])
            note += " The last row is a 95% prediction interval."
    intervals = [row[-1] for row in (*rows, *totals) if isinstance(row[-1], dict)]
    ends = [end for interval in intervals for end in interval.values()]
    axis = Axis.ratios(name, ends, WIDEST_RATIO) if is_ratio else forest_axis(name, intervals, 0)
    header: Header = [
        "Site",
        "Observed",
        "Expected" if is_ratio else "Predicted",
        axis,
        f"{name} (95% interval)",
    ]
    return ReportTable(
        "site-calibration",
        "Calibration by site",
        header,
        rows,
        note + " The values include a little noise.",
        totals,
    )


def _site_metric(results: Json) -> str:
    """Results of earlier versions summarized another."""
    if results["table_one"]:
        return report_parts(results["task"]).site_metric
    return {"regression": "mse", "multiclass": "accuracy"}.get(results["task"], "auc")


def _forest(results: Json) -> Iterator[Block]:
    metric = _site_metric(results)
    tested = [site for site in results["sites"] if site["metrics"] or site["metrics_hidden"]]
    known = [site for site in tested if metric in site["metrics"]]
    listed = tested if len(tested) <= FEW_SITES else sorted(known, key=lambda site: -site["rows"])
    if not tested:
        return
    rows: list[list[Cell]] = []
    for site in listed:
        own = site["metrics"].get(metric)
        value = own or ("hidden" if site["metrics_hidden"] else "undefined")
        size = wording.site_count(site | site["tested"], "rows", results)
        size = "hidden" if site["tested"]["rows"] is None and site["rows"] else size
        rows.append([site["name"], size, mark(own), value])
    pooled: IntervalJson = results["metrics"][metric]
    size = wording.about(results["tested"]["rows"], wording.split_is_approximate(results))
    totals: list[list[Cell]] = [["All patients pooled", size, mark(pooled, "diamond"), pooled]]
    note = "Results for each site's own test patients, with 95% intervals."
    note += " The values include a little noise." * (results["privacy"]["noise"] and bool(known))
    if spread := results["heterogeneity"]:
        totals.append(["Random-effects summary", "", mark(spread["summary"], "diamond"), spread["summary"]])
        scale = {"mse": "log", "r2": "log(1 − R²)"}.get(metric, "log odds")
        note += (
            f" The summary combines {spread['sites']} sites: I² is {percent(spread['i2'])}, and τ² is"
            f" {number(spread['tau2'])} on the {scale} scale."
        )
        if perfect := len(known) - spread["sites"]:
            note += f" It leaves out {counted(perfect, 'site')} with the highest or lowest possible value."
        if (new := spread["new_site"])["value"] is not None:
            totals.append([new_site_name(results), "", mark(new, "range"), new])
            note += " The last row is a 95% prediction interval."
    if hidden := sum(site["metrics_hidden"] for site in tested):
        note += f" Results are hidden for {counted(hidden, 'site')} with {_too_few(results)}."
    if undefined := len(tested) - len(known) - hidden:
        note += f" Results are undefined for {counted(undefined, 'site')} where outcomes hardly differ."
    intervals = [row[3] for row in (*rows, *totals) if isinstance(row[3], dict)]
    axis = forest_axis(METRICS[metric], intervals, CHANCE.get(metric))
    header: Header = ["Site", wording.count_heading(results), axis, f"{METRICS[metric]} (95% interval)"]
    totals = totals if results["curves"] else []
    yield ReportTable("forest", f"{METRICS[metric]} by site", header, rows, note, totals)


def subgroups(results: Json) -> Iterator[Block]:
    if not (groups := results["subgroups"]):
        return
    metric = _site_metric(results)
    extra = [name for name in report_parts(results["task"]).subgroup_metrics if name != metric]
    overall = results["metrics"][metric]
    axis = forest_axis(METRICS[metric], [g["metrics"].get(metric, {}) for g in groups], overall["value"])
    forest: list[list[Cell]] = []
    details: list[list[Cell]] = []
    for group in groups:
        own = group["metrics"]
        gap = "undefined" if own else "hidden"
        name = [group["variable"], group["level"]]
        size = "hidden" if group["rows"] is None else wording.about(group["rows"], group["approximate"])
        forest.append([*name, size, mark(own.get(metric)), own.get(metric, gap)])
        details.append([*name, *(own.get(other, gap) for other in extra)])
    note = f"The grey line is the value for all patients. A subgroup with {_too_few(results)} is hidden."
    if results["privacy"]["noise"]:
        note += " The metrics, their intervals and counts with ≈ include noise."
    else:
        note += " A subgroup leaves out the sites where it has fewer patients than the floor."
    value = f"{METRICS[metric]} (95% interval)"
    header: Header = ["Variable", "Subgroup", wording.count_heading(results), axis, value]
    title = f"{METRICS[metric]} by subgroup"
    yield ReportTable("subgroup-forest", title, header, forest, note, words=(0, 1), grouped=True)
    header = ["Variable", "Subgroup", *(METRICS[name] for name in extra)]
    title = "Other metrics by subgroup, with 95% intervals"
    yield ReportTable("subgroup-metrics", title, header, details, words=(0, 1), grouped=True)
