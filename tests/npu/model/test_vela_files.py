"""Vela's own .tflite files, as a user runs them."""

import re

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tosa_deploy as td
from tests.npu.model.networks import Network, conv, network
from tests.npu.model.vela_files import LEGACY, operator_names, run_file, vela
from tests.support.commands import cli
from tests.support.tflite_files import options
from tests.support.tflite_runtimes import run_source

U55, U85 = "ethos-u55-128", "ethos-u85-256"


@pytest.fixture(scope="module")
def devices():
    with td.open_device(f"npu:{U55}") as u55, td.open_device(f"npu:{U85}") as u85:
        yield {U55: u55, U85: u85}


def assert_agrees(content, invocations, device, folder, *flags):
    compiled = vela(content, device.name.removeprefix("npu:"), *flags)
    assert "ethos-u" in operator_names(compiled)
    actual, expected = (
        run_file(compiled, device, invocations, folder),
        run_source("micro", content, invocations),
    )
    np.testing.assert_equal(actual, expected)
    assert len({outputs[0].tobytes() for outputs in expected}) > 1
    return compiled


def between_cpu_operators():
    """L2_NORMALIZATION stays on the CPU, and each stream writes a part of the concatenation."""
    net = Network(0, "int8")
    x = net.input((1, 4, 4, 8))

    def normalized(value):
        return net.add("L2_NORMALIZATION", [value], net.tensor(x.shape, "int8", 1 / 128), "L2Norm")

    first = net.add("ABS", [x], net.activation(x.shape))
    inner = normalized(net.add("MUL", [normalized(x), x], net.activation(x.shape), "Mul"))
    second = net.add("ADD", [inner, x], net.like(first), "Add")
    net.add("CONCATENATION", [first, second], net.like(first, (1, 4, 4, 16)), "Concatenation", axis=3)
    return net


def running_sum(start_value):
    """CALL_ONCE starts it at "zero" or at "random" values, or there is none."""
    net = Network(1, "int8")
    x = net.input((1, 24), reach=0.2)
    total, handle = net.activation(x.shape), options("VarHandle", container="box", shared_name="total")
    if start_value:
        start = type(net.file)(net.file)
        stored = net.random(x.shape, "int8") // 4 if start_value == "random" else np.full(x.shape, total.zero)
        values = start.constant(stored, "int8", (total.scale, total.zero))
        start.op(
            "ASSIGN_VARIABLE", [start.op("VAR_HANDLE", [], start.tensor([], "resource"), handle), values], []
        )
        net.file.op("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=1))
    variable = net.file.op("VAR_HANDLE", [], net.file.tensor([], "resource"), handle)
    net.file.op("READ_VARIABLE", [variable], total.index)
    after = net.add("ADD", [total, x], net.like(total), "Add")
    net.file.op("ASSIGN_VARIABLE", [variable, after.index], [])
    return net


@pytest.mark.parametrize("flags", [(), (LEGACY,)])
def test_streams_and_cpu_operators_take_turns(flags, devices, tmp_path):
    net = between_cpu_operators()
    compiled = assert_agrees(net.file.content(), net.invocations, devices[U55], tmp_path, *flags)
    assert operator_names(compiled).count("ethos-u") > 1


@pytest.mark.parametrize(("npu", "start_value"), [(U55, None), (U55, "zero"), (U85, None), (U85, "random")])
def test_resource_variables_keep_their_values(npu, start_value, devices, tmp_path):
    net = running_sum(start_value)
    compiled = assert_agrees(net.file.content(), net.invocations * 2, devices[npu], tmp_path)
    assert ("READ_VARIABLE" in operator_names(compiled)) == (npu == U55)


def test_unsigned_and_64_bit_tensors_keep_their_bits(devices, tmp_path):
    net = network("unsigned", "int8", 0)
    assert_agrees(net.file.content(), net.invocations, devices[U55], tmp_path)
    net = Network(2, "int8")
    x = net.input((1, 3, 4, 20))
    net.add("ARG_MAX", [x, net.integers(3)], net.tensor(x.shape[:3], "int64"), "ArgMax", output_type="int64")
    compiled = vela(net.file.content(), U85)
    assert operator_names(compiled) == ["ethos-u"]
    expected = [[inputs[0].argmax(axis=3)] for inputs in net.invocations]
    np.testing.assert_equal(run_file(compiled, devices[U85], net.invocations, tmp_path), expected)


@pytest.fixture
def files(scratch):
    net = Network(3, "int8")
    conv(net, net.input((1, 9, 9, 8)), largest=3, depth=16)
    (scratch / "m.tflite").write_bytes(net.file.content())
    (scratch / "m_vela.tflite").write_bytes(vela(net.file.content(), U55))
    return scratch


def edit(path, change):
    model = schema.ModelT.InitFromPackedBuf(bytearray(path.read_bytes()), 0)
    change(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def operand_bytes(model, index):
    graph = model.subgraphs[0]
    return model.buffers[graph.tensors[graph.operators[0].inputs[index]].buffer].data


def plan_of(model):
    return model.buffers[model.metadata[-1].buffer].data.view("<i4")[3:]


def test_run_compare_and_profile(files):
    device = ["--device", f"npu:{U55}"]
    cli("run", "m.tflite", "--random", "3", "-o", "expected.npz")
    cli("compare", "m_vela.tflite", *device, "--random", "3", "--expected", "expected.npz")
    assert (
        "against m.tflite in TFLite Micro"
        in cli("compare", "m_vela.tflite", *device, "--against", "m.tflite").out
    )
    assert "npu" in cli("profile", "m_vela.tflite", *device).out
    assert (
        cli("run", "m_vela.tflite", *device, "--random", "1").out
        == cli("run", "m.tflite", "--random", "1").out
    )


def test_a_stateful_file_is_compared_by_its_outputs(scratch, devices):
    content = running_sum("zero").file.content()
    (scratch / "m.tflite").write_bytes(content)
    (scratch / "m_vela.tflite").write_bytes(vela(content, U55))
    result = td.compare("m_vela.tflite", devices[U55], against="m.tflite", random=5)
    assert result.ok and [one.role for one in result.tensors] == ["output"]
    assert list(result.states[0]) == ["total"]


def test_vela_reads_a_variable_before_call_once_has_set_it(scratch, devices):
    content = running_sum("random").file.content()
    (scratch / "m.tflite").write_bytes(content)
    (scratch / "m_vela.tflite").write_bytes(compiled := vela(content, U55))
    assert operator_names(compiled).index("READ_VARIABLE") < operator_names(compiled).index("CALL_ONCE")
    assert not td.compare("m_vela.tflite", devices[U55], against="m.tflite", random=5).ok


def changed_weight(model):
    weights = operand_bytes(model, 1)
    weights[np.flatnonzero(weights)[-40]] ^= 1


def changed_address(model):
    words = operand_bytes(model, 0).view("<u4")
    words[np.flatnonzero(words == 0x4000)[0] + 1] ^= 8  # IFM_BASE0


@pytest.mark.parametrize("change", [changed_weight, changed_address])
def test_a_damaged_file_fails_compare(change, files):
    edit(files / "m_vela.tflite", change)
    result = cli("compare", "m_vela.tflite", "--device", f"npu:{U55}", "--against", "m.tflite", status=1)
    assert "FAIL" in result.out or "of the command stream" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], f"command stream for {U55}, which the simulator cannot run"),
        (["run", "--device", "ref"], "which Arm's reference model cannot run"),
        (["run", "--device", "source"], "which the model's own runtime cannot run"),
        (["run", "--device", "host"], f"is for {U55}, and the device has no NPU"),
        (["run", "--device", "npu:ethos-u55-256"], f"is for {U55}, and the device has ethos-u55-256"),
        (["compare", "--device", f"npu:{U55}"], "compare also needs --against"),
    ],
)
def test_other_devices_refuse_it(arguments, message, files):
    result = cli(*arguments, "m_vela.tflite", "--random", "1", status=1)
    assert message in result.out + result.err
    assert f"--device npu:{U55}" in result.out + result.err


@pytest.mark.parametrize("command", [["check"], ["pack", "-o", "m.tdpkg"]])
@pytest.mark.parametrize(
    ("target", "message"),
    [("cortex-m4", "the target has no NPU"), ("ethos-u55-256", "the target has ethos-u55-256")],
)
def test_other_targets_refuse_it(command, target, message, files):
    result = cli(*command, "m_vela.tflite", "--target", target, status=1)
    assert message in result.out + result.err
    assert not td.check(td.load("m_vela.tflite"), target).ok


def test_it_suits_a_target_with_its_npu_and_its_fast_memory(files):
    assert td.check(td.load("m_vela.tflite"), td.Target(core="cortex-m55", npu=U55)).ok
    net = Network(3, "int8")
    conv(net, conv(net, net.input((1, 9, 9, 8))))
    (files / "fast.tflite").write_bytes(vela(net.file.content(), "ethos-u65-256"))
    assert td.check(td.load("fast.tflite"), "ethos-u65").ok
    (finding,) = td.check(td.load("fast.tflite"), "ethos-u65:shared-sram").findings
    assert "fast memory" in finding.message


def test_another_model_is_not_its_original(files):
    (files / "other.tflite").write_bytes(between_cpu_operators().file.content())
    with pytest.raises(td.InputError, match=r"its inputs are int8\[1, 4, 4, 8\], not int8\[1, 9, 9, 8\]"):
        td.compare("m_vela.tflite", f"npu:{U55}", against="other.tflite")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.metadata.pop(), "OfflineMemoryAllocation, .* is missing"),
        (lambda model: plan_of(model).put(model.subgraphs[0].outputs, 1 << 20), "does not put .* inside"),
        (lambda model: operand_bytes(model, 0).put(3, ord("2")), "its payload is COP2"),
        (lambda model: operand_bytes(model, 0).put(11, 0x70), "not a command stream for a known Ethos-U"),
    ],
)
def test_a_file_that_cannot_be_placed_is_refused(change, message, files):
    edit(files / "m_vela.tflite", change)
    (finding,) = td.check(td.load("m_vela.tflite")).findings
    assert re.search(message, finding.message)
