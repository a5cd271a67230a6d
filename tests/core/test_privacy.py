"""The floor, the gate and the masks."""

import base64
import json
import re

import numpy as np
import pytest
from scipy.stats import kstest
from simulated import MART, QUICK_TREES, drive, journal_lines, notes, on_disk, sites, study, table

import wardround
from wardround.client import gate
from wardround.client.masks import MaskingKey
from wardround.common.errors import Refusal, StudyStopped
from wardround.common.evaluation.distributions import ScoreGroups
from wardround.common.floor import Groups, hidden_cells, merge_rare, merge_thin_bins
from wardround.common.messages import Cohort, from_fixed_point, to_fixed_point
from wardround.common.models.mart.steps import Boost
from wardround.common.models.trees.steps import LeafSums
from wardround.common.moves import Cells, Relay, Release, Sum, once
from wardround.common.questions import Describe
from wardround.common.rows import Whole
from wardround.server.rounds import Round


@pytest.mark.parametrize("seed", range(20))
def test_the_floors_tools(seed):
    rng = np.random.default_rng(seed)
    rows, floor = rng.integers(1, 120), rng.integers(2, 9)
    counted, values = (
        1.0 * (rng.random(rows) < rng.choice([0.5, 1])),
        rng.exponential(size=rows).round(seed % 3),
    )

    groups, fewest = Groups.of(values, counted, floor, 30)
    assert fewest >= floor
    assert groups.total == (rows if counted.sum() >= floor else 0)
    assert (groups.rows >= floor).all()
    assert (np.diff(groups.means) > 0).all()

    bins = merge_thin_bins(rng.integers(1, 20, rows, dtype=np.uint8), counted, floor)
    assert all(counted[bins == code].sum() >= floor for code in set(bins) - {0})

    columns = np.column_stack([rng.geometric(0.6, rows).clip(1, 6) - 1, values])
    columns[rng.random(columns.shape) < 0.05] = np.nan
    merge_rare(columns, [6, 0], counted, floor)
    for cells in (np.nan_to_num(columns[:, 0], nan=-1), np.isnan(columns[:, 1])):
        assert len(set(cells)) == 1 or all(counted[cells == cell].sum() >= floor for cell in set(cells))

    counts = rng.integers(0, 15, 5).astype(float)
    hidden = hidden_cells(counts, floor)
    assert (counts[~hidden & (counts > 0)] >= floor).all()
    assert hidden.sum() != 1 or np.count_nonzero(counts) == 1


def test_a_stray_value_cannot_be_worked_out_from_a_groups_mean():
    groups, _ = Groups.of(np.r_[np.zeros(50), 987.6], np.ones(51), 5, 30)
    assert groups.means.tolist() == [0]


def test_the_gate_merges_small_cells_so_that_no_total_gives_them_back():
    sums = np.array([[[10.0], [1], [200]], [[1], [2], [3]]])
    released = gate.above_floor(Cells(sums, np.array([[9, 2, 30], [4, 4, 1]])), 5)
    assert released[..., 0].tolist() == [[10, 0, 201], [0, 0, 0]]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 12])
def test_masks_cancel_exactly_and_are_never_reused(count):
    keys = {f"s{i:02}": MaskingKey() for i in range(count)}
    cohort = Cohort(names=list(keys), keys=[key.public for key in keys.values()])
    plain = [
        to_fixed_point(values, count) for values in np.random.default_rng(0).normal(0, 1e4, (count, 500))
    ]

    def masked(label):
        return [
            key.mask(words, name, cohort, label)
            for (name, key), words in zip(keys.items(), plain, strict=True)
        ]

    assert (np.sum(masked("a"), axis=0) == np.sum(plain, axis=0)).all()
    assert (masked("a")[0] == masked("a")[0]).all()
    assert count == 1 or not (masked("a")[0] == masked("b")[0]).any()


def test_a_partner_key_that_was_not_pinned_is_refused():
    other = MaskingKey()
    key = MaskingKey(pinned={"b": other.public})
    words = np.zeros(3, np.uint64)
    assert key.mask(words, "a", Cohort(names=["a", "b"], keys=[key.public, other.public]), "x").any()
    with pytest.raises(Refusal, match="pinned"):
        key.mask(words, "a", Cohort(names=["a", "b"], keys=[key.public, MaskingKey().public]), "x")


@pytest.mark.parametrize("value", [1e12, -1e12, np.inf, np.nan])
def test_a_value_too_large_for_the_fixed_point_is_an_error(value):
    assert from_fixed_point(to_fixed_point(np.array([-1e9, 0.25]), 10)).tolist() == [-1e9, 0.25]
    with pytest.raises(Refusal, match="exceeds"):
        to_fixed_point(np.array([value]), 10)


def words(array):
    return np.frombuffer(base64.b64decode(array["data"]), "<u8")


def test_journalled_sums_are_noise_that_adds_up_to_the_unmasked_total(tmp_path, monkeypatch):
    content = study(model=QUICK_TREES, scheme="none")
    wardround.run(content, sites(), tmp_path / "masked")
    wardround.run(content, sites(), tmp_path / "again")
    monkeypatch.setattr(MaskingKey, "mask", lambda self, words, *_: words)
    wardround.run(content, sites(), tmp_path / "plain")

    def by_site(name):
        lines = journal_lines(tmp_path / name)
        return np.array(
            [
                np.concatenate(
                    [words(a) for line in lines if line["site"] == site for a in line["reply"]["sums"]]
                )
                for site in sites()
            ]
        )

    masked, plain = by_site("masked"), by_site("plain")
    assert (masked.sum(axis=0) == plain.sum(axis=0)).all()
    assert kstest(masked[0] / 2.0**64, "uniform").pvalue > 1e-6
    assert kstest(plain[0] / 2.0**64, "uniform").pvalue < 1e-6
    assert not (masked == by_site("again")).any()  # Keys do not come from the seed.
    assert not list(tmp_path.rglob("*.key"))


def spy_on_moves(monkeypatch):
    moves, original = [], Round.__init__
    monkeypatch.setattr(
        Round, "__init__", lambda self, new, *rest: (moves.extend(new), original(self, new, *rest))[1]
    )
    return moves


def test_no_two_folds_ask_for_the_same_leaf_sums_and_a_site_would_refuse(monkeypatch):
    moves, content, tables = spy_on_moves(monkeypatch), study(model=QUICK_TREES), sites((200,) * 4)
    wardround.run(content, tables)
    asked = [move for move in moves if isinstance(move.step, LeafSums) and len(move.step.candidates)]
    assert len({move.sites for move in asked}) == 5
    assert len({move.step.candidates.encoded.digest for move in asked}) == len(asked)

    def subtracting(_):
        yield [asked[0]]
        yield [Sum(asked[0].step, asked[0].view, asked[0].sites[1:])]

    with pytest.raises(wardround.InputError, match="another set of sites"):
        drive(content, tables, subtracting)
    with pytest.raises(wardround.InputError, match="under masks only"):
        drive(content, tables, lambda _: once([Relay(asked[0].step, asked[0].view, "s0")]))
    with pytest.raises(wardround.InputError, match="not one of this study's"):
        drive(study(model=MART), tables, lambda _: once([asked[0]]))


def test_the_gate_withholds_small_replies_and_refuses_undeclared_ones(monkeypatch):
    ask = Relay(Describe(columns=6, correlated=False), Whole(), "s0")
    assert drive(study(), sites([4]), lambda _: once([ask])) == [None]
    monkeypatch.setattr(Boost, "answer", lambda self, rows: Release(Groups.exact(rows.y), 1000))
    with pytest.raises(StudyStopped, match="unexpected error"):
        wardround.run(study(), sites())


def test_an_exceptions_text_stays_in_the_sites_log(tmp_path, monkeypatch):
    def fail(*_):
        raise ValueError("could not convert " + "Jane Roe".upper())

    monkeypatch.setattr(ScoreGroups, "answer", fail)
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
    result = wardround.run(*on_disk(tmp_path, study(task, model, id="id"), tables), tmp_path / "run")

    assert "noise at s1 (a few)" in notes(result)
    assert "stage at s1 (a few)" in notes(result)
    for path in (tmp_path / "run").rglob("*.*"):
        assert not re.search("Zebulon|Xyzzy|MRN7731|117\\.318|43\\.6157|271\\.828", path.read_text()), path
    found = np.array([*numbers_in([journal_lines(tmp_path / "run"), json.loads(result.model.to_json())])])
    assert len(found) > 1000
    assert not np.isin(found, [117.318, -43.6157, 271.828]).any()


def test_a_level_that_is_rare_at_a_site_never_reaches_a_learner():
    common = table(200, 0).assign(stage=["A", "A", "A", "B"] * 50)
    rare = common.copy()
    rare.loc[common.index[common.stage == "B"][:4], "stage"] = "C"
    one, other = (wardround.run(study(scheme="none"), {"a": frame}) for frame in (common, rare))
    assert one.model.to_json() == other.model.to_json()
    assert other.results["variables"][4]["levels"]["C"] == 0
    assert "too few for masks" in notes(other)


def test_a_sites_floor_is_its_own(tmp_path):
    study_file, folder = on_disk(tmp_path, study(scheme="none"), sites((300, 200, 30)))
    (folder / "s2.toml").write_text("floor = 40")
    assert wardround.run(study_file, folder).sites.role.tolist() == ["trained", "trained", "left out"]
    with pytest.raises(wardround.InputError, match=r"s2 refuses.*floor of 10"):
        wardround.run(study_file, folder, overrides={"sites.floor": 10})
