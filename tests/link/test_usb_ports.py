"""What USB serial ports and their boards do with DTR and RTS, and when they reset."""

import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.boards import accumulator, cable, ints, look_up, serve, table_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.link import line


class Board:
    """Mute unless DTR is asserted, as TinyUSB is. Its reset circuit is an ESP32 board's."""

    def __init__(self):
        self.levels, self.resets, self.woke, self.is_in_loader = (False, False), 0, 0.0, False

    def sees(self, dtr, rts):
        if self.levels == (False, True) and (dtr, rts) != self.levels:
            self.resets, self.woke = self.resets + 1, time.monotonic()
        self.is_in_loader |= (dtr, rts) == (True, False) and time.monotonic() - self.woke < 0.05
        self.levels = dtr, rts

    def talks(self):
        return self.levels[0] and not self.is_in_loader


class CapacitorBoard(Board):
    """Resets as DTR is asserted, as an Arduino does."""

    def sees(self, dtr, rts):
        self.resets += dtr and not self.levels[0]
        self.levels = dtr, rts


class WiredBoard(CapacitorBoard):
    """Stays in reset while DTR is asserted."""

    def talks(self):
        return not self.levels[0]


def plug_in(board, machine, monkeypatch, is_windows):
    class Port(line._SocketPort):
        def open(self):
            self.port = machine.url
            super().open()
            if is_windows:  # one after the other
                board.sees(False, self.rts)
            board.sees(self.dtr, self.rts)

        def _update_dtr_state(self):
            if self.is_open:
                board.sees(self.dtr, self.rts)

        def _update_rts_state(self):
            if self.is_open and not is_windows:  # usbser.sys keeps it until DTR is written
                board.sees(self.dtr, self.rts)

        def read(self, size):
            data = super().read(size)
            return data if board.talks() else b""

    monkeypatch.setattr(line, "_NativePort", Port)
    monkeypatch.setattr(
        line, "sys", SimpleNamespace(platform="win32" if is_windows else "linux"), raising=False
    )


@pytest.mark.parametrize("is_windows", [False, True], ids=["linux", "windows"])
@pytest.mark.parametrize(
    ("kind", "reset", "is_reset"),
    [(Board, "none", False), (Board, "rts", True), (CapacitorBoard, "dtr", True), (WiredBoard, "dtr", True)],
)
def test_a_board_is_reset_only_if_asked_and_can_talk_afterwards(
    kind, reset, is_reset, is_windows, monkeypatch
):
    board = kind()
    with serve() as machine:
        plug_in(board, machine, monkeypatch, is_windows)
        with open_device("COM3", reset=reset, timeout=2) as device:
            assert device.load(accumulator()).run({"x": ints(4)})["y"] == 4
    assert (board.resets > 0) == is_reset


def reappear(link, proxy, seconds=0.3):
    link.unlink()
    timer = threading.Timer(seconds, link.symlink_to, [proxy.path])
    timer.start()
    return timer


def test_a_port_that_vanishes_with_a_reset_is_opened_again(tmp_path, caplog):
    graph, table = table_graph(100)
    link = tmp_path / "usb-board"
    with cable() as first, cable() as second, cable() as third:
        link.symlink_to(first.path)
        with open_device(str(link)) as device:
            stateless = device.load(graph)
            first.unplug()
            reappear(link, second)
            time.sleep(0.1)
            assert look_up(stateless, 7) == table[7]
            assert "went away and came back" in caplog.text

            stateful = device.load(accumulator())
            stateful.run({"x": ints(1)})
            second.unplug()
            reappear(link, third)
            time.sleep(0.1)
            with pytest.raises(DeviceError, match="state is lost"):
                stateful.run({"x": ints(1)})


def test_a_port_that_vanishes_during_the_reset_pulse(tmp_path, monkeypatch):
    link = tmp_path / "usb-board"

    def vanish(port):
        if port.is_open and link.is_symlink() and str(link.readlink()) == first.path:
            reappear(link, second)
            raise OSError(5, "Input/output error")

    monkeypatch.setattr(
        line._NativePort, "_update_rts_state", lambda port: None if port.rts else vanish(port)
    )
    with cable() as first, cable() as second:
        link.symlink_to(first.path)
        with open_device(str(link), reset="rts") as device:
            assert device.load(accumulator()).run({"x": ints(4)})["y"] == 4
        assert not first.to_device.carried


def test_a_board_is_followed_to_its_new_name_and_a_stranger_is_left_alone(tmp_path, monkeypatch):
    def listed(name, serial_number):
        return SimpleNamespace(device=name, vid=0x2E8A, pid=10, serial_number=serial_number, location="1-2")

    graph, table = table_graph(100)
    link = tmp_path / "ttyACM0"
    with cable() as first, cable() as stranger, cable() as second:
        ports = [listed(first.path, "ours")]
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
        link.symlink_to(first.path)
        with open_device(str(link)) as device:
            model = device.load(graph)
            first.unplug()
            reappear(link, stranger, 0).join()
            ports[:] = [listed(str(link), "theirs"), listed(second.path, "ours")]
            time.sleep(0.1)
            assert look_up(model, 7) == table[7]
        assert not stranger.to_device.carried


def test_a_port_that_stays_away(tmp_path):
    link = tmp_path / "usb-board"
    with cable() as proxy:
        link.symlink_to(proxy.path)
        with open_device(str(link), timeout=1) as device:
            link.unlink()
            proxy.unplug()
            time.sleep(0.1)
            for _ in range(2):
                with pytest.raises(DeviceError, match="unplugged"):
                    device.load(accumulator())
