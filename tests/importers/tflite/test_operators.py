"""One-operator models, held to TFLite Micro; or to LiteRT's reference kernels, for what only they run."""

import os
import runpy

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.shared import ROOT
from tests.support.tflite_cases import CASES
from tests.support.tflite_runtimes import run_source
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.tflite.importer import import_tflite
from tosa_deploy.importers.tflite.operators import OPERATORS

SEEDS = range(int(os.environ.get("TOSA_DEPLOY_TFLITE_SEEDS", 3)))
PEER_SEEDS = SEEDS[: len(SEEDS) // 3]


@pytest.fixture(scope="module")
def devices():
    with td.open_device("sim") as sim, td.open_device("host") as host, td.open_device("ref") as ref:
        yield {"sim": sim, "host": host, "ref": ref}


def assert_gives(device, graph, invocations, expected, slack=0):
    model = device.load(graph)
    for inputs, outputs in zip(invocations, expected, strict=True):
        given = {
            port.name: values.astype(port.dtype) for port, values in zip(graph.inputs, inputs, strict=True)
        }
        for got, wanted in zip(model.run(given).values(), outputs, strict=True):
            assert got.shape == wanted.shape or wanted.size == 1
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=1e-4)
            else:
                # A .tosa file has no unsigned types.
                got = (
                    got.view(np.uint8) if graph.source.endswith(".tosa") and wanted.dtype == np.uint8 else got
                )
                np.testing.assert_allclose(got.astype(int), wanted.astype(int), rtol=0, atol=slack)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_operator_gives_what_its_own_runtime_does(case, devices, tmp_path):
    for seed in SEEDS:
        print("seed", seed)
        draw = case.draw(seed)
        content, invocations = draw.content(), draw.invocations()
        expected = run_source(case.runtime, content, invocations)
        graph = import_tflite(content, "m.tflite", ImportOptions()).graph
        assert td.check(graph).findings == []
        assert_gives(devices["sim"], graph, invocations, expected, draw.slack)
        if seed in PEER_SEEDS:
            assert_gives(devices["host"], graph, invocations, expected, draw.slack)
            td.save(graph, tmp_path / "m.tosa")
            assert_gives(
                devices["ref"], td.load(tmp_path / "m.tosa"), invocations[:2], expected[:2], draw.slack
            )


def test_every_operator_has_a_case():
    assert {case.operator for case in CASES} == set(OPERATORS) - {"CUSTOM"}


def test_the_docs_have_the_table():
    script = runpy.run_path(str(ROOT / "docs/make_tflite.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_tflite.py"
