import numpy as np
import pytest

from tests.support.findings import codes, one_operator
from tosa_deploy.checker import check
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.graph import ChannelQuantization, Quantization
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.shapes import RULES
from tosa_deploy.graph.uids import assign_uids
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS


def test_entries_and_shape_rules_match():
    assert {spec.shape_rule for spec in OPERATORS.values()} == {*RULES, None}


def test_a_quantized_layer_needs_only_what_is_particular_to_it():
    builder = Builder()
    x = builder.input("x", (1, 5, 5, 2), np.int8)
    sums = builder.op("conv2d", x, np.ones((3, 3, 3, 2), np.int8), input_zp=-1, stride=(2, 2))
    builder.output(builder.op("RESCALE", sums, 1 << 30, 31, output_zp=5, result="i8"), "y")
    model = SimulatorDevice().load(builder.build())
    y = model.run({"x": np.ones(x.shape, np.int8)})["y"]
    np.testing.assert_array_equal(y, np.full((1, 2, 2, 3), 18 * 2 // 2 + 5, np.int8), strict=True)


def test_a_loop_may_use_outer_tensors_and_variables():
    builder = Builder()
    step = builder.input("step", (), "int32")
    total = builder.variable("total", (), "int32", uid=7, initial=100)

    def body(count):
        builder.write(total, builder.op("ADD", builder.read(total), step))
        return builder.op("ADD", count, 1)

    builder.while_loop([builder.constant(0)], lambda count: builder.op("GREATER", 3, count), body)
    builder.output(builder.read(total), "sum")
    assert codes(builder) == []
    model = SimulatorDevice().load(builder.build())
    assert [model.run({"step": np.int32(2)})["sum"] for _ in range(2)] == [106, 112]
    assert model.state[7] == 112


def test_shape_operators_give_their_values_to_later_operators():
    builder = Builder()
    x = builder.input("x", (4, 6), "fp32")
    shape = builder.op("CONCAT_SHAPE", builder.op("DIM", x, axis=1), builder.op("DIM", x, axis=0))
    assert builder.op("RESHAPE", x, shape).shape == (6, 4)


def test_block_scaled_operators():
    builder = Builder()
    values, scales = builder.op_results(
        "CAST_TO_BLOCK_SCALED", builder.input("x", (1, 3, 3, 64), "fp32"), result="fp4e2m1"
    )
    assert (values.element, scales.shape) == (Element.FP4E2M1, (1, 3, 3, 2))
    y = builder.op(
        "CONV2D_BLOCK_SCALED", values, scales, values, scales, pad=[1] * 4, stride=[1, 1], dilation=[1, 1]
    )
    assert builder.output(y).shape == (1, 3, 3, 1)
    assert codes(builder, spec="1.1") == []


def test_naming_an_output_leaves_inputs_and_other_outputs_their_names():
    builder = Builder()
    x = builder.input("x", (2,), "int8")
    builder.output(builder.output(x, "y"), "z")
    graph = builder.build()
    assert [tensor.name for tensor in graph.inputs + graph.outputs] == ["x", "y", "z"]


def test_a_constant_does_not_change_with_its_source():
    source = np.zeros(2, np.float32)
    constant = Builder().constant(source)
    source[0] = 1
    assert constant.data.tolist() == [0, 0]


def test_a_refused_operator_leaves_nothing_behind():
    builder = Builder()
    with pytest.raises(UsageError, match="has 2 results: use op_results"):
        builder.op("RFFT2D", np.ones((1, 2, 2)))
    assert builder.build().main.operators == []


def test_a_number_takes_the_rank_of_the_tensor_on_either_side():
    builder = Builder()
    x = builder.input("x", (2, 3), "int32")
    assert builder.op("SUB", 5, x).shape == builder.op("SUB", x, 5).shape == (2, 3)


def test_missing_uids_avoid_the_given_ones():
    assert assign_uids([None, 0, None, 2, None]) == [1, 0, 3, 2, 4]


@pytest.mark.parametrize(
    ("name", "element", "operands", "named", "message"),
    [
        ("SOFTMAX", "fp32", [], {}, "'SOFTMAX' is not an operator"),
        ("ADD", "int8", [1], {}, "ADD: it does not take int8"),
        ("ADD", "int32", [], {}, "the operand input2 is missing"),
        ("ADD", "int32", [1, 2], {}, "too many operands"),
        ("ADD", "int32", [1.5], {}, "do not fit int32"),
        ("ADD", "int32", [[1, 2, 3]], {}, r"\[2\] and \[3\] differ along axis 0"),
        ("ADD", "fp32", ["one"], {}, "cannot be made from <U3 values"),
        ("NEGATE", "int8", [200], {}, "do not fit int8"),
        ("REVERSE", "int8", [], {}, "the attribute axis is missing"),
        ("REVERSE", "int8", [], {"axes": 0}, "no operand or attribute 'axes', only input1, axis"),
        ("CAST", "int8", [], {}, "pass result="),
        ("ABS", "float64", [], {}, "float64 is not a TOSA element type"),
    ],
)
def test_a_mistake_is_refused_at_once(name, element, operands, named, message):
    with pytest.raises(UsageError, match=message):
        one_operator(name, (2,), element, *operands, **named)


def test_a_location_reaches_findings_errors_and_files():
    builder = Builder()
    x = builder.input("x", (1,) * 6, "int8")
    with builder.located(Location("net.onnx", item="node 3")), builder.located("flatten"):
        with pytest.raises(UsageError, match=r"^net.onnx: node 3 \[flatten\]: RESHAPE: the 1 elements"):
            builder.op("RESHAPE", x, [2])
        y = builder.op("RESHAPE", x, [1] * 7)
    builder.output(builder.op("RESHAPE", y, [1]))
    graph = builder.build()
    assert [str(finding.location) for finding in check(graph).findings] == ["net.onnx: node 3 [flatten]"]
    origins = [operator.location.origin for operator in read_tosa(tosa_bytes(graph)).main.operators]
    assert origins == ["flatten", "flatten", None, None]


def test_quantization_for_a_tensor_or_each_channel_survives_mlir_text():
    builder = Builder()
    x = builder.set_quantization(builder.input("x", (2, 3), "int8"), 0.5, -128)
    each = builder.set_quantization(builder.input("each", (2, 3), "int8"), [1, 2], [3, -4], axis=0)
    weights = builder.set_quantization(builder.constant(np.ones((2, 3), np.int8)), [0.1, 0, 1e-9], axis=1)
    builder.output(builder.op("CONCAT", x, each, weights, axis=0))
    operands = read_mlir(write_mlir(builder.build())).main.operators[-1].inputs
    assert [(one.quantization, one.channel_quantization) for one in operands] == [
        (Quantization(0.5, -128), None),
        (None, ChannelQuantization((1.0, 2.0), (3, -4), 0)),
        (None, ChannelQuantization((0.1, 0.0, 1e-9), (0, 0, 0), 1)),
    ]


@pytest.mark.parametrize(
    ("element", "arguments", "message"),
    [
        ("fp32", (0.5,), "only integers"),
        ("int8", ([1, 2],), "2 scales and 1 zero points, not one without an axis"),
        ("int8", ([1, 2], 0, 1), "not 3 along axis 1"),
        ("int8", ([1, 2], 0, 2), "no axis 2"),
        ("int8", (np.nan,), "finite"),
        ("int8", (1, 0.5), "must be an integer"),
    ],
)
def test_quantization_that_does_not_fit_is_refused(element, arguments, message):
    builder = Builder()
    with pytest.raises(UsageError, match=message):
        builder.set_quantization(builder.input("x", (2, 3), element), *arguments)


def test_arrays_and_numbers_may_be_the_operands_of_control_flow():
    builder = Builder()
    (chosen,) = builder.cond_if(np.array(False), [3], lambda n: [n], lambda n: [builder.op("ADD", n, n)])
    loop = builder.while_loop(
        [chosen, 2],
        lambda n, _: builder.op("GREATER", 9, n),
        lambda n, step: [builder.op("ADD", n, step), step],
    )
    builder.output(loop[0], "y")
    assert SimulatorDevice().load(builder.build()).run()["y"] == 10
