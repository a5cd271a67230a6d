"""Whether the coordinator's certificates will let sites in, today and in the coming weeks."""

from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wardround.common.deployment.certificates import expiry, read_certificates
from wardround.common.deployment.checks import Check, check_expiry
from wardround.common.deployment.federation import AUTHORITY, SERVER_CERTIFICATE, SERVER_KEY
from wardround.common.deployment.permissions import read_private
from wardround.common.errors import InputError

_RENEW = "Run: wardround provision KITS --renew"


def check_certificates(kit: Path) -> list[Check]:
    files = {"certificate": kit / SERVER_CERTIFICATE, "authority": kit / AUTHORITY}
    return [check_expiry(name, str(path), expiry(path), f"{_RENEW} {name}") for name, path in files.items()]


def certificate_warnings(kit: Path) -> list[str]:
    """Raises if one has expired."""
    checks = check_certificates(kit)
    if failed := [check.text for check in checks if check.state == "failed"]:
        raise InputError(failed[-1])
    return [check.text for check in checks if check.state == "warning"]


def check_keys(kit: Path) -> str:
    certificate = read_certificates(kit / SERVER_CERTIFICATE)[0]
    authority, private = read_certificates(kit / AUTHORITY)[0], read_private(kit / SERVER_KEY)
    try:
        certificate.verify_directly_issued_by(authority)
        fits = load_pem_private_key(private, None).public_key() == certificate.public_key()
    except (ValueError, TypeError, InvalidSignature):
        fits = False
    if not fits:
        raise InputError(
            f"{kit / SERVER_CERTIFICATE}, {SERVER_KEY} and {AUTHORITY} do not belong together. {_RENEW} certificate"
        )
    return f"{SERVER_KEY} is private, and fits {SERVER_CERTIFICATE} and {AUTHORITY}."


def check_clock(kit: Path) -> str:
    """It has nothing better to go by. Each site compares its own clock with this one."""
    now, start = datetime.now(UTC), read_certificates(kit / SERVER_CERTIFICATE)[0].not_valid_before_utc
    if now < start:
        raise InputError(
            f"This machine's date is {now:%Y-%m-%d}, and its certificate begins on {start:%Y-%m-%d}. "
            "Set the clock from a time server (NTP)."
        )
    return f"It is {now:%Y-%m-%d %H:%M:%S} UTC here. Sites must agree with that to 5 s."
