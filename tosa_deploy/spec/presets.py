"""Targets that have a name. Each sets some of `Target`'s fields."""

from typing import Any

CORES = ("cortex-m4", "cortex-m55", "rv32", "host")
NPUS = (
    *(f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)),
    *(f"ethos-u65-{macs}" for macs in (256, 512)),
    *(f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)),
)

_INTEGER = {"spec": "1.0", "level": "8k", "profiles": "pro-int"}

PRESETS: dict[str, dict[str, Any]] = {
    "tosa-1.0": {"spec": "1.0", "level": "8k", "profiles": "all", "extensions": "all"},
    "tosa-1.1": {"spec": "1.1", "level": "8k", "profiles": "all", "extensions": "all"},
    "pro-int": {**_INTEGER, "extensions": "none"},
    "pro-fp": {**_INTEGER, "profiles": "pro-fp", "extensions": "none"},
}
for _core in ("cortex-m4", "cortex-m55"):
    PRESETS[_core] = {**PRESETS["tosa-1.0"], "core": _core}
for _npu in ("ethos-u55-128", "ethos-u65-256", "ethos-u85-256"):
    PRESETS[_npu[:9]] = {**_INTEGER, "core": "cortex-m55", "npu": _npu}
