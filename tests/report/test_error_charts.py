"""The charts of a mismatch with the user's own expected values."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.pages import read_page, text_of


def bars(element, inputs, expected):
    """For each chart, the text of each bar and whether it is red."""
    builder = td.Builder()
    builder.output(builder.op("ABS", builder.input("x", inputs.shape[1:], element)), "y")
    td.save(builder.build(), "m.tosa")
    np.savez("in.npz", x=inputs)
    np.savez("golden.npz", y=expected)
    cli("compare", "m.tosa", "--inputs", "in.npz", "--expected", "golden.npz", "--report", "c.html", status=1)
    return {
        chart.get("aria-label"): [
            (one.find("title").text, one.get("class") == "bad") for one in chart.iter("rect")
        ]
        for chart in read_page("c.html").iter("svg")
    }


pytestmark = pytest.mark.usefixtures("scratch")


def test_the_charts_show_the_error_against_the_goldens():
    inputs = np.arange(24, dtype=np.int32).reshape(3, 2, 4)
    expected = inputs.copy()
    expected[1, 0, 2] += 3
    expected[1, 1, 1] -= 7
    expected[2, 0, 0] += 1
    assert bars("int32", inputs, expected) == {
        "Error of each element": [("element 2: 3", True), ("element 5: 7", True)],
        "Error of each invocation": [("invocation 1: 7", True), ("invocation 2: 1", True)],
    }


def test_one_wrong_element_shows_among_many_and_so_does_nan():
    inputs = np.ones((1, 1000), np.float32)
    expected = inputs.copy()
    expected[0, [5, 999]] = 1.5, np.nan
    assert bars("fp32", inputs, expected) == {
        "Error of each element": [("element 4 to 7: 0.5", True), ("element 996 to 999: nan", True)]
    }


def test_every_wrong_element_is_red_and_no_other():
    inputs = np.ones((1, 4), np.float32)
    expected = np.float32([[1 + 2**-20, np.inf, 1.5, 1]])
    assert [red for _, red in bars("fp32", inputs, expected)["Error of each element"]] == [False, True, True]
    _, infinite, finite = (float(one.get("height")) for one in read_page("c.html").iter("rect"))
    assert infinite > finite
    assert [text_of(one) for one in read_page("c.html").iter("tspan")] == ["inf"]


@pytest.mark.parametrize(("value", "shown"), [(np.nan, "not finite"), (np.inf, "not finite"), (2, "8")])
def test_the_table_has_the_largest_error_of_any_invocation(value, shown):
    bars("fp32", np.ones((2, 2), np.float32), np.float32([[value, 1], [9, 1]]))
    page = read_page("c.html")
    assert page.find("main/div/table/tbody/tr")[-1].text == shown
    assert "worst at" not in text_of(page)
    assert "max error 0" not in text_of(page)
