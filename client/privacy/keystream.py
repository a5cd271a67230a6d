"""Secret random numbers that can be drawn again: ChaCha20 under a key, at a place that a label names."""

import hashlib
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20

from wardround.common.protocol.records import Words


class Keystream:
    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(ChaCha20(key, bytes(16)), None).encryptor()

    def raw(self, label: str, count: int) -> bytes:
        """Eight bytes for each of `count` numbers."""
        self._cipher.reset_nonce(_nonce(label))
        return self._cipher.update(bytes(8 * count))

    def words(self, label: str, count: int) -> Words:
        return np.frombuffer(self.raw(label, count), "<u8")


@lru_cache(maxsize=1024)  # Simulated sites all ask for the same few.
def _nonce(label: str) -> bytes:
    return bytes(4) + hashlib.sha256(label.encode()).digest()[:12]  # ChaCha20's counter, then its nonce.
