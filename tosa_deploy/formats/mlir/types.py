"""MLIR types, as far as a TOSA tensor needs them."""

from typing import NamedTuple

from tosa_deploy.findings import Location
from tosa_deploy.formats.limits import MAX_DIMENSIONS
from tosa_deploy.formats.mlir.scanner import NAME, Alias, Scanner
from tosa_deploy.graph import DYNAMIC, BlockScaling, Quantization, Tensor
from tosa_deploy.spec.elements import Element


class ElementType(NamedTuple):
    element: Element
    unsigned: bool = False
    quantization: Quantization | None = None
    scaling: BlockScaling | None = None
    scales: str | None = None
    """The scale values that the type of a block-scaled constant lists."""
    foreign: str | None = None
    is_any_quantized: bool = False
    """Spelled `!quant.any`, which says how values are stored but not what they stand for."""


class Type(NamedTuple):
    """A tensor or shape type. Any other type has the shape () and `is_scalar` set."""

    shape: tuple[int, ...]
    of: ElementType
    ranked: bool = True
    is_scalar: bool = False

    def tensor(self, name: str, location: Location) -> Tensor:
        of = self.of
        if self.is_scalar:
            text = of.foreign or of.element.mlir
            return Tensor(name, (), Element.FOREIGN, foreign_type=text, bare=True, location=location)
        return Tensor(
            name,
            self.shape,
            of.element,
            unsigned=of.unsigned,
            ranked=self.ranked,
            quantization=of.quantization,
            scaling=of.scaling,
            foreign_type=of.foreign,
            location=location,
        )

    def holds_same_bits(self, other: "Type") -> bool:
        """Whether the two differ at most in sign and quantization, which TOSA ignores."""
        return self is other or self._bits() == other._bits()

    def _bits(self) -> tuple[object, ...]:
        return self.shape, self.ranked, self.is_scalar, self.of.element, self.of.scaling, self.of.foreign

    def __str__(self) -> str:
        return self.tensor("", Location()).type_text


class Signature(NamedTuple):
    inputs: list[Type]
    results: list[Type]


def foreign_type(text: str) -> Type:
    return Type((), ElementType(Element.FOREIGN, foreign=text), is_scalar=True)


def _named_elements() -> dict[str, ElementType]:
    named = {"mxi8": ElementType(Element.MXINT8)}
    for element in Element:
        if element not in (Element.SHAPE, Element.FOREIGN):
            named[element.mlir] = ElementType(element)
        if element.is_integer:
            named[f"s{element.mlir}"] = ElementType(element)
            named[f"u{element.mlir}"] = named[f"u{element.bits}"] = ElementType(element, unsigned=True)
    return named


_ELEMENTS = _named_elements()
_NUMBER_TYPE = r"[su]?i\d+|u\d+|[bt]?f\d+(?:E\d+M\d+\w*)?|mxi8"
_BUILTIN = rf"(?:{_NUMBER_TYPE}|index|none|tensor|memref|vector|complex|tuple)(?![\w$.])"
_DIALECT_NAME = f"!{NAME}"
_PLAIN_TYPE = r"(?:tensor|!tosa\.shape)<[\w?*]{1,200}>"
_PLAIN_SIGNATURE = rf"\((?:{_PLAIN_TYPE}(?:, )?){{0,8}}+\) -> {_PLAIN_TYPE}"
_EXTENT = r"(\?|\d++)\s*+x"
_UNRANKED = r"\*\s*+x"
_COUNT = r"\d{1,9}(?!\d)"
_REAL = r"[-+]?\d++\.?\d*+(?:[eE][-+]?\d++)?"
_ZERO_POINT = r"[-+]?\d{1,19}(?!\d)"
_BLOCK_SHAPE = r"(?:#tosa\.block_shape<)?BLOCK_SHAPE_([1-9]\d{0,8})>?"
_FILLER = r"[^<>(\[{\n]++"
_MAX_EXTENT = 2**63 - 1
_MAX_FOREIGN_TEXT = 200


class TypeParser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.aliases: dict[str, Alias[Type]] = {}
        self._types: dict[str, Type] = {}
        self._signatures: dict[str, Signature] = {}

    def at_type(self) -> bool:
        return self.scanner.sees("!") or self.scanner.peek(_BUILTIN) is not None

    def type(self) -> Type:
        return self.scanner.remembering(_PLAIN_TYPE, self._types, self._nested_type)

    def types(self) -> list[Type]:
        """`a, b`, with no brackets."""
        found = [self.type()]
        while self.scanner.accept(","):
            found.append(self.type())
        return found

    def results(self) -> list[Type]:
        """One type, or a list in parentheses."""
        return self.scanner.items(self.type, ")") if self.scanner.accept("(") else [self.type()]

    def signature(self) -> Signature:
        return self.scanner.remembering(_PLAIN_SIGNATURE, self._signatures, self._parse_signature)

    def _parse_signature(self) -> Signature:
        inputs = self.results()
        self.scanner.expect("->")
        return Signature(inputs, self.results())

    def _nested_type(self) -> Type:
        with self.scanner.nested():
            return self._parse_type()

    def _parse_type(self) -> Type:
        scanner = self.scanner
        start = scanner.position
        if scanner.sees("("):
            self.signature()
            return foreign_type("function")
        name = (scanner.match(_DIALECT_NAME) or scanner.require(_BUILTIN, "a type"))[0]
        if name == "tensor":
            return self._tensor()
        if name == "!tosa.shape":
            scanner.expect("<")
            length = int(scanner.require(_COUNT, "the shape's length")[0])
            scanner.expect(">")
            return Type((length,), ElementType(Element.SHAPE))
        if name in self.aliases:
            return scanner.expand(self.aliases[name])
        if name in _ELEMENTS:
            return Type((), _ELEMENTS[name], is_scalar=True)
        if name in ("!quant.uniform", "!quant.any"):
            return Type((), self._quantized()._replace(is_any_quantized=name == "!quant.any"), is_scalar=True)
        if name == "!tosa.block_scaled":
            return Type((), self._block_scaled(), is_scalar=True)
        if scanner.sees("<"):
            scanner.skip_brackets()
        elif name.startswith("!") and "." not in name:
            raise scanner.error(f"the type alias {name} is not defined", start)
        return foreign_type(scanner.text[start : min(scanner.token_end, start + _MAX_FOREIGN_TEXT)])

    def _tensor(self) -> Type:
        scanner = self.scanner
        scanner.expect("<")
        ranked = not scanner.match(_UNRANKED)
        shape: list[int] = []
        while ranked and (extent := scanner.match(_EXTENT)):
            if len(extent[1]) > 19 or (extent[1] != "?" and int(extent[1]) > _MAX_EXTENT):
                raise scanner.error("the dimension does not fit in 64 bits", extent.start())
            if len(shape) == MAX_DIMENSIONS:
                raise scanner.error(f"the tensor has more dimensions than the limit of {MAX_DIMENSIONS}")
            shape.append(DYNAMIC if extent[1] == "?" else int(extent[1]))
        start = scanner.position
        element = self.type()
        if not element.is_scalar:
            raise scanner.error(f"a tensor cannot hold {element}", start)
        if scanner.accept(","):
            # An encoding says how values are stored, not what they are.
            self._skip_to_closing(start)
        scanner.expect(">")
        return Type(tuple(shape), element.of, ranked)

    def _quantized(self) -> ElementType:
        """`<i8<-127:127>:f32, 0.5:3>`. Of scales for each channel, only the storage type is kept."""
        scanner = self.scanner
        scanner.expect("<")
        start = scanner.position
        name = scanner.word("a storage type")
        storage = _ELEMENTS.get(name) or foreign_type(name).of
        if scanner.sees("<"):
            scanner.skip_brackets()
        if scanner.accept(":"):
            self.type()
        if scanner.accept(",") and (scale := scanner.match(_REAL)):
            zero_point = int(scanner.require(_ZERO_POINT, "a zero point")[0]) if scanner.accept(":") else 0
            storage = storage._replace(quantization=Quantization(float(scale[0]), zero_point))
        self._skip_to_closing(start)
        scanner.expect(">")
        return storage

    def _block_scaled(self) -> ElementType:
        """`<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN, {1.0, 2.0}>`"""
        scanner = self.scanner
        scanner.expect("<")
        size = int(scanner.require(_BLOCK_SHAPE, "a block shape such as BLOCK_SHAPE_32")[1])
        scanner.expect(":")
        scale = self.type().of.element
        scanner.expect(":")
        values = self.type().of
        scales = None
        if scanner.accept(","):
            if not scanner.sees("{"):
                raise scanner.unexpected("'{'")
            start = scanner.position
            scanner.skip_brackets()
            scales = scanner.text[start + 1 : scanner.token_end - 1]
        scanner.expect(">")
        return values._replace(scaling=BlockScaling(size, scale), scales=scales)

    def _skip_to_closing(self, start: int) -> None:
        scanner = self.scanner
        while not scanner.sees(">"):
            if scanner.sees(("<", "(", "[", "{")):
                scanner.skip_brackets()
            elif not scanner.match(_FILLER):
                raise scanner.error("this type is never closed", start)
