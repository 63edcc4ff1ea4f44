"""What the host needs to know about a program: where its tensors are, and what each step stands for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tosa_deploy.compiler.calls import Call, Listing, Step
from tosa_deploy.compiler.emit.timing import has_rate, shares
from tosa_deploy.compiler.emit.work import work_of
from tosa_deploy.compiler.ir import Node, Products
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.arena import Arena
from tosa_deploy.compiler.program import Buffer, LayerNote, Placed, Program, ProgramStep, Work, byte_size
from tosa_deploy.graph import Graph, Operator, Tensor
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
    calls = listing.calls[step.calls.start : step.calls.stop]
    work = tuple(map(work_of, calls))
    layers = [_layer(*layer, listing) for layer in _calls_by_layer(tuple(operators), calls).items()]
    return ProgramStep(
        _kernel_names(operators, calls),
        tuple(operators),
        sum(map(operator_macs, operators)) + sum(layer.filter_macs for layer in layers),
        tuple(results),
        layers=_with_shares(layers, work),
        work=work,
    )


def _with_shares(layers: Sequence[LayerNote], work: Sequence[Work]) -> tuple[LayerNote, ...]:
    if len(layers) == 1 or not all(map(has_rate, work)):
        return tuple(layers)
    parts: dict[tuple[Operator, ...], float] = defaultdict(float)
    for call, share in zip(work, shares(work), strict=True):
        parts[call.operators] += share
    return tuple(replace(layer, share=parts[layer.operators]) for layer in layers)


def _kernel_names(operators: Sequence[Operator], calls: Sequence[Call]) -> str:
    names = dict.fromkeys(call.kernel.name for call in calls)
    return operators[0].name.lower() if operators[0].blocks else "+".join(names)


def _calls_by_layer(
    operators: tuple[Operator, ...], calls: list[Call]
) -> dict[tuple[Operator, ...], list[Call]]:
    layers: dict[tuple[Operator, ...], list[Call]] = {}
    for call in () if operators[0].blocks else calls:
        if call.node and call.node.operators:
            layers.setdefault(call.node.operators, []).append(call)
    return layers if len(layers) > 1 else {operators: calls}


def _layer(operators: tuple[Operator, ...], calls: Sequence[Call], listing: Listing) -> LayerNote:
    read = dict.fromkeys(tensor for operator in operators for tensor in operator.inputs)
    made = dict.fromkeys(tensor for operator in operators for tensor in operator.outputs)
    stored = {
        item for call in calls for item in call.inputs if isinstance(item, bytes) or item.data is not None
    }
    return LayerNote(
        _kernel_names(operators, calls),
        operators,
        tuple(tensor for tensor in read if tensor not in made and listing.root(tensor).data is None),
        tuple(tensor for tensor in made if tensor not in read),
        sum(len(item) if isinstance(item, bytes) else byte_size(item) for item in stored),
        0 if operators[0].blocks else sum(_filter_macs(call.node) for call in calls),
    )


def _filter_macs(node: Node | None) -> int:
    return node.rows * node.weights.size if isinstance(node, Products) and node.own_inputs else 0


def _buffers(listing: Listing, arena: Arena) -> tuple[Buffer, ...]:
    step_of_call = [number for number, step in enumerate(listing.steps) for _ in step.calls] or [0]

    def step(call: int) -> int:
        return step_of_call[min(max(call, 0), len(step_of_call) - 1)]

    return tuple(
        Buffer(tensor.name, home.offset, byte_size(tensor), step(home.first), step(home.last))
        for tensor, home in arena.homes.items()
    )
