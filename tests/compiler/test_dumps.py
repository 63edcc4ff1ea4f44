import re

import tosa_deploy as td
from tests.support.commands import EXAMPLE
from tests.support.layers import Network
from tests.support.shared import ROOT
from tosa_deploy.compiler import compile_graph, dump_passes
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.pipeline import PASSES


def test_there_is_a_file_for_each_stage_and_the_page_shows_their_lines(tmp_path):
    dump_passes(tmp_path, td.load(EXAMPLE), "dsp", "speed")
    files = sorted(tmp_path.iterdir())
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
    dump_passes(tmp_path, network.graph(), "portable", "memory")
    *_, last_pass, lowered, _ = (file.read_text() for file in sorted(tmp_path.iterdir()))
    assert re.search(r"= Strips\(.*\n    %.*\(rows\)\[0:\d+\] = Convolution\(", last_pass)
    assert re.search(r"= If\(inputs=\[%a b, %n\]\).*\n    \S+\(.*\n      .* = ABS\(", last_pass)
    assert re.search(r"jump\(%a b\) -> call \d+", lowered)


def test_a_kernel_that_the_device_lacks_gives_way_to_the_next_best():
    graph = Network(0, (1, 6, 6, 4)).pool("MAX_POOL2D", (2, 2), (2, 2)).graph()

    def chosen(*missing):
        return compile_graph(graph, "dsp", "speed", {KERNELS[name] for name in missing}).steps[-1].kernel

    assert chosen() == chosen("dsp_pool", "fused_pool") == "dsp_pool"
    assert chosen("dsp_pool") == "fused_pool"
