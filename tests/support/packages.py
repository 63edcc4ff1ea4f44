"""A small stateful model to pack, and ways to tamper with a package."""

import io
import json
import zipfile

import numpy as np

from tosa_deploy.graph import Quantization
from tosa_deploy.graph.builder import Builder


def convolve(builder, x, channels=4):
    weights = np.random.default_rng(channels).integers(-9, 10, (channels, 1, 1, x.shape[-1]), np.int8)
    return builder.op("RESCALE", builder.op("CONV2D", x, weights), [1 << 30], [34], result="int8")


def streaming_model(input_name="x", output_name="y", variable_name="history"):
    """A convolution over this invocation's input and the one before."""
    builder = Builder()
    x = builder.input(input_name, (1, 1, 2, 3), "int8")
    x.quantization = Quantization(0.0625, -3)
    history = builder.variable(variable_name, x.shape, "int8", uid=7, initial=1)
    both = builder.op("CONCAT", builder.read(history), x, axis=1)
    builder.write(history, x)
    builder.output(convolve(builder, both), output_name).unsigned = True
    return builder.build()


def repacked(content, files=None, edit=None):
    """As a zip tool would leave it. `files` are replaced, or removed if None; `edit` changes the manifest."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    if edit:
        manifest = json.loads(entries["manifest.json"])
        edit(manifest)
        entries["manifest.json"] = json.dumps(manifest)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (entries | (files or {})).items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()
