"""Each site's line in the results, and the flow of patients."""

from wardround.common.evaluation.intervals import Estimate
from wardround.server.evaluation.heterogeneity import summarize
from wardround.server.evaluation.metrics import estimate, estimates
from wardround.server.protocol.transport import Traffic
from wardround.server.results.file import Json
from wardround.server.results.site_calibration import calibration_by_site
from wardround.server.study.findings import Findings
from wardround.server.study.site_counts import SiteCount, totals_at


def site_results(found: Findings, traffic: dict[str, Traffic]) -> Json:
    """The keys `sites` (in visiting order, then those left out), `flow`, `heterogeneity` and `calibration_by_site`."""
    metrics = {name: _metrics(found, name) for name in found.design.tested}
    sites = []
    for name in dict.fromkeys([*found.design.sites, *sorted(found.greetings)]):
        greeting = found.greetings[name]
        counts = found.counts.get(name, SiteCount(greeting.rows, greeting.patients, None))
        role = (
            "trained"
            if name in found.saved.fold.train
            else "held out"
            if name in found.counts
            else "left out"
        )
        missing = found.described[name].missing if name in found.described else []
        sites.append(
            {
                "name": name,
                "role": role,
                "tested": _tested(found, name) if name in metrics else None,
                "floor": greeting.floor,
                **vars(counts),
                "without_outcome": greeting.without_outcome,
                "metrics": {metric: each.interval() for metric, each in metrics.get(name, {}).items()},
                "metrics_hidden": name in metrics and not metrics[name],
                "columns": {column: note.model_dump() for column, note in greeting.columns.items()},
                "missing": dict(zip(found.study.variables, missing, strict=False)),
                "fidelity": found.fidelity[name].model_dump() if name in found.fidelity else None,
                "traffic": vars(traffic[name]),
            }
        )
    main = found.study.outcome.outcome_type.report.site_metric
    heterogeneity = summarize(main, [own[main] for own in metrics.values() if main in own])
    calibration = calibration_by_site(sites, metrics, _mean_outcomes(found))
    return {
        "sites": sites,
        "flow": _flow(found, sites),
        "heterogeneity": heterogeneity,
        "calibration_by_site": calibration,
    }


def _tested(found: Findings, site: str) -> Json:
    """The site's counts among the test rows. In a temporal validation, those are only the later ones."""
    counts = found.counts[site]
    if found.design.scheme != "temporal":
        return dict(vars(counts))
    own = found.evaluation.sites.get(site) if found.evaluation else None
    if not (own and counts.rows and counts.patients):
        return vars(SiteCount(None, None, None))
    rows, events = min(own.counts[0], counts.rows), min(own.counts[1], own.counts[0] - found.floor)
    has_events = found.study.outcome.outcome_type.has_events
    patients = max(round(rows * counts.patients / counts.rows), 1)
    return vars(
        SiteCount(rows, patients, max(events, 1) if has_events else None, ["rows", "patients", "events"])
    )


def _mean_outcomes(found: Findings) -> dict[str, float]:
    """Of a number, at each site that gave figures of its own."""
    if not found.evaluation or found.study.outcome.labels:
        return {}
    scale = found.evaluation.outcome
    return {
        site: scale.mean + scale.spread * own.metrics.get("mean", (0, 0))[0]
        for site, own in found.evaluation.sites.items()
    }


def _metrics(found: Findings, site: str) -> dict[str, Estimate]:
    evaluation, counts = found.evaluation, found.counts[site]
    if not evaluation or site not in evaluation.sites:
        return {}
    rows = counts.rows or 0
    fewest = min(counts.events, rows - counts.events) if counts.events else rows
    own = evaluation.sites[site].metrics
    metrics = {
        name: estimate(name, *pair, evaluation.outcome, fewest)
        for name, pair in own.items()
        if name != "mean"
    }
    if len(found.design.tested) == 1:  # The same patients must not have two slightly different figures.
        pooled = estimates(evaluation.contrasts[0], evaluation.outcome, evaluation.counts[0])
        return {name: pooled.get(name, each) for name, each in metrics.items()}
    return metrics


def _flow(found: Findings, sites: list[Json]) -> Json:
    table, train = found.characteristics, found.saved.fold.train
    analysed = {"sites": len(found.design.sites), "rows": table.rows, "patients": table.patients}
    held = tuple(name for name in found.design.sites if name not in train)
    # Hidden counts are taken as the published ones leave them, so that the parts add up and give none back.
    rows = totals_at(held, found.greetings, found.counts, table)[0]
    small = [name for name, each in found.counts.items() if each.patients is None]
    rest = (table.patients - sum(each.patients or 0 for each in found.counts.values())) / (len(small) or 1)
    patients = sum(rest if name in small else found.counts[name].patients or 0 for name in held)
    if found.design.scheme == "temporal" and found.evaluation:
        rows = {"later": min(found.evaluation.counts[0].sum(), table.rows)}
        patients = rows["later"] * table.patients / table.rows
    left_out = [site for site in sites if site["role"] == "left out"]
    unlabelled = [site["without_outcome"] for site in sites]
    return {
        "assessed": _assessed(found, unlabelled),
        "criteria": found.selected.criteria,
        "analysed": analysed,
        "trained": {
            "sites": len(train),
            "rows": table.rows - round(sum(rows.values())),
            "patients": table.patients - round(patients),
        },
        "excluded": {
            "sites": len(left_out),
            "rows": 0,  # Only sites under their floor are left out, and those do not say how many they have.
            "patients": 0,
            "without_outcome": sum(filter(None, unlabelled)),
            "sites_with_few": unlabelled.count(None),
        },
    }


def _assessed(found: Findings, unlabelled: list[int | None]) -> Json:
    """The starting number, as the sum of the published parts. A hidden part counts as nobody."""
    table, selected = found.characteristics, found.selected
    if not selected.criteria:
        unit = "patient" if table.rows == table.patients else "row"
        return {
            "count": table.rows + sum(filter(None, unlabelled)),
            "unit": unit,
            "approximate": None in unlabelled,
        }
    without = selected.without_outcome or 0
    if table.rows == table.patients and None not in unlabelled:
        without = sum(filter(None, unlabelled))
    excluded = sum(int(each["excluded"] or 0) for each in selected.criteria)
    return {"count": table.patients + without + excluded, "unit": "patient", "approximate": True}
