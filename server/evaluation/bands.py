"""The calibration plot: bands of the prediction that each meet the floor, with the outcomes in each."""

import numpy as np

from wardround.common.evaluation.counts import BandCounts, RareBands
from wardround.common.evaluation.intervals import Estimate
from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.scored import ERROR
from wardround.common.outcomes.links import sigmoid
from wardround.common.privacy.floor import Size
from wardround.common.privacy.noise import noise_of
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.records import Flags, Floats, Ints
from wardround.common.statistics.histograms import share_out
from wardround.common.statistics.layout import TargetScale
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.results.file import Json

BANDS = 10
SPARE = 2  # Patients over the floor that a band is expected to have, so that most do meet it.
BEYOND = 1e9  # Pads the edges of a run that has fewer bands.


def calibration_bands(
    setup: EvaluationSetup, outlines: list[list[Outline]], bounds: Floats, uplift: float
) -> Plan[list[list[Json]]]:
    """For each run. A band of events only, or of none, would tell each of its patients' outcome."""
    views = setup.views
    outcome = setup.layout.outcome
    floor = setup.floor
    noise = noise_of(len(setup.views))
    scores = [own[outcome.outcome_type.calibration_score] for own in outlines]
    edges = np.array([band_edges(each, uplift * (floor + SPARE)) for each in scores])
    sides = len(bounds)
    if not outcome.outcome_type.has_classes:
        reach = max(np.abs(own[ERROR].ends).max() for own in outlines)
        bounds = bounds * reach ** np.arange(3)
    test = RareBands(floor=floor, size=len(edges) * sides * BANDS, tells_none=False, edges=edges, sides=sides)
    (tested,), (sums,) = yield [
        Sum(step, views, tuple(views)) for step in (test, BandCounts(edges=edges, bounds=bounds))
    ]
    enough = (test.read(tested) == Size.ENOUGH).reshape(len(edges), sides, BANDS)
    runs = zip(scores, edges, uplift * sums, enough, strict=True)
    return [_bands(outcome, *run, (uplift * noise * bounds) ** 2) for run in runs]


def band_edges(scores: Outline, least: float, bands: int = BANDS) -> Floats:
    """Of equal bands, without those that would leave a band short of either class."""
    edges: list[float] = []
    before, total = np.zeros(len(scores.counts)), scores.counts.sum(axis=1)
    cuts = scores.snapped(scores.quantile(np.arange(1, bands) / bands), 0)
    for edge, upto in zip(cuts, scores.upto(cuts).T, strict=True):
        if min(*(upto - before), *(total - upto)) >= least:
            edges.append(edge)
            before = upto
    return np.pad(edges, (0, bands - 1 - len(edges)), constant_values=BEYOND)


def _bands(
    outcome: TargetScale, scores: Outline, edges: Floats, sums: Floats, enough: Flags, noise: Floats
) -> list[Json]:
    count = 1 + int((edges < BEYOND).sum())
    band = _joined(enough[:, :count])
    if band is None:
        return []
    size = band.max() + 1
    sums = np.array([np.bincount(band, each[:count]) for each in sums])
    noise = noise[:, None] * np.bincount(band)
    place, rows = band[edges.searchsorted(scores.points)], scores.at_points(scores.counts).sum(axis=0) + 1e-9
    values = sigmoid(scores.points) if outcome.outcome_type.has_classes else scores.points
    predicted = np.bincount(place, rows * values, size) / np.bincount(place, rows, size)
    counts = np.array(
        [share_out(side, total) for side, total in zip(sums, scores.counts.sum(axis=1), strict=False)]
    )
    found = []
    for i, n in enumerate(np.maximum(counts.sum(axis=0), 1)):
        if not outcome.outcome_type.has_classes:
            error = sums[1, i] / n
            variance = max(sums[2, i] / n - error**2, np.sqrt(noise[2, i]) / n) * outcome.spread**2
            observed = outcome.mean + outcome.spread * (predicted[i] - error)
            estimate = Estimate(observed, variance / n + noise[1, i] * (outcome.spread / n) ** 2)
        else:
            rate = float(np.clip(counts[1, i], 0.5, n - 0.5) / n)
            variance = rate * (1 - rate)
            added = noise[1, i] * (1 - rate) ** 2 + noise[0, i] * rate**2
            estimate = Estimate(rate, variance / n + added / n**2, "share", n)
        found.append(
            {
                "rows": round(n),
                "predicted": outcome.mean + outcome.spread * predicted[i],
                "observed": estimate.interval(),
                "residual_sd": float(np.sqrt(variance)),
            }
        )
    return found


def _joined(enough: Flags) -> Ints | None:
    """The new number of each band, once those under the floor on any side have joined a neighbour."""
    numbers = []
    done = 0
    met = np.zeros(len(enough), bool)
    for own in enough.T:
        numbers.append(done)
        if (met := met | own).all():
            done, met = done + 1, np.zeros_like(met)
    return np.minimum(numbers, done - 1) if done else None
