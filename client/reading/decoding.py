"""From a text file's bytes, packed or not, to UTF-8."""

import bz2
import gzip
import io
import lzma
import re
from itertools import islice
from pathlib import Path

from wardround.client.reading.limits import MAX_BYTES, check_bytes, refusing_damage
from wardround.common.errors import InputError

_UNPACK = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"]
_ENCODINGS += [f"cp{page}" for page in (*range(1250, 1257), 932, 949)]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
# A lone °, ±, ², ³, µ or × is no letter of any language, so it would only mislead.
_UNIT_SIGN = re.compile(rb"(?<![\x80-\xff])[\xb0-\xb3\xb5\xd7](?![\x80-\xff])")
_START = 4096  # bytes by which a file is told to be binary
_LINES = 10_000  # with letters beyond ASCII, by which the encoding is told


def read_text(path: Path, encoding: str | None) -> tuple[bytes, str]:
    """A file's text as UTF-8, and the encoding in which it was read. `encoding` overrules the guess."""
    data = _unpacked(path)
    if not encoding and data.isascii() and b"\0" not in data[:_START]:
        encoding = "utf-8"
    else:
        encoding = encoding or _guess_encoding(data)
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except UnicodeError:
            _refuse_binary(path, data)
            raise InputError(
                f"{path} is not {encoding} text. Save it as UTF-8, or name its `encoding` "
                "in the table's settings (TOML)."
            ) from None
    _refuse_binary(path, data)
    return data.rstrip(b"\x1a"), encoding


def _unpacked(path: Path) -> bytes:
    if not (unpack := _UNPACK.get(path.suffix.lower())):
        return path.read_bytes()
    with refusing_damage(path), unpack(path) as file:  # type: ignore[operator]
        data: bytes = file.read(MAX_BYTES + 1)
    check_bytes(path, len(data))
    return data


def _guess_encoding(data: bytes) -> str:
    import chardet

    guess = chardet.detect(
        _wording(data), include_encodings=_ENCODINGS, prefer_superset=True, empty_input_encoding="cp1252"
    )
    return guess["encoding"] or "utf-8"  # None is its word for a binary file, which is refused later.


def _wording(data: bytes) -> bytes:
    """A table's distinct words beyond ASCII. Numbers and repeated cells would drown the letters' frequencies."""
    if b"\0" in data[:_START]:  # Wide characters, which cannot be cut into words byte by byte.
        return data[:_START]
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), _LINES)
    text = _UNIT_SIGN.sub(b" ", b"".join(lines))
    words = (word for word in re.findall(rb"[@-\xff]+", text) if not word.isascii())
    return b" ".join(dict.fromkeys(words))


def _refuse_binary(path: Path, data: bytes) -> None:
    if len(_CONTROL.findall(data[:_START])) > min(len(data), _START) / 100:
        raise InputError(
            f"{path} is a binary file, not a text table. Save it as CSV, or correct its file extension."
        )
