"""Our packages of published models, on the model of the NPU and beside plain Vela's figures."""

import pytest

import tosa_deploy as td
from benchmarks.npu import model_files, ours, plain_vela
from tests.npu.model.test_real_models import ALL, IS_LONG, with_inner_outputs
from tests.support.shared import MODELS, needs_shared

pytestmark = [needs_shared, pytest.mark.usefixtures("scratch", "quick_vela")]

NPUS = ["ethos-u55-128", "ethos-u65-256"]
QUICK = "wakeword_vad_int8 seanet_add0_16x8"


@pytest.mark.parametrize("name", ["kws_int8", "resnet8_int8", "vww_int8", "ad01_int8"])
def test_a_whole_model_is_within_3_percent_of_plain_vela(name):
    """Both spellings: our importer's, and that of Arm's converter."""
    folder = MODELS / name
    their_cycles, their_sram, _ = plain_vela(folder / "model.tflite", "ethos-u55-128")
    for file in ("model.tflite", "model.tosa"):
        manifest = td.pack(folder / file, target="ethos-u55", random=1).manifest
        cycles, _, cpu_parts = ours(manifest)
        assert (cpu_parts, manifest["npu"]["ran_on_model"]) == (0, True)
        assert cycles <= 1.03 * their_cycles
        assert manifest["memory"]["arena_bytes"] <= 1.03 * their_sram


HARD_CASES = {
    "unread columns, which cost cycles if sliced off": "mltk_image_example1",
    "layers of few channels, which cost memory if padded": "maix_mnist_arduino_q",
    "a transposed layer, whose weights Vela would buffer": "seanet_transpose_conv3_16x8",
    "a softmax that is much of the work": "cfu_magic_wand",
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_it_costs_no_more_than_with_plain_vela(case):
    path = model_files()[HARD_CASES[case]]
    their_cycles, their_sram, _ = plain_vela(path, "ethos-u55-128")
    cycles, sram, _ = ours(td.pack(path, target="ethos-u55", random=1).manifest)
    assert cycles <= 1.03 * their_cycles and sram <= 1.03 * their_sram


@pytest.fixture(scope="module", params=NPUS)
def device(request):
    with td.open_device(f"npu:{request.param}") as opened:
        yield opened


@pytest.mark.parametrize("name", (ALL if IS_LONG else QUICK).split())
def test_a_package_gives_the_simulators_results(name, device, scratch):
    """Nothing may be left to the CPU for being wrong on the NPU."""
    (scratch / "m.tflite").write_bytes(with_inner_outputs(model_files()[name].read_bytes()))
    npu = td.pack("m.tflite", "m.tdpkg", device.name.removeprefix("npu:"), random=1).manifest["npu"]
    assert [one for one in npu["obstacles"] if "model of the NPU" in one] == []
    result = td.compare("m.tdpkg", device, random=3, seed=1)
    assert result.proven, str(result)
