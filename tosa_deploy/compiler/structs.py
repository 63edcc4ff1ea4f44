"""C structures, declared field by field and packed by the fields' names."""

import struct
from dataclasses import dataclass
from typing import Any

from tosa_deploy.compiler.limits import UnsupportedError


@dataclass(frozen=True)
class Scalar:
    name: str
    code: str
    """As the `struct` module spells it."""

    @property
    def size(self) -> int:
        return struct.calcsize(self.code)


U8, I16 = Scalar("u8", "B"), Scalar("i16", "h")
I32, U32, F32 = Scalar("i32", "i"), Scalar("u32", "I"), Scalar("f32", "f")


@dataclass(frozen=True)
class Repeated:
    """An array. One with no count stands last, and may have any length."""

    item: "Scalar | Struct"
    count: int = 0

    @property
    def name(self) -> str:
        return f"{self.item.name}[{self.count or ''}]"

    @property
    def size(self) -> int:
        return self.item.size * self.count

    def pack(self, values: Any) -> bytes:
        assert self.count in (0, len(values)), f"{len(values)} values for {self.name}"
        if isinstance(self.item, Scalar):
            return struct.pack(f"<{len(values)}{self.item.code}", *values)
        return b"".join(values)


class Struct:
    """The typedef `name` of a file in firmware_stubs. It is little-endian, and has no padding."""

    def __init__(self, file: str, name: str, /, **fields: "Scalar | Struct | Repeated") -> None:
        self.file, self.name, self.fields = file, name, fields
        self.size: int = sum(kind.size for kind in fields.values())
        self._arrays = {key: kind for key, kind in fields.items() if isinstance(kind, Repeated)}
        self._rest = next((key for key, kind in self._arrays.items() if not kind.count), None)
        fixed = {key: kind for key, kind in fields.items() if key != self._rest}
        codes = (kind.code if isinstance(kind, Scalar) else f"{kind.size}s" for kind in fixed.values())
        self._order, self._format = tuple(fixed), struct.Struct("<" + "".join(codes))

    def pack(self, **values: Any) -> bytes:
        """Every field must be given. A structure inside this one is given packed."""
        assert len(values) == len(self.fields), f"{self.name} has the fields {', '.join(self.fields)}"
        try:
            for key, kind in self._arrays.items():
                values[key] = kind.pack(values[key])
            packed = self._format.pack(*[values[key] for key in self._order])
        except struct.error:
            raise UnsupportedError("a size, stride or offset beyond 32 bits") from None
        return packed + values[self._rest] if self._rest else packed
