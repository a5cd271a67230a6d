"""The addresses from which the coordinator takes connections. Only its own kit has this list."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import tomlkit
from pydantic import IPvAnyNetwork, ValidationError

from wardround.common.errors import InputError
from wardround.common.io.files import explain, read_toml, write_text
from wardround.common.study.variables import Settings

ALLOWED, ANY = "allowed.toml", "any"


class Allowed(Settings):
    format: Literal[1] = 1
    allow: list[IPvAnyNetwork] = []  # Without any, every address may try.

    @classmethod
    def of(cls, networks: Sequence[str]) -> Self:
        if list(networks) == [ANY]:
            return cls()
        try:
            return cls.model_validate({"allow": networks})
        except ValidationError as error:
            raise InputError(
                f"--allow: {error.errors()[0]['input']!r} is not an address or a network. "
                f"Write it as 192.0.2.7 or 192.0.2.0/24, or give only `{ANY}`."
            ) from None

    @classmethod
    def of_kit(cls, kit: Path) -> Self:
        try:
            return cls.model_validate(read_toml(kit / ALLOWED)) if (kit / ALLOWED).exists() else cls()
        except ValidationError as error:
            raise explain(error, kit / ALLOWED) from None

    @property
    def networks(self) -> list[str]:
        return list(dict.fromkeys(map(str, self.allow)))

    def write(self, kit: Path) -> None:
        text = tomlkit.dumps({"format": self.format, "allow": self.networks})
        write_text(kit / ALLOWED, f"# Written by `wardround provision --allow`.\n{text}", overwrite=True)
