"""One round's moves, bundled into one request for each site, and the replies put back together."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from wardround.common.errors import InputError, StudyStopped
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.messages import LARGEST_TOTAL, Reply, Task, from_fixed_point
from wardround.common.protocol.moves import Move, Relay, Step, Sum, SumTable
from wardround.common.protocol.records import Floats, Record, Words

MAX_REPLY_BYTES = 1 << 30


@dataclass
class Bundle:
    """One site's share of a round."""

    tasks: list[Task] = field(default_factory=list)
    steps: dict[str, bytes] = field(default_factory=dict)
    parts: dict[str, bytes] = field(default_factory=dict)
    relays: list[int] = field(default_factory=list)  # Positions among the round's moves.
    mask_groups: dict[str, None] = field(default_factory=dict)  # An ordered set.

    def add(self, step: Step, view: Record, mask_group: MaskGroup | None = None) -> None:
        self.steps[step.encoded.digest] = step.encoded.data
        self.parts.update(step.encoded.parts)
        self.share(view)
        if mask_group:
            self.share(mask_group)
            self.mask_groups[mask_group.encoded.digest] = None
        masked_among = mask_group.encoded.digest if mask_group else None
        self.tasks.append(Task(step.name(), step.encoded.digest, view.encoded.digest, masked_among))

    def share(self, record: Record) -> None:
        self.parts.update(record.encoded.parts)
        self.parts[record.encoded.digest] = record.encoded.data


class Round:
    def __init__(self, moves: list[Move], mask_group_of: Callable[[tuple[str, ...]], MaskGroup]) -> None:
        self.bundles = defaultdict[str, Bundle](Bundle)
        self._moves = moves
        self._results: list[Any] = [None] * len(moves)
        self._cells: dict[str, dict[int, list[SumTable]]] = {}
        for i, move in enumerate(moves):
            if isinstance(move, Relay):
                self.bundles[move.site].add(move.step, move.view)
                self.bundles[move.site].relays.append(i)
                continue
            mask_group = mask_group_of(move.sites)
            self._cells.setdefault(mask_group.encoded.digest, {})[i] = move.step.cells(
                move.view_at(move.sites[0])
            )
            for site in move.sites:
                self.bundles[site].add(move.step, move.view_at(site), mask_group)
        self._totals: dict[str, Words] = {
            key: np.zeros(sum(prod(each.shape) for cells in own.values() for each in cells), np.uint64)
            for key, own in self._cells.items()
        }
        self.waiting = set(self.bundles)

    def take(self, site: str, data: bytes) -> None:
        """Accept a site's reply, whole or not at all."""
        bundle, reply = self.bundles[site], read_reply(site, data)
        try:
            if [words.shape for words in reply.sums] != [
                self._totals[key].shape for key in bundle.mask_groups
            ]:
                raise ValueError("its sums have the wrong size")
            records = [
                self._read(i, content) for i, content in zip(bundle.relays, reply.records, strict=True)
            ]
        except ValueError as error:
            raise broken(site, error) from None
        for key, words in zip(bundle.mask_groups, reply.sums, strict=True):
            self._totals[key] += words
        for i, record in zip(bundle.relays, records, strict=True):
            self._results[i] = record
        self.waiting.remove(site)

    def _read(self, position: int, content: dict[str, Any] | None) -> Record | None:
        move = self._moves[position]
        assert isinstance(move, Relay)
        if content is None:
            return None
        record = move.step.reply.model_validate(content)
        move.step.check(record, move.view)
        return record

    def results(self) -> list[Any]:
        if self.waiting:
            raise StudyStopped(
                f"No reply came from {', '.join(sorted(self.waiting))}. Continue with --resume."
            )
        for key, own in self._cells.items():
            at = 0
            for i in sorted(own, key=self._is_modular):  # In the gate's order.
                self._results[i] = []
                for shape, *_ in own[i]:
                    words = self._totals[key][at : at + prod(shape)].reshape(shape)
                    self._results[i].append(words if self._is_modular(i) else _amounts(words))
                    at += prod(shape)
        return self._results

    def _is_modular(self, position: int) -> bool:
        move = self._moves[position]
        return isinstance(move, Sum) and move.step.modular


def _amounts(words: Words) -> Floats:
    values = from_fixed_point(words)
    if (np.abs(values) >= LARGEST_TOTAL).any():  # Masks that do not cancel leave uniform noise.
        raise StudyStopped("The sites' masks do not cancel, so one reply is corrupt. Run the study again.")
    return values


def read_reply(site: str, data: bytes) -> Reply:
    try:
        if len(data) > MAX_REPLY_BYTES:
            raise ValueError("it is too large")
        reply = Reply.model_validate_json(data)
    except ValueError as error:
        raise broken(site, error) from None
    if reply.failure:
        error_type = InputError if reply.failure.code == "refused" else StudyStopped
        raise error_type(f"Site {site} stopped the study: {reply.failure.message}")
    return reply


def broken(site: str, error: ValueError) -> StudyStopped:
    return StudyStopped(f"Site {site} sent a reply that cannot be used: {str(error)[:300]}")
