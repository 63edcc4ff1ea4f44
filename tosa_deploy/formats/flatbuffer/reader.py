"""Reads a .tosa file into a graph. Whether that graph is legal is for the checker to say."""

import logging
from collections import ChainMap, deque
from collections.abc import Iterator
from contextlib import contextmanager

from flatbuffers import packer

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.flatbuffer.checked_access import Buffer, FlatBuffer, Malformed, Table
from tosa_deploy.formats.flatbuffer.order import RunOrder
from tosa_deploy.formats.flatbuffer.prerelease import Age, age_of
from tosa_deploy.formats.flatbuffer.read_block import BY_OPCODE, BlockReader, Context, region_names
from tosa_deploy.formats.flatbuffer.schema import (
    IDENTIFIER,
    NEWEST_VERSION,
    Feature,
    SerializationCompatibility,
    TosaBasicBlock,
    TosaGraph,
    TosaOperator,
    TosaRegion,
    Version,
)
from tosa_deploy.formats.limits import MAX_NESTING, MAX_OPERATORS, MAX_TENSORS
from tosa_deploy.graph import Block, Graph, Tensor
from tosa_deploy.graph.version import required_version

log = logging.getLogger(__name__)

_EXPORT_AGAIN = "export the model again with a tool that writes TOSA 1.0"


def read_tosa(buffer: Buffer, source: str = "<bytes>") -> Graph:
    """The graph in a .tosa file's bytes. Its constants share their memory."""
    try:
        file = FlatBuffer(buffer)
        if file.bytes[4:8] != IDENTIFIER:
            raise Malformed("not a .tosa file: bytes 4 to 7 are not 'TOSA'")
        root = file.root()
        version = _read_version(root)
        age = age_of(buffer, version)
        if age is Age.PRERELEASE:
            raise Malformed(
                f"this is a pre-release file: it is stamped {version}, but its content fits the numbers that"
                f" operators and types had before TOSA 1.0 was released; {_EXPORT_AGAIN}"
            )
        context = Context(source)
        functions = _read_functions(_Regions(root), context)
    except Malformed as error:
        raise ReadError(f"{source}: {error}") from None
    graph = Graph(functions, context.variables.in_order(), source=source, version=version)
    # Our own files have a draft's stamp only if they need TOSA 1.1.
    if age is Age.UNCERTAIN and not (version.startswith("1.1") and required_version(graph) == "1.1"):
        log.warning(
            "%s: this may be a pre-release file, from before TOSA 1.0 gave operators and types their present"
            " numbers; fp32 would then be read as fp16, and int8 as int16. If `tosa-deploy inspect` shows"
            " other types than you expect, %s",
            source,
            _EXPORT_AGAIN,
        )
    return graph


def _read_version(root: Table) -> str:
    table = root.table(TosaGraph.version)
    if table is None:
        raise Malformed("it has no TOSA version; the file is corrupt")
    slots = (Version.major, Version.minor, Version.patch)
    major, minor, patch = (table.number(slot, packer.int32, -1) for slot in slots)
    version = f"{major}.{minor}.{patch}" + ("-draft" if table.flag(Version.draft, True) else "")
    if major < 1:
        # A flatbuffer leaves out a number that is its own schema's default.
        old = f"0.{minor}" if minor >= 0 else "0.80 or older"
        raise Malformed(
            f"this is a TOSA {old} file, whose operators and types differ from 1.0's; {_EXPORT_AGAIN}"
        )
    newest = "{}.{}".format(*NEWEST_VERSION)
    if (major, minor) > NEWEST_VERSION:
        raise Malformed(f"this is a TOSA {version} file, newer than the {newest} that tosa-deploy reads")
    compatibility = root.table(TosaGraph.compatibility)
    features = (
        compatibility.number(SerializationCompatibility.features, packer.uint64) if compatibility else 0
    )
    if unknown := features & ~sum(Feature) & ~1:
        raise Malformed(f"it needs features ({unknown:#x}) of a TOSA newer than tosa-deploy's {newest} draft")
    return version


@contextmanager
def _within(name: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise error.at(name) from None


class _Regions:
    """The file's blocks. An operator names a region or, in older files, a block of its own region."""

    def __init__(self, root: Table) -> None:
        self._blocks: dict[str, Table] = {}
        self._operators = self._tensors = 0
        for region in root.tables(TosaGraph.regions):
            for position, block in enumerate(region.tables(TosaRegion.blocks)):
                name = region.string(TosaRegion.name) if position == 0 else ""
                name = name or block.string(TosaBasicBlock.name)
                if self._blocks.setdefault(name, block) is not block:
                    raise Malformed(f"two regions are named '{name}'")
                self.count(block)
        if not self._blocks:
            raise Malformed("it holds no graph: there is no region with a block")
        self._by_name = {block.string(TosaBasicBlock.name): block for block in self._blocks.values()}
        self._by_name.update(self._blocks)
        # Counted again as they are read, since two operators may hold the same region.
        self._operators = self._tensors = 0

    def find(self, name: str) -> Table:
        if name not in self._by_name:
            raise Malformed("an operator holds this region, but the file does not")
        return self._by_name[name]

    def count(self, block: Table) -> None:
        self._operators += block.length(TosaBasicBlock.operators)
        self._tensors += block.length(TosaBasicBlock.tensors) + block.length(TosaBasicBlock.shapes)
        if self._operators > MAX_OPERATORS:
            raise Malformed(f"the file has more operators than the limit of {MAX_OPERATORS:,}")
        if self._tensors > MAX_TENSORS:
            raise Malformed(f"the file has more tensors than the limit of {MAX_TENSORS:,}")

    def function_names(self) -> list[str]:
        """The first block, and every other that no operator holds."""
        first, *others = self._blocks
        held: set[Table | None] = set()
        for name, block in self._blocks.items() if others else ():
            with _within(name):
                for operator in block.tables(TosaBasicBlock.operators):
                    if spec := BY_OPCODE.get(operator.number(TosaOperator.op)):
                        held.update(self._by_name.get(one) for one in region_names(operator, spec))
        return [first, *(name for name in others if self._blocks[name] not in held)]


def _read_functions(regions: _Regions, context: Context) -> list[Block]:
    """From the outside in, with a queue: level none allows deeper nesting than Python's stack does."""
    functions = [Block(name) for name in regions.function_names()]
    waiting: deque[tuple[Block, ChainMap[str, Tensor], tuple[Table, ...]]] = deque(
        (function, ChainMap(), ()) for function in functions
    )
    blocks = []
    while waiting:
        block, outer, around = waiting.popleft()
        with _within(block.name):
            table = regions.find(block.name)
            if table in around:
                raise Malformed("a cycle: this region contains itself")
            if len(around) > MAX_NESTING:
                raise Malformed(f"regions nest deeper than the limit of {MAX_NESTING}")
            regions.count(table)
            reader = BlockReader(context, block, table, outer)
            reader.read()
        blocks.append(block)
        waiting += [(nested, reader.scope, (*around, table)) for nested in reader.nested]
    order = RunOrder()
    for block in reversed(blocks):
        order.sort(block)
    return functions
