"""Reads MLIR text into a graph. It parses and does not judge: illegal TOSA is left for the checker."""

import logging

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.mlir import dialect
from tosa_deploy.formats.mlir.attributes import Value
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.conversions import as_list, as_number, as_string
from tosa_deploy.formats.mlir.functions import FunctionReader
from tosa_deploy.formats.mlir.scanner import Scanner
from tosa_deploy.formats.mlir.syntax import Operation, Parser, Region
from tosa_deploy.formats.mlir.types import Type
from tosa_deploy.formats.mlir.variables import Variables
from tosa_deploy.graph import Graph, TargetEnvironment
from tosa_deploy.graph.names import DistinctNames

log = logging.getLogger(__name__)


def read_mlir(text: str, source: str = "<text>") -> Graph:
    """`source` is the file's name, for locations and errors."""
    scanner = Scanner(text, source)
    if scanner.at_end:
        raise ReadError(f"{source}: the file is empty, or holds only comments")
    try:
        return _GraphReader(scanner).read()
    except RecursionError:
        raise scanner.too_deep() from None


class _GraphReader:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._context = Context(scanner)
        self._variables = Variables(self._context)
        self._function_names = DistinctNames()
        self._graph = Graph([], source=scanner.source)

    def read(self) -> Graph:
        for document in Parser(self._scanner).documents():
            self._context.enter(document)
            self._read_module(document.operations)
        self._graph.variables = self._variables.finish()
        self._graph.defects = self._context.defects
        self._graph.nonstandard = list(dict.fromkeys(self._context.nonstandard))
        for written, name in self._context.rewritten.items():
            log.info("%s: read %s as %s", self._graph.source, written, name)
        if upgraded := sorted(self._context.upgraded):
            log.info("%s: upgraded %s from the forms of TOSA 0.80", self._graph.source, ", ".join(upgraded))
        return self._graph

    def _read_module(self, operations: list[Operation]) -> None:
        self._variables.start_module()
        functions: set[str] = set()
        modules, loose = [], []
        for operation in operations:
            if operation.name == "builtin.module":
                modules.append(operation)
            elif operation.name == "func.func":
                self._read_function(operation, functions)
            elif operation.name == "tosa.variable":
                self._variables.declare(operation)
            else:
                loose.append(operation)
        if loose:
            # MLIR lets any operator stand in a module. The checker sees these as one more function.
            holder = Operation("func.func", loose[0].position, [], regions=[Region([], loose)])
            holder.attributes["sym_name"] = "module"
            self._read_function(holder, functions)
        for module in modules:
            self._read_target(module)
            self._read_module([operation for region in module.regions for operation in region.operations])

    def _read_function(self, operation: Operation, siblings: set[str]) -> None:
        name = as_string(operation.attributes.get("sym_name"))
        if name is None:
            raise self._scanner.error("the function has no name", operation.position)
        if name in siblings:
            raise self._scanner.error(f"the function {name!r} is defined twice", operation.position)
        siblings.add(name)
        # A declaration has no body, and so nothing to check or run.
        if operation.regions and (operation.regions[0].operations or operation.regions[0].arguments):
            reader = FunctionReader(self._context, self._variables)
            self._graph.functions.append(reader.read(operation, self._function_names.take(name)))

    def _read_target(self, module: Operation) -> None:
        given = module.attributes.get(dialect.TARGET_ENV)
        if given is None:
            return
        if not isinstance(given, dict):
            raise self._scanner.error(
                f"{dialect.TARGET_ENV} must be a #{dialect.TARGET_ENV}<...>", module.position
            )
        target = TargetEnvironment(
            _spelling(given.get("specification_version")),
            _spelling(given.get("level")),
            tuple(_spelling(profile) or "?" for profile in as_list(given.get("profiles"))),
            tuple(_spelling(extension) or "?" for extension in as_list(given.get("extensions"))),
        )
        if self._graph.target_env is None:
            self._graph.target_env = target
        elif target != self._graph.target_env:
            log.warning("%s: only the first %s counts", self._context.location(module), dialect.TARGET_ENV)


def _spelling(value: Value | None) -> str | None:
    if isinstance(value, Type):
        return str(value)
    number = as_number(value)
    return as_string(value) if number is None else str(number)
