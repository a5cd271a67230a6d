"""Paired differences between arms, with intervals that cannot flatter one.

A difference is uncertain for two reasons: which patients were tested, and which seed trained the models.
The first comes from per-patient differences, the second from repeats, and both go into each interval.
"""

import numpy as np

from wardround.common.evaluation.det import det_score, resampled
from wardround.common.evaluation.intervals import Estimate, interval
from wardround.common.evaluation.terms import SummedMetric
from wardround.common.io.formatting import METRICS, number
from wardround.common.protocol.records import Floats
from wardround.common.study.study import Arm
from wardround.server.evaluation.classes import Evaluation
from wardround.server.evaluation.metrics import estimates
from wardround.server.results.file import Json

POWER_Z = 0.8416  # For 80% power.
LOWER_IS_BETTER = {"mse", "brier", "integrated_brier", "log_loss", "det_score"}
NO_DIRECTION = {"bias", "mean_risk", "event_rate"}

Named = dict[str, Estimate]


def compare(evaluation: Evaluation, arms: list[Arm], repeats: int) -> Json:
    judged_by, runs = evaluation.outcome.outcome_type.metrics[0], len(arms) * repeats
    by_run, means, paired = _estimates(evaluation, len(arms), runs)
    entries: list[Json] = []
    for i, arm in enumerate(arms):
        own = by_run[i * repeats : (i + 1) * repeats]
        entry: Json = {"name": arm.name, "metrics": {}, "differences": {}, "curves": {}}
        for name, mean in means[i].items():
            if not all(name in each for each in (*own, *by_run[:repeats], means[0])):
                continue
            first, values = (np.array([run[name][:2] for run in each]).T for each in (by_run[:repeats], own))
            entry["metrics"][name] = mean._replace(variance=mean.variance + _of_seeds(*values)).interval()
            if i and name not in NO_DIRECTION:
                difference = Estimate(mean.value - means[0][name].value, paired[i - 1][name].variance)
                of_seeds = _of_seeds(values[0] - first[0], values[1] + first[1])
                entry["differences"][name] = _difference(name, difference, of_seeds, repeats, len(arms) - 1)
        if evaluation.references:
            drawn = evaluation.outcome.outcome_type.curves(evaluation.outlines[i * repeats])
            entry["curves"] = drawn | {"calibration": evaluation.bands[i * repeats]}
        if i:
            entry |= _verdict(arm.name, arms[0].name, judged_by, entry["differences"].get(judged_by))
        entries.append(entry)
    _recall_the_control(entries, arms, judged_by)
    return {"judged_by": judged_by, "reference": arms[0].name, "repeats": repeats, "arms": entries}


def _of_seeds(by_repeat: Floats, noise: Floats) -> float:
    """The variance of a mean over repeats, without what the noise on their sums adds to it."""
    return float(max(by_repeat.var(ddof=1) - noise.mean(), 0) / len(by_repeat))


def _recall_the_control(entries: list[Json], arms: list[Arm], metric: str) -> None:
    """Any extra rows can help a model that was short of them, so a gain is no credit to the generator yet."""
    kinds = [arm.study.augmentation.train_on for arm in arms]
    for entry, kind in zip(entries[1:], kinds[1:], strict=True):
        if entry["verdict"] != "better" or "virtual" not in kind or kinds[0] != "real":
            continue
        if "real+bootstrap" not in kinds:
            entry["sentence"] += (
                " Without a real+bootstrap arm, it is not known whether plain copies would do as well."
            )
            continue
        own = entry["differences"][metric]
        control = entries[kinds.index("real+bootstrap")]["differences"][metric]
        if own["low"] <= control["value"] <= own["high"] or control["value"] / own["value"] > 1:
            entry["sentence"] += (
                " Plain copies of real rows did about as well, so the gain may not be due to the virtual patients."
            )


def _estimates(evaluation: Evaluation, arms: int, runs: int) -> tuple[list[Named], list[Named], list[Named]]:
    """Of each run, with the variance of its noise; of each arm; and the variances of each later arm less the first."""
    if not evaluation.references:
        return [{}] * runs, [{}] * arms, [{}] * (arms - 1)
    measures, repeats = evaluation.contrasts, runs // arms
    first = measures[0]
    gaps = measures[1:runs]
    absolute = measures[runs : runs + arms]
    paired = measures[runs + arms :]
    names = [name for name in first if all(name in each for each in measures)]

    def named(values: dict[str, float], variances: dict[str, float]) -> Named:
        found = {name: SummedMetric(values[name], variances[name], 0) for name in names}
        return estimates(found, evaluation.outcome, evaluation.counts[0])

    # Differences carry far less noise than metrics do, so everything is counted from the first run.
    values = [{n: first[n].value + (gap[n].value if gap else 0) for n in names} for gap in [None, *gaps]]
    by_run = [
        named(own, {n: gap[n].noise if gap else 0 for n in names})
        for own, gap in zip(values, [None, *gaps], strict=True)
    ]
    start = {n: float(np.mean([own[n] for own in values[:repeats]])) for n in names}
    means = [
        named(
            {n: start[n] + (gap[n].value if gap else 0) for n in names},
            {n: own[n].variance + first[n].noise for n in names},
        )
        for own, gap in zip(absolute, [None, *paired], strict=True)
    ]
    differences = [named(start, {n: gap[n].variance + gap[n].noise for n in names}) for gap in paired]
    if "det_score" in evaluation.outcome.outcome_type.metrics:
        _add_det_scores(evaluation, by_run, means, differences)
    return by_run, means, differences


def _add_det_scores(
    evaluation: Evaluation, by_run: list[Named], means: list[Named], paired: list[Named]
) -> None:
    """The DET score has no per-patient terms to pair, so arms count as independent, which is cautious."""
    scores = np.reshape([det_score(own[0]) for own in evaluation.outlines], (len(means), -1))
    variances = [float(np.var(resampled(own[0]))) for own in evaluation.outlines[:: scores.shape[1]]]
    if not np.isfinite([*scores.flat, *variances]).all():
        return
    for run, score in zip(by_run, scores.flat, strict=True):
        run["det_score"] = Estimate(score, 0)
    for arm, own, variance in zip(means, scores, variances, strict=True):
        arm["det_score"] = Estimate(own.mean(), variance, "positive")
    for arm, variance in zip(paired, variances[1:], strict=True):
        arm["det_score"] = Estimate(0, variance + variances[0])


def _difference(name: str, paired: Estimate, of_seeds: float, repeats: int, comparisons: int) -> Json:
    from scipy.special import stdtrit

    variance = paired.variance + of_seeds
    degrees = (repeats - 1) * (variance / of_seeds) ** 2 if of_seeds > 1e-20 else 1e6  # Satterthwaite
    critical = stdtrit(min(degrees, 1e6), 1 - 0.025 / comparisons)  # Bonferroni
    reach = critical * np.sqrt(variance)
    value = round(paired.value, 12)  # Equal arms differ by exactly 0.
    found = interval(value, value - reach, value + reach)
    return {
        **found,
        "detectable": float((critical + POWER_Z) * np.sqrt(variance)),
        "verdict": verdict_on(name, found),
    }


def verdict_on(metric: str, difference: Json) -> str:
    if difference["low"] <= 1e-9 and difference["high"] >= -1e-9:
        return "no detectable difference"
    return "better" if (difference["value"] > 0) != (metric in LOWER_IS_BETTER) else "worse"


def _verdict(arm: str, reference: str, metric: str, difference: Json | None) -> dict[str, str]:
    if difference is None:
        return {"verdict": "not judged", "sentence": f"{arm} against {reference}: too few events to judge."}
    value, low, high = (
        "+" * (difference[key] > 0) + number(difference[key]) for key in ("value", "low", "high")
    )
    sentence = (
        f"{arm} against {reference}: {difference['verdict']} ({METRICS[metric]} {value}, {low} to {high})."
    )
    if difference["detectable"]:
        sentence += f" This study could have seen a difference of {number(difference['detectable'])}."
    else:
        sentence += " Both arms made the same predictions."
    return {"verdict": difference["verdict"], "sentence": sentence}
