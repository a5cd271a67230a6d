"""What a site knows and the coordinator lacks, and the words that it makes of that for modular sums."""

import hmac

import numpy as np

from wardround.client.keystream import Keystream
from wardround.client.masks import MaskingKey
from wardround.client.noise import Noise
from wardround.common.cohorts import Cohort
from wardround.common.floor import PRIME, FloorTest
from wardround.common.records import Floats, Words


class Secrets:
    """For one run on one table."""

    def __init__(self, name: str, key: MaskingKey, secret: bytes, run: str) -> None:
        self.name, self.key, self.run = name, key, run
        self._secret = secret
        self._noises: dict[str, Noise] = {}
        self.alone = Noise(secret)  # For what leaves in the open.

    def common_key(self, cohort: Cohort) -> bytes:
        return self.key.unseal(self.name, cohort, self.run)

    def noise(self, cohort: Cohort) -> Noise:
        if (key := cohort.encoded.digest) not in self._noises:
            self._noises[key] = Noise(self._secret, self.common_key(cohort))
        return self._noises[key]

    def key_part(self, cohort: Cohort) -> Words:
        part = key_part(self._secret, cohort.names)
        return part + self.key.pad(cohort, self.run) if cohort.names[0] == self.name else part

    def floor_test(self, step: FloorTest, patients: Floats, cohort: Cohort, label: str) -> Words:
        """This site's part of the sums that `FloorTest` describes. `label` must be new for each."""
        common, shape = Keystream(self.common_key(cohort)), (step.size, step.floor)
        factors = common.words(f"factors {label}", step.size * step.floor).reshape(shape) % (PRIME - 1) + 1
        counts = np.broadcast_to(patients.astype(np.uint64)[:, None], shape).copy()
        first = int(step.tells_none)
        if cohort.names[0] == self.name and (secret := step.floor - first):
            turns = common.words(f"order {label}", step.size)[:, None] >> np.uint64(1)
            counts[:, first:] += PRIME - (first + (turns + np.arange(secret, dtype=np.uint64)) % secret)
        # The size of a total would tell how many sites have any patient. Multiples of the prime drown that.
        multiples = self.key.own.words(f"multiples {label}", counts.size).reshape(shape) >> np.uint64(44)
        return np.asarray(factors * (counts % PRIME) % PRIME + multiples * PRIME).ravel()


def key_part(secret: bytes, names: list[str]) -> Words:
    """Another for each set of sites, or a partner could subtract two keys and test guesses at one site's rows."""
    return np.frombuffer(hmac.digest(secret, repr(names).encode(), "sha256"), "<u8")
