"""A board that is caught at a bad moment, and a command that is cut short."""

import struct
from contextlib import closing

import pytest

import tosa_deploy as td
from tests.support.boards import MISHAPS, accumulator, ints, mishap_graph, needs_board
from tests.support.gdb_servers import RAM, qemu, qemu_with
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.link.gdb.packets import Connection
from tosa_deploy.link.gdb.server import GdbServer

pytestmark = needs_board("qemu:cortex-m4")

M4_RAM = RAM["cortex-m4"]


@pytest.mark.parametrize(
    ("packet", "is_reset"),
    [(b"vCont?", False), (b"m", False), (b"M", True), (b"Z0", True), (b"vCont;c", True)],
)
def test_ctrl_c_before_a_reply_still_gives_the_board_back(packet, is_reset, monkeypatch):
    send, sent = Connection.send, []

    def interrupted(self, body):
        send(self, body)
        sent.append(body)
        if body.startswith(packet) and sum(one.startswith(packet) for one in sent) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Connection, "send", interrupted)
    with qemu("cortex-m4") as served:
        with pytest.raises(KeyboardInterrupt):
            td.open_device(served.url, ram=M4_RAM)
        assert sent[-1] == b"D"
        assert not is_reset or served.boots()


def test_an_interrupt_handler_may_finish_first(caplog):
    """In the handler, SysTick could not count past its 24 bits."""
    with qemu("cortex-m4", program="other_program_in_handler.c") as served:
        with closing(GdbServer("127.0.0.1", served.port, 10, print)) as server:
            server.write_word(0x2010_0000, 1)
        with open_device(f"{served.url}?reset=no", ram=M4_RAM, firmware=MISHAPS) as device:
            ticks = device.load(mishap_graph("burn")).profile({"m": ints(12_000_000)}).total
    assert ticks == pytest.approx(19_200_000, rel=1e-4)
    assert "handler" not in caplog.text


def test_a_handler_that_never_ends_is_named(caplog):
    with (
        qemu("cortex-m4", program="other_program_in_handler.c") as served,
        td.open_device(f"{served.url}?reset=no", ram=M4_RAM) as device,
    ):
        assert device.load(accumulator()).run({"x": ints(3)})["y"] == 3
    assert "stays in the handler of exception 14" in caplog.text


def run_until(served, pc):
    with closing(GdbServer("127.0.0.1", served.port, 10, print)) as server:
        while server.register("pc") != pc:
            server.resume()
            server.wait(0.01)
            server.halt()


def test_a_core_that_the_server_cannot_wake(tmp_path):
    """Its program is a WFI at address 8, and a branch back."""
    (tmp_path / "sleep.bin").write_bytes(struct.pack("<3I", 0x2000_4000, 9, 0xE7FD_BF30))
    with qemu_with("-M", "mps2-an386", "-kernel", tmp_path / "sleep.bin") as served:
        run_until(served, pc=10)
        with pytest.raises(DeviceError, match=r"may be asleep.*leave out reset=no"):
            td.open_device(f"{served.url}?reset=no", ram=M4_RAM, timeout=2)


@pytest.mark.parametrize(
    ("table", "ram"),
    [(0, "0x0:32K"), (0, "0x4000:32K"), (0x10_0000, "0x100000:32K"), (0x10_0000, "0x0:32K")],
    ids=["its table", "its middle", "behind a boot loader", "the boot loader"],
)
def test_no_part_of_the_boards_program_is_taken_for_ram(table, ram, tmp_path):
    """Each program starts 64 KiB after its table. The first sets VTOR, and loops."""
    image = bytearray(0x11_0000)
    for at in (0, table):
        struct.pack_into("<2I", image, at, 0x2000_4000, at + 0x1_0001)
    struct.pack_into("<4H2I", image, 0x1_0000, 0x4801, 0x4902, 0x6001, 0xE7FE, 0xE000_ED08, table)
    (tmp_path / "far.bin").write_bytes(image)
    with qemu_with("-M", "mps2-an386", "-kernel", tmp_path / "far.bin") as served:
        run_until(served, pc=0x1_0006)
        with pytest.raises(UsageError, match="the board's own program is there"):
            td.open_device(served.url, ram=ram)
