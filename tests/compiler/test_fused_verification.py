"""A device refuses a call of a fused kernel in which anything is smaller than the kernel would touch."""

from dataclasses import replace

import pytest

from tests.support.layers import Network
from tests.support.listings import listing_of
from tests.support.new_programs import float_graphs
from tests.support.tools import needs_programs
from tosa_deploy.compiler import pipeline
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.graph import Tensor

ORDINARY = {"kernel": (3, 3), "stride": (1, 1), "style": "usual"}
MAKE_DO = ("dsp_convolution", "dsp_buffered_convolution", "dsp_planar_depthwise")
"""With less scratch memory, these work in smaller pieces. The fenced fuzzer finds their least."""


def _mostly_zero(weights):
    weights[4:] = 0


def _graphs():
    yield Network(0, (1, 6, 6, 3)).convolution(5, **ORDINARY).graph()
    yield Network(0, (1, 1, 3, 8)).convolution(4, **ORDINARY).graph()
    yield Network(0, (1, 4, 4, 8)).convolution(16, **ORDINARY, edit=_mostly_zero).graph()
    yield Network(0, (1, 6, 6, 6)).depthwise(2, **ORDINARY).graph()
    yield Network(0, (1, 6, 6, 6)).depthwise(1, **ORDINARY).graph()
    yield Network(0, (1, 6, 6, 3), "int16").convolution(5, **ORDINARY).graph()
    yield from (graph for graph in float_graphs() if len(listing_of(graph, "portable").calls) == 1)
    yield Network(0, (1, 7, 7, 6)).pool("MAX_POOL2D", (3, 3), (2, 2)).graph()
    yield Network(0, (1, 1, 5, 8)).convolution(4, (1, 1), (1, 1), "usual").graph()
    yield Network(0, (1, 13, 13, 8)).convolution(8, **ORDINARY).graph()
    yield Network(0, (1, 3, 3, 8)).convolution(4, (3, 3), (1, 1), "offset").graph()
    yield Network(0, (2, 3, 3, 6)).matmul().graph()


def _shorter(operand):
    if isinstance(operand, bytes):
        return operand[:-1]
    data = None if operand.data is None else operand.data.ravel()[:-1]
    return Tensor(operand.name, (operand.size - 1,), operand.element, data)


def _damaged(call):
    """The call with each of its parts one byte short in turn, and with an operand missing."""
    call = replace(call, overlaps=())
    yield replace(call, params=call.params[:-1])
    yield replace(call, inputs=call.inputs[:-1])
    yield replace(call, outputs=[_shorter(call.outputs[0])])
    if call.scratch:
        yield replace(call, scratch=1 if call.kernel.name in MAKE_DO else call.scratch - 1)
    for index, operand in enumerate(call.inputs):
        yield replace(call, inputs=[*call.inputs[:index], _shorter(operand), *call.inputs[index + 1 :]])


@pytest.mark.parametrize(
    ("name", "core", "kernels"),
    [
        ("host", "portable", [*range(96, 107), *range(128, 135)]),
        pytest.param(
            "qemu:cortex-m4",
            "dsp",
            range(136, 145),
            marks=needs_programs("qemu-system-arm", "arm-none-eabi-gcc"),
        ),
    ],
)
def test_each_short_operand_is_refused(monkeypatch, name, core, kernels):
    tried = set()
    with open_device(name) as device:
        for graph in _graphs():
            listing = listing_of(graph, core)
            for call in listing.calls:
                tried.add(call.kernel.id)
                for damaged in _damaged(call):
                    calls = [damaged, *listing.calls]
                    steps = [replace(listing.steps[0], calls=range(len(calls)))]
                    changed = replace(listing, calls=calls, steps=steps)
                    monkeypatch.setattr(pipeline, "lower", lambda *_, changed=changed: changed)
                    monkeypatch.setattr(pipeline, "prove", lambda *_: None)
                    with pytest.raises(DeviceError, match="bad program"):
                        device.load(graph)
            monkeypatch.undo()
            device.load(graph)
    assert tried >= set(kernels)
