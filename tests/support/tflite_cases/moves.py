import numpy as np

from tests.support.tflite_cases.draw import case
from tests.support.tflite_files import options


def moved(d, shape, operands, result, table=None):
    own = d.quantization()
    d.finish([d.fed(shape, own), *map(d.constant, operands)], result, own, table)


@case("RESHAPE", "int8 int16 int32 float32 bool", "uint8")
def reshape(d):
    shape = d.shape()
    moved(d, shape, [[-1, shape[0]]], [np.prod(shape[1:]), shape[0]])


@case("SQUEEZE", "int8 float32")
def squeeze(d):
    axes, result = d.pick(([], [3, 2]), ([0], [3, 1, 2]), ([-2], [1, 3, 2]))
    moved(d, [1, 3, 1, 2], [], result, options("Squeeze", squeeze_dims=axes))


@case("EXPAND_DIMS", "int8 float32")
def expand(d):
    axis = d.number(-3, 2)
    moved(d, [2, 3], [[axis]], np.expand_dims(np.zeros((2, 3)), axis).shape)


@case("TRANSPOSE", "int8 int16 float32", "uint8")
def transpose(d):
    shape = d.shape(1, 5)
    order = d.rng.permutation(len(shape))
    moved(d, shape, [order], np.take(shape, order))


@case("REVERSE_V2", "int8 int16 int32 float32 bool uint8")
def reverse(d):
    shape = d.shape()
    first = d.number(0, len(shape) - 1)
    moved(d, shape, [range(first, d.number(first + 1, len(shape)))], shape)


@case("CONCATENATION", "int8 int16 int32 int64 float32 bool", "uint8")
def concatenate(d):
    shape, own, sizes = d.shape(), d.quantization(), d.shape(1, 4)
    axis = d.number(-len(shape), len(shape) - 1)

    def sized(size):
        return [size if one == axis % len(shape) else n for one, n in enumerate(shape)]

    inputs = [
        d.operand(sized(size), d.pick(own, d.quantization()) if d.type == "uint8" else own) for size in sizes
    ]
    d.finish(inputs, sized(sum(sizes)), own, options("Concatenation", axis=axis))


@case("PACK", "int8 int16 int32 float32")
def pack(d):
    shape, own, count = d.shape(0, 3), d.quantization(), d.number(1, 3)
    axis = d.number(-len(shape) - 1, len(shape))
    result = np.stack([np.zeros(shape)] * count, axis).shape
    d.finish(
        [d.operand(shape, own) for _ in range(count)],
        result,
        own,
        options("Pack", values_count=count, axis=axis),
    )


@case("UNPACK", "int8 int16 int32 float32")
def unpack(d):
    shape, own = d.shape(), d.quantization()
    axis = d.number(-len(shape), len(shape) - 1)
    outputs = [d.output(np.delete(shape, axis), d.type, own) for _ in range(shape[axis])]
    d.op(d.name, [d.fed(shape, own)], outputs, options("Unpack", num=shape[axis], axis=axis))


@case("SPLIT SPLIT_V", "int8 int16 int32 float32")
def split(d):
    own, sizes = d.quantization(), d.shape(1, 3) if d.name == "SPLIT_V" else [2] * d.number(1, 3)
    x, axis = d.fed([2, sum(sizes), 3], own), d.constant(d.pick(1, -2))
    inputs = [x, d.constant([*sizes[:-1], d.pick(-1, sizes[-1])]), axis] if d.name == "SPLIT_V" else [axis, x]
    table = options(d.name.title().replace("_", ""), num_splits=len(sizes))
    d.op(d.name, inputs, [d.output([2, size, 3], d.type, own) for size in sizes], table)


@case("PAD PADV2", "int8 int16 int32 float32", "uint8")
def pad(d):
    shape, own = d.shape(1, 5), d.quantization()
    amounts = d.rng.integers(0, 3, (len(shape), 2))
    inputs = [d.fed(shape, own), d.constant(amounts), *([d.operand([1], own)] if d.name == "PADV2" else [])]
    d.finish(inputs, shape + amounts.sum(1), own)


@case("MIRROR_PAD", "int8 float32")
def mirror(d):
    shape, mode = d.shape(), d.pick("REFLECT", "SYMMETRIC")
    amounts = np.array([[d.number(0, n - (mode == "REFLECT")) for _ in "ab"] for n in shape])
    moved(d, shape, [amounts], shape + amounts.sum(1), options("MirrorPad", mode=mode))


@case("TILE", "", "int8 float32")
def tile(d):
    shape = d.shape()
    repeats = d.rng.integers(1, 3, len(shape))
    moved(d, shape, [repeats], shape * repeats)


@case("BROADCAST_TO", "int8 int16 int32 float32 bool")
def broadcast(d):
    first, second, shape = d.broadcasting()
    moved(d, min(first, second, key=np.prod), [shape], shape)


@case("SPACE_TO_DEPTH DEPTH_TO_SPACE", "int8 float32")
def depth_blocks(d):
    (batch, height, width, depth), size = d.shape(4, 4), d.number(1, 3)
    shapes = [batch, height * size, width * size, depth], [batch, height, width, depth * size * size]
    source, result = shapes[:: 1 if d.name == "SPACE_TO_DEPTH" else -1]
    moved(d, source, [], result, options(d.name.title().replace("_", ""), block_size=size))


@case("BATCH_TO_SPACE_ND", "int8 float32")
@case("SPACE_TO_BATCH_ND", "", "int8 float32")
def batch_blocks(d):
    block = d.rng.integers(1, 4, d.number(1, 2))
    outer, amounts = d.rng.integers(3, 6, block.size), d.rng.integers(0, 2, (block.size, 2))
    shapes = [2, *outer * block - amounts.sum(1), 3], [2 * block.prod(), *outer, 3]
    source, result = shapes[:: 1 if d.name == "SPACE_TO_BATCH_ND" else -1]
    moved(d, source, [block, amounts], result)


@case("SLICE", "int8 int16 int32 float32 bool")
def crop(d):
    shape, own = d.shape(1, 5), d.quantization()
    sizes = [d.number(1, n) for n in shape]

    def starts():
        return [d.number(0, n - size) for n, size in zip(shape, sizes, strict=True)]

    x, first = d.fed(shape, own), starts()
    if d.flag():
        d.finish([x, d.fed([len(shape)], type_="int32", make=starts), d.constant(sizes)], sizes, own)
    else:
        open_ended = [-1 if a + size == n else size for a, size, n in zip(first, sizes, shape, strict=True)]
        type_ = d.pick("int32", "int64")
        d.finish([x, d.constant(first, type_), d.constant(open_ended, type_)], sizes, own)


def _bits(flags):
    return sum(flag << position for position, flag in enumerate(flags))


@case("STRIDED_SLICE", "int8 int16 int32 float32 bool", "uint8")
def strided(d):
    shape, entries = [d.number(1, 8) for _ in d.shape()], []
    while len(entries) < len(shape):
        n = shape[len(entries)]
        begin, end, step = d.number(-n - 2, n + 2), d.number(-n - 2, n + 2), d.pick(1, 1, 2, 3, -1, -2)
        from_start, to_end = d.flag(), d.flag()
        if d.number(0, 5) == 0:
            entries.append((d.number(-n, n - 1), end, 1, False, to_end, True, None))
        elif kept := range(n)[None if from_start else begin : None if to_end else end : step]:
            entries.append((begin, end, step, from_start, to_end, False, len(kept)))
    *operands, from_start, to_end, shrinks, sizes = zip(*entries, strict=True)
    masks = {"begin_mask": _bits(from_start), "end_mask": _bits(to_end), "shrink_axis_mask": _bits(shrinks)}
    moved(d, shape, operands, list(filter(None, sizes)), options("StridedSlice", **masks))


@case("STRIDED_SLICE", "", "float32")
def by_offsets(d):
    moved(d, [6, 7], [[1, 2], [3, 4], [1, 2]], [3, 2], options("StridedSlice", offset=True))


@case("STRIDED_SLICE", "", "float32")
def with_ellipsis(d):
    table = options("StridedSlice", ellipsis_mask=2, new_axis_mask=4)
    moved(d, [4, 2, 3, 5], [[1, 0, 0, 1], [3, 0, 0, 5], [1, 1, 1, 2]], [2, 2, 3, 1, 2], table)


def _indices(d, shape, extents):
    def make():
        return d.rng.integers(0, extents, shape)

    return d.fed(shape, type_="int32", make=make) if d.flag() else d.constant(make())


@case("GATHER", "int8 float32", "int16 int32 bool")
def gather(d):
    shape, own, extra = d.shape(), d.quantization(), d.shape(0, 2)
    axis = d.number(0, len(shape) - 1)
    batch = d.number(0, axis)
    inputs = [d.fed(shape, own), _indices(d, [*shape[:batch], *extra], shape[axis])]
    table = options("Gather", axis=axis - d.pick(0, len(shape)), batch_dims=batch)
    d.finish(inputs, [*shape[:axis], *extra, *shape[axis + 1 :]], own, table)


@case("GATHER_ND", "int8 float32")
def gather_points(d):
    shape, own, outer = d.shape(), d.quantization(), d.shape(0, 2)
    depth = d.number(1, len(shape))
    d.finish([d.fed(shape, own), _indices(d, [*outer, depth], shape[:depth])], [*outer, *shape[depth:]], own)


@case("EMBEDDING_LOOKUP", "int8 float32")
def embedding(d):
    shape, own, result = d.shape(2), (0.03, 0) if d.type == "int8" else None, d.pick(d.type, "float32")
    rows = d.fed([6], type_="int32", make=lambda: d.rng.integers(0, shape[0], 6))
    d.finish([rows, d.operand(shape, own)], [6, *shape[1:]], own if result == "int8" else None, type_=result)


@case("DYNAMIC_UPDATE_SLICE", "int8 int16 int32 float32")
def update(d):
    shape, own = d.shape(), d.quantization()
    inputs = [d.fed(shape, own), d.fed([d.number(1, n) for n in shape], own), _indices(d, [len(shape)], 6)]
    d.finish(inputs, shape, own)


@case("FILL", "int8 int32 float32")
def fill(d):
    shape, own = d.shape(), d.quantization()
    d.finish([d.constant(shape), d.fed([], own)], shape, own)


@case("ZEROS_LIKE", "int8 int32 float32")
def zeros(d):
    shape = d.shape()
    moved(d, shape, [], shape)


@case("SHAPE BROADCAST_ARGS", "float32")
def shapes(d):
    first, second, shape = d.broadcasting()
    table = options("Shape", out_type="int32")
    both = [d.op("SHAPE", [d.fed(one)], d.tensor([len(one)], "int32"), table) for one in (first, second)]
    d.op("BROADCAST_ARGS", both, d.output([len(shape)], "int32"))


@case("RANK RANGE", "", "float32")
def counted(d):
    shape = d.shape()
    rank = d.op("RANK", [d.fed(shape)], d.tensor([], "int32"))
    d.op("RANGE", [d.constant(0), rank, d.constant(1)], d.output([len(shape)], "int32"))
