"""A deployed site without the network: approvals, the log, and what it keeps between messages."""

import json
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import pytest
from deployment.harness import QUICK, Deployment
from deployment.offline import command, conduct, without_network
from flwr.app import Error, Message, RecordDict
from flwr.common.serde import message_from_proto
from flwr.supercore.constant import TaskType
from flwr.supercore.run import Run

import wardround
from wardround.client import site as site_module
from wardround.client.deployed import table
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.log import SiteLog
from wardround.client.deployed.node import CRASHED, FOREIGN, Node
from wardround.common.deployment.bundle import BUNDLE_ID, BUNDLE_VERSION, FILES, build, bundle
from wardround.common.deployment.federation import Federation
from wardround.common.deployment.keys import PrivateKeys
from wardround.common.deployment.wire import whole
from wardround.common.errors import InputError, StudyStopped
from wardround.common.protocol.messages import allowed_steps
from wardround.common.study.external import validation_study
from wardround.server.protocol.roster import Roster
from wardround.simulations.local.host import take_identity


def cli(*arguments):
    command = [sys.executable, "-m", "wardround", *arguments]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_site_reads_its_table_once_and_keeps_no_copy_on_disk(deployment, monkeypatch):
    deployment.approve(QUICK)
    monkeypatch.setattr(table, "read_table", reader := Mock(wraps=table.read_table))
    conduct(deployment)
    assert reader.call_count == 3
    assert not list(deployment.sites["east"].glob("state/scratch/*"))


def test_a_restarted_site_gives_a_repeated_request_the_same_reply(deployment):
    deployment.approve(QUICK)
    finished = conduct(deployment, restarts=2)
    assert (
        finished.results["metrics"]
        == wardround.run(deployment.study, deployment.tables, overrides=QUICK).results["metrics"]
    )


def test_an_approval_covers_compare(deployment):
    arms = {"model.kind": "mart", "model.trees": 6, "comparison.repeats": 2, "augmentation.ratio": 0.5}
    deployment.approve(arms)
    local = wardround.compare(deployment.study, deployment.tables, overrides=arms)
    assert conduct(deployment, arms, compare=True).results["comparison"] == local.results["comparison"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda kit, _: (kit / "data" / "east.csv").open("a").write("new,61,5,0,1\n"),
            "data or mapping changed",
        ),
        (
            lambda kit, _: (kit / "data" / "east.toml").write_text('columns.age.source = ""'),
            "changed its withheld columns, its mapping of age",
        ),
        (lambda kit, study: wardround.withdraw(study, kit, overrides=QUICK), "has not approved"),
    ],
)
def test_a_change_at_a_site_stops_a_running_study(deployment, change, words):
    deployment.approve(QUICK)
    with pytest.raises(InputError, match=f"east.*{words}"):
        conduct(
            deployment,
            progress=lambda done, _: done == 2 and change(deployment.sites["east"], deployment.study),
        )


def test_another_protocol_is_refused(deployment, monkeypatch):
    deployment.approve(QUICK)
    monkeypatch.setattr(site_module, "PROTOCOL", site_module.PROTOCOL + 1)
    with pytest.raises(InputError, match="Use one version on both sides"):
        conduct(deployment)


def test_a_masking_key_that_was_not_pinned_is_refused(deployment):
    path = deployment.sites["east"] / "federation.toml"
    pinned = Federation.read(path).sites["north"].masking_key
    path.write_text(path.read_text().replace(pinned, PrivateKeys().public.masking_key))
    deployment.approve(QUICK)
    with pytest.raises(InputError, match="masking key for 'north' is not signed by the keys pinned"):
        conduct(deployment)


def test_an_unexpected_error_leaves_without_its_text(deployment, monkeypatch):
    deployment.approve(QUICK)
    monkeypatch.setattr(table, "read_table", Mock(side_effect=KeyError("Zenobia")))
    with pytest.raises(StudyStopped, match="unexpected error") as stopped:
        conduct(deployment)
    entry = wardround.audit_entry(2, deployment.sites["east"])
    assert "Zenobia" in entry["error"] and "Zenobia" not in f"{stopped.value} {entry['reply']}"


def test_approving_shows_what_will_leave_and_needs_a_yes(deployment):
    kit, study = deployment.sites["east"], wardround.Study.load(deployment.study).changed(QUICK)
    with pytest.raises(InputError, match="has not approved"):
        conduct(deployment)
    shown = cli("approve", study.digest[:12], "--kit", kit)
    assert shown.returncode == 2 and "--yes" in shown.stderr
    assert all(
        word in shown.stdout for word in [*study.columns, *allowed_steps(study), study.digest, "compare"]
    )
    assert wardround.approvals(kit).state.tolist() == ["waiting"]
    assert cli("approve", study.digest[:12], "--kit", kit, "--yes").returncode == 0
    assert wardround.approvals(kit).state.tolist() == ["approved"]
    with pytest.raises(InputError, match="asks for a floor of 2"):
        wardround.approve(study, kit, overrides={"sites.floor": 2})


def screen(deployment, settings=""):
    kit = deployment.sites["east"]
    (kit / "data" / "east.toml").write_text(settings)
    return command("approve", deployment.study, "--kit", kit, "--yes").stdout


def test_the_approval_screen_states_the_terms_and_the_log_keeps_them(deployment):
    shown, kit = screen(deployment), deployment.sites["east"]
    for words in [
        "includes every patient",
        "at least as large as one patient's contribution",
        "one partner or none",
        "at least 5 patients",
        "The patient characteristics of all sites together are exact",
        "subtracted from those of a run on changed data",
        "not differential privacy",
    ]:
        assert words in shown
    assert not any(words in shown for words in ["Warning", "Each row counts", "earlier version"])
    approved = wardround.approve(deployment.study, kit)
    assert all(term in shown for term in approved.terms)
    assert wardround.audit_entry(2, kit)["terms"] == approved.terms
    forms = approved.replies.set_index("reply").form
    assert forms[["Greet", "LevelCounts", "ContributionSums"]].tolist() == [
        "readable",
        "masked sum",
        "masked sum with noise",
    ]


@pytest.mark.parametrize(
    ("settings", "says", "denies"),
    [
        ("floor = 1", "floor is 1, which is below the usual 5. Single patients' exact values", "at least 5"),
        ("floor = 4", "Warning: this site's floor is 4", "Single patients"),
        ("min_partners = 1", "A sum may have only one partner", "or none"),
        ("min_partners = 2", "only if at least 2 other sites do", "masks hide little"),
    ],
)
def test_the_approval_screen_follows_the_sites_settings(deployment, settings, says, denies):
    shown = screen(deployment, settings)
    assert says in shown
    assert denies not in shown


def test_the_approval_screen_says_when_rows_count_as_patients(deployment):
    deployment.study.write_text(deployment.study.read_text().replace('id = "patient"', ""))
    assert "Each row counts as one patient" in screen(deployment)
    named = screen(deployment, 'id = "patient"')
    assert "patient id, which never leaves" in named and "Each row counts" not in named


def test_settings_that_belong_to_no_table_stop_an_approval(deployment):
    kit = deployment.sites["east"]
    (kit / "data" / "settings.toml").write_text("floor = 20")
    done = cli("approve", deployment.study, "--kit", kit, "--yes")
    assert done.returncode == 2 and "settings.toml" in done.stderr
    assert wardround.approvals(kit).empty


def test_the_log_names_each_sums_partners(deployment):
    deployment.approve(QUICK)
    conduct(deployment)
    kit = deployment.sites["east"]
    forms = wardround.review(deployment.study, kit, overrides=QUICK).replies.set_index("reply").form
    found = wardround.audit(kit)
    for number in found.entries.index[found.entries.event == "answered"]:
        entry = wardround.audit_entry(number, kit)
        assert len(entry["sums"]) == len(entry["reply"]["sums"])
        named = {name for each in entry["sums"] for name in each["asked"]}
        assert named == {name for name in entry["asked"] if forms[name] != "readable"}
    # All three, and the two folds that leave another site out.
    assert sorted(found.partners.partners) == ["north", "north, west", "west"]
    replies = found.replies.set_index("reply")
    assert replies.form.to_dict() == forms[replies.index].to_dict()
    assert replies["fewest partners"][["LevelCounts", "ClassCounts"]].tolist() == [2, 1]
    assert "north, west" in cli("audit", "--kit", kit).stdout.partition("Sums were added up with")[2]


def test_the_audit_does_not_call_a_lone_sites_sum_masked(tmp_path):
    alone = Deployment(tmp_path, names=["east"])
    alone.approve(QUICK)
    conduct(alone)
    found = wardround.audit(alone.sites["east"])
    sums = found.replies[found.replies.form != "readable"]
    assert len(sums) > 3 and set(sums["fewest partners"]) == {0}
    assert sums.form.str.fullmatch("sum( with noise)?, with no partner and so no mask").all()
    assert found.partners.partners.tolist() == ["(none)"]


def test_the_audit_tells_a_held_out_sites_lone_sums_from_its_masked_ones(deployment):
    held = QUICK | {"validation.scheme": "holdout", "validation.site": "east"}
    for overrides in (QUICK, held):
        deployment.approve(overrides)
        conduct(deployment, overrides)
    forms = wardround.audit(deployment.sites["east"]).replies.set_index("reply").form
    assert forms["ScoreCounts"] == "masked sum with noise; no mask where it had no partner"
    assert forms["LevelCounts"] == "masked sum"


def test_a_site_joins_no_sum_with_fewer_partners_than_it_demands(deployment, monkeypatch):
    """Leaving one of three sites out leaves sums of two."""
    kit, unvalidated = deployment.sites["east"], QUICK | {"validation.scheme": "none"}
    (kit / "data" / "east.toml").write_text("min_partners = 2")
    deployment.approve(QUICK)
    with pytest.raises(InputError, match=r"east.*2 other sites"):
        conduct(deployment)
    monkeypatch.setattr(Roster, "_require_partners", lambda *_: None)  # The site does not rely on that.
    with pytest.raises(InputError, match="2 other sites or more, and this sum has 1"):
        conduct(deployment)
    deployment.approve(unvalidated)
    conduct(deployment, unvalidated)
    assert wardround.audit(kit).partners.partners.tolist() == ["north, west"]


def test_the_audit_counts_what_left_and_notices_a_change(deployment):
    deployment.approve(QUICK)
    kit = deployment.sites["east"]
    assert wardround.audit(kit).runs.empty
    log = SiteKit(kit).log()
    with log.path.open("ab") as file:
        file.write(b'{"format": 1, "ti')  # The power failed here.
    rounds = conduct(deployment).results["rounds"]
    found = wardround.audit(kit)
    assert found.faults == [] and found.entries.event[2] == "cut short"
    assert found.runs.replies.tolist() == [rounds] and (found.replies.holds != "").all()
    assert found.runs.bytes[0] == sum(
        log.reply_path(key).stat().st_size for key in found.entries.sha256.dropna()
    )
    assert (
        json.loads(cli("audit", "--kit", kit, "--entry", "3").stdout)["reply"]["records"][0]["name"] == "east"
    )

    lines = log.lines()
    log.path.write_bytes(b"\n".join(lines[:3] + lines[4:]) + b"\n")
    log.reply_path(found.entries.sha256[3]).write_text("{}")
    shown = cli("audit", "--kit", kit, "--all")
    assert shown.returncode == 1 and "before entry 4" in shown.stdout and "reply of entry 3" in shown.stdout


OURS = replace(
    Run.create_empty(1),
    primary_task_type=TaskType.SERVER_APP,
    fab_id=BUNDLE_ID,
    fab_version=BUNDLE_VERSION,
    fab_hash=bundle().hash_str,
)


@pytest.mark.parametrize(
    "change",
    [
        *({"primary_task_type": kind} for kind in TaskType if kind != TaskType.SERVER_APP),
        {"fab_hash": "0" * 64},
        {"fab_id": "other/app"},
        {"fab_version": "2.0.0"},
        {"override_config": {"key": 1}},
    ],
)
def test_a_site_admits_one_kind_of_run_and_lets_no_error_text_out(deployment, monkeypatch, change):
    take_identity()
    worker = Mock(run=None, died_idle=False)
    worker.answer = Mock(
        side_effect=lambda proto: Message(Error(2, "Zenobia"), reply_to=message_from_proto(proto))
    )
    monkeypatch.setattr("wardround.client.deployed.node.Worker", lambda _: worker)
    line = Mock(run=Mock(side_effect=[replace(OURS, **change), OURS]))
    node = Node(SiteKit(deployment.sites["east"]))
    for answered in range(2):
        node.serve(whole(Message(RecordDict(), 5, "train"))[0], line)
        assert worker.answer.call_count == answered
    assert [call.args[0].error.reason for call in line.send.call_args_list] == [
        FOREIGN.reason,
        CRASHED.reason,
    ]


def test_a_promise_outlives_the_process_that_made_it(tmp_path):
    for key in ("first", "second"):
        log = SiteLog(tmp_path)
        log.promise("run", key, "mask_group", "broken")
        log.append(None, b"{}", [])
    for key in ("first", "second"):
        SiteLog(tmp_path).promise("run", key, "mask_group", "broken")
        with pytest.raises(InputError, match="broken"):
            SiteLog(tmp_path).promise("run", key, "another", "broken")


def test_the_bundle_has_the_same_hash_on_windows(monkeypatch):
    here = bundle().hash_str
    monkeypatch.setattr(zipfile, "sys", SimpleNamespace(platform="win32"))
    assert build(FILES).hash_str == here


def test_a_change_in_a_sites_further_table_stops_a_running_study(deployment, monkeypatch):
    """As if it were large, so that it is hashed again only when its time or size has changed."""
    monkeypatch.setattr(table, "LARGE", 0)
    data = deployment.sites["east"] / "data"
    rows = pd.read_csv(data / "east.csv")
    rows.drop(columns="marker").to_csv(data / "east.csv", index=False)
    rows[["patient", "marker"]].to_csv(data / "labs.csv", index=False)
    (data / "east.toml").write_text('data = "east.csv"\nid = "patient"\ntables.labs.data = "labs.csv"')
    deployment.approve(QUICK)

    def change(done, _):
        if done == 3:
            rows[["patient", "marker"]][:-1].to_csv(data / "labs.csv", index=False)

    with pytest.raises(InputError, match=r"east.*data or mapping changed"):
        conduct(deployment, progress=change)


def test_a_run_works_on_one_snapshot_of_a_sites_database(deployment):
    data = deployment.sites["east"] / "data"
    with closing(sqlite3.connect(data / "ward.db", isolation_level=None)) as database:
        pd.read_csv(data / "east.csv").to_sql("patients", database, index=False)
        (data / "east.csv").unlink()
        (data / "east.toml").write_text(
            '[database]\nurl = "sqlite:///ward.db"\nquery = "SELECT * FROM patients"'
        )
        deployment.approve(QUICK)
        finished = conduct(
            deployment, progress=lambda *_: database.execute("UPDATE patients SET age = age + 1")
        )
    assert (
        finished.model.to_json()
        == wardround.run(deployment.study, deployment.tables, overrides=QUICK).model.to_json()
    )
    (data / "east.toml").write_text(
        (data / "east.toml").read_text().replace("patients", "patients WHERE smoker")
    )
    assert wardround.approvals(data.parent).state.tolist() == ["changed"]


def test_a_validation_needs_an_approval_of_its_own_model(deployment, tmp_path):
    trained = wardround.Study.load(deployment.study).changed(
        {"model.kind": "glm", "validation.scheme": "none"}
    )
    tables = {name: next((kit / "data").glob("*.csv")) for name, kit in deployment.sites.items()}
    model, other = (wardround.run(trained, own).model for own in (tables, dict(list(tables.items())[1:])))
    model.save(tmp_path / "model.json")
    for kit in deployment.sites.values():
        approved = wardround.approve(tmp_path / "model.json", kit)
    assert "ExactNewton" not in set(approved.replies.reply)
    remote = without_network(approved.study, deployment.sites.values(), model=model)
    assert remote.results["metrics"] == wardround.validate(model, tables).results["metrics"]
    with pytest.raises(wardround.InputError, match="approve"):
        without_network(validation_study(other), deployment.sites.values(), model=other)
