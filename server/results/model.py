"""The model that a study saves."""

from wardround.common.models.model_file import Model
from wardround.server.results.file import Json
from wardround.server.results.table_one import development
from wardround.server.study.findings import Findings


def saved_model(found: Findings, results: Json) -> Model:
    """An external validation saves the model that it was given, recalibrated if that was asked for."""
    study = found.study
    if found.model and found.updated:
        threshold = found.updated.threshold and (study.validation.threshold or found.event_rate)
        before = found.model.development
        after = before and before | {"sites": [*before.get("sites", []), *found.design.sites]}
        return found.model.replace(
            format=2, predictor=found.updated.replace(threshold=threshold), development=after
        )
    sites = found.design.sites
    return found.model or Model(
        format=2,
        name=study.name,
        outcome=study.outcome,
        variables=study.variables,
        optional=[
            name for name in (*study.variables, *study.sources) if found.profile.overlap(name, sites) < 1
        ],
        typical=found.profile.typical(found.saved.fold),
        matching=study.harmonization.matching,
        predictor=found.saved.predictor,
        sources=study.sources,
        cohort=study.cohort,
        id=study.id,
        comparators=study.comparators,
        subgroups=study.subgroups,
        about=study.about,
        trust_scale=study.harmonization.trust_scale,
        development=development(found, results) | {"sites": list(found.saved.fold.train)},
    )
