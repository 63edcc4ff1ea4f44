"""A run's outputs, for reading in a terminal."""

from collections.abc import Mapping, Sequence

import numpy as np

from tosa_deploy.files import printable
from tosa_deploy.formats.quantization import dequantize
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.spec.elements import Array


def outputs_text(tensors: Sequence[Tensor], invocations: Sequence[Mapping[str, Array]], real: bool) -> str:
    lines = []
    for index, outputs in enumerate(invocations):
        for tensor in slots(tensors):
            array = (
                dequantize(tensor, outputs[tensor.name])
                if real and tensor.quantization
                else outputs[tensor.name]
            )
            label = f"{tensor.name}{f' (invocation {index})' if len(invocations) > 1 else ''} = "
            lines.append(
                printable(label) + np.array2string(array, separator=", ", prefix=label, threshold=256) + "\n"
            )
    return "".join(lines)
