"""Plain Vela's files for published models, on npu: devices, against TFLite Micro on the originals."""

import os

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tosa_deploy as td
from tests.npu.model.vela_files import operator_names, run_file, vela
from tests.support.shared import MODELS, SHARED, needs_shared
from tests.support.tflite_runtimes import run_source
from tosa_deploy.importers.tflite.reader import read_source_model

IS_LONG = bool(os.environ.get("TOSA_DEPLOY_NPU_ROUNDS"))
NPUS = ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"] if IS_LONG else ["ethos-u55-128"]
QUICK = "kws_int8 wakeword_vad_int8 seanet_conv4_16x8 tflm_dtln"
ALL = """
    ad01_int8 hello_world_int8 kws_int8 micro_speech_int8 resnet8_int8 vww_int8
    wakeword_okay_nabu_int8 wakeword_vad_int8 seanet_add0_16x8 seanet_conv4_16x8 seanet_leaky_relu0_16x8
    seanet_transpose_conv3_16x8 ambiq_arrhythmia_int8 ambiq_nnid_8x8 ambiq_nnid_act arm_cifar10_mbed
    arm_kws_cnn_s arm_kws_micronet_m arm_rnnoise_int8 cfu_magic_wand cfu_mnv2_035
    maix_cifar10_q maix_mbnet96_q maix_mnist_arduino_q maix_mnist_dw_q maix_mnist_resnet_q
    mcunet_detection mcunet_lenet mcunet_vww mltk_fingerprint mltk_image_example1 mltk_kws_on_off
    mltk_rock_paper mww_v1_alexa mww_v2_alexa silabs_magic_wand silabs_people_flow
    tflm_dtln tflm_keyword_svdf tflm_mnist_lstm_int8 tiny_ad_floatio tum_catdog tum_micro_kws_q
    tum_qnn_model
"""
INNER_TENSORS = 6

# docs/npu-model.md has the causes.
BY_LITERT = {"ambiq_nnid_8x8"}
LARGEST_ERRORS = {"ambiq_nnid_8x8": 1, "ambiq_nnid_act": 1, "mcunet_lenet": 1e-6}


@pytest.fixture(scope="module", params=NPUS)
def device(request):
    with td.open_device(f"npu:{request.param}") as opened:
        yield opened


def with_inner_outputs(content):
    """Random inputs saturate a classifier, so some tensors on the way, and the logits, are shown too."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph, model.signatureDefs = model.subgraphs[0], None
    layers = [
        one
        for one in read_source_model(content, "").subgraphs[0].operators
        if "CONV" in one.name or "FULLY" in one.name
    ]
    chosen = layers[:: -max(len(layers) // INNER_TENSORS, 1)]
    graph.outputs = list(dict.fromkeys([*graph.outputs, *(one.outputs[0].index for one in chosen)]))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def random_inputs(content, count):
    rng = np.random.default_rng(0)

    def draw(tensor):
        if tensor.type == "float32":
            return rng.normal(0, 1, tensor.shape).astype(np.float32)
        limits = np.iinfo(tensor.type)
        return rng.integers(max(limits.min, -(2**15)), min(limits.max + 1, 2**15), tensor.shape).astype(
            tensor.type
        )

    return [[draw(one) for one in read_source_model(content, "").subgraphs[0].inputs] for _ in range(count)]


@needs_shared
@pytest.mark.parametrize("inner", [False, True] if IS_LONG else [True])
@pytest.mark.parametrize("name", (ALL if IS_LONG else QUICK).split())
def test_velas_file_gives_tflite_micros_results(name, inner, device, tmp_path):
    path = MODELS / name / "model.tflite" if (MODELS / name).is_dir() else SHARED / "zoo" / f"{name}.tflite"
    content = with_inner_outputs(path.read_bytes()) if inner else path.read_bytes()
    invocations = random_inputs(content, 4)
    compiled = vela(content, device.name.removeprefix("npu:"))
    assert "ethos-u" in operator_names(compiled)
    expected = run_source("litert" if name in BY_LITERT else "micro", content, invocations)
    actual = run_file(compiled, device, invocations, tmp_path)
    errors = [
        np.abs(ours.ravel().astype(float) - theirs.ravel()).max()
        for pair in zip(actual, expected, strict=True)
        for ours, theirs in zip(*pair, strict=True)
    ]
    assert max(errors) <= LARGEST_ERRORS.get(name, 0)
    assert not inner or max(np.unique(values).size for values in zip(*expected, strict=True)) > 1
