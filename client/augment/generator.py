"""From a site's rows to virtual ones: draw marginals, match them to scores by rank, repair, drop copies."""

import hashlib
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from wardround.client.answering.threads import one_thread
from wardround.client.augment.classes import Classes
from wardround.client.augment.copies import RowFilter
from wardround.client.augment.features import MISSING, Features, by_column
from wardround.client.augment.marginals import SLACK, make_marginals
from wardround.client.augment.rank_matching import LOWEST, RankMatcher
from wardround.client.augment.repair import repair
from wardround.client.augment.rules import Rules
from wardround.client.augment.scores import Stratum, draw_scores
from wardround.common.errors import Refusal
from wardround.common.protocol.records import Floats, Ints, Singles, Words
from wardround.common.study.study import Study

MAX_CELLS = 200_000_000  # rows times features


@dataclass(frozen=True)
class Protection:
    """How far virtual rows keep from the real ones. Both are multiples of the default.

    Its `repr` is part of the random key, so a new name here would change the rows.
    """

    caution: float = 1  # How much of the sampling noise in means and covariances is left out.
    looseness: float = 1  # How far a number's quantiles may stray from the real ones.


@dataclass(frozen=True)
class Virtual:
    values: Floats  # (rows, columns), encoded like the real ones, in random order
    skipped: list[int]  # The codes of the classes with too few patients to imitate.
    protection: Protection = Protection()


def make_virtual(
    values: Floats, study: Study, *, seed: int, floor: int, patients: Words | None = None
) -> Virtual:
    """Imitate harmonized `values`, (rows, study.columns). `patients` tells which rows share a patient.

    This runs no membership test. Rows that a person may pass on come from `make_tested`.
    """
    classes = Classes.of(values, study, floor, patients)
    return generate(classes, study, floor, Protection(), seed)


def generate(classes: Classes, study: Study, floor: int, protection: Protection, seed: int) -> Virtual:
    rng = keyed_rng(classes.values, "rows", int(seed), protection)
    rows = imitate(classes, classes.quotas(study), study, floor, protection, rng)
    return Virtual(rows, classes.skipped, protection)


def keyed_rng(values: Floats, *purpose: object) -> np.random.Generator:
    """Random draws that only a holder of the real rows can repeat. The study's seed is no secret."""
    key = hashlib.sha256(repr(purpose).encode())
    key.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())  # One spelling of NaN and of 0.
    return np.random.default_rng(int.from_bytes(key.digest()))


def imitate(
    classes: Classes,
    quotas: dict[int, int],
    study: Study,
    floor: int,
    protection: Protection,
    rng: np.random.Generator,
) -> Floats:
    """(virtual rows, columns), with `quotas` rows for each class."""
    parts = classes.strata(study, quotas)
    if not parts:
        return np.empty((0, len(study.columns)))
    sources = _limit_rows_per_patient([rows for rows, _ in parts], classes.patient, rng)
    counts = [count for _, count in parts]
    strata = list(map(Stratum, _slices([len(rows) for rows in sources]), _slices(counts)))
    rows = np.concatenate(sources)
    real = by_column(classes.values[rows])
    patient = classes.patient[rows]
    _check_size(max(sum(counts), len(rows)) * len(real))

    outcome = study.places.predicted
    labels = np.repeat([real[outcome, stratum.real.start] for stratum in strata], counts)
    marginals = make_marginals(real, patient, labels, study, floor, protection.looseness, rng)
    features = Features.of(marginals, study)
    _check_size(max(sum(counts), len(rows)) * len(features))
    matcher = RankMatcher(features, marginals, _weights(parts) if study.augmentation.rare_share else None)
    with one_thread():
        scores = draw_scores(real, patient, strata, matcher, protection.caution, rng)
        # Whether a row has an outcome, and its class, were settled by its stratum.
        is_outcome_flag = features.column[: features.flags] == outcome
        scores[np.flatnonzero(is_outcome_flag)] = np.where(labels == MISSING, -LOWEST, LOWEST)
        columns = matcher.columns(scores)
        if study.outcome.labels:
            columns[outcome] = labels
        rules = Rules.of(real, patient, marginals, study, floor)
        repair(columns, _column_scores(scores, features), _repair_order(rules, marginals, study), rules, rng)

    drawn = np.where(columns == MISSING, np.nan, columns).T.copy()
    row_filter = RowFilter(classes.values, classes.patient, floor, rules)
    virtual = np.vstack([row_filter.clear(drawn[stratum.virtual], rng) for stratum in strata])
    return virtual[rng.permutation(len(virtual))]


def _limit_rows_per_patient(sources: list[Ints], patient: Ints, rng: np.random.Generator) -> list[Ints]:
    """A patient with very many rows lends only some of them, or the virtual rows would be about that patient."""
    rows = np.bincount(patient[np.concatenate(sources)])
    usual = np.median(rows[rows > 0])
    limit = rows.max()
    # The limit is the share of the rows that a curve can pass over. It falls as the rows that remain do.
    while (lower := int(max(2 * usual, 2 * SLACK * np.minimum(rows, limit).sum()))) < limit:
        limit = lower
    if limit == rows.max():
        return sources
    limited = []
    for own in sources:
        own = own[np.argsort(patient[own] + rng.random(len(own)))]
        turn = np.arange(len(own)) - patient[own].searchsorted(patient[own])
        limited.append(own[turn < limit])
    return limited


def _slices(lengths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise([0, *accumulate(lengths)])]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Refusal(
            f"The virtual patients would take over {MAX_CELLS:,} cells, counting one for each level of a "
            "category. Lower `augmentation.ratio`, or use fewer variables."
        )


def _weights(parts: list[tuple[Ints, int]]) -> Floats:
    """How many real rows each virtual row stands for, scaled to a mean of 1."""
    weights = np.concatenate([np.full(count, len(rows) / count) for rows, count in parts])
    return np.asarray(weights / weights.mean())


def _column_scores(scores: Singles, features: Features) -> Singles:
    """(columns, rows): the scores of each column's last feature, which for a number is the number."""
    by_columns = np.zeros((len(features.remainder), scores.shape[1]), np.float32)
    for stage in features.stages:
        by_columns[features.column[stage]] = scores[stage]
    return by_columns


def _repair_order(rules: Rules, marginals: Floats, study: Study) -> Ints:
    """Columns with few values lead. Among flags the rarest leads, so that the commonest takes up the rest."""
    columns = rules.columns
    if study.outcome.labels:
        columns = columns[columns != study.places.predicted]
    own = marginals[columns]
    values = (own[:, 1:] != own[:, :-1]).sum(axis=1)
    unusual = (own != own[:, [marginals.shape[1] // 2]]).sum(axis=1)
    return columns[np.lexsort((unusual, values))]
