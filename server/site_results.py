"""Each site's line in the results, and the hiding that keeps small event counts from being worked out."""

import numpy as np

from wardround.common.floor import hidden_cells
from wardround.common.wording import SITE_METRIC
from wardround.server.courier import Traffic
from wardround.server.evaluation.heterogeneity import summarize
from wardround.server.evaluation.intervals import Estimate
from wardround.server.evaluation.metrics import KINDS
from wardround.server.results_file import Json
from wardround.server.study_plan import Findings


def site_results(found: Findings, traffic: dict[str, Traffic]) -> Json:
    """The keys `sites` (in visiting order, then those left out), `flow` and `heterogeneity`."""
    events, tested = _events(found), found.evaluation.sites if found.evaluation else {}
    metrics = {name: _metrics(found, name, events) for name in tested}
    sites = []
    for name in dict.fromkeys([*found.design.sites, *sorted(found.greetings)]):
        greeting = found.greetings[name]
        role = (
            "trained" if name in found.saved.fold.train else "held out" if greeting.takes_part else "left out"
        )
        sites.append(
            {
                "name": name,
                "role": role,
                "floor": greeting.floor,
                "rows": greeting.rows,
                "patients": greeting.patients,
                "without_outcome": greeting.without_outcome,
                "events": events.get(name),
                "metrics": {metric: each.interval() for metric, each in metrics.get(name, {}).items()},
                "metrics_hidden": name in tested and not metrics[name],
                "columns": {column: note.model_dump() for column, note in greeting.columns.items()},
                "missing": _missing(found, name) if greeting.takes_part else {},
                "fidelity": found.fidelity[name].model_dump() if name in found.fidelity else None,
                "traffic": vars(traffic[name]),
            }
        )
    main = SITE_METRIC[found.study.outcome.type]
    heterogeneity = summarize(main, [own[main] for own in metrics.values() if main in own])
    return {"sites": sites, "flow": _flow(sites), "heterogeneity": heterogeneity}


def _metrics(found: Findings, site: str, events: dict[str, int]) -> dict[str, Estimate]:
    assert found.evaluation is not None
    scores, count = found.evaluation.sites[site], events.get(site)
    if found.study.outcome.type == "binary" and count is None:
        # An exact AUC is a fraction over cases times controls, and would spell out the hidden count.
        return {
            name: Estimate(round(value, 2), float(f"{variance:.1g}"), KINDS[name], found.floor)
            for name, (value, variance) in scores.metrics.items()
        }
    fewest = min(count, scores.rows - count) if count else scores.rows
    return {name: Estimate(*pair, KINDS.get(name, "plain"), fewest) for name, pair in scores.metrics.items()}


def _flow(sites: list[Json]) -> Json:
    """Totals of the counts that sites released, so that they give back none under the floor."""

    def total(*roles: str) -> Json:
        chosen = [site for site in sites if site["role"] in roles]
        return {"sites": len(chosen)} | {
            n: sum(site[n] or 0 for site in chosen) for n in ("rows", "patients")
        }

    unlabelled = [site["without_outcome"] for site in sites]
    return {
        "analysed": total("trained", "held out"),
        "trained": total("trained"),
        "excluded": total("left out")
        | {"without_outcome": sum(filter(None, unlabelled)), "sites_with_few": unlabelled.count(None)},
    }


def _events(found: Findings) -> dict[str, int]:
    """Each site's events, without those under the floor or that the pooled total would give back."""
    if found.study.outcome.type != "binary":
        return {}
    tested, events = found.evaluation.sites if found.evaluation else {}, {}
    for name in found.design.sites:
        if name in tested:
            count: float | None = tested[name].events
        else:
            classes = found.profile.outcome([name])
            count = (
                float(classes.rows @ classes.means)
                if (classes.rows >= found.greetings[name].floor).all()
                else None
            )
        events[name] = 1 if count is None else count  # A count that the site hid is small, so hide it again.
    counts = np.array(list(events.values()), dtype=float)
    hidden = hidden_cells(counts, max(2, min(found.greetings[name].floor for name in events)))
    return {name: round(count) for name, count, hide in zip(events, counts, hidden, strict=True) if not hide}


def _missing(found: Findings, site: str) -> dict[str, float | None]:
    descriptions = found.profile.descriptions([site])
    rows = sum(description.rows for description in descriptions)
    return {
        name: round(1 - sum(description.columns[j].total for description in descriptions) / rows, 4)
        if rows
        else None
        for j, name in enumerate(found.study.variables)
    }
