"""Pairwise masks that cancel in the total (secure aggregation: Bonawitz et al. 2017, without dropout recovery)."""

import hmac
from collections.abc import Collection

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from wardround.client.privacy.keystream import Keystream
from wardround.common.errors import Refusal
from wardround.common.protocol.mask_groups import KEY_WORDS, MaskGroup
from wardround.common.protocol.records import Words

REACH = 2  # A simulated site pairs with this many on each side of it in a ring.


def in_ring(place: int, count: int, reach: int) -> set[int]:
    return {(place + step) % count for step in range(-reach, reach + 1)} - {place}


class MaskingKey:
    """For one run. This one serves simulated sites, which trust each other. A real site has a `RunKey`."""

    signature = ""

    def __init__(self, private: bytes | None = None) -> None:
        self._private = (
            X25519PrivateKey.from_private_bytes(private) if private else X25519PrivateKey.generate()
        )
        self._streams: dict[str, Keystream] = {}
        self.private = self._private.private_bytes_raw()
        self.public = self._private.public_key().public_bytes_raw().hex()
        self.own = Keystream(hmac.digest(self.private, b"own stream", "sha256"))  # Shared with nobody.

    def fingerprint(self, content: bytes) -> str:
        """Keyed, so that nobody can test a guess at the content against it."""
        return hmac.digest(self.private, content, "sha256").hex()[:32]

    def mask(self, words: Words, name: str, mask_group: MaskGroup, label: str) -> Words:
        """`label` names the run and the request, so a retry gets the same mask and nothing else does."""
        me = mask_group.position[name]
        if mask_group.keys[me] != self.public:
            raise Refusal("its masking key has changed since the study began. Start the study again.")
        masked = words.copy()
        for other in self.neighbours(mask_group, me):
            stream = self._shared_with(mask_group, other).words(label, len(words))
            (np.add if me < other else np.subtract)(masked, stream, out=masked)
        return masked

    def neighbours(self, mask_group: MaskGroup, me: int) -> Collection[int]:
        """The sites with which this one shares a mask. A small ring keeps a simulation of 2,000 sites fast."""
        return in_ring(me, len(mask_group.names), REACH)

    def pad(self, mask_group: MaskGroup, run: str) -> Words:
        """What a mask group's first site adds to its part of their key."""
        return self.own.words(f"pad {run} {mask_group.label}", KEY_WORDS)

    def seals(self, mask_group: MaskGroup, run: str) -> Words:
        """At the first site: what swaps its pad for one that each partner can take off."""
        pads = [self._seal(mask_group, other, run) for other in range(len(mask_group.names))]
        return np.array(pads) - self.pad(mask_group, run)

    def unseal(self, name: str, mask_group: MaskGroup, run: str) -> bytes:
        """The mask group's common key."""
        if mask_group.sealed is None:
            raise Refusal("it was asked for a sum before its partners had agreed on the key of their noise.")
        return bytes(
            (mask_group.sealed[mask_group.position[name]] - self._seal(mask_group, 0, run)).tobytes()
        )

    def _seal(self, mask_group: MaskGroup, other: int, run: str) -> Words:
        return self._shared_with(mask_group, other).words(f"seal {run} {mask_group.label}", KEY_WORDS)

    def _shared_with(self, mask_group: MaskGroup, other: int) -> Keystream:
        if (public := mask_group.keys[other]) not in self._streams:
            secret = self._agree(mask_group.names[other], public)
            key = HKDF(SHA256(), length=32, salt=None, info=b"wardround masks").derive(secret)
            self._streams[public] = Keystream(key)
        return self._streams[public]

    def _agree(self, name: str, public: str) -> bytes:
        return exchange(self._private, public)


def exchange(private: X25519PrivateKey, public: str) -> bytes:
    return private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
