"""The Ethos-U NPUs, and the ways in which their memory may be arranged."""

import struct
from dataclasses import dataclass

FAMILIES = ("ethos-u55", "ethos-u65", "ethos-u85")
"""In the order of their product codes."""

MEMORY_MODES = {
    "shared-sram": "Shared_Sram",
    "sram-only": "Sram_Only",
    "dedicated-sram": "Dedicated_Sram_384KB",
}
"""With Vela's names for them."""

REGIONS = {"weights": 0, "scratch": 1, "scratch_fast": 2}
"""The number of the base address from which Vela's streams find each."""

ALIGNMENT = 32
"""Of an NPU's workspace: a line of a Cortex-M's data cache."""

_MACS = ((32, 64, 128, 256), (256, 512), (128, 256, 512, 1024, 2048))


@dataclass(frozen=True)
class Npu:
    product: int
    macs: int
    """In each cycle."""

    @property
    def family(self) -> str:
        return FAMILIES[self.product]

    @property
    def name(self) -> str:
        return f"{self.family}-{self.macs}"


NPUS = {
    npu.name: npu for product, sizes in enumerate(_MACS) for npu in (Npu(product, macs) for macs in sizes)
}


def npu_of_payload(payload: bytes) -> Npu | None:
    """The one that a driver's payload was compiled for, if it says."""
    if len(payload) < 12 or not payload.startswith(b"COP1\x01"):
        return None
    (config,) = struct.unpack_from("<I", payload, 8)
    npu = Npu(config >> 28, 1 << (config & 15))
    return npu if npu in NPUS.values() else None
