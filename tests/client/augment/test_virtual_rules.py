"""Rules that hold in every real row hold in the virtual ones, and leave each column its values."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from wardround import Study
from wardround.client.augment import make_virtual

pytestmark = pytest.mark.filterwarnings("error")


def base(rows, seed):
    """Simulated patients, and the generator for more of their columns."""
    rng = np.random.default_rng(seed)
    age = rng.normal(62, 13, rows).round()
    died = rng.random(rows) < 1 / (1 + np.exp(1.3 - (age - 62) / 12))
    return pd.DataFrame({"age": age, "weight": rng.normal(80, 15, rows).round(1), "y": died}), rng


def imitate(table, categories=(), max_gof=0.012, **augmentation):
    """Checks on the way that the repair costs neither rows nor fit."""
    table = table.astype(float)
    variables = {
        name: {"type": "category", "levels": list(range(int(table[name].max()) + 1))}
        if name in categories
        else {"type": "number"}
        for name in table.columns.drop("y")
    }
    study = Study.load(
        {"outcome": {"name": "y", "type": "binary"}, "variables": variables, "augmentation": augmentation}
    )
    table = table[list(study.columns)]
    virtual = pd.DataFrame(
        make_virtual(table.to_numpy(), study, seed=0, floor=5).values, columns=table.columns
    )
    assert len(virtual) == 2 * len(table)
    if not augmentation:
        assert ks_2samp(table, virtual, nan_policy="omit", method="asymp").statistic.mean() < max_gof
        assert virtual.duplicated().mean() < 0.01 + 3 * table.duplicated().mean()
    return virtual


@pytest.mark.parametrize("as_category", [False, True])
@pytest.mark.parametrize(
    "shares", [[0.6, 0.3, 0.1], [0.5, 0.3, 0.17, 0.025, 0.005], [0.05] * 20], ids=["three", "rare", "twenty"]
)
def test_exactly_one_of_a_set_of_flags(shares, as_category):
    table, rng = base(400, 0)
    flags = [f"race{level}" for level in range(len(shares))]
    table[flags] = np.eye(len(shares))[rng.choice(len(shares), 400, p=shares)]
    table[[f"other{i}" for i in range(10)]] = rng.random((400, 10)) < 0.08
    virtual = imitate(table, flags if as_category else ())
    assert (virtual[flags].sum(axis=1) == 1).all()
    assert virtual[flags].mean().to_numpy() == pytest.approx(table[flags].mean().to_numpy(), abs=0.012)


def test_two_sets_of_flags_with_reversed_codes_and_an_unanswered_form():
    table, rng = base(500, 1)
    table[["a", "b", "c", "d"]] = np.eye(4)[rng.integers(4, size=500)]
    table.loc[rng.random(500) < 0.15, ["a", "b", "c", "d"]] = np.nan
    table[["e", "f", "g"]] = 2 - np.eye(3)[rng.integers(3, size=500)]  # 1 is yes, and 2 is no.
    virtual = imitate(table, rare_share=0.5)
    first = virtual[["a", "b", "c", "d"]]
    assert (first.isna().all(axis=1) | (first.sum(axis=1, skipna=False) == 1)).all()
    assert ((virtual[["e", "f", "g"]] == 1).sum(axis=1) == 1).all()


@pytest.mark.parametrize("otherwise", [0, np.nan, 999])
@pytest.mark.parametrize(("rows", "smokers"), [(400, 0.4), (400, 0.04), (6000, 0.004)])
def test_an_amount_only_where_another_column_says_yes(rows, smokers, otherwise):
    table, rng = base(rows, 2)
    table["smoker"] = rng.random(rows) < smokers
    table["packs"] = np.where(table.smoker, rng.integers(5, 60, rows), otherwise)
    virtual = imitate(table, ["smoker"], max_gof=0.04)
    assert (virtual.packs.between(5, 59) == (virtual.smoker == 1)).all()
    assert virtual.smoker.sum() == 2 * table.smoker.sum()


def test_zero_keeps_its_share_where_few_patients_have_it():
    table, rng = base(400, 7)
    table["treated"] = np.arange(400) >= 16
    table["dose"] = table.treated * rng.uniform(50, 90, 400).round(1)
    virtual = imitate(table, ["treated"])
    assert (virtual.dose == 0).sum() == 32
    assert (virtual.dose.between(50, 90) == (virtual.treated == 1)).all()


def test_rules_that_hold_one_way_or_rest_on_a_level_or_the_outcome():
    table, rng = base(600, 3)
    table["female"] = rng.random(600) < 0.5
    table["pregnant"] = table.female & (rng.random(600) < 0.1)
    table["therapy"] = rng.integers(4, size=600)
    table["dose"] = (table.therapy >= 2) * (rng.random(600) < 0.7) * rng.gamma(4, 2, 600).round(2)
    table["autopsy"] = table.y & (rng.random(600) < 0.3)
    virtual = imitate(table, ["female", "therapy", "autopsy"])
    assert virtual.query("(pregnant > female) or (dose != 0 and therapy < 2) or (autopsy > y)").empty
    assert (
        virtual[["pregnant", "autopsy"]].sum().tolist() == (2 * table[["pregnant", "autopsy"]].sum()).tolist()
    )


def test_one_value_under_another():
    table, rng = base(500, 4)
    table["onset"] = table.age - rng.poisson(2, 500)
    table["lowest"] = rng.normal(70, 15, 500).round(1)
    table["mean"] = (table.lowest + 0.1 + rng.exponential(4, 500)).round(1)
    table["highest"] = (table["mean"] + 0.1 + rng.exponential(4, 500)).round(1)
    table.loc[rng.random(500) < 0.2, "mean"] = np.nan
    table["pregnancies"] = rng.poisson(2, 500)
    table["births"] = rng.binomial(table.pregnancies, 0.8)
    virtual = imitate(table)
    assert virtual.query("onset > age or births > pregnancies").empty
    assert virtual.query("lowest >= mean or mean >= highest or lowest >= highest").empty
    assert virtual.onset.corr(virtual.age) > 0.95


def test_pairs_that_are_apart_by_chance_are_no_rules():
    """Other patients do have such pairs, and would be known as outsiders if no virtual row had any."""
    table, rng = base(300, 5)
    names = [f"flag{i}" for i in range(30)]
    table[names] = rng.random((300, 30)) < 0.05
    real, virtual = table[names].to_numpy(float), imitate(table)[names].to_numpy()
    is_apart = real.T @ real == 0
    assert (virtual.T @ virtual > 0)[is_apart].mean() > 0.25


def test_a_column_of_rare_levels_does_not_erase_the_flag_that_it_depends_on():
    table, _ = base(300, 6)
    table["diabetes"] = np.arange(300) < 12
    table["kind"] = np.where(table.diabetes, np.arange(300) % 3, np.nan)
    virtual = imitate(table, ["diabetes", "kind"], rare_share=0.01)
    assert virtual.kind.isna().all() and virtual.diabetes.sum() == 24
