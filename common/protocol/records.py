"""Typed JSON with arrays: the only form in which anything is sent or stored.

In a message an array is base64 of its little-endian bytes. In a model file it is a plain list.
"""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
)
from pydantic_core import core_schema

PLAIN = "plain"  # The serialization context of files that people read.


@dataclass(frozen=True)
class _Array:
    dtype: str

    def __get_pydantic_core_schema__(self, *_: object) -> core_schema.CoreSchema:
        write = core_schema.plain_serializer_function_ser_schema(self._write, info_arg=True)
        return core_schema.no_info_plain_validator_function(self._read, serialization=write)

    def _read(self, value: Any) -> NDArray[Any]:
        try:
            if isinstance(value, dict):
                data = value["data"]
                flat = np.frombuffer(base64.b64decode(data), self.dtype) if isinstance(data, str) else data
                value = np.asarray(flat, self.dtype).reshape(value["shape"])
            array = np.asarray(value, self.dtype)
        except (KeyError, TypeError, OverflowError):
            raise ValueError("this is not an array of numbers") from None
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("an array holds a value that is not finite")
        return array

    def _write(self, array: NDArray[Any], info: SerializationInfo) -> dict[str, object]:
        data = array.ravel().tolist() if info.context == PLAIN else base64.b64encode(array.tobytes()).decode()
        return {"shape": array.shape, "data": data}


Floats = Annotated[NDArray[np.float64], _Array("<f8")]
Singles = Annotated[NDArray[np.float32], _Array("<f4")]
Ints = Annotated[NDArray[np.int64], _Array("<i8")]
Codes = Annotated[NDArray[np.uint8], _Array("u1")]
Words = Annotated[NDArray[np.uint64], _Array("<u8")]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Encoded:
    data: bytes
    digest: str
    parts: dict[str, bytes]  # What `data` refers to, at any depth, by digest.


class Record(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    @cached_property
    def encoded(self) -> Encoded:
        parts: dict[str, bytes] = {}
        data = self.model_dump_json(context=parts).encode()
        return Encoded(data, digest(data), parts)

    def replace(self, **changes: Any) -> Self:
        """Use this, not `model_copy`, which would carry over cached properties."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


R = TypeVar("R", bound=Record)


def added(default: Any, **constraints: Any) -> Any:
    """Declares a field that is newer than a release. At its default it is not written, so old hashes still hold."""
    return Field(default, exclude_if=lambda value: value == default, **constraints)


class Library:
    """The parts that a site has been sent, each decoded once."""

    def __init__(self) -> None:
        self._parts: dict[str, bytes] = {}
        self._records: dict[tuple[type, str], Record] = {}
        self._steps: dict[tuple[type, str], Record] = {}
        self._round = 0

    @property
    def size(self) -> int:
        return len(self._parts)

    def add(self, data: bytes) -> None:
        self._parts.setdefault(digest(data), data)

    def get(self, kind: type[R], key: str) -> R:
        if (kind, key) not in self._records:
            self._records[kind, key] = self._decode(kind, self._parts[key], key)
        return cast(R, self._records[kind, key])

    def step(self, kind: type[R], data: bytes, key: str) -> R:
        """Decode a request, which simulated sites share for a round and then forget."""
        if (kind, key) not in self._steps:
            self._steps[kind, key] = self._decode(kind, data, key)
        return cast(R, self._steps[kind, key])

    def begin_round(self, number: int) -> None:
        if number != self._round:
            self._round, self._steps = number, {}

    def _decode(self, kind: type[R], data: bytes, key: str) -> R:
        record = kind.model_validate_json(data, context=self)
        record.__dict__["encoded"] = Encoded(data, key, {})  # Sites compare digests; spare them the encoding.
        return record


class _ByDigest:
    def __get_pydantic_core_schema__(
        self, kind: type[Record], handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        def read(value: object, info: ValidationInfo) -> object:
            if isinstance(value, str) and isinstance(info.context, Library):
                return info.context.get(kind, value)
            return value

        def write(record: Record, inline: SerializerFunctionWrapHandler, info: SerializationInfo) -> object:
            if not isinstance(info.context, dict):
                return inline(record)
            info.context.update(record.encoded.parts)
            info.context[record.encoded.digest] = record.encoded.data
            return record.encoded.digest

        schema = handler(kind)
        return core_schema.with_info_before_validator_function(
            read,
            schema,
            serialization=core_schema.wrap_serializer_function_ser_schema(
                write, schema=schema, info_arg=True
            ),
        )


# A field that travels beside its request, named by digest, so that it is encoded and sent once.
Shared = Annotated[R, _ByDigest()]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def derive_seed(*identity: object) -> int:
    """A seed that depends on who is asking, never on what else runs or in which order."""
    return int(digest(repr(identity).encode()), 16) % 2**31
