"""What `profile` counts within loops and branches."""

import numpy as np
import pytest

from tosa_deploy.device.registry import open_device
from tosa_deploy.graph.builder import Builder

PRODUCT = 2 * 3 * 3


def counted_products():
    """One product, then a loop from the last `n` to this one, with three in odd rounds and one in even."""
    builder = Builder()
    one = np.int32([1])

    def multiply(x):
        return builder.op("MATMUL", x, np.eye(3, dtype=np.float32)[None])

    def body(count, x):
        is_odd = builder.op("EQUAL", builder.op("BITWISE_AND", count, one), one)
        [y] = builder.cond_if(is_odd, [multiply(x)], lambda x: multiply(multiply(x)), lambda x: x)
        return [builder.op("ADD", count, one), y]

    last, n = builder.variable("last", (1,), "int32", initial=0), builder.input("n", (1,), "int32")
    start = [builder.read(last), multiply(builder.input("x", (1, 2, 3), "fp32"))]
    count, y = builder.while_loop(start, lambda count, x: builder.op("GREATER", n, count), body)
    builder.write(last, count)
    builder.output(y)
    return builder.build()


def macs(model, n):
    profile = model.profile({"n": np.int32([n]), "x": np.ones((1, 2, 3), np.float32)})
    return [step.macs for step in profile.steps if step.macs]


@pytest.mark.parametrize("optimize", ["speed", "none"])
def test_they_follow_the_inputs_and_the_state(optimize):
    with open_device("host") as device:
        model = device.load(counted_products(), optimize)
        assert macs(model, 3) == [PRODUCT, (1 + 3 + 1) * PRODUCT]
        assert macs(model, 4) == [PRODUCT, 3 * PRODUCT]
        assert macs(model, 4) == [PRODUCT]


def test_it_is_said_when_they_cannot_be_counted(monkeypatch, caplog):
    monkeypatch.setenv("TOSA_DEPLOY_MAX_ITERATIONS", "2")
    with open_device("host") as device:
        assert macs(device.load(counted_products()), 3) == [PRODUCT]
    assert "the MACs within loops and branches are left out" in caplog.text
