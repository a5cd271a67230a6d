"""What a site keeps of its rules and formulas, for the sums in common/statistics/selection.py."""

import hmac
from itertools import chain

import numpy as np

from wardround.client.answering.duplicates import row_hashes
from wardround.client.cohort.building import SiteCohort
from wardround.common.protocol.rows import Selection
from wardround.common.study.study import Study

DIGEST_BYTES = 3  # The most whose sum over all sites fits the fixed point.


def selection(cohort: SiteCohort, study: Study, secret: str) -> Selection | None:
    recipe = study.recipe
    if not recipe.selects:
        return None
    analysed = cohort.kept & ~np.isnan(cohort.values[study.outcome.name])
    excluded = [*chain(*cohort.exclusions), cohort.patients(cohort.kept) - cohort.patients(analysed)]
    conditions = []
    for name, formula in recipe.formulas.items():
        sides = [cohort.patients(side & analysed) for side in chain(*cohort.conditions.get(name, []))]
        conditions += sides or [0] * (2 * formula.conditions)
    rows = np.sort(row_hashes(np.array([cohort.values[name] for name in recipe.columns]).T))
    asked = repr([study.cohort, recipe.split, *recipe.columns.items()]).encode()
    digest = hmac.digest(rows.tobytes() + secret.encode(), asked, "sha256")[:DIGEST_BYTES]
    return Selection(excluded=excluded, conditions=conditions, digest=int.from_bytes(digest))
