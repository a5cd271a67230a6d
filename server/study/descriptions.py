"""What each fit may know of the patients before it starts: the survey of its training rows, as a layout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wardround.common.errors import InputError
from wardround.common.protocol.moves import Plan, Relay, both, together
from wardround.common.protocol.rows import Part, Whole
from wardround.common.protocol.site_steps import CorrelatedPairs, Greeting
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.layout import Grid, Layout, TargetScale, cut_points, moments, scale_of
from wardround.common.study.study import Arm, Study
from wardround.common.study.variables import Target
from wardround.common.survival.times import COMPETING, EVENT
from wardround.server.study.folds import Design, Fold
from wardround.server.study.follow_up import FollowUp, follow_up, require_horizons
from wardround.server.study.survey import Surveyed, survey

ABSENT = ("absent", "misfit")
# A residual counts up to most of the way to the farthest outcomes that the survey saw, in standard deviations.
RESIDUAL_ROOM, LEAST_RESIDUAL = 0.8, 3

SurveyedRows = tuple[frozenset[str], Part | None]  # Some sites, without a part of their patients.


@dataclass
class Descriptions:
    study: Study
    greetings: dict[str, Greeting]
    surveys: dict[SurveyedRows, Surveyed]
    pairs: dict[tuple[str, Part | None], list[tuple[int, int]]] = field(default_factory=dict)
    follow_ups: dict[SurveyedRows, dict[int, FollowUp]] = field(
        default_factory=dict
    )  # By the target's place.

    def followed(self, sites: Sequence[str], without: Part | None = None) -> dict[int, FollowUp]:
        return self.follow_ups.get((frozenset(sites), without), {})

    def overlap(self, name: str, sites: Sequence[str]) -> float:
        return sum(self.greetings[site].columns[name].status not in ABSENT for site in sites) / len(sites)

    def surveyed(self, sites: Sequence[str], without: Part | None = None) -> Surveyed:
        return self.surveys[frozenset(sites), without]

    def layout(self, fold: Fold, arm: Arm, cause: int = EVENT) -> Layout:
        """From the fold's training rows alone. A competing `cause` takes the place of the outcome's own event."""
        study, known = self.study, self.surveyed(fold.train, fold.part)
        inputs = known.columns[study.places.inputs]
        labels = [span.label for span in study.places.spans]
        labels[0] = study.places.spans[0].competing or 0 if cause == COMPETING else labels[0]
        targets = [known.columns[place] for place in labels]
        if not targets[0].total:
            raise InputError(
                f"The sites that train in the {fold.name} fit have too few patients with an outcome. "
                + (
                    "Choose a later `validation.split`."
                    if study.recipe.split
                    else "Add patients, or choose another `validation.scheme`."
                )
            )
        unused = self._unused(fold, arm, inputs)
        inputs = [Groups.pool([]) if j in unused else groups for j, groups in enumerate(inputs)]
        levels = [variable.unordered_levels for variable in study.variables.values()]
        edges = [
            np.empty(0) if count else cut_points(groups) for groups, count in zip(inputs, levels, strict=True)
        ]
        scales = list(map(target_scale, study.targets.values(), targets))
        for i, own in self.followed(fold.train, fold.part).items():
            scales[i] = scales[i].replace(hazard=own.table.hazard(EVENT if i else cause, scales[i].shares[1]))
        outcome, *auxiliary = scales
        rows, patients = (
            sum(getattr(self.greetings[site], n) or 1 for site in fold.train) for n in ("rows", "patients")
        )
        rows_each = np.clip(np.multiply(known.holding, rows / patients), 1, known.most_rows).tolist()
        return Layout(
            grid=Grid(levels=levels, edges=edges),
            scales=[
                scale_of(*column)
                for column in zip(inputs, levels, edges, known.missing, rows_each, strict=False)
            ],
            unused=sorted(unused),
            outcome=outcome,
            auxiliary=auxiliary,
            most_rows=known.most_rows,
            most_residual=_most_residual(outcome, targets[0], known.most_rows, known.most_rarer_rows),
            most_gradient=_most_residual(outcome, targets[0], known.most_rows, known.usual_rarer_rows),
        )

    def _unused(self, fold: Fold, arm: Arm, inputs: list[Groups]) -> set[int]:
        unused = {
            j
            for j, name in enumerate(self.study.variables)
            if name in arm.without
            or not inputs[j].total
            or self.overlap(name, fold.train) < max(self.study.harmonization.min_overlap, 1e-9)
        }
        if arm.study.quality.correlated == "drop":
            missing = np.round(self.surveyed(fold.train, fold.part).missing, 1)  # Noise shall not decide.
            for pair in self._correlated(fold):
                if not unused.intersection(pair):
                    unused.add(max(reversed(pair), key=lambda j: missing[j]))
        if len(unused) == len(inputs):
            raise InputError(
                "No variable has values to learn from. Run `wardround check` on a site's table, "
                "or lower `harmonization.min_overlap`."
            )
        return unused

    def _correlated(self, fold: Fold) -> list[tuple[int, int]]:
        """The pairs that vary together among most of the rows."""
        sizes = {site: self.greetings[site].rows or 0 for site in fold.train}
        votes = Counter[tuple[int, int]]()
        for site, size in sizes.items():
            votes.update(dict.fromkeys(self.pairs.get((site, fold.part), []), size))
        return sorted(pair for pair, count in votes.items() if 2 * count > sum(sizes.values()))

    def typical(self, fold: Fold) -> dict[str, tuple[float, float, float]]:
        """For the numbers whose scale tells their unit, so that `predict` can notice another."""
        found, columns = {}, self.surveyed(fold.train, fold.part).columns
        for (name, variable), groups in zip(self.study.variables.items(), columns, strict=False):
            if variable.labels or name in self.study.harmonization.trust_scale:
                continue
            if groups.total and groups.quantile(0.25) > 0:
                low, middle, high = groups.quantile(np.array([0.01, 0.5, 0.99])).tolist()
                found[name] = low, middle, high
        return found


def profile(
    study: Study, design: Design, greetings: dict[str, Greeting], arms: list[Arm]
) -> Plan[Descriptions]:
    """Surveys each fold's training rows, and everyone."""
    levels = [len(column.labels) for column in study.columns.values()]
    wanted = {(frozenset(fold.train), fold.part): fold.train for fold in design.folds}
    wanted[frozenset(design.sites), None] = design.sites

    def describe(sites: tuple[str, ...], view: Whole) -> Plan[tuple[Surveyed, dict[int, FollowUp]]]:
        surveyed = yield from survey(levels, view, sites, design.floor)
        return surveyed, (yield from follow_ups(study, surveyed, view, sites))

    surveys = [describe(sites, Whole(without=part)) for (_, part), sites in wanted.items()]
    drops = any(arm.study.quality.correlated == "drop" for arm in arms)
    asked = list({(site, fold.part): None for fold in design.folds for site in fold.train} if drops else [])

    def pairs() -> Plan[list[list[tuple[int, int]]]]:
        step = CorrelatedPairs(inputs=len(study.variables))
        replies = yield [Relay(step, Whole(without=part), site) for site, part in asked]
        return [reply.pairs if reply else [] for reply in replies]

    found, paired = yield from both(together(surveys), pairs())
    surveyed, followed = (dict(zip(wanted, each, strict=True)) for each in zip(*found, strict=True))
    described = Descriptions(study, greetings, surveyed, dict(zip(asked, paired, strict=True)), followed)
    saved = next(fold for fold in design.folds if fold.saved)
    if own := described.followed(saved.train, saved.part).get(0):
        require_horizons(study.outcome, own, design.floor)
    return described


def follow_ups(
    study: Study, surveyed: Surveyed, view: Whole, sites: tuple[str, ...]
) -> Plan[dict[int, FollowUp]]:
    """Of each survival target, by its place."""
    targets = enumerate(zip(study.targets.values(), study.places.spans, strict=True))
    timed = {
        i: follow_up(target, span, surveyed, view, sites, study.model.events_an_interval)
        for i, (target, span) in targets
        if target.event
    }
    return dict(zip(timed, (yield from together(list(timed.values()))), strict=True))


def _most_residual(outcome: TargetScale, values: Groups, rows: float, rarer_rows: float) -> float:
    """Of a patient with so many rows, of which so many are outside the commonest class."""
    if not outcome.outcome_type.has_classes:
        farthest = np.abs(values.means - outcome.mean).max() / outcome.spread
        return float(rows * max(RESIDUAL_ROOM * farthest, LEAST_RESIDUAL))
    if outcome.outcome_type.has_times:
        return rows * outcome.outcome_type.most_error
    # A row of the commonest class leaves about as much as the other classes' share.
    return float(min(rarer_rows + rows * (1 - outcome.shares.max()), rows))


def target_scale(target: Target, groups: Groups) -> TargetScale:
    if not target.labels:
        mean, spread = moments(groups)
        return TargetScale(task=target.type, mean=mean, spread=spread, shares=np.empty(0))
    # A class that the survey did not find has a few patients at most.
    counts = np.maximum(np.bincount(groups.means.astype(int), groups.rows, len(target.labels)), 2)
    return TargetScale(task=target.type, mean=0, spread=1, shares=counts / counts.sum())
