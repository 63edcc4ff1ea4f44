"""Small graphs for the simulator's tests, and ways to run them."""

import numpy as np

from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.graph.builder import Builder


def load(graph, optimize="speed"):
    return SimulatorDevice().load(graph, optimize)


def one_operator(name, *arrays, **named):
    """(graph, inputs). The arrays are the leading operands, as inputs; `named` is as for the builder."""
    builder = Builder()
    inputs = {f"x{index}": array for index, array in enumerate(arrays)}
    operands = [builder.input(key, array.shape, array.dtype) for key, array in inputs.items()]
    builder.output(builder.op(name, *operands, **named), "y")
    return builder.build(), inputs


def compute(name, *arrays, **named):
    """The operator's result, which must not depend on `optimize`."""
    graph, inputs = one_operator(name, *arrays, **named)
    fast, plain = (load(graph, optimize).run(inputs) for optimize in ("speed", "none"))
    assert_same(fast, plain)
    return fast["y"]


def assert_same(outputs, expected, label=""):
    """Bit for bit, but for the payloads of NaNs."""
    assert list(outputs) == list(expected), label
    for name, array in outputs.items():
        other = expected[name]
        assert (array.dtype, array.shape) == (other.dtype, other.shape), (label, name)
        if array.tobytes() != other.tobytes():
            with np.errstate(invalid="ignore"):
                wide = [one if one.dtype.kind in "iu" else one.astype(np.float64) for one in (array, other)]
            np.testing.assert_array_equal(*wide, err_msg=f"{label} {name}")
