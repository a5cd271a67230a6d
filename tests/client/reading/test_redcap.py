"""REDCap's events, repeating forms and boxes give what the flat export gives."""

import numpy as np
import pandas as pd
import pytest
from exports import column, patients
from numpy.testing import assert_array_equal

import wardround
from wardround import InputError, Study
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import open_table, read_table
from wardround.client.settings import SiteSettings

FLAT = (
    patients(60, lactate=lambda random: random.lognormal(0.5, 0.5, 60).round(1))
    .rename_axis("record_id")
    .reset_index()
)
STUDY = Study.load(
    {
        "outcome": {"name": "died", "type": "binary"},
        "variables": {name: {"type": "number"} for name in ("age", "lactate")},
    }
)


def export(kind, *parts):
    """Each part is an event's or a form's name, and the rows that it holds."""
    rows = [part.assign(record_id=FLAT["record_id"], **{kind: name}) for name, part in parts]
    return pd.concat(rows).sort_values("record_id", kind="stable")


def learned(frame):
    read = harmonize(open_table(frame).table, STUDY, SiteSettings())
    return read.values.dropna(subset="died").to_numpy(), read


@pytest.mark.parametrize(
    ("kind", "first"), [("redcap_event_name", "baseline"), ("redcap_repeat_instrument", None)]
)
def test_rows_that_only_complete_each_other_are_joined(tmp_path, kind, first):
    export(kind, (first, FLAT[["age"]]), ("labs", FLAT[["lactate"]]), ("end", FLAT[["died"]])).to_csv(
        tmp_path / "a.csv", index=False
    )
    table = read_table(tmp_path / "a.csv")
    assert_array_equal(harmonize(table, STUDY, SiteSettings()).values, learned(FLAT)[0])
    assert table.row_numbers("died")[:2].tolist() == [4, 7]
    assert list(wardround.init(tmp_path / "a.csv", "died").variables) == ["age", "lactate"]
    assert len(read_table(tmp_path / "a.csv", keep_blank_rows=True)) == 180


def test_of_a_repeated_value_the_first_is_used_and_that_is_said():
    labs = [("labs", FLAT[["lactate"]] + later) for later in (0, 1, 2)]
    values, read = learned(export("redcap_repeat_instrument", (None, FLAT[["age", "died"]]), *labs))
    assert_array_equal(values, learned(FLAT)[0])
    assert [name for name, record in read.columns.items() if "the first is used" in record.conversion] == [
        "lactate"
    ]


def test_a_value_from_the_day_of_the_outcome_never_stands_in_for_the_baseline():
    baseline = FLAT[["age", "lactate"]].mask(FLAT[["age", "lactate"]] < 1.5)
    later = FLAT[["died"]].assign(lactate=99)
    values, _ = learned(export("redcap_event_name", ("baseline", baseline), ("day_30", later)))
    assert_array_equal(values[:, 1], baseline["lactate"])


def test_visits_with_an_outcome_each_keep_their_own_values():
    visits = [
        ("first", FLAT[["age", "lactate", "died"]]),
        ("second", FLAT[["lactate"]].assign(lactate=9, died=1)),
    ]
    values, read = learned(export("redcap_event_name", *visits))
    assert values[:2].tolist() == [learned(FLAT)[0][0].tolist(), [FLAT["age"][0], 9, 1]]
    assert len(set(read.patients)) == 60


@pytest.mark.parametrize("kind", ["redcap_event_name", "visit"])
def test_where_the_outcome_cannot_be_joined_the_cause_is_named(kind):
    outcomes = [("day_30", FLAT[["died"]]), ("day_90", FLAT[["died"]].assign(died=1))]
    with pytest.raises(InputError, match="outcome `died` are in different rows"):
        learned(export(kind, ("baseline", FLAT[["age", "lactate"]]), *outcomes))


def test_the_boxes_of_a_form_never_filled_are_missing():
    ticks = np.r_[np.zeros(30, int), np.arange(90) % 2]
    frame = patients(cm___1=ticks, history_complete=np.repeat([0, 2], [30, 90]))
    assert column(wardround.check(frame), "cm___1").missing == 30
    assert "never filled in" in wardround.init(frame, "died").notes[0]
    # Many projects never mark a form as complete.
    assert column(wardround.check(frame.assign(history_complete=0)), "cm___1").missing == 0
