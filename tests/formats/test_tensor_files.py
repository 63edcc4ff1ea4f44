import io
import random
import zipfile

import ml_dtypes
import numpy as np
import pytest

from tests.support.cases import cases
from tests.support.shared import needs_shared
from tosa_deploy.errors import Error, InputError, ReadError, UsageError
from tosa_deploy.formats import limits
from tosa_deploy.formats.npy import npy_bytes
from tosa_deploy.formats.tensors import (
    Invocations,
    parse_tensors,
    read_state,
    read_tensors,
    write_state,
    write_tensors,
)
from tosa_deploy.graph import Quantization, Tensor, Variable
from tosa_deploy.graph.values import slots
from tosa_deploy.spec.elements import Element

A, B = Tensor("a", (2, 3), Element.INT16), Tensor("b", (), Element.FP32)
VALUES = np.arange(-6, 6, dtype=np.int16).reshape(2, 2, 3)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*files, tensors=(A,), **options):
    return read_tensors(files, tensors, "input", **options)


def plain(invocations):
    return [{name: array.tolist() for name, array in values.items()} for values in invocations.values]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_leading_axis_means_consecutive_invocations(save):
    save("one.npz", a=VALUES[0], TosaInput_1=np.float32(1))
    save("two.npz", a=VALUES, b=np.array([1, 2], np.float32))
    one, two = read("one.npz", tensors=[A, B]), read("two.npz", tensors=[A, B])
    assert (one.stacked, two.stacked) == (False, True)
    assert plain(two) == [*plain(one), {"a": VALUES[1].tolist(), "b": 2}]


@pytest.mark.parametrize("form", [VALUES.astype(">i2"), np.asfortranarray(VALUES), VALUES.view(np.uint16)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_other_forms_read_like_the_clean_one(tmp_path, form, version):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, form, version)
    assert plain(read("a.npy")) == [{"a": one} for one in VALUES.tolist()]


def test_several_files_by_name_or_by_place(tmp_path):
    VALUES.tofile("x=y.BIN")
    np.save("b.npy", np.array([1, 2], np.float32))
    expected = [{"a": VALUES[step].tolist(), "b": step + 1} for step in range(2)]
    for files in (["x=y.BIN", "b.npy"], ["b=b.npy", tmp_path / "x=y.BIN"], ["b.npy", "TosaInput_0=x=y.BIN"]):
        assert plain(read(*files, tensors=[A, B])) == expected


def test_a_graph_without_inputs_runs_once():
    assert read(tensors=[]) == Invocations([{}], stacked=False)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": VALUES}, r"in.npz: no value is given for input 'b' float32\[\]"),
        ({"arr_0": VALUES}, "in.npz: the graph has no input 'arr_0'; its inputs are: 'a'"),
        (
            {"a": VALUES.reshape(4, 3), "b": np.float32(0)},
            r"must be int16\[2, 3\], but is int16\[4, 3\]; consec",
        ),
        ({"a": VALUES.astype(np.int32), "b": np.float32(0)}, r"but is int32\[2, 2, 3\]; nothing is cast"),
        ({"a": VALUES, "b": np.float32(0)}, "number of invocations: 'a' has 2, 'b' has 1"),
        ({"a": VALUES[:0], "b": np.float32(0)}, "has 0 invocations"),
        ({"a": VALUES, "b": np.zeros(limits.MAX_INVOCATIONS + 1, np.float32)}, "1,000,001 invocations"),
    ],
)
def test_wrong_arrays(arrays, message):
    np.savez("in.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read("in.npz", tensors=[A, B])


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zipped(*entries, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return file.getvalue()


def with_declared_size(archive, size):
    at = archive.rindex(b"PK\1\2") + 24
    return archive[:at] + size.to_bytes(4, "little") + archive[at + 4 :]


GOOD = saved(VALUES)
BAD_FILES = [
    ("a.npy", saved(np.array([{}], object)), "pickled Python objects"),
    ("a.npz", zipped(("a.npy", saved(np.array([{}], object)))), "a.npz: a.npy: it holds pickled"),
    ("a.npy", b"\x80\x04K\x01.", "a Python pickle"),
    ("a.npy", saved(np.array(["text"])), "its type, <U4, is not"),
    ("a.npy", GOOD[:-1], "promises 24 bytes of data, but 23 follow"),
    (
        "a.npy",
        GOOD.replace(b"(2, 2, 3), }" + b" " * 9, b"(999999999999, 3), } "),
        "promises 5,999,999,999,994",
    ),
    ("a.npy", GOOD[:40], "header is truncated"),
    ("a.npy", GOOD.replace(b"shape", b"sh'pe"), "header is damaged"),
    ("a.npz", zipped(("a.npy", GOOD))[:-30], "truncated or damaged"),
    ("a.npz", zipped(("a.npy", GOOD), compression=zipfile.ZIP_BZIP2), "not with deflate"),
    ("a.npz", with_declared_size(zipped(("a.npy", GOOD)), 1 << 31), "unpacks to 2,147,483,648 bytes"),
    ("a.npz", with_declared_size(zipped(("a.npy", bytes(1 << 20))), 10), "Bad CRC"),
    ("a.npz", zipped(("notes.txt", "hello")), "notes.txt: this is not an .npy array"),
    ("a.npz", b"PK\3\4" + b"PK\1\2" * 100_001, "100,001 entries are over the limit"),
    ("a.npz", b"", "an empty file"),
    ("a.bin", b"version https://git-lfs.github.com/spec/v1\n" + b"oid 0", "Git LFS pointer"),
    ("a.csv", b"1,2,3\n4,5,6\n", "raw data needs the suffix .bin"),
    ("a.bin", bytes(13), r"int16\[2, 3\], takes 12 bytes for each invocation, but the file has 13"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD_FILES, ids=[one[2] for one in BAD_FILES])
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises((ReadError, InputError), match=message):
        read(name)


def test_a_missing_file_is_named_without_its_tensor():
    with pytest.raises(ReadError, match=r"^gone\.npy: "):
        read("a=gone.npy")


def test_an_archive_packed_again_by_hand(tmp_path):
    (tmp_path / "a.npz").write_bytes(zipped(("a.npy", GOOD), ("__MACOSX/", ""), ("__MACOSX/._a.npy", "x")))
    assert len(read("a.npz").values) == 2


def test_a_damaged_archive_gives_an_error_or_the_right_values():
    generator = random.Random(0)
    clean = zipped(("a.npy", GOOD))
    for _ in range(1500):
        content = bytearray(clean)
        content[generator.randrange(len(content))] = generator.randrange(256)
        try:
            found = parse_tensors(bytes(content), "a.npz", [A], "input")
        except Error:
            continue
        assert plain(found) == [{"a": one} for one in VALUES.tolist()]


def test_e5m2_as_numpy_saves_it_and_cannot_load_it():
    np.save("x.npy", np.array([1.5], ml_dtypes.float8_e5m2))
    assert plain(read("x.npy", tensors=[Tensor("x", (1,), Element.FP8E5M2)])) == [{"x": [1.5]}]


@pytest.mark.parametrize("name", ["file", "allow_pickle", "a/b:0", "../up", "é\n<&>", "x.npy", "dir/", ""])
def test_numpy_reads_what_we_write_under_any_name(tmp_path, name):
    tensors = [Tensor(name, A.shape, A.element), B]
    invocations = Invocations([{name: one, "b": np.float32(1)} for one in VALUES])
    write_tensors("1.npz", tensors, invocations)
    write_tensors("2.npz", tensors, read("1.npz", tensors=tensors))
    assert (tmp_path / "1.npz").read_bytes() == (tmp_path / "2.npz").read_bytes()
    assert {entry.date_time for entry in zipfile.ZipFile("1.npz").infolist()} == {(1980, 1, 1, 0, 0, 0)}
    with np.load("1.npz") as loaded:
        assert loaded.files == [name, "b"]
        assert np.array_equal(loaded[f"{name}.npy"], VALUES)


def test_one_output_may_go_to_npy_or_bin(tmp_path):
    one = Invocations([{"a": VALUES[0], "b": np.float32(0)}], stacked=False)
    write_tensors("a.npy", [A], one)
    write_tensors("a.bin", [A], one)
    assert np.array_equal(np.load("a.npy"), VALUES[0])
    assert (tmp_path / "a.bin").read_bytes() == VALUES[0].tobytes()
    with pytest.raises(UsageError, match="holds one array, but there are 2"):
        write_tensors("a.npy", [A, B], one)


@pytest.mark.parametrize("shape", [(), (3,), (2, 4), (2, 32)])
@pytest.mark.parametrize("element", [one for one in Element if one.code], ids=str)
@pytest.mark.parametrize("file", ["x.npz", "x.bin"])
def test_every_type_comes_back(element, shape, file):
    tensor = Tensor("x", shape, element)
    values = np.random.default_rng(1).integers(1, 3, (2, *shape)).astype(element.dtype)
    write_tensors(file, [tensor], Invocations([{"x": one} for one in values]))
    found = [one["x"] for one in read(file, tensors=[tensor]).values]
    assert [(one.dtype, one.shape, one.tobytes()) for one in found] == [
        (element.dtype, shape, one.tobytes()) for one in values
    ]


@needs_shared
def test_arms_block_scaled_files_are_read_and_written_as_they_are():
    checked = set()
    for case in cases("tosa-1.1-draft", "concat", "pass"):
        (output,) = case.graph().outputs
        files = [case.folder / f"{slot.name}.npy" for slot in slots([output])]
        found = read_tensors(files, [output], "output")
        write_tensors("out.npz", [output], found)
        with np.load("out.npz") as ours:
            for path in files:
                assert found.values[0][path.stem].tobytes() == case.outputs[path.stem].tobytes()
                assert npy_bytes(ours[path.stem]) == npy_bytes(np.load(path))
        checked.add(output.element)
    assert {Element.FP4E2M1, Element.FP6E2M3, Element.MXINT8, Element.FP8E4M3} <= checked


def test_quantization_on_request(caplog):
    tensor = Tensor("q", (6,), Element.INT8, unsigned=True, quantization=Quantization(0.5, 128))
    real = np.array([0.25, -0.25, 0.7, 63.5, 64, -np.inf], np.float32)
    np.save("q.npy", real)
    real.tofile("q.bin")
    with pytest.raises(InputError, match="--quantize"):
        read("q.npy", tensors=[tensor])
    for file in ("q.npy", "q.bin"):
        found = read(file, tensors=[tensor], quantize=True)
        assert plain(found) == [{"q": [129, 127, 129, 255, 255, 0]}]
    assert "2 of 6 values of 'q'" in caplog.text
    write_tensors("out.npy", [tensor], found, dequantize=True)
    assert np.load("out.npy").tolist() == [0.5, -0.5, 0.5, 63.5, 63.5, -64]


def test_quantization_needs_a_scale_and_numbers():
    np.save("a.npy", np.full(A.shape, np.nan))
    with pytest.raises(InputError, match=r"no quantization scale for 'a'.* --scale a=SCALE,ZERO"):
        read("a.npy", quantize=True)
    with pytest.raises(InputError, match="no quantization scale for 'a'"):
        write_tensors("out.npz", [A], Invocations([{"a": VALUES[0]}]), dequantize=True)
    with pytest.raises(InputError, match="NaN"):
        read(
            "a.npy", tensors=[Tensor("a", A.shape, A.element, quantization=Quantization(1, 0))], quantize=True
        )


VARIABLES = [Variable("first", 9, (), Element.FP32), Variable("acc", 7, A.shape, A.element)]


@pytest.mark.parametrize("key", ["acc", "7", "acc.uid7", "Variable_1"])
def test_state_keys(key):
    np.savez("s.npz", **{key: VALUES})
    assert plain(read_state(["s.npz"], VARIABLES)) == [{"acc": one} for one in VALUES.tolist()]


def test_a_variables_name_wins_over_anothers_uid():
    variables = [Variable("a", 1, (), Element.FP32), Variable("1", 0, (), Element.FP32)]
    np.savez("s.npz", **{"1": np.float32(5)})
    assert plain(read_state(["s.npz"], variables)) == [{"1": 5}]


def test_wrong_state_keys():
    np.savez("s.npz", **{"8": VALUES})
    with pytest.raises(InputError, match="no variable '8'; its variables are: 'first'"):
        read_state(["s.npz"], VARIABLES)
    np.savez("s.npz", **{"7": VALUES, "acc": VALUES})
    with pytest.raises(InputError, match="'acc' is given twice"):
        read_state(["s.npz"], VARIABLES)


@pytest.mark.parametrize("value", [VALUES[0], None])
def test_saved_state_leaves_out_what_has_no_value_and_loads_again(value):
    write_state("s.npz", VARIABLES, Invocations([{"first": None, "acc": value}], stacked=False))
    assert plain(read_state(["s.npz"], VARIABLES)) == [{} if value is None else {"acc": value.tolist()}]
