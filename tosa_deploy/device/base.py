"""The interface that the simulator, Arm's reference model and every board share."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from tosa_deploy.checker import audit, obstacles_to_running
from tosa_deploy.device.estimates import Conditions
from tosa_deploy.device.profile import Profile
from tosa_deploy.errors import CheckError, InputError, UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.graph import Graph, Operator, Tensor, Variable
from tosa_deploy.graph.prepare import prepare, require_graph
from tosa_deploy.graph.values import bind_values, coerce_value, name_values
from tosa_deploy.spec.cores import Optimize, optimize_mode
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target
from tosa_deploy.wording import listed

_USUAL_DEPTH = 32
_DEFAULT_FRAMES = 1000
_FRAMES_PER_REGION = 10


def runnable(graph: Graph) -> Graph:
    """The entry function, static and repaired. It must be legal TOSA; each device judges the level."""
    prepared = prepare(graph)
    audited = audit(prepared, Target(spec="1.1", level="none"))
    prepared.needs = audited.smallest_target if audited.report.ok else None
    report = obstacles_to_running(audited.report)
    if not report.ok:
        raise CheckError(report)
    _make_room_for_nesting(prepared)
    return prepared


def _make_room_for_nesting(graph: Graph) -> None:
    """Level none allows deeper nesting than Python's default stack does. Usual graphs leave it alone."""
    depth, blocks = 0, [graph.main]
    while blocks := [inner for block in blocks for operator in block.operators for inner in operator.blocks]:
        depth += 1
    if depth > _USUAL_DEPTH:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEFAULT_FRAMES + _FRAMES_PER_REGION * depth))


@dataclass(frozen=True)
class TraceStep:
    """What one step of the entry function computed. A fused step stands for several operators."""

    operators: tuple[Operator, ...]
    values: Mapping[Tensor, Array]
    npu_part: int | None = None


class Model(ABC):
    """A graph loaded on a device.

    Subclasses see arrays by position, already checked, and always of their tensor's `element.dtype`.
    A block-scaled tensor takes two positions: its values, then its scales.
    """

    package_path: str | None = None
    """The package whose own command streams it runs."""
    hidden_variables: frozenset[str] = frozenset()
    """Those that the device has, but can neither show nor set."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.state = State(self)

    def run(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, Array]:
        """Invoke the graph once. The outputs come in the graph's order."""
        return name_values(self.graph.outputs, self._invoke(self._bind(inputs)))

    def run_many(self, invocations: Sequence[Mapping[str, ArrayLike]]) -> list[dict[str, Array]]:
        """Consecutive invocations."""
        results = self._invoke_many([self._bind(inputs) for inputs in invocations])
        return [name_values(self.graph.outputs, outputs) for outputs in results]

    def trace(self, inputs: Mapping[str, ArrayLike] | None = None) -> list[TraceStep]:
        """Invoke the graph once, and keep what each step computed."""
        return self._trace(self._bind(inputs))

    def profile(self, inputs: Mapping[str, ArrayLike] | None = None) -> Profile:
        """Invoke the graph once, and measure each step."""
        return self._profile(self._bind(inputs)).under(Conditions())

    def _bind(self, inputs: Mapping[str, ArrayLike] | None) -> list[Array]:
        return bind_values(self.graph.inputs, inputs or {}, "input")

    @abstractmethod
    def _invoke(self, inputs: Sequence[Array]) -> list[Array]: ...

    def _invoke_many(self, invocations: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return [self._invoke(inputs) for inputs in invocations]

    def _trace(self, inputs: Sequence[Array]) -> list[TraceStep]:
        raise UsageError("this device cannot show intermediate tensors")

    def _profile(self, inputs: Sequence[Array]) -> Profile:
        raise UsageError("this device cannot be profiled; use host, an emulated board or a real one")

    @abstractmethod
    def _read_variable(self, variable: Variable) -> Array | None:
        """None while nothing has initialised it."""

    @abstractmethod
    def _write_variable(self, variable: Variable, value: Array) -> None: ...

    @abstractmethod
    def _reset_variables(self, variables: Sequence[Variable]) -> None: ...


class State(Mapping[int | str, Array]):
    """A model's variables, by uid or name. Iterating gives their names."""

    def __init__(self, model: Model) -> None:
        self._model = model
        variables = model.graph.variables
        self._by_name = {variable.name: variable for variable in variables}
        self._by_uid = {str(variable.uid): variable for variable in variables}

    def __iter__(self) -> Iterator[str]:
        return (variable.name for variable in self._model.graph.variables)

    def __contains__(self, key: object) -> bool:
        return key in self._by_name or str(key) in self._by_uid

    def __len__(self) -> int:
        return len(self._model.graph.variables)

    def __getitem__(self, key: int | str) -> Array:
        value = self.get(key)
        if value is None:
            raise InputError(f"variable {key!r} has no initial value, and nothing has written it")
        return value

    def __setitem__(self, key: int | str, value: ArrayLike) -> None:
        variable = self.find(key)
        self._model._write_variable(variable, coerce_value(variable.as_tensor(), value, "variable"))

    def get(self, key: int | str) -> Array | None:  # type: ignore[override]  # an unknown key is an error
        """The variable's value, or None while nothing has initialised it."""
        return self._model._read_variable(self.find(key))

    def reset(self, *keys: int | str) -> None:
        """Put the given variables, or all of them, back as they were when the graph was loaded."""
        self._model._reset_variables([self.find(key) for key in keys] or self._model.graph.variables)

    def find(self, key: int | str) -> Variable:
        named = self._by_name.get(key) if isinstance(key, str) else None
        if found := named or self._by_uid.get(str(key)):
            return found
        variables = self._model.graph.variables
        known = listed(f"'{variable.name}' (uid {variable.uid})" for variable in variables)
        raise InputError(f"no variable {key!r}; the graph has: {known}")


class Device(ABC):
    """Something that runs graphs. Close it, or use it in a `with` block."""

    name: str
    flags: tuple[str, ...] = ()
    """What a command needs, beside `--device`, to open this device in the same way."""

    def load(self, graph: Graph, optimize: Optimize = "speed") -> Model:
        """Make the graph ready to run, with its variables at their initial values.

        Raises CheckError if it is not legal TOSA, or does not fit the device.
        """
        require_graph(graph)
        return self.load_runnable(runnable(graph), optimize)

    def load_runnable(self, graph: Graph, optimize: Optimize = "speed") -> Model:
        """For a graph that `runnable` gave, which need not be checked again."""
        return self._load(graph, optimize_mode(optimize))

    @abstractmethod
    def _load(self, graph: Graph, optimize: Optimize) -> Model:
        """The graph is legal TOSA, has one function and static shapes, and no block captures a value."""

    def dump_passes(self, folder: PathLike, graph: Graph, optimize: Optimize) -> None:
        """Write the compiler's stages for a graph that `runnable` gave."""
        raise UsageError(f"{self.name} runs no compiled program, so it has no passes to dump")

    def close(self) -> None:  # noqa: B027 - only boards hold anything
        """Release the port and stop whatever was started for this device."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
