"""Leaves out the channels of convolutions that are constant, or that nothing depends on.

Between two convolutions, even with depthwise and pooling layers in between, such channels are dropped, and
a constant one's share goes into the second one's bias. Elsewhere the constants are copied into the output.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.compiler.ir import (
    Body,
    Convolution,
    Depthwise,
    Generic,
    Group,
    Node,
    Pool,
    Spread,
    Weighted,
    Windowed,
)
from tosa_deploy.compiler.ir.ranges import output_range, pooled_range
from tosa_deploy.compiler.multiples import round_up
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_GROUP = 4
"""Kernels work on this many channels at once, so fewer would gain nothing."""
_SPREAD_COST = 24
"""Putting an output element in its place costs about this many products on the fastest core."""


@dataclass(eq=False)
class _Link:
    """A layer's node, taken apart so that it can be changed."""

    layer: Windowed
    moves: list[Node]
    """What takes the layer's output to where the graph has it."""
    operators: tuple[Operator, ...]

    def node(self) -> Node:
        layer = self.layer
        if self.moves:
            nodes = [replace(layer, operators=()), *self.moves]
            return Group(layer.input, self.moves[-1].writes[0], nodes, operators=self.operators)
        return layer if layer.operators is self.operators else replace(layer, operators=self.operators)


def prune_channels(body: Body, options: Options) -> list[Node]:
    links: dict[Node, _Link] = {}
    for node in body.nodes:
        layer, *moves = node.nodes if isinstance(node, Group) else [node]
        if isinstance(layer, Weighted | Pool):
            links[node] = _Link(layer, moves, node.operators)
    if not links:
        return body.nodes
    followers, absorbed = _followers(Dataflow(body), links)
    chains = [chain for link in links.values() if (chain := _chain(link, followers))]
    # Constant channels make more of them downstream, and ignored ones make more upstream.
    for chain in (*chains, *reversed(chains)):
        _prune(chain)
    for link in links.values():
        _skip_constant_outputs(link)
    return [links[node].node() if node in links else node for node in body.nodes if node not in absorbed]


def _followers(flow: Dataflow, links: dict[Node, _Link]) -> tuple[dict[_Link, _Link], set[Node]]:
    """For each layer, the one that alone reads its output, if any; and the reshapes that those absorb."""
    followers, absorbed = {}, set[Node]()
    for link in links.values():
        reshapes: list[Generic] = []
        reader = flow.only_reader(link.layer.output)
        while isinstance(reader, Generic) and reader.operator.name == "RESHAPE":
            reshapes.append(reader)
            reader = flow.only_reader(reader.writes[0])
        if reader in links:
            follower = followers[link] = links[reader]
            if reshapes:
                follower.layer = replace(follower.layer, input=link.layer.output)
                follower.operators = (*(node.operator for node in reshapes), *follower.operators)
                absorbed.update(reshapes)
    return followers, absorbed


def _chain(first: _Link, followers: dict[_Link, _Link]) -> list[_Link]:
    """From one convolution to the next, through layers that keep channels apart."""
    if not isinstance(first.layer, Convolution):
        return []
    chain, channels = [first], first.layer.out_channels
    while follower := followers.get(chain[-1]):
        layer = follower.layer
        if layer.window.channels != channels:
            break
        chain.append(follower)
        if isinstance(layer, Convolution):
            return chain
        if isinstance(layer, Depthwise) and layer.out_channels != channels:
            break
    return []


def _prune(chain: list[_Link]) -> None:
    first, *between, last = (link.layer for link in chain)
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
    for link in chain[1:-1]:
        assert isinstance(link.layer, Depthwise | Pool)
        link.layer = _select(link.layer, kept, tensor)
        tensor = link.layer.output
    chain[-1].layer = replace(
        last,
        input=tensor,
        window=replace(last.window, channels=len(kept)),
        weights=last.weights[..., kept],
        bias=last.bias + last.weights[..., dropped].sum((1, 2), dtype=np.int64) @ offsets[dropped],
    )


def _skip_constant_outputs(link: _Link) -> None:
    """Computes only the channels that vary, where that saves more than putting the others back costs."""
    layer = link.layer
    if not isinstance(layer, Convolution) or layer.output.element is not Element.INT8:
        return
    low, high = output_range(layer)
    kept, dropped = _partition(low != high)
    if dropped.size * layer.weights[0].size >= _SPREAD_COST * layer.out_channels:
        link.layer = _select_outputs(layer, kept)
        link.moves.insert(0, Spread(link.layer.output, layer.output, kept, low))


def _partition(is_needed: Array) -> tuple[Array, Array]:
    """The channels to keep, in whole groups, and the rest."""
    count = max(_GROUP, round_up(int(is_needed.sum()), _GROUP))
    ranking = np.argsort(~is_needed, kind="stable")
    return np.sort(ranking[:count]), ranking[count:]


def _select_outputs(layer: Convolution, kept: Array) -> Convolution:
    return replace(
        layer,
        output=_narrowed(layer, len(kept)),
        weights=layer.weights[kept],
        bias=layer.bias[kept],
        epilogue=layer.epilogue.select(kept),
    )


def _narrowed(layer: Windowed, channels: int) -> Tensor:
    window = layer.window
    shape = (window.batch, window.rows.out, window.columns.out, channels)
    return Tensor(layer.output.name, shape, layer.output.element)


def _select(layer: Depthwise | Pool, kept: Array, source: Tensor) -> Depthwise | Pool:
    window = replace(layer.window, channels=len(kept))
    layer = replace(layer, input=source, output=_narrowed(layer, len(kept)), window=window)
    if isinstance(layer, Pool):
        return layer
    epilogue = layer.epilogue.select(kept)
    return replace(layer, weights=layer.weights[:, :, kept], bias=layer.bias[kept], epilogue=epilogue)
