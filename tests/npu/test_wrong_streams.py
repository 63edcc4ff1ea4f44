"""Legal TOSA for which Vela writes a wrong stream. No judge is there to notice, so rules must avoid each."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.plans import Move, Plan
from tosa_deploy.device.base import runnable
from tosa_deploy.device.stream_judge import StreamJudge
from tosa_deploy.graph import Quantization
from tosa_deploy.graph.builder import Builder
from tosa_deploy.npu import model, vela
from tosa_deploy.npu.placement import known_obstacles, plan_for_npu
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.target import load_target

pytestmark = pytest.mark.usefixtures("quick_vela")

U55, U85 = "ethos-u55-128", "ethos-u85-256"


def noise(shape, element="int8"):
    limits = np.iinfo(element)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, element)


def graph_of(make, element="int8"):
    builder = Builder()
    builder.output(make(builder, builder.input("x", (1, 6, 6, 4), element)), "y")
    return runnable(builder.build())


def scaled(builder, x, shift=39, result="int8", zero_point=0, **attrs):
    multiplier = 1 << 30 if shift == 30 else 1914281915
    return builder.op("RESCALE", x, [multiplier], [shift], 0, zero_point, result=result, **attrs)


def by_channel(builder, x):
    count = x.shape[-1]
    return builder.op(
        "RESCALE", x, [(1 << 30) + (k << 24) for k in range(count)], [38] * count, result="int8"
    )


def sums(builder, x, **attrs):
    return builder.op("CONV2D", x, noise((4, 1, 1, 4)), **attrs)


def small_sums(builder, x):
    return builder.op("CONV2D", x, np.ones((3, 1, 1, 4), np.int8))


def reshaped(builder, x, *shape):
    return builder.op("RESHAPE", x, builder.constant(shape, Element.SHAPE))


def padded(builder, x):
    return builder.op("PAD", x, [0, 0, 1, 2, 3, 0, 0, 0], [0])


def mean(builder, x):
    total = builder.op("DEPTHWISE_CONV2D", x, np.ones((6, 6, 4, 1), np.int8))
    return scaled(
        builder, builder.op("RESCALE", total, [1 << 14], [14], result="int32", scale32=False), 35, "int16"
    )


def sum_of_joined(builder, x):
    return scaled(builder, builder.op("CONCAT", x, builder.op("NEGATE", x), axis=1), 20, "int32")


def negated(builder, x):
    wide = builder.op("NEGATE", builder.op("CAST", x, result="int32"))
    return builder.op("RESCALE", wide, [1339896475], [33], result="int16", rounding_mode="DOUBLE_ROUND")


def sliced_unseen(builder, x):
    """The transposed layer becomes a convolution and a SLICE."""

    def narrowed(total):
        return builder.op("RESCALE", total, [7699], [22], result="int16", scale32=False)

    spread = builder.op("TRANSPOSE_CONV2D", x, noise((5, 2, 3, 4)), stride=(3, 1), out_pad=(1, 0, 0, 0))
    same = scaled(builder, narrowed(spread), 30, "int16")
    return narrowed(builder.op("DEPTHWISE_CONV2D", same, noise((2, 2, 5, 2)), pad=(1, 0, 0, 1)))


def sliced(builder, x):
    return builder.op("SLICE", x, (0, 1, 1, 0), (1, 5, 4, 4))


def square_of_slice(builder, x):
    rows = reshaped(builder, sliced(builder, x), 5, 4, 4)
    return builder.op("MATMUL", rows, builder.op("TRANSPOSE", rows, perms=(0, 2, 1)), -128, 107)


def wrongly_placed(builder, x):
    """Unless the sums are kept, Vela puts the columns of this one in the wrong places."""
    spread = builder.op("TRANSPOSE_CONV2D", x, noise((1, 2, 1, 4)), stride=(2, 2), out_pad=(0, 0, 1, 0))
    return scaled(builder, spread, 32, "int16")


def read_twice(move, shift=20, result="int32"):
    def make(builder, x):
        moved = move(builder, scaled(builder, x, shift, result))
        first, second = (
            moved if result == "int32" else builder.op("CAST", moved, result="int32") for _ in range(2)
        )
        return builder.op("ADD", builder.op("MAXIMUM", first, 5), builder.op("ABS", second))

    return make


def halved_width(builder, x):
    return reshaped(builder, x, 1, 6, 3, 8)


EXACT = {
    "transposed with padding, to int16": (U55, wrongly_placed),
    "widened, reshaped, then a floor shift": (
        U55,
        lambda b, x: b.op(
            "ARITHMETIC_RIGHT_SHIFT", halved_width(b, scaled(b, x, 20, "int32")), 2, round=False
        ),
    ),
    "widened, reshaped and read twice": (U85, read_twice(halved_width)),
    "scaled, reshaped and read twice": (U55, read_twice(halved_width, 31, "int8")),
    "widened, sliced and read twice": (U55, read_twice(sliced)),
    "clipped, then scaled": (U55, lambda b, x: scaled(b, scaled(b, small_sums(b, x), 30), 32)),
    "clipped, then moved": (U85, lambda b, x: scaled(b, scaled(b, small_sums(b, x), 31), 30, zero_point=9)),
    "channels of a product": (
        U85,
        lambda b, x: by_channel(b, b.op("MATMUL", reshaped(b, x, 1, 36, 4), reshaped(b, x, 1, 4, 36))),
    ),
    "channels with a weight zero point": (U85, lambda b, x: by_channel(b, sums(b, x, weight_zp=-17))),
    "channels after a reshape": (U55, lambda b, x: by_channel(b, reshaped(b, sums(b, x), 1, 6, 3, 8))),
    "unsigned, then clamped": (
        U55,
        lambda b, x: b.op("CLAMP", scaled(b, x, 22, "int16", output_unsigned=True), min_val=0, max_val=32767),
    ),
    "cast, then a table": (
        U85,
        lambda b, x: b.op("TABLE", b.op("CAST", sums(b, x), result="int8"), noise(256)),
    ),
    "joined, then widened": (U55, sum_of_joined),
    "depth multiplier, then padded": (
        U55,
        lambda b, x: padded(b, scaled(b, b.op("DEPTHWISE_CONV2D", x, noise((1, 1, 4, 3))))),
    ),
    "padded, then a long stride": (U55, lambda b, x: scaled(b, sums(b, padded(b, x), stride=(4, 4)))),
    "reduced, then padded": (U85, lambda b, x: padded(b, b.op("REDUCE_MIN", x, axis=3))),
    "transposed with a weight zero point": (
        U55,
        lambda b, x: scaled(
            b,
            b.op(
                "TRANSPOSE_CONV2D", x, noise((2, 1, 4, 4)), weight_zp=56, stride=(3, 2), out_pad=(1, 2, 2, 1)
            ),
        ),
    ),
    "negated, then rounded twice": (U85, negated, "int16"),
    "the least, then scaled": (U55, lambda b, x: scaled(b, b.op("REDUCE_MIN", x, axis=1), 24, "int16")),
    "pooled, then widened": (
        U85,
        lambda b, x: scaled(b, b.op("MAX_POOL2D", x, kernel=(2, 1), stride=(1, 1)), 20, "int32"),
    ),
    "mixed, then widened": (U85, lambda b, x: scaled(b, b.op("BITWISE_XOR", x, 77), 24, "int32"), "int16"),
    "shifted, then clamped": (
        U85,
        lambda b, x: b.op("CLAMP", b.op("LOGICAL_LEFT_SHIFT", x, 2), min_val=-7777, max_val=6868),
        "int16",
    ),
    "sums sliced, then scaled": (
        U55,
        lambda b, x: scaled(b, sliced(b, sums(b, x))),
    ),
    "widened, then padded": (U55, lambda b, x: padded(b, scaled(b, x, 20, "int32"))),
    "transposed, clamped and padded": (
        U55,
        lambda b, x: padded(
            b, b.op("CLAMP", b.op("TRANSPOSE", x, perms=(0, 2, 1, 3)), min_val=-36, max_val=20)
        ),
    ),
    "pooled, moved nowhere and widened": (
        U85,
        lambda b, x: scaled(
            b,
            b.op("TRANSPOSE", b.op("MAX_POOL2D", x, kernel=(2, 1), stride=(1, 1)), perms=(0, 1, 2, 3)),
            20,
            "int32",
        ),
    ),
    "sliced, scaled by one, then a depth multiplier": (U55, sliced_unseen, "int16"),
    "the least, then reshaped": (
        U55,
        lambda b, x: b.op("REVERSE", reshaped(b, b.op("REDUCE_MIN", x, axis=2), 1, 6, 4, 1), axis=1),
    ),
    "sliced, then a product": (U55, square_of_slice),
    "sliced, then a transposed layer": (
        U85,
        lambda b, x: b.op("TRANSPOSE_CONV2D", sliced(b, x), noise((3, 1, 1, 4)), stride=(2, 3)),
    ),
    "a mean of int16": (U85, mean, "int16"),
    "a product that wraps, by a power of two": (U55, lambda b, x: b.op("MUL", x, 8), "int32"),
    "a product that cannot wrap": (
        U55,
        lambda b, x: b.op("MUL", b.op("CAST", x, result="int32"), 65535),
        "int16",
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_it_is_exact_on_the_npu(name):
    npu, *recipe = EXACT[name]
    graph = graph_of(*recipe)
    (compiled,) = plan_for_npu(graph, load_target(npu), "speed").compiled
    stream, x = compiled.stream, noise(graph.inputs[0].shape, graph.inputs[0].dtype)
    workspace = np.zeros(stream.workspace_bytes, np.uint8)
    workspace[stream.input_offsets[0] :][: x.nbytes] = x.view(np.uint8).ravel()
    weights = np.frombuffer(stream.weights, np.uint8)
    model.run(stream.payload, [weights, workspace, np.zeros(stream.fast_bytes, np.uint8)], npu)
    expected = td.open_device("sim").load(graph).run({"x": x})["y"]
    actual = workspace[stream.output_offsets[0] :][: expected.nbytes].view(expected.dtype)
    np.testing.assert_array_equal(actual, expected.ravel())
    assert len(np.unique(expected)) > 2


def biased(bias):
    def make(builder, x):
        total = builder.op("CONV2D", x, np.ones((1, 1, 1, 4), np.int8), builder.constant([bias], "int48"))
        return builder.op("RESCALE", total, [1 << 14], [44], result="int16", scale32=False)

    return make


@pytest.mark.parametrize(
    ("npu", "make", "element", "reason"),
    [
        (U55, lambda b, x: b.op("MUL", x, 3), "int32", "may wrap around"),
        (U85, lambda b, x: b.op("MUL", b.op("CAST", x, result="int32"), 65537), "int16", "may wrap around"),
        (U85, lambda b, x: b.op("MUL", x, 3 << 28, 32), "int32", "round twice"),
        (U85, lambda b, x: b.op("MUL", x, 3 << 28, 31), "int32", None),
        (U55, biased((1 << 39) - 4 * 32767), "int16", "40 bits"),
        (U55, biased((1 << 39) - 5 * 32768), "int16", None),
        (U85, biased(1 << 45), "int16", None),
        (U55, lambda b, x: b.op("REVERSE", x, axis=1), "int32", "takes no int32"),
        (U55, lambda b, x: b.op("REVERSE", x, axis=1), "int16", None),
        (U85, lambda b, x: b.op("REVERSE", x, axis=1), "int32", None),
    ],
)
def test_what_some_input_would_get_wrong_is_left_to_the_cpu(npu, make, element, reason):
    obstacles, _ = known_obstacles(graph_of(make, element), load_target(npu))
    assert [reason in one.message for one in obstacles] == [True] * bool(reason)


@pytest.mark.parametrize("options", [(), ("--optimise=Performance",)])
def test_a_loop_does_not_use_fast_memory_that_vela_has_not_counted(options):
    """The user's options may name a file of memory modes, so with any, no other mode is tried."""
    graph = runnable(Plan((1, 4, 3, 19), "int8", (Move("loop"), Move("convolution")), 1).graph())
    plan = plan_for_npu(graph, load_target(U85), "speed", options, StreamJudge(graph, [], U85).fault)
    assert ["fast memory" in one.message for one in plan.reasons] == [True] * len(options)
    assert options or [one.stream.fast_bytes for one in plan.compiled] == [0]


@pytest.fixture
def unknown_faults(monkeypatch):
    """As if no rule kept a tensor, so that only the trial stands in the way of `wrongly_placed`."""
    monkeypatch.setattr(vela, "tensors_to_keep", lambda *_: [])


@pytest.mark.usefixtures("unknown_faults")
def test_silence_as_the_goldens_hides_no_wrong_address():
    graph = graph_of(wrongly_placed)
    judge = StreamJudge(graph, [{"x": np.zeros((1, 6, 6, 4), np.int8)}], U55)
    (reason,) = plan_for_npu(graph, load_target(U55), "speed", judge=judge.fault).reasons
    assert "do not give the simulator's results" in reason.message


@pytest.mark.usefixtures("unknown_faults")
def test_a_device_gets_no_untried_stream():
    graph, inputs = graph_of(wrongly_placed), {"x": noise((1, 6, 6, 4))}
    with td.open_device(f"npu:{U55}") as device:
        actual = device.load(graph).run(inputs)["y"]
    np.testing.assert_array_equal(actual, td.open_device("sim").load(graph).run(inputs)["y"])


@pytest.mark.usefixtures("unknown_faults")
@pytest.mark.parametrize("make", [wrongly_placed, lambda b, x: scaled(b, sums(b, x), 32, "int16")])
def test_streams_are_tried_beside_an_operator_that_cannot_be_simulated(make):
    def with_custom(builder, x):
        (unknown,) = builder.custom("unknown", [scaled(builder, sums(builder, x))], [(x.shape, "int8")])
        return make(builder, unknown)

    npu = td.pack(graph_of(with_custom), target=U55).manifest["npu"]
    assert npu["ran_on_model"]
    assert any("simulator's results" in one for one in npu["obstacles"]) == (make is wrongly_placed)


def test_outputs_that_loud_noise_saturates_hide_no_small_error():
    """The stream is for a bias of 1, where the graph has 0. Only a sum near 0 shows that."""

    def classifier(bias):
        builder = Builder()
        x = builder.input("x", (1, 6, 6, 4), "int8")
        x.quantization = Quantization(0.1, 83)
        total = builder.op("CONV2D", x, np.ones((1, 6, 6, 4), np.int8), [bias], input_zp=83)
        builder.output(scaled(builder, total, 30), "y")
        return runnable(builder.build())

    target, graph = load_target(U55), classifier(0)
    (other,) = plan_for_npu(classifier(1), target, "speed").compiled
    pipeline = plan_for_npu(graph, target, "speed").deployment.pipeline
    assert StreamJudge(graph, [], U55).fault(
        pipeline, pipeline.part(range(len(pipeline.steps))), other.stream
    )


def test_noise_does_not_ask_a_loop_for_thousands_of_turns(monkeypatch):
    builder, counts = Builder(), []
    x, count = builder.input("x", (1, 6, 6, 4), "int8"), builder.input("count", (1,), "int32")
    limit = builder.op("ABS", count)
    _, y = builder.while_loop(
        [np.zeros(1, np.int32), scaled(builder, sums(builder, x))],
        lambda turn, _: builder.op("GREATER", limit, turn),
        lambda turn, y: [builder.op("ADD", turn, 1), builder.op("REVERSE", y, axis=1)],
    )
    builder.output(y, "y")
    graph = runnable(builder.build())
    monkeypatch.setattr(
        StreamJudge, "_fault", lambda *given: counts.append(given[-1][graph.inputs[1]].item())
    )
    plan_for_npu(graph, load_target(U55), "speed", judge=StreamJudge(graph, [], U55).fault)
    assert 0 < max(map(abs, counts)) <= 8
