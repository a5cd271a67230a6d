"""How the counts in the results are written, in the notes, the terminal and the report."""

from wardround.common.io.formatting import counted, event_in_words
from wardround.server.results.file import Json

APPROXIMATE = (
    "A count with ≈ may be off by a few patients, so that a hidden count cannot be found by subtraction."
)
AUC_GAP = 0.05  # From this gap, a pooled AUC is clearly below the AUC within sites.


def unit_of_count(results: Json) -> str:
    """Rows are patients unless some patients have several."""
    parts = [results["flow"][key] for key in ("analysed", "trained")]
    return "patient" if all(part["rows"] == part["patients"] for part in parts) else "row"


def count_heading(results: Json) -> str:
    return f"{unit_of_count(results).capitalize()}s"


def events_heading(results: Json) -> str:
    return "Events" if unit_of_count(results) == "patient" else "Rows with the event"


def under(floor: int, results: Json) -> str:
    """The floor counts patients. Where they have several rows, a hidden number of rows can be larger."""
    return f"<{floor}" + " patients" * (unit_of_count(results) == "row")


def floored(count: int | None, site: Json, results: Json) -> int | str:
    """A site's count of rows or cells."""
    return under(site["floor"], results) if count is None else count


def about(count: int, approximate: bool) -> int | str:
    """A count that carries noise, or that protects a hidden one."""
    return f"≈{count:,}" if approximate else count


def site_count(site: Json, name: str, results: Json) -> int | str:
    """Its `rows`, `patients` or `events`."""
    if site[name] is not None:
        return about(site[name], name in site["approximate"])
    if name == "rows":
        return under(site["floor"], results)
    return "hidden" if name == "events" else f"<{site['floor']}"


def split_is_approximate(results: Json) -> bool:
    """Whether the numbers of those who trained and those held out are known only roughly. Their total is exact."""
    held = [site for site in results["sites"] if site["role"] == "held out"]
    rough = any(site["rows"] is None or "rows" in site["approximate"] for site in held)
    scheme = results["validation"]["scheme"]
    return scheme == "temporal" or (rough and scheme != "external")


def role(site: Json) -> str:
    if site["role"] == "held out":
        return "tested only"
    return "trained and tested" if site["role"] == "trained" and site["tested"] else str(site["role"])


def within_sites(results: Json) -> Json | None:
    """The AUC within sites, if it is clearly above the pooled one. Then risks do not carry between the sites."""
    spread, pooled = results["heterogeneity"], results["metrics"].get("auc", {}).get("value")
    if (
        not spread
        or spread["metric"] != "auc"
        or pooled is None
        or results["validation"]["scheme"] == "kfold"
    ):
        return None
    within: Json = spread["summary"]
    return within if pooled < min(within["value"] - AUC_GAP, within["low"]) and within["low"] > 0.5 else None


def event(results: Json) -> str:
    """What counts as the event, or what is predicted."""
    outcome, told = results["study"]["outcome"], results["study"].get("about", {}).get("event")
    return str(told or event_in_words(outcome))


def tested_size(results: Json, adjective: str = "") -> str:
    """Such as "450 test patients"."""
    noun = f"{adjective} {unit_of_count(results)}".strip()
    return "≈" * split_is_approximate(results) + counted(results["tested"]["rows"], noun)


def tested_events(results: Json) -> str:
    """Empty if they are hidden, or the outcome has none."""
    tested = results["tested"]
    if tested["events"] is None:
        return ""
    rough = "≈" if tested["approximate"] else ""
    if unit_of_count(results) == "row":
        return f"{rough}{counted(tested['events'], 'row')} with the event"
    return rough + counted(tested["events"], "event")


def duration(time: float, results: Json) -> str:
    return f"{time:,.12g} {results['study']['outcome']['unit']}".strip()


def described(name: str, column: Json) -> str:
    """A variable or outcome as a reader knows it."""
    return f"{name} ({column['unit']})" if column["unit"] else name
