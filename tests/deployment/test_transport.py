"""The transport's rules, on a scripted network with its own clock."""

import pytest
from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from wardround.common.errors import InputError, StudyStopped
from wardround.server.remote import transport
from wardround.simulations.local.host import take_identity

NODE = 7


class Network:
    """`fate(copy)` is the seconds until that copy's reply, an error code as a string, or None if it is lost."""

    def __init__(self, monkeypatch, fate, connection=lambda now: "first"):
        take_identity()
        monkeypatch.setattr(transport, "time", self)
        self.now, self.fate, self.connection, self.sent, self.said = 0, fate, connection, [], []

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
                yield Message(Error(getattr(ErrorCode, fate)), reply_to=message)
            elif fate is not None and self.now >= time + fate:
                yield Message(RecordDict(), reply_to=message)

    def deliver(self):
        bearer = transport.RemoteTransport({NODE: "east"}, self.presence, 100, self.said.append)
        return list(bearer.deliver(self, [Message(RecordDict(), NODE, "train", group_id="2")]))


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
