"""Opens a device by name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from tosa_deploy.device.base import Device
from tosa_deploy.errors import UsageError
from tosa_deploy.firmware.boards import BOARDS, advice_on_core
from tosa_deploy.link.line import Line
from tosa_deploy.link.modem_lines import Reset
from tosa_deploy.spec.npus import NPUS
from tosa_deploy.spec.presets import PRESETS
from tosa_deploy.wording import listed

if TYPE_CHECKING:
    from tosa_deploy.files import PathLike
    from tosa_deploy.firmware.build import BuildOptions
    from tosa_deploy.link.client import Progress
    from tosa_deploy.spec.target import Target

DEFAULT_BAUD = 115200
DEFAULT_TIMEOUT = 10.0

_USUAL_NPUS = ("ethos-u55-128", "ethos-u65-256")

BUILT_IN = {
    "sim": "the NumPy simulator",
    "ref": "Arm's reference model, from tosa-tools",
    **{board.name: board.summary for board in BOARDS},
    **{f"npu:{name}": "our model of that NPU, beside the host's firmware" for name in _USUAL_NPUS},
    "source": "a .tflite or ONNX file's own runtime",
}
"""The devices that need no hardware, with a few words on each."""

_LONGEST_TIMEOUT = 1_000_000
_PORT = re.compile(r"[/\\]|^COM\d+$", re.IGNORECASE)


def is_built_in(name: str) -> bool:
    """For a name that `canonical_name` gave."""
    return name in BUILT_IN or name.startswith("npu:")


def is_gdb(name: str) -> bool:
    return name.strip().lower().startswith("gdb://")


def require_gdb(devices: Iterable[str], **options: object) -> None:
    """Refuses any of these options that is given, unless one of the devices is behind a GDB server."""
    names = list(dict.fromkeys(devices))
    for option, value in options.items():
        if value and not any(map(is_gdb, names)):
            raise UsageError(f"--{option} is only for a gdb:// device, not for {listed(names)}")


def canonical_name(name: str) -> str:
    """A built-in device's name in lower case, or a port or URL as it is."""
    if name.strip().lower() in BUILT_IN:
        return name.strip().lower()
    if name.strip().lower().startswith("npu:"):
        return _npu_device(name.strip().lower().removeprefix("npu:"))
    if not _PORT.search(name.strip()):
        raise UsageError(
            f"unknown device '{name}'; choose from {', '.join(BUILT_IN)}, "
            f"or give a port or URL, such as /dev/ttyACM0, COM3, socket://HOST:PORT or gdb://HOST:PORT"
            f"{advice_on_core(name)}"
        )
    return name.strip()


def _npu_device(name: str) -> str:
    """A family's name stands for the same NPU as in a target."""
    npu = PRESETS.get(name, {}).get("npu")
    if npu not in NPUS:
        raise UsageError(f"unknown NPU '{name}'; choose from {', '.join(f'npu:{one}' for one in NPUS)}")
    return f"npu:{npu}"


def open_device(
    name: str,
    *,
    baud: int = DEFAULT_BAUD,
    timeout: float | None = None,
    reset: str = "none",
    backend: str | None = None,
    core: "Target | PathLike | None" = None,
    ram: str | Sequence[str] | None = None,
    firmware: "BuildOptions | None" = None,
    progress: "Progress | None" = None,
    log: Callable[[str], None] | None = None,
) -> Device:
    """One of BUILT_IN, in any letter case, a pyserial port or URL, or gdb://HOST:PORT.

    `timeout` is the longest silence in seconds; a busy device is never silent. `reset` pulses "dtr" or "rts"
    first. `firmware` says how to build `host` or a QEMU board. `log` gets each line that the device prints.
    `core` and `ram` reach only a gdb:// device, so that devices of several kinds can share the options.
    """
    signal = _check_options(baud, timeout, reset)
    key = canonical_name(name)
    # Each kind of device is imported only when it is used, to keep start-up short.
    if key == "sim":
        from tosa_deploy.device.simulator import SimulatorDevice

        return SimulatorDevice()
    if key == "source":
        from tosa_deploy.device.source.model import SourceDevice

        return SourceDevice()
    if key == "ref":
        from tosa_deploy.device.reference import ReferenceDevice

        return ReferenceDevice(timeout)
    timeout = timeout or DEFAULT_TIMEOUT
    if key.startswith("npu:"):
        from tosa_deploy.device.npu import NpuDevice
        from tosa_deploy.firmware.build import BuildOptions

        npu = NPUS[key.removeprefix("npu:")]
        return NpuDevice(npu, firmware or BuildOptions(), timeout, backend, progress, log)
    if is_gdb(key):
        from tosa_deploy.device.gdb.address import parse_address
        from tosa_deploy.device.gdb.device import GdbDevice
        from tosa_deploy.firmware.build import BuildOptions

        address = parse_address(key, core, ram)
        return GdbDevice(key, address, firmware or BuildOptions(), timeout, backend, progress, log)
    for board in BOARDS:
        if key == board.name:
            from tosa_deploy.device.emulated import EmulatedDevice
            from tosa_deploy.firmware.build import BuildOptions

            return EmulatedDevice(board, firmware or BuildOptions(), timeout, backend, progress, log)
    from tosa_deploy.device.board_device import BoardDevice

    device = BoardDevice(key, Line(key, baud, timeout, signal), timeout, backend, progress, log)
    device.flags += ("--baud", str(baud)) if baud != DEFAULT_BAUD else ()
    device.flags += ("--reset", signal) if signal != "none" else ()
    return device


def _check_options(baud: int, timeout: float | None, reset: str) -> Reset:
    if not 0 < baud < 1 << 31:
        raise UsageError(f"the baud rate must be a positive number, not {baud}")
    if timeout is not None and not 0 < timeout <= _LONGEST_TIMEOUT:
        raise UsageError(
            f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT:,} seconds, not {timeout}"
        )
    signals: tuple[Reset, ...] = get_args(Reset)
    for signal in signals:
        if signal == reset.lower():
            return signal
    raise UsageError(f"unknown reset '{reset}'; choose from {', '.join(signals)}")
