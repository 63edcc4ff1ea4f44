"""Names, options, and what is said when a port cannot be used."""

import logging
import os
import random
import select
import socket
import threading
import time
from types import SimpleNamespace

import pytest
import serial
import serial.rfc2217

from tests.support.boards import accumulator, cable, ints, serve
from tests.support.proxy import Proxy
from tosa_deploy.device.registry import BUILT_IN, open_device
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.link.framing import FrameReader, encode_frame
from tosa_deploy.link.line import list_ports


def adds(device):
    with device:
        return device.load(accumulator()).run({"x": ints(4)})["y"].item() == 4


@pytest.mark.parametrize("name", ["SIM", " Host "])
def test_our_names_take_any_letter_case(name):
    assert adds(open_device(name))


@pytest.mark.parametrize("name", ["qemu:cortex-m3", "hots", ""])
def test_a_mistyped_name_lists_the_valid_ones(name):
    with pytest.raises(UsageError, match=", ".join(BUILT_IN)):
        open_device(name)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("host", {"baud": 0}, "baud rate must be"),
        ("host", {"timeout": 0}, "timeout must be"),
        ("host", {"timeout": float("nan")}, "timeout must be"),
        ("host", {"reset": "cts"}, "none, dtr, rts"),
        ("host", {"backend": "npu"}, "no back end 'npu'; choose from: tosa-deploy"),
        ("nonsense://x", {}, "nonsense"),
        ("socket://127.0.0.1", {}, "HOST:PORT"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(UsageError, match=message):
        open_device(name, **options)


def test_a_port_that_is_not_there_or_is_no_port(tmp_path):
    with pytest.raises(DeviceError, match="no such port"):
        open_device(str(tmp_path / "ttyACM0"))
    (tmp_path / "file").touch()
    with pytest.raises(DeviceError, match="not a serial port"):
        open_device(str(tmp_path / "file"))


def test_nothing_listening():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceError, match="nothing is listening"):
            open_device(f"socket://127.0.0.1:{unused.getsockname()[1]}")


def test_a_busy_port():
    with cable() as proxy:
        with open_device(proxy.path), pytest.raises(DeviceError, match="the port is busy"):
            open_device(proxy.path)
        assert adds(open_device(proxy.path))


def test_no_permission():
    with cable() as proxy:
        open_device(proxy.path).close()  # imports all that is needed while we still may
        os.chmod(proxy.path, 0)  # noqa: PTH101
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            with pytest.raises(DeviceError, match=r"permission denied.*dialout"):
                open_device(proxy.path)
        finally:
            os.seteuid(user)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda data: b"", r"no answer.*baud rate \(now 9600"),
        (lambda data: random.Random(0).randbytes(40), r"bytes of noise.*baud rate \(now 9600"),
        (lambda data: b"login: \r\n", "prints text but does not answer.*'login: '"),
        (lambda data: data, "only echoes"),
    ],
    ids=["silence", "wrong baud rate", "another program", "loopback"],
)
def test_what_is_heard_instead_of_a_device(answer, message):
    with Proxy() as proxy:
        proxy.to_device.filter = lambda data: proxy.to_host.put(answer(data)) or b""
        with pytest.raises(DeviceError, match=message):
            open_device(proxy.path, baud=9600, timeout=1)


def test_a_banner_from_before_the_port_was_opened_is_logged():
    lines = []
    with cable() as proxy:
        proxy.to_host.put(b"ROM 1.0\n")
        while proxy.to_host.queue:
            time.sleep(0.01)
        open_device(proxy.path, log=lines.append).close()
    assert lines == ["ROM 1.0"]


def test_another_protocol_version():
    reader = FrameReader(print)

    def as_version_two(data):
        return b"".join(encode_frame(body[:8] + b"\x02" + body[9:]) for body in reader.feed(data))

    with cable() as proxy:
        proxy.to_host.filter = as_version_two
        with pytest.raises(DeviceError, match="speaks protocol version 2"):
            open_device(proxy.path)


def test_the_hex_trace(caplog):
    with caplog.at_level(logging.DEBUG, "tosa_deploy.device.session"):
        open_device("host").close()
    assert any(line.startswith("> HELLO    c1 ") for line in caplog.messages)
    assert any(line.startswith("<          c1 ") for line in caplog.messages)


def serve_rfc2217(listener, port, signals):
    """pyserial's own server side, in front of a board. Records each state of DTR and RTS."""
    with listener.accept()[0] as client:
        manager = serial.rfc2217.PortManager(port, SimpleNamespace(write=client.sendall))
        while True:
            if port in select.select([client, port], [], [])[0]:
                client.sendall(b"".join(manager.escape(port.read(4096))))
            elif data := client.recv(4096):
                port.write(b"".join(manager.filter(data)))
                signals.append((port.dtr, port.rts))
            else:
                return


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("reset", "pulse"), [("DTR", (True, False)), ("rts", (False, True))])
def test_a_remote_port_with_a_reset_pulse(reset, pulse):
    signals = []
    with (
        serve() as machine,
        serial.serial_for_url(machine.url, timeout=0) as port,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = threading.Thread(target=serve_rfc2217, args=(listener, port, signals), daemon=True)
        server.start()
        assert adds(open_device(f"rfc2217://127.0.0.1:{listener.getsockname()[1]}", reset=reset))
        server.join()
    assert pulse in signals
    assert signals[-1] == (True, False)


def test_a_reset_on_a_port_without_modem_lines():
    with Proxy() as proxy, pytest.raises(DeviceError, match=r"cannot reset .* through DTR"):
        open_device(proxy.path, reset="dtr")


def test_ports_are_listed_in_order(monkeypatch):
    found = [
        SimpleNamespace(device="/dev/ttyS0", description="n/a", hwid="n/a"),
        SimpleNamespace(device="/dev/ttyACM0", description="STLink", hwid="USB VID:PID=0483:374B"),
    ]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: found)
    listed = [(port.name, port.description) for port in list_ports()]
    assert listed == [("/dev/ttyACM0", "STLink; USB VID:PID=0483:374B"), ("/dev/ttyS0", "")]
