"""What the gate lets out, and what it refuses."""

import base64
import json
import re

import numpy as np
import pytest
from simulated import MART, QUICK_TREES, drive, journal_lines, notes, on_disk, sites, study

import wardround
from wardround.common.errors import StudyStopped
from wardround.common.evaluation.totals import MetricSums
from wardround.common.models.mart.steps import Boost
from wardround.common.privacy.floor import PRIME, Size
from wardround.common.protocol.messages import Request
from wardround.common.protocol.moves import Relay, Release, Sum, once
from wardround.common.protocol.rows import Whole
from wardround.common.protocol.site_steps import Describe
from wardround.common.statistics.characteristics import LevelCounts, RareLevels
from wardround.common.statistics.groups import Groups
from wardround.common.statistics.survey import Histograms
from wardround.server.protocol import strategy
from wardround.server.protocol.roster import Roster

LEVELS = [0, 0, 0, 2, 3, 2]
AGES = Histograms(columns=[0], edges=[np.array([50.0, 60, 70])])


def ask(tables, *moves, content=None):
    def plan(roster):
        yield from roster.agree_on_keys(tuple(tables), [m.sites for m in moves if isinstance(m, Sum)])
        return (yield list(moves))

    return drive(content or study(), tables, plan)


def test_a_site_under_its_floor_gives_no_open_reply_and_joins_only_sums_of_three():
    tables = sites((4, 40, 40))
    describe = Describe(inputs=5, columns=6, sizes=True, exact_events=True)
    small, large = ask(tables, Relay(describe, Whole(), "s0"), Relay(describe, Whole(), "s1"))
    assert (small, large.rows) == (None, 40)
    assert ask(tables, Sum(AGES, Whole(), tuple(tables)))[0][0].sum() == pytest.approx(84, abs=8)
    with pytest.raises(wardround.InputError, match=r"s0.*a sum of only one or two"):
        ask(tables, Sum(AGES, Whole(), ("s0", "s1")))


def test_an_exact_sum_is_given_only_over_all_sites():
    tables, step = sites([40] * 4), LevelCounts(levels=LEVELS, how=np.ones(16))
    [(_, totals)] = ask(tables, Sum(step, Whole(), tuple(tables)))
    assert totals.ravel().tolist() == [160, 160]
    with pytest.raises(wardround.InputError, match="exact sum only over all"):
        ask(tables, Sum(step, Whole(), ("s0", "s1", "s2")))


def test_a_site_gets_the_partners_that_it_demands(tmp_path, monkeypatch):
    study_file, folder = on_disk(tmp_path, study(), sites([100] * 4))
    (folder / "s1.toml").write_text("min_partners = 3")
    assert wardround.run(study_file, folder, overrides={"validation.scheme": "kfold"}).metrics.value.auc > 0.6
    with pytest.raises(wardround.InputError, match=r"s1 joins a sum only with 3.*kfold"):
        wardround.run(study_file, folder)
    monkeypatch.setattr(Roster, "_require_partners", lambda *_: None)  # The site does not count on that.
    with pytest.raises(wardround.InputError, match="only with 3 other sites or more, and this sum has 2"):
        wardround.run(study_file, folder)


def test_no_sum_leaves_in_the_open_or_outside_the_study():
    with pytest.raises(wardround.InputError, match="only with masks"):
        ask(sites(), Relay(AGES, Whole(), "s0"))

    class Unlisted(Histograms):
        pass

    with pytest.raises(wardround.InputError, match="not part of this study"):
        ask(sites(), Sum(Unlisted(columns=[0], edges=AGES.edges), Whole(), tuple(sites())))


def test_no_sum_leaves_before_its_sites_have_a_key_for_the_noise():
    with pytest.raises(wardround.InputError, match="before its partners had agreed"):
        drive(study(), sites([40] * 4), lambda _: once([Sum(AGES, Whole(), ("s0", "s1", "s2"))]))


def test_a_mask_serves_one_sum_only(monkeypatch):
    monkeypatch.setattr(
        strategy, "Request", lambda **fields: Request(**fields | {"round": min(fields["round"], 3)})
    )

    def twice(second):
        def plan(roster):
            for view in (Whole(), second):
                yield [Sum(AGES, view, tuple(roster.greetings))]

        return drive(study(), sites(), plan)

    twice(Whole())
    with pytest.raises(wardround.InputError, match="mask for other sums"):
        twice(Whole(without={"count": 2, "index": 0, "seed": 0}))


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        (Boost, lambda self, rows, blur: Release(Groups.exact(rows.y), 1000)),
        (Histograms, lambda self, rows: [rows.values[None]]),
    ],
)
def test_a_reply_that_was_not_declared_stays_at_the_site(tmp_path, monkeypatch, step, answer):
    monkeypatch.setattr(step, "answer", answer)
    with pytest.raises(StudyStopped, match="unexpected error"):
        wardround.run(study(), sites(), tmp_path / "run")
    assert "did not declare" in (tmp_path / "run/sites/s0/log.jsonl").read_text()


@pytest.mark.parametrize("floor", [1, 2, 5, 9])
def test_a_floor_test_tells_none_few_or_enough_and_no_count(floor):
    places = []
    for carriers in range(12):
        tables = sites([12] * 4, seed=carriers)
        for i, frame in enumerate(tables.values()):
            frame["stage"] = np.where(np.arange(i, 48, 4) < carriers, "C", "A")
        step = RareLevels(floor=floor, size=16, tells_none=True, levels=LEVELS)
        [(totals,)] = ask(tables, Sum(step, Whole(), tuple(tables)))
        expected = Size.NONE if not carriers else Size.FEW if carriers < floor else Size.ENOUGH
        assert step.read(totals)[12] == expected
        if expected == Size.FEW:
            places.append(int((totals[0, 12] % PRIME).argmin()) - carriers)
    assert floor < 5 or len(set(places)) > 1  # Which of the sums is 0 does not follow from the count.


def test_an_exceptions_text_stays_in_the_sites_log(tmp_path, monkeypatch):
    def fail(*_):
        raise ValueError("could not convert " + "Jane Roe".upper())

    monkeypatch.setattr(MetricSums, "answer", fail)
    with pytest.raises(StudyStopped) as stopped:
        wardround.run(study(), sites(), tmp_path / "run")
    assert "JANE" not in str(stopped.value) + (tmp_path / "run/journal.jsonl").read_text()
    assert "JANE ROE" in (tmp_path / "run/sites/s0/log.jsonl").read_text()


def numbers_in(thing):
    """Every number, with base64 arrays read as floats."""
    if isinstance(thing, dict) and isinstance(thing.get("data"), str):
        raw = base64.b64decode(thing["data"])
        yield from np.frombuffer(raw, "<f8") if len(raw) % 8 == 0 else ()
    elif isinstance(thing, dict | list):
        for part in thing.values() if isinstance(thing, dict) else thing:
            yield from numbers_in(part)
    elif isinstance(thing, float):
        yield thing


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("model", [MART, QUICK_TREES])
def test_a_planted_patients_values_appear_nowhere(tmp_path, task, model):
    tables = sites(task=task)
    planted = tables["s1"].assign(id=range(200)).astype(object)
    planted.loc[7, ["age", "marker", "noise", "stage", "id"]] = [
        117.318,
        -43.6157,
        "Zebulon Quill",
        "Xyzzy",
        "MRN7731",
    ]
    if task == "regression":
        planted.loc[7, "y"] = 271.828
    tables = {name: frame.assign(id=range(len(frame))) for name, frame in tables.items()} | {"s1": planted}
    result = wardround.run(
        *on_disk(tmp_path, study(task, model, id="id"), tables), tmp_path / "run", keep_journal=True
    )

    assert "noise at s1 (a few)" in notes(result)
    assert "stage at s1 (a few)" in notes(result)
    for path in (tmp_path / "run").rglob("*.*"):
        assert not re.search("Zebulon|Xyzzy|MRN7731|117\\.318|43\\.6157|271\\.828", path.read_text()), path
    found = np.array([*numbers_in([journal_lines(tmp_path / "run"), json.loads(result.model.to_json())])])
    assert len(found) > 1000
    assert not np.isin(found, [117.318, -43.6157, 271.828]).any()


def test_a_sites_floor_is_its_own(tmp_path):
    study_file, folder = on_disk(tmp_path, study(scheme="none"), sites((300, 200, 30)))
    (folder / "s2.toml").write_text("floor = 40")
    result = wardround.run(study_file, folder)
    assert result.results["sites"][2]["rows"] is None
    assert [name for name, _ in result.results["model"]["progress"]["points"]] == ["s0", "s1"]
    with pytest.raises(wardround.InputError, match=r"s2 refuses.*floor of 10"):
        wardround.run(study_file, folder, overrides={"sites.floor": 10})


def test_the_results_say_when_a_site_has_no_floor(tmp_path):
    study_file, folder = on_disk(tmp_path, study(scheme="none"), sites())
    assert "exact values can leave" not in notes(wardround.run(study_file, folder))
    (folder / "s2.toml").write_text("floor = 1")
    assert re.search(r"s2 \(floor 1\).*exact values can leave", notes(wardround.run(study_file, folder)))


def test_an_input_errors_text_stays_at_the_site_and_the_coordinator_learns_who_can_cure_it(monkeypatch):
    def fail(*_):
        raise wardround.InputError("cannot read " + "Jane Roe".upper())

    monkeypatch.setattr(Histograms, "answer", fail)
    with pytest.raises(wardround.InputError, match=r"Site s0 .*wardround check") as refused:
        wardround.run(study(), sites())
    assert "JANE" not in str(refused.value)


def test_the_log_says_what_was_asked_in_each_round(tmp_path):
    wardround.run(study(scheme="none"), sites(), tmp_path)
    entries = [json.loads(line) for line in (tmp_path / "sites/s1/log.jsonl").read_text().splitlines()]
    assert (entries[0]["round"], entries[0]["asked"]) == (1, {"Greet": 1})
    assert entries[3]["sums"] == [{"asked": ["Histograms"], "partners": ["s0", "s2"]}]
