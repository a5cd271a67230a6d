"""What every study finds, whether it trains a model or validates one, and the rounds with which both begin."""

from dataclasses import dataclass, field
from typing import Any

from wardround.common.models.model_file import Model
from wardround.common.models.predictor import Predictor
from wardround.common.protocol.moves import Plan, both
from wardround.common.protocol.records import Ints
from wardround.common.protocol.site_steps import Description, Greeting
from wardround.common.statistics.fidelity import Fidelity
from wardround.common.study.study import Arm, Study
from wardround.server.evaluation.classes import Evaluation
from wardround.server.evaluation.comparators import Sighted
from wardround.server.protocol.roster import Roster
from wardround.server.study.characteristics import Characteristics, level_sizes
from wardround.server.study.descriptions import Descriptions
from wardround.server.study.folds import Design, SiteSize, design
from wardround.server.study.selection import Selected, check_cohort, count_exclusions
from wardround.server.study.site_checks import check_across_sites
from wardround.server.study.site_counts import SiteCount, describe_sites
from wardround.server.study.table_one import TableOne
from wardround.server.study.training import Trained


@dataclass
class Met:
    """What the first two rounds show."""

    study: Study
    greetings: dict[str, Greeting]
    design: Design
    described: dict[str, Description]
    doubts: list[tuple[str, str]]  # About a site's units or codes, each with what to do.

    @property
    def members(self) -> dict[str, Greeting]:
        return {name: self.greetings[name] for name in self.design.sites}


@dataclass
class Judged:
    evaluation: Evaluation | None = None
    sighted: dict[str, Sighted] = field(default_factory=dict)
    comparators: dict[str, Evaluation] = field(default_factory=dict)


@dataclass
class Findings:
    met: Met
    arms: list[Arm]
    repeats: int
    profile: Descriptions
    table: TableOne
    counts: dict[str, SiteCount]
    selected: Selected
    saved: Trained
    judged: Judged = field(default_factory=Judged)
    importance: list[dict[str, Any]] = field(default_factory=list)
    untaught: list[int] = field(default_factory=list)  # Variables that the floor kept from the saved model.
    fidelity: dict[str, Fidelity] = field(default_factory=dict)
    model: Model | None = None  # In an external validation: the model as it came,
    updated: Predictor | None = None  # and recalibrated, if that was asked for.

    def __post_init__(self) -> None:
        met = self.met
        self.study, self.greetings, self.design, self.described = (
            met.study,
            met.greetings,
            met.design,
            met.described,
        )
        self.floor = met.design.floor
        self.characteristics: Characteristics = self.table.pooled

    @property
    def evaluation(self) -> Evaluation | None:
        return self.judged.evaluation

    @property
    def event_rate(self) -> float:
        """Among those who trained the saved model, or validated it. Exact if they are everyone."""
        fold, (_, controls, cases) = self.saved.fold, self.characteristics.columns[-1].counts
        if controls and cases and not fold.part and fold.train in ((), self.design.sites):
            return cases / (controls + cases)
        return float(self.saved.layout.outcome.shares[1])


def meet(study: Study, roster: Roster) -> Plan[Met]:
    greetings = roster.greetings
    chosen = design(study, {name: SiteSize(g.patients, g.floor, g.empty) for name, g in greetings.items()})
    members = {name: greetings[name] for name in chosen.sites}
    mask_groups = [chosen.tested, *(fold.train for fold in chosen.folds)]
    _, described = yield from both(
        roster.agree_on_keys(chosen.sites, mask_groups), describe_sites(study, members)
    )
    return Met(study, greetings, chosen, described, check_across_sites(study, described))


def count_cohort(met: Met) -> Plan[tuple[Selected, list[Ints]]]:
    """Who remains, and which of their levels meet the floor."""
    study, sites, floor = met.study, met.design.sites, met.design.floor
    pointed, exclusions = yield from check_cohort(study, sites, floor)
    selected, sizes = yield from both(
        count_exclusions(study, exclusions, sites, floor), level_sizes(study, sites, floor, pointed)
    )
    selected.pointed = pointed
    return selected, sizes
