"""The runs that a site has joined. Each has a fresh masking key, which is destroyed when the run ends."""

import os
import time
from pathlib import Path
from typing import Literal

from wardround.client.deployed.kit import SiteKit
from wardround.client.privacy.masks import MaskingKey
from wardround.client.privacy.run_key import Scope
from wardround.common.deployment.permissions import read_private, write_private
from wardround.common.errors import InputError, Refusal
from wardround.common.io.files import PRIVATE, flush_to_disk, write_text
from wardround.common.protocol.records import Record

KEPT_DAYS = 30  # For --resume: how long the key of an unfinished run outlasts its last request.
RUN_KEYS = "run-keys"


class JoinedRun(Record):
    format: Literal[1] = 1
    study: str
    signature: str
    approvals: list[str] = []  # Those under which it went beyond its greeting.


class Runs:
    def __init__(self, kit: SiteKit) -> None:
        self._kit = kit
        self._records, self._keys = kit.state / "runs", kit.state / RUN_KEYS

    def key(self, scope: Scope) -> tuple[bytes, str]:
        """The private key and its signature. They are on disk, so that the run survives a restart of the site."""
        path = self._keys / scope.run
        if (joined := self._read(scope.run)) is None:
            fresh = MaskingKey()
            statement = scope.statement(self._kit.name, self._kit.keys.public, fresh.public)
            joined = JoinedRun(study=scope.study, signature=self._kit.keys.sign(statement))
            write_private(path, fresh.private, overwrite=True)
            self._write(scope.run, joined)
        if joined.study != scope.study:
            raise Refusal("it joined this run for another study. Start a new run, in another folder.")
        if not path.exists():
            raise Refusal(
                "it no longer has this run's key. A key is destroyed when its run ends, when the approval is "
                f"withdrawn, and after {KEPT_DAYS} days without a request. Start a new run, in another folder."
            )
        return read_private(path), joined.signature

    def keep(self, run: str) -> bool:
        """Note that the run is alive. False if its key has been destroyed."""
        try:
            os.utime(self._keys / run)
        except FileNotFoundError:
            return False
        return True

    def under(self, approval: str) -> set[str]:
        return {run for run, joined in self._all().items() if approval in joined.approvals}

    def count(self, run: str, approval: str) -> None:
        joined = self._read(run)
        assert joined is not None
        if approval not in joined.approvals:
            self._write(run, joined.replace(approvals=[*joined.approvals, approval]))

    def unfinished(self) -> list[str]:
        return sorted(path.name for path in self._keys.glob("[0-9a-f]*"))

    def end(self, run: str, why: str) -> None:
        if run not in self.unfinished():  # Which also keeps the coordinator's text out of a path.
            return
        path, log = self._keys / run, self._kit.log()
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
            flush_to_disk(file)
        path.unlink()
        log.forget_promises(run)
        joined = self._read(run)
        log.note("key destroyed", run=run, why=why, **({"study": joined.study} if joined else {}))

    def end_all(self, study: str, why: str) -> None:
        for run, joined in self._all().items():
            if joined.study == study:
                self.end(run, why)

    def end_abandoned(self) -> None:
        for run in self.unfinished():
            if time.time() - (self._keys / run).stat().st_mtime > KEPT_DAYS * 86400:
                self.end(run, f"no request came for {KEPT_DAYS} days")

    def _all(self) -> dict[str, JoinedRun]:
        return {path.stem: _load(path) for path in self._records.glob("[0-9a-f]*.json")}

    def _read(self, run: str) -> JoinedRun | None:
        path = self._records / f"{run}.json"
        return _load(path) if path.exists() else None

    def _write(self, run: str, joined: JoinedRun) -> None:
        write_text(self._records / f"{run}.json", joined.model_dump_json(), overwrite=True, mode=PRIVATE)


def _load(path: Path) -> JoinedRun:
    try:
        return JoinedRun.model_validate_json(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Restore it from a backup, or remove it.") from None
