"""results.json as a file. Reading it needs none of the libraries that made it."""

import json
from pathlib import Path
from typing import Any

from wardround.common.errors import InputError

FORMAT = 2

Json = dict[str, Any]


def read_results(source: Path) -> Json:
    cure = "Give the folder of a finished run."
    try:
        results = json.loads(source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. {cure}") from None
    except ValueError:
        raise InputError(f"{source} is not valid JSON. {cure}") from None
    if not isinstance(results, dict) or not {"format", "rounds"} <= results.keys():
        raise InputError(f"{source} does not hold a study's results. {cure}")
    if results["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{source} has format {results['format']!r}, and this version reads up to {FORMAT}. Upgrade wardround."
        )
    try:
        return _with_later_keys(_from_format_1(results) if results["format"] == 1 else results)
    except (KeyError, TypeError, ZeroDivisionError) as error:
        raise damaged(source, error) from None


def damaged(source: Path, error: Exception) -> InputError:
    return InputError(
        f"{source} is incomplete or was edited ({error!r}). Restore it, or run the study again."
    )


def _with_later_keys(results: Json) -> Json:
    """Format 2 has gained keys since its first release."""
    flow = results["flow"]
    unit = "patient" if flow["analysed"]["rows"] == flow["analysed"]["patients"] else "row"
    count = flow["analysed"]["rows"] + flow["excluded"]["rows"] + flow["excluded"]["without_outcome"]
    assessed = {"count": count, "unit": unit, "approximate": bool(flow["excluded"]["sites_with_few"])}
    for site in results["sites"]:
        counts = {key: site[key] for key in ("rows", "patients", "events", "approximate")}
        site.setdefault("tested", counts if site["metrics"] or site["metrics_hidden"] else None)
    later: Json = {
        "definitions": [],
        "coefficients": [],
        "contrasts": [],
        "comparators": {},
        "table_one": {},
        "horizons": [],
    }
    later |= dict.fromkeys(["calibration_by_site", "recalibration", "sample_size", "follow_up", "hazards"])
    return later | results | {"flow": {"assessed": assessed, "criteria": []} | flow}


def _from_format_1(results: Json) -> Json:
    """Its sums carried no noise, and each site merged what was under its floor."""
    results["privacy"] |= {"noise": False, "pooled_floor": results["privacy"]["floor"], "most_rows": 1}
    for entry in (*results["sites"], *results["variables"]):
        entry["approximate"] = []
    for entry in results["subgroups"]:
        entry["approximate"] = False
    if results["tested"]:
        results["tested"]["approximate"] = False
    for each in results["importance"]:
        for point in each["effect"]:
            point["share"] = point["rows"] / sum(other["rows"] for other in each["effect"])
    return results
