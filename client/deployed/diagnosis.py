"""The checks of `wardround doctor` at a site. They send no study data, and do not disturb a running site."""

from contextlib import closing
from pathlib import Path

import httpx

from wardround.client.deployed.approvals import SHORT, Approvals
from wardround.client.deployed.connection import Connection
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.network_faults import (
    check_certificate,
    clock_fault,
    explain_fault,
    version_fault,
)
from wardround.client.deployed.proxy import proxy_for, without_password
from wardround.client.deployed.table import describe_table
from wardround.common.deployment.checks import Check, attempt, check_disk, check_openmp, check_versions
from wardround.common.deployment.federation import FEDERATION, fingerprint
from wardround.common.errors import InputError

# In the order in which a connection meets them. Each is reached only if those before it pass.
STAGES = (
    "name resolution",
    "proxy",
    "connection",
    "TLS",
    "certificate",
    "admission",
    "clock",
    "versions",
    "fingerprint",
)


def diagnose_site(folder: Path, data: Path | str | None) -> list[Check]:
    kit = SiteKit(folder, data)
    keys = attempt("keys", lambda: f"They are private, and {FEDERATION} lists them as {kit.name}.")
    authority = attempt("authority", kit.check_authority)
    found = _network(kit) if "failed" not in (keys.state, authority.state) else []
    network = {name: Check(name, "not checked", "Cure the failed check first.") for name in STAGES}
    network |= {check.name: check for check in found}
    if (installed := attempt("versions", check_versions)).state == "failed":
        network["versions"] = installed
    return [
        keys,
        authority,
        *network.values(),
        attempt("table", lambda: describe_table(kit.data)),
        attempt("approvals", lambda: _approvals(kit)),
        attempt("disk", lambda: check_disk(kit.state)),
        attempt("OpenMP", check_openmp),
    ]


def _network(kit: SiteKit) -> list[Check]:
    address = kit.federation.address
    try:
        proxy = proxy_for(address)
    except InputError as error:
        return [Check("proxy", "failed", str(error))]
    passed = [
        Check(
            "name resolution",
            "ok",
            "The proxy's name resolves." if proxy else "The coordinator's name resolves.",
        ),
        Check(
            "proxy", "ok", f"{without_password(proxy)} lets this site through." if proxy else "None is used."
        ),
        Check("connection", "ok", f"{address} answers."),
        Check("TLS", "ok", "It is the federation's own coordinator, and nothing inspects the traffic."),
    ]
    try:
        with closing(Connection(kit)) as connection:
            hello = connection.hello()
    except httpx.HTTPError as error:
        fault = explain_fault(error, kit)
        reached = STAGES.index("TLS" if fault.check == "clock" else fault.check)
        return [*passed[:reached], Check(fault.check, "failed", fault.text)]
    passed += [
        check_certificate(hello),
        Check("admission", "ok", f"The coordinator knows {kit.name}, and allows its address."),
        Check("clock", "ok", f"It differs from the coordinator's by {abs(hello.ahead):.1f} s."),
        Check(
            "versions",
            "ok",
            f"Both sides speak protocol {hello.protocol}. The coordinator runs {hello.version}.",
        ),
        _fingerprint(fingerprint(kit.folder), hello.fingerprint),
    ]
    faults = filter(None, [clock_fault(hello), version_fault(hello)])
    return passed + [Check(fault.check, "failed", fault.text) for fault in faults]


def _fingerprint(own: str, coordinators: str) -> Check:
    if own == coordinators:
        return Check("fingerprint", "ok", f"{own}. Compare it with another site's, by telephone.")
    text = f"{own}, and the coordinator has {coordinators}. Ask for the current {FEDERATION} and ca.crt."
    return Check("fingerprint", "warning", text)


def _approvals(kit: SiteKit) -> Check:
    approvals = Approvals(kit)
    states = {study.digest[:SHORT]: approvals.state_with_table(study) for study in approvals.known()}
    if not states:
        return Check("approvals", "warning", "No study is approved yet. Run: wardround approve study.toml")
    text = "; ".join(f"{study}: {state}" for study, state in states.items())
    if set(states.values()) == {"approved"}:
        return Check("approvals", "ok", f"{text}.")
    return Check("approvals", "warning", f"{text}. Review a study with: wardround approve HASH")
