"""The fidelity and privacy of a site's virtual patients, in figures that may leave the site."""

from typing import Any

import numpy as np

from wardround.client.augment.classes import Classes, class_codes
from wardround.client.augment.copies import fingerprints
from wardround.client.augment.generator import Virtual, make_virtual
from wardround.client.augment.likeness import Likeness
from wardround.client.augment.trial import Trial
from wardround.client.threads import one_thread
from wardround.common.fidelity import Fidelity, Resemblance
from wardround.common.records import Floats, Ints, Words
from wardround.common.study import Study


def fidelity(
    values: Floats,
    study: Study,
    *,
    seed: int,
    floor: int,
    patients: Words | None = None,
    virtual: Virtual | None = None,
) -> Fidelity:
    """Judge the rows that `make_virtual` gives for the same arguments. Pass them if they are at hand."""
    classes = Classes.of(values, study, floor, patients)
    made = (virtual or make_virtual(values, study, seed=seed, floor=floor, patients=patients)).values
    codes = class_codes(made, study)
    left_out = np.ones(len(values), bool)
    for own in classes.rows.values():
        left_out[own] = False
    # Real rows less virtual rows over the ratio would give back the size of a group under the floor.
    may_count = classes.count_patients(left_out) >= floor or not (classes.skipped or left_out.any())
    counts: dict[str, Any] = {
        "real_rows": len(values) if len(np.unique(classes.patients)) >= floor else None,
        "virtual_rows": len(made) if may_count else None,
    }
    if not len(made):
        return Fidelity(**counts, skipped=classes.skipped)

    # Weights undo `rare_share`, which departs from the real rows on purpose.
    weights = np.ones(len(made))
    for code in np.unique(codes):
        weights[codes == code] = len(classes.rows[code]) / np.sum(codes == code)
    with one_thread():
        trial = Trial(classes, study, floor, np.random.default_rng([seed, 1]))
        on_virtual, on_real = trial.usefulness()
        rare = None
        if classes.rare is not None and (is_rare := codes == classes.rare).any():
            own = classes.rows[classes.rare]
            rare = Resemblance(
                real_rows=len(own),
                virtual_rows=int(is_rare.sum()) if may_count else None,
                membership_auc=trial.membership_auc(classes.rare),
                **_compare(classes, own, made[is_rare], weights[is_rare], study, floor),
            )
        return Fidelity(
            **counts,
            **_compare(classes, np.flatnonzero(~left_out), made, weights, study, floor),
            membership_auc=trial.membership_auc(),
            train_on_virtual_auc=on_virtual,
            train_on_real_auc=on_real,
            rare=rare,
            skipped=classes.skipped,
        )


def _compare(
    classes: Classes, rows: Ints, virtual: Floats, weights: Floats, study: Study, floor: int
) -> dict[str, Any]:
    real = classes.values[rows]
    likeness = Likeness(real, classes.patients[rows], virtual, weights, study, floor)
    gof, kl = likeness.margins()
    return {
        "gof": gof,
        "kl": kl,
        "correlation_difference": likeness.correlation_difference(),
        "copies": float(np.isin(fingerprints(virtual), fingerprints(real)).mean()),
    }
