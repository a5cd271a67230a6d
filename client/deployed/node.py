"""What a site does with each message: it admits only wardround's runs, and gives each a worker of its own."""

from collections.abc import Callable
from typing import NoReturn

from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_from_proto
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.supercore.constant import TaskType
from flwr.supercore.run import Run

from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.line import Line
from wardround.client.deployed.runs import Runs
from wardround.client.deployed.worker import Worker, WorkerEnded
from wardround.common.deployment.bundle import BUNDLE_ID, BUNDLE_VERSION, bundle
from wardround.common.deployment.wire import ENDED_RUN, FORGOTTEN
from wardround.common.protocol.messages import RECORD

FOREIGN = Error(ErrorCode.INVALID_FAB, "it runs only its installed wardround, and no other bundle.")
CRASHED = Error(ErrorCode.CLIENT_APP_CRASHED, "its process failed. The site's log has the details.")
ASK_AGAIN = Error(FORGOTTEN, "it has restarted, and needs the shared parts again.")

IDLE_SECONDS = 3  # Without a request, after which the site tidies up.


def is_ours(run: Run) -> bool:
    described = run.primary_task_type, run.fab_id, run.fab_version, run.fab_hash
    ours = TaskType.SERVER_APP, BUNDLE_ID, BUNDLE_VERSION, bundle().hash_str
    return described == ours and not run.override_config


class Node:
    def __init__(self, kit: SiteKit) -> None:
        self._kit = kit
        self._runs = Runs(kit)
        self._worker: Worker | None = None
        self._admitted: int | None = None  # Flower's id of the last run that was checked.

    def require_ready(self) -> Worker:
        """Raises if the site cannot compute."""
        if self._worker and self._worker.died_idle:
            self.close()
        self._worker = self._worker or Worker(self._kit)
        self._worker.require_ready()
        return self._worker

    def close(self) -> None:
        """End the worker, and with it the harmonized copy of the table."""
        if self._worker:
            self._worker.close()
        self._worker = None

    def attend(self, line: Line, daily: Callable[[], None]) -> NoReturn:
        """Answer requests, until the line meets a fault that waiting does not cure."""
        while True:
            if message := line.receive(IDLE_SECONDS):
                self.serve(message, line)
            else:
                self._tidy(line)
                daily()

    def serve(self, proto: ProtoMessage, line: Line) -> None:
        if (run_id := proto.metadata.run_id) != self._admitted:
            if (run := line.run(run_id)) is None:
                return
            if not is_ours(run):
                details = f"{run.primary_task_type} with the bundle {run.fab_hash}"[:300]
                line.send(self._fail(proto, FOREIGN, details))
                return
            self._admitted = run_id
        line.send(self._reply(proto))

    def _reply(self, proto: ProtoMessage) -> Message:
        message = message_from_proto(proto)
        record = message.content.config_records.get(RECORD) if message.has_content() else None
        if record and ENDED_RUN in record:
            self._runs.end(str(record[ENDED_RUN]), "the run ended")
            self._close_if_used()
            return Message(RecordDict(), reply_to=message)
        if self._worker and self._worker.run != proto.metadata.run_id:
            self._close_if_used()
        try:
            reply = self.require_ready().answer(proto)
        except WorkerEnded as error:
            self.close()
            return self._fail(proto, CRASHED, str(error))
        if not reply.has_error():
            return reply
        if reply.error.code == FORGOTTEN:
            return Message(ASK_AGAIN, reply_to=message)
        return self._fail(
            proto, CRASHED, str(reply.error.reason)[:2000]
        )  # Not made by the gate, so it stays here.

    def _fail(self, proto: ProtoMessage, error: Error, details: str) -> Message:
        self._kit.log().note("refused", told=error.reason, error=details)
        return Message(error, reply_to=message_from_proto(proto))

    def _tidy(self, line: Line) -> None:
        """A worker goes when its run has stopped or lost its key. The next is started ahead of need."""
        self._runs.end_abandoned()
        if self._worker and (run_id := self._worker.run):
            withdrawn = not self._runs.unfinished()
            if withdrawn or line.run(run_id) is None:
                self.close()
        self.require_ready()

    def _close_if_used(self) -> None:
        if self._worker and self._worker.run:
            self.close()
