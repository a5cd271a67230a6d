"""Everything that a study found, as the plain content of results.json. docs/run-folder.md lists its keys."""

import platform
from importlib.metadata import version

import numpy as np

from wardround import __version__
from wardround.common.fidelity import pool
from wardround.common.floor import hidden_cells
from wardround.common.messages import allowed_steps
from wardround.server.attention import attention
from wardround.server.comparison import compare
from wardround.server.courier import Traffic
from wardround.server.evaluation.curves import curves
from wardround.server.evaluation.metrics import bands, estimates, run_metrics
from wardround.server.evaluation.plan import Evaluation
from wardround.server.results_file import FORMAT, Json
from wardround.server.site_results import site_results
from wardround.server.study_plan import Findings


def results(found: Findings, traffic: dict[str, Traffic], rounds: int, engine: str) -> Json:
    study, evaluation, saved = found.study, found.evaluation, found.saved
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
        "comparison": None,
        "baselines": [],
        **site_results(found, traffic),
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
        content |= _evaluated(found, evaluation)
    return content | {"attention": attention(found, content)}


def _evaluated(found: Findings, evaluation: Evaluation) -> Json:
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


def _variables(found: Findings) -> list[Json]:
    """The table of patient characteristics, from the sites' floored descriptions."""
    sites, entries = found.design.sites, []
    rows = sum(description.rows for description in found.profile.descriptions(sites))
    for j, (name, variable) in enumerate(found.study.variables.items()):
        groups = found.profile.column(j, sites)
        entry: Json = {
            "name": name,
            "overlap": found.profile.overlap(name, sites),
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
        if binary and counts[~shown].any():  # The overall counts would give a hidden subgroup's back.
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
