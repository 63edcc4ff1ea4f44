"""An option that cannot apply is a usage error, and is never silently ignored."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support import onnx_models
from tests.support.commands import cli
from tosa_deploy.device.registry import require_gdb

pytestmark = pytest.mark.usefixtures("scratch")

RAM = "0x20000000:64K"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"run m.onnx --random 1 --ram {RAM}", "--ram is only for a gdb:// device, not for sim"),
        (f"compare m.onnx --ram {RAM}", "--ram is only for a gdb:// device, not for host"),
        (f"test suite.toml --ram {RAM}", "--ram is only for"),
        ("test suite.toml --target cortex-m4", "--target is only for"),
        (f"conformance . --ram {RAM}", "--ram is only for"),
        (f"evaluate m.onnx --inputs x.npy --ram {RAM}", "--ram is only for"),
        ("evaluate m.onnx --inputs x.npy --target cortex-m4", "--target is for the sizes of two models"),
        ("evaluate m.onnx --inputs x.npy --top-k 2", "--top-k needs classes, but there are no labels"),
        ("evaluate m.onnx --inputs x.npy --labels x.npy --classes a,b", "--classes needs classes"),
        ("evaluate m.onnx --inputs x.npy --raw-type uint8", "--raw-type is only for raw files"),
        ("quantize m.onnx --inputs x.npy -o q.onnx --no-source-check", "is only for a package"),
        ("firmware export out --layout single --target cortex-m4", "--target is only for --layout tree"),
        ("check m.onnx --clock 80MHz", "--clock needs a target with a core"),
        ("check m.onnx --approximate all", "--approximate applies only where a .tflite file is imported"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(command, message):
    net = onnx_models.Net()
    Path("m.onnx").write_bytes(net.model(net.Tanh(net.input(1, 3))).SerializeToString())
    np.save("x.npy", np.float32([[0.5, 0.25, 0.1], [0.1, 1.5, 0.25]]))
    Path("suite.toml").write_text('devices = ["sim"]\n[[model]]\npath = "m.onnx"\n')
    assert message in cli(*shlex.split(command), status=2).err


def test_the_options_of_gdb_need_one_such_device_among_several():
    require_gdb(["host", "GDB://localhost:3333"], ram=RAM)
    with pytest.raises(td.UsageError, match="not for host, sim"):
        require_gdb(["host", "sim"], ram=RAM)
    with pytest.raises(td.UsageError, match="only for a gdb"):
        td.open_device("sim", target="cortex-m4")
