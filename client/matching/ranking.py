"""Ranking the references for each source, and assigning them one to one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

from wardround.client.matching.fit import misfit
from wardround.client.matching.guards import contradict, label_pairs, look_alike
from wardround.client.matching.spelling import cognate, same_analyte, same_wording
from wardround.client.matching.terms import Match, MatchStatus, Term, name_key
from wardround.client.matching.vocabulary import Vocabulary
from wardround.client.matching.words import caption, labels
from wardround.client.reading.units import split_unit
from wardround.common.errors import InputError

MAX_TERMS = 20_000
MAX_PAIRS = 50_000_000

_CANDIDATES = 5  # How many of the best are tried for a stringent match.
_FLEXIBLE = 0.6  # the lowest score of a flexible match
_LEAD = 0.5  # points; a flexible match is clearly its source's best
# From the strongest claim to the weakest, each with its status.
_SAME_TEXT, _SAME_NAME, _ALIAS, _SAME_WORDING, _CLOSE = range(5)
_STATUS: list[MatchStatus] = ["exact", "exact", "exact", "stringent", "flexible"]
_NONE: MatchStatus = "none"
_SHOWN = {"exact": 1.0, "stringent": 0.99}


class Claim(NamedTuple):
    kind: int
    source: int
    reference: int


def rank(
    sources: Sequence[Term], references: Sequence[Term], vocabulary: Vocabulary | None = None, top: int = 5
) -> list[list[Match]]:
    """The `top` candidates of each source, best first. Only an assigned one has a status other than none."""
    if not sources or not references:
        return [[] for _ in sources]
    if max(len(sources), len(references)) > MAX_TERMS or len(sources) * len(references) > MAX_PAIRS:
        raise InputError(
            f"Cannot match {len(sources):,} names to {len(references):,}: the limit is {MAX_TERMS:,} on each side "
            f"and {MAX_PAIRS:,} pairs. Match a part at a time."
        )
    import numpy as np

    from wardround.client.matching.scoring import points, score

    claims = list(_exact_claims(sources, references))
    sources, references = _with_synonyms(sources, vocabulary), _with_synonyms(references, vocabulary)
    total = points(sources, references)
    for _, i, j in claims:
        total[i, j] = max(total[i, j], total[i].max() + 2 * _LEAD)
    best = np.argsort(-total, axis=1, kind="stable")[:, : max(top, _CANDIDATES)]
    scores = 0.98 * score(total)  # Below any exact or stringent match.

    for i, source in enumerate(sources):
        first, *others = candidates = best[i, :_CANDIDATES].tolist()
        claims += [Claim(_SAME_WORDING, i, j) for j in candidates if _stringent(source, references[j])]
        clear = not others or total[i, first] - total[i, others[0]] >= _LEAD
        close = scores[i, first] >= _FLEXIBLE or cognate(source.name, references[first].name)
        close = close or any(starmap(same_analyte, label_pairs(source, references[first])))
        if clear and close and _plausible(source, references[first]):
            claims.append(Claim(_CLOSE, i, first))
    claims.sort(key=lambda claim: (claim.kind, -total[claim.source, claim.reference], claim))
    assigned = _assign(claims)

    def matches(i: int) -> Iterator[Match]:
        name = sources[i].name
        first = best[i, 0]
        chosen, status = assigned.get(i, (first, _NONE))
        yield Match(name, references[chosen].name, _SHOWN.get(status, float(scores[i, first])), status)
        for j in best[i][best[i] != chosen]:
            yield Match(name, references[j].name, float(scores[i, j]), _NONE)

    return [list(matches(i))[:top] for i in range(len(sources))]


def _exact_claims(sources: Sequence[Term], references: Sequence[Term]) -> Iterator[Claim]:
    owners = defaultdict(list)
    for j, reference in enumerate(references):
        for key in set(map(name_key, [reference.name, *reference.synonyms])):
            owners[key].append(j)
    for i, source in enumerate(sources):
        key = name_key(source.name)
        bare = name_key(split_unit(source.name)[0])  # `Glucose (mg/dL)`, where there is a unit to convert to
        for j in owners.get(key) or [j for j in owners.get(bare, []) if references[j].unit]:
            reference = references[j]
            if not misfit(source, reference) and not contradict(caption(source), caption(reference)):
                named = _SAME_NAME if name_key(reference.name) in (key, bare) else _ALIAS
                yield Claim(_SAME_TEXT if source.name == reference.name else named, i, j)


def _with_synonyms(terms: Sequence[Term], vocabulary: Vocabulary | None) -> Sequence[Term]:
    if vocabulary is None:
        return terms
    found = vocabulary.synonyms(label for term in terms for label in labels(term))
    added = ([name for label in labels(term) for name in found.get(label, [])] for term in terms)
    return [replace(term, synonyms=[*term.synonyms, *own]) for term, own in zip(terms, added, strict=True)]


def _stringent(source: Term, reference: Term) -> bool:
    return any(starmap(same_wording, label_pairs(source, reference))) and _plausible(source, reference)


def _plausible(source: Term, reference: Term) -> bool:
    return not misfit(source, reference) and not look_alike(source, reference)


def _assign(claims: list[Claim]) -> dict[int, tuple[int, MatchStatus]]:
    """Grant claims from the strongest down, each source and reference once.

    Maximizing the total instead could take a sure match apart to make room for two poor ones. An exact or
    stringent claim with an equal rival is a guess, so it is granted as flexible.
    """
    by_source, by_reference = defaultdict(set), defaultdict(set)
    for kind, i, j in claims:
        by_source[kind, i].add(j)
        by_reference[kind, j].add(i)
    assigned: dict[int, tuple[int, MatchStatus]] = {}
    taken: set[int] = set()
    for kind, i, j in claims:
        if i not in assigned and j not in taken:
            rivals = len(by_source[kind, i] - taken) > 1 or len(by_reference[kind, j] - assigned.keys()) > 1
            assigned[i] = j, "flexible" if rivals else _STATUS[kind]
            taken.add(j)
    return assigned
