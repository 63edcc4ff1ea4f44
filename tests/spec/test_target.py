import pytest

from tosa_deploy.checker import resolve_target
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.graph import Graph, TargetEnvironment
from tosa_deploy.spec.features import EXTENSIONS
from tosa_deploy.spec.presets import PRESETS
from tosa_deploy.spec.target import Target, load_target

BOARD = """
format = 1
name = "sensor"
level = "8K"
profiles = ["PRO-INT"]
extensions = "ext-int16, DoubleRound"
dropped_operators = ["tosa.gather", "REDUCE_MAX:int32"]
arena_bytes = 65_536
core = "Cortex-M4"

[limits]
MAX_RANK = 4
"""


def written(folder, text, encoding="utf-8"):
    path = folder / "board.toml"
    path.write_bytes(text.encode(encoding))
    return path


def test_the_default_is_everything_in_1_0():
    target = Target()
    assert (target.spec, target.level, target.profiles) == ("1.0", "8k", ("pro-int", "pro-fp"))
    assert target.extensions == EXTENSIONS
    assert str(target) == "TOSA 1.0, level 8k, pro-int and pro-fp, every extension"


def test_spellings_make_no_difference():
    plain = Target(spec="1.1", level="none", profiles=["pro-int"], extensions=["int16", "mx-common"])
    spelt = Target(spec="1.1.draft", level="NONE", profiles="PRO_INT", extensions=" mx_common,EXT-INT16 ")
    assert plain == spelt
    assert hash(plain) == hash(spelt)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"level": "4k"}, "unknown level '4k'; choose from 8k, none"),
        ({"spec": "0.80"}, "choose from 1.0, 1.1"),
        ({"profiles": "main"}, "choose from pro-int, pro-fp"),
        ({"profiles": []}, "needs a profile"),
        ({"extensions": "int16,int12"}, "unknown extension 'int12'; choose from int16, int4"),
        ({"dropped_operators": "SOFTMAX"}, "unknown operator 'SOFTMAX'"),
        ({"dropped_operators": "ADD:int9"}, "unknown element type 'int9'"),
        ({"limits": {"max_rank": 7}}, "must be a whole number from 0 to 6"),
        ({"limits": {"rank": 3}}, "choose from max_rank"),
        ({"arena_bytes": -1}, "whole number of bytes"),
        ({"npu": "ethos-u99"}, "choose from ethos-u55-32"),
    ],
)
def test_a_wrong_value_lists_the_right_ones(setting, message):
    with pytest.raises(UsageError, match=message):
        Target(**setting)


@pytest.mark.parametrize("name", PRESETS)
def test_presets_load_in_any_letter_case(name):
    assert load_target(name.upper()).name == name


def test_an_unknown_preset_lists_the_presets():
    with pytest.raises(UsageError, match=r"neither a file nor one of .*ethos-u55"):
        load_target("ethos-u99")


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_a_file_as_editors_save_it(tmp_path, newline, encoding):
    target = load_target(written(tmp_path, BOARD.replace("\n", newline), encoding))
    assert target.name == "sensor"
    assert target == Target(
        profiles="pro-int",
        extensions="int16,doubleround",
        dropped_operators="GATHER,REDUCE_MAX:int32",
        limits={"max_rank": 4},
        arena_bytes=65536,
        core="cortex-m4",
    )


def test_a_file_can_add_to_a_preset(tmp_path):
    target = load_target(
        written(tmp_path, 'base = "ethos-u55"\nnpu = "ethos-u55-64"\ndropped_operators = ["ABS"]')
    )
    assert (target.name, target.npu, target.profiles) == ("board", "ethos-u55-64", ("pro-int",))
    assert {"ABS", "GATHER"} <= set(target.dropped_operators)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("levle = '8k'", "unknown key 'levle'; choose from format"),
        ("level = 8", "`level` must be a string, not 8"),
        ("level = '9k'", "unknown level '9k'"),
        ("strict = 'no'", "`strict` must be true or false"),
        ("format = 2\nnew_key = 1", "has format 2"),
        ("format = '1'", "`format` must be a whole number"),
        ("", "sets nothing"),
        ("base = 'nothing'", "unknown preset"),
        ("[limits]\nmax_rank = '4'", "max_rank is '4'"),
        ("level = ", "Invalid value"),
        ("profiles = " + "[" * 5000, "nest too deeply"),
        ("#" * 70000, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(ReadError, match=f"board.toml: .*{message}"):
        load_target(written(tmp_path, text))


def test_each_field_comes_from_the_first_place_that_sets_it(tmp_path):
    graph = Graph([], target_env=TargetEnvironment("1.1.draft", "none", ("pro_fp",), ("bf16",)))
    path = written(tmp_path, "level = '8k'\nprofiles = 'pro-int'")
    target = resolve_target(graph, path, profiles="all", level=None, strict=True)
    assert target == Target(spec="1.1", level="8k", profiles="all", extensions="bf16", strict=True)


def test_a_flag_may_lower_the_level_below_a_files_limit(tmp_path):
    path = written(tmp_path, "level = 'none'\nlimits = {max_rank = 8, max_stride = 3}")
    target = resolve_target(None, path, level="8k")
    assert (target.limit("max_rank"), target.limit("max_stride")) == (6, 3)


@pytest.mark.parametrize("part", ["a", '"a\\""', " 'a' "])
def test_a_long_dotted_key_is_refused_before_it_is_parsed(tmp_path, part):
    with pytest.raises(ReadError, match=r"board\.toml:2: a key has more parts than the limit of 32"):
        load_target(written(tmp_path, "\n" + ".".join([part] * 33) + " = 1"))
    with pytest.raises(ReadError, match="unknown key"):
        load_target(written(tmp_path, ".".join([part] * 32) + " = 1"))
