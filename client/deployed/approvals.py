"""The studies that a site's steward has approved, and those that were asked for without approval."""

import getpass
import json
import re
import secrets
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from wardround.client.deployed.agreement import Agreement
from wardround.client.deployed.kit import SiteKit
from wardround.client.deployed.runs import Runs
from wardround.client.deployed.table import locate, prepare
from wardround.common.deployment.federation import PublicKeys
from wardround.common.errors import InputError, Refusal
from wardround.common.io.files import explained, write_text
from wardround.common.protocol.records import Record, digest
from wardround.common.study.study import Study

SHORT = 12  # The digits of a study's hash that people see and type. Approval goes by all 64.
UNNAMED = "unnamed"
MOST_WAITING = 20  # Older requests are deleted, so that a coordinator cannot fill the disk.
# Of an approval. Format 1 was the study by itself, under other terms for what may leave. Format 2 bound only its hash.
FORMAT = 3

ApprovalState = Literal["approved", "to confirm", "waiting", "expired", "used up", "changed"]

_FAULTS = {
    "waiting": "its steward has not approved this study",
    "to confirm": "its steward approved this study under an earlier version's terms, and must confirm it once",
    "expired": "its steward's approval of this study has expired",
    "used up": "this study has had all the runs that its steward approved",
}


class Terms(Record):
    """All that a steward agrees to, besides the study."""

    agreement: Agreement
    partners: dict[str, PublicKeys]
    expires: date | None = None  # The last day, in UTC.
    runs: int | None = None

    @property
    def code(self) -> str:
        """Ties a printed summary to the approval in the log."""
        return digest(self.model_dump_json().encode())[:SHORT]


class Approval(Record):
    terms: Terms
    by: str
    time: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    id: str = Field(
        default_factory=lambda: secrets.token_hex(8)
    )  # Approving again starts a new count of runs.


class Approvals:
    def __init__(self, kit: SiteKit) -> None:
        self._kit = kit
        # In a container, the running site can write to its state only, so it cannot approve anything.
        self._approved = kit.folder / "approved"
        self._waiting = kit.state / "waiting"

    def get(self, study: Study) -> Approval | None:
        """None also for one of another format."""
        try:
            content = json.loads(_file(self._approved, study).read_bytes())
            return Approval.model_validate(content["given"]) if content["approval"] == FORMAT else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def state(self, study: Study, run: str | None = None) -> ApprovalState:
        """For this `run`, or for a new one. It does not read the table, so it is never "changed"."""
        if (approval := self.get(study)) is None:
            return "to confirm" if _file(self._approved, study).is_file() else "waiting"
        terms = approval.terms
        if terms.expires and today() > terms.expires:
            return "expired"
        if terms.runs and len(Runs(self._kit).under(approval.id) - {run}) >= terms.runs:
            return "used up"
        return "approved"

    def state_with_table(self, study: Study) -> ApprovalState:
        """Also "changed". If the table is not found, the site may serve one that `--data` names."""
        if (state := self.state(study)) != "approved" or not (approval := self.get(study)):
            return state
        try:
            _, settings = locate(self._kit.data)
        except InputError:
            return state
        try:
            now = Agreement.of(prepare(self._kit.name, self._kit.data, study), settings)
        except InputError:
            return "changed"
        return "changed" if approval.terms.agreement.changes(now) else state

    def require(self, study: Study, run: str) -> Approval:
        """Refuse a study that is not approved, and keep it for the steward to read."""
        if (state := self.state(study, run)) == "approved" and (approval := self.get(study)):
            return approval
        write_text(_file(self._waiting, study), study.model_dump_json(indent=1), overwrite=True)
        for stale in _newest_first(self._waiting)[MOST_WAITING:]:
            stale.unlink()
        raise refusal(study, _FAULTS.get(state, _FAULTS["waiting"]))

    def grant(self, study: Study, approval: Approval, **shown: object) -> None:
        """The log keeps the study, and what the steward was shown."""
        content, given = study.model_dump(mode="json"), approval.model_dump(mode="json")
        who = {"by": approval.by, "user": user()}
        self._kit.log().note(
            "approved", study, **who, code=approval.terms.code, bound=given["terms"], content=content, **shown
        )
        text = json.dumps({"approval": FORMAT, "study": content, "given": given}, indent=1)
        write_text(_file(self._approved, study), text, overwrite=True)
        _file(self._waiting, study).unlink(missing_ok=True)

    def withdraw(self, study: Study, by: str) -> None:
        if self.state(study) == "waiting":
            raise InputError(f"The study {study.digest[:SHORT]} is not approved here. Nothing was withdrawn.")
        with explained(f"change {self._approved}", "Run as its owner."):
            _file(self._approved, study).unlink()
        self._kit.log().note("withdrawn", study, by=by, user=user())
        Runs(self._kit).end_all(study.digest, "the approval was withdrawn")
        # Earlier versions kept the harmonized table on disk. Now it is only in the memory of the run's worker.
        (self._kit.scratch / "table.npz").unlink(missing_ok=True)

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


def refusal(study: Study, fault: str) -> Refusal:
    return Refusal(f"{fault}. Ask them to run: wardround approve {study.digest[:SHORT]}")


def as_day(given: date | str, option: str) -> date:
    try:
        return datetime.fromisoformat(str(given)).date()
    except ValueError:
        raise InputError(f"{option} is {given!r}. Write the date as YYYY-MM-DD.") from None


def today() -> date:
    return datetime.now(UTC).date()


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


def user() -> str:
    try:
        return UNNAMED if (name := getpass.getuser()) == "wardround" else name  # The image's own user.
    except (KeyError, OSError, ImportError):  # A container's user may have no name.
        return UNNAMED
