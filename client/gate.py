"""The one exit. Whatever leaves a site, errors too, is made here."""

import traceback
from dataclasses import dataclass

import numpy as np

from wardround.client.masks import MaskingKey
from wardround.client.record import SiteRecord
from wardround.common.errors import InputError, Refusal
from wardround.common.messages import Cohort, Failure, Reply, Request, Task, to_fixed_point
from wardround.common.moves import Cells, RelayStep, Release, Step, SumStep
from wardround.common.records import Floats, Record, Words, digest


@dataclass
class Answer:
    task: Task
    step: Step
    view: Record
    cohort: Cohort | None
    content: Release | list[Cells]


@dataclass
class Gate:
    name: str
    key: MaskingKey
    record: SiteRecord

    def release(self, request: Request, answers: list[Answer], floor: int) -> bytes:
        records, sums = [], dict[str, list[Answer]]()
        for answer in answers:
            if answer.cohort is None:
                records.append(_open(answer, floor))
            else:
                sums.setdefault(answer.cohort.encoded.digest, []).append(answer)
        masked = [self._masked(request, group, floor) for group in sums.values()]
        return self._send(request, Reply(sums=masked, records=records))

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
        return self._send(request, Reply(failure=failure), "".join(traceback.format_exception(error)))

    def _masked(self, request: Request, answers: list[Answer], floor: int) -> Words:
        cohort = answers[0].cohort
        assert cohort is not None
        sums = []
        for answer in answers:
            step, tables = answer.step, answer.content
            if not isinstance(step, SumStep) or not isinstance(tables, list):
                raise TypeError(f"{step.name()} is no sum")
            if [cells.sums.shape for cells in tables] != step.shapes(answer.view):
                raise TypeError(f"{step.name()} gave sums that it did not declare")
            sums += [above_floor(cells, floor).ravel() for cells in tables]
            if not step.safe_unmasked:
                self.record.promise(
                    request.run,
                    answer.task.step + answer.task.view,
                    cohort.encoded.digest,
                    "it has answered the same request for another set of sites, and the two totals would subtract.",
                )
        label = digest(
            repr((request.run, request.round, cohort.encoded.digest, [a.task.step for a in answers])).encode()
        )
        words = to_fixed_point(np.concatenate(sums), len(cohort.names))
        self.record.promise(
            request.run,
            label,
            self.key.fingerprint(words.tobytes()),
            "it has used this request's mask for other sums. Start the study again.",
        )
        return self.key.mask(words, self.name, cohort, label)

    def _send(self, request: Request | None, reply: Reply, details: str = "") -> bytes:
        data = reply.model_dump_json().encode()
        self.record.append(request, data, details)  # First, so that nothing leaves unrecorded.
        return data


def above_floor(cells: Cells, floor: int) -> Floats:
    """Merge each cell under the floor into its table's largest, so that no total can give it back."""
    small = cells.patients < floor
    if not small.any():
        return cells.sums
    stray = cells.sums * small[..., None]
    sums = cells.sums - stray
    tables, largest = np.arange(len(sums)), cells.patients.argmax(axis=1)
    sums[tables, largest] += stray.sum(axis=1) * ~small[tables, largest, None]
    return sums


def _open(answer: Answer, floor: int) -> dict[str, object] | None:
    step, release = answer.step, answer.content
    if not (
        isinstance(step, RelayStep) and isinstance(release, Release) and type(release.record) is step.reply
    ):
        raise TypeError(f"{step.name()} gave a reply that it did not declare")
    return release.record.model_dump(mode="json") if release.patients >= floor else None
