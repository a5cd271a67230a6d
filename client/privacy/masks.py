"""Pairwise masks that cancel in the total (secure aggregation: Bonawitz et al. 2017, without dropout recovery)."""

import hmac
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from wardround.client.privacy.keystream import Keystream
from wardround.common.errors import Refusal
from wardround.common.protocol.mask_groups import KEY_WORDS, MaskGroup
from wardround.common.protocol.records import Words

REACH = 2  # A site pairs with this many on each side of it in a ring, so the cost stays linear.


class MaskingKey:
    def __init__(self, private: bytes | None = None, pinned: Mapping[str, str] | None = None) -> None:
        """With `pinned`, only those sites and public keys are accepted as partners."""
        self._private = (
            X25519PrivateKey.from_private_bytes(private) if private else X25519PrivateKey.generate()
        )
        self._pinned = pinned
        self._streams: dict[str, Keystream] = {}
        self.private = self._private.private_bytes_raw()
        self.public = self._private.public_key().public_bytes_raw().hex()
        self.own = Keystream(hmac.digest(self.private, b"own stream", "sha256"))  # Shared with nobody.

    def fingerprint(self, content: bytes) -> str:
        """Keyed, so that nobody can test a guess at the content against it."""
        return hmac.digest(self.private, content, "sha256").hex()[:32]

    def mask(self, words: Words, name: str, mask_group: MaskGroup, label: str) -> Words:
        """`label` names the run and the request, so a retry gets the same mask and nothing else does."""
        me, count = mask_group.position[name], len(mask_group.names)
        if mask_group.keys[me] != self.public:
            raise Refusal("its masking key has changed since the study began. Start the study again.")
        masked = words.copy()
        for other in {(me + step) % count for step in range(-REACH, REACH + 1)} - {me}:
            stream = self._shared_with(mask_group, other).words(label, len(words))
            (np.add if me < other else np.subtract)(masked, stream, out=masked)
        return masked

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
        name, public = mask_group.names[other], mask_group.keys[other]
        if self._pinned is not None and self._pinned.get(name) != public:
            raise Refusal(
                f"this masking key for {name!r} is not the one pinned in its kit. Give it the current list of keys."
            )
        if public not in self._streams:
            secret = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
            key = HKDF(SHA256(), length=32, salt=None, info=b"wardround masks").derive(secret)
            self._streams[public] = Keystream(key)
        return self._streams[public]
