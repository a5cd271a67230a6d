"""Who took part: the flow of patients, the sites, and the patients' characteristics."""

import math
from collections.abc import Iterator

from wardround.common.io.formatting import counted, percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, ReportTable
from wardround.server.report.sections.flow import flow
from wardround.server.results import wording
from wardround.server.results.file import Json


def patients(results: Json) -> Iterator[Block]:
    yield from flow(results)
    yield _sites(results)
    if "classes" in results["curves"]:
        yield _classes(results)
    yield _characteristics(results)


def _sites(results: Json) -> ReportTable:
    sites = results["sites"]
    columns: dict[str, list[Cell]] = {
        "Site": [site["name"] for site in sites],
        "Role": [site["role"] for site in sites],
        "Rows without an outcome": [
            wording.floored(site["without_outcome"], site, results) for site in sites
        ],
        "Rows": [wording.site_count(site, "rows", results) for site in sites],
        "Patients": [wording.site_count(site, "patients", results) for site in sites],
    }
    if wording.unit_of_count(results) == "patient":
        del columns["Rows"]
    note = (
        "Sites are in the order of training. < marks a count below the site's floor (its minimum cell size)."
    )
    if report_parts(results["task"]).has_events:
        columns[wording.events_heading(results)] = [
            wording.site_count(site, "events", results) for site in sites
        ]
        note += " Events are hidden if fewer patients than the floor have the event, or do not have it."
    if any(site["patients"] is None and site["role"] != "left out" for site in sites):
        note += " The patients of a site below its floor still count in every total."
    if any(site["approximate"] for site in sites):
        note += f" {wording.APPROXIMATE}"
    elif not results["privacy"]["noise"]:
        note += " One more site's count is hidden if a small count could be found by subtraction."
    rows = list(zip(*columns.values(), strict=True))
    return ReportTable("sites", "Patients and exclusions by site", list(columns), rows, note, words=(0, 1))


def _classes(results: Json) -> ReportTable:
    tested = results["tested"]
    aucs = {each["class"]: each["auc"] for each in results["curves"]["classes"]}
    rows: list[list[Cell]] = []
    for name, count in tested["classes"].items():
        size = "hidden" if count is None else wording.about(count, tested["approximate"])
        share = "" if count is None else percent(count / tested["rows"])
        rows.append([name, size, share, aucs.get(name, "–")])
    note = "A class with fewer patients than the floor is hidden."
    note += " Counts with ≈ include noise." * tested["approximate"]
    header = ["Class", wording.count_heading(results), "Share", "AUC against the rest"]
    return ReportTable("classes", "Outcome classes in the test data", header, rows, note)


def _characteristics(results: Json) -> ReportTable:
    rows: list[list[Cell]] = []
    noise = results["privacy"]["noise"]
    total = results["flow"]["analysed"]["rows"]
    few = wording.under(results["privacy"]["pooled_floor"], results)
    for variable in results["variables"]:
        name = variable["name"]
        declared = results["study"]["variables"][name]
        if declared["description"].lower() not in ("", name.lower().replace("_", " ")):
            name += f": {declared['description']}"
        name = wording.described(name, declared)
        name += "" if variable["used"] else " (not used)"
        known, missing = variable["rows"], variable["missing"]
        rough = variable["approximate"]
        unknown = few
        if missing is not None:
            unknown = _share(missing, total if known is None else missing + known, "missing" in rough)
        if not known:
            rows.append([name, "", few if known is None else "no values", unknown])
        elif "levels" in variable:
            for i, (level, count) in enumerate(variable["levels"].items()):
                value = few if count is None else _share(count, known, level in rough)
                value = value if noise or count else "none, or merged"
                rows.append([name, level, value, "" if i else unknown])
        else:
            quartiles = _quartiles(variable["quartiles"]) if variable["quartiles"] else "too few values"
            rows.append([name, "median (quartiles)", quartiles, unknown])
    unit = wording.unit_of_count(results)
    note = f"For the {counted(total, unit)} analysed."
    note += f" Each level shows its number of {unit}s, and their share of the known values."
    if unit == "patient" and not results["study"]["id"]:
        note += " Each row counts as one patient."
    if noise:
        protected = any(
            set(variable["approximate"]) & {"missing", *variable.get("levels", ())}
            for variable in results["variables"]
        )
        note += " Quartiles include noise, and may be off by a few ranks."
        note += f" {wording.APPROXIMATE} The other counts are exact." if protected else " Counts are exact."
    else:
        note += " Each site merged its rare values before counting, so counts and quartiles are approximate."
    header = ["Variable", "Level", "Value", "Missing"]
    title = "Patient characteristics"
    return ReportTable("characteristics", title, header, rows, note, words=(0, 1), grouped=True)


def _share(count: int, total: int, approximate: bool) -> str:
    return f"{'≈' * approximate}{count:,} ({percent(count / total)})" if count else "0"


def _quartiles(values: list[float]) -> str:
    low, median, high = map(_three_digits, values)
    return f"{median} ({low} to {high})"


def _three_digits(value: float) -> str:
    """Without trailing zeros. Each value has its own, or a skewed column's median would read as 0."""
    decimals = max(2 - math.floor(math.log10(abs(value) or 1)), 0)
    return f"{round(value, decimals) + 0.0:,.12g}".replace("-", "−")
