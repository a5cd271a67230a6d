"""The fidelity and privacy of a site's virtual patients, in figures that may leave the site."""

from typing import Any

import numpy as np

from wardround.client.answering.threads import one_thread
from wardround.client.augment.classes import Classes, class_codes
from wardround.client.augment.copies import fingerprints
from wardround.client.augment.cross_validation import CrossValidation
from wardround.client.augment.distances import Distances
from wardround.client.augment.generator import Virtual, keyed_rng, make_virtual
from wardround.client.augment.membership import Membership, measure_membership
from wardround.common.protocol.records import Floats, Ints, Words
from wardround.common.statistics.fidelity import Fidelity, Resemblance
from wardround.common.study.study import Study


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
    virtual = virtual or make_virtual(values, study, seed=seed, floor=floor, patients=patients)
    return Assessment(classes, study, floor, seed, virtual).figures()


class Assessment:
    """Membership is measured at once. The other figures wait, since rows that fail do not need them."""

    def __init__(self, classes: Classes, study: Study, floor: int, seed: int, virtual: Virtual) -> None:
        self.classes = classes
        self.study = study
        self.floor = floor
        self.virtual = virtual
        self.codes = class_codes(virtual.values, study)
        self.rare_code = classes.rare if classes.rare in np.unique(self.codes).tolist() else None
        self.trial: CrossValidation | None = None
        self.memberships: list[Membership] = []
        if len(virtual.values):
            rng = keyed_rng(classes.values, "trial", int(seed), virtual.protection)
            self.trial = CrossValidation(classes, study, floor, virtual.protection, rng)
            with one_thread():
                self.memberships = measure_membership(self.trial, virtual.values, self.rare_code)

    def figures(self) -> Fidelity:
        classes = self.classes
        made = self.virtual.values
        left_out = np.ones(len(classes.values), bool)
        for own in classes.rows.values():
            left_out[own] = False
        # Real rows less virtual rows over the ratio would give back the size of a group under the floor.
        may_count = classes.count_patients(left_out) >= self.floor or not (classes.skipped or left_out.any())
        counts: dict[str, Any] = {
            "real_rows": len(classes.values) if len(np.unique(classes.patients)) >= self.floor else None,
            "virtual_rows": len(made) if may_count else None,
        }
        if self.trial is None:
            return Fidelity(**counts, skipped=classes.skipped)

        # Weights undo `rare_share`, which departs from the real rows on purpose.
        weights = np.ones(len(made))
        for code in np.unique(self.codes):
            weights[self.codes == code] = len(classes.rows[code]) / np.sum(self.codes == code)
        with one_thread():
            on_virtual, on_real = self.trial.usefulness()
            rare = None
            if self.rare_code is not None:
                own = classes.rows[self.rare_code]
                is_rare = self.codes == self.rare_code
                rare = Resemblance(
                    real_rows=len(own),
                    virtual_rows=int(is_rare.sum()) if may_count else None,
                    **_membership_figures(self.memberships, self.rare_code),
                    **_compare(classes, own, made[is_rare], weights[is_rare], self.study, self.floor),
                )
            return Fidelity(
                **counts,
                **_compare(classes, np.flatnonzero(~left_out), made, weights, self.study, self.floor),
                **_membership_figures(self.memberships, None),
                train_on_virtual_auc=on_virtual,
                train_on_real_auc=on_real,
                rare=rare,
                skipped=classes.skipped,
            )


def _membership_figures(results: list[Membership], code: int | None) -> dict[str, Any]:
    for result in results:
        if result.code == code:
            return {"membership_auc": result.auc, "density_auc": result.density_auc}
    return {}


def _compare(
    classes: Classes, rows: Ints, virtual: Floats, weights: Floats, study: Study, floor: int
) -> dict[str, Any]:
    real = classes.values[rows]
    distances = Distances(real, classes.patients[rows], virtual, weights, study, floor)
    gof, kl = distances.margins()
    return {
        "gof": gof,
        "kl": kl,
        "correlation_difference": distances.correlation_difference(),
        "copies": float(np.isin(fingerprints(virtual), fingerprints(real)).mean()),
    }
