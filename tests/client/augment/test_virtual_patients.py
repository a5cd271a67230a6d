import os
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, ks_2samp
from sklearn.metrics import roc_auc_score

from wardround import InputError, Study
from wardround.client.augment import (
    Virtual,
    cross_validation,
    fidelity,
    forest,
    generator,
    make_virtual,
    scores,
)
from wardround.client.augment.distances import Distances
from wardround.client.quality.statistics import auc
from wardround.common.statistics.fidelity import Fidelity, Resemblance, pool

pytestmark = pytest.mark.filterwarnings("error")


def study_of(*levels, outcome="binary", auxiliary=None, **augmentation):
    """Inputs with this many levels each, where 0 is a number."""
    variables = {
        f"x{i}": {"type": "category", "levels": list(range(count))} if count else {"type": "number"}
        for i, count in enumerate(levels)
    }
    target = {"name": "y", "type": outcome} | ({"levels": list("abc")} if outcome == "multiclass" else {})
    return Study.load(
        {
            "outcome": target,
            "variables": variables,
            "auxiliary": auxiliary or {},
            "augmentation": augmentation,
        }
    )


LEVELS = (0, 0, 0, 0, 2, 4)
STUDY = study_of(*LEVELS)


def cohort(rows=500, seed=0):
    """Simulated: a normal, a skewed and a whole number, one with gaps, two categories and an outcome."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 7)) + rng.normal(size=(rows, 1))
    gaps = np.where(z[:, 0] > 1, np.nan, z[:, 3])
    category = np.where(rng.random(rows) < 0.1, np.nan, np.digitize(z[:, 5], [-1, 0, 2]))
    event = z[:, 0] + z[:, 6] > 2
    return np.column_stack(
        [z[:, 0], np.exp(z[:, 1]), (z[:, 2] * 5).round(), gaps, z[:, 4] > 0, category, event]
    )


def make(values, study=STUDY, seed=0, floor=5, **options):
    return make_virtual(values, study, seed=seed, floor=floor, **options)


def judge(values, study=STUDY, floor=5, **options):
    return fidelity(values, study, seed=0, floor=floor, **options)


def holders(real, virtual, patients=None):
    """For each virtual row, how many real patients have exactly that row."""
    held = defaultdict(set)
    for patient, row in zip(range(len(real)) if patients is None else patients, real + 0.0, strict=True):
        held[str(row.tolist())].add(patient)
    return np.array([len(held[str(row.tolist())]) for row in virtual + 0.0])


def test_margins_and_correlations_follow_the_real_rows():
    real = cohort()
    virtual = make(real).values
    assert ks_2samp(real, virtual, nan_policy="omit").statistic.max() <= 0.01
    np.testing.assert_array_equal(np.isnan(virtual).sum(axis=0), 2 * np.isnan(real).sum(axis=0))
    np.testing.assert_array_equal(np.sort(virtual[:, 4:], axis=0), np.sort(real[:, 4:], axis=0).repeat(2, 0))
    # Ranks are what is imitated. Pearson's r of the skewed number also rests on its outliers, which are cut.
    for method, limit in [("spearman", 0.02), ("pearson", 0.03)]:
        difference = pd.DataFrame(real).corr(method) - pd.DataFrame(virtual).corr(method)
        assert difference.abs().mean(axis=None) < limit
    assert not holders(real, virtual).any()
    assert np.isnan(virtual[virtual[:, 0] > 1, 3]).mean() > 0.8  # Who is missing depends on the first column.


def test_draws_have_the_moments_of_the_mixture_in_equation_7():
    rng = np.random.default_rng(0)
    own = (rng.normal(size=(40, 3)) @ rng.normal(size=(3, 3)) + 5).astype(np.float32)  # One leaf.
    drawn = forest.draw(own, 40_000, 40, rng)
    np.testing.assert_allclose(drawn.mean(axis=0), own.mean(axis=0), atol=0.03)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(own.T, bias=True), atol=0.05)


def test_the_trees_keep_a_shape_that_no_correlation_holds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    real = np.column_stack([x, x**2 + rng.normal(0, 0.1, 1000), np.zeros(1000)])
    virtual = make(real, study_of(0, 0)).values
    assert np.corrcoef(virtual[:, 0] ** 2, virtual[:, 1])[0, 1] > 0.3


def test_the_seed_decides_the_rows_and_the_input_is_left_alone():
    real = cohort()
    real.flags.writeable = False
    np.testing.assert_array_equal(make(real).values, make(np.asfortranarray(real)).values)
    assert not np.array_equal(make(real).values, make(real, seed=1).values, equal_nan=True)


def test_threads_change_nothing_and_importing_is_light():
    script = """
import hashlib, sys, numpy as np, wardround
from wardround.client.augment import make_virtual
assert not {"sklearn", "scipy", "lightgbm"} & set(sys.modules)
variables = {f"x{i}": {"type": "number"} for i in range(150)}
study = wardround.Study.load({"outcome": {"name": "y", "type": "regression"}, "variables": variables})
values = np.random.default_rng(0).normal(size=(1500, 151))
print(hashlib.sha256(make_virtual(values, study, seed=0, floor=5).values).hexdigest())
"""
    one, two = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": threads})
        for threads in "12"
    )
    assert one == two


@pytest.mark.parametrize(("ratio", "share"), [(0.5, None), (3, None), (2, 0.5), (2, 0.01)])
def test_ratio_and_rare_share(ratio, share):
    real, study = cohort(), study_of(*LEVELS, ratio=ratio, rare_share=share)
    virtual = make(real, study).values
    assert len(virtual) == pytest.approx(ratio * 500, abs=1)
    assert virtual[:, -1].mean() == pytest.approx(max(share or 0, real[:, -1].mean()), abs=0.003)
    assert judge(real, study).gof < 0.01


def test_a_level_of_one_percent_survives():
    real = cohort(1000)
    real[:, 5] = np.where(np.arange(1000) < 10, 3, real[:, 5] % 3)
    assert (make(real).values[:, 5] == 3).sum() == 20
    assert (make(real[:, 4:], study_of(2, 4)).values[:, 1] == 3).sum() >= 5  # Here most would be copies.


@pytest.mark.parametrize(
    ("cases", "rows_each", "floor", "skipped"),
    [(9, 1, 5, [1]), (10, 1, 5, []), (9, 4, 5, [1]), (12, 1, 15, [1])],
)
def test_a_small_class_is_not_imitated(cases, rows_each, floor, skipped):
    real = cohort(300)
    real[:, -1] = np.arange(300) < cases * rows_each
    patients = np.arange(300, dtype=np.uint64) // np.uint64(rows_each)
    virtual, figures = make(real, floor=floor, patients=patients), judge(real, floor=floor, patients=patients)
    assert virtual.skipped == figures.skipped == skipped
    assert virtual.values[:, -1].sum() == (0 if skipped else 2 * cases)
    assert figures.rare is None if skipped else figures.rare.membership_auc > 0.5


@pytest.mark.parametrize("levels", [(2, 3, 3, 4), (2,) * 8, (0,), (0, 2)])
def test_only_rows_that_meet_the_floor_are_copied(levels):
    rng = np.random.default_rng(0)
    real = np.column_stack(
        [rng.binomial(n - 1, 0.3, 400) if n else rng.normal(size=400) for n in (*levels, 2)]
    )
    real = np.where(rng.random(real.shape) < 0.02, np.nan, real)
    patients = rng.integers(300, size=400).astype(np.uint64)
    virtual = make(real, study_of(*levels), patients=patients).values
    shared = holders(real, virtual, patients)
    assert not ((shared > 0) & (shared < 5)).any()
    assert len(virtual) > 700
    assert judge(real, study_of(*levels), patients=patients).copies == pytest.approx((shared > 0).mean())


def test_regression_with_auxiliary_targets_and_rows_without_an_outcome():
    real = cohort(600)[:, [1, 2, 5, 0, 6]]
    real[:150, 3] = np.nan
    study = study_of(0, 0, 4, outcome="regression", auxiliary={"event": {"type": "binary"}})
    virtual, figures = make(real, study).values, judge(real, study)
    assert np.isnan(virtual[:, 3]).sum() == 300
    assert pd.DataFrame(virtual).corr()[3][4] == pytest.approx(pd.DataFrame(real).corr()[3][4], abs=0.02)
    assert 0.15 < figures.train_on_real_auc < 0.5
    assert figures.train_on_virtual_auc == pytest.approx(figures.train_on_real_auc, abs=0.06)


def test_a_regression_keeps_a_curved_effect_among_many_idle_inputs():
    real = np.random.default_rng(0).normal(size=(1000, 31))
    real[:, -1] = real[:, 0] ** 2 + 0.3 * real[:, -1]
    figures = judge(real, study_of(*[0] * 30, outcome="regression"))
    assert figures.virtual_rows == 2000
    assert figures.train_on_virtual_auc > 0.85 * figures.train_on_real_auc > 0.6


@pytest.mark.parametrize("seed", range(60))
def test_any_awkward_site_gives_valid_rows_and_figures(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([0, 1, 9, 10, 11, 25, 40, 90])
    levels = rng.choice([0, 0, 1, 2, 5], rng.choice([1, 2, 5, 120]))
    outcome, classes = [("binary", 2), ("multiclass", 3), ("regression", 0)][seed % 3]
    base = rng.normal(size=rows)
    numbers = [base, -base * 1e200, base * 1e-200, base.round(), np.full(rows, 0.1)]
    real = np.column_stack(
        [
            rng.integers(rng.integers(n) + 1, size=rows) if n else rng.choice(numbers)
            for n in (*levels, classes)
        ]
    ).astype(float)
    real[rng.random(real.shape) < rng.choice([0, 0, 0, 0.3, 0.95, 1], real.shape[1])] = np.nan
    patients = rng.integers(2 * rows + 1, size=rows).astype(np.uint64) if seed % 2 else None
    study = study_of(*levels, outcome=outcome, ratio=rng.choice([0.01, 0.7, 2]), rare_share=0.4)
    virtual = make(real, study, patients=patients).values
    assert virtual.shape[1] == real.shape[1]
    for cells, made, count in zip(real.T, virtual.T, (*levels, classes), strict=True):
        held, made = cells[~np.isnan(cells)], made[~np.isnan(made)]
        assert np.isin(made, held).all() or (
            not count and held.min() <= made.min() <= made.max() <= held.max()
        )
        assert (held % 1).any() or not (made % 1).any()
    if len(virtual):
        assert not np.isin(holders(real, virtual, patients), [1, 2, 3, 4]).any()
    figures = judge(real, study, patients=patients)
    assert Fidelity.model_validate_json(figures.model_dump_json()) == figures


def test_correlations_survive_in_a_table_too_large_to_correct(monkeypatch):
    monkeypatch.setattr(scores, "MAX_CORRECTION_WORK", 0)
    rng = np.random.default_rng(0)
    real = rng.normal(size=(400, 101)) + rng.normal(size=(400, 1))  # Every pair has r = 0.5.
    real[:, -1] = rng.integers(2, size=400)
    virtual = make(real, study_of(*[0] * 100)).values
    assert np.corrcoef(virtual[:, :-1].T).mean() == pytest.approx(0.5, abs=0.06)


def test_too_large_a_request_is_refused(monkeypatch):
    monkeypatch.setattr(generator, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match=r"augmentation\.ratio"):
        make(cohort())


def test_measures_equal_scipy_pandas_and_scikit_learn():
    real, other = cohort(203)[:, :4], cohort(300, seed=1)[:, :4]
    weights = np.random.default_rng(0).integers(1, 4, 300)
    study = study_of(0, 0, 0, outcome="regression")
    distances = Distances(real, np.arange(203), other, weights.astype(float), study, 5)
    a, b = pd.DataFrame(real), pd.DataFrame(np.repeat(other, weights, axis=0))
    divergences = []
    for name in a:
        edges = np.unique([-np.inf, *a[name].quantile(np.arange(1, 10) / 10, "higher"), np.inf])
        p, q = (pd.cut(t[name], edges).value_counts(dropna=False, sort=False) for t in (a, b))
        divergences.append(entropy(p, q))
    gof, kl = distances.margins()
    assert gof == pytest.approx(np.mean([ks_2samp(a[n].dropna(), b[n].dropna()).statistic for n in a]))
    assert kl == pytest.approx(np.mean(divergences), rel=0.1)  # Deciles may round to the next patient.
    assert distances.correlation_difference() == pytest.approx((a.corr() - b.corr()).abs().sum().sum() / 12)
    assert auc(real[:, 0] > 0, real[:, 2]) == pytest.approx(roc_auc_score(real[:, 0] > 0, real[:, 2]))


def test_fidelity_passes_the_generator_and_exposes_a_copier_and_a_shuffler(monkeypatch):
    real = cohort()
    honest = judge(real)
    assert honest.membership_auc < 0.6 and honest.copies == 0
    assert honest.train_on_virtual_auc > honest.train_on_real_auc - 0.03 > 0.8

    copier = judge(real, virtual=Virtual(real.copy(), []))
    assert copier.copies == 1 and copier.membership_auc > 0.99

    rng = np.random.default_rng(0)
    monkeypatch.setattr(cross_validation, "imitate", lambda classes, *_: rng.permuted(classes.values, axis=0))
    shuffler = judge(real, virtual=Virtual(rng.permuted(real, axis=0), []))
    assert shuffler.gof < 1e-9 and shuffler.correlation_difference > 0.1
    assert shuffler.train_on_virtual_auc < 0.7


def test_a_patient_is_never_on_both_sides_of_a_split():
    real = np.repeat(cohort(100), 5, axis=0)
    real[:, -1] = np.repeat(np.random.default_rng(1).integers(2, size=100), 5)
    assert judge(real).train_on_real_auc > 0.7  # The model recognizes patients whom it has seen.
    assert judge(real, patients=np.arange(500, dtype=np.uint64) // np.uint64(5)).train_on_real_auc < 0.6


def test_no_figure_tells_of_fewer_patients_than_the_floor():
    real = cohort(200)
    assert judge(real, patients=np.arange(200, dtype=np.uint64) % np.uint64(4)) == Fidelity(skipped=[0, 1])
    for cases in (0, 1, 4):
        real[:, -1] = np.arange(200) < cases
        figures = judge(real)
        assert (figures.skipped, figures.virtual_rows, figures.rare) == ([1], None, None)
        assert figures.train_on_real_auc is None


def test_pooling_weighs_sites_by_their_rows():
    rare = Resemblance(real_rows=12, gof=0.5)
    first = Fidelity(real_rows=100, virtual_rows=200, gof=0.1, kl=0.3, rare=rare)
    second = Fidelity(real_rows=300, virtual_rows=590, gof=0.2, skipped=[1])
    assert pool([first, second, Fidelity()]) == Fidelity(
        real_rows=400, virtual_rows=790, gof=0.175, kl=0.3, rare=rare, skipped=[1]
    )
    assert pool([]) == Fidelity()
