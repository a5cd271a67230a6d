"""Files that only their owner may read: by their mode, and on Windows by their access list."""

import sys
from pathlib import Path

from wardround.common.errors import InputError
from wardround.common.io.files import PRIVATE, atomic, explained

if sys.platform == "win32":
    import ntsecuritycon
    import win32api
    import win32security

    _DACL = win32security.DACL_SECURITY_INFORMATION
    _READS = ntsecuritycon.FILE_READ_DATA | ntsecuritycon.GENERIC_READ | ntsecuritycon.GENERIC_ALL
    # The system, the administrators, and whoever owns the file. Like root, they can read anything anyway.
    _TRUSTED = ("S-1-5-18", "S-1-5-32-544", "S-1-3-4")

    def _user() -> str:
        token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
        user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
        return str(win32security.ConvertSidToStringSid(user))

    def restrict(path: Path) -> None:
        only_mine = f"D:P(A;;FA;;;{_user()})"  # Inherit nothing, and allow this user everything.
        rights = win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
            only_mine, win32security.SDDL_REVISION_1
        )
        win32security.SetFileSecurity(str(path), _DACL, rights)

    def _others_can_read(path: Path) -> bool:
        rights = win32security.GetFileSecurity(str(path), _DACL).GetSecurityDescriptorDacl()
        if rights is None:  # No list means that everybody may.
            return True
        trusted = {*_TRUSTED, _user()}
        return any(
            kind == win32security.ACCESS_ALLOWED_ACE_TYPE
            and mask & _READS
            and win32security.ConvertSidToStringSid(who) not in trusted
            for (kind, _), mask, *_, who in map(rights.GetAce, range(rights.GetAceCount()))
        )

    def _cure(path: Path) -> str:
        return f'icacls "{path}" /reset, and then: icacls "{path}" /inheritance:r /grant:r "*{_user()}:F"'

else:

    def restrict(path: Path) -> None:
        path.chmod(PRIVATE)

    def _others_can_read(path: Path) -> bool:
        return bool(path.stat().st_mode & 0o077)  # Any right of the group or of others.

    def _cure(path: Path) -> str:
        return f"chmod 600 {path}"


def write_private(path: Path, content: bytes, *, overwrite: bool = False) -> None:
    with atomic(path, overwrite=overwrite, mode=PRIVATE) as draft:
        restrict(draft)
        draft.write_bytes(content)


def read_private(path: Path) -> bytes:
    """Copying a kit often widens its permissions, so they are checked on every use."""
    with explained(f"read the private key {path}", "Put it there, and run as its owner."):
        content = path.read_bytes()
    if _others_can_read(path):
        raise InputError(f"Other users can read the private key {path}. Run: {_cure(path)}")
    return content
