"""A whole study as one plan: check the sites, survey their patients, train every fit in step, and evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from wardround.common.models.rare_levels import untaught_variables
from wardround.common.protocol.moves import Plan, Relay, both, together
from wardround.common.protocol.records import Ints
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import Description, Greeting, MeasureFidelity
from wardround.common.statistics.fidelity import Fidelity
from wardround.common.study.study import Arm, Study
from wardround.server.evaluation.plan import Evaluation, evaluate
from wardround.server.evaluation.setup import set_up
from wardround.server.protocol.roster import Roster
from wardround.server.study.characteristics import Characteristics, characteristics, level_sizes
from wardround.server.study.descriptions import Descriptions, profile
from wardround.server.study.explanation import explain
from wardround.server.study.folds import Design, SiteSize, design
from wardround.server.study.selection import Selected, check_cohort, count_exclusions
from wardround.server.study.site_checks import check_across_sites
from wardround.server.study.site_counts import SiteCount, describe_sites, site_counts, totals_at
from wardround.server.study.training import Trained, jobs, rounds_of, train

OTHER_ROUNDS = 7  # Greeting, keys, two of the survey, and three of evaluation.


@dataclass
class Findings:
    study: Study
    arms: list[Arm]
    repeats: int
    greetings: dict[str, Greeting]
    design: Design
    described: dict[str, Description]
    profile: Descriptions
    characteristics: Characteristics
    counts: dict[str, SiteCount]
    saved: Trained
    doubts: list[str]  # About a site's units or codes.
    selected: Selected
    importance: list[dict[str, Any]] = field(default_factory=list)
    untaught: list[int] = field(default_factory=list)  # Variables that the floor kept from the saved model.
    evaluation: Evaluation | None = None
    fidelity: dict[str, Fidelity] = field(default_factory=dict)

    @property
    def floor(self) -> int:
        return self.design.floor


def study_plan(
    study: Study, arms: list[Arm], repeats: int, roster: Roster, expect: Callable[[int], None]
) -> Plan[Findings]:
    """The first run of the first arm gives the saved model. `expect` is told how many rounds there will be."""
    greetings = roster.greetings
    chosen = design(study, {name: SiteSize(g.patients, g.floor, g.empty) for name, g in greetings.items()})
    sites, members = chosen.sites, {name: greetings[name] for name in chosen.sites}
    mask_groups = [chosen.tested, *(fold.train for fold in chosen.folds)]
    _, described = yield from both(roster.agree_on_keys(sites, mask_groups), describe_sites(study, members))
    doubts = check_across_sites(study, described)

    (selected, sizes), surveyed = yield from both(
        _count(study, chosen), profile(study, chosen, greetings, arms)
    )
    planned = jobs(chosen, surveyed, described, arms, repeats)
    expect(OTHER_ROUNDS + max(map(rounds_of, planned)))
    table, trained = yield from both(
        characteristics(study, sites, chosen.floor, sizes, surveyed.surveyed(sites), selected.pointed),
        together([train(each) for each in planned]),
    )
    saved = next(each for each in trained if each.run == 0 and each.fold.saved)
    counts = site_counts(study, members, described, table)
    found = Findings(
        study, arms, repeats, greetings, chosen, described, surveyed, table, counts, saved, doubts, selected
    )

    yield from together(
        [_evaluate(found, trained), _explain(found), _find_untaught(found), _measure_fidelity(found)]
    )
    return found


def _count(study: Study, chosen: Design) -> Plan[tuple[Selected, list[Ints]]]:
    """Who remains, and which of their levels meet the floor."""
    pointed, exclusions = yield from check_cohort(study, chosen.sites, chosen.floor)
    selected, sizes = yield from both(
        count_exclusions(study, exclusions, chosen.sites, chosen.floor),
        level_sizes(study, chosen.sites, chosen.floor, pointed),
    )
    selected.pointed = pointed
    return selected, sizes


def _evaluate(found: Findings, trained: list[Trained]) -> Plan[None]:
    if found.design.tested:
        rows, classes = totals_at(found.design.tested, found.greetings, found.counts, found.characteristics)
        setup = set_up(found.study, found.design, trained, len(found.arms), rows, classes)
        found.evaluation = yield from evaluate(setup)


def _explain(found: Findings) -> Plan[None]:
    saved = found.saved
    found.importance = yield from explain(
        found.study, saved.predictor, saved.layout, saved.fold.train, found.floor
    )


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
