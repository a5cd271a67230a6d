"""From noisy counts of scores to their pooled distributions."""

import numpy as np

from wardround.common.evaluation.counts import tails
from wardround.common.evaluation.outline import Outline
from wardround.common.outcomes.links import logit, sigmoid
from wardround.common.protocol.records import Floats
from wardround.common.statistics.histograms import occupied, without_negatives

BEYOND, FAINT = 3, 0.2  # Cells past those that were found, and the rows that any cell may hold unseen.
# Between two thresholds; and the further ones among the highest scores.
PATIENTS_A_THRESHOLD, AT_THE_TOP = 3, 12
TIE_SURE = 3  # Standard deviations by which a tied cell exceeds twice its expected rows.
NEWTON_STEPS = 25
CURVE_RIDGE = np.diag(
    [0.05, 0.5]
)  # Holds the logistic curve's intercept and slope near a calibrated model's.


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
    expected = np.diff(rough.upto(edges)) + 1e-9
    seen = np.column_stack([beyond, sizes])
    spread = np.linalg.norm(noise)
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
    weights, ridge = prior.copy(), CURVE_RIDGE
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
