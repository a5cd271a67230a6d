"""The one exit. Whatever leaves a site, errors too, is made here: sums get noise and masks, and the rest the floor."""

import traceback
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardround.client.answering.prepared import Prepared
from wardround.client.privacy.audit_log import Partners, SiteRecord
from wardround.client.privacy.noise import Question
from wardround.client.privacy.site_secrets import Secrets
from wardround.common.errors import InputError, Refusal
from wardround.common.privacy.floor import FloorTest
from wardround.common.privacy.noise import MASKS_NEED, share
from wardround.common.protocol.mask_groups import MaskGroup
from wardround.common.protocol.messages import Failure, Reply, Request, Task, to_fixed_point
from wardround.common.protocol.moves import RelayStep, Release, Step, SumStep
from wardround.common.protocol.records import Record, Words, digest


@dataclass
class Answer:
    task: Task
    step: Step
    view: Record
    mask_group: MaskGroup | None
    content: Any = None  # A `Release`, the tables of a sum, or the counts of a floor test.


@dataclass
class Gate:
    record: SiteRecord

    def release(self, request: Request, answers: list[Answer], data: Prepared, secrets: Secrets) -> bytes:
        records, sums = [], dict[str, list[Answer]]()
        for answer in answers:
            if answer.mask_group is None:
                records.append(_open(answer, data.floor))
            else:
                sums.setdefault(answer.mask_group.encoded.digest, []).append(answer)
        masked, partners = [], []
        for group in sums.values():
            mask_group = group[0].mask_group
            assert mask_group is not None
            _require_partners(request, group, mask_group, data)
            masked.append(self._masked(request, group, mask_group, secrets))
            partners.append(Partners(data.name, mask_group, sorted({answer.task.name for answer in group})))
        return self._send(request, Reply(sums=masked, records=records), partners)

    def fail(self, request: Request | None, error: Exception) -> bytes:
        """An exception's text may quote a cell, so only a `Refusal`'s leaves."""
        if isinstance(error, Refusal):
            failure = Failure(code="refused", message=str(error)[:2000])
        elif isinstance(error, InputError):
            message = "its table cannot be used as it is. Its steward sees why with `wardround check`."
            failure = Failure(code="refused", message=message)
        else:
            failure = Failure(
                code="failed", message="an unexpected error occurred. The site's log has the details."
            )
        return self._send(request, Reply(failure=failure), [], "".join(traceback.format_exception(error)))

    def _masked(
        self, request: Request, answers: list[Answer], mask_group: MaskGroup, secrets: Secrets
    ) -> Words:
        """The amounts come first, and then the modular sums."""
        label = digest(
            repr(
                (request.run, request.round, mask_group.encoded.digest, [a.task.step for a in answers])
            ).encode()
        )
        amounts, parts = [], []
        for position, answer in enumerate(answers):
            step = answer.step
            assert isinstance(step, SumStep)
            if not step.modular:
                amounts.append(answer)
            elif isinstance(step, FloorTest):
                parts.append(secrets.floor_test(step, answer.content, mask_group, f"{label} {position}"))
            else:
                parts.append(secrets.key_part(mask_group))
        words = np.concatenate([_with_noise(amounts, mask_group, secrets), *parts])
        self.record.promise(
            request.run,
            label,
            secrets.key.fingerprint(words.tobytes()),
            "it has used this request's mask for other sums. Start the study again.",
        )
        return secrets.key.mask(words, secrets.name, mask_group, label)

    def _send(
        self, request: Request | None, reply: Reply, partners: list[Partners], details: str = ""
    ) -> bytes:
        data = reply.model_dump_json().encode()
        self.record.append(request, data, partners, details)  # First, so that nothing leaves unrecorded.
        return data


def _require_partners(request: Request, answers: list[Answer], mask_group: MaskGroup, data: Prepared) -> None:
    others = len(mask_group.names) - 1
    if others < data.min_partners:
        raise Refusal(
            f"it joins a sum only with {data.min_partners} other sites or more, and this sum has {others}."
        )
    if data.under_floor and len(mask_group.names) < MASKS_NEED:
        raise Refusal(
            "it has fewer patients than its floor, so it cannot join a sum of only one or two sites."
        )
    exact = any(isinstance(answer.step, SumStep) and answer.step.exact for answer in answers)
    if exact and mask_group.encoded.digest != request.federation:
        raise Refusal("it gives an exact sum only over all sites of the study.")


def _with_noise(answers: list[Answer], mask_group: MaskGroup, secrets: Secrets) -> Words:
    questions, tables = [], []
    for answer in answers:
        assert isinstance(answer.step, SumStep)
        questions.append(Question.of(answer.step, answer.view))
        if [table.shape for table in answer.content] != [cells.shape for cells in questions[-1].cells]:
            raise TypeError(f"{answer.step.name()} gave sums that it did not declare")
        tables += answer.content
    if not tables:
        return np.empty(0, np.uint64)
    noise = share(len(mask_group.names)) * secrets.noise(mask_group).on_sums(questions)
    return to_fixed_point(np.concatenate(tables, axis=None) + noise, len(mask_group.names))


def _open(answer: Answer, floor: int) -> dict[str, object] | None:
    step, release = answer.step, answer.content
    if not (
        isinstance(step, RelayStep) and isinstance(release, Release) and type(release.record) is step.reply
    ):
        raise TypeError(f"{step.name()} gave a reply that it did not declare")
    return release.record.model_dump(mode="json") if release.patients >= floor else None
