"""Pairwise masks that cancel in the total (Bonawitz et al. 2017, without dropout recovery)."""

import hashlib
import hmac
from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from wardround.common.errors import Refusal
from wardround.common.messages import Cohort
from wardround.common.records import Words

REACH = 2  # A site pairs with this many on each side of it in a ring, so the cost stays linear.


class MaskingKey:
    def __init__(self, private: bytes | None = None, pinned: Mapping[str, str] | None = None) -> None:
        """With `pinned`, only those sites and public keys are accepted as partners."""
        self._private = (
            X25519PrivateKey.from_private_bytes(private) if private else X25519PrivateKey.generate()
        )
        self._pinned = pinned
        self._ciphers: dict[str, CipherContext] = {}
        self.private = self._private.private_bytes_raw()
        self.public = self._private.public_key().public_bytes_raw().hex()

    def fingerprint(self, content: bytes) -> str:
        """Keyed, so that nobody can test a guess at the content against it."""
        return hmac.digest(self.private, content, "sha256").hex()[:32]

    def mask(self, words: Words, name: str, cohort: Cohort, label: str) -> Words:
        """`label` names the run and the request, so a retry gets the same mask and nothing else does."""
        me, count = cohort.position[name], len(cohort.names)
        if cohort.keys[me] != self.public:
            raise Refusal("its masking key has changed since the study began. Start the study again.")
        masked, zeros = words.copy(), bytes(words.nbytes)
        nonce = bytes(4) + hashlib.sha256(label.encode()).digest()[:12]  # ChaCha20's counter, then its nonce.
        for other in {(me + step) % count for step in range(-REACH, REACH + 1)} - {me}:
            cipher = self._cipher(cohort.names[other], cohort.keys[other])
            cipher.reset_nonce(nonce)
            stream = np.frombuffer(cipher.update(zeros), "<u8")
            (np.add if me < other else np.subtract)(masked, stream, out=masked)
        return masked

    def _cipher(self, name: str, public: str) -> CipherContext:
        """Under the key that this site shares with that one."""
        if self._pinned is not None and self._pinned.get(name) != public:
            raise Refusal(
                f"it has not pinned this masking key for {name!r}. Give it the current list of keys."
            )
        if public not in self._ciphers:
            secret = self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public)))
            key = HKDF(SHA256(), length=32, salt=None, info=b"wardround masks").derive(secret)
            self._ciphers[public] = Cipher(ChaCha20(key, bytes(16)), None).encryptor()
        return self._ciphers[public]
