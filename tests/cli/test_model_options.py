"""--fix and --state-pair, by each way in."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli


def accumulator(element="fp32", shape=(2, 2)):
    """y = x * gain, and next = total + y."""
    builder = td.Builder()
    x, gain, total = (builder.input(name, (4,), element) for name in ("x", "gain", "total_state"))
    y = builder.output(builder.op("MUL", x, gain), "y")
    builder.output(builder.op("RESHAPE", builder.op("ADD", total, y), np.int64(shape)), "total_next")
    builder.output(builder.op("IDENTITY", total), "before")
    return builder.build()


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    td.save(accumulator(), "model.mlir")
    np.save("x.npy", np.ones((3, 4), np.float32))
    return "model.mlir"


@pytest.mark.parametrize(
    ("value", "gain"),
    [
        ("2", [2] * 4),
        ("-.5", [-0.5] * 4),
        ("1,2,3,4", [1, 2, 3, 4]),
        ("[1, 0, 1, 0]", [1, 0, 1, 0]),
        ("g.npy", [5] * 4),
    ],
)
def test_a_fixed_input_and_a_pair_leave_the_interface(model, value, gain):
    np.save("g.npy", np.full((1, 4), 5))
    flags = ("--fix", f"gain={value}", "--state-pair", "TosaInput_2=total_next")
    cli("run", model, *flags, "--inputs", "x.npy", "-o", "out.npz", status=0)
    with np.load("out.npz") as outputs:
        assert list(outputs) == ["y", "before"]
        assert outputs["before"].tolist() == np.outer(range(3), gain).tolist()


def test_the_options_reach_files_packages_and_suites(model, tmp_path):
    options = {"fix": {"gain": 3}, "state_pairs": {"total_state": "total_next"}}
    td.save(td.load(model, **options), "state.tosa")
    assert [(one.name, one.uid) for one in td.load("state.tosa").variables] == [("total_state", 0)]
    td.pack(model, "plain.tdpkg", "cortex-m4")
    result = td.compare("plain.tdpkg", "host", inputs="x.npy", **options)
    assert result.proven and result.states[-1]["total_state"].tolist() == [9] * 4
    assert td.pack("plain.tdpkg", **options).manifest["target"]["core"] == "cortex-m4"
    (tmp_path / "suite.toml").write_text(
        '[[model]]\npath = "model.mlir"\ninputs = "x.npy"\nfix = { gain = 3 }\n'
        'state_pairs = { total_state = "total_next" }'
    )
    (case,) = td.run_suite("suite.toml", "sim").cases
    assert case.comparison.states[-1]["total_state"].tolist() == [9] * 4


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        (("int8", 0.03, -128), ("int8", 0.011, 5)),
        (("uint8", 0.013, 128), ("uint8", 0.021, 100)),
        (("int16", 0.00013, 0), ("int16", 0.00007, 0)),
        (("int8", 0.013, -7), ("int16", 0.00007, 0)),
        (("int8", 0.5, -7), ("int8", 0.5, -7)),
    ],
)
@pytest.mark.parametrize("device", ["sim", "host"])
def test_a_quantized_state_starts_at_zero_and_keeps_its_real_value(given, taken, device):
    builder = td.Builder()
    x = builder.set_quantization(builder.input("x", (256,), given[0]), *given[1:])
    state = builder.set_quantization(builder.input("state", (256,), taken[0]), *taken[1:])
    for name, tensor in (("next", x), ("before", state)):
        copy = builder.output(builder.op("IDENTITY", tensor), name)
        copy.quantization, copy.unsigned = tensor.quantization, tensor.unsigned
    limits = np.iinfo(given[0])
    values = np.linspace(limits.min, limits.max, 256).astype(given[0])
    result = td.compare(builder.build(), device, inputs=np.stack([values] * 2), state_pairs={"state": "next"})
    first, second = (outputs["before"] for outputs in result.outputs)
    wanted = (values.astype(float) - given[2]) * given[1] / taken[1] + taken[2]
    assert result.ok and (first == taken[2]).all()
    assert np.abs(second - np.clip(wanted, np.iinfo(taken[0]).min, np.iinfo(taken[0]).max)).max() < 0.5001


def test_inspect_suggests_the_state_and_not_the_signal(model):
    builder = td.Builder()
    for name, shape in (("mix", (9,)), ("conv_cache", (2, 3)), ("tra_cache", (2, 3))):
        builder.input(name, shape, "fp32")
    mix, conv, tra = builder.build().inputs
    for name, tensor in (("enhanced", mix), ("tra_cache_out", tra), ("conv_cache_out", conv)):
        builder.output(builder.op("ABS", tensor), name)
    td.save(builder.build(), model)
    assert (
        "--state-pair conv_cache=conv_cache_out --state-pair tra_cache=tra_cache_out"
        in cli("inspect", model).out
    )
    assert len(cli("inspect", model, "--format", "json").json["likely_state_pairs"]) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fix gain", "must have a name"),
        ("--fix gian=1", "--fix: the graph has no input 'gian'"),
        ("--fix gain=loud", "'loud' is none of these"),
        ("--fix gain=1,2,3", "values of the shape [3]"),
        ("--fix gain=[[1],[1,2]]", "lists differ in length"),
        ("--fix gain=null", "not to values of the type object"),
        ("--fix gain=1e60", "cannot be fixed to 1e+60"),
        ("--state-pair x=z", "--state-pair: the graph has no output 'z'"),
        ("--state-pair x=y --fix x=1", "both fixed and a state"),
    ],
)
def test_a_wrong_option_is_named(model, flags, message):
    assert message in cli("check", model, *flags.split(), status=2).err


def test_values_and_pairs_that_do_not_fit_are_refused():
    with pytest.raises(td.UsageError, match=r"int32\[4\], so it cannot be fixed to 1\.5"):
        td.pack(accumulator("int32"), fix={"gain": 1.5})
    builder = td.Builder()
    x = builder.input("x", (4,), "int32")
    builder.output(builder.op("REDUCE_SUM", x, axis=0), "sum")
    builder.output(builder.op("CAST", x, result="fp32"), "real")
    for output, message in (("sum", "same number of values"), ("real", "no scales")):
        with pytest.raises(td.UsageError, match=message):
            td.pack(builder.build(), state_pairs={"x": output})
    with pytest.raises(TypeError, match="'fixed'"):
        td.pack(builder.build(), fixed={})
