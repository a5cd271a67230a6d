"""The event comes from the words' meaning, and nothing unknown is a control."""

import numpy as np
import pandas as pd
import pytest
from exports import patients

import wardround
from wardround import InputError, Study
from wardround.client.harmonize.harmonize import harmonize
from wardround.client.reading import Table
from wardround.client.settings import SiteSettings


def read(counts, outcome):
    """The code of each distinct value, with None for missing."""
    cells = np.repeat(np.array(list(counts), object), list(counts.values()))
    study = Study.load(
        {"outcome": {"name": "y", "type": "binary"} | outcome, "variables": {"x": {"type": "number"}}}
    )
    values = harmonize(Table.from_frame(pd.DataFrame({"y": cells})), study, SiteSettings()).values["y"]
    return [None if np.isnan(code) else code for code in dict(zip(cells, values, strict=True)).values()]


@pytest.mark.parametrize(
    ("event", "none"),
    [
        ("1:DECEASED", "0:LIVING"),
        ("ckd", "notckd"),
        ("Non-survivor", "Survivor"),
        ("Dead of disease", "Alive"),
        ("sepsis", "no sepsis"),
        ("Presence", "Absence"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("Died", "Alive with disease"),
        ("Unfavourable", "Favourable"),
        ("Did not survive", "Discharged home"),
        ("Parkinson", "Healthy"),
        ("verstorben", "lebt"),
    ],
)
def test_the_event_is_found_by_its_meaning_though_it_is_the_commoner(event, none):
    outcome = wardround.init(patients(y=[event, event, none]), "y").outcome
    assert (outcome.positive, outcome.negative) == ([event], [none])


@pytest.mark.parametrize("values", [[1, 1, 2], ["R", "Q", "Q"], ["Died of cancer", "Died at home"]])
def test_init_asks_where_the_words_do_not_tell(values):
    with pytest.raises(InputError, match=r"`y`.*--positive"):
        wardround.init(patients(y=values), "y")


@pytest.mark.parametrize("positive", [[], ["Yes"]])
def test_lost_to_follow_up_is_no_control_in_a_draft(positive):
    frame = patients(y=["No", "No", "Yes", "Lost to follow-up", "NASK", "Withdrew consent"])
    draft = wardround.init(frame, "y", positive=positive)
    values = harmonize(Table.from_frame(frame), draft, SiteSettings()).values["y"]
    np.testing.assert_array_equal(values[:6], [0, 0, 1, np.nan, np.nan, np.nan])
    assert "Lost to follow-up" in " ".join(draft.notes)


def test_another_word_for_the_event_is_no_control_in_a_draft():
    draft = wardround.init(
        patients(y=["Home", "Home", "Rehab", "Expired", "Expired", "Died"]), "y", positive="Expired"
    )
    assert draft.outcome.negative == ["Home", "Rehab"]
    assert any("may be events too" in note and "Died" in note for note in draft.notes)
    assert wardround.init(patients(y=[0, 0, 1, 9]), "y", positive=1).outcome.negative == ["0"]


@pytest.mark.parametrize(
    ("counts", "positive", "codes"),
    [
        (
            {"Alive": 80, "Expired": 20, "Died": 6, "Expird": 2, "Alvie": 1},
            ["Expired"],
            [0, 1, None, None, None],
        ),
        ({"Home": 50, "Dead": 20, "Rehab": 20, "Transferred": 9}, ["Dead"], [0, 1, 0, None]),
        ({"Lost to follow-up": 30, "Alive": 20, "Dead": 20}, ["Dead"], [None, 0, 1]),
        ({"Expired": 9, "Expird": 1}, ["Expired"], [1, None]),
        ({"STEMI": 50, "NSTEMI": 40}, ["STEMI"], [1, 0]),
        ({0: 80, 1: 20, 9: 6, -1: 3, 2: 1}, [1], [0, 1, None, None, None]),
        ({0: 9, 1: 30, 2: 2, 3: 20, 6: 9, 99: 5}, [3, 4, 5, 6], [0, 0, 0, 1, 1, None]),
        ({1: 20, 2: 80, 9: 30}, [1], [1, 0, None]),
        ({-1: 80, 1: 20}, [1], [0, 1]),
    ],
)
def test_without_negative_strays_become_missing(counts, positive, codes):
    assert read(counts, {"positive": positive}) == codes


def test_many_strays_stop_the_site():
    with pytest.raises(InputError, match="`positive` and `negative`"):
        read({"Alive": 40, "Expired": 20, "Died": 30}, {"positive": ["Expired"]})


def test_the_zero_of_a_sas_transport_file_is_zero(tmp_path):
    patients(dm=[0, 1, 1]).astype(float).replace(0, 16.0**-65).to_csv(tmp_path / "a.csv", index=False)
    for source in (tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")):
        draft = wardround.init(source, "died")
        assert (draft.outcome.type, draft.variables["dm"].type, draft.notes) == ("binary", "binary", [])
        assert wardround.check(source, draft).losses == []


@pytest.mark.parametrize("name", ["followup_days", "OS_MONTHS", "futime", "Time to event", "time"])
def test_follow_up_time_is_left_out(name):
    frame = patients(300)
    frame[name] = np.random.default_rng(1).uniform(1, np.where(frame["died"], 600, 1200)).round()
    assert wardround.init(frame, "died").left_out[name].startswith("follow-up time")
    assert "follow-up time" in wardround.init(frame, "died", include=name).notes[0]


def test_other_times_stay():
    hours = {
        name: lambda random: random.uniform(1, 9, 300) for name in ("time", "time_to_antibiotics", "icu_los")
    }
    draft = wardround.init(patients(300, **hours), "died")
    assert draft.left_out == {}
    assert [note.partition(".")[0] for note in draft.notes] == ["icu_los: It seems to be a length of stay"]


def test_a_grave_sign_stays_and_a_discharge_status_goes():
    sign = np.r_[np.ones(25), np.zeros(975)]
    frame = patients(1000).assign(died=np.arange(1000) < 70, decelerations=sign, discharge_status=sign)
    draft = wardround.init(frame, "died")
    assert list(draft.left_out) == ["discharge_status"]
    assert draft.notes[0].startswith("decelerations: It predicts the outcome very well")


def test_a_sign_that_never_fails_in_many_patients_is_part_of_the_outcome():
    frame = patients(1000).assign(died=np.arange(1000) < 300, suspect=np.arange(1000) < 120)
    assert list(wardround.init(frame, "died").left_out) == ["suspect"]
