"""Published counts agree with the files and with each other, and give no hidden one away."""

import numpy as np
import pandas as pd
import pytest
from simulated import sites, study, table, visits, with_events

import wardround
from wardround.server.study.shielding import shielding_count

BAYES = {"kind": "naive_bayes"}


def run(tables, held=None, **more):
    validation = {"scheme": "holdout", "site": held} if held else {}
    return wardround.run(study(model=BAYES, validation=validation, **more), tables).results


@pytest.mark.parametrize(
    ("left", "noisy", "hidden", "published"),
    [
        (104, 99.2, [(1, 4)], 102),  # The middle of what is hidden, whatever the noise was.
        (104, 99.2, [(0, 6)], 101),
        (104, 99.2, [(0, 7)], 99),  # That would be too far off, so the noisy count stands,
        (104, 95.0, [(0, 7)], 97),  # as far as it is possible.
        (140, 99.2, [(1, 4)], 99),  # The hidden patients have many rows.
    ],
)
def test_the_count_that_shields_hidden_ones(left, noisy, hidden, published):
    assert shielding_count(left, noisy, hidden) == published


@pytest.mark.parametrize("seed", range(4))
def test_tested_events_are_exact_where_none_are_hidden_or_all_sites_are_tested(seed):
    tables = sites(seed=seed)
    assert run(tables, ["s1", "s2"])["tested"]["events"] == tables["s1"].y.sum() + tables["s2"].y.sum()
    tables |= {f"few{i}": with_events(table(30, seed + i), 1) for i in range(4)}
    assert run(tables)["tested"]["events"] == pd.concat(tables).y.sum()


@pytest.mark.parametrize(("events", "count"), [(29, 1), (0, 4), (4, 4), (26, 4)])
def test_tested_events_are_near_the_truth_where_some_are_hidden(events, count):
    few = {f"few{i}": with_events(table(30, i), events) for i in range(count)}
    tables = sites(shift=0) | few
    assert run(tables, ["s2", *few])["tested"]["events"] == pytest.approx(
        tables["s2"].y.sum() + events * count, abs=3
    )


def test_subgroups_add_up_to_their_total_where_the_events_are_hidden():
    found = run(sites() | {"few": with_events(table(150, 9), 2)}, "few", subgroups={"stage": []})
    assert sum(group["rows"] for group in found["subgroups"]) == found["tested"]["rows"] == 150


def test_a_small_subgroup_takes_no_more_than_a_few_rows_from_the_others():
    tables = sites(task="multiclass")
    tables["s2"]["stage"] = np.where(tables["s2"].index < 2, "C", "A")
    content = study(
        "multiclass", BAYES, validation={"scheme": "holdout", "site": "s2"}, subgroups={"stage": []}
    )
    rows = [group["rows"] for group in wardround.run(content, tables).results["subgroups"]]
    assert rows == [pytest.approx(148, abs=2), 0, None]


def test_only_a_column_with_a_hidden_count_has_an_approximate_one():
    tables = sites()
    tables["s0"].loc[:1, "smoker"] = None
    for name, frame in tables.items():
        frame["noise"] = frame.noise.where((frame.index < 3) & (name == "s0"))
    age, _, noise, smoker, _ = run(tables)["variables"]
    assert (age["approximate"], smoker["approximate"], smoker["missing"]) == ([], ["no"], None)
    assert "mean" in age and "mean" not in noise


def test_outcomes_of_too_few_patients_are_refused():
    tables = {name: frame.assign(y=[0, 1, None, None]) for name, frame in sites([4] * 4).items()}
    with pytest.raises(wardround.InputError, match="too few patients with an outcome, for a floor of 5"):
        run(tables)


def test_the_event_rates_interval_allows_for_a_patients_several_rows():
    tables = {name: visits(frame, i, 7) for i, (name, frame) in enumerate(sites().items())}
    rows, rate = pd.concat(tables), run(tables, id="id")["metrics"]["event_rate"]
    error = np.sqrt(((rows.y - rows.y.mean()).groupby(rows.id).sum() ** 2).sum()) / len(rows)
    assert rate["high"] - rate["low"] == pytest.approx(2 * 1.96 * error, rel=0.05)
