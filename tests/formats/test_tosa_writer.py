"""What we write is read back the same, by us and by Arm's tools."""

import mmap
from dataclasses import replace

import numpy as np
import pytest

from tests.support.tosa_files import deserialize, to_json
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Location
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes, writer
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element

X = np.array([3, -4], np.int32)


def start():
    builder = Builder()
    return builder, builder.input("x", (2,), "int32")


def run_on_peers(graph, folder, invocations=1):
    """The last invocation's outputs from Arm's reference model, of a file that Arm's deserializer takes."""
    content = tosa_bytes(graph)
    assert tosa_bytes(read_tosa(content)) == content
    deserialize(content, folder)
    inputs = {tensor.name: X for tensor in graph.inputs}
    outputs = ReferenceDevice().load(graph).run_many([inputs] * invocations)[-1]
    return [array.tolist() for array in outputs.values()]


def test_an_input_that_is_an_output_and_a_result_listed_twice(tmp_path):
    builder, x = start()
    y = builder.op("ABS", x)
    for tensor in (x, y, y, x):
        builder.output(tensor)
    assert run_on_peers(builder.build(), tmp_path) == [[3, -4], [3, 4], [3, 4], [3, -4]]


def test_an_unused_input_an_unused_result_and_a_constant_output(tmp_path):
    builder, x = start()
    builder.input("unused", (2,), "int32")
    builder.op("CLZ", x)
    builder.constant([9])
    builder.output(builder.constant([1, 2]))
    builder.output(builder.op("ABS", x))
    assert run_on_peers(builder.build(), tmp_path) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "name", ["x", "", "a,b", 'q"\\\n', "nul\0", "été/ß:0", "v.uid0", "v.uid0.anchor", "main"]
)
def test_every_tensor_and_block_may_have_the_same_name(tmp_path, name):
    builder, x = start()
    variable = builder.variable("v", (2,), "int32", initial=1)
    total = builder.op("ADD", x, builder.read(variable))
    condition = builder.constant(np.array([True]))
    (y,) = builder.cond_if(condition, [total], lambda value: builder.op("ABS", value), lambda value: value)
    builder.output(y)
    graph = builder.build()
    x.name = graph.main.name = name
    for operator in graph.main.walk():
        operator.location = Location(origin=name)
        for named in (*operator.outputs, *operator.blocks, *(t for b in operator.blocks for t in b.inputs)):
            named.name = name
    assert run_on_peers(graph, tmp_path) == [[4, 3]]


def test_unsigned_tensors_are_their_bits(tmp_path):
    builder, x = start()
    y = builder.op("RESCALE", x, [1 << 30], [30], result="int8")
    y = builder.op(
        "RESCALE", y, [1 << 30], [30], output_zp=np.uint8(128), output_unsigned=True, result="int8"
    )
    builder.output(y).unsigned = True
    assert run_on_peers(builder.build(), tmp_path) == [[131, 124]]


def test_variables_that_the_main_block_never_touches(tmp_path):
    builder, x = start()
    builder.variable("unused", (3,), "int8", initial=1)
    count = builder.variable("a,b", (2,), "int32", uid=7, initial=0)

    def accumulate(value):
        total = builder.op("ADD", builder.read(count), value)
        builder.write(count, total)
        return total

    builder.output(*builder.cond_if(builder.constant(np.array([True])), [x], accumulate, lambda value: value))
    graph = builder.build()
    assert run_on_peers(graph, tmp_path, invocations=3) == [[9, -12]]
    again = read_tosa(tosa_bytes(graph))
    assert [(one.name, one.uid) for one in again.variables] == [("unused", 0), ("a,b", 7)]
    assert [one.name for one in again.main.operators] == ["CONST", "COND_IF"]


def test_reads_and_writes_keep_their_order_in_the_reference_model(tmp_path):
    builder, x = start()
    variable = builder.variable("v", (2,), "int32", initial=1)
    before = builder.read(variable)
    builder.write(variable, builder.op("ABS", builder.op("ADD", x, x)))
    between = builder.read(variable)
    builder.write(variable, x)
    for tensor in (before, between, builder.read(variable)):
        builder.output(tensor)
    assert run_on_peers(builder.build(), tmp_path) == [[1, 1], [6, 8], [3, -4]]


def test_a_variable_is_stored_as_arms_tools_expect(tmp_path):
    builder, x = start()
    builder.write(builder.variable("acc", (2,), "int32", uid=7), x)
    builder.output(builder.op("ABS", x))
    description = to_json(tosa_bytes(builder.build()), tmp_path)
    assert description["version"] == {"_major": 1, "_minor": 0, "_patch": 0, "_draft": False}
    (block,) = description["regions"][0]["blocks"]
    stored = block["tensors"][0]
    assert (stored["name"], stored["variable"], stored["variable_name"]) == ("acc.uid7", True, "acc")
    assert "data" not in stored
    assert (block["operators"][0]["op"], block["operators"][0]["outputs"]) == ("IDENTITY", ["acc.uid7"])


def test_the_entry_function_comes_first_and_is_called_main(tmp_path):
    functions = []
    for name in ("main", "second"):
        builder, x = start()
        builder.output(builder.op("ABS" if name == "second" else "CLZ", x))
        functions.append(replace(builder.build().main, name=name))
    content = tosa_bytes(Graph(functions, entry="second"))
    read = read_tosa(content).functions
    assert [(one.name, one.operators[0].name) for one in read] == [("main", "ABS"), ("main_1", "CLZ")]
    assert "tosa.abs" in deserialize(content, tmp_path)


def test_the_version_is_the_oldest_that_holds_the_graph():
    def version(operator, element, shape=(2,)):
        builder = Builder()
        x = builder.input("x", shape, element)
        builder.output(builder.op(operator, x, **({"axis": 0} if operator.startswith("ARG") else {})))
        return read_tosa(tosa_bytes(builder.build())).version

    assert version("ARGMAX", "int8") == "1.0.0"
    assert version("ARGMIN", "int8") == "1.1.0-draft"
    assert version("ABS", "int64") == "1.1.0-draft"
    assert version("ABS", "int32", (None,)) == "1.1.0-draft"
    assert version("ARGMAX", "int32") == "1.1.0-draft"


def constants(*tensors):
    return Graph([Block("main", [], [Operator("CONST", [], [one]) for one in tensors], list(tensors))])


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize(
    "element", [one for one in Element if one.code and one is not Element.SHAPE], ids=str
)
def test_random_constants_come_back(monkeypatch, element, outside):
    monkeypatch.setattr("tosa_deploy.formats.value_bytes._CHUNK", 8)
    if outside:
        monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 0)
    random = np.random.default_rng(element.code)
    bits = 1 if element is Element.BOOL else element.bits
    low = -(1 << bits - 1) if element.dtype.kind == "i" else 0
    kind = np.dtype(f"{'i' if low else 'u'}{element.dtype.itemsize}")
    values = random.integers(low, low + (1 << bits), (5, 7), kind).view(element.dtype)
    arrays = [values, values.T, values[0, 0, ...], np.broadcast_to(values[1, 1], (3, 9))]
    graph = constants(*(Tensor("c", array.shape, element, array) for array in arrays))
    read = read_tosa(tosa_bytes(graph)).outputs
    assert [(one.shape, one.data.tobytes()) for one in read] == [(one.shape, one.tobytes()) for one in arrays]


def test_arms_tools_read_data_that_follows_the_flatbuffer(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 0)
    builder, x = start()
    variable = builder.variable("v", (2,), "int32", initial=[10, 20])
    builder.output(builder.op("ADD", builder.op("ADD", x, [1, 2]), builder.read(variable)))
    graph = builder.build()
    tensors = to_json(tosa_bytes(graph), tmp_path)["regions"][0]["blocks"][0]["tensors"]
    assert [one["size"] for one in tensors if one["offset"] > 1] == [8, 8]
    assert run_on_peers(graph, tmp_path) == [[14, 18]]


def test_large_constants_are_mapped_and_aligned(tmp_path):
    values = np.arange(1 << 19, dtype=np.int32)
    (tmp_path / "big.tosa").write_bytes(
        tosa_bytes(constants(Tensor("c", values.shape, Element.INT32, values)))
    )
    owner = data = read_model(tmp_path / "big.tosa").outputs[0].data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
    assert data.flags.aligned
    assert np.array_equal(data, values)


def test_a_dimension_that_the_schema_cannot_hold():
    builder = Builder()
    builder.output(builder.op("ABS", builder.input("x", (1 << 31,), "int32")))
    with pytest.raises(UsageError, match="32 bits, too few for 2147483648"):
        tosa_bytes(builder.build())


def test_what_no_file_should_hold():
    splat = np.broadcast_to(np.int8(1), (1 << 20, 1 << 20))
    with pytest.raises(UsageError, match="take 1,099,511,627,776 bytes, over the limit"):
        tosa_bytes(constants(Tensor("c", splat.shape, Element.INT8, splat)))
    with pytest.raises(UsageError, match="cannot hold 'c', which is tensor<1xf64>"):
        tosa_bytes(constants(Tensor("c", (1,), Element.FP64, np.zeros(1))))


def test_an_unsigned_cast_is_marked_so_that_an_older_reader_does_not_misread_it(tmp_path):
    builder, x = start()
    narrow = builder.op("CAST", x, result="int8")
    builder.output(builder.op("CAST", narrow, result="int32", input_unsigned=True))
    graph = builder.build()
    assert to_json(tosa_bytes(graph), tmp_path)["compatibility"]["features"] == 4
    assert run_on_peers(graph, tmp_path) == [[3, 252]]


@pytest.mark.parametrize("element", ["fp4e2m1", "fp6e2m3", "fp6e3m2", "fp8e4m3"])
@pytest.mark.parametrize("operator", ["MATMUL_T_BLOCK_SCALED", "CONV2D_BLOCK_SCALED"])
def test_the_reference_model_runs_block_scaled_products(tmp_path, operator, element):
    builder = Builder()
    shape = (1, 1, 32) if operator.startswith("MATMUL") else (1, 1, 1, 32)
    values = np.resize([1, -2, 3, 0.5], shape)
    data, scale = (
        builder.constant(values, element),
        builder.constant(np.full((*shape[:-1], 1), 2.0), "fp8ue8m0"),
    )
    window = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]} if len(shape) == 4 else {}
    builder.output(builder.op(operator, data, scale, data, scale, **window))
    (result,) = run_on_peers(builder.build(), tmp_path)
    assert np.ravel(result).tolist() == [((2 * values) ** 2).sum()]
