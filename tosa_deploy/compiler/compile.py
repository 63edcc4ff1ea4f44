"""The compiler's stages, in order."""

from tosa_deploy.compiler.arena import Arena, lay_out
from tosa_deploy.compiler.flatten import Listing, Span, flatten
from tosa_deploy.compiler.program import MAX_BYTES, Buffer, Placed, Program, ProgramStep, byte_size
from tosa_deploy.compiler.relocation import relocate
from tosa_deploy.compiler.serialize import serialize
from tosa_deploy.compiler.steps import Core, Optimize
from tosa_deploy.compiler.support import support_findings, too_large
from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Location, Report
from tosa_deploy.graph import Graph, Tensor


def compile_graph(graph: Graph, core: Core = "portable", optimize: Optimize = "speed") -> Program:
    """The graph must be legal TOSA with static shapes. Raises CheckError if no firmware can run it."""
    if findings := support_findings(graph):
        raise CheckError(Report(findings))
    listing = flatten(graph, core, optimize)
    listing, arena = relocate(listing, lay_out(listing), optimize)
    if arena.size > MAX_BYTES:
        raise CheckError(Report([too_large("the arena", arena.size, Location(graph.source))]))

    def placed(tensor: Tensor) -> Placed:
        return Placed(tensor, arena.homes[listing.root(tensor)].offset)

    return Program(
        data=serialize(listing, arena, core),
        core=core,
        arena_bytes=arena.size,
        kernels=listing.kernels,
        inputs=tuple(map(placed, listing.inputs)),
        outputs=tuple(map(placed, listing.outputs)),
        variables={storage.variable.uid: placed(storage.value) for storage in listing.variables.values()},
        steps=tuple(_step(span, listing, arena) for span in listing.spans),
        buffers=_buffers(listing, arena),
    )


def _step(span: Span, listing: Listing, arena: Arena) -> ProgramStep:
    end = span.calls[-1]
    written = {tensor for index in span.calls for tensor in listing.calls[index].outputs}
    results = []
    for tensor in (tensor for operator in span.operators for tensor in operator.outputs):
        home = arena.homes[listing.root(tensor)] if listing.root(tensor) in written else None
        if home and (home.last > end or home.first == end):  # or else its bytes may be used again by now
            results.append(Placed(tensor, home.offset))
    names = dict.fromkeys(listing.calls[index].kernel.name for index in span.calls)
    kernel = span.operators[0].name.lower() if span.operators[0].blocks else "+".join(names)
    return ProgramStep(kernel, tuple(span.operators), span.macs, tuple(results))


def _buffers(listing: Listing, arena: Arena) -> tuple[Buffer, ...]:
    step_of_call = [number for number, span in enumerate(listing.spans) for _ in span.calls] or [0]

    def step(call: int) -> int:
        return step_of_call[min(max(call, 0), len(step_of_call) - 1)]

    return tuple(
        Buffer(tensor.name, home.offset, byte_size(tensor), step(home.first), step(home.last))
        for tensor, home in arena.homes.items()
    )
