"""How a site and its coordinator use Flower's messages, and what the proxy adds to them."""

import secrets

from flwr.app import Message
from flwr.common.serde import message_to_proto
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.proto.message_pb2 import ObjectTree

# Keys of a request's record. The first is how many shared parts the site was sent before, and should still have.
PARTS_KEPT, ENDED_RUN = "kept", "ended"
FORGOTTEN = 1000  # The error code of a site that has lost those parts. Flower's own codes are small.

HELLO = "/wardround/hello"  # The proxy answers it by itself, to the federation's sites.
# Headers of the proxy's answers. The first is on every one, which tells them from a block page.
CLOCK, REFUSAL = "wardround-clock", "wardround-refusal"


def whole(message: Message) -> tuple[ProtoMessage, ObjectTree]:
    """A message with its content inside, which takes one trip over the network.

    Flower's own clients send the content apart, as objects, in four trips or more.
    """
    proto = message_to_proto(message)
    proto.metadata.message_id = secrets.token_hex(32)
    return proto, ObjectTree(object_id=proto.metadata.message_id)
