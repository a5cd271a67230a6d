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
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wardround.common.deployment.processes import LOOPBACK

AUTHORITY_DAYS, SERVER_DAYS = 3650, 825  # Some TLS clients refuse a server's certificate that lasts longer.
Pair = tuple[str, str]  # A private key and its certificate, as PEM.


def new_authority() -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"wardround federation {secrets.token_hex(4)}")
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _draft(name, name, key, AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return _pem(key, certificate.sign(key, SHA256()))


def new_server(host: str, authority: Pair) -> Pair:
    """Also good for loopback, where `wardround run` meets the SuperLink."""
    signer = load_pem_private_key(authority[0].encode(), None)
    issuer = x509.load_pem_x509_certificate(authority[1].encode())
    if not isinstance(signer, ec.EllipticCurvePrivateKey) or signer.public_key() != issuer.public_key():
        raise ValueError("the key is not this authority's")
    key = ec.generate_private_key(ec.SECP256R1())
    names = [_host(name) for name in dict.fromkeys([host, LOOPBACK])]
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = (
        _draft(_name("wardround coordinator"), issuer.subject, key, SERVER_DAYS)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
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


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> Pair:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), certificate.public_bytes(Encoding.PEM).decode()
