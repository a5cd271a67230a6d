"""The study that validates a saved model. Sites approve it like any other, and it asks them for no training."""

from collections.abc import Mapping
from typing import Any

from wardround.common.errors import InputError
from wardround.common.models.model_file import Model
from wardround.common.study.overrides import flatten
from wardround.common.study.study import Study

# What describes the model itself, and so cannot be changed.
_FIXED = ("type", "levels", "unit", "ordered")
_NO_TRAINING = ("model", "augmentation", "comparison", "quality", "auxiliary")


def validation_study(model: Model, overrides: Mapping[str, Any] | None = None) -> Study:
    content = {
        "name": f"External validation: {model.name}",
        "model": {"kind": model.predictor.kind},
        "validation": {"scheme": "external", "model": model.digest},
        "harmonization": {"matching": model.matching, "trust_scale": model.trust_scale},
        "about": {"event": model.about.event},
    }
    kept = ("id", "outcome", "variables", "sources", "cohort", "comparators", "subgroups")
    study = Study.load(content | {key: getattr(model, key) for key in kept})
    for key, _ in flatten(overrides or {}):
        if key.partition(".")[0] in _NO_TRAINING or (
            key.startswith("validation") and key != "validation.threshold"
        ):
            raise InputError(f"--set {key}: `validate` trains nothing, and tests every site. Remove it.")
    changed = study.changed(overrides) if overrides else study
    if _shape(changed) != _shape(study):
        raise InputError(
            "--set: the model's variables and outcome keep their names, types, levels and units. A site says how "
            "its own columns map to them in its TOML."
        )
    return changed


def _shape(study: Study) -> list[object]:
    return [(name, *(getattr(column, key, None) for key in _FIXED)) for name, column in study.columns.items()]
