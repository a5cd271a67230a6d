"""Every reply, in order. Plans are deterministic, so resuming a study is replaying its journal."""

import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from wardround.common.errors import InputError
from wardround.common.io.files import refuse_existing

FORMAT = 3
PRIVATE = 0o600
_REPLY = b', "reply": '


class Journal:
    """The first line names the run. Each other line is one site's reply in one round."""

    def __init__(self, path: Path | None, identity: str) -> None:
        """Open or continue the journal at `path`. `identity` sums up the study and the command."""
        self.path, self.run = path, secrets.token_hex(16)
        self._file: BinaryIO | None = None
        self._places: dict[int, dict[str, tuple[str, int, int]]] = {}
        if path is None:
            return
        self._file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, PRIVATE))  # noqa: SIM115
        self._file.seek(0)
        header = self._file.readline()
        if header.endswith(b"\n"):
            self._continue(header, identity)
        else:
            self._file.truncate(0)
            self._write(json.dumps({"format": FORMAT, "run": self.run, "identity": identity}).encode())

    def _continue(self, header: bytes, identity: str) -> None:
        assert self._file is not None
        end = len(header)
        try:
            first = json.loads(header)
            if first["format"] != FORMAT or first["identity"] != identity:
                raise InputError(
                    f"{self.path} is the journal of another study, command or format. "
                    "Resume with the same study and options, or choose another folder."
                )
            self.run = first["run"]
            for line in self._file:
                if not line.endswith(b"\n"):  # Cut short by the interruption.
                    break
                front, _, _ = line.partition(_REPLY)
                entry = json.loads(front + b"}")
                place = (
                    entry["request"],
                    end + len(front) + len(_REPLY),
                    len(line) - len(front) - len(_REPLY) - 2,
                )
                self._places.setdefault(entry["round"], {})[entry["site"]] = place
                end += len(line)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise InputError(f"{self.path} is damaged. Run the study again in another folder.") from None
        self._file.truncate(end)

    def has_round(self, round_number: int) -> bool:
        return round_number in self._places

    def replies(self, round_number: int) -> Iterator[tuple[str, str, bytes]]:
        """Site, request digest and reply, for those that answered this round before the interruption."""
        for site, (request, start, size) in self._places.pop(round_number, {}).items():
            assert self._file is not None
            self._file.seek(start)
            yield site, request, self._file.read(size)

    def append(self, round_number: int, site: str, request: str, reply: bytes) -> None:
        front = json.dumps({"round": round_number, "site": site, "request": request}).encode()[:-1]
        self._write(front + _REPLY + reply.replace(b"\n", b" ") + b"}")

    def _write(self, line: bytes) -> None:
        if self._file:
            self._file.write(line + b"\n")
            self._file.flush()

    def close(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            self._file.close()
            self._file = None


def set_aside_if_outdated(journal: Path, identity: str) -> Path | None:
    """Move away this study's journal of an earlier format, whose requests no site answers any more. Says where to."""
    try:
        with journal.open("rb") as lines:
            first = json.loads(lines.readline())
        if first["format"] not in range(1, FORMAT) or first["identity"] != identity:
            return None
    except (ValueError, KeyError, TypeError):  # `Journal` says what is wrong with it.
        return None
    aside = journal.with_stem(f"{journal.stem}-format{first['format']}")
    refuse_existing(aside)
    journal.chmod(PRIVATE)
    return journal.rename(aside)


def has_trained(journal: Path) -> bool:
    """Whether a run got past greeting and surveying."""
    if not journal.exists():
        return False
    with journal.open("rb") as lines:
        return any(line.startswith(b'{"round": 5,') for line in lines)
