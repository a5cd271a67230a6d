"""An approval binds what the steward saw, says who gave it, and can be limited."""

import os
import re
import subprocess
from datetime import date, timedelta

import pytest
from deployment.harness import QUICK, SITES, Deployment, installed
from deployment.offline import command, conduct

import wardround
from wardround.client.deployed import approvals
from wardround.common.errors import InputError
from wardround.simulations.demo import write_demo

ONCE = QUICK | {"validation.scheme": "none"}
TODAY = approvals.today()


def settle(deployment, text):
    (deployment.sites["east"] / "data" / "east.toml").write_text(text)


@pytest.mark.parametrize(
    ("seen", "later", "words"),
    [
        ("floor = 20", "", r"its floor \(from 20 to 5\)"),
        ("min_partners = 1", "", "its `min_partners`"),
        ('secret = "long and random"', "", "its `secret`"),
        ("", 'id = "other"', "its patient column"),
        ('columns.age.source = ""', "", "its withheld columns"),
        ("", 'columns.marker.source = "other"', "its mapping of marker"),
        ("", 'columns.smoker.missing = ["1"]', "its mapping of smoker"),
        ("", 'missing = ["60"]', "its settings for reading the table"),
    ],
)
def test_a_site_refuses_what_its_steward_did_not_see(deployment, seen, later, words):
    kit = deployment.sites["east"]
    header, *rows = (kit / "data/east.csv").read_text().splitlines()
    lines = [f"{header},other", *(f"{row},{4 + i / 150}" for i, row in enumerate(rows))]
    (kit / "data/east.csv").write_text("\n".join(lines))
    settle(deployment, seen)
    deployment.approve(ONCE)
    settle(deployment, later)
    with pytest.raises(InputError, match=f"east.*has changed {words}.*wardround approve"):
        conduct(deployment, ONCE)
    assert wardround.audit(kit).runs.empty
    [(digest, _, state)] = wardround.approvals(kit).to_numpy()
    assert state == "changed"
    assert re.search(
        f"this site has changed {words}", command("approve", digest, "--kit", kit, "--yes").stdout
    )
    assert wardround.approvals(kit).state.tolist() == ["approved"]


def test_new_rows_and_the_mapping_of_other_studies_need_no_new_approval(deployment):
    deployment.approve(ONCE)
    with (deployment.sites["east"] / "data/east.csv").open("a") as table:
        table.write("new,61,5,0,1\n")
    settle(deployment, 'columns.weight.source = ""')
    assert conduct(deployment, ONCE).results["sites"][0]["patients"] == 301


def test_what_changes_while_the_steward_reads_is_not_approved(deployment):
    kit = deployment.sites["east"]
    settle(deployment, "floor = 20")
    read = wardround.review(deployment.study, kit)
    settle(deployment, "")
    wardround.approve(read, kit)
    assert wardround.approvals(kit).state.tolist() == ["changed"]
    with pytest.raises(InputError, match="at its own site"):
        wardround.approve(read, deployment.sites["west"])


def test_a_site_that_joins_later_is_no_partner_until_it_is_approved(deployment):
    deployment.approve(ONCE)
    [south] = wardround.provision(deployment.kit.parent, sites=["south"]).sites.values()
    conduct(deployment, ONCE)  # The study goes on among those that were approved.
    (south / "data/south.csv").write_text(
        (deployment.tables / "east.csv").read_text().replace("east", "south")
    )
    wardround.approve(deployment.study, south, overrides=ONCE)
    deployment.sites["south"] = south
    with pytest.raises(InputError, match="has not approved 'south' as a partner"):
        conduct(deployment, ONCE)
    assert "south" in wardround.review(deployment.study, deployment.sites["east"], overrides=ONCE).changes[0]
    deployment.approve(ONCE)
    assert len(conduct(deployment, ONCE).results["sites"]) == 4


def test_an_approval_ends_after_its_last_day_even_within_a_run(deployment, monkeypatch):
    deployment.approve(ONCE)
    wardround.approve(deployment.study, deployment.sites["east"], overrides=ONCE, expires=TODAY)

    def midnight(done, _):
        monkeypatch.setattr(approvals, "today", lambda: TODAY + timedelta(done >= 3))

    midnight(0, None)
    with pytest.raises(InputError, match=r"east.*has expired"):
        conduct(deployment, ONCE, progress=midnight)
    assert wardround.audit(deployment.sites["east"]).runs.replies.tolist() == [3]
    assert wardround.approvals(deployment.sites["east"]).state.tolist() == ["expired"]


def test_a_run_counts_once_however_often_it_is_resumed_and_not_if_another_site_refuses(deployment, tmp_path):
    kit = deployment.sites["east"]
    wardround.approve(deployment.study, kit, overrides=ONCE, runs=1)
    with pytest.raises(InputError, match=r"north.*has not approved"):
        conduct(deployment, ONCE)
    assert wardround.approvals(kit, details=True)["runs left"].tolist() == [1]
    deployment.approve(ONCE)  # Approving again keeps the limit.

    with pytest.raises(ZeroDivisionError):
        conduct(deployment, ONCE, folder=tmp_path, progress=lambda done, _: 1 / (done - 3))
    assert wardround.approvals(kit).state.tolist() == ["used up"]
    heard = []
    conduct(deployment, ONCE, folder=tmp_path, progress=lambda done, _: heard.append(done))
    assert heard[:2] == [2, 3]  # Replayed rounds do not count toward the time that is left.
    with pytest.raises(InputError, match=r"east.*has had all the runs"):
        conduct(deployment, ONCE)
    wardround.approve(deployment.study, kit, overrides=ONCE, runs=1)
    conduct(deployment, ONCE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--runs", "0"], "1 or more"),
        (["--expires", "31/12/2099"], "YYYY-MM-DD"),
        (["--expires", "2020-01-01"], "has passed"),
        (["--summary", "page.html"], "only writes a page"),
    ],
)
def test_a_faulty_limit_approves_nothing(deployment, options, words):
    with pytest.raises(InputError, match=words):
        command("approve", deployment.study, "--kit", deployment.sites["east"], "--yes", *options)
    assert wardround.approvals(deployment.sites["east"]).empty


def test_the_summary_the_list_and_the_log_agree_on_who_approved_what(deployment, tmp_path):
    kit, limits = deployment.sites["east"], ("--runs", 2, "--expires", "2099-12-31")
    deployment.study.write_text(deployment.study.read_text().replace("Simulated", "<script>"))
    settle(deployment, 'floor = 20\ncolumns.age.source = ""')
    command("approve", deployment.study, "--kit", kit, *limits, "--summary", tmp_path / "before.html")
    assert wardround.approvals(kit).empty and "Not approved" in (tmp_path / "before.html").read_text()

    command("approve", deployment.study, "--kit", kit, *limits, "--by", "Dr Ada Okafor", "--yes")
    command("approve", deployment.study, "--kit", kit, "--summary", tmp_path / "after.html")
    entry, page = wardround.audit_entry(1, kit), (tmp_path / "after.html").read_text()
    assert (entry["by"], entry["user"]) == ("Dr Ada Okafor", approvals.user())
    assert entry["code"] in page and entry["code"] in (tmp_path / "before.html").read_text()
    for words in ["Approved by Dr Ada Okafor", "2 runs", "2099-12-31", "20 (the floor)", "north, west"]:
        assert words in page
    assert "<b>age</b>: withheld" in page and "<script>" not in page
    listed = wardround.approvals(kit, details=True).iloc[0, 2:].tolist()
    assert listed == ["approved", "Dr Ada Okafor", date(2099, 12, 31), 2]
    with pytest.raises(InputError, match="already exists"):
        command("approve", deployment.study, "--kit", kit, "--summary", tmp_path / "after.html")


@pytest.mark.slow
def test_the_summary_of_the_demos_study_among_20_sites_prints_on_one_page(tmp_path):
    write_demo(tmp_path)
    (tmp_path / "sites").rename(tmp_path / "tables")
    kit = Deployment(
        tmp_path, tmp_path / "study.toml", ["alder", *(f"hospital-{i}" for i in range(19))]
    ).sites["alder"]
    page = wardround.approval_summary(
        wardround.review(tmp_path / "study.toml", kit), tmp_path / "page.html", kit
    )
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    options = [
        "--headless",
        *quiet,
        f"--user-data-dir={tmp_path}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    subprocess.run([installed("chromium"), *options, f"--print-to-pdf={tmp_path}/page.pdf", page], check=True)
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) == 1


def test_a_withdrawal_leaves_no_harmonized_copy_and_no_key(deployment):
    deployment.approve(ONCE)
    conduct(deployment, ONCE)
    kit = deployment.sites["east"]
    (kit / "state/scratch").mkdir(exist_ok=True)
    (kit / "state/scratch/table.npz").write_text("as an earlier version left it")
    wardround.withdraw(deployment.study, kit, overrides=ONCE, by="Ada")
    assert not [*kit.glob("state/scratch/*"), *kit.glob("state/run-keys/*")]
    assert wardround.audit(kit).entries.set_index("event").by["withdrawn"] == "Ada"
    assert all(list(deployment.sites[name].glob("state/run-keys/*")) for name in SITES[1:])
