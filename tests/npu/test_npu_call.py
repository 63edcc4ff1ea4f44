"""The NPU call, its adapter and its place in the arena, over a toy NPU whose weights say what to do."""

import json
import random
import shutil
import struct

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.shared import ROOT
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.base import runnable
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.graph import npu_operator
from tosa_deploy.graph.builder import Builder

SIZE = 24
U55_128, U65_256 = 0x00001807, 0x10003008


def toy_npu(payload, regions, configuration):
    """Output k is a weighted sum of the inputs, plus k. Nothing else in the workspace survives."""
    sources, targets = json.loads(regions[0].tobytes())
    total = sum(regions[1][at : at + SIZE] * np.uint8(1 + 2 * n) for n, at in enumerate(sources))
    regions[1][:] = 0xA5
    for number, at in enumerate(targets):
        regions[1][at : at + SIZE] = total + np.uint8(number)


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setattr("tosa_deploy.npu.model.run", toy_npu)


@pytest.fixture(scope="module")
def device():
    with td.open_device("npu:ethos-u55-128") as opened:
        yield opened


def call_npu(builder, inputs, sources, targets, workspace=128, config=U55_128, fast=0, version=1):
    payload = b"COP1" + struct.pack("<8I", 1, config, 0, 5, 5, 5, 2 | 1 << 16, 0)
    constants = [np.frombuffer(one, np.int8) for one in (payload, json.dumps([sources, targets]).encode())]
    words = [version, workspace, fast, *sources, *targets]
    return builder.custom(
        npu_operator.NAME,
        [*map(builder.constant, constants), *inputs],
        [((SIZE,), "int8")] * len(targets),
        npu_operator.DOMAIN,
        struct.pack(f"<{len(words)}I", *words),
    )


def on_toy(values, count):
    total = sum(value * np.int8(1 + 2 * number) for number, value in enumerate(values))
    return [total + np.int8(number) for number in range(count)]


def one_call(sources=(0,), targets=(32,), **settings):
    builder = Builder()
    (y,) = call_npu(builder, [builder.input("x", (SIZE,), "int8")], sources, targets, **settings)
    builder.output(y, "y")
    return builder.build()


def tangle(seed):
    """Calls, CPU operators and a variable that share their tensors at random; and the same in NumPy."""
    chance, builder = random.Random(seed), Builder()
    kept = builder.variable("kept", (SIZE,), "int8", initial=3)
    tensors = [builder.input(name, (SIZE,), "int8") for name in "ab"] + [builder.read(kept)]
    tensors.append(builder.constant(np.arange(SIZE, dtype=np.int8)))
    moves = []
    for _ in range(chance.randint(1, 7)):
        picks = [max(chance.choices(range(len(tensors)), k=3)) for _ in range(chance.randint(1, 3))]
        count = chance.choice([0, 1, 1, 2])
        if count:
            slots = range(0, 32 * chance.randint(3, 5), 32)
            places = chance.sample(slots, len(picks)), chance.sample(slots, count)
            tensors += call_npu(builder, [tensors[one] for one in picks], *places, workspace=slots.stop)
        else:
            tensors.append(builder.op("BITWISE_XOR", tensors[picks[0]], tensors[picks[-1] - 1]))
        moves.append((picks, count))
    written, shown = chance.randrange(len(tensors)), [len(tensors) - 1, chance.randrange(4, len(tensors))]
    builder.write(kept, tensors[written])
    for number, index in enumerate(dict.fromkeys(shown)):
        builder.output(tensors[index], f"y{number}")

    def compute(a, b, state):
        values = [a, b, state, np.arange(SIZE, dtype=np.int8)]
        for picks, count in moves:
            picked = [values[one] for one in picks]
            values += on_toy(picked, count) if count else [picked[0] ^ values[picks[-1] - 1]]
        return [values[index] for index in dict.fromkeys(shown)], values[written]

    return builder.build(), compute


@pytest.mark.parametrize("optimize", ["speed", "none"])
def test_calls_share_the_arena_with_everything_else(device, optimize):
    for seed in range(60):
        graph, compute = tangle(seed)
        model, state = device.load(graph, optimize), np.full(SIZE, 3, np.int8)
        for a, b in np.random.default_rng(seed).integers(-128, 128, (2, 2, SIZE), np.int8):
            expected, state = compute(a, b, state)
            np.testing.assert_array_equal(list(model.run({"a": a, "b": b}).values()), expected, f"{seed}")
        np.testing.assert_array_equal(model.state["kept"], state, f"{seed}")


def test_a_call_in_a_loop(device):
    builder = Builder()
    x = builder.input("x", (SIZE,), "int8")

    def body(count, value):
        return builder.op("SUB", count, 1), *call_npu(builder, [value, x], [32, 0], [0])

    start = builder.constant([3], "int32")
    _, y = builder.while_loop([start, x], lambda count, _: builder.op("GREATER", count, 0), body)
    builder.output(y, "y")
    values = np.arange(SIZE, dtype=np.int8)
    np.testing.assert_array_equal(device.load(builder.build()).run({"x": values})["y"], values * np.int8(10))


def test_neighbours_work_in_the_workspace_with_no_copy():
    builder = Builder()
    before = builder.op("BITWISE_NOT", builder.input("x", (SIZE,), "int8"))
    builder.output(builder.op("BITWISE_NOT", *call_npu(builder, [before], [64], [32], workspace=96)))
    program = compile_graph(runnable(builder.build()), "dsp")
    assert [step.kernel for step in program.steps] == ["table_int8", "npu", "table_int8"]
    assert (program.arena_bytes, program.backend) == (96, "portable")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"config": U65_256}, "is for ethos-u65-256, and the device has ethos-u55-128"),
        ({"fast": 64}, "needs 64 bytes of fast memory, and the NPU has 0"),
        ({"config": 0x70000007}, "no Ethos-U that it knows"),
        ({"targets": [112]}, "outside the NPU's workspace"),
        ({"sources": [2]}, "not aligned"),
        ({"version": 2}, "attributes other than version 1's"),
    ],
)
def test_a_stream_that_cannot_run_is_refused_before_it_is_sent(device, settings, message):
    with pytest.raises(td.CheckError, match=message):
        device.load(one_call(**settings))


def test_the_firmware_refuses_by_itself(device):
    graph = runnable(one_call())
    for settings in ({"config": U65_256}, {"config": U55_128 + 1}, {"fast": 64}):
        with pytest.raises(td.DeviceError, match="wrong npu"):
            device.load_program(graph, compile_graph(runnable(one_call(**settings))).data)
    moved = compile_graph(graph).data.replace(struct.pack("<3I", 0, 0, 32), struct.pack("<3I", 0, 0, 64))
    with pytest.raises(td.DeviceError, match="bad program"):
        device.load_program(graph, moved)


def test_a_board_with_no_npu_says_so():
    with td.open_device("host") as host, pytest.raises(td.CheckError, match="the device has no NPU"):
        host.load(one_call())


def test_fast_memory_is_the_third_region(monkeypatch):
    sizes = []
    monkeypatch.setattr("tosa_deploy.npu.model.run", lambda _, each, name: sizes.extend(each))
    with td.open_device("NPU:Ethos-U65") as u65:
        assert u65.name == "npu:ethos-u65-256"
        u65.load(one_call(config=U65_256, fast=48)).run({"x": np.zeros(SIZE, np.int8)})
    assert [(len(one), one.flags.writeable) for one in sizes[1:]] == [(128, True), (48, True)]
    assert not sizes[0].flags.writeable


def test_the_models_complaint_is_the_error(device, monkeypatch):
    def refuse(*arguments):
        raise td.RunError("command 7 is unknown")

    model = device.load(one_call())
    with monkeypatch.context() as patch:
        patch.setattr("tosa_deploy.npu.model.run", refuse)
        with pytest.raises(td.RunError, match=r"the NPU reported an error, in CUSTOM.*command 7 is unknown"):
            model.run({"x": np.zeros(SIZE, np.int8)})
    assert model.run({"x": np.ones(SIZE, np.int8)})["y"].tolist() == [1] * SIZE


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("td_clean_data_cache(job->workspace, job->workspace_bytes);", "a region was not cleaned"),
        ("ethosu_release_driver(driver);\n    return !failed", "reserved again"),
        ("td_invalidate_data_cache(job->workspace, job->workspace_bytes);", None),
    ],
)
def test_the_stand_in_notices_a_careless_adapter(tmp_path, line, complaint):
    root = shutil.copytree(ROOT / "firmware_stubs", tmp_path / "firmware")
    adapter = root / "ports/ethos_u/td_ethos_u.c"
    assert line in adapter.read_text()
    adapter.write_text(adapter.read_text().replace(line, line.partition(";")[2]))
    inputs = [{"x": np.ones(SIZE, np.int8)}] * 2
    with open_device("npu:ethos-u55-128", firmware=BuildOptions(root=root)) as careless:
        if complaint:
            with pytest.raises(td.RunError, match=complaint):
                careless.load(one_call()).run_many(inputs)
        else:
            assert careless.load(one_call()).run(inputs[0])["y"].tolist() != [1] * SIZE


def test_other_names_are_refused():
    with pytest.raises(td.UsageError, match="unknown NPU 'u99'; choose from npu:ethos-u55-32"):
        td.open_device("npu:u99")
