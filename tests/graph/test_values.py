import ml_dtypes
import numpy as np
import pytest

from tosa_deploy.errors import InputError
from tosa_deploy.graph import BlockScaling, Quantization, Tensor
from tosa_deploy.graph.names import DistinctNames
from tosa_deploy.graph.values import bind_values, coerce_value, name_values, slots
from tosa_deploy.spec.elements import Element

A, B = Tensor("a", (2,), Element.INT8), Tensor("b", (), Element.FP32)
VALUE_A, VALUE_B = np.array([1, -1], np.int8), np.float32(2.5)


def test_keys_are_names_or_positions():
    for keys in (("a", "b"), ("TosaInput_0", "TosaInput_1"), ("a", "TosaInput_1")):
        a, b = bind_values([A, B], {keys[1]: VALUE_B, keys[0]: VALUE_A}, "input")
        assert (a.tolist(), b.tolist()) == ([1, -1], 2.5)


def test_a_name_that_the_graph_uses_means_that_tensor():
    tensors = [Tensor(f"TosaInput_{number}", (), Element.FP32) for number in (1, 0)]
    values = {"TosaInput_0": np.float32(0), "TosaInput_1": np.float32(1)}
    assert bind_values(tensors, values, "input") == [1, 0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": VALUE_A, "c": VALUE_B}, r"no input 'c'; its inputs are: 'a' int8\[2\], 'b' float32\[\]"),
        ({"a": VALUE_A, "TosaOutput_1": VALUE_B}, "no input 'TosaOutput_1'"),
        ({"a": VALUE_A}, r"no value is given for input 'b' float32\[\]"),
        ({"a": VALUE_A, "TosaInput_0": VALUE_A}, "input 'a' is given twice"),
        ({"a": VALUE_A[:1], "b": VALUE_B}, r"'a' must be int8\[2\], but is int8\[1\]"),
        ({"a": VALUE_A, "b": 2.5}, r"must be float32\[\], but is float64\[\]; nothing is cast"),
        ({"a": VALUE_A, "b": np.uint32(1)}, "but is uint32"),
        ({"a": np.array([True, False]), "b": VALUE_B}, "but is bool"),
        ({"a": [[1], [2, 3]], "b": VALUE_B}, "is not an array"),
        ([VALUE_A, VALUE_B], "dict of name to array, not as list"),
    ],
)
def test_a_wrong_value_says_what_was_expected(values, message):
    with pytest.raises(InputError, match=message):
        bind_values([A, B], values, "input")


@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        (Element.INT8, np.array([255], np.uint8), -1),
        (Element.INT16, np.array([65534], ">u2"), -2),
        (Element.FP32, np.array([1.5], ">f4"), 1.5),
        (Element.BF16, np.array([0x3FC0], np.uint16), 1.5),
        (Element.BF16, np.array([0x3FC0], np.uint16).view("V2"), 1.5),
        (Element.FP8E5M2, np.array([0x3C], np.uint8), 1),
        (Element.INT4, np.array([-8], np.int8), -8),
        (Element.INT48, np.array([2**47 - 1]), 2**47 - 1),
    ],
)
def test_the_same_bits_in_another_form(element, value, expected):
    array = coerce_value(Tensor("x", (1,), element), value, "input")
    assert array.dtype == element.dtype
    assert float(array[0]) == expected


@pytest.mark.parametrize(
    ("element", "value", "message"),
    [
        (Element.INT4, np.array([7, 8], np.int8), r"holds 8 at \[1\], outside int4's range of -8 to 7"),
        (Element.INT48, np.array([-(2**47) - 1, 0]), "outside int48's range"),
        (Element.FP4E2M1, np.array([0, 16], np.uint8), "outside fp4e2m1's range"),
        (Element.BOOL, np.array([0, 2], np.uint8).view(bool), "outside bool's range"),
        (Element.BF16, np.zeros(2, np.float16), "but is float16"),
        (Element.FP8E4M3, np.zeros(2, ml_dtypes.float8_e5m2), "but is float8_e5m2"),
        (Element.FP8E5M2, np.zeros(2, ml_dtypes.float8_e4m3fn), "but is float8_e4m3fn"),
    ],
)
def test_values_that_the_type_cannot_have(element, value, message):
    with pytest.raises(InputError, match=message):
        coerce_value(Tensor("x", (2,), element), value, "input")


def test_real_values_for_a_quantized_tensor_point_to_the_option():
    tensor = Tensor("x", (), Element.INT8, quantization=Quantization(0.5, 0))
    with pytest.raises(InputError, match="--quantize"):
        coerce_value(tensor, np.float32(1), "input")


def test_every_array_has_a_name_of_its_own():
    scaled = Tensor("s", (2, 64), Element.MXINT8, scaling=BlockScaling())
    found = slots([A, A, scaled, Tensor("s_scale", (), Element.INT8)])
    assert [slot.name for slot in found] == ["a", "a_1", "s", "s_scale", "s_scale_1"]
    assert (found[3].shape, found[3].element) == ((2, 2), Element.FP8UE8M0)


def test_a_number_never_gives_a_name_that_is_taken():
    names = DistinctNames()
    assert [names.take(name) for name in ("a_1", "a", "a", "a_2", "a")] == ["a_1", "a", "a_2", "a_2_1", "a_3"]


def test_an_unsigned_output_is_shown_unsigned():
    tensor = Tensor("y", (2,), Element.INT8, unsigned=True)
    assert name_values([tensor], [VALUE_A])["y"].tolist() == [1, 255]
