"""A kit in one ZIP file, and back. It holds private keys, and none of the patients' tables."""

import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardround import __version__
from wardround.common.deployment.permissions import restrict
from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, atomic, explained, flush_to_disk, refuse_used_folder

FORMAT, MANIFEST = 1, "wardround-backup.json"
# The log comes before the replies. Each is stored before its entry, so a running site's backup lacks none.
KEPT = (
    *(
        "federation.toml",
        "ca.crt",
        "server.crt",
        "server.key",
        "allowed.toml",
        "README.md",
        "docker-compose*.yml",
    ),
    *("keys/*", "approved/*.json", "data/**/*.toml", "data/**/*.toml.txt"),
    *(
        "state/log.jsonl",
        "state/replies/*.json",
        "state/runs/*.json",
        "state/waiting/*.json",
        "state/access.log*",
    ),
)
# A run's masking key is left out on purpose: a copy would outlive its destruction.


def write_backup(kit: Path, out: Path) -> list[str]:
    """Gives the files that it holds."""
    names = []
    with atomic(out, mode=PRIVATE) as draft, draft.open("wb") as file:
        restrict(draft)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as backup:
            backup.writestr(MANIFEST, json.dumps({"format": FORMAT, "version": __version__}))
            for path in (path for pattern in KEPT for path in sorted(kit.glob(pattern))):
                if path.is_file() and not path.name.startswith("."):
                    names.append(path.relative_to(kit).as_posix())
                    with explained(f"back up {path}", "Run as the kit's owner, and free some space."):
                        backup.write(path, names[-1])
        flush_to_disk(file)
    return names


def restore_backup(file: Path, kit: Path) -> None:
    """All or nothing. The folder itself stays, since it may be a container's volume."""
    refuse_used_folder(kit, "Restore into a new or empty folder.")
    with opened_zip(file) as backup:
        manifest = json.loads(backup.read(MANIFEST)) if MANIFEST in backup.namelist() else {}
        if manifest.get("format") != FORMAT:
            raise InputError(f"{file} is not a backup that this version of `wardround backup` wrote.")
        with explained(f"write in {kit}", "Choose another place."):
            kit.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kit) as draft:
            backup.extractall(draft, [name for name in backup.namelist() if name != MANIFEST])
            for path in Path(draft).rglob("*"):
                restrict(path) if path.is_file() else path.chmod(0o700)
            for path in list(Path(draft).iterdir()):
                shutil.move(path, kit)


@contextmanager
def opened_zip(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with explained(f"read {file}", "Check the path."):
            opened = zipfile.ZipFile(file)
        with opened:
            yield opened
    except (zipfile.BadZipFile, zlib.error, json.JSONDecodeError):
        raise InputError(f"{file} is damaged, or is not a ZIP file. Use another copy of it.") from None
