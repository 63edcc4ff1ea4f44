import tracemalloc

import numpy as np
import pytest

from tests.support.findings import codes, findings, one_operator
from tosa_deploy.checker import audit
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.features import LEVELS, LIMITS
from tosa_deploy.spec.target import Target


def ranked(rank):
    return one_operator("ABS", (1,) * rank, "fp32")


def sized(size):
    return one_operator("IDENTITY", (size,), "int8")


def pooled(kernel=1, stride=1):
    return one_operator(
        "MAX_POOL2D", (1, 1, 1, 1), "int8", kernel=(kernel, 1), stride=(1, stride), pad=(kernel - 1, 0, 0, 0)
    )


def dilated(dilation):
    return one_operator("CONV2D", (1, 1, 1, 1), "fp32", np.ones((1, 1, 1, 1)), dilation=(1, dilation))


def padded(pad):
    return one_operator(
        "CONV2D", (1, 1, 1, 1), "fp32", np.ones((1, 1, 1, 1)), pad=(0, 0, 0, pad), stride=(1, 1)
    )


def scaled(scale):
    return one_operator("RESIZE", (1, 2, 2, 1), "int8", [1, 1, scale, 1])


def nested(depth):
    builder = Builder()

    def descend(left):
        def region(flag):
            return builder.cond_if(flag, [flag], descend(left - 1), lambda same: same) if left else flag

        return region

    builder.output(descend(depth)(builder.input("flag", (), "bool"))[0])
    return builder.build()


def listed(count):
    builder = Builder()
    builder.output(builder.op("CONCAT", *[builder.input("x", (1,), "int8")] * count, axis=0))
    return builder.build()


def long_shape(length):
    builder = Builder()
    builder.op("ADD_SHAPE", [1] * length, [1] * length)
    return builder.build()


CASES = [
    ("max_rank", ranked, LEVELS),
    ("max_log2_size", sized, LEVELS),
    ("max_kernel", lambda kernel: pooled(kernel=kernel), LEVELS),
    ("max_kernel", dilated, LEVELS),
    ("max_kernel", padded, LEVELS),
    ("max_stride", lambda stride: pooled(stride=stride), LEVELS),
    # Past level none's limit, the scale is illegal in itself.
    ("max_scale", scaled, ["8k"]),
    ("max_nesting", nested, ["8k"]),
    ("max_tensor_list_size", listed, LEVELS),
    ("max_shape_len", long_shape, LEVELS),
]


def test_every_limit_has_a_case():
    assert {name for name, _, _ in CASES} == set(LIMITS)


@pytest.mark.parametrize(
    ("name", "make", "level"), [(name, make, level) for name, make, levels in CASES for level in levels]
)
def test_at_the_limit_and_one_past_it(name, make, level):
    limit = LEVELS[level][name]
    limit = 2**limit - 1 if name == "max_log2_size" else limit
    target = Target(spec="1.1", level=level)
    at_limit = audit(make(limit), target)
    assert at_limit.report.findings == []
    assert [room.spare for room in at_limit.headroom if room.name == name] == [0]

    past = audit(make(limit + 1), target)
    found = {(one.code, one.kind, one.value, one.limit) for one in past.report.findings}
    assert found == {(name.replace("_", "-"), "level", limit + 1, limit)}
    assert (past.smallest_target and past.smallest_target.level) == ("none" if level == "8k" else None)


@pytest.mark.parametrize(
    ("element", "most"), [("fp32", 536870911), ("int48", 357913941), ("int4", 2**31 - 1), ("bool", 2**31 - 1)]
)
def test_size_counts_bytes(element, most):
    assert codes(one_operator("IDENTITY", (most,), element)) == []
    assert set(codes(one_operator("IDENTITY", (most + 1,), element))) == {"max-log2-size"}
    assert codes(one_operator("IDENTITY", (most + 1,), element), level="none") == []


def test_a_variable_is_held_to_rank_and_size():
    builder = Builder()
    builder.variable("deep", (1,) * 7, "int8")
    builder.variable("large", (2**29,), "fp32", initial=0)
    assert codes(builder) == ["max-rank", "max-log2-size"]


def test_a_dynamic_tensor_is_held_to_the_size_that_it_has_at_least():
    assert set(codes(one_operator("ABS", (None, 2**29), "fp32"), spec="1.1")) == {"max-log2-size"}


def test_a_shape_value_must_fit_the_level():
    builder = Builder()
    builder.constant([-(2**31), 2**31 - 1], "shape")
    assert codes(builder) == []
    builder.constant([2**31], "shape")
    builder.op("EXP2_SHAPE", [30])
    builder.op("EXP2_SHAPE", [31])
    assert codes(builder, spec="1.1") == ["max-log2-size"] * 2


def test_a_target_may_tighten_a_limit():
    (finding,) = findings(pooled(stride=4), limits={"max_stride": 3})
    assert (finding.value, finding.limit) == (4, 3)
    assert "level none" not in finding.fix


def test_only_the_first_operator_nested_too_deeply_is_reported():
    (finding,) = findings(nested(9))
    assert finding.value == 7
    assert [room.value for room in audit(nested(9)).headroom if room.name == "max_nesting"] == [9]


def test_huge_constants_are_judged_without_being_expanded():
    text = """
    func.func @main(%x: tensor<4000000000xi32>) -> tensor<4000000000xi8> {
      %m = "tosa.const"() <{values = dense<1> : tensor<4000000000xi32>}> : () -> tensor<4000000000xi32>
      %s = "tosa.const"() <{values = dense<63> : tensor<4000000000xi8>}> : () -> tensor<4000000000xi8>
      %a = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
      %b = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %y = tosa.rescale %x, %m, %s, %a, %b {per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = true}
        : (tensor<4000000000xi32>, tensor<4000000000xi32>, tensor<4000000000xi8>, tensor<1xi32>, tensor<1xi8>)
        -> tensor<4000000000xi8>
      return %y : tensor<4000000000xi8>
    }"""
    tracemalloc.start()
    try:
        assert codes(text, level="none", strict=True) == ["unpredictable"]
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
