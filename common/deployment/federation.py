"""The one public file that every kit holds: where the coordinator is, and each site's public keys."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import tomlkit
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePublicKey
from cryptography.hazmat.primitives.hashes import SHA384
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key
from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from wardround.common.deployment.certificates import read_certificates
from wardround.common.errors import InputError
from wardround.common.io.files import explain, read_toml, write_text
from wardround.common.study.variables import Settings

FEDERATION, AUTHORITY = "federation.toml", "ca.crt"
SERVER_KEY, SERVER_CERTIFICATE = "server.key", "server.crt"  # In the coordinator's kit only.
MAX_SITES = 500
SIGNING = ECDSA(SHA384())


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,62}", name):
        raise ValueError(f"{name!r} cannot name a site. Use up to 63 letters, digits, - and _.")
    return name


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]{0,252}):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 65536:
        raise InputError(
            f"{address!r} is not an address. Write it as HOST:PORT, such as study.example.org:8443."
        )
    return found[1], int(found[2])


SiteName = Annotated[str, AfterValidator(_check_name)]


class PublicKeys(Settings):
    node_key: str  # Proves the site's identity to the coordinator.
    masking_key: str = Field(pattern="^[0-9a-f]{64}$")

    @field_validator("node_key")
    @classmethod
    def _is_elliptic(cls, text: str) -> str:
        try:
            key = load_ssh_public_key(text.encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, EllipticCurvePublicKey):
            raise ValueError("this is not an ECDSA public key. Make the keys with `wardround keys`.")
        return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()

    @property
    def node_pem(self) -> bytes:
        """The node key as Flower lists it."""
        key = load_ssh_public_key(self.node_key.encode())
        return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    def signed(self, statement: bytes, signature: str) -> bool:
        key = load_ssh_public_key(self.node_key.encode())
        assert isinstance(key, EllipticCurvePublicKey)
        try:
            key.verify(bytes.fromhex(signature), statement, SIGNING)
        except (InvalidSignature, ValueError):
            return False
        return True


class SiteList(Settings):
    """Sites by name. A site that makes its own keys sends a list of one."""

    format: Literal[1] = 1
    sites: dict[SiteName, PublicKeys] = Field({}, max_length=MAX_SITES)

    @model_validator(mode="after")
    def _sites_are_distinct(self) -> Self:
        keys = [key for own in self.sites.values() for key in (own.node_key, own.masking_key)]
        if len(set(keys)) < len(keys):
            raise ValueError("two sites have the same key. Give each its own.")
        if len({name.casefold() for name in self.sites}) < len(self.sites):
            raise ValueError("two sites' names differ only in upper and lower case. Rename one.")
        return self

    @classmethod
    def of(cls, content: Mapping[str, object], source: object) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise explain(error, source) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(read_toml(path), path)

    def write(self, path: Path, *, overwrite: bool = False) -> None:
        text = "# Written by wardround. Nothing in this file is secret.\n" + tomlkit.dumps(self.model_dump())
        write_text(path, text, overwrite=overwrite)


class Federation(SiteList):
    address: str
    revoked: list[str] = []  # Node keys that may never come back.

    @field_validator("address")
    @classmethod
    def _is_address(cls, address: str) -> str:
        split_address(address)
        return address

    @classmethod
    def of_kit(cls, kit: Path) -> Self:
        if not (kit / FEDERATION).exists():
            raise InputError(
                f"{kit.absolute()} is not a kit: it has no {FEDERATION}. "
                "With --kit, name a folder that `wardround provision` wrote."
            )
        return cls.read(kit / FEDERATION)


def fingerprint(kit: Path) -> str:
    """Short enough to read out on the telephone: whom a kit connects to, whom it trusts, and every site's keys."""
    federation = Federation.of_kit(kit)
    sites = sorted((name, own.node_key, own.masking_key) for name, own in federation.sites.items())
    # Not the file's bytes, since Windows and mail programs change the ends of its lines.
    trusted = sorted(each.public_bytes(Encoding.DER) for each in read_certificates(kit / AUTHORITY))
    digits = hashlib.sha256(repr((federation.address, trusted, sites)).encode()).hexdigest()
    return " ".join(digits[i : i + 4] for i in range(0, 32, 4))


def is_coordinator(kit: Path) -> bool:
    return (kit / SERVER_CERTIFICATE).exists()
