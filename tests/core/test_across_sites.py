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
