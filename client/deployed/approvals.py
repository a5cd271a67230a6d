"""The studies that a site's steward has approved, and those that were asked for without approval."""

import getpass
import json
import re
from pathlib import Path
from typing import Literal

from wardround.client.deployed.kit import SiteKit
from wardround.common.errors import InputError, Refusal
from wardround.common.io.files import explained, write_text
from wardround.common.study.study import Study

SHORT = 12  # The digits of a study's hash that people see and type. Approval goes by all 64.
MOST_WAITING = 20  # Older requests are deleted, so that a coordinator cannot fill the disk.
# Of an approval. Format 1 was the study by itself, and was given under other terms for what may leave.
FORMAT = 2

ApprovalState = Literal["approved", "to confirm", "waiting"]


class Approvals:
    def __init__(self, kit: SiteKit) -> None:
        self._kit = kit
        # In a container, the running site can write to its state only, so it cannot approve anything.
        self._approved = kit.folder / "approved"
        self._waiting = kit.state / "waiting"

    def state(self, study: Study) -> ApprovalState:
        if not (path := _file(self._approved, study)).is_file():
            return "waiting"
        try:
            return "approved" if json.loads(path.read_bytes())["approval"] == FORMAT else "to confirm"
        except (ValueError, KeyError, TypeError):
            return "to confirm"

    def require(self, study: Study) -> None:
        """Refuse a study that is not approved, and keep it for the steward to read."""
        if (state := self.state(study)) == "approved":
            return
        write_text(_file(self._waiting, study), study.model_dump_json(indent=1), overwrite=True)
        for stale in _newest_first(self._waiting)[MOST_WAITING:]:
            stale.unlink()
        fault = "has not approved this study"
        if state == "to confirm":
            fault = "approved this study under an earlier version's terms, and must confirm it once"
        raise Refusal(f"its steward {fault}. Ask them to run: wardround approve {study.digest[:SHORT]}")

    def grant(self, study: Study, **shown: object) -> None:
        """The log keeps the study, and what the steward was shown."""
        self._kit.log().note("approved", study, by=_user(), content=study.model_dump(mode="json"), **shown)
        approval = {"approval": FORMAT, "study": study.model_dump(mode="json")}
        write_text(_file(self._approved, study), json.dumps(approval, indent=1), overwrite=True)
        _file(self._waiting, study).unlink(missing_ok=True)

    def withdraw(self, study: Study) -> None:
        if self.state(study) == "waiting":
            raise InputError(f"The study {study.digest[:SHORT]} is not approved here. Nothing was withdrawn.")
        with explained(f"change {self._approved}", "Run as its owner."):
            _file(self._approved, study).unlink()
        self._kit.log().note("withdrawn", study, by=_user())

    def known(self) -> list[Study]:
        studies = map(_read, [*_newest_first(self._waiting), *_newest_first(self._approved)])
        return list({study.digest: study for study in studies if study}.values())

    def find(self, text: str) -> Study | None:
        """The known study with this hash, or None if the text is not a hash."""
        if not re.fullmatch(f"[0-9a-fA-F]{{{SHORT},64}}", text):
            return None
        found = [study for study in self.known() if study.digest.startswith(text.lower())]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} studies at this site have the hash {text}. "
                "List them with `wardround approve`, or give the study's file."
            )
        return found[0]


def _file(folder: Path, study: Study) -> Path:
    return folder / f"{study.digest}.json"


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9a-f]*.json"), key=lambda path: -path.stat().st_mtime)


def _read(path: Path) -> Study | None:
    try:
        content = json.loads(path.read_bytes())
        return Study.model_validate(content["study"] if "approval" in content else content)
    except (ValueError, KeyError, TypeError):
        return None  # It is from another release, and no longer fits any request.


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unnamed"
