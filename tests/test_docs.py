import re
import sys
from pathlib import Path

import pytest

from tests.support.boards import needs_board
from tests.support.docs import prepare_folder, run_page
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@needs_board("qemu:cortex-m4")
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/package.md",
        "docs/shipping.md",
        "docs/ethos-u.md",
        "docs/audit.md",
        "docs/python.md",
        "docs/quantize.md",
        "docs/evaluate.md",
        "docs/source.md",
        "examples/digits/README.md",
        "docs/onnx.md",
        "docs/devices.md",
    ],
)
def test_what_a_page_shows_runs(page, tmp_path):
    """docs/tutorial.md and docs/regress.md run in test_install.py."""
    prepare_folder(tmp_path)
    assert run_page(page, tmp_path, Path(sys.executable).parent) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                target
            )


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
