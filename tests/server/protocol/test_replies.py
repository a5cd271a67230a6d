"""The coordinator accepts only replies that can be answers to what it asked."""

import json

import numpy as np
import pytest
from simulated import MART, QUICK_TREES, journal_lines, sites, study

import wardround
from wardround.client.privacy.gate import Gate
from wardround.common.errors import StudyStopped
from wardround.common.models.registry import KINDS
from wardround.common.protocol.messages import Reply, allowed_steps
from wardround.common.protocol.moves import RelayStep
from wardround.server.protocol import rounds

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
    ("OwnMetrics", MART, put("shares", array([[1.0, 1.0]])), "other metrics"),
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
