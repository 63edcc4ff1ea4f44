"""Two things that a U55 or U65 does in one operation, and that Vela cannot be asked for in TOSA.

Vela compiles a similar operation instead, with an odd multiplier that nothing else in the graph has. That
marks the operation in the finished stream, where it is corrected. Without the mark, Vela did not fuse it.
"""

import struct
from dataclasses import dataclass
from typing import Literal

from tosa_deploy.graph import Operator

LEAST_MARK = 1 << 24
"""A smaller multiplier is too likely to be something else's as well."""

_REGISTERS = {"sum": 0x4025, "leaky": 0x4024}
"""The commands that set OPA_SCALE and OFM_SCALE."""
_HAS_WORD = 0x4000
_ELEMENTWISE, _LEAKY, _ABSOLUTE = 0x0006, 5, 6
_FIRST_COMMAND = 32


@dataclass(frozen=True)
class Patch:
    """A sum's operand gets its true multiplier. A scaled ABS gets its own, and becomes a leaky ReLU."""

    kind: Literal["sum", "leaky"]
    operator: Operator
    """The last of those that it stands for."""
    shift: int
    given: int
    true: int

    def is_for(self, operator: Operator) -> bool:
        multipliers = operator.inputs[1].data if operator.name == "RESCALE" else None
        return multipliers is not None and multipliers.tolist() == [self.given]

    def apply(self, payload: bytes) -> bytes | None:
        """None if no operation has the mark."""
        patched, at = bytearray(payload), _FIRST_COMMAND
        is_marked = is_found = False
        while at < len(payload):
            code, parameter = struct.unpack_from("<HH", payload, at)
            if code == _REGISTERS[self.kind]:
                (multiplier,) = struct.unpack_from("<I", payload, at + 4)
                is_marked = (parameter, multiplier) == (self.shift, self.given)
                if is_marked:
                    struct.pack_into("<I", patched, at + 4, self.true)
            elif code == _ELEMENTWISE and is_marked and (self.kind == "sum" or parameter == _ABSOLUTE):
                is_found = True
                if self.kind == "leaky":
                    struct.pack_into("<H", patched, at + 2, _LEAKY)
            at += 8 if code & _HAS_WORD else 4
        return bytes(patched) if is_found else None
