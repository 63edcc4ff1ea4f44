"""What differs between GDB servers, and what is said when one cannot be used."""

import random
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

import tosa_deploy as td
from tests.support.boards import accumulator, ints, needs_board
from tests.support.gdb_dialects import Dialect, OpenOcd, PyOcd, Terse, packet, speaking, with_runs
from tests.support.gdb_servers import qemu
from tosa_deploy.device.gdb import chip
from tosa_deploy.device.gdb.address import parse_ram
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.link.gdb.documents import parse_registers
from tosa_deploy.link.gdb.packets import expand_runs
from tosa_deploy.spec.cores import CORES

RAM = "0x20000000:64K"
needs_qemu = needs_board("qemu:cortex-m4")


@contextmanager
def board(dialect):
    with qemu("cortex-m4", program="other_program_awake.c") as served, speaking(dialect, served) as url:
        yield url


def adds(url, **options):
    with td.open_device(url, **options) as device:
        return device.load(accumulator()).run({"x": ints(4)})["y"].item() == 4


def written(dialect):
    return [int(request[1:].split(b",")[0], 16) for request in dialect.requests if request[:1] == b"M"]


@needs_qemu
@pytest.mark.parametrize(
    ("dialect", "last_commands"),
    [
        (Dialect(), ["system_reset", "reset"]),
        (Terse(), ["reset", "resume"]),
        (OpenOcd(), ["reset halt", "resume"]),
    ],
    ids=["minimal", "terse", "openocd"],
)
def test_each_dialect(dialect, last_commands):
    with board(dialect) as url:
        assert adds(url, ram=RAM)
    assert dialect.monitored[-2:] == last_commands
    assert not dialect.too_long
    assert all(address in parse_ram(RAM)[0] for address in written(dialect))
    assert not [request for request in dialect.requests if request.startswith(b"vFlash")]


@needs_qemu
def test_the_agent_resets_a_board_whose_server_cannot():
    with qemu("cortex-m4", program="other_program_awake.c") as served:
        with speaking(Dialect(), served) as url:
            assert adds(url, ram=RAM)
        assert served.boots()


@needs_qemu
def test_the_ram_comes_from_the_map_less_mirrors_peripherals_and_what_is_not_there():
    entries = [("flash", 0, 0x80000), ("ram", 0x20400000, 0x8000), ("ram", 0x24000000, 0x10000)]
    entries += [("ram", 0x20000000, 0x8000), ("ram", 0x20008000, 0x8000), ("ram", 0x40004000, 0x1000)]
    dialect = PyOcd(*entries)
    with board(dialect) as url, td.open_device(url) as device:
        with pytest.raises(td.CheckError, match=r"the RAM is 0x20000000:64K\b(?!,)"):
            device.load(accumulator(100_000))
        assert device.load(accumulator(2000)).run({"x": ints(*range(2000))})["y"][-1] == 1999
    assert all(0x20000000 <= address < 0x40000000 for address in written(dialect))


@needs_qemu
@pytest.mark.parametrize(
    ("ram", "message"),
    [(None, "calls all but the flash RAM.*give --ram"), ("0x40000:512K", "map has flash there")],
)
def test_a_refusal_writes_nothing_and_resets_nothing(ram, message):
    dialect = OpenOcd()
    with board(dialect) as url, pytest.raises(UsageError, match=message):
        td.open_device(url, ram=ram)
    assert (written(dialect), dialect.monitored) == ([], ["resume"])


class Chip:
    """A core's system registers."""

    def __init__(self, part, **words):
        self.words = {0xE000ED00: 0x410F0000 | part << 4} | {
            int(key[1:], 16): one for key, one in words.items()
        }
        self.writes = []

    def read_word(self, address):
        return self.words.get(address, 0)

    def write_word(self, address, value):
        self.writes.append((address, value))


@pytest.mark.parametrize(
    ("server", "name", "has_fpu"),
    [
        (Chip(0xC24, xE000EF40=0x10110021), "cortex-m4", True),
        (Chip(0xC24), "cortex-m4", False),  # an nRF52810
        (Chip(0xD21, xE000ED6C=0x01111131), "cortex-m33", False),
        (Chip(0xD21, xE000ED6C=0x01111110, xE000EF40=0x10110021), "cortex-m3", False),
        (Chip(0xD22, xE000ED6C=0x01111131, xE000EF40=0x10110221, xE000EF44=0x12100011), "cortex-m33", True),
        (Chip(0xD20), "cortex-m0plus", False),
    ],
)
def test_a_chip_without_an_optional_unit_gets_code_that_needs_none(server, name, has_fpu):
    core = chip.identify(server, None)
    assert (core.name, "hard" in core.flags, "-mfpu" in core.flags) == (name, has_fpu, has_fpu)


def test_an_unknown_chip_needs_a_target():
    assert chip.identify(Chip(0x123), CORES["cortex-m33"]) is CORES["cortex-m33"]
    with pytest.raises(UsageError, match="give --target"):
        chip.identify(Chip(0x123), None)


def test_a_data_cache_that_was_left_on_is_flushed_line_by_line():
    """A Cortex-M7's 16 KiB: four ways of 128 sets, with the way in bits 31:30 and the set from bit 5."""
    server = Chip(0xC27, xE000ED14=0x70200, xE000ED80=0xF00FE019, xE000ED94=5)
    chip.prepare_for_loading(server)
    assert (server.writes[0], server.writes[-1]) == ((0xE000ED14, 0x40200), (0xE000ED94, 0))
    flushed = [value for address, value in server.writes if address == 0xE000EF74]
    assert sorted(flushed) == [way << 30 | line << 5 for way in range(4) for line in range(128)]


def test_runs():
    assert expand_runs(b"0* ") == b"0000"  # the manual's example
    assert expand_runs(b'f0*"0**a') == b"f" + b"0" * 20 + b"a"
    generator = random.Random(0)
    for _ in range(200):
        body = b"".join(generator.choice([b"0", b"f", b"a"]) * generator.randrange(12) for _ in range(9))
        assert expand_runs(with_runs(body)) == body


def test_registers_are_counted_across_included_files():
    documents = {
        "target.xml": b'<target><xi:include href="a"/><reg name="xPSR" bitsize="32"/></target>',
        "a": b'<feature><reg name="r0" bitsize="32"/><reg name="primask" bitsize="1" regnum="24"/></feature>',
    }
    found = {name: (one.number, one.size) for name, one in parse_registers(documents.get).items()}
    assert found == {"r0": (0, 4), "primask": (24, 1), "xpsr": (25, 4)}
    with pytest.raises(DeviceError, match="includes over"):
        parse_registers(lambda name: b'<xi:include href="target.xml"/>')


def test_how_ram_is_written():
    wanted = (range(0x24000000, 0x24100000), range(0x20000000, 0x20030000))
    assert parse_ram(["0X2400_0000 : 1MiB, 0x20020000:64kb", "536870912:0x20000"]) == wanted


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("gdb://127.0.0.1", {}, "gdb://HOST:PORT"),
        ("gdb://127.0.0.1:99999", {}, "gdb://HOST:PORT"),
        ("gdb://127.0.0.1:{}?baud=1", {}, "choose from target, ram, reset"),
        ("gdb://127.0.0.1:{}?reset=halt", {}, "choose from yes, no"),
        ("gdb://127.0.0.1:{}", {"ram": "192K"}, "ADDRESS:SIZE, such as"),
        ("gdb://127.0.0.1:{}", {"ram": 5}, "ADDRESS:SIZE, such as"),
        ("gdb://127.0.0.1:{}", {"ram": "0x20000000:0"}, "16 bytes or more"),
        ("gdb://127.0.0.1:{}", {"ram": "0x20000000:4096M"}, "end by 0xe0000000"),
        ("gdb://127.0.0.1:{}", {"ram": [RAM, "0x20008000:1M"]}, "overlap"),
        ("gdb://127.0.0.1:{}", {"target": "rv32"}, "is for Cortex-M cores"),
        ("GDB://127.0.0.1:{}", {}, "connection refused; start the GDB server"),
    ],
)
def test_bad_addresses(url, options, message):
    with socket.socket() as unused, pytest.raises(td.Error, match=message):
        unused.bind(("127.0.0.1", 0))
        td.open_device(url.format(unused.getsockname()[1]), **options)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"", "no answer to the GDB packet 'qSupported"),
        (b"Open On-Chip Debugger\r\n> ", "is it a GDB server"),
        (None, "closed the connection"),
        (packet(b"W00"), "its target has gone"),
        (packet(b"l<target>;qXfer:features:read+"), "target.xml is not XML"),
        (packet(b'l<reg name="rip" bitsize="64"/><!--;qXfer:features:read+;-->'), "no Cortex-M"),
    ],
)
def test_what_answers_instead_of_a_server(answer, message):
    def serve():
        with listener.accept()[0] as client, suppress(OSError):
            while (data := client.recv(4096)) and answer is not None:
                client.sendall(answer * data.count(b"$"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(DeviceError, match=f"^gdb://127.0.0.1.*{message}"):
            td.open_device(f"gdb://127.0.0.1:{listener.getsockname()[1]}", timeout=0.5)
