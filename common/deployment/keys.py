"""A site's two private keys, whoever makes them."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)

from wardround.common.deployment.federation import SIGNING, PublicKeys
from wardround.common.deployment.permissions import read_private, write_private
from wardround.common.errors import InputError

NODE_KEY, MASKING_KEY = "keys/node.key", "keys/masking.key"


class PrivateKeys:
    def __init__(self, node: bytes | None = None, masking: bytes | None = None) -> None:
        """New keys, unless given. Flower accepts ECDSA only."""
        self._node = node or ec.generate_private_key(ec.SECP384R1()).private_bytes(
            Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
        )
        self.masking = masking or X25519PrivateKey.generate().private_bytes_raw()
        loaded = load_ssh_private_key(self._node, None)
        if not isinstance(loaded, ec.EllipticCurvePrivateKey):
            raise ValueError("this is not an ECDSA key")
        self.node, node_half = loaded, loaded.public_key()
        masking_half = X25519PrivateKey.from_private_bytes(self.masking).public_key()
        self.public = PublicKeys(
            node_key=node_half.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
            masking_key=masking_half.public_bytes_raw().hex(),
        )

    @classmethod
    def read(cls, kit: Path) -> "PrivateKeys":
        node, masking = (read_private(kit / name) for name in (NODE_KEY, MASKING_KEY))
        try:
            return cls(node, bytes.fromhex(masking.decode()))
        except ValueError:
            raise InputError(f"A key in {kit / 'keys'} is damaged. Restore it, or make new keys.") from None

    def write(self, kit: Path) -> None:
        write_private(kit / NODE_KEY, self._node)
        write_private(kit / MASKING_KEY, self.masking.hex().encode())

    def sign(self, statement: bytes) -> str:
        return self.node.sign(statement, SIGNING).hex()
