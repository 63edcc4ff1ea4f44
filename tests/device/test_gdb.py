"""Boards with no port, through QEMU's GDB stub and rp2040js's server."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import MISHAPS, accumulator, ints, look_up, mishap_graph, needs_board, table_graph
from tests.support.commands import EXAMPLE, cli
from tests.support.debug_port import openocd
from tests.support.gdb_servers import RAM, needs_rp2040js, qemu, qemu_with, rp2040js
from tests.support.shared import MODELS, needs_shared
from tests.support.tools import needs_programs
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import CheckError, DeviceError, UsageError

pytestmark = [needs_board("qemu:cortex-m4"), pytest.mark.usefixtures("scratch")]

M4_RAM = RAM["cortex-m4"]


@pytest.fixture(scope="module")
def m4():
    with qemu("cortex-m4") as served:
        yield served


@needs_shared
@pytest.mark.parametrize("core", RAM)
def test_kws_on_a_board_that_was_running_something_else(core):
    folder = MODELS / "kws_int8"
    with qemu(core) as served:
        board = ["--device", served.url, "--target", core, "--ram", RAM[core]]
        cli("compare", folder / "model.tosa", "--random", "1", *board, status=0)
        assert served.boots()


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m33", "cortex-m55"])
def test_the_agent_undoes_what_a_program_left_on_if_there_is_no_reset(core):
    """Halving the smallest normal number shows flush-to-zero, and a third of it the rounding."""
    builder = td.Builder()
    factors = np.float32([0.5, 1 / 3, 0.1])
    builder.output(builder.op("MUL", builder.input("x", (3,), "fp32"), factors, np.int8([0])), "y")
    values = np.float32([np.finfo(np.float32).tiny, 5, 7])
    with (
        qemu(core, program="other_program_awake.c") as served,
        td.open_device(f"{served.url}?reset=no", target=core, ram=RAM[core]) as device,
    ):
        assert device.description.core == core
        model = device.load(builder.build(), optimize="none")  # Helium's vectors always flush to zero
        assert model.run({"x": values})["y"].tobytes() == (values * factors).tobytes()


def test_the_chip_says_which_core_it_has(m4):
    with td.open_device(m4.url, ram=M4_RAM) as device:
        assert (device.description.core, device.backend.kernel_core) == ("cortex-m4", "dsp")
    with td.open_device(f"{m4.url}?target=cortex-m0plus&ram={M4_RAM}", target="cortex-m4") as device:
        assert device.description.core == "cortex-m0plus"
    with pytest.raises(UsageError, match="cannot run code for cortex-m55; give --target cortex-m4"):
        td.open_device(m4.url, target="cortex-m55", ram=M4_RAM)


def test_each_model_gets_an_agent_with_only_its_kernels_and_keeps_its_state(m4):
    graph, table = table_graph(1000)
    with td.open_device(m4.url, ram=M4_RAM) as device:
        counter = device.load(accumulator())
        assert counter.run({"x": ints(3)})["y"] == 3
        gather = device.load(graph)
        assert look_up(gather, 999) == table[999]
        [backend] = device.description.backends
        assert backend.kernel_mask == sum(1 << kernel.id for kernel in gather.payload.program.kernels)
        with pytest.raises(CheckError, match=r"the program 300,\d+ .* the RAM is 0x20000000:192K"):
            device.load(table_graph(300_000)[0])
        assert counter.run({"x": ints(4)})["y"] == 7


def test_agent_program_and_arena_may_each_have_a_region(m4):
    builder, (graph, table) = td.Builder(), table_graph(60_000)
    builder.output(
        builder.op("ADD", builder.input("x", (9000,), "int32"), np.arange(9000, dtype=np.int32)), "y"
    )
    with td.open_device(m4.url, ram=["0x21000000:40K,0x20000000:32K", "0x20100000:64K"]) as device:
        result = device.load(builder.build()).run({"x": np.ones(9000, np.int32)})["y"]
        assert device.description.arena_bytes is not None
        np.testing.assert_array_equal(result, np.arange(1, 9001))
        assert look_up(device.load(graph), 59_999) == table[-1]


@pytest.mark.parametrize(
    ("ram", "message"),
    [
        (None, "has no memory map; give --ram"),
        ("0x0:64K", "the board's own program is there, and flash is never written"),
        ("0x08000000:64K", "many chips have their flash there"),
        ("0x20000000:8M", "0x20400000 keeps no value of its own"),  # the 4 MiB are mirrored
        ("0x24000000:64K", "0x24000000 keeps no value"),
        ("0xC0000000:8M", "cannot run code from any of that RAM"),
    ],
)
def test_ram_that_is_not(m4, ram, message):
    with pytest.raises(UsageError, match=message):
        td.open_device(m4.url, ram=ram)


def test_every_command(m4):
    board = ["--device", m4.url, "--target", "cortex-m4", "--ram", M4_RAM]
    cli("run", EXAMPLE, "--random", "2", *board, status=0)
    cli("pack", EXAMPLE, "--target", "cortex-m4", "--random", "2", "-o", "p.tdpkg", status=0)
    cli("compare", "p.tdpkg", *board, status=0)
    assert cli("profile", EXAMPLE, *board, "--format", "json", status=0).json["unit"] == "cycles"
    Path("s.tosa.toml").write_text(f"[[model]]\npath = '{EXAMPLE}'\nrandom = 2\nbudget = {{ cycles = 1 }}")
    assert "over its budget" in cli("test", "s.tosa.toml", *board, status=1).out

    builder = td.Builder()
    builder.output(builder.op("ABS", builder.input("x", (1, 3), "int32")), "y")
    td.save(builder.build(), "abs.tosa")
    np.save("x.npy", np.int32([[[1, -9, 2]], [[-7, 0, 3]]]))
    np.save("labels.npy", np.int32([1, 0]))
    data = ["--inputs", "x.npy", "--labels", "labels.npy", "--format", "json"]
    assert cli("evaluate", "abs.tosa", *data, *board, status=0).json["accuracy"] == 1

    Path("test_it.py").write_text(
        "def test(tosa_device): assert tosa_device.description.core == 'cortex-m0plus'"
    )
    options = ["--tosa-device", m4.url, "--tosa-target", "cortex-m0plus", "--tosa-ram", M4_RAM]
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_it.py", *options], check=True)


def test_the_command_that_a_mismatch_leaves_opens_the_board_again(m4):
    td.save(accumulator(), "sum.tosa")
    np.savez("x.npz", x=ints(1))
    np.savez("wrong.npz", y=ints(5))
    board = ["--device", m4.url, "--ram", M4_RAM]
    cli("compare", "sum.tosa", "--inputs", "x.npz", "--expected", "wrong.npz", *board, status=1)
    (command,) = Path("tosa-failures").rglob("command.txt")
    assert "FAIL" in cli(*shlex.split(command.read_text())[1:], status=1).out


def test_a_fault_gives_its_line_and_the_board_recovers(m4):
    lines = []
    with open_device(m4.url, ram=M4_RAM, firmware=MISHAPS, log=lines.append) as device:
        model = device.load(mishap_graph("crash"))
        with pytest.raises(DeviceError, match=r"hard fault at PC 0x2.*cause 0x10000") as caught:
            model.run({"m": ints(1)})
        assert b"mishaps.c" in subprocess.check_output(
            re.search("addr2line .*", str(caught.value))[0].split()
        )
        assert model.run({"m": ints(0)})["n"] == 0
        device.load(mishap_graph("print")).run({"m": ints(1)})
    assert lines[-1] == "temperature: 21 °C"


def test_work_may_outlast_the_timeout_but_a_hang_is_found():
    """Without -icount, QEMU's SysTick keeps real time: 25 million ticks a second."""
    with (
        qemu("cortex-m4", counting=False) as served,
        open_device(served.url, ram=M4_RAM, firmware=MISHAPS, timeout=2) as device,
    ):
        assert device.load(mishap_graph("work")).run({"m": ints(8000)})["n"] == 8000
        with pytest.raises(DeviceError, match=r"stopped answering.*the core was at PC 0x2"):
            device.load(mishap_graph("hang")).run({"m": ints(600_000)})


def test_a_watchdog_is_named(m4):
    with open_device(m4.url, ram=M4_RAM, firmware=MISHAPS, timeout=2) as device:
        model = device.load(accumulator(mishap="reset"))
        model.run({"x": ints(1), "m": ints(0)})
        with pytest.raises(DeviceError, match=r"reset, perhaps by its watchdog.*state is lost"):
            model.run({"x": ints(1), "m": ints(1)})


def test_systick_counts_past_its_24_bits(m4):
    """At 32 ns for an instruction, a tick of 25 MHz is 1.25 of them."""
    with open_device(m4.url, ram=M4_RAM, firmware=MISHAPS) as device:
        model = device.load(mishap_graph("burn"))
        assert model.profile({"m": ints(25_000_000)}).total == pytest.approx(40_000_000, rel=1e-4)


def test_a_real_armv6m_core():
    """QEMU's micro:bit has a Cortex-M0. Its flash is empty but for a loop, and its RAM is made larger."""
    Path("loop.bin").write_bytes(np.uint32([0x20004000, 9, 0xE7FEE7FE]).tobytes())
    machine = ["-M", "microbit", "-global", "nrf51-soc.sram-size=32768", "-kernel", "loop.bin"]
    with (
        qemu_with(*machine) as served,
        open_device(served.url, ram="0x20000000:32K", firmware=MISHAPS) as device,
    ):
        assert device.load(accumulator()).run({"x": ints(5)})["y"] == 5
        with pytest.raises(DeviceError, match="hard fault at PC 0x2"):
            device.load(mishap_graph("misalign")).run({"m": ints(2)})


@needs_rp2040js
def test_an_independent_server():
    """It has no monitor, no breakpoints and no detach, and does not halt for a new client."""
    with rp2040js() as served:
        cli("compare", EXAMPLE, "--device", served.url, "--ram", "0x20000000:256K", status=0)
        with open_device(served.url, core="cortex-m0plus", ram="0x20000000:256K", firmware=MISHAPS) as device:
            # SUBS takes one cycle, and a branch that is taken two.
            assert device.load(mishap_graph("burn")).profile({"m": ints(100_000)}).total == pytest.approx(
                300_000, abs=2000
            )
            with pytest.raises(DeviceError, match="hard fault at PC 0x2"):
                device.load(mishap_graph("crash")).run({"m": ints(1)})


@needs_programs("openocd")
def test_openocd_itself():
    with qemu("cortex-m4", program="other_program_awake.c") as served, openocd(served) as (url, core):
        assert "give --ram" in cli("compare", EXAMPLE, "--device", url, status=2).err
        assert (core.qemu.is_running, core.resets) == (True, 0)
        with open_device(url, ram=M4_RAM, firmware=MISHAPS) as device:
            model = device.load(accumulator(mishap="crash"))
            assert model.run({"x": ints(3), "m": ints(0)})["y"] == 3
            with pytest.raises(DeviceError, match="hard fault at PC 0x2"):
                model.run({"x": ints(3), "m": ints(1)})
        assert (core.qemu.is_running, core.resets) == (True, 2)


def test_a_board_with_no_program_is_left_halted():
    with qemu_with("-M", "mps2-an386", "-S") as served:
        for _ in range(2):
            cli("compare", EXAMPLE, "--device", served.url, "--ram", M4_RAM, status=0)
