"""Adding the signals up into one number of points for each pair."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wardround.client.matching.bags import Bags, Matrix
from wardround.client.matching.levels import LevelIndex
from wardround.client.matching.signals import Signals, Wording
from wardround.client.matching.terms import Term
from wardround.client.matching.words import is_prose, pieces

# Rounded from a softmax regression on the tuning cohorts that benchmarks/matching.py names.
WORDING = {
    "source words found": 2.0,
    "reference words found": 1.5,
    "both found": 2.5,
    "first word found": 1.0,
    "found in description": 4.5,
    "description cosine": 1.0,
    "opposites": -1.5,
    "narrower": -1.5,
    "another number": -1.0,
    "only a number found": -2.0,
    "trigrams": 3.0,
    "levenshtein": 0.5,
    "hamming": 0.25,
    "spelled by name": 4.5,
    "fully spelled": 2.5,
    "spelled by text": 5.0,
    "short name": 2.5,
}
CONTEXT = {"family": 3.5, "cohort": 1.0, "taken": -2.5, "behind a rival": -1.0}
# Set by judgement, since no tuning cohort lists levels.
LEVELS = {
    "same levels": 4.0,
    "level words found": 4.0,
    "level cosine": 4.0,
    "levels in description": 2.0,
    "name among levels": 1.5,
    "another type": -4.0,
}

EVEN = 13.0  # The points at which a pair scores 0.5.
_POINTS_PER_LOGIT = 4
_NO_MATCH = 9  # The points at which a reference is as likely as having no match at all.
_SHARED_LEVELS = 0.75  # The share of a source's best gain from levels that is taken off all its candidates.
_BLOCK = 256  # sources at a time, to bound memory
_SECOND_HAND = 1.0  # The points that a match loses for resting on a description or synonym alone.
_MOST_READINGS = 10


def points(sources: Sequence[Term], references: Sequence[Term]) -> Matrix:
    wording = Wording(references, sources)
    blocks = [sources[start : start + _BLOCK] for start in range(0, len(sources), _BLOCK)]
    total = np.concatenate([_by_wording(block, wording) for block in blocks])
    if any(term.values for term in [*sources, *references]):
        levels = LevelIndex(references)
        gains = np.concatenate([_weigh(levels.compare(block), LEVELS) for block in blocks])
        # Levels such as yes and no fit many references, so they reorder candidates but add little.
        total += gains - _SHARED_LEVELS * np.maximum(gains.max(axis=1, keepdims=True), 0)
    return total + _weigh(_context(total, sources, wording.names), CONTEXT)


def score(total: Matrix) -> Matrix:
    return np.asarray(1 / (1 + np.exp((EVEN - total) / _POINTS_PER_LOGIT)))


def _weigh(signals: Signals, weights: dict[str, float]) -> Matrix:
    return np.asarray(sum(weights[name] * signal for name, signal in signals), np.float32)


def _by_wording(sources: Sequence[Term], wording: Wording) -> Matrix:
    """A name is often an opaque code, so each source is also tried under its description and synonyms."""
    total = _weigh(wording.compare(sources), WORDING)
    readings = [
        (row, replace(term, name=text, description=""))
        for row, term in enumerate(sources)
        for text in [*filter(is_prose, [term.description]), *term.synonyms[:_MOST_READINGS]]
    ]
    if readings:
        rows, terms = zip(*readings, strict=True)
        for row, other in zip(rows, _weigh(wording.compare(terms), WORDING), strict=True):
            total[row] = np.maximum(total[row], other - _SECOND_HAND)
    return total


def _context(total: Matrix, sources: Sequence[Term], names: Bags) -> Signals:
    """What the other sources' matches say about each source."""
    odds = np.exp(total - _NO_MATCH)
    belief = odds / (1 + odds.sum(axis=1, keepdims=True))
    yield "taken", belief.max(axis=0) - belief
    yield "behind a rival", np.minimum((total.max(axis=0) - total) / 8, 1)

    # Support for each reference from a source's likely matches with similar names.
    support = belief @ names.directions @ names.directions.T - belief
    by_all = (support.sum(axis=0) - support) / (belief.sum() + 1)
    yield "cohort", by_all / max(by_all.max(), 0.05)
    # Names that start alike tend to come from one form, and to match references that are named alike.
    firsts = ["".join(pieces(term.name)[:1]) for term in sources]
    kin = Bags([(first[:2], first[:3], first[:4]) for first in firsts]).directions
    certainty = belief.sum(axis=1, keepdims=True)
    yield "family", (kin @ (kin.T @ support) - support) / (kin @ (kin.T @ certainty) - certainty + 0.5)
