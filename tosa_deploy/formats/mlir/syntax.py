"""Parses MLIR text, in generic or custom form, into operations that have no meaning yet."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tosa_deploy.formats.limits import MAX_OPERATORS, MAX_VALUE_MENTIONS
from tosa_deploy.formats.mlir.attributes import AttributeParser, Attributes, Dense, Place, Value
from tosa_deploy.formats.mlir.foreign import skip_foreign_operation
from tosa_deploy.formats.mlir.scanner import NAME, STRING, USE, Alias, Scanner
from tosa_deploy.formats.mlir.types import Signature, Type


class Argument(NamedTuple):
    name: str
    type: Type
    position: int


class Region(NamedTuple):
    arguments: list[Argument]
    operations: list["Operation"]


@dataclass(slots=True)
class Operation:
    name: str
    position: int
    results: list[tuple[str, int]]
    """Each `%name:count`."""
    operands: list[str] = field(default_factory=list)
    signature: Signature | None = None
    """None for another dialect's custom syntax, whose operands are a guess and whose types are unknown."""
    attributes: Attributes = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    place: Place | None = None
    spelling: str = ""
    """The name as it is written."""


class Document(NamedTuple):
    """A file or, in a lit test, one part between `// -----` lines."""

    operations: list[Operation]
    places: dict[str, Place]
    resources: dict[str, tuple[int, int]]
    """The span of each blob's string."""


_DEFINITION = f"%{NAME}"
_RESULT = rf"(%{NAME})(?:\s*+:\s*+(\d{{1,9}}))?"
_USES = rf"{USE}(?:, {USE})*+"
_LABEL = rf"\^{NAME}"
_ALIAS = rf"([#!]{NAME})\s*+="
_VARIABLE_ID = r"-?\d{1,19}(?!\d)"
_OPERATOR_LINE = r'\n[ \t]*+(?:%[\w:]++ =|"?[a-z_]++\.)()'
_SPLIT = re.compile(r"^[ \t]*+// -----[ \t\r]*+$", re.MULTILINE)
_VISIBILITY = ("public", "private", "nested")
_ABBREVIATIONS = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "func": "func.func",
    "return": "func.return",
    "call": "func.call",
    "tosa.variable.read": "tosa.variable_read",
    "tosa.variable.write": "tosa.variable_write",
}
CASTS = ("builtin.unrealized_conversion_cast", "tensor.cast", "quant.scast")


class Parser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.attributes = AttributeParser(scanner)
        self.types = self.attributes.types
        self._count = 0
        self._custom_forms: dict[str, Callable[[Operation], None]] = {
            "builtin.module": self._module,
            "func.func": self._function,
            "func.return": self._terminator,
            "tosa.yield": self._terminator,
            "tosa.cond_if": self._cond_if,
            "tosa.while_loop": self._while_loop,
            "tosa.variable": self._variable,
            "tosa.variable_read": self._variable_access,
            "tosa.variable_write": self._variable_access,
            "arith.constant": self._arith_constant,
            **dict.fromkeys(CASTS, self._cast),
        }

    def documents(self) -> Iterator[Document]:
        scanner = self.scanner
        self._limit_counts(scanner.text)
        document = Document([], {}, {})
        while not scanner.at_end:
            if _SPLIT.search(scanner.text, scanner.token_end, scanner.position):
                yield document
                document = Document([], {}, {})
            if alias := scanner.match(_ALIAS):
                self._alias(alias[1], document)
            elif scanner.accept("{-#"):
                scanner.items(partial(self._metadata, document), "#-}")
            else:
                document.operations.append(self._operation())
        yield document

    def _limit_counts(self, text: str) -> None:
        """Refuses without parsing, which takes a minute for a million operators."""
        if text.count("\n") > MAX_OPERATORS:
            self._limit_operators(len(re.findall(_OPERATOR_LINE, text)))
        self._limit_operators(text.count("= tosa.") + text.count('= "tosa.'))
        if text.count("%") > MAX_VALUE_MENTIONS:
            raise self.scanner.error(
                f"the file names values more often than the limit of {MAX_VALUE_MENTIONS:,}"
            )

    def _limit_operators(self, count: int) -> None:
        if count > MAX_OPERATORS:
            raise self.scanner.error(f"the file has more operators than the limit of {MAX_OPERATORS:,}")

    def _alias(self, name: str, document: Document) -> None:
        start = self.scanner.position
        if name.startswith("!"):
            self.types.aliases[name] = Alias(self.types.type(), self.scanner.token_end - start)
            return
        value = self.attributes.value()
        self.attributes.aliases[name] = Alias(value, self.scanner.token_end - start)
        if isinstance(value, Place):
            document.places[name] = value

    def _metadata(self, document: Document) -> None:
        """One `key: value` of the `{-# ... #-}` section that holds the blobs of `dense_resource`."""
        scanner = self.scanner
        key = scanner.name("a key")
        scanner.expect(":")
        if scanner.accept("{"):
            with scanner.nested():
                scanner.items(partial(self._metadata, document), "}")
        elif blob := scanner.match(STRING):
            document.resources[key] = blob.span()
        else:
            scanner.word("a value")

    def _operation(self) -> Operation:
        scanner = self.scanner
        self._count += 1
        self._limit_operators(self._count)
        start = scanner.position
        results = self._results()
        generic = scanner.sees('"')
        name_start = scanner.position
        name = scanner.name("an operator")
        operation = Operation(_ABBREVIATIONS.get(name, name), start, results, spelling=name)
        if "." not in operation.name.strip("."):
            if not generic or not name or not scanner.sees("("):
                raise scanner.error(f"expected an operator, found {name[:40]!r}", name_start)
            # It belongs to no dialect. The quotes keep one such as "ADD" apart from the graph's own names.
            operation.name = f'"{name}"'
        if generic:
            self._generic(operation)
        elif form := self._custom_forms.get(operation.name):
            form(operation)
        elif name.startswith("tosa."):
            self._tosa(operation)
        else:
            operation.operands = skip_foreign_operation(scanner)
        operation.place = self.attributes.place()
        return operation

    def _results(self) -> list[tuple[str, int]]:
        results = []
        while result := self.scanner.match(_RESULT):
            results.append((result[1], int(result[2] or 1)))
            if self.scanner.accept("="):
                break
            if not self.scanner.accept(","):
                raise self.scanner.unexpected("'='")
        return results

    def _use(self) -> str:
        return self.scanner.require(USE, "a value such as %0")[0]

    def _uses(self) -> list[str]:
        first = self.scanner.match(_USES)
        uses = first[0].split(", ") if first else []
        while uses and self.scanner.accept(","):
            uses.append(self._use())
        return uses

    def _region(self, arguments: list[Argument]) -> Region:
        """`arguments` are those that the operation's syntax declared; a `^bb0(...)` replaces them."""
        scanner = self.scanner
        scanner.expect("{")
        if scanner.match(_LABEL):
            arguments = self._block_arguments() or arguments
        region = Region(arguments, [])
        operations = region.operations
        with scanner.nested():
            while not scanner.accept("}"):
                if scanner.match(_LABEL):
                    self._block_arguments()
                    # Only a branch, which is not TOSA and is reported as such, can reach a later block.
                    operations = []
                elif scanner.at_end:
                    raise scanner.unexpected("'}'")
                else:
                    operations.append(self._operation())
        return region

    def _block_arguments(self) -> list[Argument]:
        arguments = self.scanner.items(self._argument, ")") if self.scanner.accept("(") else []
        self.scanner.expect(":")
        return [argument for argument, _ in arguments]

    def _argument(self) -> tuple[Argument, Attributes]:
        """`%name: type {attributes} loc(...)`. Results and declarations leave the name out."""
        start = self.scanner.position
        name = self.scanner.match(_DEFINITION)
        if name:
            self.scanner.expect(":")
        argument = Argument(name[0] if name else "", self.types.type(), start)
        attributes = self.attributes.dictionary()
        self.attributes.place()
        return argument, attributes

    def _generic(self, operation: Operation) -> None:
        scanner = self.scanner
        scanner.expect("(")
        operation.operands = self._uses()
        scanner.expect(")")
        if scanner.sees("["):
            scanner.skip_brackets()
        self._properties(operation)
        if scanner.accept("("):
            operation.regions.append(self._region([]))
            while scanner.accept(","):
                operation.regions.append(self._region([]))
            scanner.expect(")")
        operation.attributes |= self.attributes.dictionary()
        scanner.expect(":")
        operation.signature = self.types.signature()

    def _properties(self, operation: Operation) -> None:
        if self.scanner.accept("<"):
            operation.attributes |= self.attributes.dictionary()
            self.scanner.expect(">")

    def _keyword_dictionary(self, operation: Operation) -> None:
        if self.scanner.accept_word("attributes"):
            operation.attributes |= self.attributes.dictionary()

    def _tosa(self, operation: Operation) -> None:
        """`%a, %b stride([1, 1]) mode<NEAREST> {axis = 1} : (types) -> types`"""
        scanner = self.scanner
        if scanner.accept("("):
            operation.operands = scanner.items(self._use, ")")
        else:
            operation.operands = self._uses()
        operation.attributes = self.attributes.keywords()
        self._properties(operation)
        operation.attributes |= self.attributes.dictionary()
        scanner.expect(":")
        if scanner.sees("("):
            operation.signature = self.types.signature()
            return
        types = self.types.types()
        if scanner.accept("->"):
            operation.signature = Signature(types, self.types.results())
        else:
            operation.signature = Signature(types[:1] * len(operation.operands), types)

    def _module(self, operation: Operation) -> None:
        if self.scanner.sees("@"):
            self.attributes.symbol()
        self._keyword_dictionary(operation)
        operation.regions.append(self._region([]))

    def _function(self, operation: Operation) -> None:
        scanner = self.scanner
        if scanner.peek_word() in _VISIBILITY:
            scanner.word("a visibility")
        name = self.attributes.symbol()
        scanner.expect("(")
        arguments = scanner.items(self._argument, ")")
        results: list[tuple[Type, Attributes]] = []
        if scanner.accept("->"):
            if scanner.accept("("):
                results = [(result.type, extra) for result, extra in scanner.items(self._argument, ")")]
            else:
                results = [(self.types.type(), {})]
        self._keyword_dictionary(operation)
        signature = Signature([argument.type for argument, _ in arguments], [type_ for type_, _ in results])
        argument_attributes: list[Value] = [extra for _, extra in arguments]
        result_attributes: list[Value] = [extra for _, extra in results]
        operation.attributes |= {
            "sym_name": name.encode(),
            "function_type": signature,
            "arg_attrs": argument_attributes,
            "res_attrs": result_attributes,
        }
        if scanner.sees("{") and not scanner.sees("{-#"):
            operation.regions.append(self._region([argument for argument, _ in arguments]))

    def _terminator(self, operation: Operation) -> None:
        self.attributes.dictionary()
        operation.operands = self._uses()
        self.attributes.dictionary()
        if operation.operands:
            self.scanner.expect(":")
        operation.signature = Signature(self.types.types() if operation.operands else [], [])

    def _cast(self, operation: Operation) -> None:
        operation.operands = self._uses()
        self.attributes.dictionary()
        inputs = self.types.types() if self.scanner.accept(":") else []
        self.scanner.expect("to")
        operation.signature = Signature(inputs, self.types.types())
        self.attributes.dictionary()

    def _arith_constant(self, operation: Operation) -> None:
        """`{attributes} dense<...> : type`. Any other value makes it a foreign operator."""
        operation.attributes |= self.attributes.dictionary()
        if not self.scanner.sees("dense"):
            skip_foreign_operation(self.scanner)
        elif isinstance(value := self.attributes.value(), Dense):
            operation.attributes["value"] = value
            operation.signature = Signature([], [value.type])

    def _assignments(self, operation: Operation) -> list[re.Match[str]]:
        """`(%inner = %outer, ...)`: adds the outer values to the operands, and gives the inner names."""

        def assignment() -> re.Match[str]:
            inner = self.scanner.require(_DEFINITION, "a value such as %arg1")
            self.scanner.expect("=")
            operation.operands.append(self._use())
            return inner

        return self.scanner.items(assignment, ")") if self.scanner.accept("(") else []

    def _cond_if(self, operation: Operation) -> None:
        """`%c (%a = %x) : condition (types) -> types {...} else {...}`; older forms leave parts out."""
        scanner = self.scanner
        operation.operands = [self._use()]
        names = self._assignments(operation)
        inputs = [self.types.type()] if scanner.accept(":") else []
        if inputs and scanner.sees("("):
            inputs += self.types.results()
        operation.signature = Signature(inputs, self.types.results() if scanner.accept("->") else [])
        arguments = _arguments(names, inputs[1:])
        operation.regions.append(self._region(arguments))
        if scanner.accept_word("else"):
            operation.regions.append(self._region(arguments))
        operation.attributes |= self.attributes.dictionary()

    def _while_loop(self, operation: Operation) -> None:
        """`(%a = %x) : (types) -> types {...} do {...}`"""
        names = self._assignments(operation)
        self.scanner.expect(":")
        operation.signature = self.types.signature()
        self._keyword_dictionary(operation)
        arguments = _arguments(names, operation.signature.inputs)
        operation.regions.append(self._region(arguments))
        self.scanner.expect("do")
        operation.regions.append(self._region(arguments))
        self._keyword_dictionary(operation)

    def _variable_name(self, operation: Operation) -> None:
        """`@name`, or the integer id of an older release, with the attributes that may follow."""
        scanner = self.scanner
        if scanner.peek_word() in _VISIBILITY:
            scanner.word("a visibility")
        if number := scanner.match(_VARIABLE_ID):
            operation.attributes["name"] = int(number[0])
        else:
            operation.attributes["name"] = (
                scanner.string() if scanner.sees('"') else self.attributes.symbol().encode()
            )
        operation.attributes |= self.attributes.dictionary()

    def _variable(self, operation: Operation) -> None:
        """`@name = dense<...> : type`, or `@name : type`."""
        self._variable_name(operation)
        if self.scanner.accept(":"):
            operation.attributes["type"] = self.types.type()
        elif not self.scanner.sees("="):
            raise self.scanner.unexpected("':' and a type, or '=' and an initial value")
        if self.scanner.accept("="):
            operation.attributes["initial_value"] = self.attributes.value()
        if not self.scanner.sees("{-#"):
            operation.attributes |= self.attributes.dictionary()

    def _variable_access(self, operation: Operation) -> None:
        """`@name : type` to read, `@name, %value : type` to write."""
        self._variable_name(operation)
        if self.scanner.accept(","):
            operation.operands = self._uses()
        operation.attributes |= self.attributes.dictionary()
        self.scanner.expect(":")
        if self.scanner.sees("("):
            operation.signature = self.types.signature()
        else:
            types = self.types.types()
            operation.signature = Signature(types, []) if operation.operands else Signature([], types)


def _arguments(names: list[re.Match[str]], types: list[Type]) -> list[Argument]:
    return [Argument(name[0], type_, name.start()) for name, type_ in zip(names, types, strict=False)]
