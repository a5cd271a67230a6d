"""A saved model at new sites, with no training. Its parts run side by side, so that it takes six rounds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wardround.common.models.family import Fit
from wardround.common.models.model_file import Model
from wardround.common.models.predictor import Predictor
from wardround.common.models.recalibration import refit_line
from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum, both, together
from wardround.common.protocol.records import Ints
from wardround.common.protocol.rows import View
from wardround.common.statistics.characteristics import RareLevels
from wardround.common.statistics.layout import Layout
from wardround.common.statistics.survey import code_counts
from wardround.common.study.study import Arm, Study
from wardround.server.evaluation.comparators import beside, sight_comparators
from wardround.server.evaluation.plan import evaluate
from wardround.server.evaluation.setup import set_up
from wardround.server.protocol.roster import Roster
from wardround.server.study.characteristics import ANALYSED, characteristics
from wardround.server.study.descriptions import Descriptions, follow_ups
from wardround.server.study.findings import Findings, Judged, Met, count_cohort, meet
from wardround.server.study.follow_up import FollowUp
from wardround.server.study.selection import Selected
from wardround.server.study.site_checks import check_against_model
from wardround.server.study.site_counts import site_counts, totals_at
from wardround.server.study.survey import Surveyed, survey
from wardround.server.study.table_one import TableOne, table_one
from wardround.server.study.training import Trained

ROUNDS = 6
QUARTILE_TURNS = 2


def external_plan(
    study: Study, model: Model, recalibrate: bool, roster: Roster, expect: Callable[[int], None]
) -> Plan[Findings]:
    expect(ROUNDS)
    met = yield from meet(study, roster)
    met.doubts += check_against_model(study, model, met.described)
    (selected, table, surveyed, followed), (saved, judged, updated) = yield from both(
        _describe(met), _judge(met, model, recalibrate)
    )
    everyone = frozenset(met.design.sites), None
    profile = Descriptions(study, met.greetings, {everyone: surveyed}, follow_ups={everyone: followed})
    counts = site_counts(study, met.members, met.described, table.pooled)
    return Findings(
        met,
        [Arm("", study)],
        1,
        profile,
        table,
        counts,
        selected,
        saved,
        judged,
        model=model,
        updated=updated,
    )


def _survey(met: Met, turns: int) -> Plan[Surveyed]:
    levels = [len(column.labels) for column in met.study.columns.values()]
    return survey(levels, ANALYSED, met.design.sites, met.design.floor, turns)


def _describe(met: Met) -> Plan[tuple[Selected, TableOne, Surveyed, dict[int, FollowUp]]]:
    (selected, sizes), surveyed = yield from both(count_cohort(met), _survey(met, 1))
    table, followed = yield from both(
        table_one(met.study, met.design, met.greetings, sizes, surveyed, selected.pointed, QUARTILE_TURNS),
        follow_ups(met.study, surveyed, ANALYSED, met.design.sites),
    )
    return selected, table, surveyed, followed


def _judge(met: Met, model: Model, recalibrate: bool) -> Plan[tuple[Trained, Judged, Predictor | None]]:
    """It cannot wait for the description of the patients. A first look at them says how large its sums can be."""
    study, chosen = met.study, met.design
    (surveyed, sizes), sighted = yield from both(
        both(_survey(met, 0), _class_sizes(met)), sight_comparators(study, chosen, not study.recipe.selects)
    )
    [fold] = chosen.folds
    profile = Descriptions(study, met.greetings, {(frozenset(chosen.sites), None): surveyed})
    layout = profile.layout(replace(fold, train=chosen.sites), Arm("", study))
    predictor = model.predictor.replace(
        threshold=model.predictor.threshold and (study.validation.threshold or model.predictor.threshold)
    )
    saved = Trained(0, fold, layout, Fit(predictor.fitted, ""), predictor)
    setups = [
        first := set_up(profile, chosen, [saved], 1, {}, None),
        *(beside(first, own) for own in sighted.values()),
    ]

    def count() -> Plan[None]:
        """It ends before the evaluations need its totals, which is after their first round."""
        totals = yield from characteristics(study, chosen.sites, chosen.floor, sizes, surveyed)
        counts = site_counts(study, met.members, met.described, totals)
        for setup in setups:
            setup.rows, setup.classes = totals_at(chosen.tested, met.greetings, counts, totals)

    (_, (evaluation, *others)), updated = yield from both(
        both(count(), together([evaluate(setup) for setup in setups])),
        _recalibrate(met, saved, layout, recalibrate),
    )
    return saved, Judged(evaluation, sighted, dict(zip(sighted, others, strict=True))), updated


def _class_sizes(met: Met) -> Plan[list[Ints]]:
    """As `level_sizes` gives them, but with every input hidden. It may come before the check of the cohort."""
    study = met.study
    levels = [len(column.labels) for column in (*study.variables.values(), study.outcome)]
    counts, inputs = code_counts(levels), list(range(len(study.variables)))
    step = RareLevels(
        floor=met.design.floor, size=sum(counts), tells_none=False, levels=levels, untested=inputs
    )
    [(totals,)] = yield [Sum(step, ANALYSED, met.design.sites)]
    outcome = np.append(Size.NONE, step.read(totals)[1 - counts[-1] :])  # These rows all have an outcome.
    return [*(np.full(count, Size.FEW) for count in counts[:-1]), outcome]


def _recalibrate(met: Met, saved: Trained, layout: Layout, wanted: bool) -> Plan[Predictor | None]:
    if not wanted:
        return None
    rows = sum(met.greetings[site].rows or 0 for site in met.design.sites)

    def refit(predictor: Predictor) -> Plan[Predictor]:
        # A hazard keeps its shape over time, so the new patients' exposure is reckoned by the model's own.
        outcome = layout.outcome if not predictor.outcome.hazard else predictor.outcome
        view = View(layout=layout.replace(unused=[], outcome=outcome), seed=0, binned=False)
        return refit_line(predictor, view, met.design.sites, rows)

    causes = filter(None, [saved.predictor, saved.predictor.competing])
    updated, *competing = yield from together([refit(each) for each in causes])
    return updated.replace(competing=competing[0]) if competing else updated
