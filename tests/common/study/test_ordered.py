import numpy as np
import pandas as pd
import pytest

import wardround
from wardround.client.drafting.ordering import in_order
from wardround.common.models.registry import KINDS

LEVELS = [f"{age} - {age + 9}" for age in range(10, 100, 10)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_level_that_nobody_had_lies_between_its_neighbours(kind):
    rng = np.random.default_rng(0)

    def table():
        rank = rng.choice([0, 1, 2, 3, 4, 5, 6, 8], 400)
        y = rank - 5 + rng.logistic(size=400) > 0
        return pd.DataFrame({"band": np.array(LEVELS)[rank], "noise": rng.normal(size=400), "y": y})

    tables = {name: table() for name in "abc"}
    draft = wardround.init(tables, "y")
    assert draft.variables["band"].ordered
    changes = {"variables.band.levels": LEVELS, "model.kind": kind, "validation.scheme": "none"}
    result = wardround.run(draft.changed(changes), tables)
    risk = wardround.predict(result.model, pd.DataFrame({"band": LEVELS, "noise": 0})).prediction
    assert risk[7] > 0.6 and risk[6] - 0.02 <= risk[7] <= risk[8] + 0.02  # The average patient's is 0.33.
    effect = {point["at"]: point["contribution"] for point in result.results["importance"][0]["effect"]}
    assert (
        list(effect) == [level for level in LEVELS if level != "80 - 89"]
        and effect["10 - 19"] < effect["90 - 99"]
    )


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("x", ["I", "II", "IIIa", "IIIb", "IV"]),
        ("x", ["Stage 0", "Stage IA", "Stage IV"]),
        ("x", ["pT1", "pT2", "pT4b"]),
        ("tumour grade", ["G1", "G2", "G3"]),
        ("NYHA", ["1", "2", "3", "4"]),
        ("x", ["<50", "50 - 59", "60–69 years", "70+"]),
        ("x", ["0", "1-3", ">3"]),
        ("x", ["[0-10)", "[10-20)", "[100-110)"]),
        ("x", ["None", "mild", "Severe"]),
    ],
)
def test_init_finds_the_order(name, levels):
    assert in_order(name, levels[::-1]) == levels


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("chest pain", ["1", "2", "3", "4"]),
        ("x", ["type I", "type II", "type III"]),
        ("stage", ["I", "II", "unknown"]),
        ("grade", ["1", "2", "3", "9"]),
        ("x", ["1-5", "3-8", "9-12"]),
        ("x", ["never", "former", "current"]),
    ],
)
def test_init_invents_no_order(name, levels):
    assert in_order(name, levels) is None
