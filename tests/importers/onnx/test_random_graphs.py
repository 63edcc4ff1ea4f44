"""Random graphs of several operators, against ONNX Runtime."""

import os

import numpy as np

import tosa_deploy as td
from tests.support.onnx_graphs import Grower
from tests.support.onnx_models import as_inputs, assert_agrees, assert_legal, assert_near, run

SEEDS = range(1000 if os.environ.get("TOSA_DEPLOY_ONNX_FULL") else 48)


def test_they_agree_on_each_device_and_when_saved(tmp_path):
    with td.open_device("host") as host:
        for seed in SEEDS:
            grower = Grower(seed)
            model, feeds = grower.grow(6), grower.net.feeds
            try:
                graph = assert_agrees(model, feeds, 2e-4).graph
                td.save(graph, tmp_path / "model.tosa")
                assert_legal(saved := td.load(tmp_path / "model.tosa"))
                results = run(graph, feeds), run(saved, feeds), host.load(saved).run(as_inputs(saved, feeds))
                for simulated, again, on_host in zip(*(one.values() for one in results), strict=True):
                    np.testing.assert_array_equal(again, simulated)
                    assert_near(on_host, simulated, "host", 2e-4)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
