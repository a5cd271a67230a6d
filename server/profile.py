"""The sites' floored descriptions, and what each fit may know of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wardround.common.errors import InputError
from wardround.common.floor import Groups
from wardround.common.layout import Grid, Layout, TargetScale, cut_points, moments, scale_of
from wardround.common.moves import Plan, Relay
from wardround.common.questions import Describe, Description, Greeting
from wardround.common.records import Floats
from wardround.common.rows import Part, Whole
from wardround.common.study import Arm, Study
from wardround.common.variables import Target
from wardround.server.folds import Design, Fold

ABSENT = ("absent", "misfit")


@dataclass
class Profile:
    study: Study
    holders: dict[str, set[str]]  # The sites that hold each variable.
    described: dict[str, dict[Part | None, Description]]

    def overlap(self, name: str, sites: Sequence[str]) -> float:
        return len(self.holders[name].intersection(sites)) / len(sites)

    def descriptions(self, sites: Iterable[str], without: Part | None = None) -> list[Description]:
        return [
            description
            for site in sites
            for part, description in self.described[site].items()
            if without is None or part != without
        ]

    def column(self, index: int, sites: Iterable[str], without: Part | None = None) -> Groups:
        return Groups.pool([description.columns[index] for description in self.descriptions(sites, without)])

    def outcome(self, sites: Iterable[str], without: Part | None = None) -> Groups:
        return self.column(len(self.study.variables), sites, without)

    def layout(self, fold: Fold, arm: Arm) -> Layout:
        """From the fold's training rows alone."""
        study, known = self.study, self.descriptions(fold.train, fold.part)
        columns = [self.column(j, fold.train, fold.part) for j in range(len(study.columns))]
        inputs, targets = columns[: len(study.variables)], columns[len(study.variables) :]
        if not targets[0].total:
            raise InputError(
                f"The sites that train in the {fold.name} fit have too few patients in each part. "
                "Lower `validation.folds`, or choose another `validation.scheme`."
            )
        unused = {
            j
            for j, name in enumerate(study.variables)
            if name in arm.without
            or self.overlap(name, fold.train) < study.harmonization.min_overlap
            or not inputs[j].total
        }
        if arm.study.quality.correlated == "drop":
            for pair in _correlated(known):
                if not unused.intersection(pair):
                    unused.add(min(reversed(pair), key=lambda j: inputs[j].total))
        if len(unused) == len(inputs):
            raise InputError(
                "No variable has values to learn from. Run `wardround check` on a site's table, "
                "or lower `harmonization.min_overlap`."
            )
        inputs = [Groups.pool([]) if j in unused else groups for j, groups in enumerate(inputs)]
        levels = [len(variable.labels) for variable in study.variables.values()]
        edges = [
            np.empty(0) if count else cut_points(groups) for groups, count in zip(inputs, levels, strict=True)
        ]
        rows = sum(description.rows for description in known)
        scales = list(map(target_scale, [study.outcome, *study.auxiliary.values()], targets))
        return Layout(
            grid=Grid(levels=levels, edges=edges),
            scales=[scale_of(*column, rows) for column in zip(inputs, levels, edges, strict=True)],
            unused=sorted(unused),
            outcome=scales[0],
            auxiliary=scales[1:],
        )

    def typical(self, fold: Fold) -> dict[str, tuple[float, float, float]]:
        """For the numbers whose scale tells their unit, so that `predict` can notice another."""
        found = {}
        for j, (name, variable) in enumerate(self.study.variables.items()):
            if variable.labels or name in self.study.harmonization.trust_scale:
                continue
            if (groups := self.column(j, fold.train)).total and groups.quantile(0.25) > 0:
                low, middle, high = groups.quantile(np.array([0.01, 0.5, 0.99])).tolist()
                found[name] = low, middle, high
        return found

    def sizes(self, fold: Fold) -> tuple[Floats, Floats]:
        """Each training site's patients, and those among them outside its commonest class."""
        patients, evidence = np.zeros((2, len(fold.train)))
        for i, site in enumerate(fold.train):
            patients[i] = sum(description.patients for description in self.descriptions([site], fold.part))
            classes = self.outcome([site], fold.part)
            if self.study.outcome.type != "regression" and classes.total:
                evidence[i] = patients[i] * (1 - classes.rows.max() / classes.total)
        # Every site teaches a little. In a regression that is all there is to go by.
        return patients, evidence + 0.01 * patients


def profile(study: Study, design: Design, greetings: dict[str, Greeting], arms: list[Arm]) -> Plan[Profile]:
    """In k-fold, sites describe each part apart, since overlapping descriptions could be subtracted."""
    step = Describe(
        columns=len(study.columns), correlated=any(arm.study.quality.correlated == "drop" for arm in arms)
    )
    views = [Whole(part=part) for part in design.parts] or [Whole()]
    asked = [(site, view) for site in design.sites for view in views]
    replies = yield [Relay(step, view, site) for site, view in asked]
    described: dict[str, dict[Part | None, Description]] = {site: {} for site in design.sites}
    for (site, view), reply in zip(asked, replies, strict=True):
        if reply:
            described[site][view.part] = reply
    holders = {
        name: {site for site in design.sites if greetings[site].columns[name].status not in ABSENT}
        for name in study.variables
    }
    return Profile(study, holders, described)


def target_scale(target: Target, groups: Groups) -> TargetScale:
    if target.type == "regression":
        mean, spread = moments(groups)
        return TargetScale(task=target.type, mean=mean, spread=spread, shares=np.empty(0))
    counts = np.maximum(np.bincount(groups.means.astype(int), groups.rows, len(target.labels)), 0.5)
    return TargetScale(task=target.type, mean=0, spread=1, shares=counts / counts.sum())


def _correlated(descriptions: list[Description]) -> list[tuple[int, int]]:
    """The pairs that vary together among most of the rows."""
    votes = Counter[tuple[int, int]]()
    for description in descriptions:
        votes.update(dict.fromkeys(description.correlated, description.rows))
    rows = sum(description.rows for description in descriptions)
    return sorted(pair for pair, count in votes.items() if 2 * count > rows)
