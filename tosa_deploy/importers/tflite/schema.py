"""The numbers of TFLite's schema: types, operators, and the fields of their options."""

from enum import Enum, auto


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


TENSOR_TYPES = _words(
    """
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource
    variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
    """
)

BUILTINS = _words(
    """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6
    RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM
    EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND
    TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN
    EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX
    MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV
    SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT
    REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV
    REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU
    SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU
    REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE
    READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM
    MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
    UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT
    STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM
    STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM
    STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS
    STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM
    STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT
    STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
    STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER
    STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE
    STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
    """
)


class Field(Enum):
    INT = auto()
    FACTOR = auto()
    """An integer that is 1 when it is absent."""
    FLOAT = auto()
    FLAG = auto()
    INTS = auto()
    TEXT = auto()


CHOICES = {
    "padding": ("SAME", "VALID"),
    "activation": ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"),
    "weights_format": ("DEFAULT", "SHUFFLED4x16INT8"),
    "bias_type": TENSOR_TYPES,
    "mode": ("REFLECT", "SYMMETRIC"),
}
"""The fields that are enumerations of one byte."""

_KINDS = {
    Field.FACTOR: "dilation_w dilation_h",
    Field.FLOAT: "alpha beta cell_clip proj_clip",
    Field.FLAG: """keep_num_dims keep_dims time_major asymmetric diagonal align_corners half_pixel_centers
        offset adj_x adj_y exclusive reverse approximate""",
    Field.INTS: "new_shape squeeze_dims",
    Field.TEXT: "container shared_name",
}
FIELDS = {name: kind for kind, names in _KINDS.items() for name in _words(names)}
"""Any other field is an integer."""

_OPTIONS = {
    "CONV_2D": (1, "padding stride_w stride_h activation dilation_w dilation_h bias_type"),
    "DEPTHWISE_CONV_2D": (2, "padding stride_w stride_h depth_multiplier activation dilation_w dilation_h"),
    "TRANSPOSE_CONV": (49, "padding stride_w stride_h activation bias_type"),
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": (5, "padding stride_w stride_h filter_w filter_h activation"),
    "SVDF": (6, "rank activation"),
    "FULLY_CONNECTED": (8, "activation weights_format keep_num_dims - bias_type"),
    "SOFTMAX": (9, "beta"),
    "CONCATENATION": (10, "axis activation"),
    "ADD": (11, "activation"),
    "SUB": (28, "activation"),
    "MUL": (21, "activation"),
    "DIV": (29, "activation"),
    "L2_NORMALIZATION": (12, "activation"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (71, "activation cell_clip proj_clip time_major asymmetric diagonal"),
    "RESIZE_BILINEAR": (15, "- - align_corners half_pixel_centers"),
    "RESIZE_NEAREST_NEIGHBOR": (74, "align_corners half_pixel_centers"),
    "RESHAPE": (17, "new_shape"),
    "SPACE_TO_DEPTH": (19, "block_size"),
    "DEPTH_TO_SPACE": (94, "block_size"),
    "GATHER": (23, "axis batch_dims"),
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL": (27, "keep_dims"),
    "SQUEEZE": (30, "squeeze_dims"),
    "STRIDED_SLICE": (32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset"),
    "PACK": (59, "count axis"),
    "UNPACK": (64, "count axis"),
    "LEAKY_RELU": (75, "alpha"),
    "MIRROR_PAD": (77, "mode"),
    "IF": (92, "then_subgraph else_subgraph"),
    "WHILE": (93, "cond_subgraph body_subgraph"),
    "CALL_ONCE": (103, "init_subgraph"),
    "BATCH_MATMUL": (101, "adj_x adj_y"),
    "CUMSUM": (102, "exclusive reverse"),
    "VAR_HANDLE": (111, "container shared_name"),
    "GELU": (116, "approximate"),
}
OPTIONS = {
    operator: (member, _words(fields))
    for operators, (member, fields) in _OPTIONS.items()
    for operator in _words(operators)
}
"""For each operator, its table's number in the union of options, and that table's fields in their order."""
