"""Reading a kit's certificates, and the client certificate that stands for a site's node key."""

from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from cryptography.x509.oid import NameOID

from wardround.common.errors import InputError
from wardround.common.io.files import explained

AUTHORITY_NAME = "wardround federation"  # How the name of every federation's authority begins.


def named(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def read_certificates(path: Path) -> list[x509.Certificate]:
    cure = "Copy it again from the folder that `wardround provision` wrote."
    with explained(f"read {path}", cure):
        content = path.read_bytes()
    try:
        return x509.load_pem_x509_certificates(content)
    except ValueError:
        raise InputError(f"{path} is not a certificate. {cure}") from None


def expiry(path: Path) -> datetime:
    return max(certificate.not_valid_after_utc for certificate in read_certificates(path))


@lru_cache(maxsize=1024)
def client_certificate(node_key: str) -> x509.Certificate:
    """The same bytes for whoever knows the public key, so the coordinator pins it and nobody has to issue it.

    Its signature is by a key that everybody knows, and means nothing. TLS proves that the site has the private key.
    """
    key = load_ssh_public_key(node_key.encode())
    assert isinstance(key, EllipticCurvePublicKey)
    always = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    draft = x509.CertificateBuilder(named("wardround"), named("wardround site"), key, 1, *always)
    return draft.sign(Ed25519PrivateKey.from_private_bytes(bytes(32)), None)
