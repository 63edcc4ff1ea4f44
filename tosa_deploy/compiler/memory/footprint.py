"""Estimates the arena that each node needs, without variables and scratch, before any kernel is chosen."""

from collections.abc import Iterable, Iterator

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.memory.leads import access, least_lead, shared_bytes
from tosa_deploy.compiler.memory.liveness import Timeline, bytes_in_use
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor

_SCATTERING = frozenset(
    {
        "CONCAT",
        "PAD",
        "TILE",
        "TRANSPOSE",
        "REVERSE",
        "RESIZE",
        "GATHER",
        "MATMUL",
        "FFT2D",
        "RFFT2D",
        "CUSTOM",
    }
    | {"CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "AVG_POOL2D", "MAX_POOL2D"}
)
"""The operators whose own kernels cannot write over their input."""


class Footprint:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        stored = set(_in_variables(timeline))
        self.lifetimes = {tensor: span for tensor, span in timeline.lifetimes.items() if tensor not in stored}
        self.held = bytes_in_use(self.lifetimes, len(timeline.nodes) + 1, on_entry=True)
        """Before each node, and after the last."""
        self.peaks = [
            self.held[time] + self.growth(node, self.ending(map(timeline.root, node.reads), time))
            for time, node in enumerate(timeline.nodes)
        ]

    def ending(self, tensors: Iterable[Tensor], time: int) -> list[Tensor]:
        """Those that nothing needs after that time."""
        return [one for one in tensors if one in self.lifetimes and self.lifetimes[one].last <= time]

    def growth(self, node: ir.Node, ending: Iterable[Tensor]) -> int:
        """The bytes that a node adds to those in use, given the inputs that it is the last to read."""
        made = sum(byte_size(tensor) for tensor in node.writes if tensor in self.lifetimes)
        shared = (shared_bytes(one, node.writes[0], _lead(node, one)) for one in ending if made)
        buffers = sum(map(byte_size, node.buffers)) if isinstance(node, ir.Strips) else 0
        return made + buffers - max(shared, default=0)


def _in_variables(timeline: Timeline) -> Iterator[Tensor]:
    """What is read from a variable, or made just before it is written to one, usually lies in it."""
    for time, node in enumerate(timeline.nodes):
        if isinstance(node, ir.Read | ir.Shift):
            yield node.output
        elif isinstance(node, ir.Write):
            source = timeline.root(node.input)
            if time and timeline.lifetimes.get(source) == (time - 1, time):
                yield source


def _lead(node: ir.Node, source: Tensor) -> int:
    output = node.writes[0]
    if isinstance(node, ir.Strips):
        return least_lead([access(inner.reads, inner.writes, source, output) for inner in node.nodes])
    scatters = isinstance(node, ir.Generic) and node.operator.name in _SCATTERING
    if scatters or node.bodies or isinstance(node, ir.Matmul | ir.Products | ir.FloatMatmul | ir.Transpose):
        return byte_size(output)
    lead = max(byte_size(output) - byte_size(source), 0)
    if isinstance(node, ir.Windowed):
        rows, columns = node.window.rows, node.window.columns
        lead += (rows.pad * columns.size + columns.pad) * byte_size(source) // (rows.size * columns.size)
    return lead
