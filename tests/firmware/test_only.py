"""The kernels that `--only` keeps."""

from functools import partial

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.layers import Network
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.firmware import for_models
from tosa_deploy.jobs.firmware_build import build_firmware
from tosa_deploy.package import read_package

MODEL = "model.tosa"


@pytest.fixture(autouse=True)
def model(scratch):
    builder = td.Builder()
    x = builder.input("x", (1, 16, 16, 8), "int8")
    for channels in (32, 8):
        weights = np.random.default_rng(0).integers(-9, 10, (channels, 3, 3, x.shape[-1]), np.int8)
        x = builder.op("RESCALE", builder.op("CONV2D", x, weights), [1 << 30], [36], result="int8")
    builder.output(x, "y")
    td.save(builder.build(), MODEL)


@pytest.fixture
def kept(monkeypatch):
    monkeypatch.setattr(for_models, "build_firmware", lambda _, options: options.kernels)
    return lambda **options: build_firmware("qemu:cortex-m4", **options)


def needed(path, **options):
    td.pack(MODEL, path, **options)
    return needs_of(read_package(path.read_bytes(), path.name).program, "").kernels


def test_the_users_own_c_can_load_a_portable_program(kept, tmp_path):
    portable = needed(tmp_path / "p.tdpkg")
    assert not portable <= kept(only=[MODEL])
    assert portable <= kept(only=[MODEL], sources=["main.c"])


def test_a_package_counts_as_it_was_packed(kept, tmp_path):
    plain = needed(tmp_path / "p.tdpkg", target="cortex-m4", optimize="none")
    assert not plain <= kept(only=[MODEL])
    assert plain <= kept(only=[tmp_path / "p.tdpkg"])


def test_an_export_keeps_the_kernels_that_the_first_releases_arrays_call(tmp_path):
    cli("firmware", "export", tmp_path / "tree", "--only", MODEL, status=0)
    for backend, kernel in (("portable", "fused_convolution"), ("dsp", "dsp_convolution")):
        assert f"&td_kernel_{kernel}" in (tmp_path / f"tree/tables/td_kernel_table_{backend}.c").read_text()


def test_a_model_that_gives_up_scratch_for_a_budget_finds_its_kernels(monkeypatch):
    graph = Network(0, (1, 16, 16, 4)).depthwise(1, (3, 3), (1, 1), style="usual").graph()
    budget = 1200
    tight = compile_graph(graph, "dsp", arena_budget=budget)
    assert not set(tight.kernels) <= set(compile_graph(graph, "dsp").kernels)
    assert set(tight.kernels) <= for_models.kernels_to_export([for_models.KeptModel(graph, "speed")])["dsp"]

    monkeypatch.setattr(for_models, "build_firmware", lambda _, options: options)
    build = partial(for_models.build_for_models, "cortex-m4", arena_bytes=budget)
    assert set(tight.kernels) <= build([graph]).kernels
    assert build(linked=graph).program == tight.data
