"""Who took part: the flow of patients, the sites, and the patients' characteristics."""

from collections.abc import Iterator

from wardround.common.io.formatting import counted, percent
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, ReportTable
from wardround.server.report.sections.flow import flow
from wardround.server.report.sections.survival import follow_up
from wardround.server.report.sections.table_one import tables
from wardround.server.results import wording
from wardround.server.results.file import Json


def patients(results: Json) -> Iterator[Block]:
    yield from flow(results)
    yield _sites(results)
    if "classes" in results["curves"]:
        yield _classes(results)
    yield from tables(results)
    yield from follow_up(results)
    if results["sample_size"]:
        yield _sample_size(results["sample_size"])


def _sites(results: Json) -> ReportTable:
    sites = results["sites"]
    columns: dict[str, list[Cell]] = {
        "Site": [site["name"] for site in sites],
        "Role": [wording.role(site) for site in sites],
        "Rows without an outcome": [
            wording.floored(site["without_outcome"], site, results) for site in sites
        ],
        "Rows": [wording.site_count(site, "rows", results) for site in sites],
        "Patients": [wording.site_count(site, "patients", results) for site in sites],
    }
    if wording.unit_of_count(results) == "patient":
        del columns["Rows"]
    note = "Sites are in the order of training. " * bool(results["model"]["sites"])
    note += "< marks a count below the site's floor (its minimum cell size)."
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


def _sample_size(size: Json) -> ReportTable:
    rows: list[list[Cell]] = [
        [each["criterion"], each["needed"], "yes" if size["patients"] >= each["needed"] else "no"]
        for each in size["criteria"]
    ]
    note = f"The study had {counted(size['patients'], 'patient')} for {size['purpose']}. {size['basis']}"
    return ReportTable(
        "sample-size", "Sample size by Riley's criteria", ["Aim", "Patients needed", "Met"], rows, note
    )
