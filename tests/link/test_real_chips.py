"""What chips do and QEMU does not. Each mock follows the chip's reference manual."""

import subprocess
from pathlib import Path

import pytest

import tosa_deploy as td
from tests.support.boards import (
    FIXTURES,
    accumulator,
    boards,
    cable,
    ints,
    look_up,
    mishap_graph,
    serve,
    table_graph,
)
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import ROOT
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.link.framing import FrameReader
from tosa_deploy.link.protocol import Command, Status

pytestmark = pytest.mark.usefixtures("scratch")

QUIRKS = BuildOptions(sources=[FIXTURES / "quirks.c"])
STUBS = ROOT / "firmware_stubs"
REGISTER = "(*(volatile uint32_t *)(address))"


class LatchingUart:
    """Holds one byte, so a frame that comes while another is being served overruns it. Then it is deaf."""

    def __init__(self, proxy):
        self.unanswered, self.is_deaf, self.busy_reports = 0, False, 0
        self._requests, self._replies = FrameReader(print), FrameReader(print)
        proxy.to_device.filter, proxy.to_host.filter = self.receive, self.send

    def receive(self, data):
        for body in self._requests.feed(data):
            self.is_deaf |= self.unanswered > 0 and body[0] != Command.HELLO
            self.unanswered += 1
        return b"" if self.is_deaf else data

    def send(self, data):
        for body in self._replies.feed(data):
            self.busy_reports += body[7] == Status.BUSY
            self.unanswered -= body[7] != Status.BUSY
        return data


@pytest.mark.parametrize("kernel", ["work", "hang"], ids=["with keep-alives", "without"])
def test_nothing_is_sent_to_an_unbuffered_uart_while_it_cannot_listen(kernel, monkeypatch):
    monkeypatch.setenv("QUIRK", "")
    monkeypatch.setattr("tosa_deploy.link.pacing._LONGEST_LATENCY_SECONDS", 10)  # a busy machine is slow
    with cable(QUIRKS, latency=0.02) as proxy:  # long enough for HELLO to be repeated
        uart = LatchingUart(proxy)
        with open_device(proxy.path, timeout=20) as device:
            assert device.load(mishap_graph(kernel)).run({"m": ints(700)})["n"] == 700
    assert not uart.is_deaf


def test_an_unbuffered_device_still_gets_a_lost_request_again(monkeypatch):
    monkeypatch.setenv("QUIRK", "")
    losses = [2]

    def lose_invokes(data):
        is_lost = data[2] == Command.INVOKE and losses[0] > 0
        losses[0] -= is_lost
        return b"" if is_lost else data

    with cable(QUIRKS) as proxy, open_device(proxy.path, timeout=3) as device:
        proxy.to_device.filter = lose_invokes
        assert device.load(accumulator()).run({"x": ints(2)})["y"] == 2
    assert losses == [0]


def run_c(source):
    Path("mock.c").write_text(source)
    includes = [f"-I{STUBS / folder}" for folder in ("include", "ports/common")]
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", *includes, "mock.c", "-o", "mock"], check=True
    )
    return subprocess.run(["./mock"], capture_output=True, timeout=30, check=True).stdout


def test_the_template_clears_an_overrun():
    """On an L4, G4 or H7 no byte is received while ORE is set, and only a write to ICR clears it."""
    template = (STUBS / "ports/template/td_port.c").read_text()
    model = """
        #include <stdint.h>
        #include <stdio.h>
        #define STM32_USART 0x40004400
        static uint32_t isr, icr, rdr;
        static volatile uint32_t *usart(uint32_t offset) {
            isr &= ~(icr & 15), icr = 0;
            if (offset == 0x24) isr &= ~32u;
            return offset == 0x1C ? &isr : offset == 0x20 ? &icr : &rdr;
        }
        static void arrive(char byte) {
            if (*usart(0x1C) & (32 | 8)) isr |= 8;
            else rdr = (uint32_t)byte, isr |= 32;
        }
    """
    program = """
        uint32_t board_ticks(void) { return 0; }
        bool td_start_cycle_counter(void) { return false; }
        bool td_link_init(const td_port *given) { return !given; }
        void td_link_poll(void) {}
        int main(void) {
            for (const char *text = "ab.c.d."; *text; text++) {
                uint8_t data[4];
                if (*text == '.') fwrite(data, 1, board_read(data, 4), stdout);
                else arrive(*text);
            }
        }
    """
    port = template.replace("(*(volatile uint32_t *)(STM32_USART + (offset)))", "(*usart(offset))")
    assert run_c(model + port + program) == b"acd"


def test_the_f405_clears_an_overrun_that_left_no_byte():
    """A byte that comes between the reads of SR and DR leaves ORE without RXNE, and the interrupt pending."""
    model = """
        #include <stdio.h>
        #include "td_board.h"
        static uint32_t sr = 8, other, has_read_sr;
        static volatile uint32_t *usart(uint32_t address) {
            if (address == 0x40011004) sr &= has_read_sr ? ~40u : ~32u;
            has_read_sr = address == 0x40011000;
            return has_read_sr ? &sr : &other;
        }
        #undef TD_REGISTER
        #define TD_REGISTER(address) (*usart(address))
        #define td_cortex_m_reset NULL
        #define td_enable_interrupt(number)
        #define td_clear_interrupt(number)
        #define td_sleep() puts("asleep")
    """
    port = (STUBS / "ports/stm32f405/td_stm32f405.c").read_text().replace('#include "td_cortex_m.h"', "")
    program = """
        int main(void) {
            uint8_t data[4];
            unsigned size = (unsigned)td_board.read(data, 4);
            printf("%u bytes, SR %u", size, sr);
        }
    """
    assert run_c(model + port + program) == b"0 bytes, SR 0"


@pytest.mark.parametrize("board", boards("qemu:cortex-m7"))
def test_the_template_starts_the_cycle_counter(board):
    """QEMU has no DWT. A Cortex-M7's takes writes only after TRCENA is set and it has been unlocked."""
    model = """
        #include "td_board.h"
        static uint32_t demcr, lock, control, count, ignored;
        static volatile uint32_t *dwt(uint32_t address) {
            bool is_open = demcr >> 24 & 1 && lock == 0xC5ACCE55;
            if (address == 0xE0001004) return count += is_open && control & 1, &count;
            if (address == 0xE0001000) return is_open ? &control : &ignored;
            return address == 0xE000EDFC ? &demcr : address == 0xE0001FB0 && demcr ? &lock : &ignored;
        }
        #define td_start_cycle_counter start_modelled_counter
        #define td_allow_unaligned_access unused_here
        #define td_link_init(port) ((void)(port), false)
    """
    setup = (
        (STUBS / "link/td_core_setup.c").read_text().partition("\n")[2].replace(REGISTER, "(*dwt(address))")
    )
    program = """
        size_t board_read(uint8_t *data, size_t capacity) { return data && capacity; }
        void board_write(const uint8_t *data, size_t size) { (void)data, (void)size; }
        uint32_t board_ticks(void) { return *dwt(0xE0001004); }
        void td_configure(td_port *given) {
            td_serve();
            td_board_print(given && board_ticks() != board_ticks() ? "counting\\n" : "stopped\\n");
        }
    """
    Path("dwt.c").write_text(model + setup + (STUBS / "ports/template/td_port.c").read_text() + program)
    lines = []
    open_device(board, firmware=BuildOptions(sources=["dwt.c"]), log=lines.append).close()
    assert lines == ["counting"]


def test_a_stopped_counter_is_an_error_wherever_it_counts(monkeypatch):
    monkeypatch.setenv("QUIRK", "stopped counter")
    suite = f"[[model]]\npath = '{EXAMPLE}'\nrandom = 2\n"
    Path("free.toml").write_text(suite)
    Path("held.toml").write_text(suite + "budget = { cycles = 1000 }")
    with serve(QUIRKS) as machine:
        assert "counter is stopped" in cli("profile", EXAMPLE, "--device", machine.url, status=3).err
        assert "counter is stopped" in cli("test", "held.toml", "--device", machine.url, status=3).err
        cli("test", "free.toml", "--device", machine.url, "--save-baseline", "costs.json", status=0)
    assert '"cycles"' not in Path("costs.json").read_text()


def test_keep_alives_need_no_counter(monkeypatch):
    monkeypatch.setenv("QUIRK", "stopped counter")
    with cable(QUIRKS) as proxy:
        uart = LatchingUart(proxy)
        with open_device(proxy.path) as device:
            device.load(mishap_graph("count")).run({"m": ints(320_000)})
    assert uart.busy_reports == 10


def test_erased_flash_is_never_read(monkeypatch):
    monkeypatch.setenv("QUIRK", "lpc55")
    with open_device("host", firmware=QUIRKS) as device:
        for size in (30_000, 90_000, 20_000):
            graph, table = table_graph(size, seed=size)
            assert look_up(device.load(graph), size - 1) == table[-1]


@pytest.mark.parametrize("system", ["freertos", "zephyr"])
def test_measuring_the_stack_spares_its_canary(system, monkeypatch):
    monkeypatch.setenv("QUIRK", system)
    with open_device("host", firmware=QUIRKS) as device:
        assert 100 < device.load(accumulator()).profile({"x": ints(1)}).stack_bytes < 16_384


@pytest.mark.parametrize("board", boards("qemu:cortex-m7", "qemu:cortex-m55"))
def test_an_arena_in_sdram_becomes_normal_memory(board):
    lines = []
    with open_device(
        board, firmware=BuildOptions(sources=[FIXTURES / "sdram.c"]), log=lines.append
    ) as device:
        assert lines == ["normal memory"]
        if board == "qemu:cortex-m55":  # QEMU's Cortex-M7 board has no memory there
            assert td.compare(EXAMPLE, device).ok
