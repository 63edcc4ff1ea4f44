import re

import tosa_deploy as td
from tests.support.commands import EXAMPLE, cli
from tests.support.layers import Network
from tests.support.shared import ROOT
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.pipeline import PASSES


def test_there_is_a_file_for_each_stage_and_the_page_shows_their_lines(tmp_path):
    cli(
        "pack",
        EXAMPLE,
        "-o",
        tmp_path / "m.tdpkg",
        "--target",
        "cortex-m4",
        "--dump-passes",
        tmp_path,
        status=0,
    )
    files = sorted(tmp_path.glob("*.txt"))
    assert [file.stem[3:] for file in files] == ["build", *PASSES, "lower", "relocate"]
    blocks = re.findall(r"```text\n(.*?)```", (ROOT / "docs/ir.md").read_text(), re.DOTALL)
    for block, file in zip(blocks, (files[0], files[-3], files[-2]), strict=True):
        for line in block.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", file.read_text(), re.MULTILINE), line


def test_strips_and_regions_are_printed_inside_their_nodes(tmp_path):
    usual = {"stride": (1, 1), "style": "usual"}
    network = Network(0, (1, 48, 16, 4)).convolution(48, (1, 1), **usual).convolution(4, (3, 3), **usual)
    builder = network.builder
    regions = (lambda value, name=name: [builder.op(name, value)] for name in ("ABS", "CLZ"))
    builder.output(
        builder.cond_if(builder.input("a\nb", (), "bool"), [builder.input("n", (), "int32")], *regions)[0]
    )
    td.pack(network.graph(), optimize="memory", dump_passes=tmp_path)
    *_, last_pass, lowered, _ = (file.read_text() for file in sorted(tmp_path.iterdir()))
    assert re.search(r"= Strips\(.*\n    %.*\(rows\)\[0:\d+\] = Convolution\(", last_pass)
    assert re.search(r"= If\(inputs=\[%a b, %n\]\).*\n    \S+\(.*\n      .* = ABS\(", last_pass)
    assert re.search(r"jump\(%a b\) -> call \d+", lowered)


def test_a_dump_replaces_an_earlier_one_and_nothing_else(tmp_path):
    (tmp_path / "01-notes.txt").write_text("mine")
    for optimize in ("speed", "none"):
        cli("profile", EXAMPLE, "--optimize", optimize, "--dump-passes", tmp_path, status=0)
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["00-build", "01-lower", "01-notes"]
    assert "no passes" in cli("profile", EXAMPLE, "--device", "sim", "--dump-passes", tmp_path, status=2).err


def test_a_kernel_that_the_device_lacks_gives_way_to_the_next_best():
    graph = Network(0, (1, 6, 6, 4)).pool("MAX_POOL2D", (2, 2), (2, 2)).graph()

    def chosen(*missing):
        return compile_graph(graph, "dsp", "speed", {KERNELS[name] for name in missing}).steps[-1].kernel

    assert chosen() == chosen("dsp_pool", "fused_pool") == "dsp_pool"
    assert chosen("dsp_pool") == "fused_pool"
