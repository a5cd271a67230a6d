"""Results are those of all the patients, however they are spread over sites and rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated import QUICK_TREES, VARIABLES, notes, risks, sites, study, table, visits
from sklearn.metrics import roc_auc_score

import wardround

BAYES = {"kind": "naive_bayes"}


def with_carriers(seed, each=4):
    """Twenty sites, each with a few carriers of a factor that raises the risk from about 15% to 80%."""
    tables, rng = sites([100] * 20, seed=seed), np.random.default_rng(seed)
    for frame in tables.values():
        carrier = frame.index < each
        frame["factor"] = np.where(carrier, "yes", "no")
        frame["y"] = (rng.random(100) < expit((frame.age - 60) / 15 - 2 + 3.5 * carrier)).astype(int)
    return tables


def factor_study(kind):
    return study(model={"kind": kind}, scheme="none", variables=VARIABLES | {"factor": {"type": "binary"}})


@pytest.mark.parametrize("kind", ["trees", "linear", "naive_bayes"])
def test_a_factor_that_is_rare_at_each_site_is_learned_and_counted(kind):
    tables = with_carriers(0)
    everyone = pd.concat(tables.values())
    spread, pooled = (wardround.run(factor_study(kind), each) for each in (tables, {"all": everyone}))
    carriers = everyone[everyone.factor == "yes"]
    assert risks(spread, carriers).mean() == pytest.approx(risks(pooled, carriers).mean(), abs=0.05)
    assert risks(spread, carriers).mean() == pytest.approx(carriers.y.mean(), abs=0.1)
    assert spread.results["variables"][5]["levels"] == {"no": 1920, "yes": 80}


@pytest.mark.parametrize(("each", "named"), [(4, True), (30, False)])
def test_a_kind_that_only_relays_names_the_factor_that_it_cannot_learn(each, named):
    said = notes(wardround.run(factor_study("mart"), with_carriers(0, each)))
    assert ("some value of: factor." in said and "trees, glm or linear" in said) == named


@pytest.mark.slow
def test_tiny_sites_lose_next_to_nothing():
    rows, new = table(900, 0), table(5000, 1)
    tiny, few = (
        wardround.run(study(model={}, scheme="none"), {f"s{i}": rows[i::n] for i in range(n)})
        for n in (90, 3)
    )
    assert roc_auc_score(new.y, risks(tiny, new)) > roc_auc_score(new.y, risks(few, new)) - 0.005


def test_sites_of_three_patients_all_count():
    tables = sites([3] * 80)
    result, everyone = wardround.run(study(model=BAYES), tables), pd.concat(tables.values())
    assert result.results["flow"]["analysed"] == {"sites": 80, "rows": 240, "patients": 240}
    assert result.results["variables"][4]["levels"] == everyone.stage.value_counts().to_dict()
    assert result.results["tested"]["events"] == everyone.y.sum()
    assert result.metrics.value.auc > 0.68


@pytest.mark.parametrize("most", [1, 12])
@pytest.mark.parametrize("seed", range(3))
def test_the_patient_characteristics_are_those_of_the_files(seed, most):
    tables = {
        name: visits(frame, i, most) for i, (name, frame) in enumerate(sites([25] * 16, seed=seed).items())
    }
    for frame in tables.values():  # Sicker patients stay longer, and have far higher values.
        frame["marker"] = np.exp(frame.marker + frame.noise + frame.groupby("id").id.transform("size") / 2)
    found = wardround.run(study(model=BAYES, scheme="none", id="id"), tables).results
    rows = pd.concat(tables.values())
    assert found["flow"]["analysed"] == {"sites": 16, "rows": len(rows), "patients": 400}
    for entry in found["variables"]:
        column = rows[entry["name"]]
        assert entry["missing"] == column.isna().sum()
        if "levels" in entry:
            assert entry["levels"] == column.value_counts().to_dict()
            continue
        assert entry["mean"] == pytest.approx(column.mean(), abs=1e-4 * column.std())
        for quartile, rank in zip(entry["quartiles"], (0.25, 0.5, 0.75), strict=True):
            assert column.quantile(rank - 0.02) <= quartile <= column.quantile(rank + 0.02)


def test_a_value_that_every_patient_has_on_one_of_many_rows_is_learned():
    def long(frame, site):
        frame = frame.assign(id=frame.index + 1000 * site, y=1 * (frame.age + 8 * frame.noise > 66))
        rows = frame.loc[frame.index.repeat(12)].reset_index(drop=True)
        noise = np.random.default_rng(site).normal(size=(2, len(rows)))
        return rows.assign(
            marker=rows.age.where(rows.index % 12 == 5), age=60 + 10 * noise[0], noise=noise[1]
        )

    tables = {name: long(frame, i) for i, (name, frame) in enumerate(sites([120] * 3).items())}
    result, new = wardround.run(study(model={}, scheme="none", id="id"), tables), long(table(2000, 9), 9)
    new = new.dropna(subset="marker")
    assert roc_auc_score(new.y, risks(result, new)) > roc_auc_score(new.y, new.marker) - 0.04


def test_the_floor_counts_patients_and_not_their_rows():
    tables = {name: visits(frame, i, 1) for i, (name, frame) in enumerate(sites().items())}
    tables["s0"] = tables["s0"].assign(stage="A")
    two = visits(table(2, 5), 7, 1).assign(stage="C")
    tables = {name: frame[frame.stage != "C"] for name, frame in tables.items()}
    tables["s0"] = pd.concat([tables["s0"], *(two.assign(noise=i) for i in range(20))])
    found = wardround.run(study(model=BAYES, scheme="none", id="id"), tables).results
    assert found["variables"][4]["levels"]["C"] is None


@pytest.mark.parametrize("numbers", [[], ["age"]])
def test_patients_who_are_alike_by_chance_are_not_taken_for_copies(numbers):
    rng, flags = np.random.default_rng(0), [f"sign{j}" for j in range(6)]
    tables = sites((900, 700, 400))
    for frame in tables.values():  # A few patients have all the signs at once.
        frame[flags] = np.where(
            (rng.random((len(frame), 6)) < 0.02) | (frame.index < 30)[:, None], "yes", "no"
        )
        frame["age"] = frame.age.round()
    variables = {name: VARIABLES[name] for name in ("smoker", "stage", *numbers)}
    variables |= {name: {"type": "binary"} for name in flags}
    result = wardround.run(study(model=QUICK_TREES, scheme="none", variables=variables), tables)
    assert "duplicates" not in notes(result)
    assert result.results["privacy"]["most_rows"] == 1
