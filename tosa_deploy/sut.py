"""Lets Arm's `tosa_verif_run_tests` judge any of our devices. It needs tosa-tools.

    tosa_verif_run_tests -r -t TESTS -s tosa_deploy.sut --sut-module-args tosa_deploy.sut:qemu:cortex-m4

The arguments are devices (default: host), which `-j` uses as a pool, and perhaps `baud=N`.
"""

import atexit
import re
import threading
from functools import partial
from typing import Any

from tosa_tools.runner.tosa_test_runner import TosaTestRunner

from tosa_deploy.api import open_device
from tosa_deploy.device.base import runnable
from tosa_deploy.errors import Error, UnpredictableError
from tosa_deploy.files import write_file
from tosa_deploy.formats.npy import npy_bytes, to_stored
from tosa_deploy.graph import Graph
from tosa_deploy.graph.values import slots
from tosa_deploy.regression.arm_tests import ConformanceTest, read_test
from tosa_deploy.regression.pool import BoardPool

_BAUD = re.compile(r"baud=(\d+)", re.IGNORECASE)
_thread = threading.local()


class TosaSUTRunner(TosaTestRunner):  # type: ignore[misc]  # tosa-tools has no type annotations
    def runTestGraph(self) -> tuple[Any, str | None]:
        outcomes = TosaTestRunner.TosaGraphResult
        try:
            test = read_test(self.descFilePath)
            graph = test.read_graph()
            if findings := test.findings(graph).findings:
                return outcomes.TOSA_ERROR, "\n".join(map(str, findings))
            _run(test, runnable(graph), self.runnerArgs)
        except UnpredictableError as error:
            return outcomes.TOSA_UNPREDICTABLE, str(error)
        except Error as error:
            return outcomes.OTHER_ERROR, str(error)
        return outcomes.TOSA_VALID, None


def _run(test: ConformanceTest, graph: Graph, arguments: list[str]) -> None:
    devices = [argument for argument in arguments if not _BAUD.fullmatch(argument)]
    if not hasattr(_thread, "pool"):
        rates = [int(match[1]) for match in map(_BAUD.fullmatch, arguments) if match]
        _thread.pool = BoardPool(partial(open_device, baud=rates[-1]) if rates else open_device)
        atexit.register(_thread.pool.close)
    with _thread.pool.lease(devices or ["host"]) as device:
        outputs = device.load_runnable(graph, "none").run(test.vectors(graph).inputs[0])
    for tensor in slots(graph.outputs):
        path = test.path_of(test.steps[0].outputs, tensor.name)
        write_file(path, npy_bytes(to_stored(tensor, outputs[tensor.name])))
