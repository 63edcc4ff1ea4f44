"""Reports in a real browser and a real XML parser, with names that try to be markup."""

import os
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.tools import needs_programs

HOSTILE = '</title></svg></style><script>document.title="owned"</script><img src=x>]]>&amp;"é'
MODEL = "<b>&.tosa"


@pytest.fixture(autouse=True)
def model(scratch):
    builder = td.Builder()
    total = builder.variable(HOSTILE + "\x1b[2J", (2,), "fp32", initial=0)
    result = builder.op("ADD", builder.read(total), builder.input(HOSTILE, (2,), "fp32"))
    builder.write(total, result)
    builder.output(builder.op("TANH", result), HOSTILE + "!")
    td.save(builder.build(), MODEL)
    np.savez("in.npz", TosaInput_0=np.float32([1, 2]))
    np.savez("wrong.npz", TosaOutput_0=np.float32([np.nan, 0]))
    (scratch / "suite.toml").write_text(
        f"[[model]]\npath = '{MODEL}'\ninputs = 'in.npz'\nexpected = 'wrong.npz'"
    )


COMMANDS = {
    "audit": ["check", MODEL, "--extension", "none"],
    "compare": ["compare", MODEL, "--inputs", "in.npz", "--expected", "wrong.npz"],
    "test": ["test", "suite.toml"],
    "profile": ["profile", MODEL],
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ]
        flags += [
            "--disable-component-update",
            "--disable-sync",
            f"--user-data-dir={path.parent / 'profile'}",
        ]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        run = subprocess.run(
            ["chromium", *flags, "--dump-dom", path.as_uri()], capture_output=True, timeout=120, check=True
        )
        self.feed(run.stdout.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@needs_programs("chromium")
@pytest.mark.parametrize(("name", "pictures"), [("audit", 0), ("compare", 1), ("profile", 2), ("test", 3)])
def test_a_page_stands_alone_and_names_stay_text(name, pictures, scratch):
    cli(*COMMANDS[name], "--report", "page.html")
    page = Page(scratch / "page.html")
    assert not {"script", "img", "b"} & set(page.tags)
    assert (page.links, page.tags.count("svg")) == ([], pictures)
    assert page.tags.count("rect") >= 2 * pictures
    assert HOSTILE in page.text


@pytest.mark.parametrize("name", ["audit", "compare", "test"])
def test_names_stay_text_in_junit_json_and_a_terminal(name):
    root = ElementTree.fromstring(cli(*COMMANDS[name], "--format", "junit", status=1).out)
    assert HOSTILE in root.find("testsuite/testcase/failure").text
    assert not cli(*COMMANDS[name], "--format", "json", status=1).json["ok"]
    assert "\x1b" not in cli(*COMMANDS[name], status=1).out
