"""Validation schemes, resuming, and what a run refuses."""

import sys

import numpy as np
import pandas as pd
import pytest
from simulated import (
    MART,
    QUICK_TREES,
    cli,
    forget_between_messages,
    journal_lines,
    notes,
    on_disk,
    sites,
    study,
    table,
    with_events,
)

import wardround
from wardround.common.errors import StudyStopped
from wardround.common.protocol.rows import Part
from wardround.common.study.study import Study
from wardround.server.study.folds import SiteSize, design
from wardround.simulations.local import engine as local
from wardround.simulations.tables import prepare_sites

MODELS = [MART | {"laps": 3}, QUICK_TREES]


@pytest.mark.parametrize("model", MODELS)
def test_folds_add_no_rounds_and_do_not_change_the_model(model):
    alone, validated = (
        wardround.run(study(model=model, scheme=s), sites()) for s in ("none", "leave-site-out")
    )
    assert validated.results["rounds"] == alone.results["rounds"] + 2  # Evaluation's.
    assert validated.model.to_json() == alone.model.to_json()
    assert (
        wardround.run(study(model=model, scheme="kfold"), sites()).results["rounds"]
        == validated.results["rounds"]
    )
    assert alone.results["metrics"] == {}


@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_a_validated_default_study_takes_sixty_rounds_at_most(count):
    content = study(model={}, validation={"folds": 2})
    assert wardround.run(content, sites([12_000 // count] * count)).results["rounds"] <= 60


@pytest.mark.parametrize("model", MODELS)
def test_a_site_that_forgets_everything_between_messages_gives_the_same_model(model, monkeypatch):
    cached = wardround.run(study(model=model), sites())
    forget_between_messages(monkeypatch)
    fresh = wardround.run(study(model=model), sites())
    assert fresh.model.to_json() == cached.model.to_json()
    assert fresh.results["metrics"] == cached.results["metrics"]


def interrupted(content, tables, folder, after):
    def progress(done, _):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wardround.run(content, tables, folder, progress=progress)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("after", [1, 2, 7, 18])
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, model, after):
    whole = wardround.run(study(model=model), sites(), tmp_path / "whole", keep_journal=True)
    interrupted(study(model=model), sites(), tmp_path / "run", after)
    journal = tmp_path / "run/journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-40])  # The last reply was only half written.
    with pytest.raises(wardround.InputError, match="--resume"):
        wardround.run(study(model=model), sites(), tmp_path / "run")
    resumed = wardround.run(study(model=model), sites(), tmp_path / "run", resume=True, keep_journal=True)
    assert (tmp_path / "run/model.json").read_bytes() == (tmp_path / "whole/model.json").read_bytes()
    assert [resumed.results[key] for key in ("metrics", "rounds")] == [
        whole.results[key] for key in ("metrics", "rounds")
    ]
    for one, other in zip(resumed.results["sites"], whole.results["sites"], strict=True):
        assert one["traffic"]["sent_bytes"] == other["traffic"]["sent_bytes"]
        # A site that starts afresh is sent the model so far once more.
        assert 1 <= one["traffic"]["received_bytes"] / other["traffic"]["received_bytes"] < 2
    assert len(journal_lines(tmp_path / "run")) == len(journal_lines(tmp_path / "whole"))


def test_resuming_refuses_another_study_other_data_or_other_sites(tmp_path):
    interrupted(study(), sites(), tmp_path, 4)
    before = (tmp_path / "journal.jsonl").read_bytes()
    for content, tables, complaint in [
        (study(seed=1), sites(), "another study"),
        (study(), sites() | {"s1": table(200, 99)}, "Site s1"),
        (study(), sites((300, 200)), "Site s2"),
    ]:
        with pytest.raises(wardround.InputError, match=complaint):
            wardround.run(content, tables, tmp_path, resume=True)
    assert (tmp_path / "journal.jsonl").read_bytes() == before


@pytest.mark.parametrize("model", MODELS)
def test_test_rows_shape_nothing(model):
    content = study(model=model, validation={"scheme": "holdout", "site": "s2"})
    one = wardround.run(content, sites())
    other = wardround.run(
        content, sites() | {"s2": table(90, 5, shift=1).assign(noise=lambda f: f.noise * 2)}
    )
    assert one.model.to_json() == other.model.to_json()
    assert one.sites.role.tolist() == ["trained", "trained", "held out"]


def test_kfold_never_trains_on_the_rows_that_it_tests():
    rng = np.random.default_rng(0)
    patients = table(250, 0).assign(who=range(250), y=rng.integers(2, size=250))
    memorizing = {
        "kind": "mart",
        "loss": "logistic",
        "leaves": 40,
        "dropout": 0,
        "learning_rate": 0.5,
        "trees": 40,
    }
    visits = pd.concat([patients.assign(noise=patients.noise + i / 1000) for i in range(4)])

    def run(frame, **more):
        return wardround.run(study(model=memorizing, **more), {"a": frame})

    assert run(visits, id="who").metrics.value.auc < 0.6
    assert run(visits.drop(columns="who")).metrics.value.auc > 0.8  # The leak that `id` prevents.
    duplicated = run(pd.concat([patients] * 4).drop(columns="who"))
    assert duplicated.metrics.value.auc < 0.6
    assert "duplicates of others at: a" in notes(duplicated)


@pytest.mark.parametrize("key", [None, "id"])
def test_parts_divide_the_rows(key):
    [data] = prepare_sites({"a": table(503, 0).assign(id=np.arange(503) // 2)}, Study.load(study(id=key)))
    parts = np.array([data.in_part(Part(count=5, index=i, seed=3)) for i in range(5)])
    assert (parts.sum(axis=0) == 1).all()
    assert parts.sum(axis=1).min() > 70


def test_leave_site_out_groups_many_sites_and_falls_back_for_two():
    members = {f"s{i}": SiteSize(20 + i, 5) for i in range(36)} | {"tiny": SiteSize(None, 5)}
    chosen = design(Study.load(study()), members)
    final, *folds = chosen.folds
    assert (len(folds), len(final.train)) == (10, 37)
    assert sorted(site for fold in folds for site in fold.test) == sorted(final.train)
    assert all(set(fold.train) == set(final.train) - set(fold.test) for fold in folds)
    result = wardround.run(study(), sites((200, 200)))
    assert result.results["validation"]["scheme"] == "kfold"
    assert "fewer than three sites" in notes(result)


def test_site_order_is_by_name_or_as_the_study_says():
    def visited(content):
        backwards = dict(reversed(sites().items()))
        return [name for name, _ in wardround.run(content, backwards).results["model"]["progress"]["points"]]

    assert visited(study(scheme="none")) == ["s0", "s1", "s2"]
    assert visited(study(scheme="none", sites={"order": ["s2"]})) == ["s2", "s0", "s1"]
    with pytest.raises(wardround.InputError, match=r"sites\.order.*s0, s1, s2"):
        visited(study(sites={"order": ["typo"]}))


def test_a_site_never_misses_its_turn_silently(monkeypatch):
    result = wardround.run(study(scheme="none"), sites((300, 7, 3)))
    assert "on their turn: s1." in notes(result)
    assert "so they count only in sums with other sites: s2." in notes(result)

    def losing(self, grid, messages):
        return grid.send_and_receive(
            [m for m in messages if (m.metadata.group_id, m.metadata.dst_node_id) != ("3", 3)]
        )

    monkeypatch.setattr(local.LocalTransport, "deliver", losing)
    with pytest.raises(StudyStopped, match="No reply came from s1"):
        wardround.run(study(scheme="none"), sites())


@pytest.mark.parametrize("model", MODELS)
def test_odd_sites_break_nothing(model):
    tables = sites((3000, 12, 6, 5)) | {
        "only cases": table(400, 1).query("y == 1"),
        "no cases": with_events(table(60, 2), 0),
        "lacks two": table(200, 3).drop(columns=["marker", "stage"]),
        "constant": table(40, 4).assign(age=60, marker=np.nan, noise=0, smoker="no", stage="A"),
        "../a b": table(100, 5),
    }
    for scheme in ("leave-site-out", "kfold"):
        result = wardround.run(study(model=model, scheme=scheme), tables)
        assert result.metrics.value.auc > 0.7
        assert result.results["tested"]["rows"] == sum(map(len, tables.values()))


def test_outlier_removal_touches_training_rows_only_and_a_twin_can_be_dropped():
    tables = {name: frame.assign(noise=frame.age * 2 + 1) for name, frame in sites().items()}
    kept = wardround.run(study(), tables)
    removed = wardround.run(study(quality={"outliers": "remove"}), tables)
    dropped = wardround.run(study(quality={"correlated": "drop"}), tables)
    assert removed.results["tested"]["rows"] == kept.results["tested"]["rows"] == 650
    assert [v["name"] for v in dropped.results["variables"] if not v["used"]] == ["noise"]
    assert dropped.importance.noise == 0 < kept.importance.noise


def test_the_commands_run_a_study_and_refuse_bad_input(tmp_path):
    study_file, folder = on_disk(tmp_path, study(), sites((300, 200, 150, 3)))
    done = cli(
        "run", study_file, "--sites", folder, "--out", tmp_path / "run", "--set", "seed=3", "--baselines"
    )
    assert done.returncode == 0, done.stderr
    for expected in ("AUC", "with other sites: s3", "Pooled LightGBM", "s0 alone"):
        assert expected in done.stdout
    files = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    assert {path.name for path in files} == {"model.json", "results.json", "report.html"}

    def refused(*options, out="new"):
        done = cli("run", study_file, "--sites", folder, "--out", tmp_path / out, *options)
        assert (done.returncode, done.stdout) == (2, "")
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "new").exists()
        return done.stderr

    assert "Choose another folder" in refused(out="run")
    assert files == {path: path.read_bytes() for path in files}
    assert "unknown key `model.leafs`" in refused("--set", "model.leafs=3")
    assert "s0, s1, s2" in refused("--set", "validation.scheme=holdout", "--set", "validation.site=nowhere")
    table(50, 0).drop(columns="y").to_csv(folder / "s3.csv", index=False)
    assert "s3.csv has no outcome column `y`" in refused()
    (folder / "s3.csv").write_text("")
    assert "s3.csv" in refused()


def test_baselines_use_the_studys_folds():
    result = wardround.run(study(model=QUICK_TREES), sites((500, 400, 60)), baselines=True)
    by_name = {entry["name"]: entry for entry in result.results["baselines"]}
    assert by_name["Pooled LightGBM"]["rows"] == 960
    assert by_name["s0 alone"]["rows"] == 460
    assert by_name["Pooled logistic regression"]["metrics"]["auc"] == pytest.approx(
        result.metrics.value.auc, abs=0.04
    )
    assert by_name["s2 alone"]["metrics"]["auc"] < result.metrics.value.auc


def test_patients_at_two_sites_are_reported():
    tables = {name: frame.assign(id=frame.index + 290 * i) for i, (name, frame) in enumerate(sites().items())}
    assert "10 patient ids occur at more than one site" in notes(wardround.run(study(id="id"), tables))


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_an_outcomes_unit_changes_only_the_noise(unit):
    tables = sites((3000, 2000, 1500), "regression")
    plain = wardround.run(study("regression"), tables)
    scaled = wardround.run(study("regression"), {name: f.assign(y=f.y * unit) for name, f in tables.items()})
    assert scaled.metrics.value.r2 == pytest.approx(plain.metrics.value.r2, abs=0.005)
    assert scaled.importance.age / unit == pytest.approx(plain.importance.age, rel=0.05)


def test_suspicious_tables_are_pointed_out():
    tables = sites()
    tables |= {"copy": tables["s0"], "blank": table(200, 5).assign(y=lambda f: f.y.where(f.y == 1))}
    said = notes(wardround.run(study(), tables))
    assert "copy = s0" in said
    assert "Many patients have no outcome, and are not analysed: blank" in said
    assert "has the event at: blank" in said


def test_a_site_to_hold_out_is_not_ignored():
    with pytest.raises(wardround.InputError, match=r"scheme=holdout"):
        wardround.run(study(), sites(), overrides={"validation.site": "s1"})


@pytest.mark.skipif(sys.platform == "win32", reason="folders are not locked there")
def test_a_run_that_is_going_on_cannot_be_resumed_beside_itself(tmp_path):
    refusals = []

    def intrude(done, _):
        if done == 4:
            with pytest.raises(wardround.InputError, match="still going on") as refusal:
                wardround.run(study(), sites(), tmp_path, resume=True)
            refusals.append(refusal)

    result = wardround.run(study(), sites(), tmp_path, progress=intrude)
    assert len(refusals) == 1
    assert result.model.to_json() == wardround.run(study(), sites()).model.to_json()


def test_a_site_that_cannot_serve_is_refused_for_the_right_reason(tmp_path):
    study_file, folder = on_disk(tmp_path, study(validation={"scheme": "holdout", "site": "s2"}), sites())
    for settings, reason in {
        "floor = 1000": "'s2', which has fewer patients with an outcome than its floor",
        'columns.y.source = ""': r"s2\.csv cannot take part without `y`, which the site's TOML withholds",
    }.items():
        (folder / "s2.toml").write_text(settings)
        with pytest.raises(wardround.InputError, match=reason):
            wardround.run(study_file, folder)
