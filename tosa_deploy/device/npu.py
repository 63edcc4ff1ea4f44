"""The host's firmware with the shipped adapter, over a stand-in for Arm's driver and our model of the NPU."""

import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tosa_deploy.device.board_model import BoardModel, Result
from tosa_deploy.device.emulated import EmulatedDevice
from tosa_deploy.device.npu_server import NpuServer
from tosa_deploy.errors import DeviceError, Error, RunError
from tosa_deploy.files import PathLike, data_directory
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, Firmware
from tosa_deploy.firmware.machine import Machine
from tosa_deploy.link.client import Client, Progress
from tosa_deploy.spec.npus import Npu

_SOURCES = ("ports/ethos_u/td_ethos_u.c", "ports/npu_model/td_npu_model.c")


def npu_sources(root: PathLike | None = None) -> list[Path]:
    """What the host's firmware needs in order to have an NPU."""
    return [Path(root or data_directory("firmware_stubs"), name) for name in _SOURCES]


class NpuDevice(EmulatedDevice):
    def __init__(
        self,
        npu: Npu,
        options: BuildOptions,
        timeout: float,
        backend: str | None = None,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
    ) -> None:
        if sys.platform == "win32":
            raise DeviceError(f"npu:{npu.name} needs Linux, macOS or WSL")
        self._server = NpuServer(npu)
        self._stop_server = weakref.finalize(self, self._server.close)
        options = replace(options, sources=[*options.sources, *npu_sources(options.root)])
        super().__init__(find_board("host"), options, timeout, backend, progress, log)
        self.name = f"npu:{npu.name}"

    def close(self) -> None:
        super().close()
        self._stop_server()

    def _start_machine(self, firmware: Firmware) -> Machine:
        return Machine(firmware, peripheral=self._server.peripheral)

    def _with_model(self, model: BoardModel, action: Callable[[Client], Result]) -> Result:
        self._server.fault = None
        try:
            return super()._with_model(model, action)
        except RunError as error:
            if (fault := self._server.fault) is None:
                raise
            if not isinstance(fault, Error):
                raise fault from None
            raise RunError(f"{error}: {fault}") from None
