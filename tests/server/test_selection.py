"""A rule or a formula may be aimed at one patient. Nothing that leaves may tell of them."""

import numpy as np
import pytest
from simulated import QUICK_TREES, VARIABLES, notes, risks, sites, study, watch

import wardround
from wardround.client.answering.describe import greet
from wardround.client.privacy.masks import MaskingKey
from wardround.common.errors import InputError
from wardround.common.statistics.characteristics import RareLevels
from wardround.common.statistics.selection import Exclusions
from wardround.common.study.study import Study
from wardround.simulations.tables import prepare_sites

NUMBER = {"type": "number"}


def with_rules(*rules, model=QUICK_TREES, scheme="none", **more):
    return study(
        model=model, scheme=scheme, sources={"code": NUMBER}, cohort={"include": list(rules)}, **more
    )


def coded(sizes=(200, 150, 120, 100), task="binary", **ones):
    """`ones` says how many of a site's patients have the code 1. By default all have."""
    tables = sites(sizes, task)
    return {name: t.assign(code=(t.index < ones.get(name, len(t))).astype(int)) for name, t in tables.items()}


def test_rules_give_the_model_of_tables_that_were_filtered_beforehand():
    tables = coded(s0=150, s1=100)
    filtered = {name: table[table.code == 1] for name, table in tables.items()}
    ours = wardround.run(with_rules("code == 1"), tables)
    theirs = wardround.run(study(model=QUICK_TREES, scheme="none"), filtered)
    assert (risks(ours, tables["s0"].drop(columns="code")) == risks(theirs, tables["s0"])).all()
    assert ours.results["rounds"] == theirs.results["rounds"]


@pytest.mark.parametrize(
    ("kind", "task", "scheme"),
    [
        ("trees", "binary", "leave-site-out"),
        ("trees", "regression", "kfold"),
        ("mart", "multiclass", "kfold"),
        ("linear", "binary", "leave-site-out"),
        ("naive_bayes", "binary", "kfold"),
        ("gatan", "regression", "none"),
    ],
)
def test_a_site_with_one_patient_left_looks_like_one_with_none(kind, task, scheme):
    lines = []
    for left in (0, 1):
        tables = coded(task=task, s3=left)
        tables["s3"].loc[0, "marker"] = np.nan
        model = {"trees": QUICK_TREES, "mart": {"kind": kind, "trees": 9}}.get(kind, {"kind": kind})
        results = wardround.run(
            with_rules("code == 1", model=model, scheme=scheme, task=task), tables
        ).results
        lines.append({key: value for key, value in results["sites"][3].items() if key != "traffic"})
        assert results["flow"]["analysed"]["patients"] == 470 + left
    assert lines[0] == lines[1] and lines[0]["patients"] is None


def test_its_greeting_too():
    greetings = set()
    for left, outcome in ((0, 1), (1, 1), (1, np.nan)):
        table = coded(s3=left)["s3"].assign(y=[outcome, np.nan, *[1] * 98])
        [data] = prepare_sites({"s3": table}, Study.load(with_rules("code == 1")))
        greetings.add(greet(data, MaskingKey()).record.model_dump_json(exclude={"key", "fingerprint"}))
    assert len(greetings) == 1


def test_a_federation_with_one_patient_left_is_asked_nothing_exact(monkeypatch):
    seen, messages = watch(monkeypatch), set()
    for left in (0, 1):
        with pytest.raises(InputError, match="Fewer than 5 patients") as error:
            wardround.run(with_rules("code == 1"), coded(s0=left, s1=0, s2=0, s3=0))
        messages.add(str(error.value))
    assert len(messages) == 1 and not any(isinstance(move.step, RareLevels) for move, _ in seen)


@pytest.mark.parametrize("excluded", [0, 1, 4])
def test_few_exclusions_are_hidden(excluded):
    [rule] = wardround.run(with_rules("code == 1"), coded(s0=200 - excluded)).results["flow"]["criteria"]
    assert rule == {"rule": "code == 1", "excluded": None, "unknown": None, "partly": None}


def test_noise_on_exclusions_is_new_for_another_rule_or_excluded_patient_only(monkeypatch):
    seen, tables = watch(monkeypatch), coded(s0=150)
    wardround.run(with_rules("code == 1"), tables)
    wardround.run(with_rules("code == 1", seed=1), tables)
    wardround.run(with_rules("code > 0"), tables)
    wardround.run(with_rules("code == 1"), tables | {"s0": tables["s0"][:-1]})
    first, again, reworded, fewer = (r[0].item() for move, r in seen if isinstance(move.step, Exclusions))
    assert first == again != reworded and abs(first - fewer - 1) > 1e-3 and 1e-3 < abs(first - 50) < 5


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("age + (500 * noise if code == 0 else 0)", "number"),
        ("noise * (1 - code)", "number"),
        ("smoker or code == 0", "binary"),
    ],
)
def test_a_formula_aimed_at_one_patient_gets_no_exact_figure(formula, kind):
    tables = coded(s0=199)
    tables["s0"].loc[199, ["noise", "smoker"]] = 77.7, "no"
    content = with_rules() | {"variables": VARIABLES | {"aimed": {"type": kind, "formula": formula}}}
    age, *_, aimed = wardround.run(content, tables).results["variables"]
    if kind == "binary":
        assert aimed["approximate"] == ["no", "yes"] and aimed["missing"] is None
    else:
        total = 570 * (aimed["mean"] - age["mean"] * formula.startswith("age"))
        assert "mean" in aimed["approximate"] and abs(total) < 0.2 * 77.7 * (500 if "500" in formula else 1)


def test_an_outcome_aimed_at_one_patient_is_refused_like_one_that_nobody_has():
    content = with_rules() | {"outcome": {"name": "z", "type": "binary", "formula": "code == 0"}}
    for left in (200, 199):
        with pytest.raises(InputError, match="The formula of `z` leaves fewer than 5"):
            wardround.run(content, coded(s0=left))


def test_many_exclusions_for_a_missing_value_get_a_note():
    assert "a rule lacks a value: marker > -9 (≈" in notes(wardround.run(with_rules("marker > -9"), coded()))
