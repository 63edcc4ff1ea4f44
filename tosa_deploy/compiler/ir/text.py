"""The IR as text, for people to read. Nothing parses it."""

from collections import Counter
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from tosa_deploy.compiler.ir.nodes import Body, Generic, Group, Node, Part
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.files import printable
from tosa_deploy.graph import Tensor, Variable

_SHOWN_VALUES = 4
_NOT_ARGUMENTS = ("operators", "output", "outputs", "regions", "nodes")


def ir_text(body: Body) -> str:
    printer = Printer()
    printer.add_body(body, "")
    return "\n".join(printer.lines) + "\n"


class Printer:
    """Gives each tensor a name of its own."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Tensor, str] = {}
        self._uses: Counter[str] = Counter()

    def add_body(self, body: Body, indent: str) -> None:
        inputs = ", ".join(map(self.declaration, body.inputs))
        self.lines.append(f"{indent}{printable(body.block.name)}({inputs})")
        for node in body.nodes:
            self._add_node(node, indent + "  ")
        self.lines.append(f"{indent}  return {', '.join(map(self.text, body.outputs))}")

    def _add_node(self, node: Node, indent: str) -> None:
        results = ", ".join(map(self.declaration, node.writes))
        if isinstance(node, Generic):
            attrs = (f"{key}={self.text(value)}" for key, value in node.operator.attrs.items())
            call = f"{node.operator.name}({', '.join([*map(self.text, node.reads), *attrs])})"
        else:
            call = self._record(node)
            if node.operators:
                call += "  # " + " ".join(operator.name for operator in node.operators)
        self.lines.append(f"{indent}{results} = {call}" if results else indent + call)
        for inner in node.nodes if isinstance(node, Group) else ():
            self._add_node(inner, indent + "  ")
        for body in node.bodies:
            self.add_body(body, indent + "  ")

    def declaration(self, tensor: Tensor) -> str:
        if isinstance(tensor, Part):
            return self.text(tensor)
        return f"{self.text(tensor)}: {tensor.element}{list(tensor.shape)}"

    def text(self, value: Any) -> str:
        if isinstance(value, Part):
            return f"{self.text(value.whole)}[{value.offset}:{value.offset + byte_size(value)}]"
        if isinstance(value, Tensor):
            return self._name(value) if value.data is None else self.text(value.data)
        if isinstance(value, Variable):
            return f"@{printable(value.name)}"
        if isinstance(value, np.ndarray):
            return str(value.ravel().tolist()) if value.size <= _SHOWN_VALUES else f"<{_extents(value)}>"
        if isinstance(value, bytes):
            return f"<{len(value)} bytes>"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text, value))}]"
        return self._record(value) if is_dataclass(value) else printable(str(value))

    def _record(self, record: Any) -> str:
        """Fields that have their default are left out."""
        shown = []
        for field in fields(record):
            value = getattr(record, field.name)
            if field.name not in _NOT_ARGUMENTS and not _is_default(value, field.default):
                shown.append(("" if field.name == "input" else f"{field.name}=") + self.text(value))
        return f"{type(record).__name__}({', '.join(shown)})"

    def _name(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            name = printable(tensor.name).replace("\n", " ")
            self._uses[name] += 1
            self._names[tensor] = f"%{name}" if self._uses[name] == 1 else f"%{name}#{self._uses[name]}"
        return self._names[tensor]


def _extents(values: np.ndarray[Any, Any]) -> str:
    return "x".join(map(str, values.shape)) + " values"


def _is_default(value: Any, default: Any) -> bool:
    return default is not MISSING and not isinstance(value, np.ndarray) and bool(value == default)
