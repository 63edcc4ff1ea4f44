"""Versions, profiles, extensions and levels, and what a use of TOSA needs of them."""

from dataclasses import dataclass

VERSIONS = ("1.0", "1.1")
PROFILES = ("pro-int", "pro-fp")

MX_EXTENSIONS = ("mx-common", "mx-fp4e2m1", "mx-fp6e2m3", "mx-fp6e3m2", "mx-fp8e4m3", "mx-fp8e5m2", "mx-int8")
EXTENSIONS_1_0 = (
    "int16",
    "int4",
    "bf16",
    "fp8e4m3",
    "fp8e5m2",
    "fft",
    "variable",
    "controlflow",
    "dynamic",
    "doubleround",
    "inexactround",
)
EXTENSIONS_1_1 = ("int64", "shape", "argmin", *MX_EXTENSIONS, "mxfp-conv")
EXTENSIONS = EXTENSIONS_1_0 + EXTENSIONS_1_1

_LIMITS = {
    "max_rank": (6, 32),
    "max_kernel": (8192, 2**31 - 1),
    "max_stride": (8192, 2**31 - 1),
    "max_scale": (256, 2048),
    "max_log2_size": (31, 63),
    "max_nesting": (6, 256),
    "max_tensor_list_size": (64, 256),
    "max_shape_len": (16, 64),
}
LIMITS = tuple(_LIMITS)
LEVELS = {
    level: {name: values[column] for name, values in _LIMITS.items()}
    for column, level in enumerate(("8k", "none"))
}
"""Each level's limits, from the smallest level up."""


@dataclass(frozen=True, slots=True)
class Need:
    """What a target must offer for one use to be legal."""

    profile: str | None = None
    """None where either profile will do."""
    extensions: frozenset[str] = frozenset()
    lenient: bool = False
    """Outside the specification, but written by common tools: refused only by a strict target."""
    since: str = VERSIONS[0]

    @property
    def version(self) -> str:
        return self.since if self.extensions.isdisjoint(EXTENSIONS_1_1) else VERSIONS[1]
