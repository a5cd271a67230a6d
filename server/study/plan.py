"""A whole study as one plan: check the sites, survey their patients, train every fit in step, and evaluate."""

from collections.abc import Callable

from wardround.common.models.rare_levels import untaught_variables
from wardround.common.protocol.moves import Plan, Relay, both, together
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import MeasureFidelity
from wardround.common.study.study import Arm, Study
from wardround.server.evaluation.comparators import Sighted, beside, sight_comparators
from wardround.server.evaluation.plan import evaluate
from wardround.server.evaluation.setup import set_up
from wardround.server.protocol.roster import Roster
from wardround.server.study.descriptions import profile
from wardround.server.study.explanation import explain
from wardround.server.study.findings import Findings, Judged, count_cohort, meet
from wardround.server.study.site_counts import site_counts, totals_at
from wardround.server.study.table_one import table_one
from wardround.server.study.training import Trained, jobs, rounds_of, train

OTHER_ROUNDS = 7  # Greeting, keys, two of the survey, and three of evaluation.


def study_plan(
    study: Study, arms: list[Arm], repeats: int, roster: Roster, expect: Callable[[int], None]
) -> Plan[Findings]:
    """The first run of the first arm gives the saved model. `expect` is told how many rounds there will be."""
    met = yield from meet(study, roster)
    chosen, greetings = met.design, met.greetings
    (selected, sizes), surveyed = yield from both(count_cohort(met), profile(study, chosen, greetings, arms))
    planned = jobs(chosen, surveyed, met.described, arms, repeats)
    expect(OTHER_ROUNDS + max(map(rounds_of, planned)))
    (table, sighted), trained = yield from both(
        both(
            table_one(study, chosen, greetings, sizes, surveyed.surveyed(chosen.sites), selected.pointed),
            sight_comparators(study, chosen, selected.pointed.isdisjoint(study.comparators)),
        ),
        together([train(each) for each in planned]),
    )
    saved = next(each for each in trained if each.run == 0 and each.fold.saved)
    counts = site_counts(study, met.members, met.described, table.pooled)
    found = Findings(met, arms, repeats, surveyed, table, counts, selected, saved)

    yield from together(
        [_evaluate(found, trained, sighted), _explain(found), _find_untaught(found), _measure_fidelity(found)]
    )
    return found


def _evaluate(found: Findings, trained: list[Trained], sighted: dict[str, Sighted]) -> Plan[None]:
    if found.design.tested:
        rows, classes = totals_at(found.design.tested, found.greetings, found.counts, found.characteristics)
        setup = set_up(found.profile, found.design, trained, len(found.arms), rows, classes)
        setup.tells_none = found.selected.pointed.isdisjoint(found.study.subgroups)
        setups = [setup, *(beside(setup, own) for own in sighted.values())]
        evaluation, *others = yield from together([evaluate(each) for each in setups])
        found.judged = Judged(evaluation, sighted, dict(zip(sighted, others, strict=True)))


def _explain(found: Findings) -> Plan[None]:
    saved = found.saved
    found.importance = yield from explain(found.study, saved.predictor, saved.layout, saved.fold, found.floor)


def _find_untaught(found: Findings) -> Plan[None]:
    if (least := found.saved.fit.least_at_a_site) is not None:
        found.untaught = yield from untaught_variables(found.saved.layout, found.saved.fold.train, least)


def _measure_fidelity(found: Findings) -> Plan[None]:
    settings = [arm.study.augmentation for arm in found.arms if "virtual" in arm.study.augmentation.train_on]
    if settings:
        step = MeasureFidelity(augmentation=settings[0], seed=found.study.seed)
        sites = [site for site in found.saved.fold.train if site in found.described]
        replies = yield [Relay(step, Whole(), site) for site in sites]
        found.fidelity = {site: reply.fidelity for site, reply in zip(sites, replies, strict=True) if reply}
        for site, own in found.fidelity.items():
            # A site with a tiny class, or none of it, hides its number. What the ratio asks for tells nothing more.
            if own.virtual_rows is None and own.real_rows and own.gof is not None:
                found.fidelity[site] = own.replace(
                    virtual_rows=int(round(own.real_rows * settings[0].ratio, -1))
                )
