"""Flower's Grid, with each message's content inside it."""

from collections.abc import Iterable

from flwr.app import Message
from flwr.common.serde import message_from_proto
from flwr.proto.runtime_pb2 import PullAppMessagesRequest, PushAppMessagesRequest
from flwr.superlink.grid import HttpGrid

from wardround.common.deployment.wire import whole


class WholeMessageGrid(HttpGrid):
    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        if not (parcels := [whole(message) for message in messages]):
            return []
        protos, trees = zip(*parcels, strict=True)
        request = PushAppMessagesRequest(messages_list=protos, message_object_trees=trees)
        return list(self._runtime_client.PushMessages(request).message_ids)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Waits a moment for the first, if none is there."""
        pulled = self._runtime_client.PullMessages(PullAppMessagesRequest(message_ids=message_ids))
        return [message_from_proto(proto) for proto in pulled.messages_list]
