"""What the host needs to know about a program: where its tensors are, and what each step stands for."""

from tosa_deploy.compiler.calls import Listing, Step
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.arena import Arena
from tosa_deploy.compiler.program import Buffer, Placed, Program, ProgramStep, byte_size
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.spec.cores import BackendName


def describe(data: bytes, backend: BackendName, graph: Graph, listing: Listing, arena: Arena) -> Program:
    def placed(tensor: Tensor) -> Placed:
        return Placed(tensor, arena.offset(listing.root(tensor)))

    return Program(
        data=data,
        backend=backend,
        arena_bytes=arena.size,
        kernels=listing.kernels,
        inputs=tuple(map(placed, graph.inputs)),
        outputs=tuple(map(placed, graph.outputs)),
        variables={
            one.variable.uid: Placed(one.variable.as_tensor(), arena.offset(one.value))
            for one in listing.variables.values()
        },
        steps=tuple(_step(step, listing, arena) for step in listing.steps),
        buffers=_buffers(listing, arena),
    )


def _step(step: Step, listing: Listing, arena: Arena) -> ProgramStep:
    end, operators = step.calls[-1], step.operators
    written = {whole(tensor) for index in step.calls for tensor in listing.calls[index].outputs}
    results = []
    for tensor in (tensor for operator in operators for tensor in operator.outputs):
        home = arena.homes[listing.root(tensor)] if listing.root(tensor) in written else None
        if home and (home.last > end or home.first == end):  # or else its bytes may be used again by now
            results.append(Placed(tensor, home.offset))
    names = dict.fromkeys(listing.calls[index].kernel.name for index in step.calls)
    kernel = operators[0].name.lower() if operators[0].blocks else "+".join(names)
    return ProgramStep(kernel, tuple(operators), sum(map(operator_macs, operators)), tuple(results))


def _buffers(listing: Listing, arena: Arena) -> tuple[Buffer, ...]:
    step_of_call = [number for number, step in enumerate(listing.steps) for _ in step.calls] or [0]

    def step(call: int) -> int:
        return step_of_call[min(max(call, 0), len(step_of_call) - 1)]

    return tuple(
        Buffer(tensor.name, home.offset, byte_size(tensor), step(home.first), step(home.last))
        for tensor, home in arena.homes.items()
    )
