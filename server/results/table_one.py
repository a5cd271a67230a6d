"""Table 1 in the results: each variable in each group of patients, with standardized differences."""

from itertools import combinations

import numpy as np

from wardround.common.statistics.groups import Groups
from wardround.common.statistics.layout import moments
from wardround.common.study.variables import Variable
from wardround.server.results.file import Json
from wardround.server.study.characteristics import ColumnSummary
from wardround.server.study.findings import Findings
from wardround.server.study.quartiles import QUARTILES

HIDDEN = 2  # What a count under the floor is taken to be in a standardized difference.
FEWEST_GROUPS = 4  # In a site's rough distribution, for quartiles.


def summary(variable: Variable, column: ColumnSummary, rows: int) -> Json:
    """Of one variable among so many rows."""
    missing, *known = column.counts
    codes = ["missing", *(variable.labels or ["rows"])]
    entry: Json = {
        "rows": _known_rows(rows, column),
        "missing": missing,
        "approximate": [codes[code] for code in column.approximate] + ["mean"] * column.rough_mean,
    }
    if variable.labels:
        entry["levels"] = dict(zip(variable.labels, known, strict=True))
    elif column.mean is not None:
        entry |= {"mean": column.mean, "sd": column.sd, "quartiles": column.quartiles}
    return entry


def _known_rows(rows: int, column: ColumnSummary) -> int | None:
    missing, *known = column.counts
    if not any(known):
        return None if None in known else 0
    if missing is not None:
        return max(rows - missing, *filter(None, known))
    # What is left of the total is shared among the hidden counts.
    left = rows - sum(filter(None, known))
    return max(rows - max(left // column.counts.count(None), 1), *filter(None, known))


def table_one(found: Findings, results: Json) -> Json:
    """Each table is None where it has fewer than two groups."""
    everyone = {
        "name": "Validation",
        "rows": found.characteristics.rows,
        "variables": {v["name"]: v for v in results["variables"]},
    }
    before = found.model and (found.model.development or _from_percentiles(found.model.typical))
    tables = {
        "by_outcome": _by_outcome(found),
        "by_site": [_at_site(found, site) for site in results["sites"] if site["name"] in found.table.sites],
        "against_development": [before | {"name": "Development"}, _with_outcome(found, everyone)]
        if before
        else [],
    }
    return {
        key: {"groups": groups, "smd": {name: _largest(name, groups) for name in found.study.variables}}
        if groups[1:]
        else None
        for key, groups in tables.items()
    }


def development(found: Findings, results: Json) -> Json:
    """For the model file. Where some patients only tested the model, it comes from the survey of the others."""
    fold, layout, names = found.saved.fold, found.saved.layout, list(found.study.variables)
    if fold.train == found.design.sites and not fold.part:
        keys = ("rows", "missing", "approximate", "levels", "mean", "sd", "quartiles")
        variables = {v["name"]: {key: v[key] for key in keys if key in v} for v in results["variables"]}
        return _with_outcome(found, {"rows": found.characteristics.rows, "variables": variables})
    surveyed = found.profile.surveyed(fold.train, fold.part)
    rows = int(round(surveyed.columns[found.study.places.predicted].total, -1)) or found.floor
    described = zip(names, found.study.variables.values(), surveyed.columns, surveyed.missing, strict=False)
    variables = {
        name: _roughly(variable, groups, missing, rows, found.floor)
        for name, variable, groups, missing in described
    }
    events = (
        {"events": round(rows * layout.outcome.shares[1])} if layout.outcome.outcome_type.has_events else {}
    )
    return {"rows": rows, "approximate": True, "variables": variables, **events}


def _with_outcome(found: Findings, group: Json) -> Json:
    counts = found.characteristics.columns[-1].counts
    return group | (
        {"events": counts[-1]} if found.study.outcome.outcome_type.has_events and None not in counts else {}
    )


def _from_percentiles(typical: dict[str, tuple[float, float, float]]) -> Json:
    """All that an older model file says of its patients."""
    medians = {
        name: {"rows": 1, "missing": None, "approximate": ["mean"], "median": each[1]}
        for name, each in typical.items()
    }
    return {"rows": None, "variables": medians}


def _by_outcome(found: Findings) -> list[Json]:
    variables, groups = found.study.variables, []
    sizes = dict(zip(found.study.outcome.labels, found.characteristics.columns[-1].counts[1:], strict=False))
    for label, columns in found.table.classes.items():
        rows = sizes[label] or 0
        entries = {
            name: summary(variable, own, rows)
            for (name, variable), own in zip(variables.items(), columns, strict=True)
        }
        name = (
            {"no": "No event", "yes": "Event"}[label]
            if found.study.outcome.outcome_type.has_events
            else label
        )
        groups.append({"name": name, "rows": rows, "variables": entries})
    return groups


def _at_site(found: Findings, site: Json) -> Json:
    said, variables = found.described[site["name"]], {}
    own = zip(
        found.study.variables.items(),
        found.table.sites[site["name"]].rows,
        said.columns,
        said.missing,
        strict=False,
    )
    for (name, variable), counts, groups, missing in own:
        entry = _roughly(variable, groups, missing, site["rows"], site["floor"])
        if site["columns"][name]["status"] in ("absent", "misfit"):
            entry = {"rows": 0, "missing": site["rows"], "approximate": []}
        elif variable.labels:
            entry["levels"] = {
                label: count and min(count, site["rows"])
                for label, count in zip(variable.labels, counts, strict=True)
            }
            shown = sum(filter(None, entry["levels"].values()))
            entry["rows"] = entry["rows"] and (
                max(entry["rows"], shown) if None in entry["levels"].values() else shown
            )
        variables[name] = entry
    events = {"events": site["events"]} if found.study.outcome.outcome_type.has_events else {}
    rough = {"approximate": "rows" in site["approximate"], "rough_events": "events" in site["approximate"]}
    return {
        "name": site["name"],
        "rows": site["rows"],
        "floor": site["floor"],
        "variables": variables,
        **events,
        **rough,
    }


def _roughly(variable: Variable, groups: Groups, missing: float, rows: int, floor: int) -> Json:
    """From a distribution that carries noise. A share of 0 or 1 stands for a side under the floor."""
    lacking = max(round(missing * rows), floor) if missing else None
    known = None if missing == 1 else max(rows - (lacking or 0), floor)
    entry: Json = {"rows": known, "missing": lacking, "missing_share": missing}
    entry["approximate"] = ["missing", "mean", *variable.labels]
    if variable.labels:
        shares = np.bincount(groups.means.astype(int), groups.rows, len(variable.labels)) / (
            groups.total or 1
        )
        counts = [max(round(share * (known or 0)), floor) if share else None for share in shares]
        entry["levels"] = dict(zip(variable.labels, counts, strict=True))
    elif len(groups.means) >= FEWEST_GROUPS:
        mean, spread = moments(groups)
        entry |= {
            "mean": mean,
            "sd": spread * (np.ptp(groups.means) > 0),
            "quartiles": groups.quantile(QUARTILES).tolist(),
        }
    return entry


def _largest(name: str, groups: list[Json]) -> float | None:
    entries = [entry for group in groups if (entry := group["variables"].get(name)) and entry["rows"]]
    found = [
        size for pair in combinations(entries, 2) if (size := standardized_difference(*pair)) is not None
    ]
    return round(max(found), 3) if found else None


def standardized_difference(one: Json, other: Json) -> float | None:
    """Without its sign. For more than two levels it is Yang and Dalton's (2012)."""
    if "levels" in one and "levels" in other:
        counts = np.array(
            [[HIDDEN if n is None else n for n in each["levels"].values()] for each in (one, other)]
        )
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        covariance = np.mean([np.diag(own) - np.outer(own, own) for own in shares], axis=0)
        gap = shares[0] - shares[1]
        return float(np.sqrt(max(gap @ np.linalg.pinv(covariance, 1e-10, hermitian=True) @ gap, 0)))
    if one.get("sd") is None or other.get("sd") is None or not one["sd"] + other["sd"]:
        return None
    return float(abs(one["mean"] - other["mean"]) / np.sqrt((one["sd"] ** 2 + other["sd"] ** 2) / 2))
