"""Types and constants."""

import math

import numpy as np
import pytest

from tests.support.mlir_text import argument, constant, function
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph import DYNAMIC, BlockScaling, Quantization
from tosa_deploy.spec.elements import Element

MX = "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN"


@pytest.mark.parametrize(
    ("text", "shape", "element"),
    [
        ("tensor<f32>", (), Element.FP32),
        ("tensor<0x3xi4>", (0, 3), Element.INT4),
        ("tensor<?x2xbf16>", (DYNAMIC, 2), Element.BF16),
        ("tensor< 2 x 3 x si8 >", (2, 3), Element.INT8),
        ("tensor<9223372036854775807xf64>", (2**63 - 1,), Element.FP64),
        ("tensor<2xmxi8>", (2,), Element.MXINT8),
        ("tensor<2x!tosa.mxint8>", (2,), Element.MXINT8),
        ('tensor<2xi48, #vendor.layout<"a>b">>', (2,), Element.INT48),
        ("tensor<2x!quant.any<i8<-8:7>>>", (2,), Element.INT8),
        ("tensor<2x!quant.uniform<i32:f32:0, {0.5, 0.25:1}>>", (2,), Element.INT32),
        ("!tosa.shape<3>", (3,), Element.SHAPE),
    ],
)
def test_types(text, shape, element):
    tensor = argument(text)
    assert (tensor.shape, tensor.element, tensor.quantization) == (shape, element, None)


@pytest.mark.parametrize("text", ["i2", "index", "f8E4M3", "complex<f32>", "!tf_type.string"])
def test_other_element_types_keep_their_text(text):
    tensor = argument(f"tensor<2x{text}>")
    assert (tensor.element, tensor.type_text) == (Element.FOREIGN, f"tensor<2x{text}>")


@pytest.mark.parametrize("text", ["i32", "none", "memref<2xf32>"])
def test_a_type_that_is_not_a_tensor_is_foreign(text):
    assert (argument(text).element, argument(text).foreign_type) == (Element.FOREIGN, text)


def test_unranked():
    assert not argument("tensor<*xf32>").ranked


def test_a_quantized_type_is_its_storage_type_and_a_scale():
    tensor = argument("tensor<2x!quant.uniform<u8<1:255>:f32, 2.5e-01:128>>")
    assert (tensor.element, tensor.unsigned) == (Element.INT8, True)
    assert tensor.quantization == Quantization(0.25, 128)


@pytest.mark.parametrize(
    ("literal", "type_text", "values"),
    [
        ("[[1, -2], // why > not\n [0x7F, 255]]", "2x2xi8", [[1, -2], [127, -1]]),
        ("[15, -8, 7]", "3xi4", [-1, -8, 7]),
        ('"0x0F0807"', "3xi4", [-1, -8, 7]),
        ('"0xFEFFFFFFFFFF020000000000"', "2xi48", [-2, 2]),
        ('"0xFEFFFFFFFFFF"', "2xi48", [-2, -2]),
        ("[18446744073709551615, -9223372036854775808]", "2xi64", [-1, -(2**63)]),
        ("[true, false, 1]", "3xi1", [True, False, True]),
        ('"0x010001"', "3xi1", [True, False, True]),
        ('"0x0501"', "9xi1", [True, False, True, *[False] * 5, True]),
        ('"0xFF"', "3xi1", [True] * 3),
        ('"0x0000803F000000c0"', "2xf32", [1.0, -2.0]),
        ("[0x3F80, 1.00390625, 3]", "3xbf16", [1.0, 1.0, 3.0]),
        ("[0xFC00, 6.5504E+4]", "2xf16", [-math.inf, 65504.0]),
        ("[448.0, 0x01]", "2xf8E4M3FN", [448.0, 2.0**-9]),
        ('"0x0A05"', "2xf4E2M1FN", [-1.0, 3.0]),
        ("7", "i32", 7),
        ("", "0x2xi32", []),
        ("[[], []]", "2x0xi32", [[], []]),
    ],
)
def test_constants(literal, type_text, values):
    tensor = constant(literal, f"tensor<{type_text}>")
    assert tensor.data.dtype == tensor.element.dtype
    assert tensor.data.tolist() == values
    assert not tensor.data.flags.writeable


def test_special_floats_keep_their_bits():
    data = constant("[0x7F800001, -0.0, 0xFFC12345, 1.401300e-45]", "tensor<4xf32>").data
    assert data.view(np.uint32).tolist() == [0x7F800001, 0x80000000, 0xFFC12345, 1]


@pytest.mark.parametrize("literal", ["3", '"0x03000000"'])
def test_a_splat_takes_no_memory(literal):
    data = constant(literal, "tensor<1048576x1048576xi32>").data
    assert data.strides == (0, 0)
    assert data[-1, -1] == 3


def test_a_list_longer_than_one_portion():
    values = np.arange(300_000).reshape(3, -1)
    assert np.array_equal(constant(str(values.tolist()), "tensor<3x100000xi32>").data, values)


@pytest.mark.parametrize("values", ["dense<0> : tensor<1xindex>", "dense<> : tensor<0xindex>"])
def test_the_empty_shape(values):
    graph = function(f"%s = tosa.const_shape {{values = {values}}} : () -> !tosa.shape<0>")
    assert graph.main.operators[0].outputs[0].data.shape == (0,)


def test_a_resource_skips_its_alignment():
    graph = read_mlir(
        """
        func.func @main() -> tensor<2xi16> {
          %0 = tosa.const values(dense_resource<"layer.weight"> : tensor<2xi16>) : () -> tensor<2xi16>
          return %0 : tensor<2xi16>
        }
        {-#
          dialect_resources: { builtin: { other: "0x0100000000", "layer.weight": "0x080000000100FEFF" } },
          external_resources: { mlir_reproducer: { verify_each: true } }
        #-}
        """
    )
    assert graph.outputs[0].data.tolist() == [1, -2]


@pytest.mark.parametrize(
    "values",
    [
        f"dense<tensor<64x{MX}, {{0.5, 4.0}}>> : 1.5 : f4E2M1FN>",
        f"dense<tensor<64x{MX}, {{0.5, 4.0}}>> : [{', '.join(['1.5 : f4E2M1FN'] * 64)}]>",
        f'dense<"0x03"> : tensor<64x{MX}, {{0.5, 4.0}}>>',
    ],
)
def test_a_block_scaled_constant(values):
    tensor = (
        function(f"%c = tosa.const values({values}) : () -> tensor<64x{MX}>>").main.operators[0].outputs[0]
    )
    assert tensor.scaling == BlockScaling(32, Element.FP8UE8M0)
    assert tensor.data.tolist() == [1.5] * 64
    assert tensor.scale_data.astype(float).tolist() == [0.5, 4.0]
