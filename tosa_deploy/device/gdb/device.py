"""A board with no port: an agent with just the model's kernels is put in its RAM."""

import logging
import struct
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.emit.kernel_table import kernels_for
from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.device import fit
from tosa_deploy.device.board_device import BoardDevice, default_log
from tosa_deploy.device.gdb import chip, layout, ram
from tosa_deploy.device.gdb.address import Address, region_text
from tosa_deploy.device.payload import Payload
from tosa_deploy.errors import DeviceError
from tosa_deploy.findings import Location
from tosa_deploy.firmware.agent import Agent, build_agent
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.link.client import Client, Loaded, Progress
from tosa_deploy.link.description import Backend
from tosa_deploy.link.failures import FaultError
from tosa_deploy.link.framing import framed_bytes
from tosa_deploy.link.gdb.mailbox import AgentMap, Mailbox
from tosa_deploy.link.gdb.server import GdbServer
from tosa_deploy.link.protocol import Region

logger = logging.getLogger(__name__)

_SETTINGS = struct.Struct("<5I28s")
_UPLOAD_STEP = 16384


@dataclass(frozen=True)
class _Setup:
    agent: Agent
    layout: layout.Layout

    @property
    def map(self) -> AgentMap:
        return AgentMap.of(self.agent.symbols)


class _Connection:
    """The server, and what must be undone on the board before the connection closes."""

    def __init__(self, server: GdbServer) -> None:
        self.server = server
        self.is_disturbed = False
        self.agent: AgentMap | None = None

    def unload(self) -> None:
        if self.server.is_running:
            self.server.halt()
        if self.agent:
            # A server puts the old instruction back, so this must come before another agent is written.
            for address in (self.agent.halt, self.agent.fault):
                self.server.breakpoint(address, wanted=False)
            self.agent = None

    def release(self) -> None:
        routine = self.agent.reset_board if self.agent else None
        with suppress(DeviceError):
            self.unload()
        with suppress(DeviceError):
            if self.is_disturbed:
                chip.release(self.server, routine)
            else:
                self.server.detach()
        self.server.close()


class GdbDevice(BoardDevice):
    def __init__(
        self,
        name: str,
        address: Address,
        options: BuildOptions,
        timeout: float,
        backend: str | None = None,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
    ) -> None:
        self._address = address
        self.flags += ("--target", address.core.name) if address.core else ()
        self.flags += ("--ram", ",".join(map(region_text, address.ram))) if address.ram else ()
        self._options = options
        self._timeout = timeout
        self._progress = progress
        log = log or default_log(name)
        try:
            self._connection = _Connection(GdbServer(address.host, address.port, timeout, log))
            self._release = weakref.finalize(self, self._connection.release)
            try:
                self._inspect_board()
                self._setup = self._set_up(frozenset(), 0, 0, Location(name))
                self._mailbox = self._start_agent()
            except BaseException:
                self._release()
                raise
        except DeviceError as error:
            error.args = (f"{name}: {error}",)
            raise
        self._is_fresh = True
        super().__init__(name, self._mailbox, timeout, backend, progress, log)

    def close(self) -> None:
        super().close()
        self._release()

    def _inspect_board(self) -> None:
        """Whatever can be refused without disturbing the board's program is refused first."""
        server, address = self._connection.server, self._address
        memory_map = server.memory_map()
        regions = address.ram or ram.ram_in(memory_map)
        layout.origins(regions)
        ram.refuse_flash(server, regions, memory_map, chip.program_places(server))
        self._connection.is_disturbed = True
        if address.resets:
            chip.reset(server)
        if exception := chip.leave_handler(server):
            logger.warning(
                "the board's program stays in the handler of exception %d, so the agent runs there:"
                " a fault may lock the core up, and SysTick may miss cycles in a step of over 16 million",
                exception,
            )
        self._core = chip.identify(server, address.core)
        chip.prepare_for_loading(server)
        self._regions = ram.proven(server, regions, from_user=bool(address.ram))
        self._frame_bytes = layout.frame_bytes(self._regions)

    def _set_up(self, kernels: frozenset[Kernel], program: int, arena: int, location: Location) -> _Setup:
        def build(origin: int) -> Agent:
            buffer_bytes = (framed_bytes(self._frame_bytes) + 15) // 16 * 16
            return build_agent(self._core, replace(self._options, kernels=kernels), origin, buffer_bytes)

        agent = build(layout.origins(self._regions)[0])
        size = AgentMap.of(agent.symbols).stack.stop - agent.origin
        places = layout.plan(self._regions, layout.Needs(size, program, arena, self._frame_bytes), location)
        return _Setup(agent if places.origin == agent.origin else build(places.origin), places)

    def _start_agent(self) -> Mailbox:
        server, agent, places = self._connection.server, self._setup.agent, self._setup.layout
        where, arena = self._setup.map, places.arena or range(0)
        chip.prepare_for_loading(server)
        self._upload("agent", agent.origin, agent.image)
        if server.read(agent.origin, len(agent.image)) != agent.image:
            raise DeviceError(f"the agent did not stay intact in the RAM at {agent.origin:#010x}")
        spans = (places.ram.start, len(places.ram), arena.start, len(arena))
        server.write(where.settings, _SETTINGS.pack(*spans, self._frame_bytes, self._core.name.encode()))
        self._connection.agent = where
        for address in (where.halt, where.fault):
            server.breakpoint(address, wanted=True)
        chip.jump(server, where.entry)
        return Mailbox(server, where, self._timeout)

    def _upload(self, label: str, address: int, data: bytes) -> None:
        for start in range(0, len(data), _UPLOAD_STEP):
            self._connection.server.write(address + start, data[start : start + _UPLOAD_STEP])
            if self._progress:
                self._progress(label, min(start + _UPLOAD_STEP, len(data)), len(data))

    def _connected(self) -> Client:
        """Each session gets an agent that has just started."""
        if self._line and self._client is None and not self._is_fresh:
            self._connection.unload()
            if not self._mailbox.is_idle and self._address.resets:
                chip.reset(self._connection.server)
            self._line = self._mailbox = self._start_agent()
        self._is_fresh = False
        return super()._connected()

    @property
    def backend(self) -> Backend:
        """An agent can be built with any kernel."""
        backend = super().backend
        return replace(backend, kernel_mask=sum(1 << one.id for one in kernels_for(backend.kernel_core)))

    def _make_room(self, payload: Payload, location: Location) -> None:
        backend, size = super().backend, len(payload.data)
        needed = needs_of(payload.data).kernels if backend.payload == "program" else frozenset()
        has_room = payload.arena_bytes <= fit.arena_room(self.description)
        has_room &= fit.store_for(self.description, size, payload.arena_bytes) is Region.RAM
        if not (has_room and all(backend.has_kernel(kernel.id) for kernel in needed)):
            self._setup = self._set_up(needed, size, payload.arena_bytes, location)
            self._end_session("another model was loaded")

    def _install(self, payload: Payload, location: Location) -> Loaded:
        """Straight into the RAM, which saves a halt for each frame. LOAD checks what has arrived."""
        self._connected()
        self._upload("program", self._setup.layout.ram.start, payload.data + bytes(-len(payload.data) % 4))
        return super()._install(payload, location)

    def _explain(self, error: DeviceError) -> str:
        pc = error.pc if isinstance(error, FaultError) else 0
        text = str(error)
        if "no answer;" in text and not self._mailbox.has_started:
            advice = "reset the board" if self._address.resets else "leave out reset=no"
            return (
                f"the agent did not start: the core may be asleep, and the server unable to wake it; {advice}"
            )
        if "stopped answering" in text:
            pc = self._mailbox.last_pc
            text += f"; the core was at PC {pc:#010x}"
        return f"{text}; to find the line, run: addr2line -e {self._setup.agent.path} {pc:#x}" if pc else text
