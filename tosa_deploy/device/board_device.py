"""A device that speaks the serial protocol."""

import logging
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tosa_deploy.device import fit
from tosa_deploy.device.base import Device, Model
from tosa_deploy.device.board_model import BoardModel, CycleTracer, Result
from tosa_deploy.device.payload import Payload, choose_backend, compile_for, deploy_for, make_payload
from tosa_deploy.errors import DeviceError, Error, UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.findings import Location
from tosa_deploy.graph import Graph
from tosa_deploy.link.client import Client, Loaded, Progress
from tosa_deploy.link.description import Backend, Description
from tosa_deploy.link.failures import SessionLostError
from tosa_deploy.link.protocol import Region, Span, Status, status_text
from tosa_deploy.link.session import Session
from tosa_deploy.link.transport import Transport
from tosa_deploy.npu.deployment import Deployment
from tosa_deploy.spec.cores import Optimize

logger = logging.getLogger(__name__)
_device_log = logging.getLogger("tosa_deploy.device.log")

_RESETS_SURVIVED = 2
_ERASED = b"\xff"


def default_log(name: str) -> Callable[[str], None]:
    return lambda text: _device_log.info("%s says: %s", name, text)


class BoardDevice(Device):
    """It holds one model at a time. Using another swaps that one in, with its state."""

    description: Description
    _boot_seconds = 0.0
    """How long the first answer may take, if that is longer than the timeout."""

    def __init__(
        self,
        name: str,
        line: Transport,
        timeout: float,
        backend: str | None = None,
        progress: Progress | None = None,
        log: Callable[[str], None] | None = None,
    ) -> None:
        self.name = name
        self._line: Transport | None = line
        self._timeout = timeout
        self._backend_name = backend
        self.flags += ("--backend", backend) if backend else ()
        self._progress = progress
        self._log = log or default_log(name)
        self._client: Client | None = None
        self._resident: weakref.ref[BoardModel] | None = None
        try:
            self._surviving_resets(self._connected, may_repeat=lambda: True)
            choose_backend(self.description, backend)
        except BaseException:
            self.close()
            raise

    @property
    def backend(self) -> Backend:
        return choose_backend(self.description, self._backend_name)

    def load_program(
        self,
        graph: Graph,
        program: bytes | None,
        optimize: Optimize = "speed",
        deployment: Deployment | None = None,
    ) -> Model:
        """Load a prepared graph's stored program, which is rebuilt, with a note, if it does not match."""
        payload = make_payload(
            graph, self.backend, optimize, program, deployment, fit.arena_room(self.description)
        )
        model = BoardModel(graph, payload, self._with_model, self._cycle_tracer(payload))
        self._with_model(model, lambda client: None)
        return model

    def dump_passes(self, folder: PathLike, graph: Graph, optimize: Optimize) -> None:
        deployment = deploy_for(graph, self.backend, optimize)
        compile_for(graph, self.backend, optimize, folder, deployment, fit.arena_room(self.description))

    def close(self) -> None:
        self._resident = None  # its next use should say that the device is closed
        self._end_session("the device was closed")
        if self._line:
            self._line.close()
            self._line = None

    def _load(self, graph: Graph, optimize: Optimize) -> Model:
        return self.load_program(graph, None, optimize, deploy_for(graph, self.backend, optimize))

    def _cycle_tracer(self, payload: Payload) -> CycleTracer | None:
        """None where cycles cannot be estimated."""
        return None

    def _with_model(self, model: BoardModel, action: Callable[[Client], Result]) -> Result:
        def attempt() -> Result:
            if not (self._resident and self._resident() is model):
                self._swap_in(model)
            return action(self._connected())

        return self._surviving_resets(attempt, may_repeat=lambda: model.lost_state is None)

    def _surviving_resets(self, attempt: Callable[[], Result], may_repeat: Callable[[], bool]) -> Result:
        for _ in range(_RESETS_SURVIVED):
            try:
                with self._ending_session_on_failure():
                    return attempt()
            except SessionLostError as error:
                if not may_repeat():
                    raise DeviceError(f"{error}; the model's state is lost") from error
                logger.warning("%s; loading the model again", error)
        with self._ending_session_on_failure():
            return attempt()

    @contextmanager
    def _ending_session_on_failure(self) -> Iterator[None]:
        """After a link failure or an interrupt, nobody knows what the device has done."""
        try:
            yield
        except DeviceError as error:
            self._end_session(str(error))
            error.args = (f"{self.name}: {self._explain(error)}",)
            raise
        except Error:
            raise
        except BaseException:
            self._end_session("it was interrupted")
            raise

    def _explain(self, error: DeviceError) -> str:
        return str(error)

    def _connected(self) -> Client:
        if self._line is None:
            raise UsageError(f"the device {self.name} is closed")
        if self._client is None:
            session = Session(self._line, self._timeout, self._log, self._boot_seconds)
            self._client = Client(session, self._progress)
            self.description = self._client.description
        return self._client

    def _end_session(self, reason: str) -> None:
        if self._resident and (model := self._resident()):
            model.lose_state(reason)
        if self._client:
            self._client.session.flush_log()
        self._client = self._resident = None

    def _swap_in(self, model: BoardModel) -> None:
        client, payload, location = self._connected(), model.payload, Location(model.graph.source)
        if self._resident and (previous := self._resident()):
            previous.save_state(client)
        self._resident = None
        self._make_room(payload, location)
        loaded = self._install(payload, location)
        if loaded.status == Status.ARENA_TOO_SMALL:
            fit.require_arena(loaded.arena_needed, loaded.arena_available, location)
        if loaded.status == Status.NO_KERNEL:
            raise fit.no_kernel(payload.backend, location)
        if loaded.status != Status.OK:
            place = model.place_of_step(loaded.steps)
            raise DeviceError(f"the firmware refused the model: {status_text(loaded.status)}{place}")
        model.restore_state(self._connected(), loaded)
        self._resident = weakref.ref(model)

    def _make_room(self, payload: Payload, location: Location) -> None:
        fit.require_arena(payload.arena_bytes, fit.arena_room(self.description), location)

    def _install(self, payload: Payload, location: Location) -> Loaded:
        client, size = self._connected(), len(payload.data)
        store = fit.store_for(self.description, size, payload.arena_bytes)
        might_be_held = store is not None or size <= self.description.linked_bytes
        if might_be_held and (loaded := client.load(payload.backend.index, payload.data)):
            return loaded
        if store is None:
            raise fit.no_room(self.description, size, payload.arena_bytes, location)
        data, unit = payload.data, 1
        if store is Region.FLASH:
            unit = self.description.flash_write_bytes
            data += _ERASED * (-size % unit)
            client.erase(len(data))
        client.write("program", [Span(store, 0, memoryview(data), unit=unit)])
        if loaded := client.load(payload.backend.index, payload.data):
            return loaded
        raise DeviceError(f"the program did not stay intact in the device's {store.name.lower()}")
