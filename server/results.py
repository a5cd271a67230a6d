"""Everything that a study found, as the plain content of results.json. docs/run-folder.md lists its keys."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from wardround import __version__
from wardround.common.fidelity import pool
from wardround.common.floor import hidden_cells
from wardround.common.messages import allowed_steps
from wardround.common.wording import SITE_METRIC
from wardround.server.attention import attention
from wardround.server.comparison import compare
from wardround.server.evaluation.curves import curves
from wardround.server.evaluation.heterogeneity import summarize
from wardround.server.evaluation.intervals import Estimate
from wardround.server.evaluation.metrics import KINDS, bands, estimates, run_metrics
from wardround.server.evaluation.plan import Evaluation
from wardround.server.strategy import Traffic
from wardround.server.study_plan import Findings

FORMAT = 1

Json = dict[str, Any]


def results(found: Findings, traffic: dict[str, Traffic], rounds: int, engine: str) -> Json:
    study, evaluation, saved = found.study, found.evaluation, found.saved
    sites = _sites(found, traffic)
    used = {name for each in traffic.values() for name in each.replies}
    content: Json = {
        "format": FORMAT,
        "versions": {"wardround": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("flwr", "lightgbm", "numpy")},
        "engine": engine,
        "rounds": rounds,
        "task": study.outcome.type,
        "study": study.model_dump(mode="json"),
        "validation": {
            "scheme": found.design.scheme,
            "folds": [list(fold.test) for fold in found.design.folds if fold.test],
        },
        "model": {
            "kind": saved.predictor.kind,
            "method": saved.fit.method,
            "threshold": saved.predictor.threshold,
            "augmentation": found.arms[0].study.augmentation.model_dump(),
            "sites": list(saved.fold.train),
            "progress": {"title": saved.fit.progress_title, "points": saved.fit.progress},
        },
        "metrics": {},
        "tested": None,
        "curves": {},
        "subgroups": [],
        "heterogeneity": None,
        "comparison": None,
        "baselines": [],
        "sites": sites,
        "flow": _flow(sites),
        "variables": _variables(found),
        "importance": found.importance,
        "ranking": None
        if saved.fit.ranking is None
        else dict(zip(study.variables, saved.fit.ranking.tolist(), strict=True)),
        "fidelity": pool(list(found.fidelity.values())).model_dump() if found.fidelity else None,
        "privacy": {
            "floor": min(found.greetings[site].floor for site in found.design.sites),
            "replies": {name: step.summary() for name, step in allowed_steps(study).items() if name in used},
        },
    }
    if evaluation:
        content |= _evaluated(found, evaluation, sites)
    return content | {"attention": attention(found, content)}


def _evaluated(found: Findings, evaluation: Evaluation, sites: list[Json]) -> Json:
    task, counts = evaluation.outcome.task, evaluation.counts[0, 0]
    content: Json = {
        "metrics": run_metrics(evaluation, 0),
        "tested": {
            "sites": len(evaluation.sites),
            "rows": round(counts.sum()),
            "events": round(counts[1]) if task == "binary" and evaluation.references else None,
            "outlined": evaluation.outlined,
        },
        "subgroups": _subgroups(found, evaluation),
    }
    if evaluation.references:
        pooled = evaluation.references[0].outputs
        content["curves"] = {"calibration": bands(evaluation, 0)}
        if task == "binary" and pooled:
            content["curves"] |= curves(pooled[0])
        elif task == "multiclass":
            content["tested"]["classes"] = _classes(found, evaluation)
            content["curves"]["classes"] = [
                {
                    "class": found.study.outcome.labels[k],
                    "auc": evaluation.aucs[0, k],
                    "roc": curves(each)["roc"],
                }
                for k, each in pooled.items()
            ]
    name = SITE_METRIC[task]
    shown = [evaluation.sites[site["name"]].metrics[name] for site in sites if name in site["metrics"]]
    content["heterogeneity"] = summarize(name, [Estimate(*pair) for pair in shown])
    if len(found.arms) > 1:
        content["comparison"] = compare(evaluation, found.arms, found.repeats)
    return content


def _classes(found: Findings, evaluation: Evaluation) -> dict[str, int | None]:
    """Each class's test rows, without those under the floor or that the total would give back."""
    rows, judged = evaluation.counts[0, :, 1], evaluation.references[0].outputs
    # A class that was not judged has too few patients, however many rows they have.
    hidden = hidden_cells(np.where([k in judged for k in range(len(rows))], rows, rows > 0), found.floor)
    labels = found.study.outcome.labels
    return {name: None if hide else round(n) for name, n, hide in zip(labels, rows, hidden, strict=True)}


def _sites(found: Findings, traffic: dict[str, Traffic]) -> list[Json]:
    """In visiting order, then those left out."""
    events, tested = _events(found), found.evaluation.sites if found.evaluation else {}
    entries = []
    for name in dict.fromkeys([*found.design.sites, *sorted(found.greetings)]):
        greeting, scores = found.greetings[name], tested.get(name)
        role = (
            "trained" if name in found.saved.fold.train else "held out" if greeting.takes_part else "left out"
        )
        metrics = {
            metric: Estimate(
                value, variance, KINDS.get(metric, "plain"), _fewest(scores.rows, scores.events)
            ).interval()
            for metric, (value, variance) in (scores.metrics.items() if scores else ())
            if scores
        }
        entries.append(
            {
                "name": name,
                "role": role,
                "floor": greeting.floor,
                "rows": greeting.rows,
                "patients": greeting.patients,
                "without_outcome": greeting.without_outcome,
                "events": events.get(name),
                "metrics": metrics,
                "metrics_hidden": bool(scores and not scores.metrics),
                "columns": {column: note.model_dump() for column, note in greeting.columns.items()},
                "missing": _missing(found, [name]) if greeting.takes_part else {},
                "fidelity": found.fidelity[name].model_dump() if name in found.fidelity else None,
                "traffic": vars(traffic[name]),
            }
        )
    return entries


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


def _fewest(rows: int, events: int | None) -> int:
    return min(events, rows - events) if events else rows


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


def _missing(found: Findings, sites: list[str]) -> dict[str, float | None]:
    descriptions = found.profile.descriptions(sites)
    rows = sum(description.rows for description in descriptions)
    return {
        name: round(1 - sum(description.columns[j].total for description in descriptions) / rows, 4)
        if rows
        else None
        for j, name in enumerate(found.study.variables)
    }


def _variables(found: Findings) -> list[Json]:
    """The table of patient characteristics, from the sites' floored descriptions."""
    sites, entries = found.design.sites, []
    rows = sum(description.rows for description in found.profile.descriptions(sites))
    for j, (name, variable) in enumerate(found.study.variables.items()):
        groups = found.profile.column(j, sites)
        entry: Json = {
            "name": name,
            "overlap": found.profile.overlap[name],
            "used": j not in found.saved.layout.unused,
            "rows": round(groups.total),
            "missing": round(rows - groups.total),
        }
        if variable.labels:
            counts = np.bincount(groups.means.astype(int), groups.rows, len(variable.labels))
            entry["levels"] = dict(zip(variable.labels, counts.astype(int).tolist(), strict=True))
        elif groups.total:
            entry["mean"] = float(np.average(groups.means, weights=groups.rows))
            # Without interpolation, which would give a number with few values one that nobody has.
            quartiles = np.quantile(
                groups.means, [0.25, 0.5, 0.75], weights=groups.rows, method="inverted_cdf"
            )
            entry["quartiles"] = quartiles.tolist()
        entries.append(entry)
    return entries


def _subgroups(found: Findings, evaluation: Evaluation) -> list[Json]:
    entries, first, binary = [], 0, evaluation.outcome.task == "binary"
    for name, levels in found.study.subgroup_levels().items():
        counts, own = evaluation.counts[1:][first : first + len(levels), 0], evaluation.subgroups[first:]
        first += len(levels)
        shown = np.array([ratios is not None for ratios in own[: len(levels)]])
        if binary:  # What no subgroup covers is a cell too, which the overall counts would give back.
            for side in np.vstack([counts * shown[:, None], evaluation.counts[0, 0] - shown @ counts]).T:
                if 0 < side[-1] < found.floor:
                    shown &= ~hidden_cells(side, found.floor)[:-1]
        for level, count, ratios, show in zip(levels, counts, own, shown, strict=False):
            metrics = estimates(ratios, evaluation.outcome) if show and ratios else {}
            entries.append(
                {
                    "variable": name,
                    "level": level,
                    "rows": round(count.sum()) if show else None,
                    "events": round(count[1]) if show and binary else None,
                    "metrics": {metric: estimate.interval() for metric, estimate in metrics.items()},
                }
            )
    return entries
