"""Each fault on an operator is one finding, whichever others stand beside it."""

from itertools import combinations

import pytest

from tests.support.commands import cli
from tests.support.findings import findings
from tests.support.shared import ROOT


def shape(name, values):
    count = len(values.split(","))
    literal = f"dense<[{values}]> : tensor<{count}xindex>"
    return f"%{name} = tosa.const_shape {{values = {literal}}} : () -> !tosa.shape<{count}>"


def zero_point(name, value):
    return f'%{name} = "tosa.const"() {{values = dense<{value}> : tensor<1xf32>}} : () -> tensor<1xf32>'


def conv2d(
    x="1x9x9x2xf32",
    w="4x3x3x2xf32",
    b="4xf32",
    zp="0.0",
    acc="acc_type = f32,",
    stride="2, 2",
    dilation="1, 1",
    y="1x4x4x4xf32",
):
    types = f"tensor<{x}>, tensor<{w}>, tensor<{b}>, tensor<1xf32>, tensor<1xf32>"
    return f"""func.func @main(%x: tensor<{x}>, %w: tensor<{w}>, %b: tensor<{b}>) {{
      {zero_point("i", zp)} {zero_point("z", "0.0")}
      %y = tosa.conv2d %x, %w, %b, %i, %z
        {{{acc} pad = [0, 0, 0, 0], stride = [{stride}], dilation = [{dilation}]}}
        : ({types}) -> tensor<{y}>
      return }}"""


def pool(kernel="2, 2", stride="2, 2", nan="PROPAGATE", y="1x2x2x3xf32"):
    return f"""func.func @main(%x: tensor<1x4x4x3xf32>) {{
      %y = tosa.max_pool2d %x
        {{kernel = [{kernel}], stride = [{stride}], pad = [0, 0, 0, 0], nan_mode = {nan}}}
        : (tensor<1x4x4x3xf32>) -> tensor<{y}>
      return }}"""


def clamp(low="0.0", element="f32", y="4"):
    return f"""func.func @main(%x: tensor<4xf32>) {{
      %y = tosa.clamp %x {{min_val = {low} : f32, max_val = 6.0 : f32}}
        : (tensor<4xf32>) -> tensor<{y}x{element}>
      return }}"""


def slice_(start="0, 0, 0", size="2, 2, 2", y="2x2x2"):
    return f"""func.func @main(%x: tensor<4x4x4xi8>) {{
      {shape("s", start)} {shape("n", size)}
      %y = tosa.slice %x, %s, %n : (tensor<4x4x4xi8>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<{y}xi8>
      return }}"""


def resize(offset="0, 0", border="0, 0", mode="BILINEAR", y="1x7x7x1"):
    return f"""func.func @main(%x: tensor<1x4x4x1xf32>) {{
      {shape("s", "2, 1, 2, 1")} {shape("o", offset)} {shape("b", border)}
      %y = tosa.resize %x, %s, %o, %b {{mode = {mode}}}
        : (tensor<1x4x4x1xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<{y}xf32>
      return }}"""


FAULTS = {
    conv2d: [
        ({"w": "4x3x3x5xf32"}, "operand-shape"),
        ({"b": "1x4xf32"}, "operand-rank"),
        ({"zp": "1.0"}, "zero-point"),
        ({"acc": ""}, "attribute-value"),
        ({"stride": "2, 0"}, "value-range"),
        ({"dilation": "9, 1"}, "window"),
        ({"y": "3x4x4x4xf32"}, "result-shape"),
    ],
    pool: [
        ({"kernel": "0, 2"}, "value-range"),
        ({"stride": "2, 3"}, "window"),
        ({"nan": "SOMETIMES"}, "attribute-value"),
        ({"y": "1x2x2x5xf32"}, "result-shape"),
    ],
    clamp: [
        ({"low": "7.0"}, "value-range"),
        ({"element": "f16"}, "operand-type"),
        ({"y": "5"}, "result-shape"),
    ],
    slice_: [
        ({"start": "-1, 0, 0"}, "value-range"),
        ({"size": "2, 0, 2"}, "value-range"),
        ({"y": "2x2x3"}, "result-shape"),
    ],
    resize: [
        ({"offset": "-3, 0"}, "value-range"),
        ({"border": "0, 2"}, "value-range"),
        ({"mode": "CUBIC"}, "attribute-value"),
        ({"y": "2x7x7x1"}, "result-shape"),
    ],
}


@pytest.mark.parametrize("operator", FAULTS)
def test_any_set_of_faults_gives_one_finding_for_each(operator):
    for count in range(len(FAULTS[operator]) + 1):
        for chosen in combinations(FAULTS[operator], count):
            changes = {name: value for change, _ in chosen for name, value in change.items()}
            found = sorted(finding.code for finding in findings(operator(**changes)))
            assert found == sorted(code for _, code in chosen), changes


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"w": "5x3x3x2xf32"}, ["operand-shape"]),
        ({"x": "9x9x2xf32", "y": "4x4x4xf32"}, ["operand-rank"]),
        ({"stride": "2, 2, 2", "dilation": "0, 0"}, ["value-count", "value-range"]),
        ({"x": "1x9x9x2xf64", "stride": "0, 2"}, ["element-type", "value-range"]),
        ({"y": "1x4x4x4xf64", "stride": "0, 2"}, ["element-type", "value-range"]),
        ({"acc": "", "stride": '"two"'}, ["attribute-value", "attribute-value"]),
    ],
)
def test_what_follows_from_a_fault_is_not_reported(changes, expected):
    assert sorted(finding.code for finding in findings(conv2d(**changes))) == expected


def test_a_channel_mismatch_does_not_hide_a_stride_of_zero():
    out = cli("check", ROOT / "tests/faults/masked_by_first_fault.mlir", status=1).out
    assert out.count(": error: ") == 2
    assert "C is 6 in weight [3, 3, 6, 1], but 2 in input" in out
    assert "stride is [1, 0], but no value may be below 1" in out
