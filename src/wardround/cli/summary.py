"""A study in the terminal: its progress, and the closing tables."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wardround.api.result import Result
from wardround.cli.terminal import say, show, show_table
from wardround.common.io.formatting import METRICS, counted, number, with_interval
from wardround.common.outcomes import report_parts
from wardround.server.coordinator import MODEL, REPORT, Progress
from wardround.server.protocol.time_left import TimeLeft
from wardround.server.results import wording
from wardround.server.results.file import Json

MOST_SITES = 15  # In the terminal's table.


@contextmanager
def progress_bar() -> Iterator[Progress]:
    left = TimeLeft()

    def in_a_log(done: int, expected: int | None) -> None:
        left.note(done, expected)
        if done % 10 == 0:
            say(f"Round {done} of about {expected}" + (f"; {left}" if str(left) else ""))

    def in_a_terminal(done: int, expected: int | None) -> None:
        left.note(done, expected)
        bar.update(task, completed=done, total=expected, description=str(left))

    if not sys.stderr.isatty():  # A line now and then serves better there.
        yield in_a_log
        return
    from rich import progress
    from rich.console import Console

    columns = "Rounds", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, "{task.description}", console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None)
        yield in_a_terminal


def show_result(result: Result) -> None:
    results = result.results
    model = results["model"]
    sites = len(model["sites"]) or results["tested"]["sites"]
    show(f"{results['study']['name']}: {model['kind']}, {counted(sites, 'site')}, {results['rounds']} rounds")
    if results["tested"]:
        scheme = results["validation"]["scheme"]
        how = (
            f"{scheme.capitalize()} validation"
            if scheme in ("external", "temporal")
            else f"Validated by {scheme}"
        )
        show(f"{how} on {wording.tested_size(results)}, pooled over sites.")
        metrics = [(METRICS[name], with_interval(metric)) for name, metric in results["metrics"].items()]
        show_table(["Metric", "Value (95% interval)"], metrics)
    _show_sites(results)
    if baselines := results["baselines"]:
        names = list(baselines[0]["metrics"])
        rows = [
            (b["name"], f"{b['rows']:,}", *(number(b["metrics"][name]) for name in names)) for b in baselines
        ]
        show_table(["Baseline", "Test rows", *(METRICS[name] for name in names)], rows)
    for own in results["comparators"].values():
        show(own["sentence"])
    if results["recalibration"] and result.folder:
        show(
            f"The metrics are those of the model as it was given. The recalibrated one is {result.folder / MODEL}."
        )
    for note in results["attention"]:
        show(f"Note: {note['text']}")
    if result.folder and (result.folder / REPORT).exists():
        show(f"Report: {result.folder / REPORT}")
    if results["comparison"]:
        _show_comparison(results["comparison"])


def _show_sites(results: Json) -> None:
    sites = results["sites"]
    metric = report_parts(results["task"]).site_metric
    if len(sites) > MOST_SITES:
        show(f"The {MOST_SITES} largest of {len(sites)} sites:")
        sites = sorted(sites, key=lambda site: -(site["patients"] or 0))[:MOST_SITES]
    columns = {
        "Site": [site["name"] for site in sites],
        "Role": [wording.role(site) for site in sites],
        "Patients": [wording.site_count(site, "patients", results) for site in sites],
    }
    if wording.unit_of_count(results) == "row":
        columns["Rows"] = [wording.site_count(site, "rows", results) for site in sites]
    if report_parts(results["task"]).has_events:
        columns[wording.events_heading(results)] = [
            wording.site_count(site, "events", results) for site in sites
        ]
    if results["tested"]:
        columns[METRICS[metric]] = [_own_metric(site, metric) for site in sites]
    show_table(list(columns), zip(*columns.values(), strict=True))
    if any(site["approximate"] for site in sites):
        show(wording.APPROXIMATE)


def _own_metric(site: Json, metric: str) -> str:
    if site["metrics_hidden"]:
        return "hidden"
    return with_interval(site["metrics"].get(metric)) if site["metrics"] else ""


def _show_comparison(comparison: Json) -> None:
    metric = comparison["judged_by"]
    rows = []
    for i, arm in enumerate(comparison["arms"]):
        difference = with_interval(arm["differences"].get(metric)) if i else ""
        rows.append((arm["name"], with_interval(arm["metrics"].get(metric)), difference))
    show_table(["Arm", METRICS[metric], f"Difference from {comparison['reference']}"], rows)
    for arm in comparison["arms"][1:]:
        show(arm["sentence"])
