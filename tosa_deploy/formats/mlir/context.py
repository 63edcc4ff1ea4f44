"""What every part of the reader needs of the text: places, constants, and a way to report faults."""

import binascii
from itertools import islice
from math import prod

import numpy as np

from tosa_deploy.findings import Finding, Location
from tosa_deploy.formats.mlir import literals
from tosa_deploy.formats.mlir.attributes import Dense, Place, Value
from tosa_deploy.formats.mlir.scanner import Scanner, as_text
from tosa_deploy.formats.mlir.syntax import Document, Operation
from tosa_deploy.formats.mlir.types import Type
from tosa_deploy.graph import DYNAMIC, Tensor
from tosa_deploy.spec.elements import Array, Element

_MAX_LAYER_NAMES = 16
_MAX_LAYER_NAME_LENGTH = 500
"""Both are for one fused location. Aliases that fuse aliases could otherwise grow without bound."""
_ALIGNMENT_BYTES = 4
"""A resource's blob starts with its alignment."""


class Context:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.defects: list[Finding] = []
        self.nonstandard: list[Finding] = []
        self.rewritten: dict[str, str] = {}
        """The operators of other dialects that were read, and as what."""
        self.upgraded: set[str] = set()
        """The operators that were read from a form older than TOSA 1.0."""
        self._resources: dict[str, tuple[int, int]] = {}
        self._layer_names: dict[str, tuple[str, ...]] = {}
        self._origins: dict[Place, str | None] = {}
        # An alias or a resource may be used many times, and is decoded once.
        self._blobs: dict[tuple[int, int], bytes] = {}
        self._arrays: dict[tuple[Type, int, str | None], Array | None] = {}

    def enter(self, document: Document) -> None:
        self._resources |= document.resources
        self._origins.clear()
        self._arrays.clear()
        for alias, place in document.places.items():
            self._layer_names[alias] = self._names(place)

    def location(self, operation: Operation) -> Location:
        place = operation.place
        if place and place not in self._origins:
            self._origins[place] = _joined(self._names(place))
        line, column = self.scanner.line_and_column(operation.position)
        return Location(self.scanner.source, line, column, None, self._origins[place] if place else None)

    def defect(self, code: str, message: str, location: Location, fix: str | None = None) -> None:
        """Records illegal TOSA that a graph cannot hold, for the checker to report."""
        self.defects.append(Finding(code, "error", message, location, fix=fix))

    def tolerate(self, message: str, location: Location) -> None:
        """Records a form that is read for its one meaning, for a strict target to refuse."""
        fix = "`tosa-deploy convert` rewrites it; or check without --strict"
        self.nonstandard.append(Finding("nonstandard", "error", message, location, fix=fix))

    def fill(self, tensor: Tensor, values: Value | None) -> None:
        """Gives a constant, or a variable's initial value, its data."""
        if not isinstance(values, Dense):
            self.defect("constant-values", f"'{tensor.name}' has no dense values", tensor.location)
        elif values.resource is not None and values.resource not in self._resources:
            message = (
                f"the file does not hold the resource '{values.resource}' with the values of '{tensor.name}'"
            )
            self.defect(
                "constant-values", message, tensor.location, "print the model without eliding constants"
            )
        elif tensor.element is Element.SHAPE and tensor.shape == (0,) and prod(values.type.shape) <= 1:
            tensor.data = np.zeros(0, np.int64)
        elif not _fits(values, tensor):
            message = f"'{tensor.name}' is {tensor.type_text}, but its values are {values.type}"
            self.defect("constant-values", message, tensor.location)
        else:
            tensor.data = self.array(values)
            if tensor.scaling:
                tensor.scale_data = self._scales(values)

    def array(self, values: Dense) -> Array | None:
        key = values.type, values.start if values.resource is None else 0, values.resource
        if key not in self._arrays:
            try:
                self._arrays[key] = self._decode(values)
            except ValueError as error:
                raise self.scanner.error(f"in this {values.type}, {error}", values.start) from None
        return self._arrays[key]

    def _decode(self, values: Dense) -> Array | None:
        shape, element = values.type.shape, _stored_element(values)
        if not values.type.ranked or DYNAMIC in shape or values.type.is_scalar:
            raise ValueError("values need a tensor type with a static shape")
        if element is Element.FOREIGN:
            return literals.splat(np.zeros(1, element.dtype), shape)
        if values.resource is not None:
            if values.resource not in self._resources:
                return None
            blob = self._blob(*self._resources[values.resource])
            return literals.from_bytes(memoryview(blob)[_ALIGNMENT_BYTES:], element, shape)
        text = self.scanner.text
        if text.startswith('"', values.start):
            end = text.rindex('"', values.start, values.end) + 1
            return literals.from_bytes(self._blob(values.start, end), element, shape)
        return literals.from_numbers(text[values.start : values.end], element, shape)

    def _blob(self, start: int, end: int) -> bytes:
        """The bytes of a `"0x..."` string."""
        if (start, end) not in self._blobs:
            if not self.scanner.text.startswith('"0x', start):
                raise ValueError("the string of values does not start with 0x")
            try:
                self._blobs[start, end] = binascii.unhexlify(self.scanner.text[start + 3 : end - 1])
            except ValueError:
                raise ValueError("the string of values is not pairs of hexadecimal digits") from None
        return self._blobs[start, end]

    def _scales(self, values: Dense) -> Array | None:
        of, shape = values.type.of, values.type.shape
        if not of.scaling or not shape or shape[-1] % of.scaling.size:
            return None
        blocks = (*shape[:-1], shape[-1] // of.scaling.size)
        try:
            return literals.scales(of.scales or "", of.scaling.scale_element, blocks)
        except ValueError as error:
            raise self.scanner.error(f"in the scales of this {values.type}, {error}", values.start) from None

    def _names(self, place: Place) -> tuple[str, ...]:
        names = dict.fromkeys(
            name
            for part in place.parts
            for name in ((as_text(part),) if isinstance(part, bytes) else self._layer_names.get(part, ()))
            if name
        )
        return tuple(islice(names, _MAX_LAYER_NAMES))


def _joined(names: tuple[str, ...]) -> str | None:
    if len(names) == 1:
        return names[0]
    return ";".join(name[:_MAX_LAYER_NAME_LENGTH] for name in names) or None


def _stored_element(values: Dense) -> Element:
    return Element.SHAPE if values.type.of.foreign == "index" else values.type.of.element


def _fits(values: Dense, tensor: Tensor) -> bool:
    """Whether the values can be the tensor's. Its type may leave dimensions open."""
    if tensor.element not in (values.type.of.element, _stored_element(values)):
        return False
    shape = values.type.shape
    agrees = len(shape) == len(tensor.shape) and all(
        extent in (DYNAMIC, given) for extent, given in zip(tensor.shape, shape, strict=True)
    )
    return (agrees or not tensor.ranked) and tensor.scaling == values.type.of.scaling
