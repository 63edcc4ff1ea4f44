"""A conformance case's arrays, each of its tensor's own type and unpacked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.shared import conformance_cases
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.value_bytes import unpack_bits
from tosa_deploy.spec.elements import Element


@dataclass
class Invocation:
    """Arrays by name. `variables` are the values afterwards; a block-scaled `x` also has `x_scale`."""

    inputs: dict
    outputs: dict
    variables: dict


@dataclass
class Case:
    folder: Path
    info: dict
    """case.json"""

    @property
    def name(self):
        return self.folder.name

    def graph(self):
        return read_model(self.folder / "model.tosa")

    @property
    def inputs(self):
        return self._arrays(self.info["inputs"])

    @property
    def outputs(self):
        return self._arrays(self.info["outputs"])

    @property
    def invocations(self):
        """Three consecutive ones for a case with variables; otherwise the only one."""
        types = {variable.name: variable.element for variable in self.graph().variables}
        return [
            Invocation(
                self._arrays(step["inputs"]),
                self._arrays(step["outputs"]),
                {
                    name: load_array(self.folder / file, types[name])
                    for name, file in step.get("variables", {}).items()
                },
            )
            for step in self.info.get("invocations", [self.info])
        ]

    def _arrays(self, files):
        arrays = {}
        for name, file in files.items():
            path = self.folder / file
            arrays[name] = load_array(path, Element[self.info["types"][name]])
            scales = path.with_name(f"{path.stem}_scale.npy")
            if scales.exists():
                arrays[f"{name}_scale"] = load_array(scales, Element.FP8UE8M0)
        return arrays


def load_array(path, element):
    array = np.load(path)
    if element.is_float and element.bits < 8:
        count = array.size * 8 // element.bits
        array = unpack_bits(array, element.bits, count).reshape(*array.shape[:-1], -1)
    return array.view(element.dtype)


def cases(name, operator, expect=None):
    """Each case of one operator in `tosa-1.0` or `tosa-1.1-draft`."""
    return [Case(folder, info) for folder, info in conformance_cases(name, operator, expect)]
