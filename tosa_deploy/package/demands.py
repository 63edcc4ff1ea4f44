"""The memory and time that a compiled program takes, as far as they show without running it."""

from dataclasses import replace

from tosa_deploy.checker import Demands
from tosa_deploy.compiler import Program, compile_graph
from tosa_deploy.compiler.emit.timing import NoEstimateError, estimate_cycles
from tosa_deploy.device.base import runnable
from tosa_deploy.errors import Error
from tosa_deploy.graph import Graph
from tosa_deploy.npu.placement import Plan
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target, backend_for

_USUAL_CLOCKS = {"cortex-m4": 80e6, "cortex-m0plus": 48e6}
# A verdict should not wait long, or run out of memory, for the sake of figures that nobody asked for.
_MOST_OPERATORS, _MOST_ELEMENTS = 20_000, 1 << 25


def demands_on_core(graph: Graph, target: Target, optimize: Optimize) -> Demands:
    """A graph may conform and yet not compile, which is then no finding."""
    try:
        graph = runnable(graph)
        operators = list(graph.main.walk())
        tensors = [*graph.inputs, *(tensor for one in operators for tensor in one.outputs)]
        if len(operators) > _MOST_OPERATORS or any(tensor.size > _MOST_ELEMENTS for tensor in tensors):
            return Demands(note="it is too large to compile for an audit")
        return demands_of(compile_graph(graph, backend_for(target), optimize), target)
    except Error as error:
        return Demands(note=str(error).partition("\n")[0])


def demands_of(program: Program, target: Target, plan: Plan | None = None, fast_bytes: int = 0) -> Demands:
    sizes = Demands(program.arena_bytes, len(program.data), fast_bytes)
    if plan and (parts := [one for one in plan.compiled if one]):
        on_cpu = (work for step in program.steps if step.npu_part is None for work in step.work)
        is_partial = any(work.kernel.name != "copy" for work in on_cpu)
        return replace(
            sizes,
            estimated_cycles=sum(one.cycles for one in parts),
            clock_hz=parts[0].clock_hz,
            is_partial=is_partial,
            note="by Vela" + ", for the NPU's parts alone" * is_partial,
        )
    try:
        cycles = estimate_cycles(program, target.core)
    except NoEstimateError as error:
        return replace(sizes, note=str(error))
    note = "from the compiled program, with no flash wait states"
    return replace(sizes, estimated_cycles=cycles, clock_hz=_USUAL_CLOCKS[str(target.core)], note=note)
