"""The federation's own certificate authority, and the coordinator's TLS certificate."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID

from wardround.common.deployment.certificates import AUTHORITY_NAME, named

AUTHORITY_DAYS, SERVER_DAYS = 3650, 825  # Some TLS clients refuse a server's certificate that lasts longer.
Pair = tuple[str, str]  # A private key and its certificate, as PEM.


def new_authority(former: Pair | None = None) -> Pair:
    """One that renews a `former` keeps its key and name, so a site is served with either until it has the new one."""
    if former:
        key, name = _signer(former)
    else:
        key, name = ec.generate_private_key(ec.SECP256R1()), named(f"{AUTHORITY_NAME} {secrets.token_hex(4)}")
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _draft(name, name, key, AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return _pem(key, certificate.sign(key, SHA256()))


def new_server(host: str, authority: Pair, days: int = SERVER_DAYS) -> Pair:
    signer, issuer = _signer(authority)
    key = ec.generate_private_key(ec.SECP256R1())
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        _draft(named("wardround coordinator"), issuer, key, days)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName([_host(host)]), critical=False)
        .add_extension(signed_by, critical=False)
    )
    return _pem(key, certificate.sign(signer, SHA256()))


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - timedelta(1)  # A site's clock may be behind.
    serial = x509.random_serial_number()
    draft = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, start, start + timedelta(days))
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _signer(authority: Pair) -> tuple[ec.EllipticCurvePrivateKey, x509.Name]:
    key = load_pem_private_key(authority[0].encode(), None)
    certificate = x509.load_pem_x509_certificate(authority[1].encode())
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise ValueError("the key is not this authority's")
    return key, certificate.subject


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> Pair:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), certificate.public_bytes(Encoding.PEM).decode()
