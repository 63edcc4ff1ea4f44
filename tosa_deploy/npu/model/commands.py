"""The commands that every Ethos-U has, and the registers that they set.

A command is one word: a code in the low half and a parameter in the high half. With bit 14 set, a second word
follows. The names are those of Arm's interface header.
"""

from collections.abc import Mapping
from typing import TypeVar

from tosa_deploy.npu.model.faults import Fault

T = TypeVar("T")

LONG = 0x4000

OPERATIONS = {
    0x000: "STOP",
    0x001: "IRQ",
    0x002: "CONV",
    0x003: "DEPTHWISE",
    0x005: "POOL",
    0x006: "ELEMENTWISE",
    0x010: "DMA_START",
    0x011: "DMA_WAIT",
    0x012: "KERNEL_WAIT",
    0x013: "PMU_MASK",
}


def numbered(first: int, prefix: str, names: str) -> dict[int, str]:
    """Registers with consecutive codes. A dash is a code that is not used."""
    return {first + index: prefix + name for index, name in enumerate(names.split()) if name != "-"}


_TILES = "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1"
_ADDRESSING = "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C"
REGISTERS = {
    **numbered(0x100, "IFM_", "PAD_TOP PAD_LEFT PAD_RIGHT PAD_BOTTOM DEPTH_M1 PRECISION - UPSCALE"),
    **numbered(0x109, "IFM_", f"ZERO_POINT {_TILES} - - REGION"),
    **numbered(0x111, "OFM_", "WIDTH_M1 HEIGHT_M1 DEPTH_M1 PRECISION"),
    **numbered(0x115, "OFM_", f"BLK_WIDTH_M1 BLK_HEIGHT_M1 BLK_DEPTH_M1 ZERO_POINT - {_TILES} - - REGION"),
    **numbered(0x120, "", "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE - ACC_FORMAT ACTIVATION"),
    **numbered(0x126, "", "ACTIVATION_MIN ACTIVATION_MAX WEIGHT_REGION SCALE_REGION - - - - - BLOCKDEP"),
    **numbered(0x130, "DMA0_", "SRC_REGION DST_REGION SIZE0 SIZE1"),
    **numbered(0x180, "IFM2_", f"BROADCAST - - - - PRECISION - - - ZERO_POINT {_TILES} - - REGION"),
    **numbered(LONG | 0x00, "IFM_", _ADDRESSING),
    **numbered(LONG | 0x10, "OFM_", _ADDRESSING),
    **numbered(LONG | 0x20, "", "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH OFM_SCALE"),
    **numbered(LONG | 0x30, "DMA0_", "SRC DST LEN"),
    **numbered(LONG | 0x80, "IFM2_", _ADDRESSING),
    **numbered(LONG | 0x90, "WEIGHT1_", "BASE LENGTH"),
}

# The bits of a parameter that mean something. The rest are reserved: a mode that this model does not know.
DEFINED_BITS = {
    "KERNEL_STRIDE": 0x027F,
    "IFM_PAD_TOP": 0x7F,
    "IFM_PAD_LEFT": 0x7F,
    "IFM_PAD_BOTTOM": 0xFF,
    "IFM_PAD_RIGHT": 0xFF,
    "DEPTHWISE": 0,
    "DMA_START": 0,
    "DMA_WAIT": 0xF,
    "KERNEL_WAIT": 3,
    **dict.fromkeys(("IFM_REGION", "IFM2_REGION", "OFM_REGION", "WEIGHT_REGION", "SCALE_REGION"), 7),
}


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def mode(what: str, code: int, modes: Mapping[int, T]) -> T:
    if code not in modes:
        raise Fault(f"{what} {code} is not a mode that the model knows")
    return modes[code]


class Registers:
    """What the stream has set so far. Nothing has a value at first: another stream may have run before."""

    def __init__(self, address_bits: int) -> None:
        self._address_bits = address_bits
        self._values: dict[str, tuple[int, int]] = {}

    def set(self, name: str, parameter: int, word: int) -> None:
        self._values[name] = parameter, word

    def forget(self) -> None:
        self._values.clear()

    def _read(self, name: str) -> tuple[int, int]:
        if name not in self._values:
            raise Fault(f"it needs NPU_SET_{name}, which the stream has not set")
        return self._values[name]

    def __getitem__(self, name: str) -> int:
        return self._read(name)[0]

    def field(self, name: str, lowest: int, bits: int = 1) -> int:
        return self[name] >> lowest & (1 << bits) - 1

    def word(self, name: str) -> int:
        return self._read(name)[1]

    def address(self, name: str) -> int:
        high, low = self._read(name)
        return (high << 32 | low) % (1 << self._address_bits)

    def stride(self, name: str) -> int:
        """Addresses wrap, so a large stride steps backwards."""
        return signed(self.address(name), self._address_bits)

    def value(self, name: str, is_signed: bool) -> int:
        """A 16-bit register that has the signedness of its feature map."""
        return signed(self[name], 16) if is_signed else self[name]
