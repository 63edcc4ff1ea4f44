"""How a graph's ports relate to those of the model file that it was imported from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tosa_deploy.graph.model import Origin
from tosa_deploy.graph.ports import StatePair
from tosa_deploy.graph.values import slots
from tosa_deploy.importers.imported import Counterpart, Imported, ImportOptions
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class SourceLink(Origin):
    imported: Imported
    folded: Mapping[str, Array]
    """The inputs that the importer made constants, by the source's names."""
    shapes: Mapping[str, Sequence[int]]
    """Those that the importer was given."""
    inputs: Sequence[str]
    """The source's other inputs, in its order. This and what follows have the graph's names."""
    outputs: Sequence[str]
    counterparts: Sequence[Counterpart]
    fixed: Mapping[str, Array] = field(default_factory=dict)
    """The inputs that became constants after the import."""
    pairs: Sequence[StatePair] = ()

    @classmethod
    def of(cls, imported: Imported, options: ImportOptions) -> Self:
        graph = imported.graph
        inputs, outputs = ([one.name for one in slots(side)] for side in (graph.inputs, graph.outputs))
        return cls(imported, options.fixed, options.shapes, inputs, outputs, imported.counterparts)

    def renamed(self, names: Mapping[str, str]) -> Self:
        def new(name: str) -> str:
            return names.get(name, name)

        return replace(
            self,
            inputs=[*map(new, self.inputs)],
            outputs=[*map(new, self.outputs)],
            counterparts=[replace(one, name=new(one.name)) for one in self.counterparts],
            fixed={new(name): value for name, value in self.fixed.items()},
            pairs=[
                StatePair(*(replace(port, name=new(port.name)) for port in (pair.input, pair.output)))
                for pair in self.pairs
            ],
        )
