"""Faults that only show across sites must stop a study, and real differences must not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated import notes, sites, study, table

import wardround

HEART = Path(__file__).parents[2] / "examples/heart.toml"


def run(tables, **more):
    return wardround.run(study(scheme="none", **more), tables)


def with_marker(frame, median, spread=0.3):
    return frame.assign(
        marker=np.random.default_rng(len(frame)).lognormal(np.log(median), spread, len(frame))
    )


@pytest.mark.parametrize("medians", [(1, 88, 1), (1, 1 / 18, 1), (1, 88), (1, 88, 1, 88)])
def test_another_unit_stops_the_study_until_it_is_declared(medians):
    tables = sites((300, 200, 150, 100)[: len(medians)])
    tables = {
        name: with_marker(frame, median)
        for (name, frame), median in zip(tables.items(), medians, strict=True)
    }
    with pytest.raises(wardround.InputError, match=r"site s1, `marker`.*`unit` or `factor`"):
        run(tables)
    assert run(tables, harmonization={"trust_scale": ["marker"]}).results["rounds"] > 2


@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_reversed_outcome_stops_the_study(count):
    tables = sites([700] * count, shift=0)
    tables["s1"] = tables["s1"].assign(y=1 - tables["s1"].y)[:400]
    with pytest.raises(wardround.InputError, match=r"site s1.*other way round"):
        run(tables)


def test_real_differences_pass():
    tables = {name: with_marker(frame, 5, 1.2) for name, frame in sites((600, 500, 400)).items()}
    tables["sicker ward"] = with_marker(table(200, 1, shift=2), 60, 1.0)
    tables["only cases"] = with_marker(table(600, 2).query("y == 1"), 5, 1.2)
    assert (run(tables).sites.role == "trained").all()


def test_a_minimum_overlap_drops_variables_that_few_sites_have():
    tables = sites()
    tables["s0"] = tables["s0"].drop(columns="marker")
    assert run(tables).importance.marker > 0
    result = run(tables, harmonization={"min_overlap": 0.8})
    assert result.importance.marker == 0
    assert result.results["variables"][1]["overlap"] == pytest.approx(2 / 3)
    assert "Not used by the model" in notes(result)


def test_one_class_everywhere_is_refused():
    with pytest.raises(wardround.InputError, match="one class only"):
        run({name: frame.assign(y=0) for name, frame in sites().items()})


@pytest.mark.parametrize("site", ["cleveland", "hungarian", "va"])
def test_the_heart_sites_pass_until_one_is_reversed(data, site):
    tables = {path.stem: pd.read_csv(path, na_values="?") for path in (data / "heart").glob("*.csv")}
    overrides = {"model.kind": "mart", "validation.scheme": "none"}
    assert len(wardround.run(HEART, tables, overrides=overrides).sites) == 4
    tables[site]["num"] = (tables[site].num == 0).astype(int)
    with pytest.raises(wardround.InputError, match=f"site {site}"):
        wardround.run(HEART, tables, overrides=overrides)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_that_is_zero_for_about_half_passes(seed):
    rng = np.random.default_rng(seed)
    tables = {
        name: frame.assign(marker=rng.poisson(0.7, len(frame))) for name, frame in sites([40] * 12).items()
    }
    assert run(tables).results["variables"][1]["quartiles"] == [0, pytest.approx(0.5, abs=0.5), 1]


def test_a_rare_flag_stored_as_a_number_passes_at_many_tiny_sites():
    rng = np.random.default_rng(0)
    tables = sites(rng.integers(5, 25, 150))
    tables = {
        name: frame.assign(marker=1.0 * (rng.random(len(frame)) < 0.2)) for name, frame in tables.items()
    }
    assert (run(tables, model={"rounds": 1}).sites.role == "trained").all()


def test_a_held_out_sites_columns_have_no_say_in_the_overlap():
    content = study(validation={"scheme": "holdout", "site": "s2"}, harmonization={"min_overlap": 0.8})
    whole, lacking = sites(), sites()
    lacking["s2"] = lacking["s2"].drop(columns="marker")
    one, other = (wardround.run(content, tables).model.predictor for tables in (whole, lacking))
    assert one.encoded.digest == other.encoded.digest


@pytest.mark.parametrize("seed", range(6))
def test_numbers_around_zero_pass_at_many_tiny_sites(seed):
    tables = sites([7, 12] * 30, seed=seed)
    assert "unit may differ" not in notes(run(tables, model={"kind": "naive_bayes"}))


def measured(tables, mean, spread):
    return {name: frame.assign(marker=mean + spread * frame.noise) for name, frame in tables.items()}


@pytest.mark.parametrize(
    ("mean", "spread", "factor", "offset"), [(37.2, 0.7, 1.8, 32), (78, 14, 2.2046, 0), (170, 9, 1 / 2.54, 0)]
)
def test_a_unit_that_differs_by_a_small_factor_is_found_in_training_and_in_prediction(
    mean, spread, factor, offset
):
    tables = measured(sites([150] * 4), mean, spread)
    other = tables["s2"].assign(marker=tables["s2"].marker * factor + offset)
    with pytest.raises(wardround.InputError, match=r"site s2, `marker`"):
        run(tables | {"s2": other})
    result = run(tables)
    assert len(result.predict(tables["s2"])) == 150
    with pytest.raises(wardround.InputError, match=r"`marker` is typically.*--trust-scale"):
        result.predict(other)


def test_part_of_a_column_in_another_unit_is_named():
    tables = measured(sites([200] * 4), 1, 0.2)
    tables["s1"].loc[:60, "marker"] *= 88
    assert "at s1, `marker` is partly around" in notes(run(tables))


def test_swapped_codes_are_named_with_their_site():
    tables = sites([300] * 4)
    for frame in tables.values():
        frame["y"] |= (frame.smoker == "yes") & (frame.noise > 0)
    assert "swapped" not in notes(run(tables))
    tables["s2"]["smoker"] = tables["s2"].smoker.map({"yes": "no", "no": "yes"})
    assert "other sites': `smoker` at s2." in notes(run(tables))


@pytest.mark.parametrize("seed", range(5))
def test_clinics_where_a_weak_sign_differs_are_not_stopped_for_a_reversed_outcome(seed):
    rng, tables = np.random.default_rng(seed), sites([120] * 10, seed=seed)
    for frame in tables.values():
        slopes = rng.normal(0.3, 0.35, 2)
        frame["y"] = 1 * (slopes @ [(frame.age - 60) / 10, frame.noise] + rng.logistic(size=120) > 0.5)
    assert (run(tables, model={"kind": "naive_bayes"}).sites.role == "trained").all()
