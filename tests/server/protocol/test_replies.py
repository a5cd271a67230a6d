"""The coordinator accepts only replies that can be answers to what it asked."""

import json

import numpy as np
import pytest
from flwr.app import Error, Message, RecordDict
from simulated import MART, QUICK_TREES, journal_lines, sites, study

import wardround
from wardround.client.privacy.gate import Gate
from wardround.common.errors import StudyStopped
from wardround.common.models.registry import KINDS
from wardround.common.protocol.messages import Reply, allowed_steps
from wardround.common.protocol.moves import RelayStep
from wardround.server.protocol import rounds
from wardround.server.protocol.journal import Journal, has_trained
from wardround.server.protocol.transport import Transport
from wardround.simulations.local.engine import LocalTransport

GATAN = {"kind": "gatan", "hidden": [4], "laps": 1, "epochs": 1}


def tamper(monkeypatch, step, change):
    """Every site changes its replies to one kind of step."""
    send = Gate._send

    def changed(gate, request, reply, *rest):
        if not reply.failure and any(task.name == step for task in request.tasks):
            relays = [task.name for task in request.tasks if task.mask_group is None]
            content = reply.model_dump(mode="json")
            change(content["records"][relays.index(step)] if step in relays else content)
            reply = Reply.model_validate(content)
        return send(gate, request, reply, *rest)

    monkeypatch.setattr(Gate, "_send", changed)


def array(values):
    return {"shape": np.shape(values), "data": np.ravel(values).tolist()}


def filled(key, value):
    return lambda record: record.update({key: array(np.full(record[key]["shape"], value))})


def put(key, value):
    return lambda record: record.update({key: value})


FAULTS = [
    ("Greet", MART, put("name", "s0"), "another site's name"),
    ("Greet", MART, put("columns", {}), "other columns"),
    ("SealKey", MART, put("words", array([[1]])), "no seal"),
    ("Describe", MART, put("columns", []), "other columns"),
    ("Describe", MART, put("missing", []), "other columns"),
    ("CorrelatedPairs", MART, put("pairs", [[0, 5]]), "other variables"),
    ("CorrelatedPairs", MART, put("pairs", [[-1, 0]]), "other variables"),
    ("Survey", MART, put("sums", [array([1])]), "wrong size"),
    ("GrowShapes", QUICK_TREES, filled("variable", 5), "variable"),
    ("Boost", MART, put("weights", array([0.5])), "do not fit"),
    ("Boost", MART, filled("weights", 2), "do not fit"),
    ("Boost", MART, filled("weights", -1), "do not fit"),
    ("Boost", MART, lambda record: record["batch"].update(means=None), "do not fit"),
    ("Boost", MART, lambda record: filled("variable", 5)(record["batch"]["shapes"]), "variable"),
    ("Descend", {"kind": "linear"}, put("weights", array([[1.0]])), "do not fit"),
    ("TrainNetwork", GATAN, put("weights", array([1.0])), "not fit"),
    ("CountLevels", MART, put("rows", []), "other levels"),
    ("OwnMetrics", MART, put("shares", array([[[1.0, 1.0]]])), "other metrics"),
]


@pytest.mark.parametrize(("step", "model", "change", "complaint"), FAULTS)
def test_a_reply_that_does_not_fit_its_request_stops_the_study(monkeypatch, step, model, change, complaint):
    tamper(monkeypatch, step, change)
    with pytest.raises(StudyStopped, match=f"Site s. sent a reply that cannot be used.*{complaint}"):
        wardround.run(study(model=model, quality={"correlated": "drop"}), sites())


def test_every_check_has_such_a_test():
    steps = {
        step
        for kind in KINDS
        for step in allowed_steps(wardround.Study.load(study(model={"kind": kind}))).values()
    }
    checked = {
        step.name() for step in steps if issubclass(step, RelayStep) and step.check is not RelayStep.check
    }
    assert checked and checked <= {step for step, *_ in FAULTS}


def test_a_reply_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_REPLY_BYTES", 5000)
    with pytest.raises(StudyStopped, match="too large"):
        wardround.run(study(), sites())


def stop_in_round(number, folder):
    def progress(done, _):
        if done == number:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wardround.run(study(), sites(), folder, progress=progress)


@pytest.mark.parametrize(("key", "value"), [("request", "0" * 32), ("site", "stranger")])
def test_a_journal_whose_replies_are_to_other_requests_is_not_replayed(tmp_path, key, value):
    stop_in_round(6, tmp_path)
    journal = tmp_path / "journal.jsonl"
    *lines, _ = journal.read_text().splitlines()
    journal.write_text("\n".join([*lines, json.dumps(journal_lines(tmp_path)[-1] | {key: value}), ""]))
    with pytest.raises(wardround.InputError, match="round 6"):
        wardround.run(study(), sites(), tmp_path, resume=True)


def test_a_damaged_journal_is_named(tmp_path):
    stop_in_round(6, tmp_path)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write("not a reply\n")
    with pytest.raises(wardround.InputError, match=r"journal\.jsonl is damaged"):
        wardround.run(study(), sites(), tmp_path, resume=True)


def replace_reply(monkeypatch, number, make):
    """In one round, what comes from s1 is replaced by what `make` gives for the request."""

    def deliver(_, grid, messages):
        for message in messages:
            if (message.metadata.group_id, message.metadata.dst_node_id) == (str(number), 3):
                yield from make(message)
            else:
                yield from grid.send_and_receive([message])

    monkeypatch.setattr(LocalTransport, "deliver", deliver)


@pytest.mark.parametrize("number", [1, 3])
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda _: [], "No reply came from s1"),
        (
            lambda asked: [Message(Error(0, "out of memory"), reply_to=asked)],
            "s1 did not answer: out of memory",
        ),
        (lambda asked: [Message(RecordDict(), reply_to=asked)], "s1 sent a reply.*no content"),
    ],
)
def test_a_missing_failed_or_empty_reply_stops_the_study(monkeypatch, number, make, complaint):
    replace_reply(monkeypatch, number, make)
    with pytest.raises(StudyStopped, match=complaint):
        wardround.run(study(), sites())


def test_two_sites_of_one_name_are_refused(monkeypatch):
    monkeypatch.setattr(LocalTransport, "nodes", Transport.nodes)
    tamper(monkeypatch, "Greet", put("name", "s0"))
    with pytest.raises(wardround.InputError, match="same name"):
        wardround.run(study(), sites())


def test_a_site_that_remembers_is_sent_each_part_once(monkeypatch):
    def received():
        return wardround.run(study(model=QUICK_TREES), sites()).results["sites"][0]["traffic"][
            "received_bytes"
        ]

    once = received()
    monkeypatch.setattr(LocalTransport, "sites_remember", False)
    assert once < received() / 1.5


def test_a_closed_journal_is_on_disk_and_one_that_is_absent_has_not_trained(tmp_path):
    assert not has_trained(tmp_path / "journal.jsonl")
    journal = Journal(tmp_path / "journal.jsonl", "study")
    journal.append(5, "a", "request", b"{}")
    file = journal._file
    journal.close()
    assert file.closed and has_trained(journal.path)
