import pytest

from tests.support.findings import codes, findings
from tosa_deploy.graph.builder import Builder


def delay(element="int8", **declared):
    """Gives out the input of the invocation before."""
    builder = Builder()
    state = builder.variable("state", (2,), element, **{"initial": 0} | declared)
    builder.output(builder.read(state))
    builder.write(state, builder.input("x", (2,), element))
    return builder


def test_a_variable_needs_the_extension_once():
    assert codes(delay()) == []
    (finding,) = findings(delay(), extensions="none")
    assert finding.message == "variable 'state' of int8 needs the extension variable"


@pytest.mark.parametrize("element", ["int16", "int32"])
def test_wider_integers_pass_unless_strict(element):
    assert codes(delay(element)) == []
    assert codes(delay(element), strict=True) == ["nonstandard"]
    assert codes(delay(element), extensions="none") == ["needs-extension"]


def test_a_type_that_no_variable_may_have():
    assert codes(delay("bool")) == ["type-combination"]


@pytest.mark.parametrize(
    ("name", "uid", "code"),
    [
        ("state", 8, "variable-duplicate"),
        ("other", 2**32 - 1, "variable-duplicate"),
        ("other", -1, "variable-duplicate"),
        ("other", 2**32, "variable-uid"),
    ],
)
def test_names_and_uids(name, uid, code):
    builder = delay(uid=-1)
    builder.variable(name, (2,), "int8", uid=uid)
    assert codes(builder) == [code]


def test_an_undeclared_variable():
    graph = delay().build()
    graph.variables.clear()
    assert codes(graph) == ["variable-undeclared"] * 2


@pytest.mark.parametrize(("shape", "element"), [((3,), "int8"), ((1, 2), "int8"), ((2,), "fp32")])
def test_a_write_of_another_type(shape, element):
    builder = Builder()
    builder.write(builder.variable("state", (2,), "int8"), builder.input("x", shape, element))
    assert codes(builder) == ["variable-type"]


def test_a_read_that_is_certain_to_come_first():
    assert codes(delay(initial=None)) == ["variable-uninitialised"]


def test_what_only_a_run_can_tell_is_left_to_the_run():
    builder = Builder()
    flag, x = builder.input("flag", (), "bool"), builder.input("x", (2,), "int8")
    state = builder.variable("state", (2,), "int8")

    def store(value):
        builder.write(state, value)
        return value

    builder.cond_if(flag, [x], lambda _: builder.read(state), store)
    builder.output(builder.read(state))
    assert codes(builder) == []
