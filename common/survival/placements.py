"""By this a site places its test patients among all others: who was at risk when, at which rank of the score."""

import numpy as np

from wardround.common.evaluation.outline import Outline
from wardround.common.outcomes.links import logit
from wardround.common.protocol.records import Floats, Record
from wardround.common.survival.times import CENSORED, EVENT, Times, cells, places

# The ranks at which a score's distribution is known. The ends are finer, since risks spread out there.
RANKS = np.unique(np.r_[np.linspace(0, 1, 26), 0.004, 0.015, 0.985, 0.996])
AT_A_HORIZON = ("auc", "brier", "mean_risk", "event_rate")


def at_horizon(metric: str, place: int) -> str:
    return f"{metric} {place + 1}" if place else metric


class Placements(Record):
    edges: Floats
    quantiles: Floats  # Of the first horizon's log odds, at `RANKS`.
    lower: Floats  # (edges, ranks): those at risk whose score is lower.
    higher: Floats  # (edges, ranks): the events so far whose score is higher.
    pairs: float  # That can be compared.
    # Each patient with a known outcome stands for so many, as others were censored (Graf et al. 1999).
    event_weights: Floats  # By the interval of the event.
    followed_weights: Floats  # For those followed past each time that is judged.
    briers: Floats  # A first guess at each of those times,
    shares: Floats  # and its share of the integrated Brier score.
    outlines: dict[int, Outline]  # Weighted controls and cases, at each horizon that has enough of both.

    def terms(
        self, times: Times, risks: Floats, at: Floats, rows: float, guesses: dict[str, float]
    ) -> dict[str, Floats]:
        """`risks` has a column for each time `at`, the horizons first."""
        terms = {"c_index": self._concordance(times, logit(risks[:, 0]), guesses["c_index"])}
        ended = np.where(times.cause == CENSORED, 0, self.event_weights[cells(times.exit, self.edges)])
        integrated = np.zeros(len(risks))
        for j, (time, risk) in enumerate(zip(at, risks.T, strict=True)):
            weight = np.where(times.exit <= time, ended, self.followed_weights[j] * times.at_risk(time))
            y = times.had(EVENT, time).astype(float)
            brier = weight * ((risk - y) ** 2 - self.briers[j]) / rows
            integrated += self.shares[j] * brier
            if j in self.outlines:
                found = {
                    "auc": weight * self.outlines[j].influence("auc", logit(risk), y),
                    "brier": brier,
                    "mean_risk": (risk - guesses[at_horizon("mean_risk", j)]) / rows,
                    "event_rate": weight * (y - guesses[at_horizon("event_rate", j)]) / rows,
                }
                terms |= {at_horizon(name, j): each for name, each in found.items()}
        return terms | {"integrated_brier": integrated}

    def _concordance(self, times: Times, scores: Floats, guess: float) -> Floats:
        """A patient is compared with those who outlive their event, and with the events that they outlive."""
        from scipy.ndimage import map_coordinates

        rank = places(scores, self.quantiles)

        def look_up(table: Floats, everyone: Floats, time: Floats) -> Floats:
            excess = table - guess * everyone[:, None]
            return np.asarray(
                map_coordinates(excess, [places(time, self.edges), rank], order=1, mode="nearest")
            )

        outlived = [look_up(self.higher, self.higher[:, 0], time) for time in times[:2]]
        own = (times.cause == EVENT) * look_up(self.lower, self.lower[:, -1], times.exit)
        return np.asarray((own + outlived[1] - outlived[0]) / self.pairs)
