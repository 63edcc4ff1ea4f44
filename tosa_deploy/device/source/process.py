"""A model's own runtime in a process of its own, since some abort on a model that they cannot run."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata, util
from typing import Any

from tosa_deploy.errors import DeviceError, UsageError

_LINES_SHOWN = 2
_LONGEST_CAUSE = 400


class NoRuntimeError(UsageError):
    """The model has no runtime of its own, or none is installed."""


@dataclass(frozen=True)
class Runtime:
    title: str
    distribution: str
    module: str
    is_exact: bool
    """Whether the importer gives its integers bit for bit."""

    @property
    def is_installed(self) -> bool:
        return util.find_spec(self.module) is not None

    @property
    def version(self) -> str | None:
        """None for another build of the module, such as onnxruntime-gpu."""
        try:
            return metadata.version(self.distribution)
        except metadata.PackageNotFoundError:
            return None


RUNTIMES = {
    "tflite": (
        Runtime("TFLite Micro", "tflite-micro", "tflite_micro", is_exact=True),
        Runtime("LiteRT", "ai-edge-litert", "ai_edge_litert", is_exact=False),
    ),
    "onnx": (Runtime("ONNX Runtime", "onnxruntime", "onnxruntime", is_exact=False),),
}
"""By the model's format, the best first."""


class ChildProcess:
    def __init__(self, title: str, arguments: Sequence[str]) -> None:
        """`arguments` are Python's, for a program that calls `serve`."""
        self._title, command = title, [sys.executable, "-P", *arguments]
        try:
            self._printed = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._printed,
                env=os.environ
                | {
                    "OPENBLAS_NUM_THREADS": "1",
                    "PYTHONWARNINGS": "ignore",
                    "PYTHONPATH": os.pathsep.join(sys.path),
                },
            )
        except OSError as error:
            raise DeviceError(f"cannot start {title}: {error.strerror}") from error

    def ask(self, *request: object) -> Any:
        """Raises DeviceError, with what the library said."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        start = self._printed.seek(0, os.SEEK_END)
        try:
            pickle.dump(request, requests)
            requests.flush()
            failure, answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            failure, answer = f"it stopped with status {self._process.wait()}", None
        if failure is None:
            return answer
        self._printed.seek(start)
        printed = [
            line for line in self._printed.read().decode(errors="replace").splitlines() if line.strip()
        ]
        cause = "; ".join([" ".join(failure.split()), *printed[:_LINES_SHOWN]])[:_LONGEST_CAUSE]
        raise DeviceError(f"{self._title} cannot run it: {cause}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._printed):
            with suppress(OSError):
                assert stream
                stream.close()
