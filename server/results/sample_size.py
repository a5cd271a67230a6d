"""Whether the study, as it ran, had enough patients."""

import numpy as np

from wardround.common.evaluation.intervals import Z
from wardround.common.io.formatting import counted, number, percent
from wardround.server.evaluation import riley
from wardround.server.results.file import Json
from wardround.server.study.findings import Findings

WEAKEST_AUC, WEAKEST_R2 = 0.55, 0.02  # Under these, no size would do, so the usual assumption stands in.


def sample_size(found: Findings, results: Json) -> Json | None:
    patients = results["flow"]["analysed" if found.model else "trained"]["patients"]
    needs, basis, facts = _to_validate(results, patients) if found.model else _to_develop(found, results)
    if not needs:
        return None
    return {
        "purpose": "this validation" if found.model else "developing this model",
        "patients": patients,
        "needed": max(needs.values()),
        "criteria": [{"criterion": name, "needed": count} for name, count in needs.items()],
        "basis": basis,
        **facts,
    }


def _value(results: Json, metric: str) -> float | None:
    value: float | None = results["metrics"].get(metric, {}).get("value")
    return value


def _to_develop(found: Findings, results: Json) -> tuple[riley.Needs, str, Json]:
    layout, outcome = found.saved.layout, found.saved.layout.outcome
    sizes = [max(levels - 1, 1) for j, levels in enumerate(layout.grid.levels) if j not in layout.unused]
    parameters = found.saved.fit.parameters or sum(sizes)
    basis = f"For {counted(parameters, 'parameter')}"
    caution = (
        ""
        if found.saved.fit.parameters
        else " They are those of a plain regression. A more flexible model needs more."
    )
    if outcome.outputs > 1:
        shares = outcome.shares[outcome.shares * found.characteristics.rows >= found.floor]
        needs = riley.multiclass(parameters, (shares / shares.sum()).tolist()) if len(shares) > 1 else {}
        return (
            needs,
            f"{basis}, assuming 15% of the highest possible R².{caution}",
            {"parameters": parameters},
        )
    if results["follow_up"]:
        rate, curve = found.event_rate, results["follow_up"]["curve"]
        risk = float(np.interp(found.study.outcome.horizons[0], curve["time"], curve["value"]))
        basis += (
            f" and an event in {percent(rate)} of patients, assuming 15% of the highest possible R².{caution}"
        )
        return riley.survival(parameters, rate, risk), basis, {"parameters": parameters}
    if outcome.outcome_type.has_events:
        rate, auc = found.event_rate, _value(results, "auc") or 0
        r2 = riley.ASSUMED_SHARE * riley.highest_r2([rate, 1 - rate])
        source = "15% of the highest possible"
        if auc >= WEAKEST_AUC:
            r2, source = riley.r2_from_auc(auc, rate), f"from the validated AUC of {number(auc)}"
        basis += f", an event rate of {number(rate)} and a Cox-Snell R² of {number(r2)} ({source})."
        return (
            riley.binary(parameters, r2, rate),
            basis + caution,
            {"parameters": parameters, "r2": r2, "event_rate": rate},
        )
    r2, source = _value(results, "r2") or 0, "as validated"
    r2, source = (min(r2, 0.9999), source) if r2 >= WEAKEST_R2 else (riley.ASSUMED_SHARE, "assumed")
    needs = riley.continuous(parameters, r2, outcome.mean, outcome.spread)
    return (
        needs,
        f"{basis} and an R² of {number(r2)} ({source}).{caution}",
        {"parameters": parameters, "r2": r2},
    )


def _to_validate(results: Json, patients: int) -> tuple[riley.Needs, str, Json]:
    auc, rate, r2 = (_value(results, metric) for metric in ("auc", "event_rate", "r2"))
    basis = "For 95% intervals of these widths, at the performance that was found."
    if r2 is not None:
        return riley.continuous_validation(min(max(r2, WEAKEST_R2), 1)), basis, {}
    if not (auc and rate):
        return {}, "", {}
    needs, slope = riley.binary_validation(auc, rate), results["metrics"].get("calibration_slope", {})
    if slope.get("value") is not None:
        needs |= riley.slope_validation(patients, (slope["high"] - slope["low"]) / (2 * Z))
    return needs, basis, {}
