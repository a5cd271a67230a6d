"""Approvals hold a study's hash, and journals their requests'. A new key must change neither where it is not used."""

from pathlib import Path

import numpy as np
import pytest
from simulated import fitted_view, sites, study

from wardround.common.protocol.messages import allowed_steps
from wardround.common.protocol.records import added, digest
from wardround.common.protocol.rows import View
from wardround.common.statistics.survey import Histograms
from wardround.common.study.study import Study

STORED = Path(__file__).parents[2] / "stored/format1/interrupted/study.toml"
HASH = "b329480452c2f16b15e91f5b5da8b1bcb69bbad25ef1f9626d66a988efb8cc82"  # As release 873a3ac gave it.
KINDS = ("trees", "mart", "gatan", "linear", "naive_bayes")
LATER_STEPS = ("RareByOutcome", "SumsByOutcome", "CountLevels")
KEYS = ("cdefd824", "0df8119e", "16f162d0", "19e1ca21", "dafc01cf")


def test_a_stored_study_keeps_its_hash_when_a_key_is_added():
    class Later(Study):
        horizons: list[float] = added([])

    stored = Study.load(STORED)
    assert stored.digest == HASH
    assert Later(**dict(stored)).digest == Later(**dict(stored), horizons=[]).digest == HASH
    assert Later(**dict(stored), horizons=[365]).digest != HASH


def test_so_do_a_view_and_a_step():
    class LaterView(View):
        before: int | None = added(None)

    class LaterStep(Histograms):
        weighted: bool = added(False)

    view, step = fitted_view(study(), sites())[0], {"columns": [0], "edges": [np.ones(1)]}
    assert LaterView(layout=view.layout, seed=0).encoded.digest == view.encoded.digest
    assert LaterStep(**step).encoded.digest == Histograms(**step).encoded.digest
    assert LaterStep(**step, weighted=True).encoded.digest != Histograms(**step).encoded.digest


def always_written(kind, seen):
    """The keys of a record, and of those inside it, that were not declared by `added`."""
    for inner in getattr(kind, "__args__", ()):
        yield from always_written(inner, seen)
    if isinstance(kind, type) and hasattr(kind, "model_fields") and kind not in seen:
        seen.add(kind)
        kind.model_rebuild()
        for name, field in kind.model_fields.items():
            if field.exclude_if is None:
                yield name
                yield from always_written(field.annotation, seen)


@pytest.mark.parametrize(("kind", "keys"), zip(KINDS, KEYS, strict=True))
def test_no_key_was_added_in_another_way(kind, keys):
    """If this fails for a new key, declare it by `added`. A new step changes no old request: leave it out here."""
    loaded, seen = Study.load(study(model={"kind": kind})), set()
    steps = [step for name, step in allowed_steps(loaded).items() if name not in LATER_STEPS]
    records = [Study, type(loaded.model), *steps, *(step.sees for step in steps)]
    assert digest(repr([key for each in records for key in always_written(each, seen)]).encode())[:8] == keys
