"""A Cortex-M's debug hardware, in front of QEMU's core, so that OpenOCD itself can be the GDB server.

It follows Arm's Debug Interface v5 and the Armv7-M manual. OpenOCD drives it through `remote_bitbang`.
"""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

from tosa_deploy.errors import DeviceError
from tosa_deploy.link.gdb.server import GdbServer

AIRCR, DFSR, DHCSR, DCRSR, DCRDR, DEMCR = (
    0xE000ED0C,
    0xE000ED30,
    0xE000EDF0,
    0xE000EDF4,
    0xE000EDF8,
    0xE000EDFC,
)
HALTED, BREAKPOINT, VECTOR_CATCH = 1, 2, 8
REGISTERS = [*(f"r{index}" for index in range(13)), "sp", "lr", "pc", "xpsr"]
IDCODE = 0x4BA00477


class Core:
    """Memory as a debugger sees it. BKPT halts the core if it is in the first 128 bytes of `ram_start`."""

    def __init__(self, port, ram_start):
        self.qemu = GdbServer("127.0.0.1", port, 30, print)
        self.ram_start, self.breakpoints, self.resets = ram_start, [], 0
        self.words = {
            address: self.qemu.read_word(address) for address in (0xE000ED00, 0xE000EF40, 0xE000EF44)
        }
        self.words |= {DFSR: 0, DEMCR: 0, DCRDR: 0}
        self.control, self.was_reset, self.other_registers = 0, False, {}
        self.unwritten, self.cached = (0, b""), (0, b"")
        self.run()

    def read(self, address):
        if address == DHCSR:
            if self.qemu.is_running and self.qemu.wait(0) is not None:
                self.words[DFSR] |= BREAKPOINT
                self.control |= 2
            was_reset, self.was_reset = self.was_reset, False
            return self.control | 1 << 16 | (not self.qemu.is_running) << 17 | was_reset << 25
        if address in self.words or (
            address >= 0xE0000000 and (address >> 8 != 0xE000ED or self.qemu.is_running)
        ):
            return self.words.get(address, 0)
        if address >= 0xE0000000:
            return self.qemu.read_word(address)
        self.flush()
        if not 0 <= address - self.cached[0] < len(self.cached[1]):
            self.cached = address, self.qemu.read(address, 1024 - address % 1024)
        return int.from_bytes(self.cached[1][address - self.cached[0] :][:4], "little")

    def write(self, address, data):
        value = int.from_bytes(data, "little")
        if address < 0xE0000000:
            if address != self.unwritten[0] + len(self.unwritten[1]):
                self.flush()
                self.unwritten = address, b""
            self.unwritten, self.cached = (self.unwritten[0], self.unwritten[1] + data), (0, b"")
        elif address == DHCSR:
            self.control = value & 15
            self.halt(HALTED) if value & 2 else self.run()
        elif address == DCRSR:
            self.move_register(value & 127, is_write=value >> 16)
        elif address == AIRCR and value & 5:
            self.halt(0)
            self.qemu.monitor("system_reset")
            self.resets, self.was_reset, self.cached = self.resets + 1, True, (0, b"")
            self.words[DFSR] |= VECTOR_CATCH * (self.words[DEMCR] & 1)
            self.control = self.control & ~2 | (self.words[DEMCR] & 1) << 1
            self.halt(0) if self.control & 2 else self.run()
        elif address in (DFSR, DEMCR, DCRDR):
            self.words[address] = self.words[DFSR] & ~value if address == DFSR else value

    def move_register(self, number, is_write):
        if number >= len(REGISTERS) and is_write:
            self.other_registers[number] = self.words[DCRDR]
        elif number >= len(REGISTERS):
            self.words[DCRDR] = self.other_registers.get(number, 0)
        elif is_write:
            self.qemu.set_register(REGISTERS[number], self.words[DCRDR])
        else:
            self.words[DCRDR] = self.qemu.register(REGISTERS[number])

    def flush(self):
        (address, data), self.unwritten = self.unwritten, (0, b"")
        self.qemu.write(address, data)

    def halt(self, cause):
        if self.qemu.is_running:
            self.qemu.halt()
            self.words[DFSR] |= cause

    def run(self):
        if self.qemu.is_running:
            return
        self.flush()
        code = self.qemu.read(self.ram_start, 128)
        for address in self.breakpoints:
            self.qemu.breakpoint(address, wanted=False)
        self.breakpoints = [self.ram_start + at for at in range(0, 128, 2) if code[at + 1] == 0xBE]
        for address in self.breakpoints:
            self.qemu.breakpoint(address, wanted=True)
        self.cached = 0, b""
        self.qemu.resume()


class AccessPort:
    """A debug port with one AHB access port."""

    def __init__(self, core):
        self.core, self.status, self.select, self.csw, self.tar = core, 0, 0, 0, 0

    def debug_port(self, address, value):
        """`value` is None for a read."""
        if address == 4 and value is not None:
            self.status = value & 0x50000000 | (value & 0x50000000) << 1 | self.status & ~value & 0x20
        if address == 8 and value is not None:
            self.select = value
        return {0: 0x2BA01477, 4: self.status, 8: self.select}.get(address, 0)

    def access_port(self, address, value):
        address |= self.select & 0xF0
        if self.select >> 24:
            return 0
        if address == 0 and value is not None:
            self.csw = value & ~0x20 | 0x40  # no packed transfers
        if address == 4 and value is not None:
            self.tar = value
        if address == 12:
            at, size = self.tar, 1 << (self.csw & 3)
            self.tar += size * (self.csw >> 4 & 1)
            return self.transfer(at, size, value)
        if address >> 4 == 1:
            return self.transfer(self.tar & ~15 | address & 12, 4, value)
        return {0: self.csw, 4: self.tar, 0xF8: 0xE00FF003, 0xFC: 0x24770011}.get(address, 0)

    def transfer(self, address, size, value):
        try:
            if value is None:
                return self.core.read(address & ~3)
            self.core.write(address, value.to_bytes(4, "little")[address % 4 :][:size])
        except DeviceError:
            self.status |= 0x20
        return 0


_NEXT_STATE = {
    "reset": ("idle", "reset"),
    "idle": ("idle", "select dr"),
    "select dr": ("capture dr", "select ir"),
    "select ir": ("capture ir", "reset"),
    **{
        f"{state} {path}": tuple(one if one in ("idle", "select dr") else f"{one} {path}" for one in after)
        for path in ("dr", "ir")
        for state, after in {
            "capture": ("shift", "exit1"),
            "shift": ("shift", "exit1"),
            "exit1": ("pause", "update"),
            "pause": ("pause", "exit2"),
            "exit2": ("shift", "update"),
            "update": ("idle", "select dr"),
        }.items()
    },
}


def _serve_jtag(listener, port):
    """A digit sets TCK, TMS and TDI, and R asks for TDO."""
    state, instruction, bits, length, result, clock = "reset", 0xE, 0, 1, 0, 0
    with listener.accept()[0] as client, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := client.recv(1 << 16):
            answers = bytearray()
            for letter in data:
                if letter == ord("R"):
                    answers.append(48 + (bits & 1))
                if not 48 <= letter <= 55:
                    continue
                rises, clock = letter & 4 and not clock, letter & 4
                if not rises:
                    continue
                if state.startswith("shift"):
                    bits = bits >> 1 | (letter & 1) << length - 1
                elif state == "capture ir":
                    bits, length = 1, 4
                elif state == "capture dr":
                    accesses = dict.fromkeys((8, 0xA, 0xB), (result << 3 | 2, 35))
                    bits, length = {0xE: (IDCODE, 32), **accesses}.get(instruction, (0, 1))
                state = _NEXT_STATE[state][letter >> 1 & 1]
                if state in ("reset", "update ir"):
                    instruction = 0xE if state == "reset" else bits
                elif state == "update dr" and instruction in (0xA, 0xB):
                    access = port.debug_port if instruction == 0xA else port.access_port
                    result = access((bits >> 1 & 3) * 4, None if bits & 1 else bits >> 3)
            client.sendall(answers)


@contextmanager
def openocd(served, ram_start=0x20000000):
    """OpenOCD's URL, and the core. Its map has 512 KiB of flash at 0."""
    core = Core(served.port, ram_start)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve_jtag, args=(listener, AccessPort(core)), daemon=True).start()
        script = f"""
            bindto 127.0.0.1; gdb_port 0; telnet_port disabled; tcl_port disabled
            adapter driver remote_bitbang
            remote_bitbang host 127.0.0.1; remote_bitbang port {listener.getsockname()[1]}
            transport select jtag; jtag newtap chip cpu -irlen 4 -expected-id {IDCODE:#x}
            dap create chip.dap -chain-position chip.cpu; target create chip.cpu cortex_m -dap chip.dap
            cortex_m reset_config sysresetreq; flash bank chip.flash faux 0 0x80000 0 0 chip.cpu
        """
        command = ["timeout", "120", "openocd", "-c", script]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                ports = (re.search(r"port (\d+) for gdb", line) for line in process.stderr)
                yield f"gdb://127.0.0.1:{next(filter(None, ports))[1]}", core
            finally:
                process.terminate()
                print(process.stderr.read())
                core.qemu.close()
