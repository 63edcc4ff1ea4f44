"""What we write reads back exactly, by our reader and through tosa-opt."""

import subprocess

import numpy as np
import pytest

from tests.support.graphs import describe
from tests.support.tools import arm_tool
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.graph import Block, BlockScaling, Graph, Operator, Quantization, TargetEnvironment, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element

AWKWARD_NAMES = ['a"b\\c', "two words", "7", "%0", "é\n\0", "a,b", "x // ----- y", "arg0"]
ELEMENTS = [element for element in Element if element.code and element is not Element.SHAPE]


def through_tosa_opt(text, *flags):
    command = [arm_tool("tosa-opt"), "--split-input-file", *flags]
    run = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr[:2000]
    return read_mlir(run.stdout)


def assert_round_trip(graph):
    text = write_mlir(graph)
    assert describe(read_mlir(text)) == describe(graph)
    assert write_mlir(read_mlir(text)) == text
    assert describe(through_tosa_opt(text), names=False) == describe(graph, names=False)


def constants_graph(tensors):
    return Graph([Block("main", [], [Operator("CONST", [], [tensor]) for tensor in tensors], tensors)])


def random_bits(generator, element, shape):
    """Any value of the type, NaNs with payloads and subnormals included."""
    bits = generator.integers(0, 2 if element is Element.BOOL else 1 << element.bits, shape, np.uint64)
    if element.is_integer:
        spare = 64 - element.bits
        return np.asarray((np.asarray(bits).view(np.int64) << spare) >> spare).astype(element.dtype)
    return np.asarray(bits).astype(f"u{element.dtype.itemsize}").view(element.dtype)


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_random_bits_of_every_type(element):
    generator = np.random.default_rng(element.code)
    shapes = [(), (1,), (2, 1, 3), (300,), *[(8, 8)] * 10]
    tensors = [
        Tensor(f"c{index}", shape, element, random_bits(generator, element, shape))
        for index, shape in enumerate(shapes)
    ]
    assert_round_trip(constants_graph(tensors))


def test_floats_that_are_easily_lost():
    # 0x15AE43FD's shortest decimal text, read through a double, is its neighbour.
    bits = np.array([0x80000000, 0, 0x7F800001, 0xFFC12345, 0x7F800000, 1, 0x15AE43FD], np.uint32)
    values = bits.view(np.float32)
    assert_round_trip(
        constants_graph(
            [Tensor("c", (7,), Element.FP32, values), Tensor("zeros", (2,), Element.FP32, values[:2])]
        )
    )


def test_unsigned_constants():
    tensors = [
        Tensor(f"c{size}", (size,), Element.INT8, np.arange(-2, size - 2, dtype=np.int8), unsigned=True)
        for size in (4, 100)
    ]
    assert_round_trip(constants_graph(tensors))


@pytest.mark.parametrize("element", [Element.FP6E3M2, Element.MXINT8], ids=str)
def test_a_block_scaled_constant_with_every_scale(element):
    scales = np.arange(256, dtype=np.uint8).view(Element.FP8UE8M0.dtype).reshape(2, 128)
    data = random_bits(np.random.default_rng(0), element, (2, 4096))
    assert_round_trip(
        constants_graph([Tensor("c", data.shape, element, data, scaling=BlockScaling(), scale_data=scales)])
    )


def test_a_splat_is_never_spelled_out():
    shape = (1 << 20, 1 << 20)
    text = write_mlir(constants_graph([Tensor("c", shape, Element.INT8, np.broadcast_to(np.int8(3), shape))]))
    assert "dense<3> : tensor<1048576x1048576xi8>" in text


def stateful_loop(name):
    builder = Builder()
    total = builder.variable(name, (1,), "int32", uid=-7, initial=0)
    unset = builder.variable("unset", (1,), "int32", uid=2**31 - 1)

    def body(count):
        builder.write(total, builder.op("ADD", builder.read(total), count))
        return builder.op("SUB", count, 1)

    (y,) = builder.while_loop(
        [builder.input("x", (1,), "int32")], lambda count: builder.op("GREATER", count, 0), body
    )
    builder.write(unset, y)
    builder.output(builder.custom(name, [y], [((1,), "fp32")], options=bytes(range(256)))[0])
    return builder.build()


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_scales_and_layers_survive_everywhere(name):
    graph = stateful_loop(name)
    blocks = [block for operator in graph.main.walk() for block in operator.blocks]
    for number, block in enumerate([graph.main, *blocks]):
        block.name = f"{name} {number}"
        tensors = block.inputs + [tensor for operator in block.operators for tensor in operator.outputs]
        for index, tensor in enumerate(tensors):
            tensor.name = name + "'" * index
            tensor.quantization = Quantization(1e-5 / (index + 1), -index)
        for operator in block.operators:
            operator.location = Location(origin=name)
    assert_round_trip(graph)


def test_uids_survive_a_tosa_file():
    again = read_mlir(write_mlir(read_tosa(tosa_bytes(read_mlir(write_mlir(stateful_loop("total")))))))
    assert [(variable.name, variable.uid) for variable in again.variables] == [
        ("total", -7),
        ("unset", 2**31 - 1),
    ]


@pytest.mark.parametrize(
    "target",
    [
        TargetEnvironment("1.0", "8k", ("pro_int", "pro_fp"), ("bf16", "variable")),
        TargetEnvironment("1.1.draft", "none", ("pro_int",), ()),
    ],
)
def test_the_target_environment_survives(target):
    graph = stateful_loop("total")
    graph.target_env = target
    assert through_tosa_opt(write_mlir(graph)).target_env == target
