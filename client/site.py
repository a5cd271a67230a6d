"""One hospital answering requests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wardround import __version__
from wardround.client.answering import describe
from wardround.client.answering.prepared import Prepared
from wardround.client.answering.test_rows import scored_rows
from wardround.client.answering.threads import one_thread
from wardround.client.answering.training_rows import training_rows
from wardround.client.privacy.audit_log import SiteRecord
from wardround.client.privacy.gate import Answer, Gate
from wardround.client.privacy.masks import MaskingKey
from wardround.client.privacy.site_secrets import Secrets
from wardround.common.errors import Refusal
from wardround.common.evaluation.scored import Scored, Scoring
from wardround.common.privacy.floor import FloorTest
from wardround.common.protocol.mask_groups import KeyPart, MaskGroup, SealKey, Seals
from wardround.common.protocol.messages import PROTOCOL, Brief, Request, Task, allowed_steps
from wardround.common.protocol.moves import Blur, RelayStep, Release, Step, SumStep
from wardround.common.protocol.records import Library, Record, digest
from wardround.common.protocol.rows import View, Whole
from wardround.common.protocol.site_steps import CorrelatedPairs, Describe, Greet, MeasureFidelity
from wardround.common.study.study import Study


class Site:
    """Everything that it keeps between requests is a cache, so a new `Site` gives the same answers."""

    def __init__(
        self,
        name: str,
        prepare: Callable[[Study], Prepared],
        key: MaskingKey,
        record: SiteRecord,
        library: Library | None = None,
    ) -> None:
        """`prepare` gives the site's table for a study, or refuses the study."""
        self.name = name
        self._prepare = prepare
        self._key = key
        self._gate, self._library = Gate(record), library or Library()
        self._opened = ("", "")
        self._rows: dict[str, Any] = {}
        self._federation: str | None = None

    def respond(self, header: bytes, steps: Sequence[bytes], parts: Sequence[bytes]) -> bytes:
        request = None
        try:
            request = _read_request(header)
            for part in parts:
                self._library.add(part)
            self._library.begin_round(request.round)
            self._open_study(request)
            with one_thread():
                return self._reply(request, steps)
        except Exception as error:
            return self._gate.fail(request, error)

    def _reply(self, request: Request, steps: Sequence[bytes]) -> bytes:
        bodies = {digest(step): step for step in steps}
        answers = self._answer([self._read(task, bodies[task.step]) for task in request.tasks])
        return self._gate.release(request, answers, self._data, self._secrets)

    def _open_study(self, request: Request) -> None:
        if (request.brief, request.run) != self._opened:
            study = self._library.get(Brief, request.brief).study
            self._data, self._allowed = self._prepare(study), allowed_steps(study)
            self._secrets = Secrets(self.name, self._key, self._data.secret, request.run)
            self._opened, self._rows = (request.brief, request.run), {}
        if request.fingerprint not in (None, self._key.fingerprint(self._data.digest)):
            raise Refusal(
                "its data or mapping changed during the study. Restore them, or start the study again."
            )
        self._federation = request.federation

    def _read(self, task: Task, body: bytes) -> Answer:
        if task.name not in self._allowed:
            raise Refusal("the request is not part of this study.")
        kind = self._allowed[task.name]
        if issubclass(kind, SumStep) != (task.mask_group is not None):
            raise Refusal("it sends sums only with masks.")
        step, view = self._library.step(kind, body, task.step), self._library.get(kind.sees, task.view)
        mask_group = self._library.get(MaskGroup, task.mask_group) if task.mask_group else None
        return Answer(task, step, view, mask_group)

    def _answer(self, answers: list[Answer]) -> list[Answer]:
        """Training relays of one kind are answered together, so that a family can batch its folds."""
        relays: dict[type[RelayStep], list[Answer]] = {}
        contents: dict[tuple[str, str, str], Any] = {}  # Folds may ask the same, each among other partners.
        for each in answers:
            if isinstance(each.step, RelayStep) and isinstance(each.view, View):
                relays.setdefault(type(each.step), []).append(each)
                continue
            if (key := each.task[:3]) not in contents:
                contents[key] = self._compute(each.step, each.view)
            each.content = contents[key]
        for kind, group in relays.items():
            work = [(e.step, self._select(e.step, e.view), self._blur(e.step, e.view)) for e in group]
            for each, release in zip(group, kind.answer_all(work), strict=True):
                each.content = release
        return answers

    def _compute(self, step: Step, view: Record) -> Any:
        match step:
            case KeyPart():
                return None  # The gate makes it.
            case FloorTest():
                return step.patients(self._select(step, view))
            case SumStep():
                return step.answer(self._select(step, view))
            case Greet():
                return describe.greet(self._data, self._key)
            case SealKey():
                return Release(Seals(words=self._key.seals(step.mask_group, self._secrets.run)), np.inf)
            case Describe():  # Its noise is the same whichever counts are asked for.
                return describe.describe(
                    step, self._data, self._blur(step.replace(sizes=True, exact_events=True), view)
                )
            case CorrelatedPairs():
                return describe.correlated(self._select(step, view), self._data)
            case MeasureFidelity():
                return describe.measure_fidelity(step, self._data)
        assert isinstance(step, RelayStep)
        return step.answer(self._select(step, view), self._blur(step, view))

    def _blur(self, step: Step, view: Record) -> Blur:
        return self._secrets.alone.on_reply(step, view)

    def _select(self, step: Step, view: Record) -> Any:
        if isinstance(view, Whole):
            return self._data.sample(view, self._common_key())
        if (key := view.encoded.digest) not in self._rows:
            if isinstance(view, Scoring):
                # Training is over.
                self._rows = {other: rows for other, rows in self._rows.items() if isinstance(rows, Scored)}
                self._rows[key] = scored_rows(self._data, view, self._common_key())
            elif isinstance(view, View):
                self._rows[key] = training_rows(self._data, view, self._common_key())
        if isinstance(view, Scoring):
            return self._rows[key]
        # Arms of different kinds share their rows, but each family keeps its own memo.
        if (own := f"{key} {type(step).__module__.rpartition('.')[0]}") not in self._rows:
            self._rows[own] = replace(self._rows[key], memo={})
        return self._rows[own]

    def _common_key(self) -> bytes | None:
        """Of all sites. It decides the folds."""
        if self._federation is None:
            return None
        return self._secrets.common_key(self._library.get(MaskGroup, self._federation))


def _read_request(header: bytes) -> Request:
    try:
        request = Request.model_validate_json(header)
    except ValueError:
        request = None
    if request is None or request.protocol != PROTOCOL:
        raise Refusal(
            f"it runs wardround {__version__}, which cannot read this request. Use one version on both sides."
        )
    return request
