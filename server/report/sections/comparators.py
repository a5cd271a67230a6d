"""The model beside published scores, on the same patients."""

from collections.abc import Iterator

from wardround.common.io.formatting import METRICS
from wardround.server.report.blocks import Block, Cell, Figure, Panel, ReportTable, Text
from wardround.server.report.sections.curves import net_benefit, roc
from wardround.server.results import wording
from wardround.server.results.file import Json

OURS = "this model"
THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def comparators(results: Json) -> Iterator[Block]:
    if not (found := results["comparators"]):
        return
    yield Text([own["sentence"] for own in found.values()])
    for place, (name, own) in enumerate(found.items(), 1):
        yield _metrics(f"comparator-{place}", name, own, results)
        if arms := own["curves"] and {OURS: own["model_curves"], name: own["curves"]}:
            panels = [roc(arms), *([net_benefit(arms)] if "net_benefit" in own["curves"] else [])]
            panels = [Panel(f"comparator-{place}-{each.key}", *each[1:]) for each in panels]
            note = "On the same patients. The curves come from counts with noise."
            yield Figure(f"comparator-{place}-curves", f"The model and {name}", panels, note)
        if "net_benefit" in own["curves"]:
            yield _net_benefit(f"comparator-{place}-benefit", name, own)


def _metrics(key: str, name: str, own: Json, results: Json) -> ReportTable:
    rows: list[list[Cell]] = [
        [METRICS[metric], own["model_metrics"][metric], theirs, own["differences"].get(metric, "")]
        for metric, theirs in own["metrics"].items()
    ]
    size = f"{'≈' * own['approximate']}{own['rows']:,} test {wording.unit_of_count(results)}s"
    who = f"all {size}" if own["complete"] else f"the {size} who have the score"
    note = f"On {who}, with 95% intervals."
    note += f" {name} is used as it was published. A difference is the model's value less that of {name}."
    if results["horizons"]:
        note += f" Both are judged at {wording.duration(results['horizons'][0]['horizon'], results)}."
    if own["scale"] == "score":
        note += " It gives no risks, so only its ranking of patients is compared."
    header = ["Metric", OURS.capitalize(), name, "Paired difference"]
    return ReportTable(key, f"The model against {name}", header, rows, note)


def _net_benefit(key: str, name: str, own: Json) -> ReportTable:
    ours, theirs = own["model_curves"]["net_benefit"], own["curves"]["net_benefit"]
    rows: list[list[Cell]] = []
    for threshold in (
        each for each in THRESHOLDS if each <= min(ours["threshold"][-1], theirs["threshold"][-1])
    ):
        values = [_at(threshold, *each) for each in ((ours, "model"), (theirs, "model"), (ours, "treat_all"))]
        rows.append([f"{threshold:.0%}", *values, round(values[0] - values[1], 3)])
    note = (
        "True positives less weighted false positives, for each patient, if those "
        "with at least this risk are treated."
    )
    header = ["Risk threshold", OURS.capitalize(), name, "Treat all", "Difference"]
    return ReportTable(key, f"Net benefit against {name}", header, rows, note)


def _at(threshold: float, curve: Json, line: str) -> float:
    after = next(i for i, each in enumerate(curve["threshold"]) if each >= threshold and i)
    (x0, x1), (y0, y1) = (curve[axis][after - 1 : after + 1] for axis in ("threshold", line))
    return round(float(y0 + (y1 - y0) * (threshold - x0) / (x1 - x0)), 3) + 0.0
