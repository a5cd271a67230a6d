"""Published scores beside the model: the same evaluation again, on the test rows that have both."""

from dataclasses import dataclass, replace

import numpy as np

from wardround.common.evaluation.intervals import Estimate
from wardround.common.evaluation.scored import Rival
from wardround.common.io.formatting import METRICS, number
from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum, both
from wardround.common.protocol.records import Floats
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.characteristics import RareLevels
from wardround.common.statistics.layout import moments
from wardround.common.study.study import Study
from wardround.server.evaluation.classes import Evaluation
from wardround.server.evaluation.comparison import NO_DIRECTION, verdict_on
from wardround.server.evaluation.metrics import estimates
from wardround.server.evaluation.setup import EvaluationSetup
from wardround.server.results.file import Json
from wardround.server.study.folds import Design
from wardround.server.study.survey import survey

BY_ORDER = ("auc", "average_precision", "c_index")  # All that a bare score has.
UNPAIRED = ("calibration_slope", "calibration_intercept", "det_score")  # Neither higher nor lower is better.


@dataclass(frozen=True)
class Sighted:
    """What is known of a comparator before the evaluation."""

    rival: Rival
    values: Floats  # Its rough quantiles, rising.
    complete: bool  # Whether every patient has it.


def sight_comparators(study: Study, chosen: Design, may_tell_none: bool) -> Plan[dict[str, Sighted]]:
    """One round. It leaves out a comparator that too few patients have."""
    if not study.comparators or not chosen.tested:
        return {}
    levels, view = [0] * len(study.comparators), Whole(labelled=True, comparators=True)
    test = RareLevels(floor=chosen.floor, size=2 * len(levels), tells_none=may_tell_none, levels=levels)

    def sizes() -> Plan[Floats]:
        [(totals,)] = yield [Sum(test, view, chosen.tested)]
        return np.asarray(test.read(totals).reshape(-1, 2))

    found, surveyed = yield from both(sizes(), survey(levels, view, chosen.tested, chosen.floor, turns=0))
    sighted = {}
    for index, (name, comparator) in enumerate(study.comparators.items()):
        (lacking, having), groups = found[index], surveyed.columns[index]
        if having == Size.ENOUGH and groups.total:
            centre, spread = moments(groups)
            rival = Rival(index=index, scale=comparator.scale, centre=centre, spread=spread)
            reach = groups.means[[0, -1]] + np.array([-1, 1]) * spread / 2
            values = np.sort(np.append(reach, groups.quantile(np.linspace(0, 1, 48))))
            sighted[name] = Sighted(rival, values, bool(lacking == Size.NONE))
    return sighted


def beside(setup: EvaluationSetup, sighted: Sighted) -> EvaluationSetup:
    """The first run of `setup`, and the comparator as a second."""
    ours = setup.examples.predictions[0]
    view = next(iter(setup.views.values()))
    # The examples bound a patient's terms. The two differ most where they rank patients the other way round.
    ranks = ours[:, 0].argsort().argsort() * len(sighted.values) // len(ours)
    values = np.where(np.arange(len(ours)) % 2, sighted.values[::-1][ranks], sighted.values[ranks])
    theirs = (sighted.rival.predictions(values) - view.centre) / view.unit
    examples = replace(
        setup.examples,
        predictions=np.array(np.broadcast_arrays(ours, theirs)),
        thresholds=setup.examples.thresholds[[0, 0]],
    )
    return replace(
        setup,
        views={
            site: own.replace(runs=own.runs[:1], rival=sighted.rival) for site, own in setup.views.items()
        },
        examples=examples,
        subgroups=(),
        runs=(0, 1),
        paired=True,
        partial=setup.partial or not sighted.complete,
    )


def comparator_results(
    name: str, sighted: Sighted, evaluation: Evaluation, whole: Evaluation, is_partial: bool
) -> Json | None:
    """`whole` is the model's own evaluation, whose figures stand where the rows are the same."""
    if not evaluation.references:
        return None
    outcome, same = evaluation.outcome, sighted.complete and bool(whole.references)
    base, by_order = whole if same else evaluation, sighted.rival.scale == "score"
    ours = estimates(base.contrasts[0], outcome, base.counts[0])
    shared = {
        n: own for n, own in base.contrasts[0].items() if n in ("mean", "scatter")
    }  # Of the outcome alone.
    theirs = estimates(evaluation.contrasts[1] | shared, outcome, evaluation.counts[0])
    names = [
        n
        for n in theirs
        if n in ours and n not in ("event_rate", "integrated_brier") and (n in BY_ORDER or not by_order)
    ]
    # The paired terms give the variance, in the form of the metric that they are a difference of.
    paired = {
        n: own._replace(variance=evaluation.contrasts[2][n].variance)
        for n, own in evaluation.contrasts[1].items()
        if n in evaluation.contrasts[2]
    }
    paired = {
        n: own._replace(noise=own.noise + base.contrasts[0].get(n, own).noise) for n, own in paired.items()
    }
    variances = estimates(evaluation.contrasts[1] | paired, outcome, evaluation.counts[0])
    differences = {}
    for n in (n for n in names if n not in (*NO_DIRECTION, *UNPAIRED)):
        difference = Estimate(ours[n].value - theirs[n].value, variances[n].variance).interval()
        differences[n] = difference | {"verdict": verdict_on(n, difference)}
    main = outcome.outcome_type.report.headline
    curves = [outcome.outcome_type.curves(own) for own in (base.outlines[0], evaluation.outlines[1])]
    return {
        "scale": sighted.rival.scale,
        "rows": round(base.counts[0].sum()),
        "events": round(base.counts[0, 1]) if outcome.outcome_type.has_events else None,
        "approximate": is_partial or not same,
        "complete": same,
        "metrics": {n: theirs[n].interval() for n in names},
        "model_metrics": {n: ours[n].interval() for n in names},
        "differences": differences,
        "curves": {key: curve for key, curve in curves[1].items() if key == "roc" or not by_order},
        "model_curves": {key: curve for key, curve in curves[0].items() if key == "roc" or not by_order},
        "sentence": _sentence(name, METRICS[main], theirs.get(main), differences.get(main), same),
    }


def _sentence(name: str, metric: str, theirs: Estimate | None, difference: Json | None, same: bool) -> str:
    if not theirs or not difference:
        return f"The model could not be compared with {name}."
    if metric != METRICS["r2"] and (theirs.interval()["high"] or 1) < 0.5:
        return f"{name} ranks patients the wrong way round: its {metric} is {number(theirs.value)}."
    verdict = {"better": "better than", "worse": "worse than"}.get(
        difference["verdict"], "not clearly different from"
    )
    value, low, high = (number(difference[end]).replace("-", "−") for end in ("value", "low", "high"))
    who = "The" if same else "In the patients who have both, the"
    return (
        f"{who} model is {verdict} {name}, whose {metric} is {number(theirs.value)}. "
        f"The difference is {value} ({low} to {high})."
    )
