"""Turns groups of operators into calls of fused kernels, laid out for a core."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tosa_deploy.compiler.fusion import binary, dsp, helium, portable, quantize, softmax, sums, tables
from tosa_deploy.compiler.fusion.cascades import Cascade, choose_cascades
from tosa_deploy.compiler.fusion.constants import fold_constant
from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.geometry import simplify
from tosa_deploy.compiler.fusion.layers import Layer, Matmul, Weighted
from tosa_deploy.compiler.fusion.matching import Match, match_layer
from tosa_deploy.compiler.fusion.pruning import prune_channels
from tosa_deploy.compiler.fusion.ranges import settle_constant_channels
from tosa_deploy.compiler.steps import Alias, Call, Core, Kernel, Optimize, Schedule, Step, reads_and_writes
from tosa_deploy.graph import Block, Operator

KERNELS: tuple[Kernel, ...] = (
    *portable.KERNELS,
    *dsp.KERNELS,
    *helium.KERNELS,
    binary.BINARY,
    binary.LINEAR_ADD,
    sums.SUM,
    softmax.SOFTMAX,
    quantize.QUANTIZE,
    quantize.DEQUANTIZE,
)

PATTERNS: tuple[Callable[[Dataflow, Operator, Core], Step | Alias | None], ...] = (
    quantize.match_quantize,
    quantize.match_dequantize,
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
    others: list[Alias | Step] = [*_fold_constants(flow)]
    matches = _find_layers(flow)
    others += _match_patterns(flow, core)
    steps = _lower_layers(flow, matches, [], core, optimize)
    schedule = _in_order(flow, [*others, *steps])
    layers = {step: match.layer for step, match in zip(steps, matches, strict=True) if not match.after}
    cascades = choose_cascades(block, schedule, layers, optimize)
    if not cascades:
        return schedule
    replaced = {step for cascade in cascades for step in cascade.steps}
    matches = [match for step, match in zip(steps, matches, strict=True) if step not in replaced]
    others = [group for group in others if group not in replaced]
    return _in_order(flow, [*others, *_lower_layers(flow, matches, cascades, core, optimize)])


def _in_order(flow: Dataflow, groups: Sequence[Alias | Step]) -> Schedule:
    endings = {group.operators[-1]: group for group in groups}
    return [
        endings.get(operator, operator)
        for operator in flow.block.operators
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


def _lower_layers(
    flow: Dataflow, matches: Sequence[Match], cascades: Sequence[Cascade], core: Core, optimize: Optimize
) -> list[Step]:
    """Even for speed, no step's scratch memory may make it need much more than the largest one's tensors."""
    alone = {match: _largest_bytes(match.layer) for match in matches}
    largest = max([*alone.values(), *(cascade.strips.own_bytes for cascade in cascades)], default=0)

    def spare_bytes(own_bytes: int) -> int:
        return largest * 5 // 4 + _FREE_SCRATCH[core] - own_bytes if optimize == "speed" else 0

    steps = []
    for match, own_bytes in alone.items():
        calls = [*_lower(core, spare_bytes(own_bytes), match.layer), *match.after]
        steps.append(Step(flow.ordered(match.operators), calls, match.macs))
    for cascade in cascades:
        operators = flow.ordered(operator for step in cascade.steps for operator in step.operators)
        calls = cascade.strips.calls(partial(_lower, core, spare_bytes(cascade.strips.own_bytes)))
        steps.append(Step(operators, calls, sum(step.macs for step in cascade.steps)))
    return steps


def _lower(core: Core, spare_bytes: int, layer: Layer) -> list[Call]:
    if isinstance(layer, Weighted):
        layer = simplify(settle_constant_channels(layer))
    return (_TUNED[core](layer, spare_bytes) if core in _TUNED else None) or portable.lower(layer)


def _largest_bytes(layer: Layer) -> int:
    operands = (layer.left, layer.right) if isinstance(layer, Matmul) else (layer.input,)
    return max(tensor.size for tensor in (*operands, layer.output)) * layer.output.element.dtype.itemsize


def _match_patterns(flow: Dataflow, core: Core) -> Iterator[Step | Alias]:
    for pattern in PATTERNS:
        for operator in reversed(flow.block.operators):
            if flow.is_free(operator) and (step := pattern(flow, operator, core)):
                flow.claim(step.operators)
                flow.add_reader(step.operators, reads_and_writes(step)[0])
                yield step
