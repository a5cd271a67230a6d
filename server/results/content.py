"""Everything that a study found, as the plain content of results.json. docs/run-folder.md lists its keys."""

import platform
from importlib.metadata import version

import numpy as np

from wardround import __version__
from wardround.common.evaluation.curves import curves, through
from wardround.common.privacy.floor import Size
from wardround.common.protocol.messages import allowed_steps
from wardround.common.statistics.fidelity import pool
from wardround.server.evaluation.classes import Evaluation
from wardround.server.evaluation.comparators import comparator_results
from wardround.server.evaluation.comparison import compare
from wardround.server.evaluation.metrics import class_auc, estimates, pooled_metrics
from wardround.server.protocol.transport import Traffic
from wardround.server.results.file import FORMAT, Json
from wardround.server.results.sample_size import sample_size
from wardround.server.results.site_results import site_results
from wardround.server.results.survival import follow_up, horizons
from wardround.server.results.table_one import summary, table_one
from wardround.server.results.warnings import attention
from wardround.server.study.findings import Findings


def results(found: Findings, traffic: dict[str, Traffic], rounds: int, engine: str) -> Json:
    study = found.study
    saved = found.saved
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
        "definitions": study.recipe.cohort_in_words(),
        "coefficients": saved.fit.coefficients,
        "contrasts": saved.fit.contrasts,
        "hazards": saved.fit.hazards,
        "follow_up": follow_up(found),
        "horizons": horizons(found, found.evaluation) if found.evaluation else [],
        "recalibration": _recalibration(found),
        "comparators": {},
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
            "pooled_floor": found.floor,
            "noise": True,
            "most_rows": saved.layout.most_rows,
            "replies": {name: step.summary() for name, step in allowed_steps(study).items() if name in used},
        },
    }
    if found.evaluation:
        content |= _evaluated(found, found.evaluation)
    content |= {"table_one": table_one(found, content), "sample_size": sample_size(found, content)}
    return content | {"attention": attention(found, content)}


def _recalibration(found: Findings) -> Json | None:
    """The new score is the intercept plus the slope times that of the model as it was given."""
    if not (found.model and found.updated and (new := found.updated.line)):
        return None
    old = found.model.predictor.line
    slope = new.slope / old.slope if old else new.slope
    intercept = (new.intercept - slope * old.intercept if old else new.intercept).tolist()
    return {"intercept": intercept if intercept[1:] else intercept[0], "slope": slope}


def _evaluated(found: Findings, evaluation: Evaluation) -> Json:
    counts = evaluation.counts[0]
    judged = bool(evaluation.references)
    content: Json = {
        "metrics": pooled_metrics(evaluation),
        "tested": {
            "sites": len(found.design.tested),
            "rows": round(counts.sum()),
            "events": round(counts[1]) if evaluation.outcome.outcome_type.has_events and judged else None,
            "approximate": _is_approximate(found, found.design.tested),
        },
        "subgroups": _subgroups(found, evaluation),
        "comparators": {},
    }
    if judged:
        content["curves"] = {"calibration": evaluation.bands[0]}
        content["curves"] |= evaluation.outcome.outcome_type.curves(evaluation.outlines[0])
        if "sensitivity" in content["metrics"]:
            hits = (content["metrics"][name]["value"] for name in ("sensitivity", "specificity"))
            content["curves"]["roc"] = through(content["curves"]["roc"], *hits)
        if found.study.outcome.levels:
            labels, outputs = found.study.outcome.labels, evaluation.references[0].outputs
            content["tested"]["classes"] = {
                name: round(n) if shown else None
                for name, n, shown in zip(labels, counts, evaluation.enough[0], strict=True)
            }
            content["curves"]["classes"] = [
                {"class": labels[k], "auc": class_auc(evaluation, k), "roc": curves(each)["roc"]}
                for k, each in outputs.items()
            ]
    if len(found.arms) > 1:
        content["comparison"] = compare(evaluation, found.arms, found.repeats)
        if "roc" in content.get("curves", {}):
            content["comparison"]["arms"][0]["curves"]["roc"] = content["curves"]["roc"]
    rough = found.design.scheme == "temporal"
    for name, own in found.judged.comparators.items():
        if entry := comparator_results(name, found.judged.sighted[name], own, evaluation, rough):
            if entry["complete"] and entry["model_curves"]:
                entry["model_curves"]["roc"] = content["curves"]["roc"]
            content["comparators"][name] = entry
    return content


def _is_approximate(found: Findings, sites: tuple[str, ...]) -> bool:
    """Whether these sites' rows and events together may be off by a few."""
    if found.design.scheme == "temporal":
        return True
    if found.study.outcome.levels:
        return sites != found.design.sites or bool(found.characteristics.columns[-1].approximate)
    counts = [found.counts[site] for site in sites]
    hidden = any(each.rows is None or (found.study.outcome.labels and each.events is None) for each in counts)
    return sites != found.design.sites and (hidden or any(each.approximate for each in counts))


def _variables(found: Findings) -> list[Json]:
    """The table of patient characteristics, in rows."""
    table, unused = found.characteristics, found.saved.predictor.unused
    return [
        {"name": name, "overlap": found.profile.overlap(name, found.design.sites), "used": j not in unused}
        | summary(variable, table.columns[j], table.rows)
        for j, (name, variable) in enumerate(found.study.variables.items())
    ]


def _subgroups(found: Findings, evaluation: Evaluation) -> list[Json]:
    entries = []
    group = 0
    has_events = evaluation.outcome.outcome_type.has_events
    everyone = found.design.tested == found.design.sites and found.design.scheme != "temporal"
    for name, levels in found.study.subgroup_levels().items():
        column = found.characteristics.columns[list(found.study.variables).index(name)]
        for code, level in enumerate(levels, 1):
            counts, measures = evaluation.counts[group + code], evaluation.subgroups[group + code - 1]
            rows = round(counts.sum()) if evaluation.sizes[group + code] != Size.FEW else None
            exact = everyone and not found.study.subgroups[name]
            rows = column.counts[code] if exact else rows  # The same number as among the characteristics.
            if rows and has_events:
                events = min(counts[1], rows - found.floor)
                counts = np.array([rows - events, events])
            metrics = estimates(measures, evaluation.outcome, counts)
            entries.append(
                {
                    "variable": name,
                    "level": level,
                    "rows": rows,
                    "events": round(counts[1]) if has_events and measures else None,
                    "approximate": not exact or code in column.approximate,
                    "metrics": {metric: estimate.interval() for metric, estimate in metrics.items()},
                }
            )
        group += len(levels) + 1
    return entries
