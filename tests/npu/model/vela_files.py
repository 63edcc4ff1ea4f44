"""Makes Vela's .tflite files, and runs those that are a single command stream straight on the model."""

import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np

import tosa_deploy as td
from tosa_deploy.importers.tflite.reader import read_source_model
from tosa_deploy.npu import model

LEGACY = "--debug-force-legacy-core"
"""The Python compiler, which made the files of Vela 4 and earlier for the U55 and U65."""


def vela(content, npu, *flags):
    """In this process, since Vela is slow to start. `TOSA_DEPLOY_VELA_CACHE` keeps results."""
    from ethosu.vela import vela as program

    with tempfile.TemporaryDirectory() as scratch:
        key = hashlib.sha256(content + repr((npu, flags)).encode()).hexdigest()[:16]
        folder = Path(os.environ.get("TOSA_DEPLOY_VELA_CACHE", scratch), key)
        if not (folder / "model_vela.tflite").exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "model.tflite").write_bytes(content)
            program.main(
                [f"{folder}/model.tflite", "--accelerator-config", npu, "--output-dir", str(folder), *flags]
            )
        return (folder / "model_vela.tflite").read_bytes()


def operator_names(content):
    return [one.custom_code or one.name for one in read_source_model(content, "").subgraphs[0].operators]


class WholeStream:
    def __init__(self, content, npu):
        source = read_source_model(content, "")
        self.npu, self.graph = npu, source.subgraphs[0]
        (operator,) = self.graph.operators
        payload, weights, *scratch = operator.inputs[:4]
        self.payload = payload.data.tobytes()
        self.weights = np.frombuffer(b"" if weights.data is None else weights.data.tobytes(), np.uint8)
        self.sizes = [one.size for one in scratch]
        self.places = np.frombuffer(source.metadata["OfflineMemoryAllocation"].tobytes(), "<i4")[3:]

    def run(self, inputs):
        # Not zeros, so that reading what nothing wrote shows.
        arena, fast = (np.full(size, 0x5A, np.uint8) for size in self.sizes)
        for tensor, values in zip(self.graph.inputs, inputs, strict=True):
            self._view(arena, tensor)[...] = values
        model.run(self.payload, [self.weights, arena, fast], self.npu)
        return [self._view(arena, tensor) for tensor in self.graph.outputs]

    def _view(self, arena, tensor):
        return np.ndarray(tensor.shape, tensor.type, arena, int(self.places[tensor.index]))


def run_file(content, device, invocations, folder):
    """Each invocation's outputs, through the importer, the firmware and the adapter."""
    (folder / "model_vela.tflite").write_bytes(content)
    graph = td.load(folder / "model_vela.tflite")
    loaded = device.load(graph)
    results = [
        loaded.run({port.name: one for port, one in zip(graph.inputs, inputs, strict=True)})
        for inputs in invocations
    ]
    return [[result[port.name] for port in graph.outputs] for result in results]
