"""A document's cases as JUnit XML."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from tosa_deploy.report.document import Case, Document
from tosa_deploy.report.markup import node


def render_junit(document: Document) -> str:
    groups = defaultdict(list)
    for case in document.cases:
        groups[case.group].append(case)
    suites = [
        node("testsuite", map(_case, cases), name=name, **_counts(cases)) for name, cases in groups.items()
    ]
    root = node("testsuites", suites, name=document.title, **_counts(document.cases))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(cases: Sequence[Case]) -> dict[str, int]:
    outcomes = [case.outcome for case in cases]
    return {
        "tests": len(cases),
        "failures": outcomes.count("failure"),
        "errors": outcomes.count("error"),
        "skipped": outcomes.count("skipped"),
    }


def _case(case: Case) -> Element:
    cause = node(case.outcome, case.message, message=case.message.partition("\n")[0])
    seconds = None if case.seconds is None else f"{case.seconds:.3f}"
    return node(
        "testcase",
        None if case.outcome == "passed" else cause,
        classname=case.group,
        name=case.name,
        time=seconds,
    )
