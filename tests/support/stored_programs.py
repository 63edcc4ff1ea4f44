"""The programs that each release compiled, run over the serial protocol with no help from today's compiler.

They come from our own random graphs, picked so that between them they reach every kernel of the release.
The outputs are those of its firmware: the simulator's for integers, and close to them for floats.
"""

import json
import lzma
import struct
from contextlib import closing
from dataclasses import dataclass
from functools import cache

from flatbuffers.table import Table

from tests.support.shared import ROOT
from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.machine import NOMINAL_BAUD, Machine
from tosa_deploy.link.client import Client
from tosa_deploy.link.line import Line
from tosa_deploy.link.protocol import Region, Span, Status
from tosa_deploy.link.session import Session

STORED = ROOT / "tests/stored"
RELEASES = ("0.1.0", "0.2.0")

CUSTOM_KERNEL = ROOT / "examples/custom_kernel/count_above.c"
"""The firmware needs this, for the program that has a CUSTOM operator."""

_CALLS_SLOT, _CALL_BYTES = 18, 16  # of schema/program.fbs


@dataclass(frozen=True)
class StoredProgram:
    name: str
    core: str
    data: bytes
    runs: list
    """The inputs and the outputs of each invocation in turn, as lists of bytes."""

    @property
    def kernel_ids(self):
        table = Table(self.data, struct.unpack_from("<I", self.data)[0])
        calls = table.Offset(_CALLS_SLOT)
        return set(self.data[table.Vector(calls) :: _CALL_BYTES][: table.VectorLen(calls)])


@cache
def stored_programs(release="0.1.0"):
    entries = json.loads(lzma.decompress((STORED / release / "programs.json.xz").read_bytes()))
    return [
        StoredProgram(
            entry["name"],
            entry["name"].partition(":")[0],
            bytes.fromhex(entry["program"]),
            [[list(map(bytes.fromhex, run[key])) for key in ("inputs", "outputs")] for run in entry["runs"]],
        )
        for entry in entries
    ]


def released_kernels(release):
    """A line for each kernel that the release added: its id, name, back ends and parameters."""
    return (STORED / release / "kernels.txt").read_text().splitlines()


def programs_for(core, release="0.1.0"):
    return [program for program in stored_programs(release) if program.core in ("portable", core)]


def wrong_programs(firmware, programs):
    """The names of those that do not load, do not run or give other bytes."""
    with (
        Machine(firmware, share_ram=True) as machine,
        closing(Line(machine.url, NOMINAL_BAUD, 30)) as line,
    ):
        client = Client(Session(line, timeout=30, log=print))
        return [program.name for program in programs if not _is_right(machine, client, program)]


def _is_right(machine, client, program):
    try:
        machine.place_in_ram(program.data)
        if not (loaded := client.load(0, program.data)):
            client.write("program", [Span(Region.RAM, 0, memoryview(program.data))])
            loaded = client.load(0, program.data)
        return loaded.status == Status.OK and all(_gives(client, loaded.steps, *run) for run in program.runs)
    except DeviceError as error:
        error.add_note(f"in the stored program '{program.name}'")
        raise


def _gives(client, steps, inputs, expected):
    client.write("inputs", _spans(Region.INPUT, inputs))
    if client.invoke(0, steps).status != Status.OK:
        return False
    outputs = [bytearray(len(output)) for output in expected]
    client.read("outputs", _spans(Region.OUTPUT, outputs))
    return outputs == expected


def _spans(region, buffers):
    return [Span(region, index, memoryview(buffer)) for index, buffer in enumerate(buffers)]
