"""Input past each limit is refused with its cause, and the limits page says so."""

import pytest

from tests.support.commands import cli
from tests.support.oversized import LIMITS
from tests.support.shared import ROOT

ALL = [limit for group in LIMITS.values() for limit in group]


@pytest.mark.parametrize("limit", ALL, ids=lambda limit: limit.subject)
def test_a_refusal_names_its_cause(limit, scratch):
    result = cli(*limit.make().split(), status=limit.status)
    assert limit.cause in result.out + result.err
    for file in scratch.glob("m.*"):
        file.unlink()  # some are large


def test_the_page_lists_every_limit():
    page = (ROOT / "docs/limits.md").read_text()
    assert [one.subject for one in ALL if f"| {one.subject} | {one.limit} | {one.status} |" not in page] == []


def test_a_size_too_large_for_a_float_is_still_a_finding(scratch):
    (scratch / "m.mlir").write_text(f"func.func @main(%x: tensor<{f'{2**63 - 1}x' * 32}i8>) {{ return }}")
    assert "max-log2-size" in cli("check", "m.mlir", "--level", "none", "--report", "m.html", status=1).out
