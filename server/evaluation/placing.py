"""From a life table and the moments of the risks' ranks to first guesses at each metric of a time to an event."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.evaluation.terms import Reference
from wardround.common.outcomes.classes import CONTROL_AND_CASE
from wardround.common.outcomes.links import sigmoid
from wardround.common.protocol.records import Floats
from wardround.common.survival.life_table import LifeTable
from wardround.common.survival.placements import RANKS, Placements, at_horizon
from wardround.common.survival.tested import ENTERED, MOMENTS
from wardround.common.survival.times import COMPETING, EVENT


def place(
    table: LifeTable, moments: Floats, quantiles: Floats, at: Floats, rows: float, floor: int
) -> Reference:
    """`moments` are (horizons, ways to leave or enter, intervals, moments), and `at` has the times that are judged."""
    edge = table.edges.searchsorted(at)
    remaining = np.array([table.remaining(k) for k in edge])
    # So weighted, the patients with a known outcome add up to everyone, and their events to the life table's risk.
    event_weights = rows * table.event_free[:-1] / table.exposed
    followed_weights = rows * table.event_free[edge] / np.maximum(remaining, floor)
    counts = _by_rank(moments, table.noise)
    at_risk = _from_the_end(counts[:, :ENTERED].sum(axis=1) - counts[:, ENTERED])

    guesses: dict[str, float] = {}
    outlines = {}
    for j, k in enumerate(edge[: len(moments)]):
        if min(table.events()[k], remaining[j]) >= floor:
            cases, others = event_weights[:k] @ counts[j, [EVENT, COMPETING], :k]
            sides = np.maximum([others + followed_weights[j] * at_risk[j, k], cases], 1e-6)
            sides *= (rows * np.array([1 - table.risk[k], table.risk[k]]).clip(1e-6) / sides.sum(axis=1))[
                :, None
            ]
            outlines[j] = Outline(edges=quantiles[j], counts=sides)
            guesses |= {at_horizon(name, j): value for name, value in _guesses(outlines[j]).items()}

    # At the other times, the model is taken to gain as much over a constant as at the first horizon.
    constant = np.maximum(table.risk[edge] * (1 - table.risk[edge]), 1e-6)
    briers = constant * (guesses["brier"] / constant[0] if "brier" in guesses else 1)
    briers[list(outlines)] = [guesses[at_horizon("brier", j)] for j in outlines]
    shares = _trapezoid(at - table.edges[0])
    if at.argmax() in outlines:
        guesses["integrated_brier"] = float(shares @ briers)

    lower = np.pad(at_risk[0].cumsum(axis=1), ((0, 0), (1, 0)))
    events = counts[0, EVENT]
    halfway = (lower[1:] + lower[:-1]) / 2
    pairs = max(float(events.sum(axis=1) @ halfway[:, -1]), 1)
    guesses["c_index"] = float((events * (halfway[:, 1:] + halfway[:, :-1]) / 2).sum() / pairs)
    placements = Placements(
        edges=table.edges,
        quantiles=quantiles[0],
        lower=lower,
        higher=np.pad(_from_the_end(events.T).T.cumsum(axis=0), ((1, 0), (0, 0))),
        pairs=pairs,
        event_weights=event_weights,
        followed_weights=followed_weights,
        briers=briers,
        shares=shares,
        outlines=outlines,
    )
    return Reference(rows=rows, guesses=guesses, placements=placements)


def _by_rank(moments: Floats, noise: float) -> Floats:
    """The rows between each two `RANKS`, by the cosine series. The fewer they are, the more of a moment is noise."""
    rows, waves = np.maximum(moments[..., :1], 0), np.pi * np.arange(1, MOMENTS)[:, None]
    trusted = moments[..., 1:] * rows / (rows + 2 * noise**2 + 1e-9)
    return np.asarray(rows * np.diff(RANKS) + 2 * trusted @ np.diff(np.sin(waves * RANKS) / waves))


def _from_the_end(counts: Floats) -> Floats:
    """Along the last axis but one: at each edge, the sum of the cells after it."""
    before = np.cumsum(np.insert(counts, 0, 0, axis=-2), axis=-2)
    return np.asarray(before[..., -1:, :] - before)


def _guesses(outline: Outline) -> dict[str, float]:
    risks = sigmoid(outline.points)
    return {
        "auc": outline.guess("auc"),
        "brier": outline.mean((risks - CONTROL_AND_CASE) ** 2),
        "mean_risk": outline.mean(risks),
        "event_rate": outline.mean(CONTROL_AND_CASE),
    }


def _trapezoid(at: Floats) -> Floats:
    """Each time's share of a mean from 0, where the Brier score is 0, to the last."""
    ordered = np.r_[0, np.sort(at), at.max()]
    return np.asarray(((ordered[2:] - ordered[:-2]) / 2 / at.max())[at.argsort().argsort()])
