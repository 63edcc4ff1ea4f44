"""Runs Vela, Arm's compiler for Ethos-U NPUs, on one graph."""

import argparse
import csv
import importlib.metadata
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tosa_deploy.compiler.program import byte_size
from tosa_deploy.errors import UsageError
from tosa_deploy.files import scratch_folder, write_file
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.npu.spelling import Spelling
from tosa_deploy.npu.spelling.context import Style
from tosa_deploy.npu.spelling.fusions import tensors_to_keep
from tosa_deploy.npu.spelling.layers import least_cycles_with_zeros
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.npus import MEMORY_MODES, NPUS, REGIONS, npu_of_payload
from tosa_deploy.spec.target import Target

_TIMEOUT = 1800
_BAD_USAGE = 2
_MEMORY_MARGIN = 1.03
"""A faster spelling may take this much of the memory that Vela would for the .tflite file."""


class VelaMissingError(UsageError):
    pass


class Refused(Exception):
    """Vela cannot put the whole graph on the NPU."""


@dataclass(frozen=True)
class Compiled:
    stream: Stream
    system_config: str
    memory_mode: str
    cycles: int
    """Vela's estimate."""
    clock_hz: float
    """Of Vela's system configuration."""

    @property
    def memory_bytes(self) -> int:
        return self.stream.workspace_bytes + self.stream.fast_bytes


def accelerator_in(options: Sequence[str]) -> str | None:
    """The NPU that a user's options for Vela name, spelled in any way that Vela takes."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--accelerator-config")
    try:
        named: str | None = parser.parse_known_args(options)[0].accelerator_config
    except argparse.ArgumentError as error:
        raise UsageError(f"Vela does not take its options: {error}") from None
    return named


class Vela:
    def __init__(self, target: Target, optimize: Optimize, options: Sequence[str] = ()) -> None:
        self.accelerator, self.user_options = str(target.npu), options
        try:
            self.version = importlib.metadata.version("ethos-u-vela")
        except importlib.metadata.PackageNotFoundError:
            raise VelaMissingError(
                f"compiling for {self.accelerator} needs Vela: pip install 'tosa-deploy[vela]'"
            ) from None
        self._target, self._optimize = target, optimize
        self._options = ["--accelerator-config", self.accelerator]
        if target.memory_mode:
            self._options += ["--memory-mode", MEMORY_MODES[target.memory_mode]]
        if optimize == "memory":
            self._options += ["--optimise", "Size"]
        elif target.arena_bytes is not None:
            self._options += ["--arena-cache-size", str(target.arena_bytes)]
        self._options += [*options, "--output-format", "raw"]

    def compile(self, graph: Graph) -> Compiled:
        has_blocks = any(one.blocks for one in graph.main.operators)
        if has_blocks and not self.user_options and self._target.memory_mode in (None, "dedicated-sram"):
            # Vela does not count the fast memory that a loop or a branch uses, so this part does without.
            return Vela(replace(self._target, memory_mode="shared-sram"), self._optimize).compile(graph)
        return self._without_buffers_if_ahead(graph, self._compile_best(graph))

    def _without_buffers_if_ahead(self, graph: Graph, fast: Compiled) -> Compiled:
        """A transposed layer multiplies no zeros here, so it waits for its weights, and Vela buffers them.

        That memory is given back if the stream is then still faster than Vela's own form could be.
        """
        limit = least_cycles_with_zeros(graph, NPUS[self.accelerator])
        if self._optimize == "speed" and not self.user_options and fast.cycles <= limit:
            with suppress(Refused):
                lean = Vela(self._target, "memory").compile(graph)
                if lean.cycles <= limit and self._saves_memory(lean, fast):
                    return lean
        return fast

    def _compile_best(self, graph: Graph) -> Compiled:
        """Where two spellings each have their cost, it tries both."""
        style = Style()
        best, spelling = self._compile_spelled(graph, style)
        if spelling.transposes_rows:
            with suppress(Refused):
                joined, _ = self._compile_spelled(graph, Style(joins_rows=True))
                if self._prefers_joined(graph, joined, best):
                    best, style = joined, Style(joins_rows=True)
        style = replace(style, widens_kernels=True)
        if spelling.slices_columns:
            with suppress(Refused):
                best = self._better(best, self._compile_spelled(graph, style)[0])
        if spelling.hides_relus:
            with suppress(Refused):
                compact, _ = self._compile_spelled(graph, replace(style, spells_relus=True))
                best = compact if self._saves_memory(compact, best) else best
        return best

    def _prefers_joined(self, graph: Graph, joined: Compiled, transposed: Compiled) -> bool:
        """To save memory, it may lose as many cycles as Vela's own form would spend on those layers."""
        is_leaner, loss = self._saves_memory(joined, transposed), joined.cycles - transposed.cycles
        if self._optimize == "memory":
            return is_leaner
        return loss < (least_cycles_with_zeros(graph, NPUS[self.accelerator]) if is_leaner else 0)

    def _saves_memory(self, lean: Compiled, other: Compiled) -> bool:
        margin = 1 if self._optimize == "memory" else _MEMORY_MARGIN
        return other.memory_bytes > margin * lean.memory_bytes

    def _better(self, sliced: Compiled, widened: Compiled) -> Compiled:
        """Wide kernels keep the layouts that Vela gives a .tflite file, so slices must lose nothing."""
        if self._optimize == "memory":
            return min(sliced, widened, key=lambda one: (one.memory_bytes, one.cycles))
        is_no_worse = sliced.cycles <= widened.cycles and sliced.memory_bytes <= widened.memory_bytes
        return sliced if is_no_worse else widened

    def _compile_spelled(self, graph: Graph, style: Style) -> tuple[Compiled, Spelling]:
        unpatched: set[Operator] = set()
        while True:
            spelling = Spelling(graph, NPUS[self.accelerator], unpatched, style)
            compiled = self._compile_as_written(spelling.graph)
            payload, count = compiled.stream.payload, len(unpatched)
            for patch in spelling.patches:
                if patched := patch.apply(payload):
                    payload = patched
                else:
                    unpatched.add(patch.operator)
            if len(unpatched) == count:
                return replace(compiled, stream=replace(compiled.stream, payload=payload)), spelling

    def _compile_as_written(self, graph: Graph) -> Compiled:
        whole = self._with_tensors_kept(graph)
        with scratch_folder() as folder:
            write_file(folder / "part.tosa", tosa_bytes(whole))
            self._run(folder)
            (summary,) = csv.DictReader(next(folder.glob("part_summary_*.csv")).read_text().splitlines())
            with np.load(folder / "part_vela.npz") as raw:
                stream = _stream(whole, raw)
        stream = replace(stream, output_offsets=stream.output_offsets[: len(graph.outputs)])
        cycles = round(float(summary["cycles_total"]))
        return Compiled(
            stream, summary["system_config"], summary["memory_mode"], cycles, float(summary["core_clock"])
        )

    def _with_tensors_kept(self, graph: Graph) -> Graph:
        main = graph.main
        kept = tensors_to_keep(main, NPUS[self.accelerator].family == "ethos-u85")
        storable = {x for one in main.operators for x in one.outputs if x.element is not Element.INT48}
        if not storable.issuperset(kept):
            raise Refused("Vela would fuse it wrongly with its neighbour")
        return replace(graph, functions=[replace(main, outputs=[*main.outputs, *kept])])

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
        printed = result.stderr.strip() or result.stdout.strip() or f"status {result.returncode}"
        said = printed.splitlines()[-1]
        # The compiler proper raises RuntimeError; only the code that reads options has errors of its own.
        if result.returncode == _BAD_USAGE or said.startswith("ethosu.vela.errors."):
            raise UsageError(f"Vela does not take its options: {said}")
        if not result.returncode and self.user_options and not any(folder.glob("part_summary_*.csv")):
            raise UsageError(f"Vela compiles nothing with the options {' '.join(self.user_options)}")
        if result.returncode or not (folder / "part_vela.npz").exists():
            raise Refused(f"Vela says: {said.removeprefix('RuntimeError: ')}")


def _stream(graph: Graph, raw: Any) -> Stream:
    payload = _bytes(raw["cmd_data"])
    regions = {*raw["input_region"].tolist(), *raw["output_region"].tolist()}
    if npu_of_payload(payload) is None or not regions <= {REGIONS["scratch"]}:
        raise UsageError("Arm's core driver takes only Vela's format COP1, without --separate-io-regions")
    if int(raw["scratch_fast_region"]) == REGIONS["scratch_fast"] and any(
        one.blocks for one in graph.main.operators
    ):
        raise Refused("Vela does not count the fast memory that a loop or a branch uses")
    return Stream(
        payload,
        _bytes(raw["weight_data"]),
        int(raw["scratch_size"]),
        int(raw["scratch_fast_size"]),
        _offsets(raw, "input", graph.inputs),
        _offsets(raw, "output", graph.outputs),
    )


def _offsets(raw: Any, side: str, tensors: Sequence[Tensor]) -> tuple[int, ...]:
    shapes, widths = raw[f"{side}_shape"].tolist(), raw[f"{side}_elem_size"].tolist()
    sizes = [prod(shape) * width for shape, width in zip(shapes, widths, strict=True)]
    if sizes != list(map(byte_size, tensors)):
        raise Refused(f"Vela's {side}s, of {sizes} bytes, are not those of the graph")
    return tuple(raw[f"{side}_offset"].tolist())


def _bytes(array: Any) -> bytes:
    """Vela saves bytes as a NumPy string, whose `item()` would lose the zeros at its end."""
    return bytes(array.tobytes())
