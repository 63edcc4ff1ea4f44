"""Convolutions, pooling, matrix products, transforms and resizing."""

from tosa_deploy.spec.operators.entry import OperatorSpec, entry

_ZERO_POINTS = "const input_zp: zp(T)[1] = 0; const weight_zp: zp(W)[1] = 0"
_CONVOLUTION_TYPES = (
    "T W U acc_type",
    "int: int8 int8|int4 int32 int32",
    "int: int16 int8 int48 int48",
    "fp: fp32 fp32 fp32 fp32",
    "fp: fp16 fp16 fp16 fp32|fp16",
    "fp: bf16 bf16 bf16 fp32",
    "fp: FP8 = fp16 fp16",
)
_MIXED_CONVOLUTION_TYPES = (
    *_CONVOLUTION_TYPES,
    "fp 1.1: FLOAT|FP8|SCALED FLOAT|FP8|SCALED fp32 fp32",
    "fp 1.1: fp16|FP8|SCALED fp16|FP8|SCALED fp16 fp32|fp16",
    "fp 1.1: bf16|FP8|SCALED bf16|FP8|SCALED bf16 fp32|bf16",
)
_CONVOLUTION_ATTRIBUTES = "pad stride dilation local_bound acc_type"
_CONVOLUTION_LIMITS = {"max_kernel": "dilation[0]*KH dilation[1]*KW pad", "max_stride": "stride"}

_POOL_INPUT = "input: T[N,IH,IW,C]"
_POOL_ZERO_POINTS = "const input_zp: zp(T)[1] = 0; const output_zp: zp(T)[1] = 0"
_POOL_WINDOW = "const kernel: shape[2]; const stride: shape[2]; const pad: shape[4]"
_POOL_OUTPUT = "output: T[N,OH,OW,C]"
_POOL_LIMITS = {"max_kernel": "kernel pad", "max_stride": "stride"}
_AVERAGE_TYPES = (
    "T acc_type",
    "int: int8 int32",
    "int int16: int16 int32",
    "fp: FLOAT fp32",
    "fp: fp16|FP8 fp16",
)
_MAX_POOL_TYPES = ("T", "int: int8", "int int16: int16", "fp: FLOAT|FP8")

_MATMUL_INPUTS = "A: A; B: B; const A_zp: zp(A)[1] = 0; const B_zp: zp(B)[1] = 0"
_FFT_TYPES = ("T", "fp fft: fp32")
_FFT_LIMITS = {"max_kernel": "H W"}


def _index_of_extreme(name: str, opcode: int, tags: str, since: str) -> OperatorSpec:
    return entry(
        name,
        opcode,
        "input: T[+]",
        "output: U",
        "axis nan_mode",
        shape="drop_axis",
        types=(
            "T U",
            f"int {tags}: int8 int32",
            f"int int16 {tags}: int16 int32",
            f"any {tags}: INT|int64 int64",
            f"fp {tags}: FLOAT|FP8 int32|int64",
        ),
        since=since,
    )


ENTRIES = (
    _index_of_extreme("ARGMAX", 1, tags="", since="1.0"),
    _index_of_extreme("ARGMIN", 101, tags="argmin", since="1.1"),
    entry(
        "AVG_POOL2D",
        2,
        f"{_POOL_INPUT}; {_POOL_ZERO_POINTS}",
        _POOL_OUTPUT,
        "kernel stride pad acc_type",
        shape="pool",
        types=_AVERAGE_TYPES,
        limits=_POOL_LIMITS,
    ),
    entry(
        "AVG_POOL2D_ADAPTIVE",
        96,
        f"{_POOL_INPUT}; {_POOL_ZERO_POINTS}; {_POOL_WINDOW}",
        _POOL_OUTPUT,
        "acc_type",
        shape="pool",
        types=_AVERAGE_TYPES,
        limits=_POOL_LIMITS,
        since="1.1",
    ),
    entry(
        "MAX_POOL2D",
        8,
        _POOL_INPUT,
        _POOL_OUTPUT,
        "kernel stride pad nan_mode",
        shape="pool",
        types=_MAX_POOL_TYPES,
        limits=_POOL_LIMITS,
    ),
    entry(
        "MAX_POOL2D_ADAPTIVE",
        95,
        f"{_POOL_INPUT}; {_POOL_WINDOW}",
        _POOL_OUTPUT,
        "nan_mode",
        shape="pool",
        types=_MAX_POOL_TYPES,
        limits=_POOL_LIMITS,
        since="1.1",
    ),
    entry(
        "CONV2D",
        3,
        f"input: T[N,IH,IW,IC]; weight: W[OC,KH,KW,IC]; bias: U[BC] = 0; {_ZERO_POINTS}",
        "output: U[N,OH,OW,OC]",
        _CONVOLUTION_ATTRIBUTES,
        shape="convolution",
        types=_MIXED_CONVOLUTION_TYPES,
        limits=_CONVOLUTION_LIMITS,
    ),
    entry(
        "CONV3D",
        4,
        f"input: T[N,ID,IH,IW,IC]; weight: W[OC,KD,KH,KW,IC]; bias: U[BC] = 0; {_ZERO_POINTS}",
        "output: U[N,OD,OH,OW,OC]",
        _CONVOLUTION_ATTRIBUTES,
        shape="convolution",
        types=_MIXED_CONVOLUTION_TYPES,
        limits={"max_kernel": "dilation[0]*KD dilation[1]*KH dilation[2]*KW pad", "max_stride": "stride"},
    ),
    entry(
        "DEPTHWISE_CONV2D",
        5,
        f"input: T[N,IH,IW,C]; weight: W[KH,KW,C,M]; bias: U[BC] = 0; {_ZERO_POINTS}",
        "output: U[N,OH,OW,OC]",
        _CONVOLUTION_ATTRIBUTES,
        shape="depthwise_convolution",
        types=(*_CONVOLUTION_TYPES, "fp 1.1: FP8 = fp32 fp32"),
        limits=_CONVOLUTION_LIMITS,
    ),
    entry(
        "TRANSPOSE_CONV2D",
        10,
        f"input: T[N,IH,IW,IC]; weight: W[OC,KH,KW,IC]; bias: U[BC] = 0; {_ZERO_POINTS}",
        "output: U[N,OH,OW,OC]",
        "out_pad stride local_bound acc_type",
        shape="transposed_convolution",
        types=_MIXED_CONVOLUTION_TYPES,
        limits={"max_kernel": "KH KW out_pad", "max_stride": "stride"},
    ),
    entry(
        "CONV2D_BLOCK_SCALED",
        94,
        "input_data: T[N,IH,IW,IC]; input_scale: fp8ue8m0[N,IH,IW,BLOCKS];"
        "weight_data: T[OC,KH,KW,IC]; weight_scale: fp8ue8m0[OC,KH,KW,BLOCKS]; bias: fp32[BC] = 0;"
        "const pad: shape[4]; const stride: shape[2]; const dilation: shape[2]",
        "output: fp32[N,OH,OW,OC]",
        "block_size",
        shape="block_scaled_convolution",
        types=("T", "fp mxfp-conv: MXFP"),
        limits=_CONVOLUTION_LIMITS,
        since="1.1",
    ),
    entry(
        "MATMUL",
        7,
        _MATMUL_INPUTS,
        "output: U",
        shape="matmul",
        types=(
            "A B U",
            "int: int8 int8 int32",
            "int: int16 int16 int48",
            "fp: fp16|FP8 = fp16",
            "fp: FLOAT = fp32",
            "fp 1.1: FP8 FP8 fp16|fp32",
        ),
    ),
    entry(
        "MATMUL_T",
        100,
        _MATMUL_INPUTS,
        "output: U",
        shape="matmul",
        types=(
            "A B U",
            "int: int8 int8 int32",
            "int: int16 int16 int48",
            "fp: FLOAT|FP8|SCALED FLOAT|FP8|SCALED fp32",
            "fp: fp16 fp16 fp16",
            "fp: bf16|FP8|SCALED fp16|bf16|FP8|SCALED bf16",
            "fp: fp16 bf16|FP8|SCALED bf16",
        ),
        since="1.1",
    ),
    entry(
        "MATMUL_T_BLOCK_SCALED",
        76,
        "A_data: T[N,H,C]; A_scale: fp8ue8m0[N,H,BLOCKS]; B_data: T[D,W,C]; B_scale: fp8ue8m0[D,W,BLOCKS]",
        "output_data: fp32[N,H,W]",
        "block_size",
        shape="block_scaled_matmul",
        types=("T", "fp: MX"),
        since="1.1",
    ),
    entry(
        "FFT2D",
        6,
        "input_real: T[N,H,W]; input_imag: T[N,H,W]",
        "output_real: T[N,H,W]; output_imag: T[N,H,W]",
        "inverse local_bound",
        shape="fourier",
        types=_FFT_TYPES,
        limits=_FFT_LIMITS,
    ),
    entry(
        "RFFT2D",
        9,
        "input_real: T[N,H,W]",
        "output_real: T[N,H,OW]; output_imag: T[N,H,OW]",
        "local_bound",
        shape="real_fourier",
        types=_FFT_TYPES,
        limits=_FFT_LIMITS,
    ),
    entry(
        "RESIZE",
        64,
        "input: T[N,IH,IW,C]; const scale: shape[4]; const offset: shape[2] = 0; const border: shape[2] = 0",
        "output: U[N,OH,OW,C]",
        "mode",
        shape="resize",
        types=(
            "T U mode",
            "int: int8 int8 NEAREST",
            "int: int8 int32 BILINEAR",
            "int int16: int16 int16 NEAREST",
            "int: int16 int48 BILINEAR",
            "fp: FLOAT = NEAREST|BILINEAR",
            "fp 1.1: FP8 = NEAREST|BILINEAR",
            "fp: SCALED = NEAREST",
        ),
        limits={"max_scale": "scale[0]/scale[1] scale[2]/scale[3]"},
    ),
)
