import re
import runpy

from tests.support.shared import ROOT
from tosa_deploy.checker import CODES
from tosa_deploy.spec.features import EXTENSIONS, LEVELS
from tosa_deploy.spec.presets import PRESETS
from tosa_deploy.spec.target import load_target

DOCS = ROOT / "docs"
CHECKS = (DOCS / "checks.md").read_text(encoding="utf-8")


def test_the_operator_page_is_current():
    page = runpy.run_path(str(DOCS / "make_operators.py"))["page"]()
    assert (DOCS / "operators.md").read_text(encoding="utf-8") == page, "run python docs/make_operators.py"


def test_every_code_is_documented():
    documented = re.findall(r"^\| `(.+)` \| (error|level|target) \| (.+) \|$", CHECKS, re.MULTILINE)
    assert documented == [(name, code.kind, code.summary) for name, code in CODES.items()]


def test_every_name_and_limit_is_documented():
    cores = re.findall(r"^\| `([^`]+)` \|", (DOCS / "porting.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert [name for name in (*PRESETS, *EXTENSIONS) if f"`{name}`" not in CHECKS and name not in cores] == []
    for name, small in LEVELS["8k"].items():
        assert f"| `{name}` | {small:,} | {LEVELS['none'][name]:,} |" in CHECKS


def test_the_example_target_file_loads(tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(re.search(r"```toml\n(.*?)```", CHECKS, re.DOTALL)[1], encoding="utf-8")
    assert load_target(path).limit("max_rank") == 4
