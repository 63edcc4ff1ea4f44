"""ONNX's own tests of single operators: each passes, or is refused by name."""

import os
import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import tosa_deploy as td
from tests.support.onnx_models import assert_legal, imported, run, runtime
from tests.support.shared import ROOT
from tosa_deploy.errors import CheckError

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())
SAMPLE_STEP = 1 if os.environ.get("TOSA_DEPLOY_ONNX_FULL") else 7
NARROWED = {"int64": np.int32, "float64": np.float32}
WRAPPING = r"test_qlinearmatmul_.D_int8"
"""Their expected values wrap around, where the operator's definition and ONNX Runtime saturate."""


def saturated(model, inputs):
    """ONNX Runtime has no kernel for float16 scales."""
    for port in model.graph.input:
        if port.name.endswith("scale"):
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    wide = {name: one.astype(np.float32) if name.endswith("scale") else one for name, one in inputs.items()}
    return runtime(model.SerializeToString(), wide)


def arrays(folder, role, ports):
    """By name. Sequences and optional values are left out."""
    return {
        port.name: numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0" / f"{role}_{index}.pb"))
        for index, port in enumerate(ports)
        if port.type.HasField("tensor_type")
    }


def refusals(model, fixed):
    try:
        return imported(model, fixed=fixed), []
    except CheckError as error:
        assert all(
            re.match(r"operator \d+ \(\w+\)|input '|output '", one.location.item)
            for one in error.report.findings
        )
        return None, [one.message for one in error.report.findings]


def outcome(folder, scratch):
    """If the model is refused as it is, the inputs that could decide shapes are fixed: all but the data."""
    model = onnx.load(folder / "model.onnx")
    if max(one.version for one in model.opset_import) < 7 and not model.opset_import[0].domain:
        model = onnx.version_converter.convert_version(model, 7)
    inputs, fixed = arrays(folder, "input", model.graph.input), {}
    result, causes = refusals(model, fixed)
    while named := [name for name in wanted_constants(causes, inputs, fixed) if name not in fixed]:
        fixed |= {name: inputs[name] for name in named}
        result, causes = refusals(model, fixed)
    if result is None:
        return "Refused", causes
    assert_legal(result.graph)
    td.save(result.graph, scratch / "model.tosa")
    outputs = run(result.graph, inputs)
    wanted = arrays(folder, "output", model.graph.output)
    if re.match(WRAPPING, folder.name):
        wanted = saturated(model, inputs)
    for name, expected in wanted.items():
        assert outputs[name].shape == expected.shape
        assert outputs[name].dtype == NARROWED.get(expected.dtype.name, expected.dtype)
        if "float" in expected.dtype.name:
            ours, theirs = outputs[name].astype(np.float64), expected.astype(np.float64)
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6 if "dft" in folder.name else 1e-7)
        else:
            np.testing.assert_array_equal(outputs[name], expected)
    return ("Passed with `--fix`" if fixed else "Passed"), []


def wanted_constants(causes, inputs, fixed):
    if not any("--fix" in cause for cause in causes):
        return []
    named = [
        name for cause in causes for name in re.findall(r"its input '(.+)' must", cause) if name in inputs
    ]
    small = [name for name, values in inputs.items() if values.dtype.kind == "i" or values.size <= 1]
    return named or small


def test_each_passes_or_is_refused(tmp_path):
    counts = Counter()
    for folder in CASES[::SAMPLE_STEP]:
        try:
            counts[outcome(folder, tmp_path)[0]] += 1
        except Exception as error:
            error.add_note(folder.name)
            raise
    assert counts["Refused"] < 0.3 * counts.total()
    page = (ROOT / "docs/onnx.md").read_text(encoding="utf-8")
    if SAMPLE_STEP == 1 and f"onnx {onnx.__version__}" in page:
        assert all(f"| {name} | {count:,} |" in page for name, count in counts.items()), counts


def test_the_manual_lists_the_operators():
    page = runpy.run_path(str(ROOT / "docs/make_onnx.py"))["page"]()
    assert (ROOT / "docs/onnx.md").read_text(encoding="utf-8") == page, "run python docs/make_onnx.py"
