"""Why a site cannot reach its coordinator, and what to ask the IT department for."""

import socket
import ssl
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import httpx
from cryptography import x509

from wardround import __version__
from wardround.client.deployed.connection import TIMEOUT, ForeignAnswer, Hello
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.proxy import proxy_for, without_password
from wardround.common.deployment.certificates import AUTHORITY_NAME
from wardround.common.deployment.checks import Check, check_expiry
from wardround.common.deployment.federation import AUTHORITY, FEDERATION, split_address
from wardround.common.deployment.wire import REFUSAL
from wardround.common.protocol.messages import PROTOCOL

MOST_AHEAD, MOST_BEHIND = 5, 300  # Seconds. Flower refuses a request whose time is further from its own.
_NOT_YET_VALID, _EXPIRED, _OTHER_NAME = (9,), (10,), (62, 64)  # OpenSSL's codes.
_NOT_TLS = (
    "WRONG_VERSION_NUMBER",
    "RECORD_LAYER_FAILURE",
    "TLSV1_ALERT_PROTOCOL_VERSION",
    "UNSUPPORTED_PROTOCOL",
)
_OUR_KIND = f"CN={AUTHORITY_NAME}"
_RENEW = "Ask the coordinator to renew it."

E = TypeVar("E", bound=BaseException)


class Fault(NamedTuple):
    check: str  # Of `wardround doctor`.
    text: str
    lasting: bool = False  # Whether somebody must change this site's settings or its network first.


def explain_fault(error: httpx.HTTPError, kit: SiteKit) -> Fault:
    address = kit.federation.address
    proxy = proxy_for(address)
    if isinstance(error, httpx.HTTPStatusError):
        return _from_coordinator(error.response, kit)
    if isinstance(error, httpx.ProxyError) and proxy:
        return _from_proxy(str(error), proxy, address)
    if isinstance(error, ForeignAnswer):
        if not _issuer(_shown_certificate(kit)).startswith(_OUR_KIND):
            return _blocked(f"with the status {error}", address)
        return Fault("versions", "The coordinator runs an earlier release of wardround. Ask it to upgrade.")
    if rejected := _cause(error, ssl.SSLCertVerificationError):
        return _from_certificate(rejected.verify_code, kit)
    if (broken := _cause(error, ssl.SSLError)) and broken.reason in _NOT_TLS:
        return _blocked("without TLS 1.3", address)
    if _cause(error, socket.gaierror):
        host = proxy.host if proxy else split_address(address)[0]
        cure = "Check its spelling in HTTPS_PROXY." if proxy else _maybe_proxy("add the name to the DNS")
        return Fault("name resolution", f"The name {host} cannot be resolved (DNS) on this machine. {cure}")
    reason = str(error) or "no answer in time"
    if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return Fault("connection", f"The connection to {address} was lost ({reason}).")
    if proxy:
        text = f"No connection could be made through the proxy {without_password(proxy)} ({reason})."
        return Fault("proxy", f"{text} Ask IT for its address and port, and whether it allows {address}.")
    cure = _maybe_proxy(f"allow outbound connections to {address} in the firewall")
    return Fault("connection", f"{address} cannot be reached ({reason}). The coordinator may be down. {cure}")


def clock_fault(hello: Hello) -> Fault | None:
    if -MOST_BEHIND < hello.ahead < MOST_AHEAD:
        return None
    return Fault(
        "clock",
        f"This machine's clock is {abs(hello.ahead):,.0f} s {'ahead of' if hello.ahead > 0 else 'behind'} the "
        f"coordinator's. It may be {MOST_AHEAD} s ahead or {MOST_BEHIND} s behind. Ask IT to set it from a time "
        "server (NTP). If it is right, tell the coordinator.",
    )


def version_fault(hello: Hello) -> Fault | None:
    if hello.protocol == PROTOCOL:
        return None
    return Fault(
        "versions",
        f"The coordinator runs wardround {hello.version} with protocol {hello.protocol}, and this site runs "
        f"{__version__} with protocol {PROTOCOL}. Install the same release on both sides.",
    )


def check_certificate(hello: Hello) -> Check:
    return check_expiry("certificate", "The coordinator's certificate", hello.expires, _RENEW)


def _maybe_proxy(request: str) -> str:
    return f"If this network has an outbound proxy, set HTTPS_PROXY. Otherwise ask IT to {request}."


def _blocked(how: str, address: str) -> Fault:
    text = (
        f"Something other than the coordinator answered, {how}. It is probably the block page of a web filter. "
        f"Ask IT to allow {address}, without TLS inspection."
    )
    return Fault("TLS", text, lasting=True)


def _from_coordinator(response: httpx.Response, kit: SiteKit) -> Fault:
    refusal, _, seen_as = response.headers.get(REFUSAL, "").partition(" ")
    if refusal == "address":
        text = (
            f"The coordinator does not allow connections from {seen_as}, which is this site's address as it is seen "
            "from outside. Ask IT for all of the hospital's outbound addresses, and send them to the coordinator."
        )
        return Fault("admission", text, lasting=True)
    if refusal or response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.PRECONDITION_FAILED):
        why = "Its key was revoked, or never added. Ask the coordinator."
        why = why if refusal else "Another copy of this kit may be online. Stop that one."
        return Fault("admission", f"The coordinator does not admit {kit.name}. {why}", lasting=True)
    return Fault("connection", f"The coordinator is not ready (status {response.status_code}).")


def _from_proxy(answer: str, proxy: httpx.URL, address: str) -> Fault:
    told = f"The proxy {without_password(proxy)}"
    if answer.startswith("407"):
        fault = "does not accept this user name and password" if proxy.username else "asks for a password"
        text = (
            f"{told} {fault} (407). Ask IT for an account with Basic authentication, or to let this machine reach "
            f"{address} without one. NTLM and Kerberos are not supported. Give an account as "
            "HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT."
        )
        return Fault("proxy", text, lasting=True)
    if answer.startswith("5"):
        text = f"{told} cannot reach {address} ({answer[:80]}). The coordinator may be down."
        return Fault(
            "proxy", f"{text} Otherwise ask IT whether the proxy can resolve and reach that address."
        )
    text = f"{told} blocks {address} ({answer[:80]}). Ask IT to allow CONNECT to that host and that port."
    return Fault("proxy", text, lasting=True)


def _from_certificate(code: int, kit: SiteKit) -> Fault:
    address, shown = kit.federation.address, _shown_certificate(kit)
    issuer = _issuer(shown)
    if code in _OTHER_NAME:
        text = f"The certificate at {address} is for another name. Ask the coordinator for the current {FEDERATION}."
        return Fault("TLS", text, lasting=True)
    if code in _EXPIRED and (authority := kit.check_authority()).state == "failed":
        return Fault("authority", authority.text)
    if code in _EXPIRED:
        day = f" on {shown.not_valid_after_utc:%Y-%m-%d}" if shown else ""
        return Fault("certificate", f"The coordinator's certificate expired{day}. {_RENEW}")
    if code in _NOT_YET_VALID:
        text = "This machine's date is before the start of the coordinator's certificate. Ask IT to set its clock."
        return Fault("clock", text)
    text = f"The certificate at {address} is not signed by {kit.folder / AUTHORITY}, but by {issuer}. Nothing was sent."
    if issuer.startswith(_OUR_KIND):
        return Fault("TLS", f"{text} Ask the coordinator for the current {AUTHORITY}.", lasting=True)
    cure = f"Ask IT to exempt {address} from TLS inspection. Do not add their certificate to {AUTHORITY}."
    return Fault("TLS", f"{text} A proxy or firewall is probably inspecting TLS. {cure}", lasting=True)


def _issuer(shown: x509.Certificate | None) -> str:
    return shown.issuer.rfc4514_string()[:200] if shown else "an unknown authority"


def _shown_certificate(kit: SiteKit) -> x509.Certificate | None:
    """Whatever the other end shows. The connection is dropped after the handshake, before any request."""
    shown: list[bytes] = []

    def watch(event: str, details: dict[str, Any]) -> None:
        if event.endswith("start_tls.complete"):
            shown[:] = [details["return_value"].get_extra_info("ssl_object").getpeercert(True)]
        elif event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
            raise httpx.ConnectError("dropped")

    address = kit.federation.address
    web = httpx.Client(verify=False, proxy=proxy_for(address), trust_env=False, timeout=TIMEOUT)
    with web, suppress(httpx.HTTPError):
        web.get(f"https://{address}", extensions={"trace": watch})
    return x509.load_der_x509_certificate(shown[0]) if shown else None


def _cause(error: BaseException | None, kind: type[E]) -> E | None:
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error
