"""What the user says about a board: gdb://HOST:PORT, its core and its RAM."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.spec.cores import CORES, Core
from tosa_deploy.spec.target import Target, load_target

_NUMBER = r"0x[0-9a-f][0-9a-f_]{0,16}|\d[\d_]{0,16}"
_REGION = re.compile(rf"({_NUMBER})\s*:\s*({_NUMBER})\s*(?:([km])(?:i?b)?)?", re.IGNORECASE | re.ASCII)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_SYSTEM_SPACE = 0xE000_0000
_ALIGNMENT = 16


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    core: Core | None
    """None to ask the chip."""
    ram: tuple[range, ...]
    """Empty to ask the server."""
    resets: bool
    """Whether the board is reset first."""


def parse_address(url: str, target: Target | PathLike | None, ram: str | Sequence[str] | None) -> Address:
    """The URL's own options come first, so that each board of a pool can have its own."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.path.strip("/"):
        raise UsageError(f"cannot open {url}: write it as gdb://HOST:PORT, such as gdb://localhost:3333")
    options: dict[str, list[str]] = {"target": [], "ram": [], "reset": []}
    for option in filter(None, parts.query.split("&")):
        key, _, value = option.partition("=")
        if key.lower() not in options:
            raise UsageError(f"{url} has the option '{key}'; choose from {', '.join(options)}")
        options[key.lower()].append(unquote(value))
    reset = "".join(options["reset"][-1:]).lower() or "yes"
    if reset not in ("yes", "no"):
        raise UsageError(f"{url} has reset={reset}; choose from yes, no")
    core = _core(options["target"][-1] if options["target"] else target)
    return Address(host, port, core, parse_ram(options["ram"] or ram or ()), reset == "yes")


def _core(target: Target | PathLike | None) -> Core | None:
    name = target and (target if isinstance(target, Target) else load_target(target)).core
    if name and not name.startswith("cortex-m"):
        raise UsageError(f"gdb:// is for Cortex-M cores, not {name}")
    return CORES[name] if name else None


def parse_ram(texts: str | Sequence[str]) -> tuple[range, ...]:
    """In the order given. Regions that touch are joined."""
    if isinstance(texts, str) or not isinstance(texts, Sequence):
        texts = [texts]
    regions = [_region(part.strip()) for text in texts for part in str(text).split(",")]
    for index, region in enumerate(regions):
        for other in regions[:index]:
            if overlap(region, other):
                raise UsageError(f"the RAM regions {region_text(other)} and {region_text(region)} overlap")
    return joined(regions)


def _region(text: str) -> range:
    if not (match := _REGION.fullmatch(text)):
        raise UsageError(f"RAM is written as ADDRESS:SIZE, such as 0x20000000:192K, not '{text}'")
    start, size = (int(one.replace("_", ""), 16 if "x" in one.lower() else 10) for one in match.groups()[:2])
    stop = start + size * _UNITS[(match[3] or "").lower()]
    region = range(start + -start % _ALIGNMENT, stop - stop % _ALIGNMENT)
    if not region or stop > _SYSTEM_SPACE:
        raise UsageError(f"the RAM '{text}' must have 16 bytes or more, and end by {_SYSTEM_SPACE:#x}")
    return region


def joined(regions: Sequence[range]) -> tuple[range, ...]:
    runs: list[range] = []
    for region in sorted(regions, key=lambda region: region.start):
        if runs and runs[-1].stop == region.start:
            region = range(runs.pop().start, region.stop)
        runs.append(region)
    return tuple(dict.fromkeys(next(run for run in runs if one.start in run) for one in regions))


def overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def region_text(region: range) -> str:
    size = region.stop - region.start
    return f"{region.start:#010x}:{size if size % 1024 else f'{size >> 10}K'}"
