"""What a running federation refuses. Each test leaves it as it was."""

import http.client
import shutil
import ssl
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from deployment.harness import QUICK, SITES, Deployment, until
from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.serde import fab_to_proto
from flwr.proto.control_pb2 import ListRunsRequest, StartRunRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.protobuf.client import ProtobufRequestContext
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

import wardround
from wardround.client.deployed.connection import _tls
from wardround.client.deployed.kit import SiteKit
from wardround.common.deployment.bundle import FILES, build, bundle
from wardround.common.errors import InputError, StudyStopped
from wardround.server.remote.link import Link


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("live")) as deployment:
        deployment.approve(QUICK)
        yield deployment.start()


def test_strangers_are_shut_out_and_a_study_goes_on_without_a_site_only_by_choice(live, tmp_path):
    stranger = wardround.provision(tmp_path / "a", live.address, ["stranger"]).sites["stranger"]
    shutil.copy(live.kit / "ca.crt", stranger)
    added = wardround.provision(live.kit.parent, sites=["revoked", "misled"]).sites
    shutil.copy(wardround.provision(tmp_path / "b", live.address).coordinator / "ca.crt", added["misled"])
    try:
        for name, kit in {"stranger": stranger, **added}.items():
            shutil.copy(live.tables / "east.csv", kit / "data")
            live.start_site(name, kit)
        live.await_online(["revoked"])
        wardround.provision(live.kit.parent, revoke=["revoked"])

        with pytest.raises(StudyStopped, match=r"waiting 1 s for misled\..*--resume"):
            live.run(QUICK, tmp_path / "stopped", wait=1)
        with pytest.raises(ZeroDivisionError):
            live.run(QUICK, tmp_path / "run", without=["misled"], progress=lambda done, _: 1 / (done - 3))
        with pytest.raises(InputError, match="west was added or removed"):
            live.run(QUICK, tmp_path / "run", without=["misled", "west"], resume=True)
        result = live.run(QUICK, tmp_path / "run", without=["misled"], resume=True)
        assert "without these sites: misled" in result.results["attention"][0]["text"]
        live.assert_as_local(tmp_path / "run", QUICK)

        for name, words in {
            "misled": "not signed by",
            "stranger": "not admit",
            "revoked": "not admit",
        }.items():
            assert live.processes[name].wait(180) == 2 and words in live.log(name)
        assert live.states() == dict.fromkeys(SITES, "online") | {"misled": "not seen yet"}
    finally:
        wardround.provision(live.kit.parent, revoke=sorted(set(live.states()) - set(SITES)))


def test_nothing_can_be_submitted_through_the_public_port(live):
    """Not even by a site."""
    request = StartRunRequest(fab=fab_to_proto(bundle()))
    with Link.open(live.kit) as link:
        before = len(link.control.ListRuns(ListRunsRequest()).run_dict)
        paths = [
            "/v1/control/start-run",
            "/v1/fleet/get-run/../../control/start-run",
            "/v1/fleet/register-node",
        ]
        for path in [*paths, "/docs", "/v1/fleet/get-fab"]:
            assert ask(live, as_site(live, "east"), path, request.SerializeToString()).status == 403
        assert len(link.control.ListRuns(ListRunsRequest()).run_dict) == before
        assert link.control.StartRun(request).run_id  # The same request is good on the private port,
        with pytest.raises(httpx.HTTPStatusError, match="401"):  # where only the kit's owner can then run it.
            link.acquire(b"another secret")


def as_site(live, name):
    return _tls(SiteKit(live.sites[name]))


def ask(live, context, path, body=b"", headers=()):
    with closing(http.client.HTTPSConnection(live.address, context=context, timeout=10)) as connection:
        connection.request("POST", path, body, {"content-type": "application/protobuf", **dict(headers)})
        return connection.getresponse()


def test_a_signed_request_is_good_only_over_its_own_sites_connection(live):
    """Flower signs only the time, so by itself it would take these headers from anybody for five minutes."""
    kit = SiteKit(live.sites["east"])
    with Link.open(live.kit) as link:
        node = Node(node_id=link.sites(kit.federation)["east"].node_id)
    beat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=10)
    context = ProtobufRequestContext("", beat, httpx.Request("POST", "/"))
    NodeAuthHttpInterceptor(kit.keys.node, kit.keys.node.public_key()).intercept(context, lambda _: None)
    signed = {name: value for name, value in context.request.headers.items() if name.startswith("flwr")}
    ends = (
        as_site(live, "east"),
        as_site(live, "west"),
        ssl.create_default_context(cafile=live.kit / "ca.crt"),
    )
    answers = [
        ask(live, end, "/v1/fleet/send-node-heartbeat", beat.SerializeToString(), signed) for end in ends
    ]
    assert [answer.status for answer in answers] == [200, 401, 403]


def test_a_stranger_is_turned_away_before_its_body_is_read_and_is_logged(live):
    stranger, path = ssl.create_default_context(cafile=live.kit / "ca.crt"), "/v1/fleet/push-messages"
    assert ask(live, stranger, path, headers={"content-length": "1000000000"}).status == 413  # None is sent.
    assert {ask(live, stranger, path).status for _ in range(60)} == {403, 429}
    assert ask(live, as_site(live, "east"), "/wardround/hello").status == 200  # From the same address.
    log = live.kit / "state/access.log"
    until(lambda: '127.0.0.1 site="east" "POST /wardround/hello' in log.read_text(), 5)
    assert f'127.0.0.1 site="" "POST {path} HTTP/1.1" 429 refused="key"' in log.read_text()


def test_the_doctor_finds_nothing_wrong_with_a_sound_federation(live):
    for kit, warned in ((live.sites["east"], {"approvals"}), (live.kit, {"allow-list"})):
        found = wardround.doctor(kit)
        assert found.healthy and {check.name for check in found.checks if check.state != "ok"} <= warned


def test_an_edited_bundle_is_refused_and_never_reaches_a_site(live, tmp_path):
    mark = tmp_path / "it-ran"
    edited = build(
        FILES | {"wardround_bundle.py": f"open({str(mark)!r}, 'w')\n".encode() + FILES["wardround_bundle.py"]}
    )
    with Link.open(live.kit) as link, link.grid(edited) as grid:
        sent = grid.push_messages([Message(RecordDict(), node, "train") for node in grid.get_node_ids()])
        replies = {}

        def answered():
            for reply in grid.pull_messages([key for key in sent if key not in replies]):
                replies[reply.metadata.reply_to_message_id] = reply
            return len(replies) == len(sent)

        until(answered)
    assert len(replies) == 3 and {reply.error.code for reply in replies.values()} == {ErrorCode.INVALID_FAB}
    assert not mark.exists() and not list(live.sites["east"].rglob(f"*{edited.hash_str[:8]}*"))
    assert wardround.audit(live.sites["east"]).entries.error.str.contains(edited.hash_str).any()


def test_an_unapproved_study_is_refused_and_waits_at_every_site(live, tmp_path):
    assert live.begin(tmp_path / "run", "--set", "seed=7").wait(180) == 2
    digest = wardround.Study.load(live.study).changed({"seed": 7}).digest
    assert f"wardround approve {digest[:12]}" in live.log("run") and not (tmp_path / "run").exists()
    for kit in live.sites.values():
        assert wardround.approvals(kit).set_index("study").state[digest] == "waiting"


def test_a_lower_floor_is_refused_even_in_an_approved_study(live):
    lower, settings = {**QUICK, "sites.floor": 5}, live.sites["north"] / "data" / "north.toml"
    live.approve(lower)
    settings.write_text("floor = 10")
    try:
        with pytest.raises(InputError, match=r"north.*asks for a floor of 5, and this site's is 10"):
            live.run(lower)
    finally:
        settings.unlink()


def test_a_name_in_a_failing_cell_stays_at_its_site(live, tmp_path):
    name, table = "Zenobia Quillfeather", live.sites["west"] / "data" / "west.csv"
    sound = table.read_text()
    table.write_text(sound + "".join(f"x{i},60,5,0,{name}\n" for i in range(200)))
    try:
        assert live.begin(tmp_path / "run", "--set", "model.kind=naive_bayes").wait(180) == 2
    finally:
        table.write_text(sound)
    assert "west stopped the study: its table cannot be used" in live.log("run")
    assert name.lower() in wardround.audit(live.sites["west"]).entries.error.dropna().iloc[-1].lower()

    files = [path for folder in (live.kit, tmp_path) for path in folder.rglob("*") if path.is_file()]
    kept = [live.log("run").encode(), live.log("coordinator").encode(), *map(Path.read_bytes, files)]
    memory = _superlink_memory(live)
    assert b"its table cannot be used" in memory or bundle().hash_str.encode() in memory
    assert not any(b"quillfeather" in content.lower() for content in [*kept, memory])


def _superlink_memory(live):
    """The SuperLink's database is in its memory."""
    parent = live.processes["coordinator"].pid
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    [process] = [
        Path("/proc", pid) for pid in children if b"superlink" in Path("/proc", pid, "cmdline").read_bytes()
    ]
    parts = []
    with (process / "mem").open("rb", 0) as memory:
        for span, access, *_ in map(str.split, (process / "maps").read_text().splitlines()):
            if access == "rw-p":
                start, end = (int(edge, 16) for edge in span.split("-"))
                memory.seek(start)
                parts.append(memory.read(end - start))
    return b"".join(parts)
