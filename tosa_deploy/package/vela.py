"""Runs Vela, Arm's compiler for Ethos-U NPUs, on one graph."""

import csv
import importlib.metadata
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tosa_deploy.compiler.program import byte_size
from tosa_deploy.errors import UsageError
from tosa_deploy.files import scratch_folder, write_file
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.package.container import Manifest

_TIMEOUT = 1800
_BAD_USAGE = 2


class Refused(Exception):
    """Vela cannot put the whole graph on the NPU."""


@dataclass(frozen=True)
class CommandStream:
    """What the Ethos-U driver takes. The stream finds its data at offsets in numbered memory regions."""

    commands: bytes
    weights: bytes
    description: Manifest


class Vela:
    def __init__(self, accelerator: str, options: Sequence[str] = ()) -> None:
        try:
            self.version = importlib.metadata.version("ethos-u-vela")
        except importlib.metadata.PackageNotFoundError:
            raise UsageError(
                f"packing for {accelerator} needs Vela: pip install 'tosa-deploy[vela]'"
            ) from None
        self._options = ["--accelerator-config", accelerator, *options, "--output-format", "raw"]

    def compile(self, graph: Graph) -> CommandStream:
        with scratch_folder() as folder:
            write_file(folder / "part.tosa", tosa_bytes(graph))
            self._run(folder)
            (summary,) = csv.DictReader(next(folder.glob("part_summary_*.csv")).read_text().splitlines())
            with np.load(folder / "part_vela.npz") as raw:
                return _command_stream(graph, raw, summary)

    def _run(self, folder: Path) -> None:
        """In a process of its own: Vela prints freely, and may abort on what it does not support."""
        command = [sys.executable, "-P", "-m", "ethosu.vela", *self._options]
        command += ["--output-dir", str(folder), str(folder / "part.tosa")]
        try:
            result = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"Vela gave no result: {error}") from error
        said = (result.stderr.strip() or result.stdout.strip() or f"status {result.returncode}").splitlines()[
            -1
        ]
        # The compiler proper raises RuntimeError; only the code that reads options has errors of its own.
        if result.returncode == _BAD_USAGE or said.startswith("ethosu.vela.errors."):
            raise UsageError(f"Vela does not take its options: {said}")
        if result.returncode or not (folder / "part_vela.npz").exists():
            raise Refused(said.removeprefix("RuntimeError: "))


def _command_stream(graph: Graph, raw: Any, summary: dict[str, str]) -> CommandStream:
    description: Manifest = {
        "system_config": summary["system_config"],
        "memory_mode": summary["memory_mode"],
        "estimated_cycles": round(float(summary["cycles_total"])),
        "weights_region": int(raw["weight_region"]),
    }
    for area in ("scratch", "scratch_fast"):
        description[f"{area}_region"] = int(raw[f"{area}_region"])
        description[f"{area}_bytes"] = int(raw[f"{area}_size"])
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        shapes, widths = raw[f"{side}_shape"].tolist(), raw[f"{side}_elem_size"].tolist()
        sizes = [prod(shape) * width for shape, width in zip(shapes, widths, strict=True)]
        if sizes != list(map(byte_size, tensors)):
            raise Refused(f"Vela's {side}s, of {sizes} bytes, are not those of the graph")
        places = zip(raw[f"{side}_region"].tolist(), raw[f"{side}_offset"].tolist(), strict=True)
        description[f"{side}_places"] = [{"region": region, "offset": offset} for region, offset in places]
    return CommandStream(_bytes(raw["cmd_data"]), _bytes(raw["weight_data"]), description)


def _bytes(array: Any) -> bytes:
    """Vela saves bytes as a NumPy string, whose `item()` would lose the zeros at its end."""
    return bytes(array.tobytes())
