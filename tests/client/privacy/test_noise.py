"""The noise on sums is really there, covers each patient, repeats, and cannot be averaged or subtracted away."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from simulated import drive, on_disk, sites, study, timed_sites, timed_study, visits, watch
from sklearn.metrics import roc_auc_score

import wardround
from wardround.client.site import Site
from wardround.common.protocol.moves import Sum, SumStep
from wardround.common.protocol.rows import Rows, Sample, Whole
from wardround.common.statistics.survey import Histograms

CELLS = 2000
MODELS = {
    "trees": {"rounds": 2},
    "mart": {"trees": 6},
    "linear": {"laps": 1, "closing_rounds": 2},
    "naive_bayes": {},
    "glm": {},
    "gatan": {"hidden": [6, 4], "laps": 2, "epochs": 1},
}
PAIRS = [
    (kind, task)
    for kind in MODELS
    for task in ("binary", "multiclass", "regression")
    if (kind, task) != ("naive_bayes", "regression")
]


def noises(tables, shifts=(0,), among=None):
    """The noise on counts of ages in bands that hold nobody. Each shift makes another question of the same kind."""
    among = among or tuple(tables)

    def plan(roster):
        yield from roster.agree_on_keys(tuple(tables), [among])
        steps = [Histograms(columns=[0], edges=[1000.0 + shift + np.arange(CELLS)]) for shift in shifts]
        return (yield [Sum(step, Whole(), among) for step in steps])

    return np.array([totals.ravel()[1:] for (totals,) in drive(study(), tables, plan)])


@pytest.mark.parametrize(("count", "size"), [(1, 1.5**0.5), (2, 3**0.5), (3, 1.5**0.5), (30, 1.5**0.5)])
def test_a_count_has_over_one_patient_of_noise_and_each_of_two_sites_adds_it_all(count, size):
    [noise] = noises(sites([20] * count))
    assert noise.std() == pytest.approx(size, rel=0.05)
    assert kstest(noise / size, "norm").pvalue > 1e-3


def test_the_same_question_gets_the_same_noise_whatever_the_run_or_the_order_of_rows():
    tables = sites([20] * 3)
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in tables.items()}
    assert np.array_equal(noises(tables), noises(tables))
    assert np.array_equal(noises(tables), noises(shuffled))


def test_many_questions_of_one_kind_neither_average_nor_subtract_it_away():
    noise = noises(sites([20] * 3), shifts=np.arange(30) / 100)
    assert noise.mean(axis=0).std() > 0.97
    assert (noise[0] - noise[1]).std() > 0.95


def test_one_changed_patient_anywhere_redraws_every_sites_share():
    tables = sites([20] * 12)
    changed = tables | {"s7": tables["s7"].assign(y=lambda frame: frame.y ^ (frame.index == 0))}
    assert abs(np.corrcoef(noises(tables)[0], noises(changed)[0])[0, 1]) < 0.07


def test_a_fold_shares_no_noise_with_the_final_fit():
    tables = sites([20] * 12)
    assert abs(np.corrcoef(noises(tables)[0], noises(tables, among=tuple(tables)[1:])[0])[0, 1]) < 0.07


def test_a_sites_secret_changes_its_noise(tmp_path):
    study_file, folder = on_disk(tmp_path, study(model={"kind": "naive_bayes"}, scheme="none"), sites())
    before = wardround.run(study_file, folder).model.to_json()
    (folder / "s1.toml").write_text('secret = "known to this steward alone"')
    assert wardround.run(study_file, folder).model.to_json() != before


@pytest.mark.parametrize("questions", [1, 20])
def test_two_tables_that_differ_by_one_patient_are_hard_to_tell_apart(questions):
    """The observer knows all other patients, and the band of each of this one's 250 values."""
    names, seen = [f"x{j}" for j in range(250)], {0: [], 1: []}
    content = study(variables={name: {"type": "number"} for name in names})
    for seed in range(8):
        rng, member = np.random.default_rng(seed), seed % 2
        tables = {
            f"s{i}": pd.DataFrame(rng.random((6, 250)), columns=names).assign(y=[0, 1] * 3) for i in range(3)
        }
        tables["s0"].loc[0, names] += 10 * member
        steps = [
            Histograms(columns=list(range(250)), edges=[np.array([5.0 + i / 100])] * 250)
            for i in range(questions)
        ]

        def plan(roster, steps=steps):
            return (yield [Sum(step, Whole(), tuple(roster.greetings)) for step in steps])

        seen[member].extend(
            np.mean([totals.ravel()[1::2] for (totals,) in drive(content, tables, plan)], axis=0)
        )
    assert 0.65 < roc_auc_score(np.repeat([0, 1], 1000), seen[0] + seen[1]) < 0.78


def without(rows, patient):
    keep = rows.patients.index != patient
    patients = rows.patients[keep]
    if isinstance(rows, Sample):
        return replace(rows, values=rows.values[keep], patients=patients, rarer=rows.rarer[keep])
    if not isinstance(rows, Rows):
        by_run = {name: getattr(rows, name)[:, keep] for name in ("predictions", "thresholds", "subgroups")}
        return replace(rows, y=rows.y[keep], times=rows.times.take(keep), patients=patients, **by_run)
    by_row = {
        n: a[keep] for n in ("values", "y", "auxiliary", "weight", "parts") if len(a := getattr(rows, n))
    }
    by_row["times"] = rows.times.take(keep)
    codes = rows.codes[:, keep] if rows.codes.size else rows.codes
    return replace(rows, size=keep[rows.train].sum(), codes=codes, patients=patients, memo={}, **by_row)


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    ("kind", "task"), [*PAIRS, *((kind, "survival") for kind in MODELS if kind != "naive_bayes")]
)
def test_no_patient_adds_more_to_a_sum_than_its_noise_covers(kind, task, long, monkeypatch):
    sizes, model = (24, 24, 24, 200) if kind == "gatan" else (80, 150, 150), {"kind": kind, **MODELS[kind]}
    tables = timed_sites(sizes, competing=True, late=not long) if task == "survival" else sites(sizes, task)
    tables = {name: visits(frame, i, 4 if long else 1) for i, (name, frame) in enumerate(tables.items())}
    odd = tables["s0"].iloc[[0] * (30 if long else 1)].assign(id=-1, age=400, marker=-50, noise=30, stage="B")
    odd = odd.assign(y={"multiclass": "low", "regression": -900}.get(task, 0), days=1900, status="alive")
    tables["s0"] = pd.concat([tables["s0"], odd])
    compute, excess = Site._compute, defaultdict(float)

    def spy(site, step, view):
        found = compute(site, step, view)
        if site.name == "s0" and isinstance(step, SumStep) and not (step.modular or step.exact):
            rows, [odd_one] = (
                site._select(step, view),
                set(site._data.patient[site._data.values[:, 0] == 400]),
            )
            for patient in (odd_one, 3, 11):
                less = step.answer(without(rows, patient))
                for one, other, cells in zip(found, less, step.cells(view), strict=True):
                    over = np.abs(one - other) / (cells.bound + 1e-6)
                    excess[step.name()] = max(excess[step.name()], over.max(initial=0))
        return found

    monkeypatch.setattr(Site, "_compute", spy)
    more = {"id": "id", "subgroups": {"smoker": []}, "validation": {"scheme": "kfold", "folds": 2}}
    timed = timed_study(model, {"competing": ["other"], "entry": "" if long else "since"}, **more)
    wardround.run(timed if task == "survival" else study(task, model, **more), tables, processes=1)
    assert len(excess) >= 9
    excess.pop("CountTeachers", None)  # It jumps where a site comes to meet its floor, which is no secret.
    assert {name: round(times, 2) for name, times in excess.items() if times > 1.001} == {}


@pytest.mark.parametrize("kind", MODELS)
def test_every_sum_of_a_run_has_noise_but_the_patient_characteristics(kind, monkeypatch):
    exact, compute = defaultdict(list), Site._compute

    def spy(site, step, view):
        exact[step.encoded.digest, view.encoded.digest, site.name] = found = compute(site, step, view)
        return found

    monkeypatch.setattr(Site, "_compute", spy)
    seen, noise = watch(monkeypatch), defaultdict(list)
    wardround.run(study(model={"kind": kind, **MODELS[kind]}), sites([120] * 4), processes=1)
    for move, totals in seen:
        if isinstance(move, Sum) and not move.step.modular:
            parts = [exact[move.step.encoded.digest, move.view_at(s).encoded.digest, s] for s in move.sites]
            for total, cells, *own in zip(
                totals, move.step.cells(move.view_at(move.sites[0])), *parts, strict=True
            ):
                bound = np.broadcast_to(cells.bound, cells.shape)
                assert move.step.exact or not sum(own)[bound == 0].any()
                noise[move.step.name()].extend((total - sum(own))[bound > 0] / bound[bound > 0])
    exact_steps = {"LevelCounts", "ValueSums", "SumsByOutcome"}
    exact_steps |= {"CrossProducts", "ExactNewton"} if kind == "glm" else set()
    assert {name for name, found in noise.items() if not found} == exact_steps
    for name, found in noise.items():
        assert not found or np.abs(found).max() > 0.3, name
    assert np.concatenate(list(noise.values())).std() == pytest.approx(1.5**0.5, rel=0.1)
