"""Arm's reference model, from `tosa-tools`, as a device: a second opinion that shares no code with ours."""

import importlib.util
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_deploy.checker import check
from tosa_deploy.device.base import Device, Model
from tosa_deploy.device.carried_variables import with_variables_carried
from tosa_deploy.device.fit import require_no_streams
from tosa_deploy.errors import DeviceError, Error, UnpredictableError, UsageError
from tosa_deploy.files import scratch_folder, write_file
from tosa_deploy.formats import npy
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.formats.flatbuffer.arrangement import Layout
from tosa_deploy.graph import Graph, Tensor, Variable
from tosa_deploy.graph.values import coerce_value, slots
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Array

_PROGRAM = "tosa_reference_model"
_DEFAULT_TIMEOUT = 600.0
_LINES_SHOWN = 5


class ReferenceDevice(Device):
    """Each invocation is one run of the program, which takes and returns the variables in files.

    The program has two faults that cannot be seen from here: it reads zeros from a variable that has no
    value yet, and it leaves a WHILE_LOOP after 10,000 iterations without a word.
    """

    name = "ref"

    def __init__(self, timeout: float | None = None) -> None:
        self._program = _find_program()
        self._timeout = timeout or _DEFAULT_TIMEOUT

    def _load(self, graph: Graph, optimize: Optimize) -> Model:
        require_no_streams(graph, "Arm's reference model")
        return _ReferenceModel(graph, self._program, self._timeout)


def _find_program() -> str:
    package = importlib.util.find_spec("tosa_tools")
    folders = [Path(folder) / "bin" for folder in package.submodule_search_locations or ()] if package else []
    program = shutil.which(_PROGRAM, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if program is None:
        raise UsageError(f"the device 'ref' needs Arm's {_PROGRAM}: pip install tosa-tools")
    return program


class _ReferenceModel(Model):
    def __init__(self, graph: Graph, program: str, timeout: float) -> None:
        super().__init__(graph)
        self._program = program
        self._timeout = timeout
        # Level none is only a fallback: there the reference model refuses every EXP2_SHAPE.
        self._level = "EIGHTK"
        self._content = tosa_bytes(carried := with_variables_carried(graph))
        self._description = _description(carried)
        self._values = {variable: variable.initial for variable in graph.variables}
        self._written = {op.attrs["name"] for op in graph.main.walk() if op.name == "VARIABLE_WRITE"}

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        self._refuse_uninitialised_reads()
        variables = [variable.as_tensor() for variable in self._values]
        state = [
            np.zeros(one.shape, one.dtype) if value is None else value for one, value in self._values.items()
        ]
        with scratch_folder() as folder:
            write_file(folder / "model.tosa", self._content)
            write_file(folder / "desc.json", self._description)
            _save(folder, "ifm", self.graph.inputs, inputs)
            _save(folder, "variable", variables, state)
            self._run(folder)
            outputs = _load(folder, "ofm", self.graph.outputs)
            state = _load(folder, "variable", variables)
        for variable, value in zip(self.graph.variables, state, strict=True):
            if variable.name in self._written:
                self._values[variable] = value
        return outputs

    def _refuse_uninitialised_reads(self) -> None:
        if all(value is not None for value in self._values.values()):
            return
        now = [replace(variable, initial=value) for variable, value in self._values.items()]
        for finding in check(replace(self.graph, variables=now)).findings:
            if finding.code == "variable-uninitialised":
                raise UnpredictableError(f"{finding.location}: {finding.message}")

    def _run(self, folder: Path) -> None:
        command = [self._program, "--test_desc", "desc.json", "--tosa_level", self._level]
        command += ["--initialize_variable_tensor_from_numpy", "1"]
        try:
            # On a fatal error it starts gdb, if it can find it.
            result = subprocess.run(
                command,
                cwd=folder,
                env={**os.environ, "PATH": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=self._timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DeviceError(f"Arm's reference model gave no result: {error}") from error
        if result.returncode and b"LEVEL_CHECK" in result.stdout and self._level != "NONE":
            self._level = "NONE"
            self._run(folder)
        elif result.returncode:
            lines = result.stdout.decode(errors="replace").strip().splitlines()
            said = "".join(f"\n  {line}" for line in lines[:_LINES_SHOWN])
            if b"REQUIRE() fails" in result.stdout:
                raise UnpredictableError(f"Arm's reference model finds the result unpredictable:{said}")
            raise DeviceError(f"Arm's reference model failed with status {result.returncode}:{said}")

    def _read_variable(self, variable: Variable) -> Array | None:
        value = self._values[variable]
        return None if value is None else value.copy()

    def _write_variable(self, variable: Variable, value: Array) -> None:
        self._values[variable] = value.copy()

    def _reset_variables(self, variables: Sequence[Variable]) -> None:
        self._values.update((variable, variable.initial) for variable in variables)


def _description(graph: Graph) -> str:
    layout = Layout(graph)
    main = layout.regions[0]
    description: dict[str, object] = {"tosa_file": "model.tosa"}
    for kind, tensors in (
        ("ifm", main.inputs),
        ("ofm", main.outputs),
        ("variable", layout.variables.values()),
    ):
        description[f"{kind}_name"] = [layout.name(tensor) for tensor in tensors]
        description[f"{kind}_file"] = [f"{kind}{position}.npy" for position in range(len(tensors))]
    return json.dumps(description)


def _files(folder: Path, kind: str, tensors: Sequence[Tensor]) -> list[Path]:
    """One for each slot. The reference model finds a file of scales by its name."""
    return [
        folder / f"{kind}{position}{suffix}.npy"
        for position, tensor in enumerate(tensors)
        for suffix in (("", "_scale") if tensor.scaling else ("",))
    ]


def _save(folder: Path, kind: str, tensors: Sequence[Tensor], arrays: Sequence[Array]) -> None:
    for path, slot, array in zip(_files(folder, kind, tensors), slots(tensors), arrays, strict=True):
        write_file(path, npy.npy_bytes(npy.to_stored(slot, array)))


def _load(folder: Path, kind: str, tensors: Sequence[Tensor]) -> list[Array]:
    arrays = []
    try:
        for path, slot in zip(_files(folder, kind, tensors), slots(tensors), strict=True):
            stored = npy.unpacked(slot, npy.read_npy(path.read_bytes(), path.name))
            arrays.append(coerce_value(slot, stored, "output").copy())
    except (OSError, Error) as error:
        raise DeviceError(f"Arm's reference model left no usable result: {error}") from error
    return arrays
