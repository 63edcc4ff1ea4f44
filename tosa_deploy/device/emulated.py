"""A board that tosa-deploy builds, starts and stops by itself."""

import logging
from collections.abc import Callable
from dataclasses import replace

from tosa_deploy.device import fit
from tosa_deploy.device.board_device import BoardDevice
from tosa_deploy.device.payload import Payload
from tosa_deploy.errors import DeviceError
from tosa_deploy.findings import Location
from tosa_deploy.firmware.boards import Board
from tosa_deploy.firmware.build import BuildOptions, Firmware, build_firmware
from tosa_deploy.firmware.machine import NOMINAL_BAUD, Machine
from tosa_deploy.firmware.toolchain import find_emulator
from tosa_deploy.link.client import Loaded, Progress
from tosa_deploy.link.line import Line
from tosa_deploy.link.protocol import Region
from tosa_deploy.link.session import FaultError

logger = logging.getLogger(__name__)

_SLOW_UPLOAD_BYTES = 16 * 1024
"""QEMU's UARTs take about 50 KB a second. A larger program is put straight into the machine's RAM."""


class EmulatedDevice(BoardDevice):
    _boot_seconds = 30.0

    def __init__(
        self,
        board: Board,
        options: BuildOptions,
        timeout: float,
        backend: str | None = None,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
    ) -> None:
        find_emulator(board)  # before a long build
        self._board = board
        self._options = options
        self._timeout = timeout
        super().__init__(
            board.name, self._boot(build_firmware(board, options)), timeout, backend, progress, log
        )

    def close(self) -> None:
        super().close()
        self.machine.close()

    def _boot(self, firmware: Firmware) -> Line:
        self.machine = Machine(firmware, share_ram=True)
        return Line(self.machine.url, NOMINAL_BAUD, self._timeout)

    def _install(self, payload: Payload, location: Location) -> Loaded:
        size = len(payload.data)
        store = fit.store_for(self.description, size, payload.arena_bytes)
        if store is None and size <= self._board.spare_flash_bytes and payload.data != self._options.program:
            logger.info("the program does not fit in %s's RAM, so it is linked into the image", self.name)
            options = replace(self._options, program=payload.data)
            firmware = build_firmware(self._board, options)
            self.close()
            self._options, self._line = options, self._boot(firmware)
        elif store is Region.RAM and size > _SLOW_UPLOAD_BYTES:
            self.machine.place_in_ram(payload.data)
        return super()._install(payload, location)

    def _explain(self, error: DeviceError) -> str:
        if isinstance(error, FaultError) and error.pc:
            return f"{error}; to find the line, run: addr2line -e {self.machine.firmware.path} {error.pc:#x}"
        try:
            self.machine.wait(0.1)
        except DeviceError as stopped:
            return f"{error}; {stopped}"
        return str(error)
