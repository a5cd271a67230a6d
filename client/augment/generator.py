"""From a site's rows to virtual ones: draw, correct the correlations, match the margins, remove copies."""

from dataclasses import dataclass

import numpy as np

from wardround.client.augment.classes import Classes
from wardround.client.augment.copies import Guard
from wardround.client.augment.features import MISSING, Features, Margins, by_column
from wardround.client.augment.forest import draw
from wardround.client.threads import one_thread
from wardround.common.errors import Refusal
from wardround.common.records import Floats, Ints, Singles, Words
from wardround.common.study import Study

MAX_CELLS = 200_000_000  # rows times features
MAX_CORRECTION_WORK = 3e10  # rows times features squared: some ten seconds
BLUR = 2.0
MAX_BLUR = 4.0
CORRECTIONS = 8
STEP = 0.9
RIDGE = 2.0


@dataclass(frozen=True)
class Virtual:
    values: Floats  # (rows, columns), encoded like the real ones, in random order
    skipped: list[int]  # The codes of the classes with too few patients to imitate.


def make_virtual(
    values: Floats, study: Study, *, seed: int, floor: int, patients: Words | None = None
) -> Virtual:
    """Imitate harmonized `values`, (rows, study.columns). `patients` tells which rows share a patient."""
    classes = Classes.of(values, study, floor, patients)
    return Virtual(imitate(classes, study, floor, np.random.default_rng(seed)), classes.skipped)


def imitate(classes: Classes, study: Study, floor: int, rng: np.random.Generator) -> Floats:
    strata = classes.strata(study)
    if not strata:
        return np.empty((0, len(study.columns)))
    with one_thread():
        drawn = _draw_classes(classes, strata, study, rng)
    guard = Guard(classes.values, classes.patients, floor)
    numbers = np.flatnonzero([not column.labels for column in study.columns.values()])
    virtual = np.vstack([guard.clear(drawn.pop(0), numbers, rng) for _ in strata])
    return virtual[rng.permutation(len(virtual))]


def _draw_classes(
    classes: Classes, strata: list[tuple[Ints, int]], study: Study, rng: np.random.Generator
) -> list[Floats]:
    rows, counts = zip(*strata, strict=True)
    edges = np.cumsum([len(own) for own in rows])[:-1]
    real = by_column(classes.values[np.concatenate(rows)])
    features = Features.of(real, study)
    if max(sum(counts), real.shape[1]) * max(len(features), len(real)) > MAX_CELLS:
        raise Refusal(
            f"The virtual patients would take over {MAX_CELLS:,} cells, counting one for each level of a "
            "category. Lower `augmentation.ratio`, or use fewer variables."
        )
    standardized = features.standardized(real)
    normal = np.split(features.normal_scores(real, standardized).T.copy(), edges)
    pooled = np.vstack([own - own.mean(axis=0) for own in normal])
    scores = [
        draw(own, pooled, count, classes.count_patients(which), rng).T.copy()
        for own, count, which in zip(normal, counts, rows, strict=True)
    ]
    # With few patients for many features, the Gaussians are flat and hug those patients. Independent
    # noise fills them out. Missing flags get none, so that what is measured together stays together.
    patients = classes.count_patients(np.concatenate(rows))
    blur = pooled.std(axis=0) * np.float32(np.sqrt(min(BLUR * len(features) / patients, MAX_BLUR)))
    blur[np.flatnonzero(features.level == MISSING)] = 0
    for own in scores:
        own += blur[:, None] * rng.standard_normal(own.shape, np.float32)
    del normal, pooled
    margins = [Margins(features, own, n) for own, n in zip(np.hsplit(real, edges), counts, strict=True)]
    if max(sum(counts), len(features)) * len(features) ** 2 <= MAX_CORRECTION_WORK:
        _correct(scores, margins, np.hsplit(standardized, edges))
    drawn = [margin.columns(own).T.copy() for margin, own in zip(margins, scores, strict=True)]
    for values in drawn:
        values[values == MISSING] = np.nan
    return drawn


def _correct(scores: list[Singles], margins: list[Margins], real: list[Singles]) -> None:
    """Shift the scores until the rows that they give have the real rows' covariance within classes.

    Adding ½ Δ C⁻¹ Y to rows Y of covariance C adds Δ to that covariance, to first order. All classes share
    one correction, since a small class's own covariance would lead back to its patients.
    """
    shares = np.array([own.shape[1] for own in scores], np.float32)
    shares /= shares.sum()
    target = _covariance([own - own.mean(axis=1, keepdims=True) for own in real], shares)
    inverse = np.linalg.inv(target + RIDGE * np.eye(len(target), dtype=np.float32))
    step, previous = np.full((len(target), 1), STEP, np.float32), np.zeros_like(target)
    for _ in range(CORRECTIONS):
        dealt = [margin.deal(own) for margin, own in zip(margins, scores, strict=True)]
        for own in dealt:
            own -= own.mean(axis=1, keepdims=True)
        shift = (target - _covariance(dealt, shares)) @ inverse
        # A feature whose scores crowd together overshoots, and takes smaller steps from then on.
        step[(shift * previous).sum(axis=1) < 0] /= 2
        previous = shift
        for own, rows in zip(scores, dealt, strict=True):
            own += (step * shift) @ rows


def _covariance(classes: list[Singles], shares: Singles) -> Singles:
    parts = (own @ own.T * (share / own.shape[1]) for own, share in zip(classes, shares, strict=True))
    return np.asarray(sum(parts))
