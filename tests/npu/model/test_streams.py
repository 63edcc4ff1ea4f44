"""Streams written by hand: modes that Vela's .tflite files do not reach, and what the model refuses."""

import os
import struct
from fractions import Fraction
from math import floor, trunc

import numpy as np
import pytest
from ethosu.vela import api
from ethosu.vela.ethos_u55_regs.ethos_u55_regs import cmd0, cmd1

from tests.npu.model.networks import network
from tests.npu.model.vela_files import WholeStream, vela
from tosa_deploy.npu.model import CONFIGURATIONS, StreamError, machine, run, u55
from tosa_deploy.npu.model.compression import decode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.scaling import Rounding, scaled
from tosa_deploy.spec.npus import NPUS

U55, U65 = "ethos-u55-128", "ethos-u65-256"
TRIALS = 30 + 100 * int(os.environ.get("TOSA_DEPLOY_NPU_ROUNDS", "0"))


def payload(npu, *commands, stop=True):
    """Each command is a name and its parameter, or a name, its parameter and its second word."""
    words = []
    for name, parameter, *word in [*commands, *[("OP_STOP", 0)] * stop]:
        code = (
            name if isinstance(name, int) else (cmd1 if word else cmd0)[f"NPU_{name}"].value | len(word) << 14
        )
        words += [parameter << 16 | code, *(one % 2**32 for one in word)]
    _, family, macs = npu.split("-")
    configuration = ["u55", "u65", "u85"].index(family) << 28 | int(macs).bit_length() - 1
    return b"COP1" + struct.pack(
        f"<{7 + len(words)}I", 1, configuration, 0, 5, 5, 5, len(words) << 16 | 2, *words
    )


def feature_map(name, base, region=1):
    """4x4 of int8, in one tile."""
    sizes = [(f"SET_{name}_{side}_M1", 3) for side in ("WIDTH0", "HEIGHT0", "HEIGHT1")]
    strides = [(f"SET_{name}_STRIDE_X", 0, 1), (f"SET_{name}_STRIDE_Y", 0, 4)]
    plain = [(f"SET_{name}_REGION", region), (f"SET_{name}_PRECISION", 1), (f"SET_{name}_ZERO_POINT", 0)]
    return [*sizes, *strides, *plain, (f"SET_{name}_BASE0", 0, base)]


SETUP = [
    *feature_map("IFM", 0),
    *feature_map("OFM", 16),
    *[(f"SET_IFM_PAD_{side}", 0) for side in ("TOP", "LEFT", "BOTTOM", "RIGHT")],
    *[(f"SET_KERNEL_{field}", 0) for field in ("WIDTH_M1", "HEIGHT_M1", "STRIDE")],
    *[(f"SET_OFM_BLK_{side}_M1", 1) for side in ("HEIGHT", "WIDTH", "DEPTH")],
    ("SET_OFM_HEIGHT_M1", 3),
    ("SET_OFM_WIDTH_M1", 3),
    ("SET_OFM_DEPTH_M1", 0),
    ("SET_IFM_UPSCALE", 0),
    ("SET_ACTIVATION", 0),
    ("SET_ACTIVATION_MIN", 0xFF80),
    ("SET_ACTIVATION_MAX", 127),
]
COPY = ("OP_POOL", 0)


def transfer(source, destination, length, source_region=1, destination_region=1):
    regions = [("SET_DMA0_SRC_REGION", source_region), ("SET_DMA0_DST_REGION", destination_region)]
    places = [("SET_DMA0_SRC", 0, source), ("SET_DMA0_DST", 0, destination), ("SET_DMA0_LEN", 0, length)]
    return [*regions, *places, ("OP_DMA_START", 0)]


def execute(*commands, npu=U55, stop=True):
    """Region 0 holds constants that fall from 255, and region 1 rises from 0."""
    constants, arena = np.frombuffer(bytes(range(255, -1, -1)), np.uint8), np.arange(64, dtype=np.uint8)
    run(payload(npu, *commands, stop=stop), [constants, arena], npu)
    return arena


def test_the_commands_are_those_of_arms_header():
    ours = {code: f"NPU_OP_{name}" for code, name in u55.COMMAND_SET.operations.items()}
    ours |= {code: f"NPU_SET_{name}" for code, name in u55.COMMAND_SET.registers.items()}
    assert ours == {one.value: one.name for one in cmd0} | {one.value | 0x4000: one.name for one in cmd1}


def test_four_tiles_each_have_their_own_place():
    sizes = [("SET_IFM_WIDTH0_M1", 0), ("SET_IFM_HEIGHT0_M1", 0), ("SET_IFM_HEIGHT1_M1", 2)]
    bases = [(f"SET_IFM_BASE{tile}", 0, base) for tile, base in ((1, 32), (2, 48), (3, 60))]
    written = execute(*SETUP, *sizes, *bases, COPY)[16:32].reshape(4, 4)
    assert written.tolist() == [[0, 32, 33, 34], [48, 36, 37, 38], [52, 40, 41, 42], [56, 60, 61, 62]]


@pytest.mark.parametrize("npu", [U55, U65])
def test_a_negative_stride_reverses(npu):
    backwards = [("SET_OFM_BASE0", 0, 28), ("SET_OFM_STRIDE_Y", 0xFF, -4)]
    assert execute(*SETUP, *backwards, COPY, npu=npu)[16:32:4].tolist() == [12, 8, 4, 0]


def test_the_u65_copies_rows_with_a_skip():
    rows = [("SET_DMA0_SIZE0", 3), ("SET_DMA0_SKIP0", 0, 1), *transfer(0, 1, 2, 0, 0x201)]
    assert execute(*rows, npu=U65)[:10].tolist() == [0, 255, 254, 3, 253, 252, 6, 251, 250, 9]


TABLE = [*transfer(0, 14 * 1024, 256, 0, 0x103), ("OP_DMA_WAIT", 0)]


def test_a_small_npu_keeps_a_table_only_while_it_is_in_use():
    lookups = [*SETUP, *TABLE, ("SET_ACTIVATION", 16), COPY, COPY]
    assert execute(*lookups, npu="ethos-u55-32")[16:19].tolist() == [127, 126, 125]
    with pytest.raises(StreamError, match="no table has been loaded or kept"):
        execute(*lookups, ("SET_ACTIVATION", 0), COPY, ("SET_ACTIVATION", 16), COPY, npu="ethos-u55-32")


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ([(0x07, 0)], "unknown command 0x0007 at offset 0x0"),
        ([COPY], "NPU_OP_POOL at offset 0x0 .*NPU_SET_OFM_HEIGHT_M1, which the stream has not set"),
        ([*SETUP, ("OP_POOL", 3)], "NPU_OP_POOL at offset 0xa4 .*pooling 3 is not a mode"),
        ([*SETUP, ("OP_ELEMENTWISE", 10)], "element-wise operation 10 is not a mode"),
        ([*SETUP, ("SET_IFM_UPSCALE", 3), COPY], "IFM_UPSCALE 3 is not a mode"),
        ([*SETUP, ("SET_OFM_PRECISION", 0xC001), COPY], "rounding 3 is not a mode"),
        ([*SETUP, ("SET_OFM_PRECISION", 4), COPY], "type 4 is not a mode"),
        ([("SET_OFM_PRECISION", 0x10)], "NPU_SET_OFM_PRECISION at offset 0x0 .*reserved bits"),
        ([*SETUP, ("SET_IFM_BASE0", 0, 49), COPY], "reads bytes 49 to 64 of region 1, which has 64 bytes"),
        ([*SETUP, ("SET_OFM_BASE0", 0, 60), COPY], "writes bytes 60 to 75 of region 1"),
        ([*SETUP, ("SET_OFM_REGION", 0), COPY], "writes bytes 16 to 31 of region 0, which holds constants"),
        ([*SETUP, ("SET_IFM_REGION", 2), COPY], "region 2, but there are only 2 base addresses"),
        ([*SETUP, ("SET_OFM_PRECISION", 3), COPY], "not a multiple of 2"),
        ([*SETUP, ("SET_ACTIVATION", 16), COPY], "no table has been loaded"),
        ([*SETUP, ("SET_OFM_HEIGHT_M1", 0xFFFF), ("SET_OFM_WIDTH_M1", 0xFFFF), COPY], "takes at most"),
        (transfer(0, 0, 16, 1, 0), "NPU_OP_DMA_START at offset 0x20 .*holds constants"),
        (transfer(0, 24, 16), "not in whole 16-byte words"),
        (transfer(0, 32, 16, 1, 0x201), "stride mode 1 is not a mode"),
        ([*SETUP, *transfer(32, 0, 16), COPY], "races with NPU_OP_DMA_START .* NPU_OP_DMA_WAIT is missing"),
        ([*SETUP, COPY, *transfer(16, 32, 16)], "races with NPU_OP_POOL .* NPU_OP_KERNEL_WAIT is missing"),
    ],
)
def test_a_fault_names_its_command(commands, message):
    with pytest.raises(StreamError, match=message):
        execute(*commands)


def test_an_output_may_replace_its_own_input_and_no_other(caplog):
    assert execute(*SETUP, ("SET_OFM_BASE0", 0, 0), COPY)[:16].tolist() == list(range(16))
    one_block = [("SET_OFM_BLK_HEIGHT_M1", 3), ("SET_OFM_BLK_WIDTH_M1", 3), ("SET_OFM_BASE0", 0, 12)]
    assert execute(*SETUP, *one_block, COPY)[12:28].tolist() == list(range(16))
    assert not caplog.text
    moved = execute(*SETUP, ("SET_OFM_BASE0", 0, 12), COPY)[12:28]
    assert (moved == np.arange(16)).tolist() == [True] * 12 + [False] * 4
    assert "NPU_OP_POOL at offset 0xac of the command stream: its output overlaps its input" in caplog.text


def test_waits_order_transfers_and_operations():
    steps = [*transfer(32, 0, 16), ("OP_DMA_WAIT", 0), COPY, ("OP_KERNEL_WAIT", 0), *transfer(16, 48, 16)]
    assert execute(*SETUP, *steps)[48:].tolist() == list(range(32, 48))


@pytest.mark.parametrize(
    ("data", "npu", "message"),
    [
        (b"COP2", U55, "does not start with COP1"),
        (payload(U55)[:-1], U55, "not a whole number of words"),
        (payload(U55)[:-4], U55, "has 1 words, but only 0 follow"),
        (payload(U55)[:16], U55, "has no command stream"),
        (payload(U55, ("OP_IRQ", 0), stop=False), U55, "ends at offset 0x4 with no NPU_OP_STOP"),
        (payload(U55), U65, "made for ethos-u55-128, and this NPU is ethos-u65-256"),
        (payload(U55), "ethos-u55-512", "there is no model of ethos-u55-512"),
        (payload("ethos-u85-128", (0x4100, 0, 4)), "ethos-u85-128", "no command starts at its target, 0x4"),
        (payload("ethos-u85-128", (0x4100, 0, 0)), "ethos-u85-128", "NPU_OP_BRANCH .* has branched 50 times"),
    ],
)
def test_a_payload_that_cannot_run_is_refused(data, npu, message, monkeypatch):
    monkeypatch.setattr(machine, "MOST_BRANCHES", 50)
    with pytest.raises(StreamError, match=message):
        run(data, [], npu)


def test_the_decoder_undoes_arms_encoder():
    from ethosu import mlw_codec

    rng = np.random.default_rng(0)
    for spread in (0.3, 3, 30, 300):
        for density in (0.01, 0.3, 1):
            weights = (
                (rng.laplace(0, spread, 9000) * (rng.random(9000) < density)).clip(-255, 255).astype(int)
            )
            weights[3000:5000] = rng.choice([-7, 0, 200], 2000)
            stream = bytes(mlw_codec.encode(weights.tolist()))
            assert decode(stream, weights.size).tolist() == weights.tolist()
            with pytest.raises(Fault, match="weight stream"):
                decode(stream[:-32], weights.size)


def test_arms_encoder_of_biases_is_read_with_all_40_bits():
    record = api.npu_encode_bias(np.int64(-(2**38)), 2**32 - 1, 63) + bytes(6)
    scales = [("SET_SCALE_REGION", 0), ("SET_SCALE_BASE", 0, 0), ("SET_SCALE_LENGTH", 0, 16)]
    arena = np.zeros(64, np.uint8)
    commands = [*SETUP, *scales, ("SET_ACC_FORMAT", 1), ("SET_OFM_ZERO_POINT", 100), ("OP_POOL", 1)]
    run(payload(U55, *commands), [np.frombuffer(bytes(record), np.uint8), arena], U55)
    assert set(arena[16:32].view(np.int8)) == {100 - 128}


def half_away(value):
    return trunc(value + Fraction(1 if value > 0 else -1, 2))


@pytest.mark.parametrize(
    ("rounding", "literal"),
    [
        (Rounding.NATURAL, lambda product, shift: floor(Fraction(product, 2**shift) + Fraction(1, 2))),
        (Rounding.SYMMETRIC, lambda product, shift: half_away(Fraction(product, 2**shift))),
        (Rounding.TRUNCATE, lambda product, shift: trunc(Fraction(product, 2**shift))),
        (Rounding.FLOOR, lambda product, shift: product >> shift),
        (
            Rounding.DOUBLE,
            lambda product, shift: half_away(
                Fraction(
                    floor(Fraction(product, 2 ** min(shift, 31)) + Fraction(1, 2)), 2 ** max(shift - 31, 0)
                )
            ),
        ),
    ],
)
def test_rounding_is_exact_however_wide_the_product(rounding, literal):
    rng = np.random.default_rng(1)
    for bits, shift in [(6, 0), (6, 2), (8, 33), (31, 31), (31, 40), (40, 45), (40, 63)]:
        values = rng.integers(-(2**bits), 2**bits, 200)
        for scale in (1, 2**30, 2**32 - 1):
            if bits + scale.bit_length() - shift < 47:
                expected = [literal(value * scale, shift) for value in values.tolist()]
                assert scaled(values, scale, shift, rounding).tolist() == expected


@pytest.mark.parametrize("npu", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-512"])
@pytest.mark.parametrize("kind", ["chain", "softmax"])
def test_a_damaged_stream_runs_or_is_refused(kind, npu):
    net, rng = network(kind, "int8", 1), np.random.default_rng(2)
    stream = WholeStream(vela(net.file.content(), npu), npu)
    sound, refused = (stream.payload, stream.weights.tobytes()), 0
    for trial in range(TRIALS):
        damaged = [bytearray(one) for one in sound]
        victim = damaged[trial % 4 == 0]
        victim[rng.integers(len(victim))] ^= 1 << rng.integers(8)
        stream.payload, stream.weights = bytes(damaged[0]), np.frombuffer(bytes(damaged[1]), np.uint8)
        try:
            stream.run(net.invocations[0])
        except StreamError:
            refused += 1
    assert 0 < refused < TRIALS


def test_every_npu_that_a_target_can_name_is_modelled():
    assert list(CONFIGURATIONS) == list(NPUS)
