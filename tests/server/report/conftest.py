"""Small simulated studies, each run once for all of the report's tests."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import wardround

SCRIPT, FORMULA, TAGS = "<script>alert(1)</script>", '=HYPERLINK("x")', "</text><b>&amp;"
LONG, BACKWARDS = "W" * 120, "a\u202eb\x07c"


def hospital(seed, size=150, task="binary"):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, size).round(),
            "marker": rng.normal(size=size),
            "smoker": 1 * (rng.random(size) < 0.4),
            "sex": rng.choice(["f", "m"], size),
        }
    )
    score = (table.age - 60) / 10 + table.marker + rng.normal(size=size)
    outcomes = {"binary": 1 * (score > 0.5), "multiclass": np.digitize(score, [-1, 1]), "regression": score}
    return table.assign(y=outcomes[task], marker=table.marker.mask(table.index % 5 == 0))


def study(task="binary", **sections):
    return {
        "name": "Simulated study",
        "outcome": {"name": "y", "type": task} | ({"levels": [0, 1, 2, 3]} if task == "multiclass" else {}),
        "variables": {
            "age": {"type": "number", "unit": "years"},
            "marker": {"type": "number"},
            "smoker": {"type": "number"},
            "sex": {"type": "category", "levels": ["f", "m"]},
        },
        "subgroups": {"sex": [], "age": [60]},
        "model": {"kind": "mart", "trees": 12},
    } | sections


def hospitals(task="binary", names="abc"):
    return {name: hospital(seed, task=task) for seed, name in enumerate(names)}


def with_events(table, count):
    return table.assign(y=1 * (table.index < count))


def small_cells():
    sites = hospitals() | {"few": with_events(hospital(3), 2), "none": with_events(hospital(4), 0)}
    sites["a"].loc[:2, "y"] = np.nan
    return study(), sites | {"tiny": hospital(5, 3)}


def rare_class():
    sites = hospitals("multiclass")
    sites["a"].loc[:1, "y"] = 3
    return study("multiclass"), sites


def hostile():
    names = {"age": SCRIPT, "marker": FORMULA, "smoker": LONG, "sex": BACKWARDS}
    variables = {name: {"type": "number"} for name in names.values()}
    variables[BACKWARDS] = {"type": "category", "levels": [TAGS, "=1+1"]}
    sites = {
        name: table.replace({"sex": {"f": TAGS, "m": "=1+1"}}).rename(columns=names)
        for name, table in hospitals(names=["<i>St Mary", "=cmd", "Hospital " * 10 + "x"]).items()
    }
    arms = {TAGS: {}, FORMULA: {"without": [LONG]}}
    sections = {"name": f"</title>{SCRIPT}", "variables": variables, "subgroups": {BACKWARDS: []}}
    return study(**sections, comparison={"repeats": 2, "arms": arms}), sites


def rare_values():
    """Two patients have a third sex, and three lack their age."""
    content, sites = study(), hospitals()
    content["variables"]["sex"]["levels"] += ["x", "nobody"]
    sites["a"].loc[:1, "sex"], sites["b"].loc[:2, "age"] = "x", np.nan
    return content, sites


def small_held_out():
    sites = hospitals(names="abcde") | {"tiny": hospital(5, 4)}
    return study(validation={"scheme": "holdout", "site": ["d", "e", "tiny"]}), sites


def long_and_small():
    """Twelve rows, but three patients."""
    content, sites = repeated_visits()
    return content, sites | {"tiny": hospital(5, 12).assign(patient=[*"xyz"] * 4)}


def repeated_visits():
    sites = {name: t.assign(patient=name + (t.index // 2).astype(str)) for name, t in hospitals().items()}
    return study(id="patient"), sites


def few_events(count):
    sites = hospitals() | {"c": with_events(hospital(2), count)}
    return study(validation={"scheme": "holdout", "site": "c"}, comparison=TWO_ARMS), sites


TWO_ARMS = {"repeats": 2, "arms": {"all": {}, "no marker": {"without": ["marker"]}}}
GLM = {"kind": "glm", "splines": {"age": 3}, "interactions": ["sex:smoker"]}
OLD, POINTS = (
    {"scale": "logit", "formula": "(age - 65) / 10"},
    {"scale": "score", "formula": "marker + smoker"},
)
GUESS = {"guess": {"scale": "value", "formula": "(age - 60) / 10"}}
THREE_CLASSES = {"outcome": {"name": "y", "type": "multiclass", "levels": [0, 1, 2]}}
STUDIES = {
    "binary": lambda: (study(), hospitals()),
    "multiclass": rare_class,
    "regression": lambda: (study("regression"), hospitals("regression")),
    "comparison": lambda: (study(comparison={"repeats": 2}), hospitals()),
    "multiclass arms": lambda: (study("multiclass", comparison=TWO_ARMS), hospitals("multiclass")),
    "regression arms": lambda: (study("regression", comparison=TWO_ARMS), hospitals("regression")),
    "unvalidated": lambda: (study(validation={"scheme": "none"}), hospitals()),
    "holdout": lambda: (study(validation={"scheme": "holdout", "site": "c"}), hospitals()),
    "two sites": lambda: (study(), hospitals(names="ab")),
    "small cells": small_cells,
    "repeated visits": repeated_visits,
    "rare values": rare_values,
    "small held out": small_held_out,
    "long and small": long_and_small,
    "left out": lambda: (study(), hospitals(names="a") | {"tiny": hospital(5, 3)}),
    "two test events": lambda: few_events(2),
    "no test events": lambda: few_events(0),
    "hostile": hostile,
    "glm": lambda: (study(model=GLM, comparators={"old": OLD, "points": POINTS}), hospitals()),
    "glm multiclass": lambda: (study("multiclass", model=GLM) | THREE_CLASSES, hospitals("multiclass")),
    "glm regression": lambda: (study("regression", model=GLM, comparators=GUESS), hospitals("regression")),
    "temporal": lambda: (study(validation={"scheme": "temporal", "time": "age", "split": 62}), hospitals()),
    "external": lambda: (None, {"d": hospital(8), "e": hospital(9)}),
}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Gives the result of a study in STUDIES."""

    @cache
    def run(name):
        content, sites = STUDIES[name]()
        if name == "external":
            return wardround.validate(
                run("glm").model, sites, tmp_path_factory.mktemp("run"), recalibrate=True
            )
        command = wardround.compare if "comparison" in content else wardround.run
        return command(content, sites, tmp_path_factory.mktemp("run"), baselines=name == "binary")

    return run


@pytest.fixture(params=STUDIES)
def each_result(request, finished):
    return finished(request.param)


@pytest.fixture
def pooled():
    """Gives the rows of a study in STUDIES, by site."""
    return lambda name: pd.concat(STUDIES[name]()[1])


@pytest.fixture
def binary_study():
    return STUDIES["binary"]()
