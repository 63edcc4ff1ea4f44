"""Makes each SLICE a Crop, and a crop of a crop one of the first one's input."""

from tosa_deploy.compiler.ir import Body, Crop, Generic, Node, View
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Tensor


def make_crops(body: Body, options: Options) -> list[Node]:
    recent: dict[Tensor, Crop] = {}
    nodes: list[Node] = []
    for node in body.nodes:
        if crop := _as_crop(node, recent):
            node = recent[crop.output] = crop
        elif not isinstance(node, View):
            recent.clear()  # reading past a crop any later would keep its input in the arena
        nodes.append(node)
    return nodes


def _as_crop(node: Node, recent: dict[Tensor, Crop]) -> Crop | None:
    if not (isinstance(node, Generic) and node.operator.name == "SLICE"):
        return None
    (source, corner, _), (output,) = node.reads, node.writes
    if corner.data is None:
        return None
    start = tuple(map(int, corner.data))
    if outer := recent.get(source):
        source, start = outer.input, tuple(a + b for a, b in zip(outer.start, start, strict=True))
    return Crop(source, output, source.shape, start, output.shape, operators=node.operators)
