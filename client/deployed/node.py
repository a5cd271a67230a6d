"""Flower's SuperNode behind a door that admits one bundle only.

Flower has no hook for this, so the door replaces the function that opens the SuperNode's connection. This is the
only module at a site that reaches into Flower's internals, and it is why Flower's version is pinned.
"""

import io
import logging
import multiprocessing.forkserver
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from flwr.app import Error, Message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, ErrorCode
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore import heartbeat
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable.inflatable_object import get_object_tree
from flwr.supercore.run import Run, RunNotRunningException
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode import fleet_http_connection, start_client_internal
from flwr.supernode.cli import flower_supernode
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.runtime.run_clientapp import run_clientapp

from wardround.client.deployed.answering import kit_of_this_process
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.service import NOT_ADMITTED, UNTRUSTED
from wardround.common.deployment.bundle import BUNDLE_ID, BUNDLE_VERSION, bundle
from wardround.common.deployment.federation import AUTHORITY
from wardround.common.deployment.flower import acquire, pull_promptly
from wardround.common.deployment.keys import NODE_KEY
from wardround.common.deployment.processes import LOOPBACK, free_port, secret_of
from wardround.common.models.registry import KINDS

FOREIGN = Error(
    ErrorCode.INVALID_FAB, "it runs only the wardround that it has installed, and no other bundle."
)
CRASHED = Error(ErrorCode.CLIENT_APP_CRASHED, "its process failed. The site's log has the details.")

# Each message gets a new process, forked from one that has imported these and has seen no data.
_PRELOAD = [
    __name__,
    "wardround.client.harmonize",
    "lightgbm",
    *(f"wardround.common.models.{k}" for k in KINDS),
]
_WORKERS = multiprocessing.get_context("forkserver")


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


class Door:
    """Stands between the SuperNode and its connection, and offers the same functions."""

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
        """Polls often just after a reply, and at Flower's usual 3 s when nothing has come for a while."""
        since = time.monotonic()
        while True:
            received: tuple[Message, ObjectTree] | None = self._receive()
            if received and self._admit(received[0]):
                self._current = received[0]
                return received
            time.sleep(min(max((time.monotonic() - since) / 10, 0.1), 3))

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
        worker = _WORKERS.Process(
            target=_answer, args=(self._runtime, secret_of(self._kit.folder).read_bytes())
        )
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
    run_clientapp(
        runtime, token, True, parent_pid=node.pid if node else None, runtime_dependency_install=False
    )


def _fleet_client(kit: SiteKit) -> type[FleetHttpClient]:
    class Client(FleetHttpClient):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._client.follow_redirects = False  # A site dials its coordinator and nobody else.

        def ActivateNode(self, request: Any) -> Any:
            """Flower ends every failure to join with the same status, and the cures differ."""
            try:
                response = super().ActivateNode(request)
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in (
                    502,
                    503,
                    504,
                ):  # The proxy's, while the SuperLink is down.
                    os._exit(NOT_ADMITTED)
                raise
            except httpx.ConnectError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    os._exit(UNTRUSTED)
                raise
            print(f"{kit.name} is online at {kit.federation.address}.", file=sys.stderr)
            return response

        def SendNodeHeartbeat(self, request: Any) -> Any:
            response = super().SendNodeHeartbeat(request)
            kit.heartbeat.touch()
            return response

    return Client


def main() -> None:
    kit, port, connect = kit_of_this_process(), free_port(), fleet_http_connection.http_request_response

    @contextmanager
    def connect_through_door(*arguments: Any) -> Iterator[tuple[Any, ...]]:
        with connect(*arguments) as connection:
            yield Door(kit, f"{LOOPBACK}:{port}", connection).functions()

    _replace(start_client_internal, "http_request_response", connect_through_door)
    _replace(fleet_http_connection, "FleetHttpClient", _fleet_client(kit))
    for module in (fleet_http_connection, heartbeat):  # A killed site may rejoin after 20 s, not 60.
        _replace(module, "HEARTBEAT_DEFAULT_INTERVAL", HEARTBEAT_MIN_INTERVAL)
    pull_promptly()
    logging.disable(logging.INFO)
    _WORKERS.set_forkserver_preload(_PRELOAD)
    multiprocessing.forkserver.ensure_running()
    sys.argv[1:] = [
        f"--superlink={kit.federation.address}",
        f"--root-certificates={kit.folder / AUTHORITY}",
        f"--auth-supernode-private-key={kit.folder / NODE_KEY}",
        f"--host={LOOPBACK}",
        f"--port={port}",
        "--isolation=process",  # Flower starts nothing by itself: no agent, model or connector task.
        f"--superexec-auth-secret-file={secret_of(kit.folder)}",
    ]
    try:
        flower_supernode()
    except Exception:
        traceback.print_exc()
    finally:  # After an error, a thread of Flower's would keep the process alive, and offline, for ever.
        os._exit(1)


def _replace(module: object, name: str, value: object) -> None:
    getattr(module, name)  # In another release of Flower, fail rather than run without the door.
    setattr(module, name, value)
