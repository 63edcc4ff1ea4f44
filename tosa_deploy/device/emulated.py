"""A board that tosa-deploy builds, starts and stops by itself."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from tosa_deploy.device import fit
from tosa_deploy.device.board_device import BoardDevice
from tosa_deploy.device.board_model import BoardModel, CycleTracer
from tosa_deploy.device.estimates import CycleTrace, StepTrace
from tosa_deploy.device.payload import Payload
from tosa_deploy.errors import DeviceError
from tosa_deploy.findings import Location
from tosa_deploy.firmware.boards import Board
from tosa_deploy.firmware.build import BuildOptions, Firmware, build_firmware
from tosa_deploy.firmware.cycles.timings import TIMINGS
from tosa_deploy.firmware.cycles.tracer import BlockCost, Tracer
from tosa_deploy.firmware.machine import NOMINAL_BAUD, Machine
from tosa_deploy.firmware.toolchain import find_emulator
from tosa_deploy.graph import Variable
from tosa_deploy.link.client import Loaded, Progress
from tosa_deploy.link.failures import FaultError
from tosa_deploy.link.line import Line
from tosa_deploy.link.protocol import Region
from tosa_deploy.spec.elements import Array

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
        self._traced: TracedDevice | None = None
        super().__init__(
            board.name, self._boot(build_firmware(board, options)), timeout, backend, progress, log
        )

    def close(self) -> None:
        super().close()
        self.machine.close()
        self._close_traced()

    def traced(self) -> "TracedDevice":
        if self._traced is None:
            self._traced = TracedDevice(
                self._board, self._options, self._timeout, self._backend_name, log=lambda text: None
            )
        return self._traced

    def _cycle_tracer(self, payload: Payload) -> CycleTracer | None:
        is_timed = self._board.core.name in TIMINGS and payload.backend.payload == "program"
        return self._trace_cycles if is_timed else None

    def _trace_cycles(
        self, model: BoardModel, state: Mapping[Variable, Array], inputs: Sequence[Array]
    ) -> CycleTrace:
        try:
            return self.traced().cycle_trace(model, state, inputs)
        except BaseException:
            self._close_traced()
            raise

    def _close_traced(self) -> None:
        if self._traced:
            self._traced.close()
            self._traced = None

    def _start_machine(self, firmware: Firmware) -> Machine:
        return Machine(firmware, share_ram=True)

    def _boot(self, firmware: Firmware) -> Line:
        self.machine = self._start_machine(firmware)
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


class TracedDevice(EmulatedDevice):
    """A second copy of a board, under the tracer, which would slow every run of the first."""

    tracer: Tracer

    def cycle_trace(
        self, model: BoardModel, state: Mapping[Variable, Array], inputs: Sequence[Array]
    ) -> CycleTrace:
        steps = tuple(
            StepTrace(
                sum(block.instructions for block in blocks),
                sum(block.cycles for block in blocks),
                sum(block.flash_misses for block in blocks),
                sum(block.prefetched_misses for block in blocks),
            )
            for blocks in self.blocks_of_steps(model, state, inputs)
        )
        return CycleTrace(steps, self.tracer.timing.prefetch_cycles, self.tracer.timing.calibration)

    def blocks_of_steps(
        self, model: BoardModel, state: Mapping[Variable, Array], inputs: Sequence[Array]
    ) -> Iterator[list[BlockCost]]:
        """Runs a copy of another device's model."""
        copy, size = BoardModel(model.graph, model.payload, self._with_model), len(model.payload.data)
        for variable, value in state.items():
            copy.state[variable.uid] = value
        client = self._with_model(copy, lambda client: client)
        in_ram = fit.store_for(self.description, size, model.payload.arena_bytes) is Region.RAM
        self.tracer.start(size if in_ram else 0)
        for _ in copy.step_through(client, inputs):
            yield list(self.tracer.take())

    def close(self) -> None:
        super().close()
        self.tracer.close()

    def _start_machine(self, firmware: Firmware) -> Machine:
        self.tracer = Tracer(firmware)
        return Machine(firmware, share_ram=True, plugin=self.tracer.plugin)
