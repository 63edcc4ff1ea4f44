"""The public API's promises that no command shows."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import EXAMPLE


def test_state_is_a_mapping_by_name_or_uid():
    state = td.open_device("sim").load(td.load(EXAMPLE)).state
    assert {name: value.shape for name, value in dict(state).items()} == {
        "history": (1, 3, 1, 4),
        "peak": (1, 1, 1, 4),
    }
    assert [key in state for key in (7, np.int32(8), "peak", 9, "trough")] == [True, True, True, False, False]
    with pytest.raises(td.InputError, match=r"'history' \(uid 7\)"):
        state[9]


def test_save_refuses_with_the_report_and_writes_nothing(tmp_path):
    with pytest.raises(td.CheckError) as refusal:
        td.save(td.load(EXAMPLE), tmp_path / "m.tosa", td.Target(extensions=[]))
    assert {finding.kind for finding in refusal.value.report.findings} == {"target"}
    assert list(tmp_path.iterdir()) == []


def test_an_optimize_mode_takes_any_letter_case_and_an_unknown_one_lists_them():
    device, graph = td.open_device("SIM"), td.load(EXAMPLE)
    assert len(device.load(graph, optimize="None").state) == 2
    with pytest.raises(td.UsageError, match="speed, memory, none"):
        device.load(graph, optimize="size")
