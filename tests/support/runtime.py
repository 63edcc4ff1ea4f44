"""The C runtime as a shared library, for tests of its API and of programs, with no link in between."""

import ctypes
import hashlib
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from tests.support.shared import ROOT
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.emit import kernel_table as firmware
from tosa_deploy.compiler.program import decode_array, encode_array

FIRMWARE = ROOT / "firmware_stubs"
WARNINGS = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
_RUNTIME_BYTES = 1024  # more than a td_runtime takes

Poll = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        ("poll", Poll),
        ("poll_context", ctypes.c_void_p),
        ("loop_limit", ctypes.c_uint32),
        ("custom_kernels", ctypes.c_void_p),
        ("custom_kernel_count", ctypes.c_uint32),
    )


class _Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_uint32))


def build(compiler, flags, extra_sources=(), kernels=None):
    """Compiles the portable runtime, once for each state of its sources. Gives the file made."""
    table = firmware.kernel_table("portable", kernels)
    sources = [*firmware.source_files(FIRMWARE, "portable"), *extra_sources]
    headers = sorted(path for folder in firmware.INCLUDE_FOLDERS for path in (FIRMWARE / folder).rglob("*.h"))
    digest = hashlib.sha256(repr((compiler, flags, table)).encode())
    for path in [*sources, *headers]:
        digest.update(path.read_bytes())
    output = Path(tempfile.gettempdir()) / f"tosa-deploy-runtime-{digest.hexdigest()[:16]}"
    with FileLock(f"{output}.lock"), tempfile.TemporaryDirectory() as folder:
        if not output.exists():
            Path(folder, "table.c").write_text(table)
            includes = [f"-I{FIRMWARE / name}" for name in firmware.INCLUDE_FOLDERS]
            command = [compiler, *WARNINGS, *includes, *sources, "table.c", *flags, "-o", "built"]
            subprocess.run(command, cwd=folder, check=True)
            Path(folder, "built").rename(output)
    return output


@cache
def library():
    loaded = ctypes.CDLL(str(build("cc", ("-O1", "-shared", "-fPIC"))))
    for function in (loaded.td_input, loaded.td_output, loaded.td_variable):
        function.restype = _Tensor
    loaded.td_variable_is_initialised.restype = ctypes.c_bool
    return loaded


def aligned(size, shift=0):
    """Memory that is not zero, `shift` bytes past a 16-byte boundary."""
    memory = np.full(size + 32, 0xA5, np.uint8)
    return memory[-memory.ctypes.data % 16 + shift :][:size]


class Runtime:
    """A td_runtime. `status` is what td_load gave; `call` runs any other function on it."""

    def __init__(self, data, arena_bytes, options=None, shift=0):
        self._state = (ctypes.c_uint32 * (_RUNTIME_BYTES // 4))()
        self._options = options or Options()
        self._program = aligned(len(data), shift)
        self._program[:] = np.frombuffer(data, np.uint8)
        self.arena = aligned(arena_bytes + 1)
        regions = (
            *(ctypes.c_void_p(self._program.ctypes.data), ctypes.c_size_t(len(data))),
            *(ctypes.c_void_p(self.arena.ctypes.data), ctypes.c_size_t(arena_bytes)),
        )
        self.status = self.call("td_load", *regions, ctypes.byref(self._options))

    def call(self, name, *arguments):
        return getattr(library(), name)(self._state, *arguments)

    @property
    def arena_bytes(self):
        return self._state[0]

    @property
    def step_count(self):
        return self._state[1]

    @property
    def step(self):
        return self._state[2]

    def write(self, placed, array):
        self.arena[placed.offset :][: placed.size] = np.frombuffer(encode_array(array), np.uint8)

    def read(self, placed):
        return decode_array(placed.tensor, self.arena[placed.offset :][: placed.size].tobytes())


class _Memory(ctypes.Structure):
    _fields_ = (
        ("scratch", ctypes.c_void_p),
        ("scratch_bytes", ctypes.c_size_t),
        ("state", ctypes.c_void_p),
        ("state_bytes", ctypes.c_size_t),
    )


class Apart(Runtime):
    """Loaded by td_load_apart. The scratch and the state each have one byte more, which must stay 0xA5."""

    def __init__(self, data, scratch_bytes, state_bytes):
        self._state = (ctypes.c_uint32 * (_RUNTIME_BYTES // 4))()
        self._program = aligned(len(data))
        self._program[:] = np.frombuffer(data, np.uint8)
        self.scratch, self.state = aligned(scratch_bytes + 1), aligned(state_bytes + 1)
        memory = _Memory(self.scratch.ctypes.data, scratch_bytes, self.state.ctypes.data, state_bytes)
        program = (ctypes.c_void_p(self._program.ctypes.data), ctypes.c_size_t(len(data)))
        self.status = self.call("td_load_apart", *program, ctypes.byref(memory), None)

    @property
    def needs(self):
        """The bytes of scratch and of state."""
        return self._state[4], self._state[3]


class Loaded(Runtime):
    """A graph, compiled and loaded."""

    def __init__(self, graph, optimize="none", options=None, missing=()):
        self.program = compile_graph(graph, "portable", optimize, missing)
        super().__init__(self.program.data, self.program.arena_bytes, options)
        assert self.status == 0, f"td_load gave {self.status} at step {self.step}"

    def invoke(self, *arrays):
        """Gives td_invoke's status."""
        for placed, array in zip(self.program.inputs, arrays, strict=True):
            self.write(placed, array)
        return self.call("td_invoke")

    def run(self, *arrays):
        status = self.invoke(*arrays)
        assert status == 0, f"td_invoke gave {status} at step {self.step}"
        assert self.arena[-1] == 0xA5, "the program wrote past its arena"
        return [self.read(placed) for placed in self.program.outputs]
