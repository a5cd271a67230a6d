"""The filter between Flower's SuperNode and its connection, which admits one bundle only."""

import io
import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable.inflatable_object import get_object_tree
from flwr.supercore.run import Run, RunNotRunningException
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.runtime.run_clientapp import run_clientapp

from wardround.client.deployed.kit import SiteKit
from wardround.common.deployment.bundle import BUNDLE_ID, BUNDLE_VERSION, bundle
from wardround.common.deployment.flower import acquire
from wardround.common.deployment.processes import secret_of

FOREIGN = Error(ErrorCode.INVALID_FAB, "it runs only its installed wardround, and no other bundle.")
CRASHED = Error(ErrorCode.CLIENT_APP_CRASHED, "its process failed. The site's log has the details.")

WORKERS = multiprocessing.get_context("forkserver")
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 3  # Seconds between polls. The second is Flower's usual pause.


def is_ours(run: Run) -> bool:
    described = run.primary_task_type, run.fab_id, run.fab_version, run.fab_hash
    ours = TaskType.SERVER_APP, BUNDLE_ID, BUNDLE_VERSION, bundle().hash_str
    return described == ours and not run.override_config


def _tidily(function: Callable[..., Any]) -> Callable[..., Any]:
    """When a run ends while its message arrives, Flower's own exception slips past its clean-up.

    The message would stay queued, and each later one would get the reply to the one before.
    """

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except RunNotRunningException:
            raise RuntimeError("its run has ended") from None

    return call


class TaskFilter:
    """Sits between the SuperNode and its connection, and offers the same functions."""

    def __init__(self, kit: SiteKit, runtime: str, connection: tuple[Any, ...]) -> None:
        self._kit, self._runtime = kit, runtime
        self._node, self._receive, self._send, self._get_run, _, *rest = connection
        pull_object, self._push_object, confirm = rest
        self._pull_object, self._confirm = _tidily(pull_object), _tidily(confirm)
        self._admitted: dict[int, Run] = {}

    def functions(self) -> tuple[Any, ...]:
        # The SuperNode gets the run that was checked, and this site's own bundle. None is ever downloaded.
        checked = self._admitted.__getitem__, lambda *_: bundle()
        return self._node, self.receive, self.send, *checked, self._pull_object, self._push_object, self.work

    def receive(self) -> tuple[Message, ObjectTree]:
        """Pauses for a tenth of the time waited so far, so it polls often just after a reply."""
        since = time.monotonic()
        while True:
            received: tuple[Message, ObjectTree] | None = self._receive()
            if received and self._admit(received[0]):
                self._current = received[0]
                return received
            time.sleep(min(max((time.monotonic() - since) / 10, SHORTEST_PAUSE), LONGEST_PAUSE))

    def _admit(self, message: Message) -> bool:
        run_id = message.metadata.run_id
        run = self._admitted.get(run_id) or self._get_run(run_id)
        if is_ours(run):
            self._admitted[run_id] = run
        else:
            self._fail(message, FOREIGN, f"{run.primary_task_type} with the bundle {run.fab_hash}"[:300])
        return run_id in self._admitted

    def work(self, run_id: int, message_id: str) -> None:
        """The SuperNode calls this once it holds a whole message."""
        self._confirm(run_id, message_id)
        secret = secret_of(self._kit.folder).read_bytes()
        worker = WORKERS.Process(target=_answer, args=(self._runtime, secret))
        worker.start()
        worker.join()
        if worker.exitcode:
            details = f"The answering process ended with status {worker.exitcode}."
            try:
                self._fail(self._current, CRASHED, details)
            finally:  # The SuperNode would wait for ever, or hold a stale reply. Start afresh.
                sys.exit(1)

    def send(self, reply: Message, tree: ObjectTree, seconds: float) -> Any:
        if reply.has_error():  # Not made by the gate, so its text may not leave.
            self._fail(self._current, CRASHED, str(reply.error.reason)[:2000])
            return set(), ""
        return self._send(reply, tree, seconds)

    def _fail(self, message: Message, error: Error, details: str) -> None:
        self._kit.log().note("refused", told=error.reason, error=details)
        run_id = message.metadata.run_id
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run_id, self._node, 1
        reply = Message(error, reply_to=message)
        reply.metadata.__dict__["_message_id"] = reply.object_id
        wanted, session = self._send(reply, get_object_tree(reply), 0.0)
        if wanted:
            self._push_object(run_id, session, reply.object_id, reply.deflate())


def _answer(runtime: str, secret: bytes) -> None:
    sys.stdout = io.StringIO()  # Flower announces the bundle's installation there.
    token = acquire(TaskType.CLIENT_APP, runtime, None, secret).token
    node = multiprocessing.parent_process()
    parent = node.pid if node else None
    run_clientapp(runtime, token, True, parent_pid=parent, runtime_dependency_install=False)
