"""From noisy counts of scores to their pooled distributions, and first guesses at the metrics."""

import numpy as np

from wardround.common.evaluation.counts import tails
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import ERROR, OBSERVED
from wardround.common.evaluation.terms import CalibrationLine, Reference
from wardround.common.histograms import occupied, without_negatives
from wardround.common.models.losses import logit, sigmoid
from wardround.common.records import Floats
from wardround.common.variables import Task

LOG_ODDS_EDGES = np.r_[-20:-8:1.5, -8:5:0.25, 5:21:1.5]
VALUE_EDGES = np.sinh(np.linspace(-9, 9, 73)) / 20  # In standard deviations of the outcome: finest around 0.
BEYOND, FAINT = 3, 0.2  # Cells past those that were found, and the rows that any cell may hold unseen.
PATIENTS_A_THRESHOLD, AT_THE_TOP = 3, 12
TIE_SURE = 3
NEWTON_STEPS = 25


def coarse_edges(task: Task) -> Floats:
    return np.asarray(VALUE_EDGES if task == "regression" else LOG_ODDS_EDGES)


def rough_outline(edges: Floats, counts: Floats, noise: Floats, sizes: Floats) -> Outline:
    """From coarse counts of (sides, cells). `sizes` are the rows that each side is known to have."""
    total = counts.sum(axis=0)
    found = np.flatnonzero(occupied(total, float(np.linalg.norm(noise))))
    found = found if len(found) else np.atleast_1d(np.convolve(total, np.ones(7), "same").argmax())
    # Single patients reach further than the cells that surely hold some.
    first, end = max(found[0] - BEYOND, 0), min(found[-1] + 1 + BEYOND, len(total))
    edges = np.pad(edges, 1, "reflect", reflect_type="odd")[first : end + 1]
    total = without_negatives(total[first:end]) + FAINT
    if len(counts) == 1:
        return _scaled(edges, total[None], sizes)
    return _scaled(
        edges, _by_class((edges[1:] + edges[:-1]) / 2, counts[:, first:end], total, noise, sizes), sizes
    )


def thresholds(rough: Outline, count: int) -> Floats:
    """Evenly among the patients, and closer among the few with the highest scores."""
    rows = rough.counts.sum()
    highest = 1 - np.geomspace(1 / max(rows, 2 * count), 3 / count, AT_THE_TOP)
    return rough.quantile(np.sort(np.append(np.arange(1, count) / count, highest)))


def threshold_count(rows: float) -> int:
    return int(np.clip(rows / PATIENTS_A_THRESHOLD, 10, 100))


def outline(rough: Outline, edges: Floats, beyond: Floats, noise: Floats) -> Outline:
    """The counts in each cell that best fit both the rough outline and the noisy counts `beyond` each edge."""
    edges, sizes = np.r_[rough.edges[0], edges, rough.edges[-1]], rough.counts.sum(axis=1)
    expected, seen, spread = (
        np.diff(rough.upto(edges)) + 1e-9,
        np.column_stack([beyond, sizes]),
        np.linalg.norm(noise),
    )
    # The rough outline is smooth. Ties show as a cell that holds its neighbours' rows too.
    usual = expected.sum(axis=0)
    found = _fitted(usual, (usual + TIE_SURE * spread) ** 2 * 10, seen.sum(axis=0), float(spread))
    tied = found > 2 * usual + TIE_SURE * (spread + np.sqrt(usual))
    if tied.any():
        expected *= (found + FAINT) / usual
    counts = [_fitted(e, e + (e / 2) ** 2, *side) for e, *side in zip(expected, seen, noise, strict=True)]
    return _scaled(edges, np.array(counts), sizes).replace(tied=np.flatnonzero(tied).tolist())


def _fitted(expected: Floats, variance: Floats, seen: Floats, noise: float) -> Floats:
    """Counts in cells, from how far they may be from the `expected` ones, and from their noisy tails and total."""
    adds_up = np.vstack([tails(len(expected) - 1), np.ones(len(expected))])
    both = (adds_up * variance) @ adds_up.T + noise**2 * np.eye(len(adds_up))
    return without_negatives(
        expected + variance * (np.linalg.solve(both, seen - adds_up @ expected) @ adds_up)
    )


def _scaled(edges: Floats, counts: Floats, sizes: Floats) -> Outline:
    counts = counts + 1e-6
    return Outline(edges=edges, counts=counts * (sizes / counts.sum(axis=1))[:, None])


def _by_class(scores: Floats, counts: Floats, total: Floats, noise: Floats, sizes: Floats) -> Floats:
    """Where a cell has few cases or few controls, noise drowns them. There, lean on a logistic curve."""
    centre = np.average(scores, weights=total)
    design = np.column_stack([np.ones(len(scores)), scores - centre])
    prior = np.array([logit(sizes[1] / sizes.sum()), 1.0])
    weights, ridge = prior.copy(), np.diag([0.05, 0.5])
    for _ in range(NEWTON_STEPS):
        risk = sigmoid(design @ weights)
        chance = total * risk * (1 - risk)  # The variance of a cell's cases, before noise.
        excess = (1 - risk) * counts[1] - risk * counts[0]
        trust = chance / (chance + ((1 - risk) * noise[1]) ** 2 + (risk * noise[0]) ** 2)
        gradient = design.T @ (trust * excess) - ridge @ (weights - prior)
        step = np.linalg.solve(design.T @ (design * (trust * chance)[:, None]) + ridge, gradient)
        weights += step / max(1, np.abs(step).max())
    cases = (total * risk + trust * excess).clip(total * risk / 4, total * (1 - (1 - risk) / 4))
    return np.array([total - cases, cases])


def reference(task: Task, outlines: list[Outline], judged: list[int], threshold: float) -> Reference:
    """`judged` are the outputs that have enough cases and controls."""
    rows = float(outlines[0].counts.sum())
    if task == "regression":
        errors, values = outlines[ERROR], outlines[OBSERVED]
        mean = _mean(values, values.points)
        guesses = {"mse": _mean(errors, errors.points**2), "bias": _mean(errors, errors.points), "mean": 0}
        guesses["scatter"] = _mean(values, (values.points - mean) ** 2)
        return Reference(
            rows=rows,
            centre=mean,
            guesses=guesses | {"r2": 1 - guesses["mse"] / max(guesses["scatter"], 1e-9)},
        )
    y, outputs = np.array([[0.0], [1.0]]), {k: outlines[k] for k in judged}
    by_output = outlines if task == "binary" else outlines[:-1]
    guesses = {"brier": sum(_mean(each, (sigmoid(each.points) - y) ** 2) for each in by_output)}
    if outputs:
        guesses["auc"] = float(np.mean([_from_ranking(each, "auc") for each in outputs.values()]))
    if task == "multiclass":
        guesses["log_loss"] = sum(_mean(each, y * np.logaddexp(0, -each.points)) for each in by_output)
        guesses["accuracy"] = guesses["balanced_accuracy"] = _mean(outlines[-1], y)
        return Reference(rows=rows, guesses=guesses, outputs=outputs)
    [scores] = outlines
    under = scores.upto(logit(np.array([threshold])))[:, 0] / scores.counts.sum(axis=1)
    guesses |= {
        "average_precision": _from_ranking(scores, "average_precision"),
        "event_rate": _mean(scores, y),
        "mean_risk": _mean(scores, sigmoid(scores.points)),
        "log_loss": _mean(scores, np.logaddexp(0, scores.points) - y * scores.points),
        "specificity": under[0],
        "sensitivity": 1 - under[1],
        "accuracy": _mean(scores, np.array([[under[0]], [1 - under[1]]])),
    }
    if line := _calibration_line(scores):
        guesses |= {"calibration_slope": line.slope, "calibration_intercept": line.offset}
    return Reference(rows=rows, guesses=guesses, outputs=outputs, line=line)


def _mean(outline: Outline, values: Floats) -> float:
    rows = outline.at_points(outline.counts)
    return float((rows * values).sum() / rows.sum())


def _from_ranking(outline: Outline, metric: str) -> float:
    """Less what the outline's own rows would add to it, so that the real rows' terms can take their place."""
    return outline.ranking.metrics()[metric] - outline.moved_by(metric, outline.at_points(outline.counts))


def _calibration_line(outline: Outline) -> CalibrationLine | None:
    """None where the risks are as good as constant, or as good as perfect."""
    score, controls, cases = outline.ranking

    def fit(design: Floats, offset: Floats | float) -> tuple[Floats, Floats]:
        weights = np.zeros(design.shape[1])
        for _ in range(NEWTON_STEPS):
            risk = sigmoid(design @ weights + offset)
            curvature = (controls + cases) * risk * (1 - risk)
            inverse = np.linalg.inv(design.T @ (design * curvature[:, None]) + 1e-6 * np.eye(len(weights)))
            step = inverse @ design.T @ (cases - (controls + cases) * risk)
            weights += step / max(1, np.abs(step).max())
        return weights, np.asarray(inverse)

    (intercept, slope), inverse = fit(np.column_stack([np.ones(len(score)), score]), 0)
    (offset,), to_offset = fit(np.ones((len(score), 1)), score)
    if to_offset.item() > 100:
        return None
    return CalibrationLine(
        intercept=intercept, slope=slope, to_slope=inverse[1], offset=offset, to_offset=to_offset.item()
    )
