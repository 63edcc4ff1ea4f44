"""Leaves out the channels of convolutions that are constant, or that nothing depends on.

Between two convolutions, even with depthwise and pooling layers in between, such channels are dropped, and
a constant one's share goes into the second one's bias. Elsewhere the constants are copied into the output.
"""

from dataclasses import replace

import numpy as np

from tosa_deploy.compiler.fusion import portable
from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.layers import Convolution, Depthwise, Matmul, Pool
from tosa_deploy.compiler.fusion.matching import Match
from tosa_deploy.compiler.fusion.ranges import output_range, pooled_range
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_GROUP = 4
"""Kernels work on this many channels at once, so fewer would gain nothing."""
_SPREAD_COST = 24
"""Putting an output element in its place costs about this many products on the fastest core."""


def prune_channels(flow: Dataflow, matches: list[Match]) -> None:
    """Changes the matches, which are in the graph's order."""
    followers = _followers(flow, matches)
    chains = [chain for match in matches if (chain := _chain(match, followers))]
    # Constant channels make more of them downstream, and ignored ones make more upstream.
    for chain in (*chains, *reversed(chains)):
        _prune(chain)
    for match in matches:
        _skip_constant_outputs(match)


def _followers(flow: Dataflow, matches: list[Match]) -> dict[Match, Match]:
    """For each match, the one that alone reads its output, if any. That one takes the reshapes between."""
    owners = {operator: match for match in matches for operator in match.operators}
    followers = {}
    for match in matches:
        reshapes: list[Operator] = []
        tensor = match.layer.output
        while (reader := flow.consumer(tensor)) and reader.name == "RESHAPE":
            reshapes.append(reader)
            tensor = reader.outputs[0]
        follower = owners.get(flow.readers(tensor)[0]) if flow.is_private(tensor) else None
        if follower and not isinstance(follower.layer, Matmul) and follower.layer.input is tensor:
            follower.layer = replace(follower.layer, input=match.layer.output)
            follower.operators += reshapes
            flow.claim(reshapes)
            followers[match] = follower
    return followers


def _chain(first: Match, followers: dict[Match, Match]) -> list[Match]:
    """From one convolution to the next, through layers that keep channels apart."""
    if not isinstance(first.layer, Convolution):
        return []
    chain, channels = [first], first.layer.out_channels
    while follower := followers.get(chain[-1]):
        layer = follower.layer
        if isinstance(layer, Matmul) or layer.window.channels != channels:
            break
        chain.append(follower)
        if isinstance(layer, Convolution):
            return chain
        if isinstance(layer, Depthwise) and layer.out_channels != channels:
            break
    return []


def _prune(chain: list[Match]) -> None:
    first, *between, last = (match.layer for match in chain)
    assert isinstance(first, Convolution) and isinstance(last, Convolution)
    values = output_range(first)
    for layer in between:
        assert isinstance(layer, Depthwise | Pool)
        values = pooled_range(layer, values) if isinstance(layer, Pool) else output_range(layer, values)
    offsets = values.low - last.input_zero_point
    is_fixed = (values.low == values.high) & ((offsets == 0) | (not last.window.is_padded))
    is_needed = last.weights.any((0, 1, 2)) & ~is_fixed
    kept, dropped = _partition(is_needed)
    if not dropped.size:
        return
    chain[0].layer = _select_outputs(first, kept)
    tensor = chain[0].layer.output
    for match in chain[1:-1]:
        assert isinstance(match.layer, Depthwise | Pool)
        match.layer = _select(match.layer, kept, tensor)
        tensor = match.layer.output
    chain[-1].layer = replace(
        last,
        input=tensor,
        window=replace(last.window, channels=len(kept)),
        weights=last.weights[..., kept],
        bias=last.bias + last.weights[..., dropped].sum((1, 2), dtype=np.int64) @ offsets[dropped],
    )


def _skip_constant_outputs(match: Match) -> None:
    """Computes only the channels that vary, where that saves more than putting the others back costs."""
    layer = match.layer
    if not isinstance(layer, Convolution) or layer.output.element is not Element.INT8:
        return
    low, high = output_range(layer)
    kept, dropped = _partition(low != high)
    if dropped.size * layer.weights[0].size >= _SPREAD_COST * layer.out_channels:
        match.layer = _select_outputs(layer, kept)
        match.after = [portable.spread(match.layer.output, layer.output, kept, low), *match.after]


def _partition(is_needed: Array) -> tuple[Array, Array]:
    """The channels to keep, in whole groups, and the rest."""
    count = max(_GROUP, -(-int(is_needed.sum()) // _GROUP) * _GROUP)
    ranking = np.argsort(~is_needed, kind="stable")
    return np.sort(ranking[:count]), ranking[count:]


def _select_outputs(layer: Convolution, kept: Array) -> Convolution:
    return replace(
        layer,
        output=_narrowed(layer, len(kept)),
        weights=layer.weights[kept],
        bias=layer.bias[kept],
        requantize=layer.requantize.select(kept),
    )


def _narrowed(layer: Convolution | Depthwise | Pool, channels: int) -> Tensor:
    window = layer.window
    shape = (window.batch, window.rows.out, window.columns.out, channels)
    return Tensor(layer.output.name, shape, layer.output.element)


def _select(layer: Depthwise | Pool, kept: Array, source: Tensor) -> Depthwise | Pool:
    window = replace(layer.window, channels=len(kept))
    layer = replace(layer, input=source, output=_narrowed(layer, len(kept)), window=window)
    if isinstance(layer, Pool):
        return layer
    requantize = layer.requantize.select(kept)
    return replace(layer, weights=layer.weights[:, :, kept], bias=layer.bias[kept], requantize=requantize)
