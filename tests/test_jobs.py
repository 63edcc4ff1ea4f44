"""The commands as Python functions."""

import json
import pickle
import shutil
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import accumulator
from tests.support.commands import EXAMPLE, cli
from tosa_deploy.checker import verdict
from tosa_deploy.sim import Simulation

pytestmark = pytest.mark.usefixtures("scratch")

X = np.int32([[1, 2], [10, 20], [100, 200]])
SUMS = np.cumsum(X, axis=0, dtype=np.int32)
ADDER = accumulator(2)


@pytest.fixture(scope="module")
def host():
    with td.open_device("host") as device:
        yield device


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of `owner.name`."""

    def watch(owner, name):
        seen, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: seen.append(name) or real(*arguments))
        return seen

    return watch


@pytest.mark.parametrize("format_name", ["text", "json", "junit", "html"])
def test_a_comparison_renders_what_the_command_prints(format_name):
    result = td.compare(EXAMPLE, random=3, seed=5, layers=format_name == "html")
    command = cli("compare", EXAMPLE, "--random", 3, "--seed", 5, "--format", format_name, status=0)
    assert result.render(format_name.upper()) == command.out


@pytest.mark.parametrize(
    "inputs",
    [
        X,
        [X],
        {"x": X},
        {"TosaInput_0": X},
        [{"x": row} for row in X],
        "x.npy",
        Path("x.npy"),
        ["x=x.npy"],
        {"x": Path("x.npy")},
    ],
)
def test_inputs_come_in_any_form(host, inputs):
    np.save("x.npy", X)
    result = td.compare(ADDER, host, inputs=inputs, expected=SUMS, expected_state={7: SUMS})
    assert (result.proven, [one.against for one in result.tensors]) == (
        True,
        ["`expected`", "`expected_state`"],
    )
    assert [one["y"].tolist() for one in result.outputs] == SUMS.tolist()


def test_state_goes_in_and_comes_out(host):
    result = td.compare(ADDER, host, inputs=X[0], state={"total": X[2]}, save_state="state.npz")
    assert result.states[-1]["total"].tolist() == [101, 202]
    assert td.read_tensors("state.npz", ADDER, "variable")[0]["total"].tolist() == [101, 202]


def test_a_mismatch_is_a_false_result_and_leaves_files_only_if_asked(host, scratch):
    wrong = SUMS + np.int32([[0], [3], [0]])
    result = td.compare(ADDER, host, inputs=X, expected=wrong)
    output = result.tensors[0]
    assert (bool(result), result.exit_status, output.invocation, output.max_error) == (False, 1, 1, 3)
    assert "FAIL" in repr(result)
    assert list(scratch.iterdir()) == []
    assert td.compare(ADDER, host, inputs=X, expected=wrong, atol=3)
    command = td.compare(ADDER, host, inputs=X, expected=wrong, failures="f").to_dict()["reproducer"][
        "command"
    ]
    assert "expected 14, got 11" in cli(*command.split()[1:], status=1).out


def test_the_first_wrong_layer_is_named():
    class Faulty(td.Device):
        name = "faulty"

        def _load(self, graph, optimize):
            model = td.open_device("sim").load(graph)
            bind = model._bind
            model._bind = lambda inputs: [array + 1 for array in bind(inputs)]
            return model

    layer = td.compare(ADDER, Faulty(), inputs=X).first_wrong_layer
    assert [operator.name for operator in layer.operators] == ["ADD"]


def test_a_package_in_memory_serves_as_a_model(host, scratch):
    package = td.pack(ADDER, target="cortex-m4", inputs=X, expected=SUMS)
    assert (package.paths, list(scratch.iterdir())) == ([], [])
    assert td.compare(package, host).tensors[0].against == "the package's goldens"
    assert [str(path) for path in td.pack(package, "adder.c", emit="c").paths] == ["adder.c", "adder.h"]


def test_pack_writes_what_the_command_writes():
    result = td.pack(EXAMPLE, "p.tdpkg", td.load_target("cortex-m55"), seed=3)
    assert result.content == Path("p.tdpkg").read_bytes() != td.pack(EXAMPLE, target="cortex-m55").content
    assert cli("pack", EXAMPLE, "-o", "p.tdpkg", "--target", "cortex-m55", "--seed", 3).out == result.render()
    assert result.content == Path("p.tdpkg").read_bytes()


def test_pack_simulates_once_and_refuses_wrong_goldens(calls):
    invocations = calls(Simulation, "invoke")
    td.pack(ADDER, inputs=X, expected=SUMS)
    assert len(invocations) == len(X)
    with pytest.raises(td.MismatchError, match="expected 2, got 1") as refusal:
        td.pack(ADDER, "p.tdpkg", inputs=X, expected=SUMS + 1)
    assert (refusal.value.result.tensors[0].wrong_elements, Path("p.tdpkg").exists()) == (2, False)


@pytest.mark.parametrize("command", ["run", "compare", "profile", "pack"])
@pytest.mark.parametrize("target", [(), ("--target", "cortex-m4")])
def test_a_graph_is_checked_once_for_a_run(calls, command, target):
    checks = calls(verdict, "check_graph")
    where = ("-o", "m.tdpkg") if command == "pack" else ("--device", "host")
    cli(command, EXAMPLE, "--random", 1, *where, *target, status=0)
    assert len(checks) == 1


@pytest.mark.parametrize("fields", [{"extensions": ()}, {"limits": {"max_rank": 3}}, {"profiles": "pro-fp"}])
def test_a_narrower_target_is_still_held_to(fields):
    with pytest.raises(td.CheckError):
        td.compare(EXAMPLE, "sim", target=td.Target(**fields))


@pytest.mark.parametrize(
    "command",
    [("pack", "-o"), ("run", "-o"), ("run", "--save-state"), ("compare", "--save-state")],
    ids=" ".join,
)
def test_no_output_takes_the_model_s_place(command):
    shutil.copy(EXAMPLE, "m.mlir")
    refusal = cli(command[0], "m.mlir", "--random", 1, command[1], "./m.mlir", status=2)
    assert "would overwrite the model" in refusal.err
    assert Path("m.mlir").read_bytes() == EXAMPLE.read_bytes()


def test_a_profile_agrees_with_its_report(host):
    result = td.profile(td.load(EXAMPLE), host)
    result.write_report("p.json")
    data = json.loads(Path("p.json").read_text())
    assert (result.macs, result.instructions, result.nanoseconds) == (16, None, data["nanoseconds"])
    assert [step.kernel for step in result.steps] == [step["kernel"] for step in data["operators"]]


def test_a_suite_runs_on_open_and_named_devices_and_closes_only_its_own(host):
    shutil.copy(EXAMPLE, "filter.mlir")
    Path("s.toml").write_text('[[model]]\npath = "filter.mlir"\ninputs = "i.npz"\nexpected = "o.npz"')
    assert isinstance(td.run_suite("s.toml", host).cases[0].error, td.ReadError)
    result = td.run_suite("s.toml", [host, "sim"], record=True, save_baseline="costs.json")
    assert [(case.device, case.ok) for case in result.cases] == [("host", True), ("sim", True)]
    assert json.loads(Path("costs.json").read_text())["costs"] == {"filter": {"host": result.cases[0].costs}}
    assert ElementTree.fromstring(result.render("junit")).get("tests") == "2"
    assert td.run_suite("s.toml", host, baseline="costs.json").proven


def test_shapes_and_a_target_apply_to_a_graph(host):
    Path("m.mlir").write_text(
        "func.func @main(%x: tensor<?x2xi32>) -> tensor<?x2xi32> {\n"
        "%y = tosa.clz %x : (tensor<?x2xi32>) -> tensor<?x2xi32>\nreturn %y : tensor<?x2xi32>\n}"
    )
    graph = td.load("m.mlir")
    result = td.compare(graph, host, shapes={graph.inputs[0].name: (5, 2)})
    assert [array.shape for array in result.outputs[0].values()] == [(5, 2)]
    with pytest.raises(td.CheckError, match="variable"):
        td.compare(ADDER, host, target=td.Target(extensions=[]))


def test_a_graph_with_no_inputs_runs_once_for_each_dict(host):
    builder = td.Builder()
    builder.output(builder.op("ABS", np.int32([-3])), "y")
    assert len(td.compare(builder.build(), host, inputs=[{}] * 3).outputs) == 3


@pytest.mark.parametrize("name", ["x.npz", "x.npy", "x.bin"])
def test_tensor_files_keep_a_type_that_numpy_cannot_name(name):
    builder = td.Builder()
    builder.output(builder.op("ABS", builder.input("x", (2,), "bf16")), "y")
    graph, values = builder.build(), np.array([[-1.5, 2], [3, -0.25]], ml_dtypes.bfloat16)
    td.write_tensors(name, values, graph, "input")
    assert np.array_equal([one["x"] for one in td.read_tensors(name, graph)], values)
    td.save(graph, "abs.tosa")
    cli("run", "abs.tosa", "--inputs", name, "-o", "y.npz", status=0)
    assert np.array_equal([one["y"] for one in td.read_tensors("y.npz", "abs.tosa", "output")], abs(values))


def test_a_result_can_come_back_from_another_process(host):
    result = td.compare(ADDER, host)
    assert pickle.loads(pickle.dumps(result)).render() == result.render()


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: td.compare(b"TOSA"), td.UsageError, "a path, a Graph"),
        (lambda: td.compare(ADDER, 3), td.UsageError, "a name or an open Device"),
        (lambda: td.compare(ADDER, td.open_device("sim"), baud=9600), td.UsageError, "already open"),
        (lambda: td.compare(ADDER, input=X), TypeError, "'input'"),
        (lambda: td.compare(ADDER, inputs=X, random=2), td.UsageError, "not both"),
        (lambda: td.compare(ADDER, random=0), td.UsageError, "1 or more"),
        (lambda: td.compare(ADDER, seed=-1), td.UsageError, "0 or more"),
        (lambda: td.compare(ADDER, atol=-1), td.UsageError, "0 or more"),
        (lambda: td.compare(ADDER, optimize="size"), td.UsageError, "speed, memory, none"),
        (lambda: td.compare(ADDER, inputs=[]), td.InputError, "one or more"),
        (lambda: td.compare(ADDER, inputs=[1, 2]), td.InputError, "a NumPy array"),
        (lambda: td.compare(ADDER, inputs=X * 1.0), td.InputError, "`inputs`: input 'x' must be int32"),
        (lambda: td.compare(ADDER, inputs={"x": [[1], [2, 3]]}), td.InputError, "not an array"),
        (lambda: td.compare(ADDER, inputs=[{"x": X[0]}, {"x": X[1] * 1.0}]), td.InputError, "invocation 1"),
        (lambda: td.compare(ADDER, inputs=[{"x": X}]), td.InputError, "must be int32"),
        (lambda: td.compare(ADDER, "sim").render("sarif"), td.UsageError, "choose from text, json"),
        (lambda: td.compare(ADDER, "sim").write_report("r.pdf"), td.UsageError, ".html"),
        (lambda: td.profile(ADDER, "sim"), td.UsageError, "cannot be profiled"),
        (lambda: td.pack(ADDER, emit="c"), td.UsageError, "needs an `output`"),
        (lambda: td.pack(ADDER, "p", emit="rust"), td.UsageError, "package, c"),
        (lambda: td.pack(ADDER, td.Target()), td.UsageError, "the target comes after it"),
        (lambda: td.pack(ADDER, target={"core": "rv32"}), td.UsageError, "a preset's name or a file"),
        (lambda: td.pack(ADDER, vela_options="'"), td.UsageError, "`vela_options`"),
        (lambda: td.compare(ADDER, shapes=[2]), td.UsageError, "a dict of shapes"),
        (lambda: td.compare(ADDER, shapes={"x": 2}), td.UsageError, "a list of numbers"),
        (lambda: td.check(EXAMPLE), td.UsageError, "needs a Graph"),
        (lambda: td.save(EXAMPLE, "x.tosa"), td.UsageError, "needs a Graph"),
        (lambda: td.open_device("sim").load(td.Builder()), td.UsageError, "needs a Graph"),
        (lambda: td.read_tensors(X, ADDER, "state"), td.UsageError, "input, output, variable"),
    ],
)
def test_a_bad_argument_says_why(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_check_and_save_take_a_preset_s_name():
    assert td.check(ADDER, "cortex-m7").ok
    assert td.check(ADDER, "pro-int").findings[0].code == "needs-extension"
    with pytest.raises(td.CheckError):
        td.save(ADDER, "adder.tosa", "pro-int")


def test_a_suite_runs_on_every_device_that_a_generator_gives(host):
    shutil.copy(EXAMPLE, "filter.mlir")
    Path("s.toml").write_text('devices = ["sim"]\n[[model]]\npath = "filter.mlir"\n')
    assert [case.device for case in td.run_suite("s.toml", iter([host])).cases] == ["host"]
    with pytest.raises(td.UsageError, match="a name or an open Device, not int"):
        td.run_suite("s.toml", ["sim", 3])
