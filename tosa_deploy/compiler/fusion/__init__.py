"""Turns groups of operators into calls of fused kernels, laid out for a core."""

from collections.abc import Callable, Iterator

from tosa_deploy.compiler.fusion import binary, dsp, helium, portable, softmax, sums, tables
from tosa_deploy.compiler.fusion.constants import fold_constant
from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.geometry import simplify
from tosa_deploy.compiler.fusion.layers import Layer, Matmul, Weighted
from tosa_deploy.compiler.fusion.matching import Match, match_layer
from tosa_deploy.compiler.fusion.pruning import prune_channels
from tosa_deploy.compiler.fusion.ranges import settle_constant_channels
from tosa_deploy.compiler.steps import Alias, Call, Core, Kernel, Optimize, Schedule, Step
from tosa_deploy.graph import Block, Operator

KERNELS: tuple[Kernel, ...] = (
    *portable.KERNELS,
    *dsp.KERNELS,
    *helium.KERNELS,
    binary.BINARY,
    binary.LINEAR_ADD,
    sums.SUM,
    softmax.SOFTMAX,
)

PATTERNS: tuple[Callable[[Dataflow, Operator, Core], Step | Alias | None], ...] = (
    softmax.match_softmax,
    tables.match_wide_chain,
    binary.match_binary,
    sums.match_sum,
    tables.match_chain,
)
"""Each is tried in turn on the operators that layers leave, from the block's last to its first."""

_TUNED: dict[Core, Callable[[Layer, int], list[Call] | None]] = {"dsp": dsp.lower, "helium": helium.lower}
_FREE_SCRATCH: dict[Core, int] = {"portable": 0, "dsp": 2048, "helium": 512}


def fuse(block: Block, core: Core, optimize: Optimize) -> Schedule:
    """A group of operators runs where the last of them stood."""
    flow = Dataflow(block)
    groups: list[Alias | Step] = [*_fold_constants(flow)]
    groups += _lower_layers(flow, core, optimize)
    groups += _match_patterns(flow, core)
    endings = {group.operators[-1]: group for group in groups}
    return [
        endings.get(operator, operator)
        for operator in block.operators
        if operator in endings or flow.is_free(operator)
    ]


def _fold_constants(flow: Dataflow) -> Iterator[Alias]:
    for operator in flow.block.operators:
        if alias := fold_constant(flow, operator):
            flow.claim(alias.operators)
            yield alias


def _find_layers(flow: Dataflow) -> list[Match]:
    matches = []
    for operator in flow.block.operators:
        match = match_layer(flow, operator)
        if match and portable.can_lower(match.layer):
            flow.claim(match.operators)
            matches.append(match)
    prune_channels(flow, matches)
    return matches


def _lower_layers(flow: Dataflow, core: Core, optimize: Optimize) -> Iterator[Step]:
    """Even for speed, no layer's scratch memory may make it need much more than the largest tensor."""
    matches = _find_layers(flow)
    allowance = (
        max((_largest_bytes(match.layer) for match in matches), default=0) * 5 // 4 + _FREE_SCRATCH[core]
    )
    for match in matches:
        layer = match.layer
        if isinstance(layer, Weighted):
            layer = simplify(settle_constant_channels(layer))
        spare_bytes = allowance - _largest_bytes(layer) if optimize == "speed" else 0
        calls = (_TUNED[core](layer, spare_bytes) if core in _TUNED else None) or portable.lower(layer)
        yield Step(flow.ordered(match.operators), [*calls, *match.after], match.macs)


def _largest_bytes(layer: Layer) -> int:
    operands = (layer.left, layer.right) if isinstance(layer, Matmul) else (layer.input,)
    return max(tensor.size for tensor in (*operands, layer.output)) * layer.output.element.dtype.itemsize


def _match_patterns(flow: Dataflow, core: Core) -> Iterator[Step | Alias]:
    for pattern in PATTERNS:
        for operator in reversed(flow.block.operators):
            if flow.is_free(operator) and (step := pattern(flow, operator, core)):
                flow.claim(step.operators)
                yield step
