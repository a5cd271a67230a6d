"""The transport's rules, on a scripted network with its own clock."""

import pytest
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from wardround.common.deployment.wire import FORGOTTEN, PARTS_KEPT
from wardround.common.errors import InputError, StudyStopped
from wardround.common.protocol.messages import RECORD, Request
from wardround.server.protocol import time_left
from wardround.server.remote import transport
from wardround.server.remote.progress import Watch, current_progress
from wardround.simulations.local.host import take_identity

NODE = 7


class Network:
    """`fate(copy)` is the seconds until that copy's reply, an error code as a string, or None if it is lost."""

    def __init__(self, monkeypatch, fate, connection=lambda now: "first", waiting=lambda *_: None):
        take_identity()
        monkeypatch.setattr(transport, "time", self)
        self.now, self.fate, self.connection, self.sent, self.said = 0, fate, connection, [], []
        self.transport = transport.RemoteTransport(
            {NODE: "east"}, self.presence, 100, self.said.append, waiting
        )

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def presence(self):
        return {NODE: mark} if (mark := self.connection(self.now)) else {}

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = str(len(self.sent))
            self.sent.append((self.now, message))
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, ids):
        for copy in map(int, ids):
            (time, message), fate = self.sent[copy], self.fate(copy)
            if isinstance(fate, str):
                yield Message(Error(getattr(ErrorCode, fate, FORGOTTEN)), reply_to=message)
            elif fate is not None and self.now >= time + fate:
                yield Message(RecordDict(), reply_to=message)

    def deliver(self, *parts):
        request = (
            Request(run="0" * 32, round=2, brief="", fingerprint=None, tasks=[]).model_dump_json().encode()
        )
        content = RecordDict({RECORD: ConfigRecord({"request": request, "steps": [], "parts": list(parts)})})
        return list(self.transport.deliver(self, [Message(content, NODE, "train", group_id="2")]))


def test_a_lost_request_is_repeated_ever_less_often(monkeypatch):
    network = Network(monkeypatch, lambda copy: 1 if copy == 3 else None)
    assert len(network.deliver()) == 1
    assert [time for time, _ in network.sent] == pytest.approx([0, 30, 90, 210], abs=4)


def test_a_slow_site_is_waited_for_and_two_replies_count_once(monkeypatch):
    network = Network(monkeypatch, lambda _: 0 if network.now > 500 else None)
    assert len(network.deliver()) == 1 < len(network.sent)


def test_a_site_that_connects_anew_is_asked_again_at_once(monkeypatch):
    network = Network(monkeypatch, lambda copy: copy or None, lambda now: "first" if now < 5 else "second")
    assert len(network.deliver()) == 1 and network.now < 8 and not network.said


def test_an_absent_site_is_sent_nothing_and_waited_for_by_name(monkeypatch):
    network = Network(monkeypatch, lambda _: 1, lambda now: now > 90 and "first")
    assert len(network.deliver()) == len(network.sent) == 1
    assert network.said == ["Waiting up to 100 s for east to come online.", "Online now: east."]


@pytest.mark.parametrize(
    ("fate", "connection", "error", "words"),
    [
        (1, lambda _: None, StudyStopped, "waiting 100 s for east"),
        (None, lambda now: now % 20 < 10 and "flickering", StudyStopped, "waiting 100 s for east"),
        (None, lambda _: "first", StudyStopped, "No reply came from east in 2 hours"),
        ("CLIENT_APP_CRASHED", lambda _: "first", StudyStopped, "east failed 3 times"),
        ("INVALID_FAB", lambda _: "first", InputError, "east refuses"),
    ],
)
def test_no_wait_is_endless(monkeypatch, fate, connection, error, words):
    with pytest.raises(error, match=words):
        Network(monkeypatch, lambda _: fate, connection).deliver()


def test_a_shared_part_is_sent_once_and_again_only_to_a_site_that_has_lost_it(monkeypatch):
    network = Network(monkeypatch, lambda copy: "FORGOTTEN" if copy == 2 else 0)
    for part in (b"a", b"b", b"c", b"d"):
        assert len(network.deliver(part)) == 1
    records = [message.content.config_records[RECORD] for _, message in network.sent]
    sent = [(record[PARTS_KEPT], b"".join(record["parts"])) for record in records]
    assert sent == [(0, b"a"), (1, b"b"), (2, b"c"), (0, b"abc"), (3, b"d")] and network.now < 1


def test_the_lead_hears_which_site_a_round_waits_for_and_how_long_is_left(monkeypatch, tmp_path):
    (tmp_path / "state/scratch").mkdir(parents=True)
    said = []
    watch = Watch(tmp_path, lambda *_: None, said.append)
    network = Network(monkeypatch, lambda copy: 4 if copy < 10 else 25, waiting=watch.waiting)
    monkeypatch.setattr(time_left, "time", network)
    for done in range(11):
        watch.round_done(done, 55)
        network.deliver()
    # 45 rounds of 4 s are left.
    assert said == [
        f"Round 11 of about 55 has waited {s} s for east; about 3 minutes left." for s in (5, 10, 20)
    ]
    assert "for east" in current_progress(tmp_path)
    watch.close()
    assert current_progress(tmp_path) is None


def test_a_site_that_does_not_confirm_the_end_of_a_run_is_named(monkeypatch):
    for fate, silent in ((0, []), (None, ["east"])):
        network = Network(monkeypatch, lambda copy, fate=fate: fate if copy else 0)
        network.deliver()
        assert network.transport.end_run(network) == silent and network.now < 15
