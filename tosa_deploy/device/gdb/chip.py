"""A Cortex-M behind a GDB server: what it is, and how to take it from its program and give it back."""

from contextlib import suppress
from dataclasses import replace

from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.link.gdb.server import GdbServer, MemoryAccessError
from tosa_deploy.spec.cores import CORES, Core

_CPUID = 0xE000ED00
_VTOR = 0xE000ED08
_CCR = 0xE000ED14
_ID_ISAR3 = 0xE000ED6C
_CCSIDR = 0xE000ED80
_CSSELR = 0xE000ED84
_MPU_CTRL = 0xE000ED94
_MVFR0 = 0xE000EF40
_MVFR1 = 0xE000EF44
_ICIALLU = 0xE000EF50
_DCCISW = 0xE000EF74
_DATA_CACHE, _INSTRUCTION_CACHE = 1 << 16, 1 << 17
_THUMB, _EXCEPTION_NUMBER = 1 << 24, 0x1FF

_PARTS = {
    0xC20: "cortex-m0plus",  # Cortex-M0
    0xC21: "cortex-m0plus",  # Cortex-M1
    0xC60: "cortex-m0plus",
    0xD20: "cortex-m0plus",  # Cortex-M23
    0xC23: "cortex-m3",
    0xC24: "cortex-m4",
    0xC27: "cortex-m7",
    0xD21: "cortex-m33",
    0xD31: "cortex-m33",  # Cortex-M35P
    0xD22: "cortex-m55",
    0xD23: "cortex-m85",
}
_GENERATIONS = (
    ("cortex-m0plus",),
    ("cortex-m3",),
    ("cortex-m4",),
    ("cortex-m7",),
    ("cortex-m33",),
    ("cortex-m55", "cortex-m85"),
)
"""Each runs the code of those before it."""

_WITH_CACHES = ("cortex-m7", "cortex-m55", "cortex-m85")

_RESET_COMMANDS = ("reset halt", "system_reset", "reset")
"""OpenOCD's and pyOCD's; QEMU's; J-Link's and ST-LINK's. Each leaves the core halted."""
_NO_RESET_VECTOR = 0x1FFF_FFF2
_LONGEST_PROGRAM = 16 << 20
_FIRST_STACKS, _FIRST_INSTRUCTIONS = range(0x1000_0000, 0x4000_0001, 4), range(1, 0x1000_0000, 2)
_HANDLER_TRIES, _HANDLER_SECONDS = 20, 0.005


def identify(server: GdbServer, wanted: Core | None) -> Core:
    """The core to build for: the one that is wanted, if the chip runs its code, or else the chip's own."""
    name = _part(server)
    if name is None:
        if wanted is None:
            raise UsageError("the chip does not say which core it has; give --target, such as cortex-m4")
        return wanted
    has_helium = CORES[name].backend == "helium" and _word(server, _MVFR1) >> 8 & 15 == 2
    if CORES[name].backend == "helium" and not has_helium:
        name = "cortex-m33"
    if name == "cortex-m33" and _word(server, _ID_ISAR3) >> 4 & 15 < 3:  # no DSP extension
        name = "cortex-m3"
    core = wanted or CORES[name]
    if _generation(core.name) > _generation(name):
        raise UsageError(f"the chip cannot run code for {core.name}; give --target {name}")
    if core.backend == "dsp" and not _word(server, _MVFR0) >> 4 & 15:  # the FPU is an option
        flags = [flag for flag in core.flags.split() if not flag.startswith("-mfpu")]
        return replace(core, flags=" ".join(flags).replace("=hard", "=soft"))
    return core


def _part(server: GdbServer) -> str | None:
    return _PARTS.get(_word(server, _CPUID) >> 4 & 0xFFF)


def _generation(name: str) -> int:
    return next(index for index, names in enumerate(_GENERATIONS) if name in names)


def _word(server: GdbServer, address: int) -> int:
    try:
        return server.read_word(address)
    except MemoryAccessError:
        return 0


def program_places(server: GdbServer) -> list[range]:
    """What is known of the board's own program, which is nearly always in flash: its table to its start."""
    places = []
    for table in {_word(server, _VTOR), *([0] if _has_table_at_zero(server) else [])}:
        if start := _word(server, table + 4) & ~1:
            places += [range(table, table + 8), range(start, start + 2)]
            if 0 < start - table < _LONGEST_PROGRAM:
                places.append(range(table, start))
    return places


def _has_table_at_zero(server: GdbServer) -> bool:
    """A boot loader's, or a mirror of the flash. An M7 has RAM there, whose noise must not pass for one."""
    stack, start = _word(server, 0), _word(server, 4)
    return stack in _FIRST_STACKS and start in _FIRST_INSTRUCTIONS


def reset(server: GdbServer) -> str | None:
    """The command that reset the board, if any did. The proof is that the PC has changed."""
    pc = server.register("pc")
    server.set_register("pc", _NO_RESET_VECTOR)
    for command in _RESET_COMMANDS:
        server.monitor(command)
        if server.register("pc") != _NO_RESET_VECTOR:
            return command
    server.set_register("pc", pc)
    return None


def leave_handler(server: GdbServer) -> int:
    """Runs the program until it is halted outside any handler. Gives the exception that it stays in, or 0.

    The agent would keep the handler's priority, which can block SysTick and turn a fault into a lock-up.
    """
    for _ in range(_HANDLER_TRIES):
        if not server.register("xpsr") & _EXCEPTION_NUMBER:
            return 0
        server.resume()
        if server.wait(_HANDLER_SECONDS) is None:
            server.halt()
    return server.register("xpsr") & _EXCEPTION_NUMBER


def prepare_for_loading(server: GdbServer) -> None:
    """Turns off what would get between the debugger's writes and the core. An emulator ignores these."""
    with suppress(MemoryAccessError):
        ccr = server.read_word(_CCR) if _part(server) in _WITH_CACHES else 0
        if ccr & (_DATA_CACHE | _INSTRUCTION_CACHE):
            server.write_word(_CCR, ccr & ~(_DATA_CACHE | _INSTRUCTION_CACHE))
            server.write_word(_ICIALLU, 0)
        if ccr & _DATA_CACHE:
            _flush_data_cache(server)
        if server.read_word(_MPU_CTRL) & 1:
            server.write_word(_MPU_CTRL, 0)


def _flush_data_cache(server: GdbServer) -> None:
    """Or the last program's dirty lines would land on the agent. These caches have 64 KiB at most."""
    server.write_word(_CSSELR, 0)
    geometry = server.read_word(_CCSIDR)
    line_bits, last_way, last_set = (geometry & 7) + 4, geometry >> 3 & 3, geometry >> 13 & 0x1FF
    for way in range(last_way + 1):
        for index in range(last_set + 1):
            server.write_word(_DCCISW, way << 32 - last_way.bit_length() | index << line_bits)


def jump(server: GdbServer, address: int) -> None:
    """Privileged, with interrupts masked, and outside any IT block."""
    for name, value in (("primask", 1), ("control", 0)):
        if server.has_register(name):
            server.set_register(name, value)
    server.set_register("xpsr", server.register("xpsr") & _EXCEPTION_NUMBER | _THUMB)
    server.set_register("pc", address)


def release(server: GdbServer, reset_routine: int | None) -> None:
    """Resets the board and lets its own program run. `reset_routine` is the agent's, if it is there."""
    with suppress(DeviceError):  # the server may have gone, or may hang up at once
        command = reset(server)
        if command is None and reset_routine is not None:
            jump(server, reset_routine)
            server.resume()
            server.wait(0.05)
            return
        # A board with no program would lock up at once, and that ends QEMU.
        if server.register("xpsr") & _THUMB:
            server.detach()
