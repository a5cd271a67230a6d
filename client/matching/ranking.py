"""Ranking the references for each source, and assigning them one to one."""

from collections.abc import Sequence

import numpy as np

from wardround.client.matching.guards import contradict, look_alike, same_wording
from wardround.client.matching.signals import signals
from wardround.client.matching.terms import Match, Status, Term, name_key
from wardround.client.matching.vocabulary import Vocabulary


def rank(
    sources: Sequence[Term], references: Sequence[Term], vocabulary: Vocabulary | None = None, top: int = 5
) -> list[list[Match]]:
    """The `top` candidates of each source, best first. Only an assigned one has a status other than none."""
    if not sources or not references:
        return [[] for _ in sources]
    scores = np.mean(list(signals(sources, references).values()), axis=0)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    order: list[Status] = ["exact", "stringent", "flexible"]
    claims = [
        (order.index(status), -scores[i, j], i, j)
        for i, row in enumerate(best)
        for j in row
        if (status := _status(sources[i], references[j], scores[i, j])) != "none"
    ]
    assigned: dict[tuple[int, int], Status] = {}
    for level, _, i, j in sorted(claims):
        if not any(i == a or j == b for a, b in assigned):
            assigned[i, j] = order[level]
    return [
        [
            Match(sources[i].name, references[j].name, float(scores[i, j]), assigned.get((i, j), "none"))
            for j in row
        ]
        for i, row in enumerate(best)
    ]


def _status(source: Term, reference: Term, score: float) -> Status:
    if name_key(source.name) in map(name_key, [reference.name, *reference.synonyms]):
        return "exact"
    if contradict(source.description, reference.description):
        return "none"
    if any(same_wording(source.name, name) for name in [reference.name, *reference.synonyms]):
        return "stringent"
    return "flexible" if score > 0.4 and not look_alike(source.name, reference.name) else "none"
