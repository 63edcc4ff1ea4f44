"""What the MLIR fuzzer and the mutation test start from, and what they do with each text."""

from tosa_deploy.checker import check
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.spec.target import Target

_WIDEST = Target(spec="1.1", level="none")

_CURRENT = r"""
!q = !quant.uniform<i8<-127:127>:f32, 0.5:3>
#one = array<i64: 1, 1>
#l1 = loc("conv"("m.py":1:2))
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k",
    profiles = [pro_int], extensions = [int4]>} {
  func.func @main(%x: tensor<1x2x2x1x!q> {tosa.tensor_name = "a\22"}) -> tensor<4xi32> {
    %w = "tosa.const"() <{values = dense_resource<w> : tensor<1x1x1x1xi4>}> : () -> tensor<1x1x1x1xi4>
    %b = tosa.const values(dense<"0x01000000"> : tensor<1xi32>) : () -> tensor<1xi32>
    %z = tosa.const values(dense<[0]> : tensor<1xi8>) : () -> tensor<1xi8>
    %v = tosa.const values(dense<0> : tensor<1xi4>) : () -> tensor<1xi4>
    %c = tosa.clamp %x min_val(0 : i8) max_val(6 : i8) nan_mode<IGNORE>
        : (tensor<1x2x2x1x!q>) -> tensor<1x2x2x1xi8>
    %y = tosa.conv2d %c, %w, %b, %z, %v {acc_type = i32, pad = [0, 0, 0, 0], stride = #one, dilation = #one}
        : (tensor<1x2x2x1xi8>, tensor<1x1x1x1xi4>, tensor<1xi32>, tensor<1xi8>, tensor<1xi4>)
        -> tensor<1x2x2x1xi32> loc(fused[#l1, callsite("f" at unknown)])
    %s = tosa.const_shape {values = dense<4> : tensor<1xindex>} : () -> !tosa.shape<1>
    %r = tosa.reshape %y, %s : (tensor<1x2x2x1xi32>, !tosa.shape<1>) -> tensor<4xi32>
    return %r : tensor<4xi32>
  }
}
{-# dialect_resources: {builtin: {w: "0x040000000F"}} #-}
"""

_STATEFUL = """
"tosa.variable"() <{sym_name = "v", type = f32, var_shape = dense<2> : tensor<1xindex>,
  initial_value = dense<[0x7FC00000, -1.5e0]> : tensor<2xf32>}> {tosa.uid = 7 : i32} : () -> ()
func.func @main(%c: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
  tosa.variable 1 = dense<-1> : tensor<2xi32>
  %0 = tosa.cond_if %c -> (tensor<2xf32>) {
    %1 = tosa.variable.read @v : tensor<2xf32>
    tosa.yield %1 : tensor<2xf32>
  } else {
    tosa.yield %x : tensor<2xf32>
  }
  %1:2 = tosa.while_loop (%a = %0, %b = %c) : (tensor<2xf32>, tensor<i1>) -> (tensor<2xf32>, tensor<i1>) {
    tosa.yield %b : tensor<i1>
  } do {
  ^bb0(%a: tensor<2xf32>, %b: tensor<i1>):
    tosa.variable_write @v, %a : tensor<2xf32>
    "tosa.yield"(%a, %b) : (tensor<2xf32>, tensor<i1>) -> ()
  }
  %2 = builtin.unrealized_conversion_cast %1#0 : tensor<2xf32> to tensor<2xf32>
  return %2 : tensor<2xf32>
}
"""

_OLD = """
func.func @main(%x: tensor<1x2xi32>) -> tensor<3x1xui8> {
  %p = "tosa.const"() {value = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>} : () -> tensor<2x2xi64>
  %0 = tosa.pad %x, %p : (tensor<1x2xi32>, tensor<2x2xi64>) -> tensor<1x3xi32>
  %1 = tosa.mul %0, %0 {shift = 1 : i8} : (tensor<1x3xi32>, tensor<1x3xi32>) -> tensor<1x3xi32>
  %2 = tosa.rescale %1 {input_zp = 0 : i32, output_zp = 0 : i32, multiplier = array<i32: 1073741824>,
    shift = array<i8: 30>, scale32 = true, double_round = false, per_channel = false}
    : (tensor<1x3xi32>) -> tensor<1x3xi8>
  %3 = tosa.clamp %2 {min_int = 0 : i64, max_int = 300 : i64} : (tensor<1x3xi8>) -> tensor<1x3xi8>
  %4 = tosa.negate %3 {quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = 2>}
    : (tensor<1x3xi8>) -> tensor<1x3xi8>
  %5 = tosa.reshape %4 {new_shape = array<i64: 3, 1>} : (tensor<1x3xi8>) -> tensor<3x1xi8>
  %6 = quant.scast %5 : tensor<3x1xi8> to tensor<3x1xui8>
  return %6 : tensor<3x1xui8>
}
// -----
!b = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>
func.func private @f(%x: tensor<?xi48>) -> (tensor<32x!b>) {
  %0 = tosa.const values(dense<tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN, {2.0}>>
    : 1.5 : f4E2M1FN>) : () -> tensor<32x!b>
  return %0 : tensor<32x!b>
}
"""

SEEDS = (_CURRENT, _STATEFUL, _OLD)
FOREIGN_SEED = """
func.func @main(%x: tensor<*xf64>, %m: memref<2xf32>) {
  %0 = arith.constant dense<[true]> : tensor<1xi1>
  %1 = linalg.copy ins(%x : tensor<*xf64>)
       outs(%x : tensor<*xf64>) -> tensor<*xf64>
  %2 = tosa.custom %0 {operator_name = "a", domain_name = "b"} : (tensor<1xi1>) -> tensor<0xi1>
  return
}
"""


def exercise(text):
    """Whether the text is legal TOSA. Any exception is a fault."""
    try:
        graph = read_mlir(text)
    except ReadError:
        return False
    if not check(graph, _WIDEST).ok:
        return False
    written = write_mlir(graph)
    assert write_mlir(read_mlir(written)) == written
    return True
