"""Paired differences between arms, with intervals that cannot flatter one.

A difference is uncertain for two reasons: which patients were tested, and which seed trained the models.
The first comes from per-patient differences, the second from repeats, and both go into each interval.
"""

import numpy as np

from wardround.common.records import Floats
from wardround.common.study import Arm
from wardround.server.evaluation.curves import curves, det_score, resampled
from wardround.server.evaluation.intervals import Estimate, interval
from wardround.server.evaluation.metrics import NAMES, bands, estimates
from wardround.server.evaluation.plan import Evaluation
from wardround.server.results_file import Json

POWER_Z = 0.8416  # For 80% power.
LOWER_IS_BETTER = {"mse", "brier", "log_loss", "det_score"}
_NO_DIRECTION = {"bias", "mean_risk", "event_rate"}


def contrasts(arms: int, repeats: int) -> Floats:
    """Over runs ordered by arm, then repeat: each run, each arm's mean, and each later arm less the first."""
    if arms * repeats == 1:
        return np.eye(1)
    means = np.kron(np.eye(arms), np.full(repeats, 1 / repeats))
    return np.vstack([np.eye(arms * repeats), means, means[1:] - means[0]])


def compare(evaluation: Evaluation, arms: list[Arm], repeats: int) -> Json:
    judged_by, runs = NAMES[evaluation.outcome.task][0], len(arms) * repeats
    found = _estimates(evaluation, len(arms), repeats)
    entries: list[Json] = []
    for i, arm in enumerate(arms):
        own = range(i * repeats, (i + 1) * repeats)
        entry: Json = {"name": arm.name, "metrics": {}, "differences": {}, "curves": {}}
        for name, mean in found[runs + i].items():
            values = np.array(
                [[found[r][name].value for r in range(repeats)], [found[r][name].value for r in own]]
            )
            entry["metrics"][name] = mean._replace(
                variance=mean.variance + values[1].var(ddof=1) / repeats
            ).interval()
            if i and name not in _NO_DIRECTION:
                difference = found[runs + len(arms) + i - 1][name]
                entry["differences"][name] = _difference(
                    name, difference, values[1] - values[0], len(arms) - 1
                )
        if evaluation.references:
            pooled = (
                evaluation.references[own[0]].outputs.get(0) if evaluation.outcome.task == "binary" else None
            )
            entry["curves"] = (curves(pooled) if pooled else {}) | {"calibration": bands(evaluation, own[0])}
        if i:
            entry |= _verdict(arm.name, arms[0].name, judged_by, entry["differences"].get(judged_by))
        entries.append(entry)
    _recall_the_control(entries, arms, judged_by)
    return {"judged_by": judged_by, "reference": arms[0].name, "repeats": repeats, "arms": entries}


def _recall_the_control(entries: list[Json], arms: list[Arm], metric: str) -> None:
    """Any extra rows can help a model that was short of them, so a gain is no credit to the generator yet."""
    kinds = [arm.study.augmentation.train_on for arm in arms]
    for entry, kind in zip(entries[1:], kinds[1:], strict=True):
        if entry["verdict"] != "better" or "virtual" not in kind or kinds[0] != "real":
            continue
        if "real+bootstrap" not in kinds:
            entry["sentence"] += (
                " Without a real+bootstrap arm, it is open whether plain copies would do as well."
            )
            continue
        own, control = (
            entry["differences"][metric],
            entries[kinds.index("real+bootstrap")]["differences"][metric],
        )
        if own["low"] <= control["value"] <= own["high"] or control["value"] / own["value"] > 1:
            entry["sentence"] += (
                " Plain copies of real rows did about as well, so the gain may owe nothing to the generator."
            )


def _estimates(evaluation: Evaluation, arms: int, repeats: int) -> list[dict[str, Estimate]]:
    """For each contrast."""
    weights = contrasts(arms, repeats)
    if not evaluation.references:
        return [{} for _ in weights]
    aucs = weights @ evaluation.aucs
    found = [estimates(r, evaluation.outcome, auc) for r, auc in zip(evaluation.ratios, aucs, strict=True)]
    if evaluation.outcome.task == "binary" and evaluation.references[0].outputs:
        pooled = [reference.outputs[0] for reference in evaluation.references]
        scores = np.array([det_score(*each.sides) for each in pooled])
        if np.isfinite(scores).all():
            # The DET score has no per-patient terms to pair, so arms count as independent, which is cautious.
            variances = np.repeat([np.nanvar(resampled(each)[:, 1]) for each in pooled[::repeats]], repeats)
            for row, weight in zip(found, weights, strict=True):
                row["det_score"] = Estimate(
                    float(weight @ scores), float(np.abs(weight) @ variances), "positive"
                )
    return found


def _difference(name: str, paired: Estimate, by_repeat: Floats, comparisons: int) -> Json:
    from scipy.special import stdtrit

    of_seeds = by_repeat.var(ddof=1) / len(by_repeat)
    variance = paired.variance + of_seeds
    degrees = (len(by_repeat) - 1) * (variance / of_seeds) ** 2 if of_seeds > 1e-20 else 1e6  # Satterthwaite
    critical = stdtrit(min(degrees, 1e6), 1 - 0.025 / comparisons)  # Bonferroni
    reach, gain = critical * np.sqrt(variance), -paired.value if name in LOWER_IS_BETTER else paired.value
    verdict = "no detectable difference" if abs(gain) <= reach + 1e-9 else "better" if gain > 0 else "worse"
    paired = paired._replace(value=round(paired.value, 12))  # Equal arms differ by exactly 0.
    return {
        **interval(paired.value, paired.value - reach, paired.value + reach),
        "detectable": float((critical + POWER_Z) * np.sqrt(variance)),
        "verdict": verdict,
    }


def _verdict(arm: str, reference: str, metric: str, difference: Json | None) -> dict[str, str]:
    if difference is None:
        return {"verdict": "not judged", "sentence": f"{arm} against {reference}: too few events to judge."}
    style = ".3g" if metric == "mse" else ".3f"
    value, low, high = (format(difference[key], f"+z{style}") for key in ("value", "low", "high"))
    sentence = (
        f"{arm} against {reference}: {difference['verdict']} ({metric.upper()} {value}, {low} to {high})."
    )
    if difference["detectable"]:
        sentence += f" This study could have seen a difference of {difference['detectable']:{style}}."
    else:
        sentence += " Both arms made the same predictions."
    return {"verdict": difference["verdict"], "sentence": sentence}
