"""How many patients each rule excluded, and which columns have a formula that may be about very few."""

from dataclasses import dataclass, field

import numpy as np

from wardround.common.errors import InputError
from wardround.common.privacy.floor import Size
from wardround.common.protocol.moves import Plan, Sum
from wardround.common.protocol.rows import Whole
from wardround.common.statistics.selection import CohortDigest, CohortSizes, Exclusions
from wardround.common.study.study import Study

COUNTS = ("excluded", "unknown", "partly")  # Of each rule.


@dataclass
class Selected:
    criteria: list[dict[str, str | int | None]] = field(default_factory=list)  # None is under the floor.
    without_outcome: int | None = None  # Of the eligible patients.
    # Exact figures of these, less those of another column, could tell of a patient or two.
    pointed: set[str] = field(default_factory=set)


def check_cohort(
    study: Study, sites: tuple[str, ...], floor: int
) -> Plan[tuple[set[str], Exclusions | None]]:
    """Comes before any exact sum. Gives the pointed columns, and the question for the flow of patients."""
    recipe = study.recipe
    if not recipe.selects:
        return set(), None
    counts = len(COUNTS) * len(recipe.criteria) + 1
    step = CohortSizes(floor=floor, size=1 + counts + 2 * len(recipe.conditions), tells_none=False)
    (totals,), (digest,) = yield [Sum(each, Whole(labelled=True), sites) for each in (step, CohortDigest())]
    (remain,), excluded, sides = np.split(step.read(totals) == Size.ENOUGH, [1, 1 + counts])
    if not remain:
        raise InputError(
            f"Fewer than {floor} patients (the floor) meet the study's rules and have an outcome, at all sites "
            "together. `wardround check --study` shows each site what each rule excludes."
        )
    narrow = [
        name for name, both in zip(recipe.conditions, sides.reshape(-1, 2), strict=True) if not both.all()
    ]
    outcome = recipe.formulas.get(study.outcome.predicted)
    if outcome and outcome.kind == "condition" and study.outcome.predicted in recipe.conditions:
        whole = len(recipe.conditions) - 1 - recipe.conditions[::-1].index(study.outcome.predicted)
        if not sides.reshape(-1, 2)[whole].all():
            raise InputError(
                f"The formula of `{study.outcome.predicted}` leaves fewer than {floor} patients (the floor) with the "
                "event, or without it, at all sites together. Check the formula."
            )
    pointed = (
        {
            name
            for name in (*study.variables, *study.comparators)
            if set(narrow).intersection(recipe.behind([name]))
        }
        if narrow
        else set()
    )
    asked = Exclusions(asked=np.flatnonzero(excluded).tolist(), digest=round(digest.item()))
    return pointed, asked if recipe.criteria else None


def count_exclusions(
    study: Study, step: Exclusions | None, sites: tuple[str, ...], floor: int
) -> Plan[Selected]:
    if step is None:
        return Selected()
    [(totals,)] = yield [Sum(step, Whole(labelled=True), sites)]
    counts = {
        place: max(round(total), floor) for place, total in zip(step.asked, totals.ravel(), strict=True)
    }
    found = Selected(without_outcome=counts.get(len(COUNTS) * len(study.recipe.criteria)))
    for i, rule in enumerate(study.recipe.criteria):
        excluded, unknown, partly = (counts.get(len(COUNTS) * i + j) for j in range(len(COUNTS)))
        unknown = unknown and min(unknown, excluded or floor)
        found.criteria.append({"rule": rule, "excluded": excluded, "unknown": unknown, "partly": partly})
    return found
