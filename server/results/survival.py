"""What only a time to an event has in the results: the follow-up, and each horizon."""

from wardround.common.evaluation.curves import curves
from wardround.common.evaluation.intervals import interval
from wardround.common.survival.placements import AT_A_HORIZON, at_horizon
from wardround.server.evaluation.classes import Evaluation
from wardround.server.evaluation.metrics import estimate
from wardround.server.evaluation.risk_groups import curve
from wardround.server.results.file import Json
from wardround.server.study.findings import Findings

A_YEAR = {"h": 8766, "d": 365.25, "w": 365.25 / 7, "mo": 12, "y": 1, "a": 1}  # By how the unit begins.


def follow_up(found: Findings) -> Json | None:
    """Of all analysed patients."""
    outcome = found.study.outcome
    if not outcome.event:
        return None
    own, rows = found.profile.followed(found.design.sites)[0], found.characteristics.rows
    year = next((size for start, size in A_YEAR.items() if outcome.unit.lower().startswith(start)), None)
    median, time = own.fine.median_follow_up(), own.table.person_time
    events = found.characteristics.columns[-1].counts[-1]
    return {
        "median": median and float(f"{median:.3g}"),
        "person_time": float(f"{time:.3g}"),
        "events_per_person_year": events and year and float(f"{events / time * year:.3g}"),
        "curve": curve(own.table, found.floor, None if outcome.entry else rows),
    }


def horizons(found: Findings, evaluation: Evaluation) -> list[Json]:
    """The first is the one in `metrics` and `curves`."""
    if not (evaluation.references and (placements := evaluation.references[0].placements)):
        return []
    entries = []
    for j, (horizon, groups) in enumerate(
        zip(found.study.outcome.horizons, evaluation.risk_groups, strict=True)
    ):
        metrics = dict.fromkeys(AT_A_HORIZON, interval())
        for name in AT_A_HORIZON:
            if own := evaluation.contrasts[0].get(at_horizon(name, j)):
                size = evaluation.counts[0].min()
                metrics[name] = estimate(
                    name, own.value, own.variance + own.noise, evaluation.outcome, size
                ).interval()
        drawn = curves(placements.outlines[j]) if j in placements.outlines else {}
        entries.append(
            {
                "horizon": horizon,
                "metrics": metrics,
                "curves": drawn | {"calibration": [group["band"] for group in groups]},
                "risk_groups": [
                    {"risks": group["risks"], "curve": group["curve"]} for group in groups[: 9 * (not j)]
                ],
            }
        )
    return entries
