"""The sites of a sum, and how they come to share a key that the coordinator lacks.

The key is the total of a digest of each site's rows. So the same rows give the same key on every engine, and one
changed patient anywhere gives another. The first site adds a pad to its digest, which hides the total from the
coordinator, and seals the pad for each of its partners.
"""

from functools import cached_property
from typing import ClassVar

from wardround.common.protocol.moves import RelayStep, SumStep, SumTable
from wardround.common.protocol.records import Record, Shared, Words, added, digest
from wardround.common.protocol.rows import Whole

KEY_WORDS = 4


class MaskGroup(Record):
    """The sites of one sum, with the public halves of their masking keys."""

    names: list[str]
    keys: list[str]
    signatures: list[str] = added([])  # At real sites: of each key, by the key that the kits pin.
    sealed: Words | None = None  # (sites, words): their common key, as only each of them can read it.

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def label(self) -> str:
        """The same in every run."""
        return digest(repr(self.names).encode())


class KeyPart(SumStep):
    """A digest of the site's rows, from which partners make the key of their noise. The coordinator cannot read it."""

    sees: ClassVar = Whole
    modular: ClassVar = True

    def cells(self, view: Whole) -> list[SumTable]:
        return [SumTable((1, 1, KEY_WORDS), 0)]


class Seals(Record):
    words: Words  # (sites, words)


class SealKey(RelayStep):
    """Random numbers with which each partner unlocks that key. They hold nothing of any patient."""

    sees: ClassVar = Whole
    reply: ClassVar = Seals
    mask_group: Shared[MaskGroup]

    def check(self, reply: Seals, view: Whole) -> None:
        if reply.words.shape != (len(self.mask_group.names), KEY_WORDS):
            raise ValueError("it has no seal for each partner")
