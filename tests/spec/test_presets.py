"""Holds the Ethos-U presets against the installed Vela."""

import pytest

from tests.support.findings import one_operator
from tests.support.random_graphs import INTEGERS, operators_on, random_graph
from tosa_deploy.checker import check
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.spec.target import load_target

vela = pytest.importorskip("ethosu.vela.vela")

# Vela takes these only in some shapes, or only before a RESCALE.
PARTLY_SUPPORTED = {
    "RESIZE": ("int8", "int16"),
    "REVERSE": ("int8", "int16", "int32"),
    "TRANSPOSE_CONV2D": ("int8", "int16"),
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D"), ("int16",)),
}


def samples():
    """A few one-operator graphs for each operator and type of its first operand."""
    types = (*INTEGERS, "int48")
    found = {
        ("ARGMAX", kind): [one_operator("ARGMAX", (1, 2, 2, 8), kind, axis=3)] for kind in ("int8", "int16")
    }
    for name in operators_on(types):
        for seed in range(16):
            graph, _ = random_graph(seed, types, [name], count=1)
            found.setdefault((name, str(graph.main.operators[-1].inputs[0].element)), []).append(graph)
    return {key: graphs[:3] for key, graphs in found.items()}


@pytest.mark.parametrize("preset", ["ethos-u55", "ethos-u65", "ethos-u85"])
def test_a_preset_lacks_what_vela_refuses(preset, tmp_path):
    target, path = load_target(preset), tmp_path / "model.tosa"

    def compiles(graph):
        path.write_bytes(tosa_bytes(graph))
        options = [
            "--accelerator-config",
            target.npu,
            "--output-format",
            "raw",
            "--output-dir",
            str(tmp_path),
        ]
        try:
            return not vela.main([str(path), *options])
        except RuntimeError:
            return False

    for (name, kind), graphs in samples().items():
        if not check(graphs[0], target).ok:
            assert not any(map(compiles, graphs)), (name, kind)
        elif kind not in PARTLY_SUPPORTED.get(name, ()) and kind != "int48":
            assert any(map(compiles, graphs)), (name, kind)
