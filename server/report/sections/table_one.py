"""Table 1: the patients in all, by outcome, by site, and beside those that a model was developed on."""

import math
from collections.abc import Iterator

from wardround.common.io.formatting import counted, percent
from wardround.server.report.blocks import Cell, ReportTable
from wardround.server.results import wording
from wardround.server.results.file import Json

_SMD = "A standardized mean difference (SMD) over 0.1 is usually taken to matter."
_SPLIT = {
    "against_development": ("development", "Patients of the development and of this validation", "mean (SD)"),
    "by_outcome": ("characteristics-by-outcome", "Patient characteristics by outcome", "mean (SD)"),
    "by_site": ("characteristics-by-site", "Patient characteristics by site", "median (quartiles)"),
}


def tables(results: Json) -> Iterator[ReportTable]:
    yield _overall(results)
    for name in _SPLIT:
        if table := results["table_one"].get(name):
            yield _split(name, table, results)


def _overall(results: Json) -> ReportTable:
    rows: list[list[Cell]] = []
    noise = results["privacy"]["noise"]
    total = results["flow"]["analysed"]["rows"]
    few = wording.under(results["privacy"]["pooled_floor"], results)
    for variable in results["variables"]:
        name = _title(variable["name"], results) + ("" if variable["used"] else " (not used)")
        lines = _lines(variable, "median (quartiles)", few)
        if not noise:
            lines = {level: "none, or merged" if value == "0" else value for level, value in lines.items()}
        unknown = _missing(variable, total, few)
        rows += [[name, level, value, "" if i else unknown] for i, (level, value) in enumerate(lines.items())]
    unit = wording.unit_of_count(results)
    note = f"For the {counted(total, unit)} analysed."
    note += f" Each level shows its number of {unit}s, and their share of the known values."
    if unit == "patient" and not results["study"]["id"]:
        note += " Each row counts as one patient."
    if noise:
        protected = any("≈" in str(cell) for row in rows for cell in row[2:])
        note += " Quartiles include noise, and may be off by a few ranks."
        note += f" {wording.APPROXIMATE} The other counts are exact." if protected else " Counts are exact."
    else:
        note += " Each site merged its rare values before counting, so counts and quartiles are approximate."
    header = ["Variable", "Level", "Value", "Missing"]
    return ReportTable(
        "characteristics", "Patient characteristics", header, rows, note, words=(0, 1), grouped=True
    )


def _split(which: str, table: Json, results: Json) -> ReportTable:
    key, title, measure = _SPLIT[which]
    groups = table["groups"]
    if groups[0]["rows"] is None:
        measure = "median (quartiles)"
    fews = [
        wording.under(group.get("floor", results["privacy"]["pooled_floor"]), results) for group in groups
    ]
    sizes = [
        wording.about(group["rows"], group.get("approximate", False)) if group["rows"] else "–"
        for group in groups
    ]
    rows: list[list[Cell]] = [[wording.count_heading(results), "", *sizes, ""]]
    if any("events" in group for group in groups):
        events = [
            "hidden"
            if group.get("events") is None
            else _share(
                group["events"], group["rows"], group.get("rough_events", group.get("approximate", False))
            )
            for group in groups
        ]
        rows.append([wording.events_heading(results), "", *events, ""])
    for variable in results["variables"]:
        name = variable["name"]
        entries = [group["variables"].get(name) for group in groups]
        lines = [
            _lines(entry, measure, few) if entry else {} for entry, few in zip(entries, fews, strict=True)
        ]
        smd = "–" if table["smd"][name] is None else f"{table['smd'][name]:.2f}"
        for i, level in enumerate(variable.get("levels", [measure])):
            cells = [own.get(level, own.get("", "–")) for own in lines]
            rows.append([_title(name, results), level, *cells, "" if i else smd])
        if variable["missing"] != 0 or which == "against_development":
            unknown = [
                _missing(entry, group["rows"], few) if entry and group["rows"] else "–"
                for entry, group, few in zip(entries, groups, fews, strict=True)
            ]
            rows += [[_title(name, results), "missing", *unknown, ""]] * (set(unknown) != {"0"})
    note = _SMD if len(groups) == 2 else f"The largest difference between any two columns is given. {_SMD}"
    if which == "by_outcome" and results["follow_up"]:
        note += " “No event” has the censored patients, and any with a competing event."
    if which == "by_site":
        note += " All figures by variable include noise. Quartiles are rough, and count each patient once."
        if len(groups) < (sites := results["flow"]["analysed"]["sites"]):
            note += f" Of {sites:,} sites, the {len(groups)} largest are shown."
    elif any("≈" in str(cell) for row in rows for cell in row):
        note += f" {wording.APPROXIMATE}"
    if groups[0]["rows"] is None:
        note += " This model's file keeps only the medians of its patients."
    header = ["Variable", "Level", *(group["name"] for group in groups), "SMD"]
    return ReportTable(key, title, header, rows, note, words=(0, 1), grouped=True)


def _title(name: str, results: Json) -> str:
    declared = results["study"]["variables"][name]
    if declared["description"].lower() not in ("", name.lower().replace("_", " ")):
        name += f": {declared['description']}"
    return wording.described(name, declared)


def _lines(entry: Json, measure: str, few: str) -> dict[str, str]:
    """One variable in one group, by level."""
    known, rough = entry["rows"], entry["approximate"]
    if not known:
        return {"": few if known is None else "no values"}
    if "levels" in entry:
        return {
            level: few if n is None else _share(n, known, level in rough)
            for level, n in entry["levels"].items()
        }
    if measure == "mean (SD)" and entry.get("sd") is not None:
        about = "≈" * ("mean" in rough or "rows" in rough)
        return {measure: f"{about}{three_digits(entry['mean'])} ({three_digits(entry['sd'])})"}
    if measure != "mean (SD)" and entry.get("quartiles"):
        low, median, high = map(three_digits, entry["quartiles"])
        return {measure: f"{median} ({low} to {high})"}
    return {measure: f"≈{three_digits(entry['median'])}" if "median" in entry else "too few values"}


def _missing(entry: Json, total: int, few: str) -> str:
    if (missing := entry["missing"]) is None:
        return few
    rough = "missing" in entry["approximate"]
    if "missing_share" in entry:  # As in the map of missing values.
        return f"≈{missing:,} ({percent(entry['missing_share'])})"
    return _share(missing, total if entry["rows"] is None else missing + entry["rows"], rough)


def _share(count: int, total: int, approximate: bool) -> str:
    return f"{'≈' * approximate}{count:,} ({percent(count / total)})" if count else "0"


def three_digits(value: float) -> str:
    """Without trailing zeros. Each value has its own, or a skewed column's median would read as 0."""
    decimals = max(2 - math.floor(math.log10(abs(value) or 1)), 0)
    return f"{round(value, decimals) + 0.0:,.12g}".replace("-", "−")
