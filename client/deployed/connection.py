"""A site's connection to its coordinator: Flower's Fleet API, over TLS with a certificate at each end.

Flower's SuperNode cannot show a client certificate, and starts a process for every message. So a site uses Flower's
client directly. This and the coordinator's `link` are why Flower's version is pinned.
"""

import secrets
import ssl
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import httpx
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat
from flwr.app import Message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import run_from_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.proto.node_pb2 import Node
from flwr.proto.run_pb2 import GetRunRequest
from flwr.supercore.run import Run
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from pydantic import BaseModel

from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.proxy import proxy_for
from wardround.common.deployment.certificates import client_certificate, read_certificates
from wardround.common.deployment.federation import AUTHORITY
from wardround.common.deployment.wire import CLOCK, HELLO, whole

TIMEOUT = httpx.Timeout(30, connect=15)  # Seconds. The coordinator holds a request for a message for less.
FAREWELL_SECONDS = 3


class Hello(BaseModel):
    """What the coordinator says about itself, and what the connection shows."""

    version: str
    protocol: int
    fingerprint: str
    ahead: float  # Seconds, of this machine's clock before the coordinator's.
    expires: datetime


class ForeignAnswer(httpx.HTTPError):
    """An answer that the coordinator's proxy did not give."""


class Connection:
    def __init__(self, kit: SiteKit) -> None:
        self._url, self._key = f"https://{kit.federation.address}", kit.keys
        self._node = Node()
        # It follows no redirect, and takes nothing from the environment but the proxy that the site has named.
        self._web = httpx.Client(
            verify=_tls(kit),
            proxy=proxy_for(kit.federation.address),
            trust_env=False,
            timeout=TIMEOUT,
            limits=httpx.Limits(keepalive_expiry=30),  # A new connection costs two trips more.
            event_hooks={"response": [_require_ours]},
        )
        signer = NodeAuthHttpInterceptor(kit.keys.node, kit.keys.node.public_key())
        self._fleet = fleet_client(self._url, signer, self._web)

    def hello(self) -> Hello:
        with self._web.stream("GET", self._url + HELLO) as response:
            ahead = time.time() - float(response.headers[CLOCK])
            shown = response.extensions["network_stream"].get_extra_info("ssl_object").getpeercert(True)
            response.read()
        expires = x509.load_der_x509_certificate(shown).not_valid_after_utc
        return Hello(**response.raise_for_status().json(), ahead=ahead, expires=expires)

    def join(self) -> None:
        """With the shortest interval, so that a killed site may rejoin after 20 s, not 60."""
        request = fleet.ActivateNodeRequest(
            public_key=self._key.public.node_pem, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )
        self._node = Node(node_id=self._fleet.ActivateNode(request).node_id)

    def beat(self) -> None:
        self._fleet.SendNodeHeartbeat(
            SendNodeHeartbeatRequest(node=self._node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        )

    def pull(self) -> list[ProtoMessage]:
        """The coordinator answers as soon as it has a message, or after some seconds without one."""
        return list(self._fleet.PullMessages(fleet.PullMessagesRequest(node=self._node)).messages_list)

    def push(self, reply: Message) -> None:
        proto, tree = whole(reply)
        request = fleet.PushMessagesRequest(
            node=self._node, messages_list=[proto], message_object_trees=[tree]
        )
        self._fleet.PushMessages(request)

    def run(self, run_id: int) -> Run:
        return run_from_proto(self._fleet.GetRun(GetRunRequest(node=self._node, run_id=run_id)).run)

    def close(self) -> None:
        if self._node.node_id:
            self._web.timeout = httpx.Timeout(FAREWELL_SECONDS)
            with suppress(httpx.HTTPError):
                self._fleet.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self._node.node_id))
        self._web.close()


def fleet_client(url: str, signer: NodeAuthHttpInterceptor, web: httpx.Client) -> FleetHttpClient:
    """Flower's constructor would make a client of its own, and stumble over proxy settings meant for others."""
    client = FleetHttpClient.__new__(FleetHttpClient)
    client._base_url, client._interceptors, client._retry_invoker, client._client = url, (signer,), None, web
    return client


def _require_ours(response: httpx.Response) -> None:
    if CLOCK not in response.headers:
        raise ForeignAnswer(f"{response.status_code} {response.reason_phrase}")


def _tls(kit: SiteKit) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    for authority in read_certificates(kit.folder / AUTHORITY):
        context.load_verify_locations(cadata=authority.public_bytes(Encoding.DER))
    # Python takes a private key only from a file. Its password is only in this process.
    password = secrets.token_hex(32).encode()
    key = kit.keys.node.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site.pem")
        path.write_bytes(client_certificate(kit.keys.public.node_key).public_bytes(Encoding.PEM) + key)
        context.load_cert_chain(path, password=password)
    return context
