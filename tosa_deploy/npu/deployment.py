"""A graph with command streams in the place of some of its operators, as one device program."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from tosa_deploy.compiler import Program, compile_graph
from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.pipeline import Watcher, ignore_stage
from tosa_deploy.compiler.program import Placed, ProgramStep
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.graph.npu_operator import Stream, npu_operators
from tosa_deploy.graph.rewrite import outer_values
from tosa_deploy.npu.parts import CarriedState, Pipeline
from tosa_deploy.spec.cores import BackendName, Optimize


@dataclass(frozen=True)
class Part:
    steps: Sequence[int]
    """Of the pipeline."""
    stream: Stream | None
    """None for a CPU part."""
    cycles: int | None = None
    """Vela's estimate."""


class Deployment:
    """`graph` is what is compiled. Its program still speaks of the operators and tensors of the user's graph,
    so that traces and profiles do."""

    def __init__(self, pipeline: Pipeline, parts: Sequence[Part]) -> None:
        self.pipeline, self.parts = pipeline, parts
        self._operators: list[Operator] = []
        self._origins: dict[Operator, tuple[Operator, ...]] = {}
        self._numbers: dict[Operator, int] = {}
        self._unread = {state.before: state for state in pipeline.state}
        for number, part in enumerate(parts):
            self._add_part(number, part)
        for state in pipeline.state:
            if state.after is not state.before:
                self._access("VARIABLE_WRITE", state, [state.after], [])
        operators = [*pipeline.makers(outer_values(self._operators)), *self._operators]
        main = Block("main", pipeline.inputs, operators, pipeline.outputs)
        self.graph = Graph([main], pipeline.graph.variables, source=pipeline.graph.source)

    def compile(
        self,
        backend: BackendName,
        optimize: Optimize,
        missing: Collection[Kernel] = (),
        watch: Watcher = ignore_stage,
    ) -> Program:
        program = compile_graph(self.graph, backend, optimize, missing, watch)
        return replace(
            program,
            kernels={kernel: (*self._original([one]), one)[0] for kernel, one in program.kernels.items()},
            inputs=self._restored(program.inputs),
            outputs=self._restored(program.outputs),
            steps=tuple(map(self._step, program.steps)),
        )

    def _add_part(self, number: int, part: Part) -> None:
        steps = [self.pipeline.steps[index] for index in part.steps]
        for tensor in outer_values(steps):
            if state := self._unread.pop(tensor, None):
                self._access("VARIABLE_READ", state, [], [tensor])
        if part.stream is None:
            self._operators += steps
            return
        graph = self.pipeline.part(part.steps)
        self._operators += npu_operators(part.stream, graph.inputs, graph.outputs, steps[0].location)
        self._origins[self._operators[-1]] = self._original(steps)
        self._numbers[self._operators[-1]] = number

    def _access(self, name: str, state: CarriedState, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        variable = state.variable
        self._operators.append(
            Operator(name, inputs, outputs, {"name": variable.name}, [], variable.location)
        )

    def _original(self, operators: Iterable[Operator]) -> tuple[Operator, ...]:
        origins = self.pipeline.operator_origins
        return tuple(each for one in operators for each in self._origins.get(one, (origins.get(one, one),)))

    def _restored(self, places: Iterable[Placed]) -> tuple[Placed, ...]:
        origins = self.pipeline.tensor_origins
        return tuple(Placed(origins[one.tensor], one.offset) for one in places if one.tensor in origins)

    def _step(self, step: ProgramStep) -> ProgramStep:
        operators, number = self._original(step.operators), self._numbers.get(step.operators[0])
        kernel = step.kernel if number is None else step.kernel.replace("npu", f"npu part {number}")
        layers = (
            replace(
                one, kernel=one.kernel if number is None else kernel, operators=self._original(one.operators)
            )
            for one in step.layers
        )
        work = (replace(one, operators=self._original(one.operators)) for one in step.work)
        macs = sum(map(operator_macs, operators)) + sum(one.filter_macs for one in step.layers)
        return replace(
            step,
            kernel=kernel,
            operators=operators,
            macs=macs,
            results=self._restored(step.results),
            npu_part=number,
            npu_cycles=None if number is None else self.parts[number].cycles,
            layers=tuple(layers),
            work=tuple(work),
        )
