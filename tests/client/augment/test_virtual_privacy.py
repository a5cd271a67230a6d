"""What virtual rows give away, judged by attacks of this file's own against patients who were really left out."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp, rankdata
from sklearn.metrics import roc_auc_score

import wardround
from wardround import InputError, Study
from wardround.cli import main
from wardround.client.augment import Virtual, assessment, fidelity, make_virtual

pytestmark = pytest.mark.filterwarnings("error")


def study_for(table, outcome="binary", auxiliary=(), levels=None, **more):
    levels = levels or {}
    inputs = [name for name in table if name not in ("y", "id", *auxiliary)]
    variables = {
        name: {"type": "category", "levels": list(range(levels[name]))}
        if name in levels
        else {"type": "number"}
        for name in inputs
    }
    targets = {name: {"type": "regression"} for name in auxiliary}
    return Study.load(
        {"outcome": {"name": "y", "type": outcome}, "variables": variables, "auxiliary": targets} | more
    )


def imitate(table, study=None, seed=0, floor=5, patients=None):
    study = study or study_for(table)
    ids = None if patients is None else np.asarray(patients, np.uint64)
    values = table[list(study.columns)].to_numpy(float)
    return pd.DataFrame(
        make_virtual(values, study, seed=seed, floor=floor, patients=ids).values, columns=study.columns
    )


def laboratory(rows, seed):
    """Simulated: eighteen correlated and skewed numbers with 0 to 2 decimals, and 12% cases."""
    rng = np.random.default_rng(seed)
    z = 0.8 * rng.normal(size=(rows, 18)) + 0.6 * rng.normal(size=(rows, 1))
    table = pd.DataFrame({f"x{i}": (30 * np.exp(z[:, i] / 2)).round(i % 3) for i in range(18)})
    return table.assign(y=(z[:, :3].sum(axis=1) + rng.logistic(size=rows) > 3.4).astype(float))


def normal_columns(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=(table.x0 + rng.normal(size=rows) > 0.7).astype(float))


def attack(members, others, virtual):
    """The AUC of each attack, from the numbers of the three tables."""
    people = pd.concat([members, others]).drop(columns="y").to_numpy(float)
    virtual = virtual.drop(columns="y").to_numpy(float)
    gaps = np.column_stack(
        [np.abs(a[:, None] - b).min(axis=1) for a, b in zip(people.T, virtual.T, strict=True)]
    )
    mean, spread = people.mean(axis=0), people.std(axis=0)
    remoteness = {
        "same value": (gaps > 0).sum(axis=1),
        "nearest value": rankdata(gaps, axis=0).sum(axis=1),
        "distance": cdist((people - mean) / spread, (virtual - mean) / spread).min(axis=1),
        "angle": cdist((people - mean) / spread, (virtual - mean) / spread, "cosine").min(axis=1),
    }
    is_other = np.arange(len(people)) >= len(members)
    return pd.Series({name: roc_auc_score(is_other, score) for name, score in remoteness.items()})


def cases(table):
    return table[table.y.astype(float) == 1]


def rare_values(cells, patients, floor=5):
    holders = pd.Series(np.asarray(patients)).groupby(np.asarray(cells)).nunique()
    return holders.index[holders < floor]


@pytest.mark.parametrize(("rows_each", "floor"), [(1, 5), (6, 5), (1, 12)])
def test_no_rare_value_comes_back_from_inputs_outcome_or_auxiliary_targets(rows_each, floor):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(300, 7))
    table = pd.DataFrame(
        {
            "unrounded": z[:, 0],
            "tenths": (37 + z[:, 1]).round(1),
            "converted": (80 + 15 * z[:, 2]).round() / 88.4,
            "dose": np.maximum(z[:, 3], 0).round(2),
            "score": np.r_[2, 2, 9, rng.choice([0, 1, 3, 4], 297)],
            "level": np.r_[[3] * (floor - 1), rng.integers(3, size=301 - floor)],
            "few": np.r_[[1, 2, 3, 4], [np.nan] * 296],
            "y": np.exp(z[:, 4]).round(3),
            "stay": np.exp(z[:, 5]).round(2),
        }
    )
    table = table.loc[table.index.repeat(rows_each)]
    study = study_for(table, "regression", ["stay"], {"level": 4})
    virtual = imitate(table, study, floor=floor, patients=table.index)
    for name in table:
        assert not virtual[name].isin(rare_values(table[name], table.index, floor)).any(), name
    assert set(virtual.score) == {0, 1, 3, 4}
    assert virtual.few.isna().all()
    assert (virtual.dose == 0).mean() == pytest.approx((table.dose == 0).mean(), abs=0.002)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_extremes_and_outliers_do_not_show(decimals):
    table = laboratory(300, 0)[["x0", "y"]]
    table["x0"] = np.random.default_rng(0).normal(500, 100, 300).round(decimals)
    table.loc[:1, "x0"] = [99_999, 77_777]
    ordered = np.sort(table.x0)
    virtual = imitate(table).x0
    assert not virtual.isin([*ordered[:3], *ordered[-3:]]).any()
    assert ordered[1] < virtual.min() and virtual.max() < ordered[-3] + 100


def test_rounding_does_not_bring_back_the_extremes_of_whole_numbers():
    table = (normal_columns(300, 12) * 15).round().assign(y=np.arange(300) % 2)
    virtual = imitate(table)
    for name in table.columns[:-1]:
        ordered = np.sort(table[name])
        extremes = np.intersect1d([*ordered[:3], *ordered[-3:]], rare_values(table[name], table.index))
        assert not virtual[name].isin(extremes).any()


def test_a_whole_number_is_as_likely_to_come_back_whether_or_not_a_patient_has_it():
    """Stepping around rare whole numbers would fail this just as copying them does."""
    with_holder, without = [], []
    for seed in range(10):
        table = laboratory(300, seed).assign(x=np.random.default_rng(seed).integers(1000, size=300))
        virtual = imitate(table).x
        assert (virtual % 1 == 0).all()
        numbers = np.arange(50, 950)
        is_back, is_held = np.isin(numbers, virtual), np.isin(numbers, table.x)
        with_holder += list(is_back[is_held])
        without += list(is_back[~is_held])
    assert np.mean(with_holder) == pytest.approx(np.mean(without), abs=0.08)


def test_one_patient_with_many_rows_does_not_set_the_values():
    table = laboratory(400, 0)[["x0", "x1", "y"]]
    table.loc[:199, "x0"] = 70
    virtual = imitate(table, patients=np.maximum(np.arange(400), 199))
    assert (virtual.x0 == 70).mean() < 0.03


def test_members_are_not_told_from_others_and_the_figure_says_how_well_they_are():
    found, on_cases, shown, fits = [], [], [], []
    for seed in range(8):
        table = laboratory(1200, seed)
        members, others = table[:300], table[300:]
        virtual, figures, _ = wardround.augment(members, study_for(table), seed=seed)
        found.append(attack(members, others, virtual))
        on_cases.append(attack(cases(members), cases(others), cases(virtual)))
        shown.append([figures.membership_auc, figures.rare.membership_auc])
        fits.append(ks_2samp(members, virtual.astype(float)).statistic.mean())
    overall, rare = pd.DataFrame(found).mean(), pd.DataFrame(on_cases).mean()
    assert overall.between(0.45, 0.6).all() and rare.between(0.45, 0.6).all()
    assert np.mean(shown, axis=0) == pytest.approx([overall.max() + 0.02, rare.max() + 0.03], abs=0.04)
    assert np.median(fits) <= 0.01


def test_rows_of_a_wide_table_do_not_sit_next_to_their_patients():
    table = normal_columns(600, 300)
    members, others = table[:200], table[200:]
    virtual = imitate(members)
    assert attack(members, others, virtual)["distance"] < 0.6
    assert attack(cases(members), cases(others), cases(virtual))["distance"] < 0.62
    assert cases(virtual).x0.mean() > 0.7 * cases(members).x0.mean() > 0.4  # The one true effect stays.


def test_the_figure_is_that_of_the_rows_given():
    table = laboratory(400, 0)
    values, study = table.to_numpy(), study_for(table)
    honest = imitate(table).to_numpy()
    rng = np.random.default_rng(0)
    near = values * np.c_[rng.normal(1, 0.03, (400, 18)), np.ones(400)]
    is_case = values[:, -1] == 1
    leaky_cases = np.vstack([honest[honest[:, -1] == 0], near[is_case], near[is_case]])
    dealt = np.vstack([rng.permuted(values[own], axis=0) for own in (is_case, ~is_case) * 2])

    def judge(rows):
        figures = fidelity(values, study, seed=0, floor=5, virtual=Virtual(rows, []))
        return figures.membership_auc, figures.rare.membership_auc

    assert max(judge(honest)) < 0.66
    assert min(judge(np.vstack([near, near]))) > 0.99
    assert min(judge(dealt)) > 0.99
    overall, rare = judge(leaky_cases)
    assert overall < 0.7 and rare > 0.99


def test_the_density_figure_shows_what_a_close_fit_gives_away():
    table = normal_columns(1300, 30)
    members = table[:300]
    virtual = imitate(members)
    figures = fidelity(members.to_numpy(), study_for(table), seed=0, floor=5)
    crowding = 0
    for name in table.columns[:-1]:
        nearest = np.sort(np.abs(table[name].to_numpy()[:, None] - virtual[name].to_numpy()), axis=1)
        crowding += np.log(nearest[:, 80] / nearest[:, 8])
    found = roc_auc_score(np.arange(1300) < 300, crowding)
    assert found > 0.65
    assert figures.density_auc == pytest.approx(found, abs=0.08)


def test_a_table_that_fails_at_first_is_served_with_more_protection():
    table = normal_columns(1300, 60)
    members, others = table[:300], table[300:]
    assert attack(members, others, imitate(members)).max() > 0.65
    virtual, figures, notes = wardround.augment(members, study_for(table))
    assert attack(members, others, virtual).max() < 0.6
    assert figures.membership_auc <= 0.6
    assert figures.gof == pytest.approx(ks_2samp(members, virtual.astype(float)).statistic.mean())
    assert "more protection" in " ".join(notes)


def test_rows_that_cannot_be_made_safe_are_not_written(tmp_path, monkeypatch, capsys):
    table = normal_columns(200, 150)
    table.to_csv(tmp_path / "wide.csv", index=False)
    variables = "".join(f'{name} = {{ type = "number" }}\n' for name in table.columns[:-1])
    (tmp_path / "study.toml").write_text(f'[outcome]\nname = "y"\ntype = "binary"\n[variables]\n{variables}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "argv", ["wardround", "augment", "wide.csv", "--study", "study.toml", "--out", "virtual.csv"]
    )
    with pytest.raises(SystemExit) as stop:
        main()
    said = " ".join(capsys.readouterr().err.split())
    assert stop.value.code == 2
    assert "would show who is in wide.csv" in said and "fewer variables" in said
    assert not (tmp_path / "virtual.csv").exists()
    with pytest.raises(InputError, match="membership AUC"):
        wardround.augment(table, study_for(table))


def test_training_neither_refuses_nor_runs_the_membership_test(monkeypatch):
    monkeypatch.setattr(assessment, "CrossValidation", None)
    assert len(imitate(normal_columns(200, 150))) == 400


def test_a_table_of_categories_alone_is_served():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.binomial(1, 0.3, (300, 8))).add_prefix("x").rename(columns={"x7": "y"})
    virtual, figures, notes = wardround.augment(table, study_for(table, levels=dict.fromkeys(table, 2)))
    assert len(virtual) == 600
    assert figures.membership_auc > 0.6 and "combination" in " ".join(notes)


def test_the_seed_alone_does_not_give_the_draws():
    table = laboratory(300, 0)
    other = table.copy()
    other.loc[0, "x1"] += 0.1
    first = imitate(table)
    pd.testing.assert_frame_equal(first, imitate(table.copy()))
    assert abs(first.x0.corr(imitate(other).x0)) < 0.15


@pytest.mark.skipif("WARDROUND_DATA" not in os.environ, reason="needs the real tables; see docs/data.md")
@pytest.mark.parametrize(
    "name", ["heart", "stroke by hospital", "eICU", "OPT birthweight", "NHANES HbA1c", "CTG"]
)
def test_three_hundred_real_patients_are_served(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    from federations import load

    with warnings.catch_warnings(action="ignore"):  # Those of the spreadsheet reader.
        federation = load(name)
    table = federation.inputs.assign(outcome=federation.outcome, patient=federation.patient)
    patient = table.index.to_series() if federation.patient is None else federation.patient
    table = table[patient.isin(patient.drop_duplicates().sample(300, random_state=0))]
    virtual, figures, _ = wardround.augment(table, federation.study())
    assert len(virtual) == 2 * len(table)
    assert figures.membership_auc <= 0.6
