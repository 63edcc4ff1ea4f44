"""What a device says it is."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from tosa_deploy.compiler.abi import KERNEL_ABI
from tosa_deploy.compiler.program import PROGRAM_VERSION
from tosa_deploy.errors import DeviceError
from tosa_deploy.spec.cores import BACKENDS, BackendName
from tosa_deploy.spec.npus import NPUS, Npu

TickUnit = Literal["instructions", "cycles", "nanoseconds"]

_Section = dict[str, list[str]]


@dataclass(frozen=True)
class Backend:
    """One way in which a device runs models. None means that it states no limit."""

    index: int
    name: str
    payload: str
    spec: str | None
    level: str | None
    profiles: tuple[str, ...] | None
    extensions: tuple[str, ...] | None
    operators: tuple[str, ...] | None
    custom_operators: tuple[tuple[str, str], ...]
    """Each as (domain, name)."""
    program_format: tuple[int, int]
    """The program version and kernel ABI."""
    kernel_core: BackendName
    kernel_mask: int
    npu: str | None = None
    """Such as `ethos-u55-128`."""
    npu_fast_bytes: int = 0

    @property
    def is_usable(self) -> bool:
        """Whether this release can make its payload."""
        current = self.program_format == (PROGRAM_VERSION, KERNEL_ABI)
        return self.payload == "tosa" or (self.payload == "program" and current)

    def has_kernel(self, kernel_id: int) -> bool:
        return bool(self.kernel_mask >> kernel_id & 1)


@dataclass(frozen=True)
class Description:
    board: str
    core: str
    compiler: str
    tick_unit: TickUnit
    ram_bytes: int
    arena_bytes: int | None
    """None if the arena shares the RAM with the program."""
    flash_bytes: int
    flash_write_bytes: int
    linked_bytes: int
    backends: tuple[Backend, ...]


def parse_description(data: bytes) -> Description:
    sections: list[_Section] = [{}]
    for line in data.decode(errors="replace").split("\n"):
        key, _, value = line.partition("=")
        if key == "backend":
            sections.append({})
        sections[-1].setdefault(key, []).append(value)
    device, *backends = sections
    unit = _text(device, "ticks") or "cycles"
    if unit not in get_args(TickUnit):
        raise DeviceError(f"the device counts time in {unit!r}, which this tosa-deploy does not know")
    return Description(
        board=_text(device, "board") or "unknown",
        core=_text(device, "core") or "unknown",
        compiler=_text(device, "compiler") or "unknown",
        tick_unit=cast(TickUnit, unit),
        ram_bytes=_number(device, "ram"),
        arena_bytes=_number(device, "arena") if "arena" in device else None,
        flash_bytes=_number(device, "flash"),
        flash_write_bytes=_number(device, "flash_write") or 1,
        linked_bytes=_number(device, "linked"),
        backends=tuple(_backend(index, section) for index, section in enumerate(backends)),
    )


def _backend(index: int, section: _Section) -> Backend:
    code = _number(section, "kernel_core")
    custom = (line.partition("\t") for line in section.get("custom", []))
    npu = Npu(_number(section, "npu_product"), _number(section, "npu_macs"))
    return Backend(
        index=index,
        name=section["backend"][0],
        payload=_text(section, "payload") or "unknown",
        spec=_text(section, "spec"),
        level=_text(section, "level"),
        profiles=_words(section, "profiles"),
        extensions=_words(section, "extensions"),
        operators=_words(section, "operators"),
        custom_operators=tuple((domain, name) for domain, _, name in custom),
        program_format=(_number(section, "program_version"), _number(section, "kernel_abi")),
        kernel_core=BACKENDS[code] if code < len(BACKENDS) else "portable",
        kernel_mask=_number(section, "kernels", base=16),
        npu=next((name for name, known in NPUS.items() if known == npu), None),
        npu_fast_bytes=_number(section, "npu_fast"),
    )


def _text(section: _Section, key: str) -> str | None:
    return section[key][-1] if key in section else None


def _words(section: _Section, key: str) -> tuple[str, ...] | None:
    return tuple(" ".join(section[key]).split()) if key in section else None


def _number(section: _Section, key: str, base: int = 10) -> int:
    text = _text(section, key) or "0"
    try:
        return abs(int(text, base))
    except ValueError:
        raise DeviceError(f"the device's description has {key}={text[:40]!r}, which is no number") from None
